"""An LSTM's many tensors, sorted by gate, and the rules that hold between them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

from hal.enums import OperandType
from hal.model.operand import TENSOR_TYPES, Operand
from hal.model.unknown import UNKNOWN
from hal.operations.parameters import Codec, Role, as_tensor
from hal.operations.requirements import check_tensor, may_be_omitted
from hal.operations.rules import Rules
from hal.operations.type_sets import Types

GATE_NAMES = ("input", "forget", "cell", "output")
_ALL_OMITTED = (None,) * len(GATE_NAMES)

Group = tuple[Operand | None, ...] | None


class GroupCodec(Codec):
    """Consecutive weights, as a tuple with None for each that is omitted, or None if all are."""

    role = Role.WEIGHTS
    omittable = True

    def __init__(self, count: int, meaning: str) -> None:
        self._count = count
        self.forms = ((TENSOR_TYPES,) * count,)
        self.label = f"a list of {count} tensors: {meaning}"

    def decode(self, operands: Sequence[Operand]) -> Group:
        group = tuple(None if operand.is_omitted else operand for operand in operands)
        return group if any(group) else None

    def encode(self, value: Any, lead: OperandType | None) -> list[Operand]:
        tensors = [None] * self._count if value is None else list(value)
        if len(tensors) != self._count:
            raise ValueError(f"{len(tensors)} tensors, not {self._count}")
        return [as_tensor(tensor, lead) for tensor in tensors]


PerGate = Annotated[Group, GroupCodec(4, "input, forget, cell and output gate")]
Peepholes = Annotated[Group, GroupCodec(3, "input, forget and output gate")]
Direction = Annotated[Group, GroupCodec(17, "`input_weights` to `projection_bias` of LSTM")]


class Gate(NamedTuple):
    """One gate's tensors. Any may be None, but `check_cell` ensures those that are needed."""

    input_weights: Any
    recurrent_weights: Any
    peephole_weights: Any
    bias: Any
    layer_norm_weights: Any
    aux_weights: Any


class Cell(NamedTuple):
    gates: tuple[Gate, ...]
    """In the order of `GATE_NAMES`."""
    projection_weights: Operand | None
    projection_bias: Operand | None

    @classmethod
    def of(
        cls,
        input_weights: Group,
        recurrent_weights: Group,
        peephole_weights: Group,
        biases: Group,
        projection_weights: Operand | None = None,
        projection_bias: Operand | None = None,
        layer_norm_weights: Group = None,
        aux_weights: Group = None,
    ) -> Cell:
        # The cell gate has no peephole.
        peepholes = peephole_weights and (*peephole_weights[:2], None, peephole_weights[2])
        groups = input_weights, recurrent_weights, peepholes, biases
        filled = [group or _ALL_OMITTED for group in (*groups, layer_norm_weights, aux_weights)]
        return cls(tuple(map(Gate, *filled)), projection_weights, projection_bias)

    @classmethod
    def of_direction(cls, weights: Group, layer_norm_weights: Group, aux_weights: Group) -> Cell:
        """The cell of one direction of BIDIRECTIONAL_SEQUENCE_LSTM."""
        flat = weights or (None,) * 17
        groups = flat[0:4], flat[4:8], flat[8:11], flat[11:15]
        return cls.of(*groups, flat[15], flat[16], layer_norm_weights, aux_weights)

    @classmethod
    def of_arguments(cls, args: Any) -> Cell:
        """The cell of an operation that names its parameters as LSTM does."""
        gates = args.input_weights, args.recurrent_weights, args.peephole_weights, args.biases
        return cls.of(
            *gates, args.projection_weights, args.projection_bias, args.layer_norm_weights
        )

    @property
    def active_gates(self) -> tuple[Gate, ...]:
        return self.gates[1:] if self.is_coupled else self.gates

    @property
    def is_coupled(self) -> bool:
        """Whether there is no input gate, and one minus the forget gate serves for it (CIFG)."""
        return self.gates[0].input_weights is None


class CellTypes(NamedTuple):
    matrix: Types
    peephole: Types
    bias: Types
    layer_norm: Types
    output_state: Types
    cell_state: Types


def check_cell_types(
    rules: Rules, cell: Cell, types: CellTypes, states: tuple[Operand, Operand]
) -> None:
    """The part of `check_cell` that need not wait for any shape."""
    expected = [
        (cell.projection_weights, types.matrix),
        (cell.projection_bias, types.bias),
    ]
    of_gate = Gate(
        types.matrix, types.matrix, types.peephole, types.bias, types.layer_norm, types.matrix
    )
    for gate in cell.gates:
        expected += zip(gate, of_gate, strict=True)
    for operand, allowed in expected:
        if operand is not None and not may_be_omitted(operand):
            rules.type(operand, allowed)
    rules.type(states[0], types.output_state)
    rules.type(states[1], types.cell_state)


def check_cell(
    rules: Rules,
    cell: Cell,
    types: CellTypes,
    states: tuple[Operand, Operand],
    batches: int,
    depth: int,
    aux_depth: int = UNKNOWN,
) -> tuple[int, int]:
    """Check a cell with its output state and cell state, and give the depths of those two."""
    for name, gate in zip(GATE_NAMES[1:], cell.gates[1:], strict=True):
        for part in ("input_weights", "recurrent_weights", "bias"):
            present = getattr(gate, part) is not None
            rules.require(present, f"the {name} gate's `{part}` cannot be omitted")
    sizing = cell.gates[3].recurrent_weights
    rules.rank(sizing, 2)
    units, outputs = sizing.dims

    for gate in cell.gates:
        optional = gate is cell.gates[0]
        check_tensor(rules, gate.input_weights, types.matrix, (units, depth), optional=optional)
        check_tensor(rules, gate.recurrent_weights, types.matrix, sizing.dims, optional=optional)
        check_tensor(rules, gate.bias, types.bias, (units,), optional=optional)
        check_tensor(rules, gate.peephole_weights, types.peephole, (units,), optional=True)
        check_tensor(rules, gate.layer_norm_weights, types.layer_norm, (units,), optional=True)
        check_tensor(rules, gate.aux_weights, types.matrix, (units, aux_depth), optional=True)
    check_tensor(rules, cell.projection_weights, types.matrix, (outputs, units), optional=True)
    check_tensor(rules, cell.projection_bias, types.bias, (outputs,), optional=True)
    check_tensor(rules, states[0], types.output_state, (batches, outputs))
    check_tensor(rules, states[1], types.cell_state, (batches, units))

    rules.require(units > 0, "needs at least one unit", sizing)
    if cell.projection_weights is None:
        rules.require(units == outputs, "must be square, as there is no projection", sizing)
    _check_presence(rules, cell)
    return outputs, units


def _check_presence(rules: Rules, cell: Cell) -> None:
    """Optional tensors come in sets, which are either whole or absent."""

    def together(what: str, *operands: Operand | None) -> None:
        decided = {operand is None for operand in operands if not may_be_omitted(operand)}
        rules.require(len(decided) < 2, f"{what} must be given or omitted together")

    first, forget, _, output = cell.gates
    together(
        "the input gate's weights and bias",
        first.input_weights,
        first.recurrent_weights,
        first.bias,
    )
    has_input_gate = not (cell.is_coupled or may_be_omitted(first.input_weights))
    gates = cell.gates if has_input_gate else cell.gates[1:]
    peeping = (first, forget, output) if has_input_gate else (forget, output)
    together("the gates' peephole weights", *(gate.peephole_weights for gate in peeping))
    together("the gates' layer norm weights", *(gate.layer_norm_weights for gate in gates))
    together("the gates' auxiliary weights", *(gate.aux_weights for gate in gates))
    if cell.is_coupled:
        together("the input gate's tensors", None, first.layer_norm_weights, first.aux_weights)
    if cell.projection_weights is None:
        together("`projection_bias` and its weights", None, cell.projection_bias)
