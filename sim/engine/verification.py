"""Computing real tensors along the routes that requests took, to catch silently wrong outputs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np

from drivers.simulated.driver import corrupted
from drivers.simulated.hardware import KeyedDraws, derive_seed
from hal import BadInput, ExecuteOptions, Model, Options, PrepareOptions, Step, random_inputs
from hal.enums import CPU
from hal.io.files import errors_inside
from hal.model import Array
from hal.runtime.device import GuardedDriver
from hal.runtime.execution import PreparedSteps, Tensors
from hal.runtime.planning import unknown_operations
from sim.engine.records import Ending, Requests
from sim.engine.run import Run


def verify(run: Run, name: str, requests: Requests) -> dict[str, int | None]:
    """How many of a stream's requests were checked, and how many of those had wrong outputs.

    The sampled requests share one seeded input, so each distinct route is computed only once.
    """
    flow = run.flows[name]
    if not flow.stream.verify or flow.host.plan is None:
        return {"verified": 0, "wrong_outputs": None}
    draws = KeyedDraws(run.seed, "verify", name)
    completed = np.flatnonzero(requests.ended(Ending.COMPLETED)).tolist()
    sampled = [row for row in completed if draws.uniform(row) < flow.stream.verify]
    routes = (requests.routes[number] for number in requests.route[sampled].tolist())
    paths = Counter((route.steps, route.spoiled) for route in routes)

    model = flow.host.plan.model
    with errors_inside(run.study.document.where(("streams", name, "verify"))):
        if unknown := unknown_operations(model):
            raise BadInput(f"nnhal cannot compute {', '.join(unknown)}")
        if flow.stream.generate:
            raise BadInput("a decoder's `config.json` has no weights to compute with")
        model.require_weights()
        inputs = [*random_inputs(model, derive_seed(run.seed, "input", name)), *model.state]
        replay = _Replay(run, name, model, inputs)
        wrong = sum(count for path, count in paths.items() if replay.is_wrong(*path))
    return {"verified": len(sampled), "wrong_outputs": wrong if sampled else None}


class _Replay:
    """Runs for real the steps that the machine had a request run."""

    def __init__(self, run: Run, stream: str, model: Model, inputs: Sequence[Array]) -> None:
        self._run = run
        self._stream = stream
        self._model = model
        self._inputs = inputs
        self._drivers = {name: station.driver for name, station in run.stations.items()}
        self._miscomputed: dict[Step, bool] = {}

    def is_wrong(self, steps: Sequence[Step], spoiled: Sequence[int]) -> bool:
        clean = self._tensors(steps, ())
        pairs = zip(clean.outputs(), self._tensors(steps, spoiled).outputs(), strict=True)
        differs = any(a.tobytes() != b.tobytes() for a, b in pairs)
        return differs or any(self._is_miscomputed(step, clean) for step in steps)

    def _tensors(self, steps: Sequence[Step], spoiled: Sequence[int]) -> Tensors:
        devices = {step.device: GuardedDriver(self._drivers[step.device].compute) for step in steps}
        prepared = PreparedSteps(self._model, devices, Options())
        tensors = Tensors(self._model, self._inputs)
        for position, step in enumerate(steps):
            prepared.prepare(step, PrepareOptions())
            for index, output in prepared.execute(step, tensors, ExecuteOptions(), {}).items():
                tensors.values[index] = corrupted(output) if position in spoiled else output
        return tensors

    def _is_miscomputed(self, step: Step, tensors: Tensors) -> bool:
        """Whether a driver of the user's leaves the reference driver, on what it was given."""
        driver = self._drivers[step.device]
        if driver.device.compute.driver in (None, CPU):
            return False
        if step not in self._miscomputed:
            from drivers.kit import compare  # Slow to import, and seldom needed.

            fragment = self._model.extract(step.operations)
            given = [tensors.read_by(step.device, operand.index) for operand in fragment.inputs]
            comparison = compare(fragment.model, driver.compute, inputs=[given])
            about = f"stream {self._stream}: the driver of {step.device}"
            if not comparison.ok:
                self._run.warnings.append(f"{about} is wrong: {comparison.problems[0]}")
            elif comparison.inconclusive:
                self._run.warnings.append(f"{about} could not be judged on the seeded input")
            self._miscomputed[step] = not comparison.ok
        return self._miscomputed[step]
