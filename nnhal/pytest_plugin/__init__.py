"""The pytest plugin. pytest loads it in every project, so it imports the rest only when asked."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

import pytest

from nnhal.clash import hidden_package_message

if TYPE_CHECKING:
    from drivers import SimulatedRuntime
    from hal import Driver
    from hal.io.files import StrPath
    from nnhal.hosts.bench import Bench
    from nnhal.hosts.launching import Exploration, InProcess, Summary

__all__ = ["conformance_test"]

_WATCHED = pytest.StashKey[list["Driver"]]()
_RUNS = pytest.StashKey[list[Callable[[], "Summary"]]]()
_SETTINGS = "nnhal_conformance"


def conformance_test(
    driver: str | Callable[[], Driver],
    *,
    only: str | Sequence[str] = (),
    skip: str | Sequence[str] = (),
    types: str | Sequence[str] = (),
    cases: StrPath | Sequence[StrPath] = (),
    known_failures: StrPath | None = None,
    exact: str | None = None,
    seed: int = 0,
    strict: bool = False,
    thorough: bool = False,
    in_process: bool = False,
    timeout: str = "10 s",
    allow_code: bool = False,
) -> Callable[..., None]:
    """A test with a case for each check: `test_conformance = conformance_test("acme")`.

    `driver` is a DRIVER of the command line, or a class. The keywords are the flags of
    `nnhal conform`.
    """
    settings = dict(locals())

    def test(nnhal_check: Callable[[], None]) -> None:
        nnhal_check()

    setattr(test, _SETTINGS, settings)
    return test


@pytest.fixture
def nnhal_platform(request: pytest.FixtureRequest) -> Callable[..., SimulatedRuntime]:
    """`drivers.load_platform`, for one test, which fails if a scripted fault never fires."""
    _refuse_clash()
    from drivers import load_platform

    def load(*arguments: Any, **keywords: Any) -> SimulatedRuntime:
        with _plain_errors():
            runtime = load_platform(*arguments, **keywords)
        for driver in runtime.devices.values():
            _watch(driver, request)
        return runtime

    return load


@pytest.fixture
def nnhal_driver(request: pytest.FixtureRequest) -> Callable[..., Driver]:
    """`drivers.load_driver`, for one test, which fails if a scripted fault never fires."""
    _refuse_clash()
    from drivers import load_driver

    def load(*arguments: Any, **keywords: Any) -> Driver:
        with _plain_errors():
            driver = load_driver(*arguments, **keywords)
        _watch(driver, request)
        return driver

    return load


@pytest.fixture
def nnhal_hosts(request: pytest.FixtureRequest) -> Iterator[Callable[..., InProcess]]:
    """Puts simulated devices behind delegates and providers, in the test's own process."""
    _refuse_clash()
    from nnhal.hosts.launching import InProcess

    def install(platform: Any = "phone", **keywords: Any) -> InProcess:
        with _plain_errors():
            hosts = held.enter_context(InProcess(_bench(platform, **keywords)))
        request.node.stash.setdefault(_RUNS, []).append(hosts.summary)
        return hosts

    with ExitStack() as held:
        yield install


@pytest.fixture
def nnhal_exec(request: pytest.FixtureRequest) -> Callable[..., Summary]:
    """`nnhal exec`, with the output captured. The test fails if a scripted fault never fires."""
    _refuse_clash()
    from nnhal.hosts.launching import run_captured

    def run(command: Sequence[str], *, timeout_s: float | None = None, **keywords: Any) -> Summary:
        with _plain_errors():
            summary = run_captured(_bench(**keywords), command, timeout_s)
        request.node.stash.setdefault(_RUNS, []).append(lambda: summary)
        return summary

    return run


@pytest.fixture
def nnhal_explore() -> Callable[..., Exploration]:
    """`nnhal exec --explore`."""
    _refuse_clash()
    from nnhal.hosts.launching import explore

    def run(
        command: Sequence[str],
        *,
        kinds: Sequence[str] = (),
        timeout_s: float | None = None,
        **keywords: Any,
    ) -> Exploration:
        with _plain_errors():
            return explore(_bench(**keywords), command, kinds=kinds, timeout_s=timeout_s)

    return run


def _bench(platform: Any = "phone", **keywords: Any) -> Bench:
    from nnhal.hosts.launching import bench_for

    return bench_for(platform, **keywords)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    settings = getattr(metafunc.function, _SETTINGS, None)
    if settings is None:
        return
    _refuse_clash()
    from nnhal.pytest_plugin.conformance import conformance_cases

    held = ExitStack()
    metafunc.config.add_cleanup(held.close)
    with _plain_errors():
        metafunc.parametrize("nnhal_check", conformance_cases(held, **settings))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, object, object]:
    """Here and not in the fixtures' teardown, so that the test itself is reported as failed."""
    result = yield
    if drivers := item.stash.get(_WATCHED, None):
        from drivers.simulated.driver import SimulatedDriver

        simulated = [driver for driver in drivers if isinstance(driver, SimulatedDriver)]
        if lines := [line for driver in simulated for line in driver.complaints()]:
            hint = "hint: run the device during the fault; `runtime.clock.advance` moves the time"
            pytest.fail("\n".join([*lines, "", hint]), pytrace=False)
    for summarize in item.stash.get(_RUNS, []):
        summary = summarize()
        if summary.complaints:
            pytest.fail("\n".join([*summary.complaints, *summary.warnings]), pytrace=False)
        for message in summary.warnings:
            item.warn(pytest.PytestWarning(message))
    return result


def _watch(driver: Driver, request: pytest.FixtureRequest) -> None:
    request.addfinalizer(driver.close)
    request.node.stash.setdefault(_WATCHED, []).append(driver)


def _refuse_clash() -> None:
    if message := hidden_package_message():
        pytest.fail(message, pytrace=False)


@contextmanager
def _plain_errors() -> Iterator[None]:
    from hal import BadInput

    try:
        yield
    except BadInput as error:
        message = f"{error}\n\nhint: {error.hint}" if error.hint else str(error)
        raise pytest.fail.Exception(message, pytrace=False) from None
