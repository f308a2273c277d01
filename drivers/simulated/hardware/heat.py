"""Power, and the temperature and throttling that follow from it."""

import math

from drivers.simulated.spec import PowerDraw, Thermal


class Heat:
    """A first-order thermal model, solved exactly between changes of power."""

    def __init__(self, power: PowerDraw, thermal: Thermal | None) -> None:
        self.energy_j = 0.0
        self.temperature_c = self.peak_c = thermal.ambient if thermal else math.nan
        self.speed = 1.0
        self.throttled_ns = 0
        self._power = power
        self._thermal = thermal
        self._power_w = power.idle
        self._level = 0
        self._now_ns = 0

    @property
    def step_power_w(self) -> float:
        """What one more step would add to the power, at the present throttle."""
        share = 1.0
        if self._thermal and self._level:
            step = self._thermal.throttle[self._level - 1]
            share = step.speed**2 if step.power is None else step.power
        return (self._power.active - self._power.idle) * share

    def add_power(self, now_ns: int, change_w: float) -> None:
        self.advance(now_ns)
        self._power_w += change_w

    def advance(self, now_ns: int) -> None:
        elapsed_ns = now_ns - self._now_ns
        if elapsed_ns <= 0:
            return
        self._now_ns = now_ns
        self.energy_j += self._power_w * elapsed_ns * 1e-9
        if thermal := self._thermal:
            steady_c = thermal.ambient + thermal.resistance * self._power_w
            decay = math.exp(-elapsed_ns / thermal.time_constant)
            self.temperature_c = steady_c + (self.temperature_c - steady_c) * decay
            self.peak_c = max(self.peak_c, self.temperature_c)
            self.throttled_ns += elapsed_ns if self._level else 0
            self._throttle(thermal)

    def _throttle(self, thermal: Thermal) -> None:
        steps, level = thermal.throttle, self._level
        while level < len(steps) and self.temperature_c > steps[level].above:
            level += 1
        while level and self.temperature_c <= steps[level - 1].above - thermal.hysteresis:
            level -= 1
        self._level = level
        self.speed = steps[level - 1].speed if level else 1.0
