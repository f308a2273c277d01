"""A file's variable tensors and resource variables as a model's state."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from hal.errors import InvalidModel
from hal.formats.tflite.contents import FileOperator, FileTensor
from hal.formats.tflite.tensors import operand_of
from hal.model import Array, ModelBuilder, Operand

Variable = FileTensor | tuple[str | None, str | None]
"""A variable tensor, or the container and the name of a resource variable."""


class Variables:
    """Follows the value of each variable through one execution."""

    def __init__(self, builder: ModelBuilder) -> None:
        self._builder = builder
        self._handles: dict[FileTensor, Variable] = {}
        self._initial: dict[Variable, Array] = {}
        self._states: dict[Variable, Operand] = {}
        self._values: dict[Variable, Operand] = {}
        self._is_initializing = False

    def __contains__(self, variable: Variable) -> bool:
        return variable in self._values

    def declare(self, operator: FileOperator) -> None:
        """Carry out a VAR_HANDLE."""
        name = (operator.options["container"] or None, operator.options["shared_name"] or None)
        self._handles |= dict.fromkeys(operator.outputs, name)

    @contextmanager
    def initializing(self) -> Iterator[None]:
        """Inside CALL_ONCE, an assignment gives a variable its first value."""
        self._is_initializing = True
        try:
            yield
        finally:
            self._is_initializing = False

    def named_by(self, handle: FileTensor | None) -> Variable:
        if handle is None or handle not in self._handles:
            raise InvalidModel("its variable must come from a VAR_HANDLE in the same graph")
        return self._handles[handle]

    def read(self, variable: Variable, like: FileTensor) -> Operand:
        """The present value. One that is left from the last execution becomes state."""
        if like.is_variable and like.data is not None and like.data.any():
            raise InvalidModel("a variable tensor cannot have data")
        if variable not in self._values:
            blank = operand_of(like, like.shape)
            if variable in self._initial:
                initial = self._initial[variable]
            else:
                # LiteRT starts only int8 tensors at their zero point, and fills the others with 0.
                start = 0 if like.is_variable and like.type != "INT8" else blank.zero_point
                initial = np.broadcast_to(blank.dtype.type(start), like.shape)
            self._values[variable] = self._states[variable] = self._builder.state(
                initial, blank.type, scale=blank.scale, zero_point=blank.zero_point, name=blank.name
            )
        return self._values[variable]

    def assign(self, variable: Variable, value: Operand) -> None:
        if not self._is_initializing:
            self._values[variable] = value
        elif value.value is None:
            raise InvalidModel("a variable's first value must be a constant")
        else:
            self._initial[variable] = value.value

    def updates(self) -> dict[Operand, Operand]:
        """The last value of each state."""
        return {state: self._values[variable] for variable, state in self._states.items()}
