import pytest

from drivers import load_model
from hal import write_model
from tests.support.decoders import HEAD_WEIGHTS, LAYER_WEIGHTS, write_config

HEADER = "network,precision,prompt_tokens,new_tokens,context_tokens,first_token_ms,tokens_per_s\n"
ASK = ("--precision", "float16", "--prompt", 100, "--tokens", 64)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_config(tmp_path / "models")
    (tmp_path / "slow.yaml").write_text("latency: {weight_bandwidth: 1 GB/s}")
    (tmp_path / "calls.yaml").write_text("latency: {per_invoke: 2 ms}")
    return tmp_path


def predicted(cli, *flags, device="slow.yaml", models="models"):
    outcome = cli("predict", "--models", models, "--device", device, *flags, "--json")
    assert outcome.status == 0, outcome.stderr
    return outcome.json


@pytest.mark.parametrize("models", ["models", "models/small", "models/small/config.json"])
def test_decoding_takes_the_time_to_read_the_weights_and_the_cache(cli, models):
    read_bytes = 2 * (2 * LAYER_WEIGHTS + HEAD_WEIGHTS) + 132 * 1024

    result = predicted(cli, *ASK, models=models)

    assert result["tokens_per_s"] == {"small": pytest.approx(1e9 / read_bytes, rel=0.01)}


def test_decoding_slows_as_the_cache_grows_unless_the_context_is_fixed(cli):
    def token_ms(prompt, *flags):
        result = predicted(cli, "--precision", "w8a8", "--prompt", prompt, "--tokens", 9, *flags)
        return 1000 / result["tokens_per_s"]["small"]

    assert token_ms(1100) - token_ms(100) == pytest.approx(1000 * 512 / 1e6, rel=0.01)
    assert token_ms(1100, "--context", 2000) == token_ms(100, "--context", 2000) > token_ms(1100)


def test_each_chunk_and_each_token_is_a_call(cli):
    result = predicted(cli, *ASK, "--chunk", 30, device="calls.yaml")

    figures = [result[key]["small"] for key in ("first_token_ms", "tokens_per_s", "latency_ms")]
    assert figures == pytest.approx([4 * 2, 500, (4 + 63) * 2])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (ASK[2:], "needs a precision"),
        (ASK[:4], "--tokens is missing"),
        (("--precision", "w4a8", *ASK[2:]), "unknown decoder precision `w4a8`"),
        ((*ASK, "--context", 64), "a prompt of 100 tokens does not fit in a context of 64"),
        ((*ASK, "--chunk", 0), "`chunk` must be from 1 to"),
        ((*ASK[:4], "--tokens", 10**12), "`tokens` must be from 1 to"),
        ((*ASK, "--dim", "sequence=4"), "do not go with --prompt"),
    ],
)
def test_a_wrong_question_is_refused(cli, flags, message):
    outcome = cli("predict", "--models", "models", "--device", "slow.yaml", *flags)

    assert outcome.status == 2
    assert message in outcome.stderr


def test_without_a_precision_a_folders_decoders_are_left_out_with_a_warning(cli):
    write_model(load_model("zoo:mobilenet_v1_uint8"), "models/camera.tflite")

    outcome = cli("predict", "--models", "models", "--device", "slow.yaml", "--json")

    assert list(outcome.json["latency_ms"]) == ["camera"]
    assert "these are left out: small" in outcome.stderr


def test_a_decoder_is_placed_by_the_support_rules_and_cannot_be_run(cli, folder):
    (folder / "board.yaml").write_text(
        "devices: {npu: {type: ACCELERATOR, supports: {except: SOFTMAX}}, cpu: {}}"
    )
    flags = ("models/small", "--precision", "w4a16", "--platform", "board.yaml")

    steps = cli("plan", *flags, "--json").json["steps"]
    refused = cli("run", *flags)

    assert [step["device"] for step in steps] == ["npu", "cpu", "npu", "cpu", "npu"]
    assert refused.status == 2
    assert "its weights are absent" in refused.stderr


def calibrated(cli, folder, table):
    (folder / "times.csv").write_text(table)
    files = ("--models", "models", "--measured", "times.csv", "--output", "fit.yaml")
    return cli("calibrate", *files, "--json")


def test_a_fit_to_four_decoders_predicts_a_fifth(cli, folder):
    """The times are by a formula: bytes at 10 GB/s, and 100 G multiplications a second."""

    def times(layers, size, weight_bytes):
        body, head = layers * 1024 * (1024 * 2 + 512 * 2 + 3 * size), 1000 * 1024

        def pass_ms(tokens, context):
            read = (body + head) * weight_bytes + layers * 2048 * context
            return read / 1e7 + (tokens * (body + layers * 2048 * context) + head) / 1e8

        return pass_ms(128, 128), 1000 / pass_ms(1, 160)

    shapes = {"a": (1, 2048), "b": (2, 8192), "c": (3, 1024), "d": (4, 4096), "new": (5, 6144)}
    table = HEADER
    for name, (layers, size) in shapes.items():
        sizes = {"hidden_size": 1024, "num_hidden_layers": layers, "intermediate_size": size}
        write_config(folder / "models", name, **sizes)
        for precision, width in (("w4a16", 0.5), ("float16", 2)) * (name != "new"):
            table += "{},{},128,64,,{},{}\n".format(name, precision, *times(layers, size, width))

    fit = calibrated(cli, folder, table).json
    flags = ("--precision", "w8a16", "--prompt", 128, "--tokens", 64)
    result = predicted(cli, *flags, device="fit.yaml", models="models/new")

    assert (fit["folds"], len(fit["held_out"])) == (4, 16)
    assert max(fit["phase_errors_percent"][phase] for phase in ("prefill", "decoding")) < 3
    figures = result["first_token_ms"]["new"], result["tokens_per_s"]["new"]
    assert figures == pytest.approx(times(5, 6144, 1), rel=0.03)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (HEADER + "smal,w8a8,128,64,,10,5", "times.csv:2: there is no model `smal`"),
        (HEADER + "small,int3,128,64,,10,5", "times.csv:2: unknown decoder precision"),
        (HEADER + "small,,128,64,,10,5", "needs a precision"),
        (HEADER + "small,w8a8,,64,,10,5", "depends on `prompt_tokens`"),
        (HEADER + "small,w8a8,12.5,64,,10,5", "prompt_tokens should be a whole number"),
        (HEADER + "small,w8a8,128,64,,,", "the row has no time"),
        (HEADER + "small,w8a8,128,64,,10,0", "tokens_per_s must be positive"),
        (HEADER + "small,w8a8,128,64,64,10,5", "does not fit"),
        (HEADER + "small,w8a8,128,64,,10,5", "too few measurements: there are 2"),
        (HEADER + "".join(f"small,w8a8,{n},2,,10,5\n" for n in (2, 4, 8)), "a fit to one model"),
        (HEADER.replace("context_tokens", "ctx_len") + "small,w8a8,1,1,1,1,1", "unknown column"),
    ],
)
def test_a_wrong_table_is_refused(cli, folder, table, message):
    outcome = calibrated(cli, folder, table)

    assert outcome.status == 2
    assert message in outcome.stderr
