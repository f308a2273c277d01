"""Power, and the temperature and throttling that follow from it."""

from __future__ import annotations

from math import exp, inf, nan
from operator import attrgetter

from drivers.simulated.spec import PowerDraw, Thermal

_POWER_W = attrgetter("_power_w")


class Heat:
    """A first-order thermal model, solved exactly between changes of power."""

    speed: float
    step_power_w: float
    """What one more step would add to the power, at the present throttle."""

    def __init__(self, power: PowerDraw, thermal: Thermal | None) -> None:
        self.energy_j = 0.0
        self.temperature_c = self.peak_c = thermal.ambient if thermal else nan
        self.throttled_ns = 0
        self.first_throttled_ns: int | None = None
        self.is_thermal = thermal is not None
        self._power = power
        self._power_w = power.idle
        self._neighbours_w = 0.0
        self._now_ns = 0
        # Copied out, as a record's fields are slow to read and `advance` runs twice a step.
        self._steps = thermal.throttle if thermal else ()
        if thermal:
            self._ambient_c, self._resistance = float(thermal.ambient), thermal.resistance
            self._decay_ns, self._hysteresis_c = -float(thermal.time_constant), thermal.hysteresis
        self.least_speed = min((step.speed for step in self._steps), default=1.0)
        self._throttle_to(0)

    def advance(self, now_ns: int, ended_w: float = 0.0, begins_step: bool = False) -> float:
        """Move on to this time, at which a step that drew `ended_w` may end, or one may begin.

        It returns the power of a step that begins now.
        """
        if now_ns > self._now_ns:
            elapsed_ns, drawn_w = now_ns - self._now_ns, self._power_w
            self._now_ns = now_ns
            self.energy_j += drawn_w * elapsed_ns * 1e-9
            if self.is_thermal:
                steady_c = self._ambient_c + self._resistance * (drawn_w + self._neighbours_w)
                decay = exp(elapsed_ns / self._decay_ns)
                self.temperature_c = now_c = steady_c + (self.temperature_c - steady_c) * decay
                if now_c > self.peak_c:
                    self.peak_c = now_c
                if self._level:
                    self.throttled_ns += elapsed_ns
                while now_c > self._too_hot_c:
                    self._throttle_to(self._level + 1)
                while now_c <= self._cool_enough_c:
                    self._throttle_to(self._level - 1)
        self._power_w += self.step_power_w if begins_step else -ended_w
        return self.step_power_w

    def _throttle_to(self, level: int) -> None:
        self._level = level
        self._too_hot_c = self._steps[level].above if level < len(self._steps) else inf
        self.speed, share, self._cool_enough_c = 1.0, 1.0, -inf
        if level:
            self.first_throttled_ns = self.first_throttled_ns or self._now_ns
            step = self._steps[level - 1]
            self.speed, self._cool_enough_c = step.speed, step.above - self._hysteresis_c
            share = step.speed**2 if step.power is None else step.power
        self.step_power_w = (self._power.active - self._power.idle) * share


class SharedHeat(Heat):
    """That of a device in a thermal zone, whose one temperature follows the power of them all."""

    def __init__(self, power: PowerDraw, thermal: Thermal, zone: list[SharedHeat]) -> None:
        """It joins `zone`."""
        super().__init__(power, thermal)
        self._zone = zone
        zone.append(self)
        self._warm_neighbours()

    def advance(self, now_ns: int, ended_w: float = 0.0, begins_step: bool = False) -> float:
        if now_ns > self._now_ns:
            for member in self._zone:
                Heat.advance(member, now_ns)
        if ended_w or begins_step:
            Heat.advance(self, now_ns, ended_w, begins_step)
            self._warm_neighbours()
        return self.step_power_w

    def _warm_neighbours(self) -> None:
        total_w = sum(map(_POWER_W, self._zone))
        for member in self._zone:
            member._neighbours_w = total_w - member._power_w
