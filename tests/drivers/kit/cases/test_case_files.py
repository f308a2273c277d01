import gzip
import json
import random
import re

import pytest

from drivers import CpuDriver
from drivers.kit.cases import files as case_files
from drivers.kit.cases.files import read_cases, write_cases
from drivers.kit.generation.draw import Flavour
from drivers.kit.generation.single import single_case
from drivers.kit.judging.outcomes import PASSED
from drivers.kit.judging.running import run_case
from hal import BadInput, OperandType, declaration_of
from tests.support.kit_cases import expecting, relu_case

LINE = json.dumps(relu_case())


def saved(tmp_path, name, contents):
    path = tmp_path / name
    path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    return path


def outcome(tmp_path, **changes):
    [case] = read_cases(saved(tmp_path, "case.json", json.dumps(relu_case(**changes))))
    return run_case(case, CpuDriver())


@pytest.mark.parametrize("suffix", [".json", ".jsonl", ".jsonl.gz"])
def test_written_cases_read_back_with_their_tolerances(tmp_path, suffix):
    flavour = Flavour(OperandType.TENSOR_FLOAT16)
    names = ("ARGMAX", "LSTM", "WHILE", "RANDOM_MULTINOMIAL", "RANK", "FILL")
    cases = [single_case(declaration_of(name), flavour, 0, seed=0) for name in names]

    write_cases(cases, tmp_path / f"cases{suffix}")
    read = read_cases(tmp_path)

    assert [run_case(case, CpuDriver()) for case in read] == [PASSED] * len(names)
    assert [case.name for case in read] == [case.name for case in cases]
    assert read[0].outputs[0].tolerance == (0, 0)
    assert read[1].outputs[0] is None


@pytest.mark.parametrize(
    ("name", "contents"),
    [
        ("a.jsonl", f"\ufeff{LINE}\r\n\r\n{LINE}\r\n"),
        ("a.JSON", json.dumps([relu_case(), relu_case()], indent=2)),
        ("a.jsonl.gz", gzip.compress(f"\ufeff{LINE}\n{LINE}".encode(), mtime=0)),
    ],
)
def test_files_are_read_as_people_save_them(tmp_path, name, contents):
    cases = read_cases(saved(tmp_path, name, contents))

    assert [case.inputs[0].tolist() for case in cases] == [[-2, 5], [-2, 5]]


@pytest.mark.parametrize(
    ("changes", "verdict"),
    [
        ({"outputs": expecting(0.9e-5, 5)}, "passed"),
        ({"outputs": expecting(1.1e-5, 5)}, "failed"),
        ({"outputs": expecting(0, 5.000012)}, "passed"),
        ({"outputs": expecting(0, 5.000014)}, "failed"),
        ({"outputs": expecting(0.4, 5, atol=0.5)}, "passed"),
        ({"outputs": expecting(9, 9, ignore=True)}, "passed"),
        ({"outputs": expecting(0, 5, 0)}, "failed"),
        ({"inputs": expecting(0, "inf"), "outputs": expecting(0, "inf")}, "passed"),
        ({"outputs": expecting(0, "inf")}, "failed"),
        ({"inputs": expecting(0, "nan"), "outputs": expecting(0, "nan")}, "failed"),
        ({"expect_failure": True}, "failed"),
    ],
)
def test_outputs_are_judged_by_nnapis_tolerance(tmp_path, changes, verdict):
    assert outcome(tmp_path, **changes).verdict == verdict


def test_a_failure_shows_the_worst_element_and_the_tolerance_needed(tmp_path):
    assert outcome(tmp_path, outputs=expecting(0.25, 4.5)).message == (
        "output 0: 2 of 2 elements are wrong; the worst, at [1], is 5 where 4.5 is expected\n"
        "the tolerance is atol 1e-05, rtol 5.96e-07; atol 0.5, rtol 5.96e-07 would pass"
    )


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("a.jsonl", f"{LINE}\n{{", r"a\.jsonl:2: not valid JSON"),
        ("a.jsonl", "\n", "the file has no cases"),
        ("a.txt", LINE, "name ends in .jsonl.gz, .jsonl or .json"),
        ("a.jsonl.gz", LINE, "with gzip"),
        ("a.jsonl.gz", gzip.compress(LINE.encode(), mtime=0)[:40], "with gzip"),
        ("a.json", LINE.replace('"name"', '"nmae"'), "unknown key `nmae`"),
        ("a.json", json.dumps(relu_case(inputs=[])), "inputs: the case has 0, but its model has 1"),
        (
            "a.json",
            f"[{LINE},\n{LINE.replace('[0, 5]', '[0]')}]",
            r"a\.json:2: \[1\]\.outputs\[0\]",
        ),
        ("a.json", f"[{LINE},\n{LINE.replace('RELU', 'RELO')}]", r"a\.json:2: .*`RELO`"),
        ("a.json", LINE.replace("[-2, 5]", "[1]"), r"inputs\[0\]: shape \[2\] needs 2 values"),
        ("a.json", json.dumps(relu_case(inputs=expecting(1))), r"but the model takes \[2\]"),
        # A slip in the file must not pass for the failure that the case expects.
        ("a.json", json.dumps(relu_case(expect_failure=True, model={"mian": 1})), "`mian`"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name, contents, message):
    with pytest.raises(BadInput, match=message):
        read_cases(saved(tmp_path, name, contents))


def test_a_file_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(case_files, "MAX_CASE_FILE_BYTES", 1000)

    with pytest.raises(BadInput, match="unpacks to over the limit of 1,000 bytes"):
        read_cases(saved(tmp_path, "a.jsonl.gz", gzip.compress(b" " * 2000)))


def test_a_mutated_file_gives_an_outcome_or_a_clean_error(tmp_path):
    generator, results = random.Random(0), set()
    values = ["0", "[]", "{}", "null", "true", "-1", "1e999", "[[1]]", '"x"', str(2**70)]
    tokens = re.split(r'("\w+"|-?\d+)', json.dumps(relu_case(distribution_tolerance=0)))
    for _ in range(400):
        mutated = list(tokens)
        mutated[generator.randrange(1, len(tokens), 2)] = generator.choice([*values, "1"])
        try:
            [case] = read_cases(saved(tmp_path, "a.json", "".join(mutated)))
            results.add(run_case(case, CpuDriver()).verdict)
        except BadInput:
            results.add("refused")

    assert results == {"passed", "failed", "refused"}


def test_a_distribution_is_only_expected_of_samples(tmp_path):
    with pytest.raises(BadInput, match="distribution_tolerance: is only for"):
        outcome(tmp_path, distribution_tolerance=0.1)
