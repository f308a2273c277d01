"""What became of one run of an application, from the journal of all its processes."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from drivers import SimulatedRuntime
from drivers.simulated.chips import NEWER_PLATFORM, is_missing_operation, is_released_npu
from hal.io.traces import Trace
from nnhal.hosts.bench import Bench
from nnhal.hosts.journal import NO_FAULT, read_journal
from nnhal.hosts.launching.landmarks import Landmarks

WALL_CLOCK_HINT = "time stands still while the application sleeps; `--wall-clock` lets it pass"

_COUNTED = ("plug-in", "graph", "failure")


class Summary:
    """The fields are those of the report, which docs/fields.md describes."""

    def __init__(
        self, bench: Bench, folder: Path, status: int | None, stdout: str = "", stderr: str = ""
    ) -> None:
        self.status = status
        """The command's exit status, or None if the time limit ended it."""
        self.stdout = stdout
        self.stderr = stderr
        self.steps = dict.fromkeys([*bench.delegates.values(), *bench.providers.values()], 0)
        self.failed_steps: Counter[str] = Counter()
        self.landmarks: dict[str, Landmarks] = defaultdict(Landmarks)
        self.trace = Trace()
        self._bench = bench
        self._total_ns: Counter[str] = Counter()
        self._longest_ns: Counter[str] = Counter()
        self._compile_ns = 0
        self._counts: dict[str, Counter[str]] = defaultdict(Counter)
        self._fired: Counter[tuple[str, int]] = Counter()
        self._warnings: dict[str, None] = {}
        self._processes: dict[int, str] = {}
        self._was_contacted = False
        for entry in read_journal(folder):
            self._take(entry.pop("event"), entry)
        self.plug_ins, self.graphs, self.failures = (
            [json.loads(text) | {"times": times} for text, times in self._counts[event].items()]
            for event in _COUNTED
        )
        with bench.load() as runtime:
            self.faults = self._scripted_faults(runtime)
            self._outgrown = {n for n, d in runtime.devices.items() if is_released_npu(d.device)}

    @property
    def faults_fired(self) -> int:
        return sum(fault["fired"] for fault in self.faults)

    @property
    def complaints(self) -> list[str]:
        """A message for each fault that should have fired, and did not."""
        unfired = (f for f in self.faults if not f["fired"] and not f["by_chance"])
        return [f"a fault never fired: {fault['fault']}" for fault in unfired]

    @property
    def warnings(self) -> list[str]:
        messages = list(self._warnings)
        for failure in (each for each in self.failures if each["code"] == NO_FAULT):
            messages.append(
                f"the application met an error in nnhal, not a fault: {failure['message']}"
            )
        if not (any(self.steps.values()) or self.failures):
            names = " or ".join([*self._bench.delegates, *self._bench.providers])
            cause = f"it did not ask for {names}" if names else "it asked for none"
            if self._was_contacted:
                cause = "it gave none any work"
            if self.graphs and not any(graph["taken"] for graph in self.graphs):
                cause = "every node was declined"
            messages.append(
                f"the application never reached a simulated device ({cause}), "
                "so this run proves nothing"
            )
        return messages

    def hints(self) -> Iterator[str]:
        reasons = {(g["host"], each["reason"]) for g in self.graphs for each in g["declined"]}
        if any("only in relaxed models" in reason for _, reason in reasons):
            yield "`--relaxed` lets the device compute float32 in float16, as vendors' options do"
        if ("ONNX Runtime", "shapes must be known before execution") in reasons:
            yield (
                "fix the model's free sizes with `add_free_dimension_override_by_name`, or give "
                "the device `supports: {dynamic_shapes: true}`"
            )
        offered = (g for g in self.graphs if g["device"] in self._outgrown)
        if any(is_missing_operation(each["reason"]) for g in offered for each in g["declined"]):
            yield (
                "this NPU has a shorter list of operations than the real chip; "
                f"`--platform {NEWER_PLATFORM}` has the longer one"
            )
        crashes = sum(f["times"] for f in self.failures if f["message"] == "the driver crashed")
        scripted = sum(fault["times"] for fault in self.faults if fault["kind"] == "crash")
        # The others were tries at a device that was still restarting.
        if crashes > scripted and not self._bench.wall_clock:
            yield WALL_CLOCK_HINT
        if self.warnings and not (self.plug_ins or self.graphs or self.failures):
            yield "give `--delegate` or `--provider` the very name that the application asks for"

    def latency_ms(self, device: str) -> dict[str, float]:
        """Of the device's steps that succeeded."""
        count = self.steps.get(device, 0)
        total_ms = self._total_ns[device] / 1e6
        mean_ms = total_ms / count if count else 0.0
        return {"total": total_ms, "mean": mean_ms, "max": self._longest_ns[device] / 1e6}

    def to_json(self) -> dict[str, Any]:
        return {
            "format": 1,
            "status": self.status,
            "steps": self.steps,
            "failed_steps": {device: self.failed_steps[device] for device in self.steps},
            "latency_ms": {device: self.latency_ms(device) for device in self.steps},
            "compile_ms": self._compile_ns / 1e6,
            "plug_ins": self.plug_ins,
            "graphs": self.graphs,
            "failures": self.failures,
            "faults": self.faults,
            "faults_fired": self.faults_fired,
            "warnings": self.warnings,
        }

    def _take(self, event: str, entry: dict[str, Any]) -> None:
        self._was_contacted = True
        if event == "step":
            device, took_ns = entry["device"], 0 if entry["failed"] else entry["took_ns"]
            self.steps[device] = self.steps.get(device, 0) + (not entry["failed"])
            self.failed_steps[device] += entry["failed"]
            self.landmarks[device].note_step()
            self._total_ns[device] += took_ns
            self._longest_ns[device] = max(self._longest_ns[device], took_ns)
        elif event == "calls":
            self.landmarks[entry["device"]].note_calls(entry["call"], entry["count"])
        elif event == "turn":
            self.landmarks[entry["device"]].note_turn(entry["model"])
        elif event == "compilation":
            self._compile_ns += entry["took_ns"]
        elif event == "fault":
            key = entry["device"], entry["position"]
            self._fired[key] = max(self._fired[key], entry["times"])
        elif event == "warning":
            self._warnings[entry["message"]] = None
        elif event == "trace":
            for method, _, *arguments in entry["calls"]:
                getattr(self.trace, method)(self._group(entry["process"]), *arguments)
        elif event == "failure":
            group, at_ns = self._group(entry.pop("process")), entry.pop("at_ns")
            if self._bench.traced:
                self.trace.instant(group, "the host is told", entry["phase"], at_ns, entry)
        if event in _COUNTED:
            self._counts[event][json.dumps(entry)] += 1

    def _group(self, process: int) -> str:
        """Each process has a virtual time of its own."""
        return self._processes.setdefault(process, f"process {len(self._processes) + 1}")

    def _scripted_faults(self, runtime: SimulatedRuntime) -> list[dict[str, Any]]:
        return [
            {
                "fault": str(script.fault),
                "device": device,
                "kind": script.fault.kind.value,
                "by_chance": script.fault.probability is not None,
                "fired": self._fired[device, position] > 0,
                "times": self._fired[device, position],
            }
            for device, driver in runtime.devices.items()
            for position, script in enumerate(driver.hardware.timeline.scripts)
        ]
