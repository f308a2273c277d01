"""The placements that minimise the sum of the steps' predicted times or energies.

Dynamic programming along the execution order finds the best placement of a chain in linear time.
Its answer and the simple policies' are then priced as real plans, and the best is improved by local
moves, within a budget. Small graphs are searched exhaustively.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence

from hal.driver import Estimate, Work
from hal.model import Graph, Operand
from hal.runtime.planning.placement import ByCapabilities, InOrder, PlacementProblem
from hal.runtime.planning.steps import is_image, permute_operation
from hal.runtime.warning import warn

Measure = Callable[[Estimate], float | None]

# A device without an estimate is a last resort: each operation costs it more than any real plan.
_UNKNOWN_COST = 1e15
_IMPROVEMENT_BUDGET_OPERATIONS = 60_000
_EXHAUSTIVE_MAX_OPERATIONS = 16
_EXHAUSTIVE_BUDGET_NODES = 100_000


class Cheapest:
    """Minimises a `measure` of the steps' estimates, which a warning calls `quantity`."""

    def __init__(self, measure: Measure, quantity: str) -> None:
        self._measure = measure
        self._quantity = quantity

    def place(self, problem: PlacementProblem) -> Sequence[str]:
        prices = _Prices(problem, self._measure)
        if unknown := prices.unpriced_devices():
            warn(
                f"no {self._quantity} estimate for {', '.join(unknown)}: "
                "used only for what no other device supports"
            )
        in_order = InOrder().place(problem)
        starts = [
            in_order,
            ByCapabilities().place(problem),
            *(moved(problem, in_order, range(len(in_order)), device) for device in prices.devices),
            _best_along_order(problem, prices),
        ]
        best = _improved(problem, prices, min(starts, key=prices.total))
        if len(best) <= _EXHAUSTIVE_MAX_OPERATIONS:
            return _Exhaustive(problem, prices, best).best
        return best


def _energy(estimate: Estimate) -> float | None:
    """In nanojoules, from the time before it is rounded, so that the parts add up to the whole."""
    time_ns = max(estimate.own_ns, estimate.memory_ns)
    return None if estimate.power_w is None else estimate.power_w * time_ns


LEAST_TIME = Cheapest(lambda estimate: estimate.latency_ns, "latency")
LEAST_ENERGY = Cheapest(_energy, "power")


class _Prices:
    """The cost of a whole placement, and the marginal costs that guide the search."""

    def __init__(self, problem: PlacementProblem, measure: Measure) -> None:
        self._problem = problem
        self._measure = measure
        self.devices = [d for d in problem.drivers if any(d in c for c in problem.choices)]
        self._empty = {device: self._probe(device, Work()) for device in self.devices}
        self.dispatch = {device: cost or 0.0 for device, cost in self._empty.items()}
        """What an empty step costs on each device."""
        self.operation = [
            {device: self._marginal(device, Work([op]), _UNKNOWN_COST) for device in choices}
            for op, choices in zip(problem.model.operations, problem.choices, strict=True)
        ]
        """What each operation adds to a step, on each device that it may go to."""
        self.pairs = list(itertools.permutations(self.devices, 2))
        self._tensor_costs: dict[tuple[object, ...], float] = {}
        self._crossings: dict[tuple[object, ...], list[float]] = {}

    def unpriced_devices(self) -> list[str]:
        return [device for device, cost in self._empty.items() if cost is None]

    def total(self, placement: Sequence[str]) -> float:
        total = 0.0
        for step in self._problem.steps(placement):
            cost = None if step.estimate is None else self._measure(step.estimate)
            total += _UNKNOWN_COST * len(step.operations) if cost is None else cost
        return total

    def sending(self, tensor: Operand, device: str) -> float:
        return self._for_tensor("out", tensor, device, lambda: Work(outputs=[tensor]))

    def receiving(self, tensor: Operand, source: str | None, device: str) -> float:
        cost = self._for_tensor("in", tensor, device, lambda: Work(inputs=[tensor]))
        layout = self._problem.drivers[device].layout
        if source and is_image(tensor) and self._problem.drivers[source].layout != layout:
            cost += self._for_tensor(
                "permute", tensor, device, lambda: Work([permute_operation(tensor, layout)])
            )
        return cost

    def crossings(self, tensor: Operand) -> list[float]:
        """For each of `pairs`, the cost of moving the tensor from one device to the other."""
        key = (tensor.type, tensor.shape)
        if key not in self._crossings:
            self._crossings[key] = [
                self.sending(tensor, source) + self.receiving(tensor, source, device)
                for source, device in self.pairs
            ]
        return self._crossings[key]

    def _for_tensor(
        self, kind: str, tensor: Operand, device: str, work: Callable[[], Work]
    ) -> float:
        key = (kind, device, tensor.type, tensor.shape)
        if key not in self._tensor_costs:
            self._tensor_costs[key] = self._marginal(device, work(), 0.0)
        return self._tensor_costs[key]

    def _marginal(self, device: str, work: Work, if_unknown: float) -> float:
        cost = self._probe(device, work)
        return if_unknown if cost is None else max(cost - self.dispatch[device], 0.0)

    def _probe(self, device: str, work: Work) -> float | None:
        relaxed = self._problem.model.relaxed
        estimate = self._problem.estimate(device, work._replace(relaxed=relaxed))
        return None if estimate is None else self._measure(estimate)


def _best_along_order(problem: PlacementProblem, prices: _Prices) -> list[str]:
    """The best placement if every tensor alive at a change of device had to move."""
    graph = problem.model.main
    model_inputs, model_outputs = set(graph.inputs), set(graph.outputs)
    # The least cost so far, by the device of the latest operation.
    best: dict[str, float] = {}
    came_from: list[dict[str, str]] = []
    for op, change in zip(graph.operations, _costs_of_changing(graph, prices), strict=True):
        fed, returned = model_inputs.intersection(op.inputs), model_outputs.intersection(op.outputs)
        reached, sources = {}, {}
        for device, own in prices.operation[op.index].items():
            own += sum(prices.receiving(tensor, None, device) for tensor in fed)
            own += sum(prices.sending(tensor, device) for tensor in returned)
            arrivals = {last: cost + change.get((last, device), 0.0) for last, cost in best.items()}
            arrivals = arrivals or {device: prices.dispatch[device]}
            sources[device] = min(arrivals, key=arrivals.__getitem__)
            reached[device] = arrivals[sources[device]] + own
        best = reached
        came_from.append(sources)

    placement = [min(best, key=best.__getitem__)]
    for sources in reversed(came_from[1:]):
        placement.append(sources[placement[-1]])
    return placement[::-1]


def _costs_of_changing(graph: Graph, prices: _Prices) -> Iterator[dict[tuple[str, str], float]]:
    """Before each operation: a new step, and moving all that is alive, for each pair of devices."""
    dying: list[list[Operand]] = [[] for _ in graph.operations]
    for index, producer in graph.producers.items():
        dying[max(graph.consumers[index], default=producer)].append(graph.operands[index])
    costs = [prices.dispatch[device] for _, device in prices.pairs]
    for op in graph.operations:
        yield dict(zip(prices.pairs, costs, strict=True))
        for tensor in op.outputs:
            costs = list(map(operator.add, costs, prices.crossings(tensor)))
        for tensor in dying[op.index]:
            costs = list(map(operator.sub, costs, prices.crossings(tensor)))


def moved(
    problem: PlacementProblem,
    placement: Sequence[str],
    operations: Sequence[int],
    device: str,
) -> list[str]:
    """`placement` with these operations on `device`, as far as it supports them."""
    result = list(placement)
    for index in operations:
        if device in problem.choices[index]:
            result[index] = device
    return result


def _improved(problem: PlacementProblem, prices: _Prices, start: Sequence[str]) -> Sequence[str]:
    """Take the first neighbour that is cheaper, again and again, while the budget lasts."""
    best, best_cost = start, prices.total(start)
    trials_left = _IMPROVEMENT_BUDGET_OPERATIONS // len(start)
    improving = True
    while improving and trials_left > 0:
        improving = False
        for trial in itertools.islice(nearby_placements(problem, best), trials_left):
            trials_left -= 1
            if (cost := prices.total(trial)) < best_cost:
                best, best_cost, improving = trial, cost, True
                break
    return best


def nearby_placements(problem: PlacementProblem, placement: Sequence[str]) -> Iterator[list[str]]:
    """Move a whole step, or the operation at either end of one."""
    steps = [step.operations for step in problem.steps(placement)]
    ends = [(index,) for step in steps if len(step) > 1 for index in (step[0], step[-1])]
    for operations, device in itertools.product(steps + ends, problem.drivers):
        if (trial := moved(problem, placement, operations, device)) != list(placement):
            yield trial


class _Exhaustive:
    """Branch and bound. The bound charges each device, and each crossing of a tensor, only once."""

    def __init__(self, problem: PlacementProblem, prices: _Prices, start: Sequence[str]) -> None:
        self._graph = problem.model.main
        self._prices = prices
        self.best, self._best_cost = start, prices.total(start)
        self._nodes_left = _EXHAUSTIVE_BUDGET_NODES
        cheapest = [min(costs.values(), default=math.inf) for costs in prices.operation]
        self._rest = [sum(cheapest[index:]) for index in range(len(cheapest) + 1)]
        """The least that the operations from each index on can cost."""
        self._extend([], {})

    def _extend(self, placed: list[str], charges: dict[object, float]) -> None:
        self._nodes_left -= 1
        bound = sum(charges.values()) + self._rest[len(placed)]
        if bound >= self._best_cost or self._nodes_left < 0:
            return
        if len(placed) < len(self._graph.operations):
            for device in self._prices.operation[len(placed)]:
                self._extend([*placed, device], charges | self._charges(placed, device))
        elif (cost := self._prices.total(placed)) < self._best_cost:
            self.best, self._best_cost = placed, cost

    def _charges(self, placed: list[str], device: str) -> dict[object, float]:
        """What the next operation costs on `device`, keyed so that a repeat replaces itself."""
        prices, op = self._prices, self._graph.operations[len(placed)]
        charges: dict[object, float] = {
            op: prices.operation[op.index][device],
            device: prices.dispatch[device],
        }
        for tensor in (operand for operand in op.inputs if operand.is_variable):
            producer = self._graph.producers.get(tensor.index)
            source = None if producer is None else placed[producer]
            if source != device:
                charges[tensor, device] = prices.receiving(tensor, source, device)
            if source is not None and source != device:
                charges[tensor] = prices.sending(tensor, source)
        for tensor in set(op.outputs).intersection(self._graph.outputs):
            charges[tensor] = prices.sending(tensor, device)
        return charges
