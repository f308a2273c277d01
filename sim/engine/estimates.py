"""The devices as one stream's planner sees them: with its known times, and misjudged."""

from __future__ import annotations

from dataclasses import replace

from drivers import SimulatedDriver
from hal import Estimate, HalError, Model, Support, Supported, Unsupported, Work
from hal.runtime.device import GuardedDriver


class JudgedDevice(GuardedDriver):
    """A device whose every estimate is out by one factor."""

    driver: SimulatedDriver

    def __init__(self, driver: SimulatedDriver, factor: float) -> None:
        super().__init__(driver)
        self.factor = factor

    def true_estimate(self, work: Work) -> Estimate | None:
        return super().estimate(work)

    def estimate(self, work: Work) -> Estimate | None:
        true = self.true_estimate(work)
        if true is None or self.factor == 1:
            return true
        return replace(
            true,
            dispatch_ns=true.dispatch_ns * self.factor,
            operations_ns=tuple(time_ns * self.factor for time_ns in true.operations_ns),
            transfer_ns=true.transfer_ns * self.factor,
            memory_ns=true.memory_ns * self.factor,
        )


class UntimedDevice(JudgedDevice):
    """One that a stream without a model has no time for."""

    def support(self, model: Model) -> list[Support]:
        return [Unsupported("`takes` has no time for it")] * len(model.operations)


class TimedDevice(JudgedDevice):
    """One that is known to run the whole model in some time.

    A part of the model takes the share of that which the device's cost model gives it.
    """

    def __init__(self, driver: SimulatedDriver, factor: float, model: Model, takes_ns: int) -> None:
        super().__init__(driver, factor)
        whole = super().true_estimate(Work.of(model)) or Estimate()
        weights = whole.operations_ns if any(whole.operations_ns) else [1] * len(model.operations)
        scale = takes_ns / sum(weights)
        self._times_ns = {op: w * scale for op, w in zip(model.operations, weights, strict=True)}

    def support(self, model: Model) -> list[Support]:
        try:
            self.driver.face_query()
        except HalError as error:
            return [Unsupported(f"the support query failed: {error}")] * len(model.operations)
        return [Supported()] * len(model.operations)

    def true_estimate(self, work: Work) -> Estimate | None:
        modelled = super().true_estimate(work) or Estimate()
        times_ns = tuple(self._times_ns.get(op, 0) for op in work.operations)
        return replace(
            modelled,
            dispatch_ns=0,
            operations_ns=times_ns,
            transfer_ns=0,
            warnings=(),
            # Whatever memory did to the known time is already in it.
            memory_ns=min(modelled.memory_ns, sum(times_ns)),
        )
