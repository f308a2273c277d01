"""A `.tflite` file loaded into LiteRT."""

import ctypes
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import numpy as np

from hal import BadInput, DeviceError, ErrorStatus, PreparedModel
from hal.model import Array

RESOLVERS = {
    "reference": "BUILTIN_REF",
    "optimized": "BUILTIN_WITHOUT_DEFAULT_DELEGATES",
    "xnnpack": "BUILTIN",
}


def litert() -> ModuleType:
    """LiteRT's interpreter module, which is an optional dependency."""
    try:
        from ai_edge_litert import interpreter
    except ImportError as error:
        raise BadInput(
            "the LiteRT driver needs the ai-edge-litert package",
            hint="run `pip install ai-edge-litert`",
        ) from error
    module: ModuleType = interpreter
    return module


def litert_version() -> str:
    """The module states it, whichever distribution it came in: the nightly one has another name."""
    litert()
    return str(getattr(sys.modules["ai_edge_litert"], "__version__", "unknown"))


def load_delegate(library: str, options: Mapping[str, object]) -> Any:
    try:
        # LiteRT would follow a failure to find this with a traceback from its finaliser.
        ctypes.CDLL(library)["tflite_plugin_create_delegate"]
        return litert().load_delegate(library, dict(options))
    except (OSError, ValueError, AttributeError) as error:
        raise BadInput(f"cannot load the delegate: {_one_line(error)}", where=library) from error


class Session(PreparedModel):
    """One interpreter, which runs one execution at a time."""

    def __init__(self, contents: bytes, kernels: str, delegates: Sequence[Any]) -> None:
        self._lock = threading.Lock()
        with _as_device_error():
            self._interpreter = litert().Interpreter(
                model_content=contents,
                experimental_op_resolver_type=litert().OpResolverType[RESOLVERS[kernels]],
                experimental_delegates=list(delegates),
                num_threads=1,
            )
            self._interpreter.allocate_tensors()
        inputs = self._interpreter.get_input_details()
        self._inputs = [int(details["index"]) for details in inputs]
        self._shapes = [tuple(details["shape"]) for details in inputs]

    def is_wholly_delegated(self) -> bool:
        """Whether the delegate's nodes alone lead from the inputs to the outputs."""
        # LiteRT lists the nodes that a delegate has replaced as well as their replacements.
        nodes = self._interpreter._get_ops_details()
        delegated = [node for node in nodes if node["op_name"] == "DELEGATE"]
        computed = {index for node in nodes for index in node["outputs"]}
        needed = {details["index"] for details in self._interpreter.get_output_details()}
        needed.update(index for node in delegated for index in node["inputs"])
        return needed & computed <= {index for node in delegated for index in node["outputs"]}

    def execute(self, inputs: Sequence[Array | None]) -> list[Array]:
        arrays = [array for array in inputs if array is not None]
        if len(arrays) != len(self._inputs):
            raise DeviceError(
                f"the model takes {len(self._inputs)} inputs, and LiteRT cannot omit any",
                code=ErrorStatus.INVALID_ARGUMENT,
            )
        with self._lock, _as_device_error():
            self._resize([array.shape for array in arrays])
            for index, array in zip(self._inputs, arrays, strict=True):
                if array.size:
                    self._interpreter.set_tensor(index, array)
            self._interpreter.invoke()
            return [self._output(details) for details in self._interpreter.get_output_details()]

    def _resize(self, shapes: list[tuple[int, ...]]) -> None:
        if shapes != self._shapes:
            # If this fails half way, the next execution must start again.
            self._shapes = []
            for index, shape in zip(self._inputs, shapes, strict=True):
                self._interpreter.resize_tensor_input(index, shape)
            self._interpreter.allocate_tensors()
            self._shapes = shapes

    def _output(self, details: Mapping[str, Any]) -> Array:
        if 0 in details["shape"]:
            return np.zeros(details["shape"], details["dtype"])
        return np.asarray(self._interpreter.get_tensor(details["index"]))


@contextmanager
def _as_device_error() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, ValueError) as error:
        raise DeviceError(f"LiteRT: {_one_line(error)}") from error


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())
