"""LiteRT, or a delegate for it, as a device."""

import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from drivers.handover import ModelFormat, alone, as_file, has_loop
from drivers.litert.session import RESOLVERS, Session, litert, litert_version, load_delegate
from hal import (
    BadInput,
    DeviceError,
    DeviceType,
    Driver,
    ErrorStatus,
    Model,
    Operand,
    Operation,
    OperationType,
    PreparedModel,
    Support,
    Supported,
    Unsupported,
)
from hal.io.files import StrPath
from hal.model import Array
from hal.names import suggest

_NO_LOOPS = "LiteRT cannot end a loop when its time runs out"


class LiteRtDriver(Driver):
    """Writes each model as a `.tflite` file, and runs that in LiteRT on one thread.

    `kernels` is "reference", "optimized" or "xnnpack". `delegate` is the path of an external
    delegate's library, which gets `delegate_options`. With XNNPACK or a delegate, an operation that
    would be left to LiteRT's own kernels is unsupported.
    """

    def __init__(
        self,
        kernels: str = "optimized",
        *,
        delegate: StrPath | None = None,
        delegate_options: Mapping[str, object] | None = None,
    ) -> None:
        if kernels not in RESOLVERS:
            raise BadInput(f"unknown kernels `{kernels}`", hint=suggest(kernels, RESOLVERS))
        if delegate is None and delegate_options:
            raise BadInput("`delegate_options` need a `delegate`")
        if delegate is not None and kernels == "xnnpack":
            raise BadInput("XNNPACK is itself a delegate; choose either it or `delegate`")
        litert()
        self._kernels = kernels
        self._library = None if delegate is None else _library_name(delegate)
        self._delegate_options = dict(delegate_options or {})
        # A library that does not load is reported now, not as a refusal of every operation.
        self._delegates()
        variant = Path(self._library).stem.removeprefix("lib") if self._library else kernels
        self.name = "litert" if variant == "optimized" else f"litert-{variant}"
        self.version = litert_version()
        self.type = DeviceType.ACCELERATOR if self._library else DeviceType.CPU

    def supports(self, op: Operation) -> Support:
        """LiteRT has no way to ask, so the operation is tried on its own."""
        if has_loop(op):
            return Unsupported(_NO_LOOPS)
        model = alone(op)
        try:
            session = self._session(model)
        except DeviceError as error:
            return Unsupported(error.message)
        # The reference kernel aborts on a long row of equal values, which is what a trial has.
        is_8_bit_softmax = op.base_type is OperationType.SOFTMAX and op.args.x.dtype.itemsize == 1
        return _trial_run(session, model) if op.complete and not is_8_bit_softmax else Supported()

    def supported_operations(self, model: Model) -> list[Support]:
        from hal.formats.tflite.recurrent import why_state_is_unwritable

        reasons = [why_state_is_unwritable(op, model.main) for op in model.operations]
        pairs = zip(model.operations, reasons, strict=True)
        return [Unsupported(reason) if reason else self.supports(op) for op, reason in pairs]

    def prepare(self, model: Model) -> PreparedModel:
        if any(map(has_loop, model.operations)):
            raise _declined(_NO_LOOPS)
        return self._session(model)

    def _session(self, model: Model) -> Session:
        session = Session(as_file(model, ModelFormat.TFLITE), self._kernels, self._delegates())
        if (self._library or self._kernels == "xnnpack") and not session.is_wholly_delegated():
            raise _declined(f"{'the delegate' if self._library else 'XNNPACK'} did not take it")
        return session

    def _delegates(self) -> list[object]:
        """A delegate serves one interpreter, so each gets a new one."""
        return [load_delegate(self._library, self._delegate_options)] if self._library else []


def _library_name(delegate: StrPath) -> str:
    """A file here is loaded from here; any other name is left to the system's search."""
    return str(Path(delegate).resolve()) if Path(delegate).exists() else os.fspath(delegate)


def _declined(reason: str) -> DeviceError:
    return DeviceError(reason, code=ErrorStatus.INVALID_ARGUMENT)


def _trial_run(session: Session, model: Model) -> Support:
    """Many of LiteRT's kernels look at their types only when they run.

    A run can also fail because of its values, as in a division by zero, so two kinds are tried.
    """
    try:
        session.execute([np.zeros(o.nominal_shape, o.dtype) for o in model.inputs])
    except DeviceError:
        try:
            session.execute([_positive(operand) for operand in model.inputs])
        except DeviceError as error:
            return Unsupported(error.message)
    return Supported()


def _positive(operand: Operand) -> Array:
    value = np.iinfo(operand.dtype).max if operand.is_quantized else 1
    return np.full(operand.nominal_shape, value, operand.dtype)
