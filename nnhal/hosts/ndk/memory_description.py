"""`ANeuralNetworksMemoryDesc`."""

from collections.abc import Sequence

from hal import BadInput, BadState, Operand, OperandType
from hal.runtime.execution import Side
from nnhal.hosts.ndk.abi import shape_of, with_shape
from nnhal.hosts.ndk.compilation import CompilationBuilder
from nnhal.hosts.ndk.finishing import Builder
from nnhal.hosts.ndk.memory import DescribedMemory, Memory, Role, common_operand


class MemoryDescription(Builder[Operand]):
    noun = "memory description"

    def __init__(self) -> None:
        self._roles: set[Role] = set()
        # Until there is a role, only the shape counts.
        self._operand = Operand(OperandType.TENSOR_OEM_BYTE)

    def add_role(
        self, compilation: CompilationBuilder, index: int, frequency: float, *, side: Side
    ) -> None:
        self._require_open()
        role = Role(compilation, side, index)
        if role in self._roles:
            raise BadInput(f"{side} {index} of this compilation is already a role")
        if not 0 < frequency <= 1:
            raise BadInput(f"the frequency must be above 0 and at most 1, not {frequency:g}")
        try:
            operand = compilation.operand(side, index)
        except BadState as error:
            raise BadInput(error.message) from None
        if self._roles:
            self._operand = common_operand(self._operand, operand)
        else:
            self._operand = with_shape(operand, self._operand.shape)
        self._roles.add(role)

    def set_dimensions(self, dimensions: Sequence[int]) -> None:
        self._require_open()
        self._operand = with_shape(self._operand, shape_of(dimensions))

    def finish(self) -> None:
        if not self._roles:
            raise BadInput("the description has no role")
        self._finish_with(lambda: self._operand)

    def allocate(self) -> Memory:
        return DescribedMemory(self.finished, self._roles)
