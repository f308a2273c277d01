import numpy as np
import pytest

from drivers import CpuDriver, Fault
from drivers.loading import load_driver, load_platform
from hal import ModelBuilder, Runtime
from hal.enums import DeviceType
from hal.errors import BadInput, DeviceError, HalWarning
from hal.io.yaml_files import shipped
from tests.support.scenarios import chain_model

ACME = """
from drivers import CpuDriver

class Acme(CpuDriver):
    name, version = "acme", "7"

class Nothing:
    pass
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "acme.py").write_text(ACME)
    (tmp_path / "chip.yaml").write_text(
        "latency: {per_invoke: 3 ms}\ncompute: {driver: 'acme.py:Acme'}\n"
    )
    return tmp_path


def test_the_default_platform_is_a_phone_with_the_cpu_last():
    devices = load_platform().devices

    assert {name: (d.type, d.runtime) for name, d in devices.items()} == {
        "gpu": (DeviceType.GPU, "GPU"),
        "dsp": (DeviceType.ACCELERATOR, "DSP"),
        "npu": (DeviceType.ACCELERATOR, "NPU"),
        "cpu": (DeviceType.CPU, "CPU"),
    }
    assert list(devices)[-1] == "cpu"


def test_a_platform_can_change_remove_and_add_devices():
    changes = {"gpu": None, "dsp": {"cores": 2}, "tpu": {"extends": "npu"}}

    devices = load_platform({"platform": "phone", "devices": changes}).devices

    assert list(devices) == ["dsp", "npu", "tpu", "cpu"]
    assert (devices["dsp"].device.cores, devices["dsp"].runtime) == (2, "DSP")


def test_a_scenario_serves_as_a_platform_with_its_faults_and_further_ones():
    runtime = load_platform(
        shipped("scenario")["camera"], faults=[{"device": "dsp", "kind": "busy"}]
    )

    runtime.clock.advance(5 * 10**9)

    assert [runtime.devices[name].status().name for name in ("npu", "dsp")] == ["OFFLINE", "BUSY"]


def test_a_failed_prepare_falls_back_to_the_cpu():
    npu = load_driver("npu", faults=[Fault(kind="error", call="prepare")])
    b = ModelBuilder()
    model = b.build(b.relu(b.input([2])), relaxed=True)

    result = Runtime([npu, CpuDriver()]).run(model, np.array([-2, 5], np.float32))

    assert result.outputs[0].tolist() == [0, 5]
    assert [(f.source, f.target) for f in result.fallbacks] == [("npu", "cpu")]


def test_a_fault_may_name_its_device_in_any_letter_case():
    runtime = load_platform(faults=[{"device": "DSP", "kind": "offline", "at": "1 s"}])
    assert len(runtime.unfired_faults()) == 1

    runtime.clock.advance(10**9)

    assert (runtime.devices["dsp"].status().name, runtime.unfired_faults()) == ("OFFLINE", [])


@pytest.mark.parametrize(
    ("platform", "faults", "message", "hint"),
    [
        ({"devices": {"CPU": {}}}, [], "devices.CPU: differs from `cpu` only in case", "`cpu`"),
        ({"platform": "phone", "devices": {"DSP": {}}}, [], "devices.DSP: differs", "`dsp`"),
        ({"devices": {"a": {"runtime": "DPS"}}}, [], "unknown runtime `DPS`", "`DSP`"),
        ({}, {"device": "dsp", "kind": "crash"}, "should be a list", "faults=["),
    ],
)
def test_a_platform_that_would_mislead_is_refused(platform, faults, message, hint):
    with pytest.raises(BadInput, match=message) as refusal:
        load_platform(platform, faults=faults)

    assert hint in refusal.value.hint


def test_a_real_driver_can_be_given_faults_and_keeps_its_identity(folder):
    acme = load_driver(f"{folder}/acme.py:Acme", faults=[{"kind": "error", "call": "prepare"}])

    assert (acme.name, acme.version, acme.type) == ("acme", "7", DeviceType.CPU)
    with pytest.raises(DeviceError, match="prepare failed with GENERAL_FAILURE"):
        acme.prepare(chain_model())


def test_a_real_driver_can_be_given_simulated_time_if_its_code_is_allowed(folder):
    platform = {"devices": {"npu": {"extends": folder / "chip.yaml"}}}
    with pytest.raises(BadInput, match=r"chip.yaml:2: `acme.py:Acme` is code"):
        load_platform(platform)

    runtime = load_platform(platform, allow_code=True)
    result = runtime.run(chain_model(), np.zeros((1, 16), np.float32), devices=["npu"])

    assert (result.latency_ms, result.outputs[0][0, 0]) == (3, 0.5)
    assert runtime.devices["npu"].compute.name == "acme"


def test_an_installed_driver_is_found_by_its_entry_point(folder, monkeypatch):
    (info := folder / "acme-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: acme\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[nnhal.drivers]\nacme-npu = installed_acme:Acme\n")
    (folder / "installed_acme.py").write_text(ACME)
    monkeypatch.syspath_prepend(folder)

    assert load_driver("acme-npu").version == "7"


@pytest.mark.parametrize(
    ("spec", "message", "hint"),
    [
        ("nppu", "unknown driver `nppu`", "`npu`"),
        ("gone.yaml", "cannot read the file", ""),
        ("acme.py", "names no class", "`acme.py:Acme`"),
        ("acme.py:Nothing", "is not a driver", "hal.Driver"),
        ("hal:Driver", "cannot be created: TypeError", ""),
    ],
)
def test_a_driver_that_cannot_be_loaded_is_explained(folder, monkeypatch, spec, message, hint):
    monkeypatch.chdir(folder)

    with pytest.raises(BadInput, match=message) as refusal:
        load_driver(spec)

    assert hint in (refusal.value.hint or "")


def test_a_device_whose_name_swaps_letters_of_the_platforms_is_pointed_out():
    with pytest.warns(HalWarning, match="devices.nup: adds a device .* did you mean `npu`"):
        load_platform({"platform": "phone", "devices": {"nup": {}}})


def test_a_misspelt_key_cannot_be_marked_as_measured():
    with pytest.raises(BadInput, match="unknown key `per_invok`") as raised:
        load_driver({"measured": ["power.idle", "latency.per_invok"]})
    assert raised.value.hint == "did you mean `per_invoke`?"
