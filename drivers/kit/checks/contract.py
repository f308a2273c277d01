"""Trials of what the driver contract promises beyond right answers. Each passes by returning."""

from __future__ import annotations

import itertools
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial

import numpy as np

from drivers.kit.cases import Case
from drivers.kit.checks.variants import (
    expecting,
    with_other_inputs,
    with_other_weights,
    with_unknown_shapes,
)
from drivers.kit.judging import (
    SHORT_LOOP_TIMEOUT_NS,
    Declined,
    NotApplicable,
    Raised,
    Violation,
    calling,
    execute,
    judge,
    prepare,
    refusals,
)
from hal import (
    Capabilities,
    DeviceStatus,
    DeviceType,
    Driver,
    Estimate,
    ExecuteOptions,
    ExecutionPreference,
    FeatureLevel,
    HalWarning,
    Model,
    ModelBuilder,
    OutputInsufficientSize,
    PreparedModel,
    PrepareOptions,
    Priority,
    ResultCode,
    Runtime,
    Work,
)
from hal.runtime.device import in_background

_THREADS = 3
_EXECUTIONS_ON_A_THREAD = 4
_AMPLE_TIME_NS = 60_000_000_000
_MISSED = (ResultCode.MISSED_DEADLINE_TRANSIENT, ResultCode.MISSED_DEADLINE_PERSISTENT)


def run_on(case: Case, prepared: PreparedModel, occasion: str) -> None:
    judge(case, execute(prepared, case.inputs), f"{case.name}, {occasion}: ")


def try_reuse(cases: Sequence[Case], driver: Driver) -> None:
    """Executions are repeatable, leave nothing behind, and never touch earlier outputs."""
    for case, prepared in [(case, prepare(case.model, driver)) for case in cases]:
        other = with_other_inputs(case) or case
        first = execute(prepared, other.inputs)
        as_returned = expecting(other, first)
        run_on(case, prepared, "after an execution on other inputs")
        judge(as_returned, first, f"{case.name}: a later execution changed an earlier one's ")
        run_on(as_returned, prepared, "repeating an earlier execution")


def try_threads(cases: Sequence[Case], driver: Driver) -> None:
    """Threads can share a prepared model."""
    for case in cases:
        prepared = prepare(case.model, driver)
        other = with_other_inputs(case) or case
        pair = [case, expecting(other, execute(prepared, other.inputs))]
        run_on(case, prepared, "on one thread")
        run = partial(run_often, _EXECUTIONS_ON_A_THREAD, f"on {_THREADS} threads at once")
        run_at_once([partial(run, pair[n % 2], prepared) for n in range(_THREADS)])


def run_often(times: int, occasion: str, case: Case, prepared: PreparedModel) -> None:
    for _ in range(times):
        run_on(case, prepared, occasion)


def run_at_once(jobs: Sequence[Callable[[], None]]) -> None:
    """Run each on a thread of its own, and raise the first error."""
    usual_interval = sys.getswitchinterval()
    # Python would otherwise let each thread finish so short a job before starting the next.
    sys.setswitchinterval(1e-6)
    try:
        errors = [future.exception() for future in [in_background(job) for job in jobs]]
    finally:
        sys.setswitchinterval(usual_interval)
    for error in filter(None, errors):
        raise error


def try_unknown_shapes(cases: Sequence[Case], driver: Driver) -> None:
    """A driver that takes a model of unknown sizes runs it at one size and then at another."""
    for sized in claimed_with_unknown_shapes(cases, driver):
        prepared = prepare(sized[0].model, driver)
        for case in [*sized, sized[0]]:
            shapes = [list(value.shape) for value in case.inputs if value is not None]
            run_on(case, prepared, f"with sizes unknown until the inputs have {shapes}")


def claimed_with_unknown_shapes(cases: Sequence[Case], driver: Driver) -> list[list[Case]]:
    claimed, reason = [], None
    for sized in filter(None, map(with_unknown_shapes, cases)):
        if refusal := refusals(sized[0].model, driver)[0]:
            reason = refusal
        else:
            claimed.append(sized)
    if not claimed:
        raise Declined(reason) if reason else NotApplicable("the operation needs known shapes")
    return claimed


def try_short_buffers(cases: Sequence[Case], driver: Driver) -> None:
    """Through the runtime, too small a buffer is reported with the shape that is needed."""
    try:
        try_estimate(cases, driver)
    except Violation:
        raise NotApplicable("the runtime needs `estimate`, which fails its own check") from None
    for case, *_ in claimed_with_unknown_shapes(cases, driver):
        room = [0] * len(case.outputs)
        # The runtime's doubts about latencies have no bearing here.
        with (
            calling("the execution"),
            warnings.catch_warnings(action="ignore", category=HalWarning),
        ):
            runtime = Runtime([driver])
            compilation = runtime.compile(case.model, devices=[driver.name], fallback="none")
            try:
                compilation.execute(*case.inputs, output_bytes=room)
                shapes = None
            except OutputInsufficientSize as error:
                shapes = error.shapes
            outputs = compilation.execute(*case.inputs).outputs
        judge(case, outputs, f"{case.name}, after too small a buffer: ")
        if shapes != tuple(output.shape for output in outputs):
            raise Violation(
                f"{case.name}: too small a buffer was answered with the shapes {shapes}"
            )


def try_identity(cases: Sequence[Case], driver: Driver) -> None:
    for attribute in ("name", "version"):
        text = getattr(driver, attribute, None)
        if not isinstance(text, str) or not text.strip():
            raise Violation(f"`{attribute}` is {text!r}, not a string with something in it")
    with calling("`status`"):
        status = driver.status()
    for attribute, enum in (("type", DeviceType), ("feature_level", FeatureLevel)):
        if (value := getattr(driver, attribute)) not in list(enum):
            raise Violation(f"`{attribute}` is {value!r}, which is no {enum.__name__}")
    if status != DeviceStatus.AVAILABLE:
        raise Violation(f"the status is {status!r}, not AVAILABLE")


def try_capabilities(cases: Sequence[Case], driver: Driver) -> None:
    with calling("`capabilities`"):
        capabilities = driver.capabilities()
    if not isinstance(capabilities, Capabilities):
        raise Violation(f"`capabilities` returned {type(capabilities).__name__}, not Capabilities")
    declared = {
        str(getattr(key, "name", key)): value for key, value in capabilities.operands.items()
    }
    for name in ("relaxed_scalar", "relaxed_tensor", "control_flow"):
        declared[name] = getattr(capabilities, name)
    for name, figures in declared.items():
        if not all(figure > 0 for figure in figures):
            raise Violation(
                f"the capabilities for {name} are {tuple(figures)}; both must be positive"
            )


def try_estimate(cases: Sequence[Case], driver: Driver) -> None:
    """The runtime asks about whole models, also of unknown sizes, and about no work at all."""
    unsized = [sized[0] for sized in map(with_unknown_shapes, cases) if sized]
    claimed = [case for case in [*cases, *unsized] if not any(refusals(case.model, driver))]
    for work in [*(Work.of(case.model) for case in claimed), Work()]:
        with calling("`estimate`" if work.operations else "given no operations, `estimate`"):
            estimate = driver.estimate(work)
        if not isinstance(estimate, Estimate | None):
            raise Violation(
                f"`estimate` returned {type(estimate).__name__}, not an Estimate or None"
            )


def try_support(cases: Sequence[Case], driver: Driver) -> None:
    """An answer stays the same when it is asked for again, before and after preparing."""
    for case in cases:
        before = refusals(case.model, driver)
        with suppress(Declined):
            prepare(case.model, driver)
        if not before == refusals(case.model, driver) == refusals(case.model, driver):
            raise Violation(f"{case.name}: the answer of `supports` changes from call to call")


def try_options(cases: Sequence[Case], driver: Driver) -> None:
    for case, preference, priority in itertools.product(cases[:1], ExecutionPreference, Priority):
        prepared = prepare(
            case.model, driver, PrepareOptions(preference=preference, priority=priority)
        )
        run_on(case, prepared, f"prepared for {preference.name} at {priority.name} priority")


def try_two_models(cases: Sequence[Case], driver: Driver) -> None:
    """Models that differ only in their weights can be prepared side by side."""
    twins = [twin for case in cases for twin in (case, with_other_weights(case)) if twin]
    for case, prepared in [(case, prepare(case.model, driver)) for case in twins]:
        run_on(case, prepared, "prepared beside a model with other weights")


def try_strided_inputs(cases: Sequence[Case], driver: Driver) -> None:
    """The runtime passes on an application's arrays: read-only, and in any memory order."""
    for case in cases:
        inputs = [None if x is None else np.array(x, order="F") for x in case.inputs]
        for value in inputs:
            if value is not None:
                value.flags.writeable = False
        prepared = prepare(case.model, driver)
        with calling("given read-only inputs, `execute`"):
            outputs = prepared.execute_with(inputs, ExecuteOptions())
        judge(case, outputs, f"{case.name}, on inputs that are not C-contiguous: ")


def try_cache(cases: Sequence[Case], driver: Driver) -> None:
    """A model prepared from its cache computes the same. A damaged cache is ignored or refused."""
    caches = []
    for case in cases:
        prepared = prepare(case.model, driver)
        with calling("`to_cache`"):
            if (cached := prepared.to_cache()) is not None:
                caches.append((case, bytes(cached)))
    if not caches:
        raise NotApplicable("the driver keeps no cache")
    for case, cached in caches:
        restored = prepare(case.model, driver, PrepareOptions(cached=cached))
        run_on(case, restored, "prepared from its cache")
        with suppress(Raised):
            damaged = prepare(case.model, driver, PrepareOptions(cached=cached[: len(cached) // 2]))
            run_on(case, damaged, "prepared from half of its cache")


def try_deadlines(cases: Sequence[Case], driver: Driver) -> None:
    """With no time, a driver finishes late or reports the miss. Then it works as before."""
    for case in cases:
        with _may_miss_deadline():
            hurried = prepare(case.model, driver, PrepareOptions(timeout_ns=1))
            run_on(case, hurried, "prepared with no time left")
        prepared = prepare(case.model, driver, PrepareOptions(timeout_ns=_AMPLE_TIME_NS))
        with _may_miss_deadline():
            late = execute(prepared, case.inputs, ExecuteOptions(timeout_ns=1))
            judge(case, late, f"{case.name}, with no time left: ")
        outputs = execute(prepared, case.inputs, ExecuteOptions(timeout_ns=_AMPLE_TIME_NS))
        judge(case, outputs, f"{case.name}, after a missed deadline: ")


def try_loop_timeout(cases: Sequence[Case], driver: Driver) -> None:
    prepared = prepare(_endless_loop(), driver)
    with _may_miss_deadline():
        options = ExecuteOptions(loop_timeout_ns=SHORT_LOOP_TIMEOUT_NS)
        execute(prepared, [np.zeros(1, np.float32)], options)
        raise Violation("an endless WHILE gave a result")


@contextmanager
def _may_miss_deadline() -> Iterator[None]:
    try:
        yield
    except Raised as fault:
        if getattr(fault.__cause__, "code", None) not in _MISSED:
            raise Violation(f"{fault}\nrunning out of time must raise MissedDeadline") from None


def _endless_loop() -> Model:
    condition, body, main = ModelBuilder(), ModelBuilder(), ModelBuilder()
    always = condition.build(condition.less(condition.input([1]), [1.0]))
    unchanged = body.build(body.add(body.input([1]), [0.0]))
    return main.build(main.while_(always, unchanged, [main.input([1])]))
