import json
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

from benchmarks.exported_cases import verdicts
from drivers import CpuDriver, load_model
from drivers.handover import ModelFormat
from drivers.kit.cases import pack_case, unpack_case
from drivers.kit.checks import all_checks, select
from drivers.kit.folders import Exporter
from hal import read_model
from tests.support.kit_drivers import RoundsOnce

FEW = ["ADD/float32/[0-3]", "SPLIT/int32/0", "LESS/float32/0", "ADD+RELU/float32/0", "ADD/threads"]


@pytest.fixture(scope="module")
def checks():
    return all_checks(None, 0, None)


def export(folder, checks, only, model_format="json", device=None):
    exporter = Exporter(folder, ModelFormat(model_format), device)
    exporter.add_checks(lambda: select(checks, only=only))
    return exporter.finish()


def run_all(folder, driver=None, suffix="raw"):
    """As a board would, from the model files and the `.raw` inputs alone."""
    for file in folder.glob("*/model.json"):
        model, case = read_model(file), file.parent
        inputs = [
            np.fromfile(case / f"input_{n}.raw", operand.dtype).reshape(operand.shape)
            for n, operand in enumerate(model.inputs)
        ]
        for n, output in enumerate((driver or CpuDriver()).prepare(model).execute(inputs)):
            name = case / f"output_{n}.{suffix}"
            output.tofile(name) if suffix == "raw" else np.save(name, output)


@pytest.fixture(scope="module")
def answered(checks, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    assert export(folder, checks, FEW).left_out.not_one_execution == 1
    run_all(folder)
    return folder


@pytest.fixture
def folder(answered, tmp_path):
    return shutil.copytree(answered, tmp_path / "cases")


def counts(result):
    kinds = ("passed", "failed", "unsupported", "inconclusive", "not_run")
    return {kind: result.json[kind] for kind in kinds if result.json[kind]}


def test_right_outputs_pass_without_the_kits_generators(cli, folder, monkeypatch):
    monkeypatch.delattr("drivers.kit.checks.conformance.generated_checks")
    result = cli("cases", "judge", folder, "--json")
    assert (result.status, counts(result)) == (0, {"passed": 7})


def as_npy(raw, change):
    values = np.fromfile(raw, np.float32).reshape(
        read_model(raw.with_name("model.json")).outputs[0].shape
    )
    raw.unlink()
    np.save(raw.with_suffix(".npy"), change(values))


def cut_npy(raw):
    as_npy(raw, lambda x: x)
    raw.with_suffix(".npy").write_bytes(raw.with_suffix(".npy").read_bytes()[:-3])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda raw: (np.fromfile(raw, "f") + 1).tofile(raw), "elements are wrong"),
        (lambda raw: raw.write_bytes(raw.read_bytes()[:-4]), "output_0.raw is too short"),
        (lambda raw: raw.write_bytes(b""), "too short: it has 0 bytes"),
        (lambda raw: np.fromfile(raw, "f").astype("d").tofile(raw), "is too long"),
        (lambda raw: as_npy(raw, np.float64), "output_0.npy holds float64, not float32"),
        (lambda raw: as_npy(raw, lambda x: x[None]), "has shape [1, "),
        (lambda raw: as_npy(raw, lambda x: x.astype(object)), "pickled"),
        (cut_npy, "output_0.npy: "),
        (lambda raw: np.save(raw.with_suffix(".npy"), -np.fromfile(raw, "f")), "different values"),
        (lambda raw: shutil.copy(raw, raw.with_stem("output_1")), "one more output"),
        (lambda raw: raw.with_name("failed").write_text("bus error"), "the run failed: bus error"),
    ],
)
def test_spoiling_one_output_fails_exactly_that_case(cli, folder, spoil, message):
    spoil(folder / "ADD-float32-1/output_0.raw")
    result = cli("cases", "judge", folder, "--json")
    assert (result.status, counts(result)) == (1, {"passed": 6, "failed": 1})
    [failure] = result.json["failures"]
    assert failure["name"] == "ADD/float32/1" and message in failure["message"]
    assert result.json["groups"][0]["blamed"] == ["ADD"]


def test_an_array_in_another_byte_or_memory_order_is_as_good(cli, folder):
    as_npy(folder / "ADD-float32-0/output_0.raw", lambda x: np.asfortranarray(x, ">f4"))
    assert counts(cli("cases", "judge", folder, "--json")) == {"passed": 7}


def test_a_missing_output_is_not_run_and_fails_the_run(cli, folder, tmp_path):
    (folder / "SPLIT-int32-0/output_0.raw").unlink()
    shutil.rmtree(folder / "ADD-float32-0")
    (folder / "ADD-float32-1/unsupported").write_text("rank 1\r\n")

    result = cli("cases", "judge", folder, "--json", "--junit", tmp_path / "junit.xml")

    assert (result.status, counts(result)) == (1, {"passed": 4, "unsupported": 1, "not_run": 2})
    suite = ElementTree.parse(tmp_path / "junit.xml").find("testsuite")
    assert (suite.get("failures"), suite.get("skipped")) == ("1", "3")
    assert "rank 1" in cli("cases", "judge", folder, "-v").stdout


def test_a_folder_that_holds_another_case_is_not_run(cli, folder):
    shutil.copytree(folder / "ADD-float32-0", folder / "ADD-float32-1", dirs_exist_ok=True)

    result = cli("cases", "judge", folder, "--json")

    assert (result.status, counts(result)) == (1, {"passed": 6, "not_run": 1})


def test_known_failures_and_saved_cases_are_as_in_conform(cli, folder, tmp_path):
    (known := tmp_path / "known.yaml").write_text("known_failures: {ADD/float32/1: a tail}")
    assert "now passes" in cli("cases", "judge", folder, "--known-failures", known).stdout
    (folder / "ADD-float32-1/output_0.raw").write_bytes(b"")
    assert cli("cases", "judge", folder, "--known-failures", known).status == 0
    cli("cases", "judge", folder, "--save", tmp_path / "failed.json")
    assert cli("conform", "cpu", "--cases", tmp_path / "failed.json", "--json").json["passed"] == 1


def test_truncation_shows_across_cases_that_each_pass(cli, checks, tmp_path):
    export(tmp_path, checks, ["MUL/quant8_asymm/[0-9]*", "MUL/quant8_asymm/bias"])
    run_all(tmp_path, RoundsOnce("MUL"))
    assert cli("cases", "judge", tmp_path).status == 0
    run_all(tmp_path, RoundsOnce("MUL", np.floor))
    failures = cli("cases", "judge", tmp_path, "--json").json["failures"]
    assert [failure["name"] for failure in failures] == ["MUL/quant8_asymm/bias"]


def test_what_is_left_out_is_counted(checks, tmp_path):
    (device := tmp_path / "npu.yaml").write_text("supports: {except: RELU}")
    only = ["ADD/float32/0", "RELU/float32/[01]", "RANDOM_MULTINOMIAL/float32/0"]
    index = export(tmp_path / "cases", checks, only, "onnx", str(device))
    assert [case.name for case in index.cases] == ["ADD/float32/0"]
    assert (index.left_out.inexpressible, index.left_out.not_on_device) == (1, 2)


def test_a_long_export_keeps_the_most_telling_cases_and_counts_the_rest(
    checks, tmp_path, monkeypatch
):
    monkeypatch.setattr("drivers.kit.folders.exporting.BOARD_CASES", 3)
    exporter = Exporter(tmp_path, ModelFormat.JSON, None)
    chosen = select(checks, only=["ADD/float32/?", "RELU/float32/[01]"])
    exporter.add_checks(lambda: chosen, whole=False)
    index = exporter.finish()
    names = [case.name for case in index.cases]
    assert names == ["ADD/float32/0", "ADD/float32/1", "RELU/float32/0"]
    assert index.left_out.beyond_default == 9


def test_a_case_comes_back_from_its_archive_with_its_empty_tensors(checks, tmp_path):
    target = Exporter(tmp_path, ModelFormat.JSON, None).target
    for check in select(checks, only=["ADD/float32/empty-0", "CONV_2D/quant8_asymm_signed/1"]):
        case = check.run(target).case
        again = unpack_case(pack_case(case), "here")
        assert str(again) == str(case) and pack_case(again) == pack_case(case)


def test_mistakes_are_refused(cli, folder, tmp_path):
    def refusal(*arguments):
        result = cli("cases", *arguments)
        assert result.status == 2
        return result.stderr

    assert "not empty" in refusal("export", folder, "--format", "json")
    assert "did you mean `onnx`" in refusal("export", tmp_path / "new", "--format", "onx")
    assert "--model" in refusal("export", tmp_path / "new", "--format", "onnx", "--samples", 2)
    assert "this is one case" in refusal("judge", folder / "ADD-float32-0")
    (folder / "ADD-float32-0/case.npz").write_bytes(b"PK")
    assert "case.npz: the file is damaged" in refusal("judge", folder)
    index = json.loads((folder / "cases.json").read_text())
    index["cases"][0]["folder"] = "../elsewhere"
    (folder / "cases.json").write_text(json.dumps(index))
    assert "cases[0].folder" in refusal("judge", folder)


def test_a_models_layers_show_which_is_wrong(cli, tmp_path):
    exported = cli("cases", "export", tmp_path, "--format", "tflite", "--model", "zoo:kws_int8")
    # The runner has no nnhal to import.
    runner = (tmp_path / "run_litert.py").read_text()
    assert exported.status == 0 and "import hal" not in runner and "drivers" not in runner
    subprocess.run([sys.executable, tmp_path / "run_litert.py", tmp_path], check=True)
    layers = len(load_model("zoo:kws_int8").operations)
    assert counts(cli("cases", "judge", tmp_path, "--json", "--only", "layer")) == {
        "passed": layers
    }

    output = tmp_path / "layer-3-0/output_0.npy"
    np.save(output, np.roll(np.load(output), 1))
    result = cli("cases", "judge", tmp_path, "--json", "--skip", "run")
    assert [failure["name"] for failure in result.json["failures"]] == ["layer/3/0"]
    assert not result.json["inconclusive"]


@pytest.mark.parametrize(
    ("model_format", "flag"), [("tflite", "--delegate"), ("onnx", "--library")]
)
def test_a_runner_that_cannot_start_leaves_no_earlier_output(checks, tmp_path, model_format, flag):
    export(tmp_path, checks, ["RELU/float32/0"], model_format)
    (stale := tmp_path / "RELU-float32-0/output_0.npy").touch()
    [runner] = tmp_path.glob("run_*.py")
    command = [sys.executable, runner, tmp_path, flag, tmp_path / "absent.so"]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert (ran.returncode, stale.exists()) == (2, False)
    assert "cannot load" in ran.stderr and "Traceback" not in ran.stderr


@pytest.mark.slow
@pytest.mark.parametrize("model_format", ["tflite", "onnx"])
def test_a_plain_runtime_gets_the_verdicts_of_its_driver(model_format, tmp_path):
    pairs = verdicts(model_format, 499, tmp_path)
    assert len(pairs) > 30
    assert {name: pair for name, pair in pairs.items() if pair[0] != pair[1]} == {}


@pytest.mark.slow
def test_a_graph_that_litert_declines_is_exported_as_conform_redraws_it(cli, tmp_path):
    only = ["graph/float16/[0-3]", "chain/float16/[01]", "CONV_2D/float16/real-0"]
    flags = [word for pattern in only for word in ("--only", pattern)]
    cli("cases", "export", tmp_path, "--format", "tflite", *flags)
    subprocess.run([sys.executable, tmp_path / "run_litert.py", tmp_path], check=True)
    judged = counts(cli("cases", "judge", tmp_path, "--json"))
    assert judged == counts(cli("conform", "litert", *flags, "--json"))
    assert judged == {"passed": 6, "unsupported": 1}
