import random
from contextlib import suppress

import pytest

from drivers.loading import read_device
from hal.errors import BadInput, HalWarning
from hal.io.yaml_files import read_yaml, shipped
from sim.scenario.study import load_study

BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(25))


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(text, name="f.yaml"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
        return name

    return write


def test_merge_keys_give_way_to_a_mappings_own_and_keep_their_lines(write):
    document = read_yaml(write("a: &a {x: 1e9, y: 2}\nb:\n  y: no\n  <<: *a\n"))

    assert document.plain()["b"] == {"x": 1e9, "y": "no"}
    assert document.where(("b", "x")) == "f.yaml:1: b.x"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the file is empty"),
        ("- 1\n", "should hold `key: value` lines"),
        ("a: 1\nb: 2\na: 3\n", "f.yaml:3: the key `a` appears twice"),
        ("a:\n\tb: 1\n", "f.yaml:2: not valid YAML"),
        ("a: !!python/name:os.getcwd ''\n", "is not allowed"),
        ("a: !!python/object/apply:os.getcwd []\n", "is not allowed"),
        ("a: !!int x\n", "not a valid int"),
        ("a: &a [*a]\n", "nested over the limit"),
        ("a: " + "[" * 400, "f.yaml:1: values are nested over the limit"),
        ("a: " + "{" * 400, "f.yaml:1: values are nested over the limit"),
        (BOMB, "aliases expanded"),
        ("#" * (2 << 20), "the limit is"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_refused_with_its_cause(write, text, message):
    with pytest.raises(BadInput, match=message):
        read_yaml(write(text))


@pytest.mark.parametrize(
    ("text", "error", "hint"),
    [
        ("noise: {tail_factor: 2,5}", "f.yaml:1: `5` is read as a key", "as in `2.5`"),
        ("noise: {spread:5%}", "f.yaml:1: `spread:5%` is read as a key", "space after the colon"),
        ("cores:2\nlayout: NHWC", "f.yaml:2: not valid YAML", "space after the colon"),
        ("cores: 2\n---\ncores: 3", "f.yaml:2: not valid YAML: found another", "remove the `---`"),
        ('extends: "chips\\dsp.yaml"', "f.yaml:1: not valid YAML", "paths with `/`"),
        ("cores: 2\nnoise:\n  spred: null", "f.yaml:3: noise.spred: unknown key", "`spread`"),
        ("usual: &u {spread: 5%}\nnoise: *u", "f.yaml:1: usual: unknown key", "`x-usual`"),
        ("cores: 2\nmain: {}", "f.yaml:2: main: this is a model, not a device", "`streams`"),
        ("devices: {}", "f.yaml:1: devices: this is a platform, not a device", "`platform: "),
        ("extends: phone", "f.yaml:1: `phone` is a shipped platform, not a device", "cpu, dsp"),
        ("extends: f", "f.yaml:1: `f` is neither", "`f.yaml`"),
        ("extends: " + "n" * 300, "f.yaml:1: `nnn", ""),
    ],
    ids=lambda value: value[:20],
)
def test_a_slip_is_never_passed_over(write, text, error, hint):
    with pytest.raises(BadInput) as caught:
        read_device(write(text))

    assert str(caught.value).startswith(error) and hint in (caught.value.hint or "")


def test_a_key_that_starts_with_x_can_hold_anchors(write):
    assert read_device(write("x-usual: &usual {spread: 5%}\nnoise: *usual")).noise.spread == 0.05


def test_no_break_spaces_are_spaces(write):
    assert read_device(write("noise:\n\xa0\xa0spread:\xa05%")).noise.spread == 0.05


def test_a_value_that_was_never_filled_in_is_a_warning(write):
    with pytest.warns(HalWarning, match="f.yaml:2: `per_invoke` has no value"):
        read_device(write("latency:\n  per_invoke:\n"))


def test_parsing_stops_at_the_value_that_passes_the_limit(write, monkeypatch):
    monkeypatch.setattr("hal.io.yaml_parser.MAX_YAML_VALUES", 5)

    with pytest.raises(BadInput, match=r"f.yaml:2: .* over 5 values"):
        read_yaml(write("a: [1, 1]\nb: [1]\nc: [1, 1]\n\tnot YAML"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a:\n" + "- 1\n" * 200_000, "over 100,000 values"),
        ("a: [" + "1," * 400_000, "over 100,000 values"),
        ("# a list\n" + "- twenty characters\n" * 40_000, "should hold `key: value` lines"),
    ],
    ids=["block", "flow", "top"],
)
def test_a_huge_list_is_refused_unparsed(write, monkeypatch, text, message):
    monkeypatch.delattr("ruamel.yaml.YAML.compose")
    with pytest.raises(BadInput, match=message):
        read_yaml(write(text))


def test_tabs_may_stand_wherever_they_do_not_indent(write):
    text = "a:\t\n  b:\t1\t# one\n\t\n  c: [2,\t3]\t\r\nd: 'x\ty' \t"
    assert read_yaml(write(text)).plain() == {"a": {"b": 1, "c": [2, 3]}, "d": "x\ty"}


def test_extends_merges_mappings_and_replaces_lists_from_the_files_own_folder(write):
    write("supports: {operations: [RELU, ADD], max_rank: 3}\ncores: 2\n", "chips/base.yaml")
    write("extends: base.yaml\nsupports: {operations: [tanh]}\n", "chips/next.yaml")

    device = read_device(write("extends: chips/next.yaml\ncores: null\n"))

    assert (device.supports.operations, device.supports.max_rank) == (("TANH",), 3)
    assert device.cores == 1


def test_a_mistake_in_a_base_is_blamed_on_the_base(write):
    write("cores: 2\nlatency:\n  per_invoke: 5\n", "base.yaml")

    with pytest.raises(BadInput, match=r"^base.yaml:3: latency.per_invoke: `5` has no unit"):
        read_device(write("extends: base.yaml\nlatency: {per_operation: 1 us}\n"))


def test_a_cycle_of_extends_is_spelt_out(write):
    write("extends: f.yaml\n", "g.yaml")

    with pytest.raises(BadInput, match=r"g.yaml:1: .* cycle: f.yaml -> g.yaml -> f.yaml"):
        read_device(write("extends: g.yaml\n"))


@pytest.mark.filterwarnings("ignore::hal.HalWarning")
def test_a_mutated_scenario_loads_or_is_refused_cleanly(write):
    original, generator = shipped("scenario")["camera"].read_text(), random.Random(1)
    original = original.replace("platform: phone", "").replace("mobilenet_v2", "kws")
    original = original.replace("devices:\n", "devices:\n  cpu: {}\n")
    pieces = [*"{}[]:,-&*!|>'\"#\n\t\0 ", "null", "true", "1e999", ".nan", "<<: ", "[1]", "{a: 1}"]
    loaded = 0
    for _ in range(200):
        start = generator.randrange(len(original))
        end = start + generator.choice([0, 1, 3, 8])
        with suppress(BadInput):
            load_study(write(original[:start] + generator.choice(pieces) + original[end:]))
            loaded += 1

    assert 10 < loaded < 150


def test_folded_text_and_numbers_are_read_as_yaml_1_2_has_them(write):
    text = "a: >\n  x\n  y\nb: [010, 0o10, 0x10, 1_000, 1e3, .5, no, true]\n"
    assert read_yaml(write(text)).plain() == {
        "a": "x y\n",
        "b": [10, 8, 16, 1000, 1e3, 0.5, "no", True],
    }


def test_an_emoji_that_json_spelt_as_a_pair_is_one_character(write):
    document = read_yaml(write(r'{"\ud83d\ude00": "half \ud83d"}'))

    assert document.plain() == {"\N{GRINNING FACE}": "half \N{REPLACEMENT CHARACTER}"}


def test_a_long_file_of_another_kind_is_refused_before_its_end(write):
    with pytest.raises(BadInput, match=r"f\.yaml:1001: the file has over 1,000 top-level keys"):
        read_yaml(write("".join(f"label{n}: x\n" for n in range(50_000))))
