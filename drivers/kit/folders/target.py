"""A stand-in for whatever will run the exported cases: it takes what it could be given."""

from __future__ import annotations

from drivers.command import COMMAND_KEY, CommandFile
from drivers.handover import ModelDeclined, ModelFormat, alone, as_file, has_loop, support_by_trying
from drivers.kit.cases import Case
from drivers.kit.judging import CaseTaker, Outcome, Verdict, refusals
from drivers.simulated.spec import Device, Identity, open_document
from hal import Model, Operation, PreparedModel, Support, Work

_NO_LOOPS = "LiteRT cannot end a loop when its time runs out"


class Target(CaseTaker):
    """The kit fits its cases to what a driver takes and passes. This passes all that it takes."""

    name = "target"

    def __init__(self, model_format: ModelFormat, device: str | None) -> None:
        self.format = model_format
        self.has_device = device is not None
        self.format_refusals: set[str] = set()
        """Each reason for declining that is the format's, and not the device's."""
        self._device = Identity() if device is None else _read_device(device)
        self.feature_level = self._device.feature_level or self.feature_level
        self._latest: dict[Model, bytes] = {}

    def supports(self, op: Operation) -> Support:
        return self.supported_operations(alone(op))[0]

    def supported_operations(self, model: Model) -> list[Support]:
        by_rule = dict(self._device.supports.refusals(Work.of(model)))
        return support_by_trying(model, self.file_of, [by_rule.get(op) for op in model.operations])

    def prepare(self, model: Model) -> PreparedModel:
        raise ModelDeclined("it needs a driver to call")

    def take(self, case: Case) -> Outcome:
        if case.expect_failure:
            return Outcome(Verdict.NOT_APPLICABLE, "no output could show the error that it expects")
        reason = next(filter(None, refusals(case.model, self)), None)
        if reason is None and any(value is None for value in case.inputs):
            self.format_refusals.add(reason := "a file cannot stand for an input that is omitted")
        return (
            Outcome(Verdict.UNSUPPORTED, reason) if reason else Outcome(Verdict.PASSED, case=case)
        )

    def file_of(self, model: Model) -> bytes:
        if model not in self._latest:
            try:
                if self.format is ModelFormat.TFLITE and any(map(has_loop, model.operations)):
                    raise ModelDeclined(_NO_LOOPS)
                self._latest = {model: as_file(model, self.format)}
            except ModelDeclined as refusal:
                self.format_refusals.add(refusal.message)
                raise
        return self._latest[model]


def _read_device(source: str) -> Identity:
    """Only its rules are read, so no code that it names is run."""
    document = open_document(source, "device")
    return document.validate(CommandFile if COMMAND_KEY in document.entries else Device)
