import json
import re
import shlex
from xml.etree import ElementTree

import pytest

from tests.support.kit_cases import expecting, relu_case
from tests.support.shared import shared

PLANTED = "tests.support.planted_drivers"
WRONG_EXP = (f"{PLANTED}:GivesFloat64", "--in-process")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def counts(result):
    return result.status, *(result.json[key] for key in ("passed", "failed", "unsupported"))


def test_case_files_are_counted_as_passed_failed_and_unsupported(cli, tmp_path):
    cases = [relu_case(), relu_case(name="wrong", outputs=expecting(1, 5))]
    (tmp_path / "two.json").write_text(json.dumps(cases))

    assert counts(cli("conform", "cpu", "--cases", "two.json", "--json")) == (1, 1, 1, 0)
    assert counts(cli("conform", "dsp", "--cases", ".", "--json")) == (1, 0, 0, 2)
    skipping = cli("conform", "cpu", "--cases", ".", "--skip", "wrong", "--json")
    assert counts(skipping) == (0, 1, 0, 0)


def test_models_that_validation_refuses_do_not_make_an_idle_driver_pass(cli):
    idle = ("tests.support.kit_drivers:Idle", "--in-process")

    result = cli("conform", *idle, "--cases", shared("cases/nnapi/STRIDED_SLICE.jsonl.gz"))

    assert result.status == 1
    assert "nothing is implemented yet" in result.stdout
    assert result.stdout.endswith("FAIL: the driver supports none of the cases\n")


def test_a_failure_gives_a_command_that_reruns_only_that_case(cli):
    first = cli("conform", *WRONG_EXP, "--only", "exp", "--seed", 5, "--json").json["failures"][1]

    again = cli(*shlex.split(first["rerun"])[1:], "--in-process", "--json")

    assert first["rerun"] == f"nnhal conform {WRONG_EXP[0]} --only EXP/float32/1 --seed 5"
    assert (counts(again), again.json["failures"]) == ((1, 0, 1, 0), [first])


def test_the_report_shows_failures_the_matrix_and_the_blame(cli):
    filters = ("--only", "EXP/*/[0-2]", "--only", "SIN/*/0", "--type", "TENSOR_FLOAT16")

    result = cli("conform", *WRONG_EXP, *filters, "--matrix")

    verdict, _, *lines = [" ".join(line.split()) for line in result.stdout.splitlines()]
    assert verdict == "FAIL: 3 of 4 checks failed"
    assert re.fullmatch(r"FAILED EXP/float16/\d and 2 more like it", lines[0])
    assert lines[1:3] == ["shrunk to this:", "output 0: holds float64, not float16"]
    assert re.fullmatch(r"t1 (\[1(, 1)*\]) = EXP\(x=t0 \1\)", lines[3])
    assert {"EXP FAIL 0/3", "SIN 1/1", "EXP 3"} <= set(lines)
    assert lines[-2:] == ["1 passed, 3 failed, 0 unsupported", "FAIL: 3 of 4 checks failed"]


def test_failed_cases_are_saved_for_replay(cli):
    cli("conform", *WRONG_EXP, "--only", "EXP/float32/[01]", "--save", "failed.jsonl.gz")

    replayed = cli("conform", *WRONG_EXP, "--cases", "failed.jsonl.gz", "--json")
    assert counts(replayed) == (1, 0, 2, 0)
    assert counts(cli("conform", "cpu", "--cases", "failed.jsonl.gz", "--json")) == (0, 2, 0, 0)


def test_one_small_case_is_saved_for_each_cause(cli):
    first = cli("conform", *WRONG_EXP, "--only", "EXP/*/?", "--save-shrunk", "small.json", "--json")

    [group] = first.json["groups"]
    assert (len(group["checks"]), group["blamed"]) == (first.json["failed"], ["EXP"])
    assert counts(cli("conform", *WRONG_EXP, "--cases", "small.json", "--json")) == (1, 0, 1, 0)
    assert counts(cli("conform", "cpu", "--cases", "small.json", "--json")) == (0, 1, 0, 0)


def test_junit_has_a_test_for_each_check_and_keeps_names_as_text(cli, tmp_path):
    cases = [relu_case(), relu_case(name="<a>\x1b", outputs=expecting(1, 5))]
    (tmp_path / "two.json").write_text(json.dumps(cases))

    result = cli("conform", "cpu", "--cases", "two.json", "--junit", "report.xml")

    suite = ElementTree.parse(tmp_path / "report.xml").find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "skipped")] == ["2", "1", "0"]
    assert [test.get("name") for test in suite] == ["relu", "<a>\ufffd"]
    assert "rerun: nnhal conform cpu" in suite.find("testcase/failure").text
    assert "\x1b" not in result.stdout


def with_known(cli, tmp_path, entries, *filters):
    (tmp_path / "known.yaml").write_text(f"known_failures:\n{entries}")
    return cli("conform", *WRONG_EXP, "--known-failures", "known.yaml", "--json", *filters)


def test_known_failures_are_counted_apart(cli, tmp_path):
    result = with_known(cli, tmp_path, "  exp: gives doubles", "--only", "[ES][XI][PN]/float32/0")

    assert (counts(result), result.json["known_failure"]) == ((0, 1, 0, 0), 1)


def test_a_known_failure_that_passes_fails_the_run(cli, tmp_path):
    result = with_known(cli, tmp_path, "  SIN/float32: old\n  GONE: renamed", "--only", "SIN")

    assert result.status == 1
    assert result.json["problems"] == ["the known failure `SIN/float32` now passes"]
    assert "the known failure `GONE` matches no check" in result.stderr


def test_a_known_failure_is_not_called_fixed_when_only_part_of_it_ran(cli, tmp_path):
    assert with_known(cli, tmp_path, "  SIN: rare", "--only", "SIN/float32/0").status == 0


def test_a_known_failure_needs_a_reason(cli, tmp_path):
    result = with_known(cli, tmp_path, "  SIN:")

    assert (result.status, result.stdout) == (2, "")
    assert "known.yaml:2: `SIN` has no reason" in result.stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--only", "CONV2D"], "did you mean `CONV_2D`?"),
        (["--only", "ADD,MUL"], "give each pattern on its own"),
        (["--only", "RELU", "--type", "int4"], "choose from float16, float32, quant8_asymm,"),
        (["--only", "FLOOR", "--skip", "FLOOR"], "the filters leave no check to run"),
        (["--exact", "fast"], "--exact: unknown arithmetic `fast`"),
        (["--timeout", "5"], "as in `5 s`"),
        (["--cases", "absent"], "absent: there is no such file or folder"),
        (["--cases", "."], "the folder has no .jsonl.gz, .jsonl or .json file"),
        (["--save", "failed.txt"], "name ends in"),
        (["--junit", "absent/report.xml"], "cannot write the file"),
    ],
)
def test_bad_flags_are_refused_before_the_run(cli, flags, message):
    result = cli("conform", "cpu", *flags)

    assert (result.status, result.stdout) == (2, "")
    assert message in result.stderr


def test_list_names_the_checks_without_running_them(cli):
    result = cli("conform", *WRONG_EXP, "--only", "EXP/float16/[01]", "--list")

    assert (result.status, result.stdout) == (0, "EXP/float16/0\nEXP/float16/1\n")


def test_what_a_driver_prints_does_not_spoil_the_json(cli, tmp_path):
    (tmp_path / "chatty.py").write_text("from drivers import CpuDriver\nprint('hello')")

    result = cli("conform", "chatty.py:CpuDriver", "--in-process", "--only", "EXP/*/0", "--json")

    assert (result.json["ok"], result.stderr) == (True, "hello\n")


def test_a_model_in_the_place_of_the_driver_is_named(cli):
    result = cli("compare", "cpu", "zoo:kws_int8")

    assert (result.status, result.stdout) == (2, "")
    assert "`zoo:kws_int8` is a model, not a driver" in result.stderr


def test_a_long_run_writes_its_progress_to_a_log(cli, monkeypatch):
    monkeypatch.setattr("nnhal.cli.flags.kit._BETWEEN_LINES_S", 0)

    result = cli("conform", "cpu", "--only", "RELU/float32/[01]")

    assert result.stderr.splitlines() == ["Testing cpu: 1 of 2 done", "Testing cpu: 2 of 2 done"]
