"""The Python end of the provider. `provider.c` forwards ONNX Runtime's calls to those here."""

import functools
from collections.abc import Sequence
from ctypes import byref, c_size_t, sizeof
from dataclasses import dataclass, field

from drivers.simulated.spec import FaultKind
from hal import DeviceError, DeviceType
from nnhal.hosts.accelerator import Accelerator, RetryOnCpu, device_for, require_version
from nnhal.hosts.handles import handle_of, object_of
from nnhal.hosts.native import Bridge, text_at, words_at
from nnhal.hosts.onnxruntime import abi
from nnhal.hosts.onnxruntime.graph import Graph
from nnhal.hosts.onnxruntime.grouping import Group, Grouping
from nnhal.hosts.partition import Partition
from nnhal.hosts.session import current_session

HOST = "ONNX Runtime"
OLDEST_FOR_C = (1, abi.API_VERSION)
OLDEST_FOR_PYTHON = (1, 25)
"""Before it, `providers=[...]` finds no plug-in."""

_HARDWARE = {DeviceType.CPU: abi.CPU_DEVICE, DeviceType.GPU: abi.GPU_DEVICE}

_api_at = functools.cache(abi.Api)


@dataclass(eq=False)
class Provider:
    api: abi.Api
    accelerator: Accelerator
    groups: dict[str, Group] = field(default_factory=dict)
    """By each of their outputs, those that ONNX Runtime has been offered and not yet compiled."""


@dataclass(eq=False)
class Kernel:
    """A fused node. It has the places among its own of the model's inputs and outputs."""

    api: abi.Api
    partition: Partition
    inputs: Sequence[int]
    outputs: Sequence[int]


def _accelerator(name: str) -> Accelerator:
    session = current_session()
    return Accelerator(session, HOST, device_for(session, name, session.settings.bench.providers))


def check_version(name: int, version: int, for_python: int) -> None:
    with _accelerator(text_at(name)).phase("creation"):
        require_version(HOST, text_at(version), OLDEST_FOR_PYTHON if for_python else OLDEST_FOR_C)


def is_present(name: int) -> bool:
    """An absent device is no error. ONNX Runtime does not list it, and quietly uses its CPU."""
    accelerator = _accelerator(text_at(name))
    with accelerator.phase("creation"):
        if accelerator.driver.outage() is not FaultKind.ABSENT:
            return True
        message = f"the device is absent, so {HOST} runs without {text_at(name)}"
        accelerator.session.journal.failure(accelerator.name, "creation", "ABSENT", message)
    return False


def advertise(api: int, name: int, factory: int) -> int:
    """An `OrtEpDevice`, on hardware that this machine lacks. A factory's is never released."""
    calls, kind = _api_at(api), _HARDWARE.get(_accelerator(text_at(name)).driver.type)
    kind = abi.NPU_DEVICE if kind is None else kind
    hardware = calls.get("CreateHardwareDevice", kind, 0, 0, b"nnhal", 0)
    return calls.get("CreateEpDevice", factory, hardware, 0, 0)


def create(api: int, name: int, registered_name: int, session_options: int) -> int:
    provider = Provider(_api_at(api), _accelerator(text_at(name)))
    prefix = f"ep.{text_at(registered_name).lower()}."
    settings = provider.api.session_settings(session_options)
    options = {
        k.removeprefix(prefix): v for k, v in sorted(settings.items()) if k.startswith(prefix)
    }
    with provider.accelerator.creation(text_at(name), options):
        return handle_of(provider)


def capability(handle: int, graph: int, support: int) -> None:
    provider = object_of(handle, Provider, "provider")
    api, accelerator = provider.api, provider.accelerator
    with accelerator.phase("support"):
        accelerator.query()
        grouping = Grouping(accelerator, Graph(api, graph))
        declined = [(node.proto.op_type, reason) for node, reason in grouping.declined.items()]
        accelerator.note_graph(sum(len(group.nodes) for group in grouping.groups), declined)
        provider.groups = {name: group for group in grouping.groups for name in group.outputs}
        options = abi.FusionOptions(abi.API_VERSION, drop_constant_initializers=True)
        for group in grouping.groups:
            nodes = (c_size_t * len(group.nodes))(*(node.address for node in group.nodes))
            api.call(
                "EpGraphSupportInfo_AddNodesToFuse", support, nodes, len(nodes), byref(options)
            )


def compile_nodes(handle: int, fused_nodes: int, count: int, kernel_handles: int) -> None:
    provider = object_of(handle, Provider, "provider")
    with provider.accelerator.phase("preparation"):
        kernels = [_compiled(provider, node) for node in words_at(fused_nodes, count)]
    for position, kernel in enumerate(kernels):
        c_size_t.from_address(kernel_handles + position * sizeof(c_size_t)).value = handle_of(
            kernel
        )


def _compiled(provider: Provider, node: int) -> Kernel:
    api = provider.api
    inputs, outputs = (
        [api.text("GetValueInfoName", value) for value in api.listed(f"Node_Get{side}", node)]
        for side in ("Inputs", "Outputs")
    )
    group = provider.groups[outputs[0]]
    for name in group.outputs:
        del provider.groups[name]
    return Kernel(
        api,
        Partition(provider.accelerator, group.model, group.chores),
        [inputs.index(name) for name in group.inputs],
        [group.outputs.index(name) for name in outputs],
    )


def compute(handle: int, context: int) -> None:
    kernel = object_of(handle, Kernel, "kernel")
    api, partition, accelerator = kernel.api, kernel.partition, kernel.partition.accelerator
    try:
        with accelerator.phase("execution"):
            operands = zip(kernel.inputs, partition.model.inputs, strict=True)
            results = partition.run([api.input(context, place, o.dtype) for place, o in operands])
            for position, place in enumerate(kernel.outputs):
                api.set_output(context, position, results[place])
    except DeviceError as error:
        if accelerator.session.settings.bench.ep_fail:
            raise RetryOnCpu(f"{error} ({error.code.name})") from None
        raise


connect = Bridge(
    check_version, is_present, advertise, create, capability, compile_nodes, compute
).connect
