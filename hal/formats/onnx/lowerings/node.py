"""A node of the file as its lowering sees it, and the registry of lowerings."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from numpy.typing import ArrayLike, DTypeLike
from onnx import AttributeProto, GraphProto, NodeProto, TensorProto, helper

from hal.errors import InvalidModel
from hal.formats.onnx.drafting import Draft, Tensor, require
from hal.formats.onnx.element_types import type_name
from hal.plugins import import_submodules

NEWEST_OPSET = 29
"""An operation that a later opset has changed is not lowered as if it had not."""

Value = Tensor | tuple[Tensor, ...] | None
"""A tensor, a sequence of them, or an optional that holds nothing."""
Results = Tensor | list[Any]
"""A node's only output, or a list of its outputs."""
Lower = TypeVar("Lower", bound=Callable[["Node"], Results])

_NO_DEFAULT: Any = object()


@dataclass(frozen=True)
class Lowering:
    lower: Callable[[Node], Results]
    takes_narrow: bool


_LOWERINGS: dict[tuple[str, str], Lowering] = {}


def lowering(
    *op_types: str, domain: str = "", takes_narrow: bool = False
) -> Callable[[Lower], Lower]:
    """Make the decorated function lower these operations.

    It refuses a node by raising `InvalidModel`. An attribute or an input that it does not read
    refuses the node too. With `takes_narrow` it also gets constants of types that nnhal lacks,
    widened; see `Tensor.narrow_type`.
    """

    def register(lower: Lower) -> Lower:
        _LOWERINGS.update({(domain, name): Lowering(lower, takes_narrow) for name in op_types})
        return lower

    return register


def lowering_of(domain: str, op_type: str) -> Lowering | None:
    _load_lowerings()
    return _LOWERINGS.get((domain, op_type))


@functools.cache
def _load_lowerings() -> None:
    import_submodules("hal.formats.onnx.lowerings")
    import_submodules("hal.formats.onnx.lowerings.classical")


class Scope(Protocol):
    """The graph or function that a node stands in."""

    draft: Draft

    def apply(self, proto: NodeProto, inputs: Sequence[Value]) -> list[Value]:
        """Lower a node of the newest opset that is not in the file."""

    def run(
        self, graph: GraphProto, inputs: Sequence[Value], *, may_be_skipped: bool = False
    ) -> list[Value]:
        """Lower a subgraph's nodes where the draft now is, and give its outputs.

        A branch that `may_be_skipped` need not fit the inputs' sizes, until it is taken.
        """

    def tensor(self, stored: Any) -> Tensor:
        """The constant for a `TensorProto` or a `SparseTensorProto`."""

    def may_unroll(self, nodes: int, *, is_needed: bool) -> bool:
        """Whether a loop may become this many nodes, which are then counted.

        There is more room for one whose unrolling `is_needed`, as it cannot be a WHILE.
        """

    def warn(self, message: str) -> None:
        """Tell the user something about the model, once."""

    def producer(self, name: str) -> NodeProto | None: ...

    def consumers(self, name: str) -> Sequence[NodeProto | None]: ...


class Node:
    """`node["axis"]` is an attribute, or its default in the file's opset."""

    def __init__(
        self,
        scope: Scope,
        proto: NodeProto,
        values: Sequence[Value],
        version: int,
        defaults: Mapping[str, AttributeProto],
    ) -> None:
        self.scope = scope
        self.draft = scope.draft
        self.proto = proto
        self.op_type: str = proto.op_type
        self.version = version
        """The opset in which the operation last changed, as of the file's."""
        self._values = values
        self._defaults = defaults
        self._attributes = {attribute.name: attribute for attribute in proto.attribute}
        self._unread = set(self._attributes)
        self._unread_inputs = {i for i, value in enumerate(values) if value is not None}

    @property
    def x(self) -> Tensor:
        """The first input."""
        return self.input(0)

    def input(self, position: int) -> Tensor:
        tensor = self.optional(position)
        if tensor is None:
            raise InvalidModel(f"input {position} is missing")
        return tensor

    def optional(self, position: int) -> Tensor | None:
        value = self.value(position)
        if isinstance(value, tuple):
            raise InvalidModel(f"input {position} is a sequence, not a tensor")
        return value

    def value(self, position: int) -> Value:
        self._unread_inputs.discard(position)
        return self._values[position] if position < len(self._values) else None

    def values(self) -> list[Value]:
        return [self.value(position) for position in range(len(self._values))]

    def inputs(self) -> list[Tensor]:
        return [self.input(position) for position in range(len(self._values))]

    def __getitem__(self, name: str) -> Any:
        return self.get(name, _NO_DEFAULT)

    def get(self, name: str, default: Any = None) -> Any:
        """An attribute as a number, a string, a list of those, a `Tensor` or a `GraphProto`."""
        self._unread.discard(name)
        attribute = self._attributes.get(name) or self._defaults.get(name)
        if attribute is None:
            require(default is not _NO_DEFAULT, f"the attribute `{name}` is missing")
            return default
        value = self._decoded(helper.get_attribute_value(attribute))
        if isinstance(default, int | float | str):
            fits = isinstance(value, str if isinstance(default, str) else int | float)
            require(fits, f"the attribute `{name}` cannot be {value!r}")
        return value

    def choice(self, name: str, *options: str) -> str:
        """An attribute that is one of `options`, by default the first."""
        chosen: str = self.get(name, options[0])
        require(chosen in options, f"`{name}` is `{chosen}`, not one of {', '.join(options)}")
        return chosen

    def ints(self, name: str, position: int) -> list[int] | None:
        """A list that was an attribute in early opsets, and is an input in later ones."""
        tensor = self.optional(position)
        listed: list[int] | None = self.get(name) if tensor is None else tensor.ints()
        return listed

    def ignore(self, *names: str) -> None:
        """These attributes cannot change the result."""
        self._unread.difference_update(names)

    @property
    def output_count(self) -> int:
        return len(self.proto.output)

    def wants(self, position: int) -> bool:
        """Whether the file asks for this output."""
        return position < self.output_count and bool(self.proto.output[position])

    def constant(self, values: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
        return Tensor.constant(self.draft, values, dtype)

    def op(self, op_type: str, *inputs: Tensor | ArrayLike | None, **attributes: Any) -> Tensor:
        """Another of ONNX's operations, as of the newest opset. Arrays become constants."""
        return self.ops(op_type, 1, *inputs, **attributes)[0]

    def ops(
        self, op_type: str, outputs: int, *inputs: Tensor | ArrayLike | None, **attributes: Any
    ) -> list[Tensor]:
        """As `op`, for several outputs."""
        values = [x if x is None or isinstance(x, Tensor) else self.constant(x) for x in inputs]
        reads = ["" if value is None else f"x{i}" for i, value in enumerate(values)]
        proto = helper.make_node(op_type, reads, [f"y{i}" for i in range(outputs)], **attributes)
        return [result for result in self.scope.apply(proto, values) if isinstance(result, Tensor)]

    def producer(self, position: int) -> NodeProto | None:
        """The node of the same graph that writes an input."""
        return self.scope.producer(self.proto.input[position])

    def consumers(self, position: int = 0) -> Sequence[NodeProto | None]:
        """The nodes that read an output, even in a subgraph. None stands for the graph's end."""
        return self.scope.consumers(self.proto.output[position])

    def check_all_read(self) -> None:
        for name in sorted(self._unread):
            raise InvalidModel(f"the attribute `{name}` is not supported")
        for position in sorted(self._unread_inputs):
            raise InvalidModel(f"input {position} is not supported")

    def check_no_narrow_type(self) -> None:
        for value in self._values:
            if isinstance(value, Tensor) and value.narrow_type:
                raise InvalidModel(f"nnhal has no tensors of type {type_name(value.narrow_type)}")

    def _decoded(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._decoded(item) for item in value]
        if isinstance(value, bytes):
            return value.decode(errors="replace")
        is_stored = isinstance(value, TensorProto) or type(value).__name__ == "SparseTensorProto"
        return self.scope.tensor(value) if is_stored else value
