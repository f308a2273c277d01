"""Writing cases as folders."""

from __future__ import annotations

import re
import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import resources
from pathlib import Path

from drivers.command import write_inputs
from drivers.handover import ModelFormat
from drivers.kit.arguments import Progress
from drivers.kit.cases import Case, Recording, pack_case
from drivers.kit.checks import Check
from drivers.kit.folders.fitting import choosing_for
from drivers.kit.folders.index import (
    CASE_FILE,
    BiasEntry,
    CaseEntry,
    Entry,
    Index,
    LeftOut,
    digest_of,
)
from drivers.kit.folders.target import Target
from drivers.kit.generation import Kind
from drivers.kit.judging import Outcome, Verdict, showing_every_step
from drivers.kit.runs import most_telling_first
from hal import BadInput, HalError
from hal.io.files import write_file

BOARD_CASES = 3000

_BOARD_BYTES = 100 << 20
"""Once the cases' tensors come to this, no more of the bulky kinds are taken."""
_BULKY = (Kind.LARGE, Kind.REAL, Kind.DEEP)
_FEWEST_FOR_A_BIAS = 4
_RUNNERS = {ModelFormat.TFLITE: "run_litert.py", ModelFormat.ONNX: "run_onnxruntime.py"}
_BIAS = re.compile(r"/bias(-per-channel)?$")
_LONGEST_NAME = 80
_DEEP_GRAPH = 20
"""In a graph of so many operations, fair rounding may spread too far to judge the outputs by."""


class Exporter:
    """Fills a new folder. The index comes last, so that half an export is never judged."""

    def __init__(self, folder: Path, model_format: ModelFormat, device: str | None) -> None:
        self.target = Target(model_format, device)
        self.reasons: Counter[str] = Counter()
        """Why cases were inexpressible or not on the device."""
        self._folder = folder
        self._cases: list[CaseEntry] = []
        self._biases: list[BiasEntry] = []
        self._left_out: Counter[str] = Counter()
        self._taken_names: set[str] = set()
        self._written: list[str] = []
        self._bytes = 0
        with self._writing():
            if folder.exists() and any(folder.iterdir()):
                hint = "name a new one, so that no output of an earlier run can be judged again"
                raise BadInput("the folder is not empty", where=folder, hint=hint)

    @property
    def runner(self) -> str | None:
        return _RUNNERS.get(self.target.format)

    def add_checks(
        self,
        make_checks: Callable[[], Sequence[Check]],
        progress: Progress | None = None,
        *,
        whole: bool = True,
    ) -> None:
        """Unless `whole`, a long list is cut to what suits a board, by keeping the most telling."""
        checks = make_checks()
        single = [check for check in checks if check.builds_on is None]
        is_cut = not whole and len(single) > BOARD_CASES
        folders: dict[str, str] = {}
        with choosing_for(self.target, make_checks) as choose:
            for done, check in enumerate(most_telling_first(single) if is_cut else single, 1):
                is_bulky = check.kind in _BULKY and self._bytes > _BOARD_BYTES
                if is_cut and (len(self._cases) >= BOARD_CASES or is_bulky):
                    self._left_out["beyond_default"] += 1
                elif folder := self.add(_entry_of(check), choose(check)):
                    folders[check.name] = folder
                if progress:
                    progress(*((len(self._cases), BOARD_CASES) if is_cut else (done, len(single))))
        if is_cut:
            places = {check.name: place for place, check in enumerate(single)}
            self._cases.sort(key=lambda entry: places[entry.name.removesuffix("/steps")])
        for check in (check for check in checks if check.builds_on):
            if pooled := self._pooled(check, folders):
                self._biases.append(BiasEntry(**_entry_of(check).model_dump(), folders=pooled))
            else:
                self._left_out["not_one_execution"] += 1

    def add(
        self, entry: Entry, outcome: Outcome, *, is_layer: bool = False, with_steps: bool = False
    ) -> str | None:
        """Write the case that the target has taken, and give its folder; or count its refusal."""
        if outcome.verdict is not Verdict.PASSED or outcome.case is None:
            self._count_refusal(outcome)
            return None
        case = outcome.case
        (folder, digest), steps = self._write(entry.name, case), None
        is_deep = case.fair_rounding and len(case.model.operations) >= _DEEP_GRAPH
        if (with_steps or is_deep) and (shown := self._with_every_step(case)):
            steps, steps_digest = self._write(f"{entry.name}/steps", shown)
        fields = entry.model_dump()
        self._cases.append(
            CaseEntry(**fields, folder=folder, steps=steps, is_layer=is_layer, digest=digest)
        )
        if steps:
            fields["name"] += "/steps"
            self._cases.append(CaseEntry(**fields, folder=steps, digest=steps_digest))
        return folder

    def finish(self) -> Index:
        index = Index(
            model_format=self.target.format,
            left_out=LeftOut(**self._left_out),
            cases=self._cases,
            biases=self._biases,
        )
        if self._cases:
            if self.runner:
                runner = resources.files("drivers.kit.folders.runners") / self.runner
                write_file(self._folder / self.runner, runner.read_bytes())
            index.write(self._folder)
        return index

    def _pooled(self, check: Check, folders: dict[str, str]) -> list[str]:
        # A lean shows only across several cases, and picking them makes all of their series.
        if not (check.builds_on and _BIAS.search(check.name)):
            return []
        if _BIAS.sub(f"/{_FEWEST_FOR_A_BIAS - 1}", check.name) not in folders:
            return []
        names = [case.name for case in check.builds_on(self.target) if isinstance(case, Case)]
        return [folders[name] for name in names if name in folders]

    def _count_refusal(self, outcome: Outcome) -> None:
        if outcome.verdict is not Verdict.UNSUPPORTED:
            self._left_out["no_case"] += 1
            return
        is_formats = not self.target.has_device or outcome.message in self.target.format_refusals
        self._left_out["inexpressible" if is_formats else "not_on_device"] += 1
        self.reasons[outcome.message] += 1

    def _with_every_step(self, case: Case) -> Case | None:
        with suppress(HalError):
            model = showing_every_step(case.model)
            if len(model.outputs) > len(case.model.outputs):
                shown = Recording(model, case.inputs, real_data=True).whole(f"{case.name}/steps")
                return self.target.take(shown).case
        return None

    def _write(self, name: str, case: Case) -> tuple[str, str]:
        """The name of its folder, and its digest."""
        folder, packed = self._folder / self._folder_name(name), pack_case(case)
        with self._writing():
            folder.mkdir(parents=True)
            self._written.append(folder.name)
            (folder / self.target.format.file_name).write_bytes(self.target.file_of(case.model))
            write_inputs(folder, [value for value in case.inputs if value is not None])
            self._bytes += (folder / CASE_FILE).write_bytes(packed)
        return folder.name, digest_of(packed)

    def _folder_name(self, name: str) -> str:
        """Safe in a shell, and unique also where letter case is not told apart."""
        stem = re.sub(r"\W+", "-", name, flags=re.ASCII).strip("-")[:_LONGEST_NAME] or "case"
        folder, number = stem, 1
        while folder.lower() in self._taken_names:
            number += 1
            folder = f"{stem}.{number}"
        self._taken_names.add(folder.lower())
        return folder

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            # Half an export is of no use, and would make the next one refuse the folder.
            for name in self._written:
                shutil.rmtree(self._folder / name, ignore_errors=True)
            cause = error.strerror or error
            raise BadInput(f"cannot write the cases: {cause}", where=self._folder) from error


def _entry_of(check: Check) -> Entry:
    return Entry(name=check.name, operation=check.operation, type=check.type, kind=check.kind)
