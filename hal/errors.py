"""Exceptions that carry their NNAPI result code."""

from typing import Any

from hal.enums import ErrorStatus, ResultCode


class HalError(Exception):
    """Anything that nnhal refuses or fails to do.

    `where` names the place (a file and line, an operation, a device) and `hint` the next step.
    """

    code: ResultCode = ResultCode.OP_FAILED
    message: str
    where: str | None
    hint: str | None
    result: Any = None
    """For a failed execution, a `Result` that tells what ran until then."""
    part: tuple[str | int, ...] = ()
    """Internal: the part of a graph at fault, such as `("operations", 3)`, to find its line."""

    def __init__(
        self,
        message: str,
        *,
        where: object = None,
        hint: str | None = None,
        code: ResultCode | ErrorStatus | None = None,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.where = None if where is None else str(where)
        self.hint = hint
        if code is not None:
            self.code = code.result_code if isinstance(code, ErrorStatus) else code

    def __str__(self) -> str:
        return f"{self.where}: {self.message}" if self.where else self.message

    def inside(self, place: object) -> None:
        """Internal: put an enclosing place, such as the file, before the one already named."""
        self.where = f"{place}: {self.where}" if self.where else str(place)


class BadInput(HalError):
    """The caller is at fault: a file, an argument or a tensor is wrong."""

    code = ResultCode.BAD_DATA


class InvalidModel(BadInput):
    """A model breaks a rule of the HAL, or its file cannot be read."""


class UnsupportedOperation(HalError):
    """The model is valid, but none of the chosen devices can run one of its operations."""

    code = ResultCode.BAD_DATA


class BadState(HalError):
    """An object was used at the wrong point of its life."""

    code = ResultCode.BAD_STATE


class OutputInsufficientSize(HalError):
    """An output buffer is too small. `shapes` has the shape of every output."""

    code = ResultCode.OUTPUT_INSUFFICIENT_SIZE
    shapes: tuple[tuple[int, ...], ...] = ()


class DeviceError(HalError):
    """The device is at fault. Pass `code=` to report any `ErrorStatus`."""


class DeviceUnavailable(DeviceError):
    """The device is absent, offline or busy. Its prepared models survive."""

    code = ResultCode.UNAVAILABLE_DEVICE


class DeviceBusy(DeviceUnavailable):
    """The device is there, but takes no work for now."""


class DeadObject(DeviceError):
    """The driver crashed, and its prepared models are lost."""

    code = ResultCode.DEAD_OBJECT


class MissedDeadline(DeviceError):
    """The work was abandoned because its time ran out."""

    code = ResultCode.MISSED_DEADLINE_TRANSIENT


class Hung(MissedDeadline):
    """The watchdog ended a step that did not finish, and the device's prepared models are lost."""


class LoopTimeout(MissedDeadline):
    """A WHILE loop did not end in time. No other device would do better."""


class HalWarning(UserWarning):
    """Something that the user should know, but that does not stop the work."""
