"""Which alternative is best by a measure, and where that measure flatters one."""

from __future__ import annotations

from sim.metrics import MILLISECONDS
from sim.notation import Notation
from sim.sweeps.measures import Measure
from sim.sweeps.result import Alternative, Mean, Standing, SweepResult, paired_difference

_HIGHER_IS_BETTER = (
    *("completed", "availability", "throughput", "mlperf_rate", "uptime"),
    *("tokens", "tokens_per_s"),
)
_NEITHER_IS_BETTER = ("arrived", "steps", "utilization", "device_share")
_OF_CUT_ANSWERS_TOO = ("first_token", "longest_gap")
_MOST_NAMED = 3


def left_out(alternative: Alternative, measure: Measure) -> str:
    """The requests that a figure of the completed ones knows nothing of, if there are any."""
    lost = Mean.of(list(_lost(alternative, measure).values())).mean
    if not lost:
        return ""
    if measure.metric.startswith(_OF_CUT_ANSWERS_TOO):
        return f"{round(lost, 1) or lost:,.10g} requests were cut short or never answered"
    arrived = Mean.of(list(alternative.figures(measure.name, "arrived").values())).mean or 0
    return (
        f"leaves out {round(lost, 1) or lost:,.10g} of {arrived:,.0f} requests, failed or dropped"
    )


def best_two(result: SweepResult, measure: Measure) -> str:
    """The best against the next, in a sentence or two. Losing requests is no way to be best."""
    ranked = [each for each in result.comparisons[measure] if each.value.mean is not None]
    if len(ranked) < 2 or measure.metric.partition(".")[0] in _NEITHER_IS_BETTER:
        return ""
    sign = -1 if measure.metric in _HIGHER_IS_BETTER else 1
    ranked.sort(key=lambda each: (sign * (each.value.mean or 0), not each.alternative.passed))
    lossy = _losing_more(ranked, measure)
    best, *others = (each for each in ranked if each.alternative.number not in lossy)
    if others:
        verdict = f"Best is {_name(best)}, {_lead(best, others[0], measure, sign)}."
    else:
        verdict = f"Best is {_name(best)}, as the others lose more requests."
    if flattered := ranked[: ranked.index(best)]:
        names = ", ".join(map(_name, flattered[:_MOST_NAMED]))
        if rest := flattered[_MOST_NAMED:]:
            names += f" and {len(rest):,} more"
        verdict += f" Not counted, for losing more requests: {names}."
    if result.has_expectations and not best.alternative.passed:
        verdict += f" But {best.alternative.number} does not meet every expectation."
    return verdict


def _lead(best: Standing, second: Standing, measure: Measure, sign: int) -> str:
    behind, ahead = (second, best) if sign > 0 else (best, second)
    gap = paired_difference(
        *(each.alternative.figures(measure.name, measure.metric) for each in (behind, ahead))
    )
    if not any(gap):
        return f"level with {_name(second)}"
    doubt = "" if gap.excludes_zero else ", which could be chance"
    return f"ahead of {_name(second)} by {Notation.of(measure.unit, [gap]).text(gap)}{doubt}"


def _losing_more(standings: list[Standing], measure: Measure) -> set[int]:
    """The alternatives that lose a larger share than the one that loses least, beyond chance."""
    shares = {}
    for each in (standing.alternative for standing in standings):
        arrived = each.figures(measure.name, "arrived")
        shares[each.number] = {s: n / (arrived[s] or 1) for s, n in _lost(each, measure).items()}
    least = min(shares.values(), key=lambda own: sum(own.values()) / max(len(own), 1))
    gaps = {number: paired_difference(own, least) for number, own in shares.items()}
    return {n for n, gap in gaps.items() if ((gap.mean if gap.low is None else gap.low) or 0) > 0}


def _lost(alternative: Alternative, measure: Measure) -> dict[int, float]:
    """By seed, the requests that failed or were dropped, if the measure leaves them out."""
    is_time = measure.unit is MILLISECONDS and measure.metric != "recovery_time"
    if not (is_time or measure.metric == "tokens_per_s"):
        return {}
    failed, dropped = (alternative.figures(measure.name, key) for key in ("failed", "dropped"))
    return {seed: (failed[seed] or 0) + (dropped[seed] or 0) for seed in failed}


def _name(standing: Standing) -> str:
    return f"{standing.alternative.number} ({standing.alternative.label()})"
