"""Choosing the graphs and hard cases that `conform litert` would, so that names mean the same.

A `.tflite` file can hold much that LiteRT has no kernel for, and where a driver declines such a
case, `conform` makes another of that name. ONNX Runtime takes all that is written for it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from importlib.util import find_spec

from drivers.handover import ModelFormat
from drivers.kit.checks import Check
from drivers.kit.folders.target import Target
from drivers.kit.judging import Outcome, Verdict, claims
from drivers.loading import IsolatedDriver
from hal import DeadObject, Driver, Hung, Model, Support

Choose = Callable[[Check], Outcome]
"""Gives a pass with the case to export, or why there is none."""

_NOT_ASKED = Outcome(Verdict.NOT_APPLICABLE, "`conform` would not give it to LiteRT")


@contextmanager
def choosing_for(target: Target, same_checks: Callable[[], Sequence[Check]]) -> Iterator[Choose]:
    """`same_checks` makes the checks anew, as each list keeps what one driver has answered."""
    is_for_litert = target.format is ModelFormat.TFLITE and not target.has_device
    if not (is_for_litert and find_spec("ai_edge_litert")):
        yield lambda check: check.run(target)
        return
    with closing(_LiteRtTarget()) as litert:
        twins: dict[str, Check] = {}

        def choose(check: Check) -> Outcome:
            is_the_same_for_all = check.recall or check.file
            if is_the_same_for_all:
                return check.run(target)
            if not twins:
                twins.update({twin.name: twin for twin in same_checks()})
            outcome = twins[check.name].run(litert)
            if outcome.verdict is not Verdict.UNSUPPORTED:
                return outcome
            # A delegate may take what LiteRT's own kernels decline, such as float16.
            outcome = check.run(target)
            is_taken = outcome.case and claims(outcome.case.model, litert)
            return _NOT_ASKED if is_taken else outcome

        yield choose


class _LiteRtTarget(Target):
    def __init__(self) -> None:
        super().__init__(ModelFormat.TFLITE, None)
        self._litert: Driver | None = None

    def supported_operations(self, model: Model) -> list[Support]:
        self._litert = self._litert or IsolatedDriver("litert")
        # A case that crashes LiteRT is not replaced.
        with suppress(DeadObject, Hung):
            return self._litert.supported_operations(model)
        return super().supported_operations(model)

    def close(self) -> None:
        if self._litert:
            self._litert.close()
