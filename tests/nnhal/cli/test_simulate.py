import shutil

import pytest

from tests.support.scenarios import saved

SCENARIO = """\
duration: 1 s
devices:
  npu: {latency: {per_invoke: 2 ms}}
  cpu: {latency: {per_invoke: 8 ms}}
streams:
  camera:
    model: chain.json
    arrival: {periodic: 100 Hz}
    devices: [npu]
    deadline: 5 ms
faults:
  - {device: npu, kind: offline, at: 500 ms, duration: 100 ms}
expect:
  camera: {p99: {max: 5 ms}}
"""


@pytest.fixture
def simulate(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(saved(), "chain.json")

    def run(*arguments, text=SCENARIO):
        (tmp_path / "s.yaml").write_bytes(text.encode())
        return cli("simulate", "s.yaml", *arguments)

    return run


def test_the_tables_tell_what_happened_and_the_status_whether_it_was_expected(simulate):
    outcome = simulate()

    lines = [" ".join(line.split()) for line in outcome.stdout.splitlines()]
    assert outcome.status == 1
    assert "camera 100 100 0 0 10 10 npu 90%, cpu 10%" in lines
    assert "camera: 10 fell back from npu to cpu: the device is OFFLINE" in lines
    assert lines[2:5] == [
        "FAIL: 1 of 1 expectation not met",
        "FAIL camera: p99 is 8 ms; expected at most 5 ms",
        "- npu offline from 500 ms to 600 ms",
    ]


def test_a_column_has_one_unit(simulate):
    powers = ["devices.npu.power.idle=1 mW", "devices.npu.power.active=1 mW"]
    powers += ["devices.cpu.power.idle=2 W", "devices.cpu.power.active=2 W"]

    lines = simulate(*(f"--set={power}" for power in powers)).stdout.splitlines()

    top = next(number for number, line in enumerate(lines) if line.startswith("device "))
    assert lines[top].endswith("energy (J)")
    assert [line.split()[-1] for line in lines[top + 2 : top + 4]] == ["0.001", "2.000"]


def test_set_reaches_into_mappings_and_lists_and_null_removes(simulate):
    settings = ["faults.0.duration=200ms", "expect=null", "streams.camera.arrival={periodic: 50Hz}"]

    outcome = simulate("--json", *(f"--set={setting}" for setting in settings))

    assert (outcome.status, outcome.json["streams"]["camera"]["fell_back"]) == (0, 10)


def test_set_takes_a_key_as_messages_spell_it(simulate):
    dotted = SCENARIO.replace("camera:", "cam.left:")
    settings = [
        "faults[0].duration=200ms",
        "devices.NPU.latency.per_invoke=1ms",
        "streams.cam.left.deadline=9ms",
        "expect.cam.left.device_share.cpu.max=30%",
    ]

    result = simulate("--json", *(f"--set={setting}" for setting in settings), text=dotted).json

    figures = result["streams"]["cam.left"]
    assert (figures["latency_ms"]["p50"], figures["deadline_misses"]) == (1, 0)
    assert result["expectations"][1] == {
        **{"name": "cam.left", "metric": "device_share.cpu"},
        **{"min": None, "max": 0.3, "value": 0.2, "met": True},
    }


@pytest.mark.parametrize(
    ("flag", "name"), [("--csv", "s.yaml"), ("--trace", "log.csv"), ("--html", "./chain.json")]
)
def test_an_output_cannot_replace_an_input(simulate, tmp_path, flag, name):
    (tmp_path / "log.csv").write_text("time_ms\n1\n")

    outcome = simulate(flag, name, text=SCENARIO.replace("periodic: 100 Hz", "replay: log.csv"))

    assert (outcome.status, outcome.stdout) == (2, "")
    assert "the scenario reads this file" in outcome.stderr


def test_two_outputs_cannot_share_a_file(simulate):
    assert "the same file" in simulate("--csv", "out", "--trace", "./out").stderr


@pytest.mark.parametrize(
    ("name", "kind"), [("chain.json", "model"), ("a.tflite", "model"), ("b.yaml", "platform")]
)
def test_a_file_of_another_kind_is_named_as_such(simulate, cli, tmp_path, name, kind):
    (tmp_path / "b.yaml").write_text("devices: {npu: {}}")

    assert f"this is a {kind}, not a scenario" in cli("simulate", name).stderr


def test_files_are_written_beside_the_json(simulate, tmp_path):
    outcome = simulate("--json", "--csv", "r.csv", "--trace", "t.json")

    assert outcome.json["passed"] is False
    assert len((tmp_path / "r.csv").read_text().splitlines()) == 101
    assert (tmp_path / "t.json").read_text().count('"name":"camera"') == 100


def test_a_file_as_people_type_it_gives_the_same_figures(simulate):
    typed = "\ufeff" + SCENARIO.replace("\n", "\r\n\r\n")
    for clean, other in {"2 ms": "2e3µs", "100 Hz": "100fps", "offline": "OFFLINE"}.items():
        typed = typed.replace(clean, other)

    assert simulate("--json", text=typed).stdout == simulate("--json").stdout


def test_a_device_can_be_named_in_any_letter_case(simulate):
    typed = SCENARIO.replace("[npu]", "[NPU]").replace("device: npu", "device: Npu")
    typed = typed.replace("p99: {max: 5 ms}", "device_share.NPU: {min: 1%}")

    result = simulate("--json", text=typed + "  CPU: {steps: {max: 10}}\n").json

    assert [(e["name"], e["metric"], e["value"]) for e in result["expectations"]] == [
        ("camera", "device_share.npu", 0.9),
        ("cpu", "steps", 10),
    ]


def test_a_name_cannot_steer_the_terminal(simulate):
    outcome = simulate(text=SCENARIO.replace("camera:", '"[red]\\e[2J":'))

    assert "[red]\\x1b[2J" in outcome.stdout and "\x1b" not in outcome.stdout


@pytest.mark.parametrize(
    ("old", "new", "error", "hint"),
    [
        ("deadline:", "dedline:", "s.yaml:10: streams.camera.dedline: unknown key", "`deadline`"),
        ("deadline:", "rate:", "s.yaml:10: streams.camera.rate: unknown key", "`arrival`"),
        ("5 ms\n", "5\n", "s.yaml:10: streams.camera.deadline: `5` has no unit", "5 ms"),
        ("[npu]", "[npy]", "s.yaml:9: streams.camera.devices[0]: unknown device `npy`", "`npu`"),
        ("[npu]", "\n    - npu\n    - cpy", "s.yaml:11: streams.camera.devices[1]: unk", "`cpu`"),
        ("{periodic: 100 Hz}", "9 Hz", "s.yaml:8: streams.camera.arrival: `9 Hz` needs", "poisson"),
        ("100 Hz", "-9 ms", "s.yaml:8: streams.camera.arrival.periodic: a duration cann", "minus"),
        ("{max: 5 ms}", "5 ms", "s.yaml:14: expect.camera.p99: needs a `min`", "{max: 5 ms}"),
        ("{latency: {per_invoke: 2 ms}}", "a.yaml", "s.yaml:3: a device should", "extends: a.yaml"),
        ("periodic: 100 Hz", "replay: a.csv", "s.yaml:8: streams.camera.arrival.replay: a.csv", ""),
        ("100 Hz", "1 s, burst: 3e6", "s.yaml:8: streams.camera.arrival: 3,000,000 req", "fewer"),
        ("device: npu", "device: npy", "s.yaml:12: faults[0].device: unknown device", "`npu`"),
        ("devices: [npu]", "placement: fast", "s.yaml:9: streams.camera.placement: unk", "fastest"),
        ("devices: [npu]", "scheduler: early", "s.yaml:9: streams.camera.scheduler: unk", "plan"),
        ("devices: [npu]", "scheduler: a.py:A", "s.yaml:9: `a.py:A` is code", "--allow-code"),
        ("devices: [npu]", "placement: a:A", "s.yaml:9: `a:A` is code", "--allow-code"),
        ("chain.json", "gone.json", "s.yaml:7: streams.camera.model: gone.json: cannot read", ""),
        ("p99", "p999", "s.yaml:14: expect.camera.p999: unknown metric", "`p99`"),
        ("max: 5 ms", "max: 5", "s.yaml:14: expect.camera.p99.max: `5` has no unit", ""),
        ("100 Hz", "1 GHz", "s.yaml:8: streams.camera.arrival: the run would have about 1e+09", ""),
        ("periodic: 100 Hz", "after: camera", "s.yaml:8: streams.camera.arrival.after: the tr", ""),
        ("100 Hz", "1 Hz, poisson: 1 Hz", "s.yaml:8: streams.camera.arrival: has periodic and", ""),
        ("100 Hz", "1 Hz, think: 1 s", "s.yaml:8: streams.camera.arrival.think: does not go", ""),
        ("100 ms}", "1 ns, every: 2 ns}", "s.yaml:12: faults[0].every: would make about", ""),
        ("duration: 1 s", "format: 2", "s.yaml:1: format: this version of nnhal reads", ""),
    ],
)
def test_a_mistake_gets_its_line_and_a_hint(simulate, old, new, error, hint):
    outcome = simulate(text=SCENARIO.replace(old, new))

    assert (outcome.status, outcome.stdout) == (2, "")
    assert outcome.stderr.startswith(f"error: {error}")
    assert hint in outcome.stderr.partition("hint:")[2]


@pytest.mark.parametrize(
    ("setting", "error"),
    [
        ("duration", "is not KEY.PATH=VALUE"),
        ("devices.npy.cores=2", "--set: unknown device `npy`"),
        ("devices.npy=null", "--set: unknown device `npy`"),
        ("duration=", "has no value"),
        ("placement=fastest", "`streams.*.placement`"),
        ("streams.camera.dedline=null", "--set: streams.camera.dedline: unknown key"),
        ("faults.3.at=1s", "--set: `3` is no position in a list of 1"),
        ("streams={}", "--set: streams: there is no stream"),
        ("streams.camera.pins={RELU: xpu}", "--set: streams.camera.pins: RELU=xpu: unknown device"),
        ("devices.npu.latency.rates=1e-9OPS", "a step on npu would take over a year"),
        ("duration=-1s", "--set: duration: a duration cannot be negative"),
    ],
)
def test_a_mistake_in_a_setting_is_blamed_on_it(simulate, setting, error):
    outcome = simulate("--set", setting)

    assert outcome.status == 2 and error in outcome.stderr
