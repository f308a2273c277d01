"""The account that each process gives `nnhal exec`. It is written as it goes, to survive a kill."""

import itertools
import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from drivers import SimulatedRuntime
from drivers.simulated.spec import Call
from hal import BadInput, Fallback, HalError, Plan, Result
from hal.enums import CPU
from hal.io.traces import Trace
from hal.runtime.results import add_to_trace
from nnhal.hosts.messages import report

NO_FAULT = "NNHAL_ERROR"
"""The code of a failure that is not the simulated device's doing."""

_FILE = "journal.jsonl"
_HAS_GAPS = "journal has gaps"


class Journal:
    """Without a `folder` nobody is listening, and only warnings are told."""

    def __init__(self, folder: Path | None, runtime: SimulatedRuntime) -> None:
        self._path = folder and folder / _FILE
        self._runtime = runtime
        self._drivers = [d for d in runtime.devices.values() if d.hardware.timeline.scripts]
        self._fired: dict[tuple[str, int], int] = {}
        self._calls: Counter[tuple[str, Call]] = Counter()
        self._numbers: WeakKeyDictionary[object, int] = WeakKeyDictionary()
        self._count = itertools.count()
        self._turns: dict[str, int] = {}
        """By device, the number of the model that it ran last."""
        self.write("contact")

    def write(self, event: str, **fields: object) -> None:
        """The file is not kept open, as an application may close descriptors that are not its."""
        if self._path is None:
            return
        line = json.dumps({"event": event, **fields}).encode() + b"\n"
        # If the folder is gone, the process has outlived `nnhal exec`.
        with suppress(OSError), self._path.open("ab", buffering=0) as file:
            if file.write(line) == len(line):
                return
        # The application goes on undisturbed. Even a full disk takes an empty file.
        with suppress(FileNotFoundError):
            self._path.with_name(_HAS_GAPS).touch()

    def warning(self, message: str) -> None:
        self.write("warning", message=message)
        if self._path is None:
            report(f"warning: {message}")

    def graph(
        self, host: str, device: str, nodes: int, taken: int, declined: Iterable[tuple[str, str]]
    ) -> None:
        """What a device made of a graph. `declined` has an operation and a reason for each node."""
        counts = [
            {"operation": operation, "reason": reason, "nodes": count}
            for (operation, reason), count in Counter(declined).items()
        ]
        self.write("graph", host=host, device=device, nodes=nodes, taken=taken, declined=counts)

    def plan(self, plan: Plan) -> None:
        """The same for each accelerator, where nnhal has placed the model."""
        operations = plan.model.operations
        for device, refusals in plan.refusals.items():
            if self._path and device != CPU:
                taken = sum(len(step.operations) for step in plan.steps if step.device == device)
                declined = ((operations[i].type.name, reason) for i, reason in refusals.items())
                self.graph("NNAPI", device, len(operations), taken, declined)

    def step(self, device: str, took_ns: int, *, failed: bool) -> None:
        self.write("step", device=device, took_ns=took_ns, failed=failed)

    def execution(self, execution: Result | HalError) -> None:
        """One that nnhal's runtime has made."""
        result = execution if isinstance(execution, Result) else execution.result
        for attempt in result.attempts if result else ():
            took_ns = attempt.prepare_ns + (attempt.execute_ns or 0)
            self.step(attempt.step.device, took_ns, failed=attempt.error is not None)
        if isinstance(execution, HalError) and result and result.attempts:
            device = result.attempts[-1].step.device
            self.failure(device, "execution", execution.code.name, str(execution))

    def failure(self, device: str, phase: str, code: str, message: str) -> None:
        place = {"process": os.getpid(), "at_ns": self._runtime.clock.now_ns}
        self.write("failure", device=device, phase=phase, code=code, message=message, **place)

    def fallback(self, event: Fallback) -> None:
        phase = "preparation" if event.kind == "compile" else "execution"
        message = f"{event.cause.message}; NNAPI fell back to {event.target}"
        self.failure(event.source, phase, event.cause.code.name, message)

    def calls(self) -> None:
        """Tell of the questions about support, and the preparations, since the last time."""
        for name, driver in self._runtime.devices.items() if self._path else ():
            for call in (Call.SUPPORTS, Call.PREPARE):
                if count := driver.calls_made(call) - self._calls[name, call]:
                    self._calls[name, call] += count
                    self.write("calls", device=name, call=call.value, count=count)

    def turn(self, device: str, model: object) -> None:
        """Its next steps are those of this model."""
        if model not in self._numbers:
            self._numbers[model] = next(self._count)
        if self._turns.get(device) != (number := self._numbers[model]):
            self._turns[device] = number
            self.write("turn", device=device, model=f"{os.getpid()}/{number}")

    def faults(self) -> None:
        """Tell of each fault that has fired since the last time."""
        for driver in self._drivers if self._path else ():
            unfired = driver.unfired_faults()
            for position, script in enumerate(driver.hardware.timeline.scripts):
                times = 0 if any(script.fault is fault for fault in unfired) else script.fired
                if times > self._fired.get((driver.name, position), 0):
                    self._fired[driver.name, position] = times
                    self.write("fault", device=driver.name, position=position, times=times)

    def trace(self, execution: Result | HalError) -> None:
        add_to_trace(drawing := _Drawing(), execution)
        self.write("trace", process=os.getpid(), calls=drawing.calls)


class _Drawing(Trace):
    """Keeps the calls, which `nnhal exec` makes on the one trace of all processes."""

    def __init__(self) -> None:
        self.calls: list[tuple[Any, ...]] = []

    def span(self, *arguments: Any) -> None:
        self.calls.append(("span", *arguments))

    def instant(self, *arguments: Any) -> None:
        self.calls.append(("instant", *arguments))


def read_journal(folder: Path) -> Iterator[dict[str, Any]]:
    if (folder / _HAS_GAPS).exists():
        raise BadInput(
            "the command ran, but not all that it did could be recorded, so there is no summary",
            where=folder.parent,
            hint="make room there, or name another folder in TMPDIR",
        )
    with suppress(FileNotFoundError), (folder / _FILE).open("rb") as file:
        for line in file:
            # A kill can cut a long line short.
            with suppress(ValueError):
                yield json.loads(line)
