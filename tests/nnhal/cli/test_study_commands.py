import pytest

from hal.io.yaml_files import write_yaml
from tests.support.scenarios import fault, scenario, stream


@pytest.fixture(autouse=True)
def outage(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study = scenario(
        stream(devices=["npu", "dsp"], fallback="next"),
        faults=[fault("offline", at="200 ms", duration="300 ms")],
        expect={"s": {"p99": {"max": "5 ms"}}},
    )
    write_yaml("outage.yaml", study)


def lines(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def test_a_sweep_prints_writes_and_then_resumes(cli, tmp_path):
    arguments = ["sweep", "outage.yaml", "--workers=1", "--vary", "streams.s.fallback=next, cpu"]
    arguments += ["--vary", "streams.s.devices=[npu, dsp],[npu, cpu]", "--seeds=2"]

    first = cli(*arguments, "--csv=table.csv", "--html=page.html")
    again = cli(*arguments, "--metric=p50,mean")

    assert first.status == 0
    assert "1 next [npu, dsp] pass" in lines(first.stdout)
    assert "2 next [npu, cpu] FAIL s.p99" in lines(first.stdout)
    assert "2 next, [npu, cpu] 8 ms +4 ms *" in lines(first.stdout)
    assert '2,next,"[npu, cpu]",s,p99,ms,2,8.0,8.0,8.0,4.0' in (tmp_path / "table.csv").read_text()
    assert "met every expectation" in (tmp_path / "page.html").read_text()
    assert "8 points from the cache" in again.stdout
    assert "s.p50 all alike 2 ms" in lines(again.stdout)
    assert "s.mean 1 next, [npu, dsp] 2.6 ms -" in lines(again.stdout)


@pytest.mark.slow
def test_a_sweep_in_which_no_alternative_passes_exits_with_1(cli, tmp_path):
    flags = ["--set=streams.s.devices=npu", "--seed=3", "--seeds=1", "--no-cache", "--json"]

    outcome = cli("sweep", "outage.yaml", "--vary=streams.s.fallback=cpu", *flags)

    assert (outcome.status, outcome.json["seeds"]) == (1, [3])
    assert outcome.json["alternatives"][0]["unmet"] == {"s.p99": 1}
    assert [path.name for path in tmp_path.iterdir()] == ["outage.yaml"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--vary=duration"], "is not KEY.PATH=A,B,..."),
        (["--vary=duration=1s", "--vary=duration=2s"], "varied twice"),
        (["--vary=streams.s.fallback=[cpu,next]"], "leave out the brackets"),
        (["--vary=duration=1s,{"], "not valid YAML"),
        (["--vary=duration=1s,2"], "--vary: duration"),
        (["--cache=outage.yaml"], "cannot make the cache folder"),
        (["--vary=streams.s.devices=npu,tpu"], "unknown device `tpu`"),
        (["--vary=duration=1s,2s", "--csv=outage.yaml"], "the scenario reads this file"),
        (["--html=out", "--csv=out"], "name the same file"),
        (["--html=missing/page.html"], "cannot write the file"),
    ],
)
def test_bad_flags_exit_with_2(cli, flags, message):
    outcome = cli("sweep", "outage.yaml", *flags)

    assert (outcome.status, outcome.stdout) == (2, "")
    assert message in outcome.stderr


def test_explore_lists_findings_with_their_faults_and_exits_with_1(cli):
    outcome = cli("explore", "outage.yaml", "--kinds=error,wrong_output", "--set=duration=50ms")

    assert outcome.status == 1
    assert "faults: [{device: npu, kind: wrong_output, call: execute, nth: 1}]" in outcome.stdout
    assert "Pairs that fail only together" in outcome.stdout


def test_explore_shows_one_finding_for_those_that_do_the_same_harm(cli):
    arguments = ["explore", "outage.yaml", "--kinds=error,offline", "--set=duration=50ms"]
    arguments += ["--set=streams.s.fallback=none", "--set=expect=null", "--pairs=0"]

    assert cli(*arguments).stdout.count("likewise offline") == 2
    assert cli(*arguments, "--all").stdout.count("faults: [") == 4


def test_explore_exits_with_0_if_nothing_does_harm(cli):
    outcome = cli("explore", "outage.yaml", "--kinds=crash,offline", "--pairs=0", "--json")

    assert (outcome.status, outcome.json["findings"], outcome.json["singles"]) == (0, [], 6)
