"""Building models from Python."""

from __future__ import annotations

import functools
import inspect
import keyword
from collections.abc import Callable, Mapping, Sequence
from types import MethodType
from typing import Any, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike

from hal.enums import Arithmetic, OperandLifeTime, OperandType
from hal.errors import HalError, InvalidModel
from hal.model.blocks import Blocks
from hal.model.graph import Graph, Node, Source, describe_operation, indices_of
from hal.model.model import Model
from hal.model.operand import Array, Operand, cast_exactly
from hal.operations import (
    AnyOperationType,
    Declaration,
    OperationKind,
    OutputRequest,
    as_tensor,
    check_operation,
    declaration_of,
    declarations,
    twin_of,
)


class Described(TypedDict, total=False):
    """What a builder's caller may say of an operand, beside its type and shape."""

    scale: float
    zero_point: int
    channel_scales: tuple[float, ...]
    channel_dim: int
    blocks: Blocks | None
    bits: int
    name: str


class ModelBuilder:
    """Builds a model one operation at a time, checking each as it is added.

    Every operation is a method with the parameters of its declaration, such as
    `b.conv_2d(x, weights, bias, stride=2)`; see `apply`.
    """

    def __init__(self, name: str = "") -> None:
        self._name = name
        self._operands: list[Operand] = []
        self._adopted: dict[Operand, Operand] = {}
        self._nodes: list[Node] = []
        self._inputs: list[Operand] = []
        self._initial_state: dict[Operand, Array] = {}
        self._next_state: dict[Operand, Operand] = {}

    def input(
        self,
        shape: Sequence[int | None] | None,
        type: OperandType = OperandType.TENSOR_FLOAT32,
        **fields: Unpack[Described],
    ) -> Operand:
        """Add an input. In `shape`, None is a size that varies.

        `fields` are `scale`, `zero_point`, `channel_scales`, `channel_dim`, `blocks`, `bits` and
        `name`, as in `Operand`.
        """
        self._inputs.append(self._add_input(shape, type, fields))
        return self._inputs[-1]

    def constant(
        self, values: ArrayLike, type: OperandType | None = None, **fields: Unpack[Described]
    ) -> Operand:
        """Add a constant. Floats, integers and booleans need no `type`; quantised values do."""
        chosen = as_tensor(values).type if type is None else type
        return self._add(Operand(chosen, value=np.asarray(values), **fields))

    def bias(self, values: ArrayLike, x: Operand, weights: Operand) -> Operand:
        """Add the integer bias of a quantised layer, with the scale that NNAPI requires of it."""
        return self.constant(values, OperandType.TENSOR_INT32, scale=x.scale * weights.scale)

    def state(
        self,
        initial: ArrayLike,
        type: OperandType = OperandType.TENSOR_FLOAT32,
        **fields: Unpack[Described],
    ) -> Operand:
        """Add a tensor that lasts from one execution to the next; `update` gives its next value."""
        operand = self._add_input(np.shape(initial), type, fields)
        self._initial_state[operand] = cast_exactly(initial, operand.dtype).copy()
        return operand

    def update(self, state: Operand, value: Operand) -> None:
        """Make `value` what `state` holds at the next execution."""
        if state not in self._initial_state:
            raise InvalidModel(f"{state} is not a state", hint="make one with `state(initial)`")
        self._next_state[state] = value

    def apply(
        self,
        type: AnyOperationType | str,
        /,
        *args: Any,
        out_type: OperandType | None = None,
        out_scale: float | None = None,
        out_zero_point: int | None = None,
        outputs: int | Sequence[Operand] | None = None,
        **kwargs: Any,
    ) -> Any:
        """Add an operation, and return its output, or a tuple of them if it has several.

        Arrays become constants. The `out_` arguments choose what the operation leaves open, such
        as the scale of a quantised result. `outputs` is their number, where that is a choice, or
        describes each in full, as `Operand(type, shape, scale=...)`.
        """
        wanted: Sequence[Operand] | OutputRequest
        if outputs is None or isinstance(outputs, int):
            wanted = OutputRequest(out_type, out_scale, out_zero_point, outputs)
        else:
            wanted = outputs
        results = self._add_operation(declaration_of(type), args, kwargs, wanted, None)
        return results[0] if len(results) == 1 else results

    def lower(
        self,
        type: AnyOperationType | str,
        arguments: Mapping[str, Any],
        outputs: Sequence[Operand] | OutputRequest,
        source: Source | None = None,
    ) -> tuple[Operand, ...]:
        """Internal: for importers. Add the operation if NNAPI allows this form, else its twin."""
        declaration = declaration_of(type)
        try:
            return self._add_operation(declaration, (), arguments, outputs, source)
        except InvalidModel:
            twin = twin_of(declaration)
            if twin is None:
                raise
        return self._add_operation(twin, (), arguments, outputs, source)

    def aliased(self, operand: Operand, alias: str) -> Operand:
        """Internal: for importers. The operand with an alias, to be used in its place from now."""
        if alias and alias != operand.name:
            self._operands[operand.index] = operand.evolved(alias=alias)
        return self._operands[operand.index]

    def build(
        self,
        *outputs: Operand,
        relaxed: bool = False,
        arithmetic: Arithmetic = Arithmetic.NNAPI,
    ) -> Model:
        """The model that computes `outputs`. If `relaxed`, devices may compute in float16."""
        if self._next_state.keys() != self._initial_state.keys():
            raise InvalidModel("each state needs an `update`")
        for output in outputs:
            if not isinstance(output, Operand):
                raise InvalidModel(
                    f"an output is an operand, not a {type(output).__name__}",
                    hint="pass each output as an argument of its own: `build(*outputs)`",
                )
            if output.lifetime is not OperandLifeTime.TEMPORARY_VARIABLE:
                raise InvalidModel(f"an output is an operation's result, and {output} is not")
        all_outputs = [*outputs, *(self._next_state[state] for state in self._initial_state)]
        output_indices = indices_of([self._own(operand) for operand in all_outputs])
        input_indices = indices_of([*self._inputs, *self._initial_state])
        return Model(
            Graph(self._operands, self._nodes, input_indices, output_indices),
            relaxed=relaxed,
            arithmetic=arithmetic,
            state=tuple(self._initial_state.values()),
            name=self._name,
        )

    def __getattr__(self, name: str) -> Callable[..., Any]:
        try:
            return MethodType(_method(name), self)
        except KeyError:
            raise AttributeError(f"there is no operation `{name}`", name=name, obj=self) from None

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *_method_names()]

    def _add_operation(
        self,
        declaration: Declaration,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        outputs: Sequence[Operand] | OutputRequest,
        source: Source | None,
    ) -> tuple[Operand, ...]:
        try:
            arguments = declaration.signature.bind(*args, **kwargs)
            inputs = declaration.signature.encode(arguments, _main_type(declaration, arguments))
            checked = check_operation(declaration, inputs, outputs)
            input_indices = indices_of([self._own(operand) for operand in inputs])
        except HalError as error:
            error.inside(describe_operation(len(self._nodes), declaration.type, source))
            raise
        results = tuple(
            self._add(output.evolved(lifetime=OperandLifeTime.TEMPORARY_VARIABLE))
            for output in checked.outputs
        )
        self._nodes.append(Node(declaration.type, input_indices, indices_of(results), source))
        return results

    def _add_input(
        self, shape: Sequence[int | None] | None, type: OperandType, fields: Described
    ) -> Operand:
        sizes = None if shape is None else tuple(shape)
        return self._add(Operand(type, sizes, lifetime=OperandLifeTime.SUBGRAPH_INPUT, **fields))

    def _add(self, operand: Operand) -> Operand:
        self._operands.append(operand.evolved(index=len(self._operands)))
        return self._operands[-1]

    def _own(self, operand: Operand) -> Operand:
        """This builder's operand for `operand`; constants from elsewhere are taken in."""
        if 0 <= operand.index < len(self._operands) and self._operands[operand.index] is operand:
            return operand
        if operand.is_variable:
            raise InvalidModel(f"the operand {operand} was not made by this builder")
        if operand not in self._adopted:
            self._adopted[operand] = self._add(operand)
        return self._adopted[operand]


def _main_type(declaration: Declaration, arguments: Mapping[str, Any]) -> OperandType | None:
    main = arguments.get(declaration.typed_by or "")
    if isinstance(main, list | tuple) and main:
        main = main[0]
    return main.type if isinstance(main, Operand) else None


@functools.cache
def _method(name: str) -> Callable[..., Any]:
    """The builder's method for an operation, which `help` describes as the declaration does."""
    declaration = declaration_of(_method_names()[name])

    def method(self: ModelBuilder, /, *args: Any, **kwargs: Any) -> Any:
        return self.apply(declaration.type, *args, **kwargs)

    declared = inspect.signature(declaration.rule).parameters.values()
    method.__name__, method.__doc__ = name, declaration.rule.__doc__
    # The rule's first parameter stands for `self`.
    vars(method)["__signature__"] = inspect.Signature(
        [parameter.replace(annotation=parameter.empty) for parameter in declared]
    )
    return method


def _method_names() -> dict[str, AnyOperationType]:
    """`CONV_2D` is `conv_2d`, `IF` is `if_`, and `acme.SWISH` is `acme_swish`."""
    names = {
        declaration.name.lower().replace(".", "_"): declaration.type
        for declaration in declarations()
        if declaration.kind is not OperationKind.INTERNAL
    }
    return {f"{name}_" if keyword.iskeyword(name) else name: type for name, type in names.items()}
