"""What `nnhal exec` prints."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence

from nnhal.hosts.bench import Bench
from nnhal.hosts.launching import Exploration, Summary
from nnhal.hosts.launching.exploring import PHASES, Outcome, Trial
from nnhal.hosts.launching.landmarks import MOST_MODELS
from nnhal.hosts.launching.summary import WALL_CLOCK_HINT
from nnhal.output import print_line, print_table, print_verdict, print_warning
from sim.wording import counted

_MAX_ROWS = 12
_MAX_QUOTED = 200
_VERDICTS = {
    Outcome.SURVIVED: "Survives",
    Outcome.NOTICED: "Notices",
    Outcome.DIED: "Dies of",
    Outcome.HUNG: "Hangs after",
    Outcome.UNNOTICED: "Does not notice",
    Outcome.NEVER_FIRED: "Never met",
}


def print_summary(summary: Summary) -> None:
    print_line(f"\nnnhal: the command exited with {summary.status}.")
    for each in summary.plug_ins:
        options = ", ".join(f"{key}={value}" for key, value in each["options"].items())
        given = f", given {options}" if options else ""
        print_line(f"{each['device']} stood in for {each['name']} in {each['host']}{given}.")
    for graph in summary.graphs[:_MAX_ROWS]:
        again = f", {graph['times']:,} times" if graph["times"] > 1 else ""
        print_line(f"{graph['device']} took {graph['taken']:,} of {graph['nodes']:,} nodes{again}.")
    if len(summary.graphs) > len({graph["device"] for graph in summary.graphs}):
        print_line("A host offers each model, subgraph and body of a function apart.")
    _section(
        ["device", "steps", "failed", "total (ms)", "mean (ms)", "max (ms)"],
        [
            [device, f"{steps:,}", f"{summary.failed_steps[device]:,}"]
            + [f"{ms:,.3f}" for ms in summary.latency_ms(device).values()]
            for device, steps in summary.steps.items()
            if steps or summary.failed_steps[device]
        ],
        numeric=["steps", "failed", "total (ms)", "mean (ms)", "max (ms)"],
    )
    _section(["declined by", "nodes", "operations", "reason"], _declined(summary), ["nodes"])
    _section(
        ["failure of", "phase", "times", "cause"],
        [
            [each["device"], each["phase"], f"{each['times']:,}", each["message"]]
            for each in summary.failures
        ],
        numeric=["times"],
    )
    fired = [[each["fault"], _fired(each["times"])] for each in summary.faults]
    _section(["fault", "fired"], fired, limit=None)
    hints = list(summary.hints())
    if summary.warnings or summary.complaints or hints:
        print_line()
    for message in (*summary.warnings, *summary.complaints):
        print_warning(message)
    for hint in hints:
        print_line(f"hint: {hint}")


def _section(
    headers: Sequence[str],
    rows: Sequence[Sequence[object]],
    numeric: Sequence[str] = (),
    limit: int | None = _MAX_ROWS,
) -> None:
    if rows:
        print_line()
        print_table(headers, rows[:limit], numeric=numeric)
    if limit and len(rows) > limit:
        print_line(f"and {len(rows) - limit:,} more, which `--report` lists")


def _fired(times: int) -> str:
    return {0: "never", 1: "once"}.get(times, f"{times:,} times")


def _declined(summary: Summary) -> list[list[object]]:
    """A row for each reason. Those that only name the operation are one."""
    by_reason: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for graph in summary.graphs:
        for each in graph["declined"]:
            is_plain = each["reason"].endswith(" is not implemented")
            reason = "not implemented" if is_plain else each["reason"]
            by_reason[graph["device"], reason][each["operation"]] += each["nodes"]
    ordered = sorted(by_reason.items(), key=lambda item: -item[1].total())
    return [[device, f"{c.total():,}", _listed(c), reason] for (device, reason), c in ordered]


def _listed(counts: Counter[str], most: int = 4) -> str:
    names = [f"{count} {name}" for name, count in counts.most_common(most)]
    return ", ".join(names + [f"{len(counts) - most} more"] * (len(counts) > most))


def print_exploration(found: Exploration, bench: Bench) -> None:
    failed = [trial for trial in found.trials if not trial.passed]
    print_verdict([f"{len(failed)} of {counted(len(found.trials), 'trial')} failed"] * bool(failed))
    for outcome, verdict in _VERDICTS.items():
        if trials := [trial for trial in found.trials if trial.outcome is outcome]:
            print_line(f"{verdict} {_described(trials, found.trials)}.")
    print_line()
    rows: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for trial in found.trials:
        rows[trial.device, trial.kind][trial.phase] = trial.outcome
    print_table(
        ["device", "fault", *PHASES],
        ([*key, *(cells.get(phase, "") for phase in PHASES)] for key, cells in rows.items()),
    )
    steps = ", ".join(f"{n:,} on {device}" for device, n in found.baseline.steps.items() if n)
    print_line(f"\nSteps without faults: {steps}. Time limit of a trial: {found.timeout_s:g} s.")
    if found.models > 1:
        struck = "each was" if found.models <= MOST_MODELS else f"only the first {MOST_MODELS} were"
        print_line(f"Of the {found.models:,} models that it offered, {struck} struck in turn.")
    if failed:
        first = failed[0]
        print_line("\nTo repeat the first that failed, give the platform this:")
        print_line(f"  faults: [{json.dumps(first.fault).replace(chr(34), '')}]")
        if first.last_line:
            print_line(f"It ended with: {first.last_line[:_MAX_QUOTED]}")
    if found.without_library not in (None, Outcome.SURVIVED):
        print_warning(
            f"with no {' or '.join(bench.delegates)} to load, the application "
            f"{found.without_library}. That is not judged, as it may ship with the library. "
            "If it does not, catch the OSError of `load_delegate`"
        )
    is_stuck = any(t.outcome is Outcome.HUNG and t.kind == "crash" for t in found.trials)
    if is_stuck and not bench.wall_clock:
        print_line(f"\nhint: {WALL_CLOCK_HINT}")


def _described(trials: Sequence[Trial], every: Sequence[Trial]) -> str:
    """As in `absent, crash at creation and support; error at execution`."""
    has_several = len({trial.device for trial in every}) > 1
    phases: dict[str, list[str]] = defaultdict(list)
    for trial in trials:
        phases[f"{trial.kind} of {trial.device}" if has_several else trial.kind].append(trial.phase)
    kinds: dict[str, list[str]] = defaultdict(list)
    for kind, when in phases.items():
        kinds[" and ".join(filter(None, (", ".join(when[:-1]), when[-1])))].append(kind)
    return "; ".join(f"{', '.join(names)} at {when}" for when, names in kinds.items())
