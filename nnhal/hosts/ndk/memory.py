"""`ANeuralNetworksMemory`: a mapped file, or an allocation for given roles."""

from __future__ import annotations

import errno
import mmap
from collections.abc import Set
from typing import NamedTuple

import numpy as np

from hal import BadInput, HalError, Operand, ResultCode
from hal.model import Array
from hal.runtime.execution import Side
from nnhal.hosts.ndk.abi import with_shape


class Role(NamedTuple):
    compilation: object
    side: Side
    position: int


class Memory:
    """Bytes that models and executions take regions of. They stay for as long as those do."""

    def __init__(self, contents: Array) -> None:
        self.contents = contents
        self.operand: Operand | None = None
        self.initialized = True

    @classmethod
    def from_fd(cls, size: int, protect: int, fd: int, offset: int) -> Memory:
        if size == 0 or fd < 0 or protect & ~(mmap.PROT_READ | mmap.PROT_WRITE):
            raise BadInput("needs a size, a file descriptor, and PROT_READ, PROT_WRITE or both")
        lead = offset % mmap.ALLOCATIONGRANULARITY
        try:
            mapped = mmap.mmap(fd, lead + size, prot=protect | mmap.PROT_READ, offset=offset - lead)
        except (ValueError, OverflowError):
            raise BadInput(f"the file ends before {size:,} bytes from {offset:,}") from None
        except OSError as error:
            code = ResultCode.BAD_DATA if error.errno == errno.EBADF else ResultCode.UNMAPPABLE
            raise HalError(f"cannot map descriptor {fd}: {error.strerror}", code=code) from None
        return cls(np.frombuffer(mapped, np.uint8)[lead:])

    def region(self, offset: int, length: int, role: Role | None = None) -> Array:
        if length == 0 or offset + length > self.contents.size:
            size = self.contents.size
            raise BadInput(f"cannot take {length:,} bytes at {offset:,} from a memory of {size:,}")
        return self.contents[offset : offset + length]

    def note_writing(self, *, succeeded: bool) -> None:
        """A file has contents whatever becomes of a write."""

    def copy_to(self, other: Memory) -> None:
        if other is self:
            return
        other.note_writing(succeeded=False)
        if not self.initialized:
            raise BadInput("nothing has been written to the source")
        if self.contents.size != other.contents.size:
            raise BadInput(f"cannot copy {self.contents.size:,} bytes to {other.contents.size:,}")
        if self.operand and other.operand:
            common_operand(self.operand, other.operand)
        if not other.contents.flags.writeable:
            raise BadInput("the destination was mapped without PROT_WRITE")
        other.contents[:] = self.contents
        other.note_writing(succeeded=True)


class DescribedMemory(Memory):
    """One tensor, which can only be used whole and in its roles."""

    def __init__(self, operand: Operand, roles: Set[Role]) -> None:
        if not operand.is_sized:
            raise HalError(f"no device can allocate {operand}", hint="set every dimension")
        super().__init__(np.zeros(operand.nbytes, np.uint8))
        self.operand = operand
        self.initialized = False
        self._roles = roles

    def region(self, offset: int, length: int, role: Role | None = None) -> Array:
        if role not in self._roles:
            raise BadInput("the memory's description does not have this role")
        if offset or length:
            raise BadInput("for memory made from a description, offset and length must be 0")
        return self.contents

    def note_writing(self, *, succeeded: bool) -> None:
        self.initialized = succeeded


def common_operand(one: Operand, other: Operand) -> Operand:
    """The tensor that can serve as both."""
    for field in ("type", "scale", "zero_point", "channel_scales", "channel_dim"):
        if getattr(one, field) != getattr(other, field):
            raise BadInput(f"one memory cannot hold both {one} and {other}")
    return with_shape(one, other.shape)
