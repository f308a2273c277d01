"""What `compare` finds."""

from __future__ import annotations

from dataclasses import dataclass, field

from drivers.kit.comparison.agreement import Agreement, OutputAgreement, Share
from drivers.kit.judging import PASSED, Judgement, Measure, Outcome, Verdict, is_lean
from hal import Model


@dataclass(eq=False)
class Part:
    """One operation or several that the driver ran together, on the reference driver's inputs."""

    operations: tuple[int, ...]
    """Their indices in the model."""
    outcome: Outcome = PASSED
    """The verdict; of a failure, the first."""
    max_error: float = 0
    """The largest error of any element, in stored units: steps, for a quantised tensor."""
    atol: float = 0
    """The error that a typical element was allowed, in the same units."""
    error_sum: float = field(default=0, repr=False)
    """Internal: the sum of the signed errors."""
    elements: int = field(default=0, repr=False)
    """Internal: how many elements have been compared."""
    measure: Measure = field(default=Measure.TOLERANCE, repr=False)
    """Internal: the least plain measure that any execution needed."""
    is_proven: bool = field(default=False, repr=False)
    """Internal: whether a wrong driver would have failed some execution."""
    may_hide: bool = field(default=False, repr=False)
    """Internal: whether a wrong fusion inside could have gone unseen at its outputs."""
    has_exact_steps: bool = field(default=False, repr=False)
    """Internal: whether each step that the driver showed had the reference driver's bits."""
    is_constant: bool = field(default=False, repr=False)
    """Internal: whether its results are the same everywhere, whatever it was given."""

    @property
    def failed(self) -> bool:
        """Whether the verdict is a failure."""
        return self.outcome.verdict is Verdict.FAILED

    @property
    def mean_error(self) -> float:
        """The mean of the signed errors, which shows a bias."""
        return self.error_sum / max(self.elements, 1)


@dataclass(repr=False)
class Comparison(Judgement):
    """What `compare` found."""

    model: Model
    """The model, which the parts' indices refer to."""
    layers: list[Part]
    """Each operation alone, in model order; or its fused one, if the driver takes only that."""
    pairs: list[Part]
    """Each operation with the only one that reads its result. Not run if one fails alone."""
    partitions: list[Part]
    """The steps that the runtime would hand to the driver."""
    agreement: Agreement
    """Internal: the figures of the run from end to end."""
    executions: int = 0
    """How many sets of inputs were tried."""
    end_to_end: Outcome = PASSED
    """Internal: whether the whole model could be run."""
    runs: list[Part] = field(default_factory=list)
    """Shorter runs of a partition's operations, where the whole needed a closer look."""
    notes: list[str] = field(default_factory=list)
    """How the inputs were read, and which outputs prove nothing."""
    strict: bool = False
    """Internal: whether what is inconclusive is a problem."""

    @property
    def problems(self) -> list[str]:
        """Why the driver does not pass; none if it does."""
        if not self.taken:
            return ["the driver takes none of the model's operations"]
        if part := self.first_failure:
            names = ", ".join(repr(self.model.operations[index]) for index in part.operations[:2])
            if len(part.operations) == 1:
                return [f"the first layer to fail is {names}"]
            if len(part.operations) > 2:
                names += f" and {len(part.operations) - 2} more"
            if part in self.layers:
                return [f"the first layer to fail is fused from {names}"]
            return [f"each layer is right alone, but not together: {names}"]
        if not self.ran_whole:
            return [self.end_to_end.message]
        if self.strict and (count := len(self.inconclusive)):
            return [f"{count:,} {'part is' if count == 1 else 'parts are'} inconclusive"]
        return []

    @property
    def taken(self) -> list[Part]:
        """The layers that the driver supports."""
        return [part for part in self.layers if part.outcome.verdict is not Verdict.UNSUPPORTED]

    @property
    def first_failure(self) -> Part | None:
        """The earliest of the smallest parts that are out of tolerance."""
        runs = sorted(self.runs, key=lambda part: len(part.operations))
        parts = (*self.layers, *self.pairs, *runs, *self.partitions)
        return next((part for part in parts if part.failed), None)

    @property
    def inconclusive(self) -> list[Part]:
        """The layers, pairs and partitions of which plainly wrong outputs would have passed too."""
        parts = (*dict.fromkeys(self.layers), *self.pairs, *self.partitions)
        return [part for part in parts if part.outcome.verdict is Verdict.INCONCLUSIVE]

    @property
    def leaning(self) -> list[Part]:
        """Internal: the quantised layers that are in tolerance, but mostly err to one side."""
        pairs = zip(self.model.operations, self.layers, strict=True)
        quantized = (part for op, part in pairs if op.output.is_quantized and not part.failed)
        return [part for part in quantized if is_lean(part.mean_error, part.elements)]

    @property
    def outputs(self) -> list[OutputAgreement] | None:
        """How each output differs from end to end, or None if the whole model did not run."""
        return self.agreement.outputs if self.ran_whole else None

    @property
    def matched_boxes(self) -> Share | None:
        """For a detector that ran from end to end, how many of its boxes match."""
        return self.agreement.boxes if self.ran_whole else None

    @property
    def ran_whole(self) -> bool:
        """Internal: whether `agreement` has its figures."""
        return bool(self.taken) and self.end_to_end.verdict is Verdict.PASSED

    def __repr__(self) -> str:
        passed = sum(part.outcome.verdict is Verdict.PASSED for part in self.layers)
        doubts = f", {len(self.inconclusive):,} inconclusive" if self.inconclusive else ""
        return f"<Comparison: {'; '.join(self.problems) or f'{passed:,} layers passed{doubts}'}>"
