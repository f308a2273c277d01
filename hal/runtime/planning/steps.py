"""Forming steps from a placement, by Android's rule, and pricing them."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Iterable, Mapping
from itertools import chain

from hal.driver import Work
from hal.enums import CPU, Layout, OperandLifeTime
from hal.interpreter import CONTROL_FLOW
from hal.model import Graph, Model, Node, Operand, Operation
from hal.operations import PERMUTE, EnumCodec
from hal.runtime.device import GuardedDriver
from hal.runtime.planning.branches import Group, pieces_of
from hal.runtime.planning.plan import Step
from hal.runtime.planning.timetable import Executor, latency_ns
from hal.runtime.planning.wholes import Wholes

_IMAGE_RANK = 4
_MOST_CUTS_TRIED = 16


class StepMaker:
    """Makes the steps of one model. Each is priced once, however often it is asked for."""

    def __init__(self, model: Model, devices: Mapping[str, GuardedDriver], wholes: Wholes) -> None:
        """The order of `devices` is that of Android's queues."""
        self.model = model
        self.devices = devices
        self.wholes = wholes
        self.mixes_layouts = len({device.driver.layout for device in devices.values()}) > 1
        self._steps: dict[tuple[str, tuple[int, ...], tuple[Operand, ...]], Step] = {}
        self._followers = [
            [reader for o in op.outputs for reader in model.main.consumers[o.index]]
            for op in model.operations
        ]
        self._control_flow = {op.index for op in model.operations if op.base_type in CONTROL_FLOW}

    def steps(
        self, placement: Mapping[int, str], executor: Executor = Executor.SEQUENTIAL
    ) -> list[Step]:
        """The steps for some or all of the operations, given each one's device."""
        placement = self.wholes.gathered(placement)
        if len(used := set(placement.values())) == 1:
            return self._priced([(used.pop(), list(placement))])
        followers = self._followers.copy()
        for writer, part in self.wholes.waits(placement):
            followers[writer] = [*followers[writer], part]
        groups = self._groups(placement, followers)
        if executor is Executor.SEQUENTIAL:
            return self._priced(groups)
        return self._cut_to_overlap(groups, pieces_of(groups, followers))

    def step(
        self, device: str, operations: tuple[int, ...], permuted: tuple[Operand, ...] = ()
    ) -> Step:
        """One step, which first brings the `permuted` images into the device's layout."""
        key = (device, operations, permuted)
        if key not in self._steps:
            layout = self.devices[device].driver.layout
            permutes = tuple(permute_operation(operand, layout) for operand in permuted)
            own = tuple(self.model.operations[index] for index in operations)
            work = Work(permutes + own, *self.model.boundary(operations), self.model.relaxed)
            estimate = self.devices[device].estimate(work)
            self._steps[key] = Step(device, operations, permutes, work, estimate)
        return self._steps[key]

    def _cut_to_overlap(self, groups: list[Group], pieces: list[list[Group]]) -> list[Step]:
        """Each further step has a cost of its own, so only the cuts that pay are kept."""

        def time_ns(parts: list[list[Group]]) -> int | None:
            return latency_ns(self._priced(chain(*parts)), Executor.PARALLEL)

        cut = [n for n, parts in enumerate(pieces) if len(parts) > 1]
        if cut and (best_ns := time_ns(pieces)) is not None:
            for undone in [*([n] for n in cut[:_MOST_CUTS_TRIED]), cut]:
                trial = [[groups[n]] if n in undone else parts for n, parts in enumerate(pieces)]
                if (trial_ns := time_ns(trial)) is not None and trial_ns <= best_ns:
                    pieces, best_ns = trial, trial_ns
        return self._priced(chain(*pieces))

    def _priced(self, groups: Iterable[Group]) -> list[Step]:
        steps = [self.step(device, tuple(sorted(operations))) for device, operations in groups]
        if not self.mixes_layouts:
            return steps
        layouts = Layouts(self)
        for position, step in enumerate(steps):
            steps[position] = layouts.with_permutes(step)
            layouts.record(steps[position])
        return steps

    def _groups(self, placement: Mapping[int, str], followers: list[list[int]]) -> list[Group]:
        """Each device has a queue of ready operations. The last that has any becomes a step."""
        queues: dict[str, deque[int]] = {device: deque() for device in self.devices}
        # Control flow that the runtime interprets goes first, one operation a step.
        interpreted: deque[int] = deque()

        def enqueue(index: int) -> None:
            is_interpreted = index in self._control_flow and placement[index] == CPU
            (interpreted if is_interpreted else queues[placement[index]]).append(index)

        waiting_for = _count_inputs(placement, followers)
        for index, count in waiting_for.items():
            if not count:
                enqueue(index)

        groups: list[Group] = []
        by_precedence = [interpreted, *reversed(queues.values())]
        while queue := next(filter(None, by_precedence), None):
            drained = []
            while queue:
                index = queue.popleft()
                drained.append(index)
                for follower in followers[index]:
                    if follower in waiting_for:
                        waiting_for[follower] -= 1
                        if not waiting_for[follower]:
                            enqueue(follower)
                if queue is interpreted:
                    break
            groups.append((placement[drained[0]], drained))
        return groups


def _count_inputs(operations: Collection[int], followers: list[list[int]]) -> dict[int, int]:
    """For each of these operations in order, how many of its inputs the others make."""
    counts = dict.fromkeys(sorted(operations), 0)
    for index in operations:
        for follower in followers[index]:
            if follower in counts:
                counts[follower] += 1
    return counts


class Layouts:
    """Follows where images are made during one pass, to permute each once for each destination."""

    def __init__(self, maker: StepMaker) -> None:
        self._maker = maker
        self._made_in: dict[int, Layout] = {}
        self._delivered: set[tuple[int, str]] = set()

    def with_permutes(self, step: Step) -> Step:
        layout = self._layout_of(step)
        crossing = tuple(
            operand
            for operand in step.work.inputs
            if is_image(operand)
            and self._made_in.get(operand.index, layout) != layout
            and (operand.index, step.device) not in self._delivered
        )
        return self._maker.step(step.device, step.operations, crossing)

    def record(self, step: Step) -> None:
        self._made_in |= {operand.index: self._layout_of(step) for operand in step.work.outputs}
        self._delivered |= {(op.inputs[0].index, step.device) for op in step.permutes}

    def _layout_of(self, step: Step) -> Layout:
        return self._maker.devices[step.device].driver.layout


def is_image(operand: Operand) -> bool:
    return operand.rank == _IMAGE_RANK


def permute_operation(image: Operand, layout: Layout) -> Operation:
    """The PERMUTE of `image`, whose first input is that very operand of the model."""
    loose = image.evolved(lifetime=OperandLifeTime.TEMPORARY_VARIABLE)
    operands = [loose, *EnumCodec(Layout).encode(layout, None), loose]
    graph = Graph(operands, [Node(PERMUTE, [0, 1], [2])], [0], [2], allow_internal=True)
    op = graph.operations[0]
    return op.with_inputs([image, op.inputs[1]])
