"""Recurrent builtins, which change their state in place where the HAL's operations return it."""

from itertools import zip_longest
from typing import NamedTuple

from hal.model import Graph, Operand, Operation

QUANTIZED_LSTM = "litert.QUANTIZED_SEQUENCE_LSTM"
GATE_SCALES = ("input_gate_scale", "forget_gate_scale", "cell_gate_scale", "output_gate_scale")


class Recurrence(NamedTuple):
    state_inputs: tuple[int, ...]
    """Which of the builtin's inputs are its state."""
    state_first: bool = False
    """Whether the HAL's operation returns the state before the result."""


class State(NamedTuple):
    parameter: str
    before: Operand
    after: Operand | None


RECURRENCES = {
    "RNN": Recurrence((4,), state_first=True),
    "SVDF": Recurrence((4,), state_first=True),
    "LSTM": Recurrence((18, 19), state_first=True),
    "UNIDIRECTIONAL_SEQUENCE_RNN": Recurrence((4,)),
    "UNIDIRECTIONAL_SEQUENCE_LSTM": Recurrence((18, 19)),
    "BIDIRECTIONAL_SEQUENCE_RNN": Recurrence((4, 8)),
    "BIDIRECTIONAL_SEQUENCE_LSTM": Recurrence((35, 36, 37, 38)),
}


def states_of(op: Operation) -> list[State]:
    """The state that an operation carries, if it is recurrent."""
    name = op.base_type.name
    if name not in RECURRENCES and name != QUANTIZED_LSTM:
        return []
    before = {key: value for key, value in vars(op.args).items() if key.endswith("state")}
    if name in RECURRENCES and RECURRENCES[name].state_first:
        after = op.outputs[-1 - len(before) : -1]
    else:
        after = op.outputs[1 if getattr(op.args, "merge_outputs", True) else 2 :]
    return [State(key, before[key], output) for key, output in zip_longest(before, after)]


def why_state_is_unwritable(op: Operation, graph: Graph) -> str | None:
    """In a file nothing says that the state changes, so LiteRT could run its readers too soon."""
    if any(state.after and graph.consumers[state.after.index] for state in states_of(op)):
        return "in LiteRT, no other operation can read its new state"
    return None
