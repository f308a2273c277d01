"""Computing real tensors along the routes that requests took, to catch silently wrong outputs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np

from drivers.simulated.driver import corrupted
from drivers.simulated.hardware import KeyedDraws, derive_seed
from hal import BadInput, ExecuteOptions, Model, Options, PrepareOptions, Step, random_inputs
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

    model, wrong = flow.host.plan.model, 0
    with errors_inside(run.study.document.where(("streams", name, "verify"))):
        if unknown := unknown_operations(model):
            raise BadInput(f"nnhal cannot compute {', '.join(unknown)}")
        model.require_weights()
        inputs = [*random_inputs(model, derive_seed(run.seed, "input", name)), *model.state]
        for (steps, spoiled), count in paths.items():
            actual = _outputs(run, model, inputs, steps, spoiled)
            expected = _outputs(run, model, inputs, steps, ())
            same = (a.tobytes() == b.tobytes() for a, b in zip(actual, expected, strict=True))
            wrong += 0 if all(same) else count
    return {"verified": len(sampled), "wrong_outputs": wrong if sampled else None}


def _outputs(
    run: Run, model: Model, inputs: Sequence[Array], steps: Sequence[Step], spoiled: Sequence[int]
) -> list[Array]:
    """Run for real the steps that the machine had a request run."""
    devices = {
        step.device: GuardedDriver(run.stations[step.device].driver.compute) for step in steps
    }
    prepared, tensors = PreparedSteps(model, devices, Options()), Tensors(model, inputs)
    for position, step in enumerate(steps):
        prepared.prepare(step, PrepareOptions())
        for index, output in prepared.execute(step, tensors, ExecuteOptions(), {}).items():
            tensors.values[index] = corrupted(output) if position in spoiled else output
    return tensors.outputs()
