"""The Python end of the delegate. `delegate.c` forwards LiteRT's calls to the functions here."""

import sys
from pathlib import PurePath

from nnhal.hosts.accelerator import Accelerator, device_for, require_version
from nnhal.hosts.handles import handle_of, object_of
from nnhal.hosts.litert import abi
from nnhal.hosts.litert.graph import Graph
from nnhal.hosts.litert.kernel import Kernel
from nnhal.hosts.litert.survey import Survey
from nnhal.hosts.native import Bridge, text_at, words_at
from nnhal.hosts.session import current_session

HOST = "LiteRT"
_KERNEL_NAME = b"nnhal"
# Older ones have shorter structures for some options, past whose end the delegate would read.
_OLDEST_TENSORFLOW = (2, 15)

_applying: dict[int, tuple[Accelerator, Survey, list[Kernel]]] = {}
"""By its context, each graph to which the delegate is being applied just now."""


def create(library: int, keys: int, values: int, count: int) -> int:
    session, name = current_session(), PurePath(text_at(library)).name
    device = device_for(session, name, session.settings.bench.delegates)
    accelerator = Accelerator(session, HOST, device)
    texts = (map(text_at, words_at(array, count)) for array in (keys, values))
    with accelerator.creation(name, dict(zip(*texts, strict=True))):
        _check_version()
    return handle_of(accelerator)


def apply(handle: int, delegate: int, context: int, *kernel_functions: int) -> None:
    """Take nodes and prepare them, so that the `Interpreter` fails where a vendor's would."""
    accelerator, graph = object_of(handle, Accelerator, "delegate"), Graph(context)
    kernels: list[Kernel] = []
    with accelerator.phase("support"):
        accelerator.query()
        survey = Survey(accelerator, graph)
        declined = [(node.name, reason) for node, reason in survey.declined.items()]
        accelerator.note_graph(len(survey.taken), declined)
        registration = abi.Registration(*kernel_functions, custom_name=_KERNEL_NAME, version=1)
        _applying[context] = accelerator, survey, kernels
        try:
            graph.call(
                "ReplaceNodeSubsetsWithDelegateKernels",
                abi.PaddedRegistration(registration),
                abi.int_array([node.index for node in survey.taken]),
                delegate,
            )
        finally:
            del _applying[context]
    with accelerator.phase("preparation"):
        for kernel in kernels:
            kernel.compile(survey.shapes)


def init(context: int, parameters: int) -> int:
    """LiteRT has made a partition of the nodes that `apply` took."""
    accelerator, survey, kernels = _applying[context]
    partition = abi.DelegateParams.from_address(parameters)
    nodes = survey.with_expanders(survey.nodes[i] for i in abi.items(partition.nodes_to_replace))
    kernels.append(Kernel(accelerator, Graph(context), nodes, abi.items(partition.output_tensors)))
    return handle_of(kernels[-1])


def prepare(handle: int) -> None:
    kernel = object_of(handle, Kernel, "kernel")
    with kernel.accelerator.phase("preparation"):
        kernel.prepare()


def invoke(handle: int) -> None:
    kernel = object_of(handle, Kernel, "kernel")
    with kernel.accelerator.phase("execution"):
        kernel.invoke()


def _check_version() -> None:
    """The library does not tell its version, but the packages that came before LiteRT do."""
    for package in () if "ai_edge_litert" in sys.modules else ("tflite_runtime", "tensorflow"):
        if version := getattr(sys.modules.get(package), "__version__", None):
            require_version(package, version, _OLDEST_TENSORFLOW)


connect = Bridge(create, apply, init, prepare, invoke).connect
