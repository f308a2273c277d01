"""What the runtime makes of a failure, and how it tells of one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from hal.enums import DeviceStatus, ResultCode, describe_status
from hal.errors import DeviceBusy, DeviceError, DeviceUnavailable, HalError, Hung, LoopTimeout
from hal.model import Model
from hal.operations import TWIN_VENDOR, OperationKind
from hal.runtime.planning import Step, format_indices

FallbackKind = Literal["compile", "partial", "full", "next"]

_TRANSIENT = (ResultCode.MISSED_DEADLINE_TRANSIENT, ResultCode.RESOURCE_EXHAUSTED_TRANSIENT)


class EmptyTensor(DeviceError):
    """Android cannot pass a zero-sized tensor from one step to the next."""


@dataclass(frozen=True, eq=False)
class Fallback:
    """Operations left `source` for `target`, because of `cause`."""

    source: str
    target: str
    operations: tuple[int, ...]
    """Indices into the model's operations."""
    kind: FallbackKind
    """`compile`, `partial` (one step to the CPU), `full` (the whole model) or `next`."""
    cause: HalError

    def to_json(self) -> dict[str, Any]:
        """The event as `nnhal run --json` shows it."""
        return {
            "source": self.source,
            "target": self.target,
            "operations": list(self.operations),
            "kind": self.kind,
            "code": self.cause.code.name,
            "reason": self.cause.message,
        }

    def __repr__(self) -> str:
        moved = f"{format_indices(self.operations)} from {self.source} to {self.target}"
        return f"<Fallback ({self.kind}) of {moved}: {self.cause}>"


def fallback_events(
    source: str, steps: Sequence[Step], moved: Sequence[int], kind: FallbackKind, cause: HalError
) -> tuple[Fallback, ...]:
    """One event for each device that takes over some of the `moved` operations."""
    if len(steps) == 1:
        return (Fallback(source, steps[0].device, tuple(moved), kind, cause),)
    wanted = set(moved)
    taken: dict[str, list[int]] = {}
    for step in steps:
        taken.setdefault(step.device, []).extend(wanted.intersection(step.operations))
    return tuple(
        Fallback(source, target, tuple(sorted(operations)), kind, cause)
        for target, operations in taken.items()
        if operations
    )


def refusal_when(status: DeviceStatus) -> DeviceUnavailable:
    """Why a device that is down is not tried."""
    kind = DeviceBusy if status is DeviceStatus.BUSY else DeviceUnavailable
    return kind(f"the device is {describe_status(status)}")


def is_transient(error: HalError) -> bool:
    if isinstance(error, Hung | LoopTimeout):
        return False
    return isinstance(error, DeviceBusy) or error.code in _TRANSIENT


def loses_prepared_models(error: HalError) -> bool:
    return isinstance(error, Hung) or error.code is ResultCode.DEAD_OBJECT


def as_reported(error: HalError) -> HalError:
    """A device's error in the form that results keep."""
    # Its frames would keep tensors and prepared models alive, and so a device's memory in use.
    error.__traceback__ = error.__context__ = None
    # Only the runtime sees the caller's buffers, so a driver cannot find them too small.
    if error.code in (ResultCode.OUTPUT_INSUFFICIENT_SIZE, ResultCode.NO_ERROR):
        return DeviceError(f"the driver failed with {error.code.name}, which it cannot: {error}")
    return error


def android_recompiles(model: Model, error: HalError) -> bool:
    """Whether Android would turn to the CPU after this failure to prepare.

    It does not for a model with OEM or extension operations. Those of LiteRT do not count: on a
    phone they would stay with LiteRT, outside the model that Android sees.
    """
    if error.code in (ResultCode.BAD_DATA, ResultCode.UNEXPECTED_NULL):
        return False
    return all(
        op.kind is OperationKind.NNAPI or op.type.name.startswith((f"{TWIN_VENDOR}.", "nnhal."))
        for op in model.operations
    )


def final_error(causes: Sequence[tuple[str, HalError]]) -> HalError:
    """The error for a request that has nowhere left to go: the last one's kind, and every cause."""
    last = causes[-1][1]
    lines = [f"{device}: {error} ({error.code.name})" for device, error in causes]
    message = lines[0] if len(lines) == 1 else "no device is left; " + "; ".join(lines)
    # A driver's own kind of error may take other arguments, so its constructor is not called.
    error = type(last).__new__(type(last))
    vars(error).update(vars(last))
    HalError.__init__(error, message, hint=last.hint, code=last.code)
    error.__cause__ = last
    return error
