import pytest

from drivers import load_model
from drivers.simulated.cost import demand_of
from hal import BadInput, HalWarning, Operand, OperationType
from hal.formats.decoders import DecoderPrecision, Generation, Pass, prefill_chunks, read_decoder
from hal.fusions import find_fusions
from tests.support.decoders import ATTENTION_WEIGHTS, HEAD_WEIGHTS, LAYER_WEIGHTS, write_config

MIXTURE = {"model_type": "mixtral", "num_local_experts": 8, "num_experts_per_tok": 2}
SLIDING = {"model_type": "mistral", "sliding_window": 100}
DENSE, PRODUCT = OperationType.FULLY_CONNECTED, OperationType.BATCH_MATMUL


@pytest.fixture
def small(tmp_path):
    return lambda precision="float16", **k: read_decoder(write_config(tmp_path, **k), precision)


def multiplications(model, kind):
    return sum(demand_of(op).arithmetic for op in model.operations if op.base_type is kind) / 2


def read_bytes(model, kind):
    operands = [op.inputs[1] for op in model.operations if op.base_type is kind]
    return sum(operand.packed_nbytes for operand in operands if operand.is_constant)


def test_a_pass_has_the_arithmetic_of_the_formula(small):
    model = small().model(10, 50)

    assert multiplications(model, DENSE) == 10 * 2 * LAYER_WEIGHTS + HEAD_WEIGHTS
    # Two layers of four heads, each with two products.
    assert multiplications(model, PRODUCT) == 2 * 4 * 2 * 10 * 50 * 64


def test_a_plain_block_has_two_matrices(small):
    model = small(model_type="starcoder2").model(1, 1, head=False)

    assert multiplications(model, DENSE) == 2 * (ATTENTION_WEIGHTS + 2 * 256 * 512)


@pytest.mark.parametrize(("precision", "width"), [("float16", 2), ("w8a8", 1), ("w4a16", 2)])
def test_heads_that_share_keys_read_them_once(small, precision, width):
    decoder = small(precision)

    assert decoder.cache_bytes(50) == 2 * 2 * 2 * 64 * 50 * width
    assert read_bytes(decoder.model(1, 50), PRODUCT) == decoder.cache_bytes(50)


@pytest.mark.parametrize(
    ("precision", "expected"),
    [
        ("float16", HEAD_WEIGHTS * 2),
        ("w8a8", HEAD_WEIGHTS),
        ("w8a16", HEAD_WEIGHTS + 1000 * 2),
        ("w4a16", HEAD_WEIGHTS / 2 + 1000 * 2),
        ("w4a16_g128", HEAD_WEIGHTS / 2 + 2 * 1000 * 2),
    ],
)
def test_tied_embeddings_save_a_matrix_but_no_time(small, precision, expected):
    apart, tied = small(precision), small(precision, tie_word_embeddings=True)

    assert apart.weight_bytes - tied.weight_bytes == expected
    assert read_bytes(tied.model(1, 9), DENSE) == read_bytes(apart.model(1, 9), DENSE)


def test_a_window_bounds_the_cache_of_the_layers_that_have_it(small):
    every, half = (
        small(**SLIDING),
        small(**SLIDING, layer_types=["sliding_attention", "full_attention"]),
    )

    assert every.cache_bytes(5000) == every.cache_bytes(100) == 2 * every.cache_bytes(50)
    assert read_bytes(half.model(1, 5000), PRODUCT) == half.cache_bytes(5000) == 5100 * 512


@pytest.mark.parametrize(("tokens", "experts_read"), [(1, 2), (2, 3.5), (128, 8)])
def test_a_mixture_reads_the_experts_that_its_tokens_choose(small, tokens, experts_read):
    model = small(**MIXTURE).model(tokens, 128, head=False)

    others = ATTENTION_WEIGHTS + 8 * 256
    assert read_bytes(model, DENSE) == 2 * 2 * (others + experts_read * 3 * 256 * 512)
    expected = 2 * tokens * (others + 2 * 3 * 256 * 512)
    assert multiplications(model, DENSE) == pytest.approx(expected, rel=0.11 * (tokens == 2))


@pytest.mark.parametrize("precision", DecoderPrecision)
@pytest.mark.parametrize("keys", [MIXTURE, {"model_type": "gemma2"}, {"model_type": "gpt2"}])
def test_operations_keep_their_indices_at_any_size(small, precision, keys):
    decoder = small(precision, **keys)
    passes = decoder.model(1, 1), decoder.model(77, 9000), decoder.model(5, 9, head=False)

    first, second, headless = ([op.type for op in model.operations] for model in passes)

    assert first == second
    assert headless == first[: len(headless)] != first


@pytest.mark.parametrize("keys", [MIXTURE, {"model_type": "qwen3"}])
def test_repeating_a_layer_gives_the_graph_that_validation_would(small, keys):
    def described(value):
        if isinstance(value, tuple):
            return tuple(map(described, value))
        return (value.index, value.lifetime, value.shape) if isinstance(value, Operand) else value

    def contents(graph):
        rows = [
            (op.index, op.inputs, op.outputs, *vars(op.args).items()) for op in graph.operations
        ]
        return described((graph.operands, graph.inputs, graph.outputs, *rows))

    graph = small("w4a16", **keys).model(3, 9).main

    assert contents(graph) == contents(graph.with_operands(graph.operands))
    assert all(graph.operands[o.index] is o for op in graph.operations for o in op.inputs)


def test_compilers_can_take_each_layers_attention_whole(small):
    model = small().model(3, 9)

    assert len(find_fusions(model.operations, model.outputs, ["nnhal.ATTENTION"])) == 2


@pytest.mark.parametrize(
    "size", [(1, 1), (1, 129), (100, 100), (3, 70), (48, 1000), (8192, 8192), (5000, 100_000)]
)
@pytest.mark.parametrize("windowed", [0, 1, 2])
def test_a_blend_has_the_arithmetic_of_the_pass_that_it_stands_for(small, size, windowed):
    kinds = ["sliding_attention"] * windowed + ["full_attention"] * (2 - windowed)
    decoder, (tokens, context) = small(**SLIDING, layer_types=kinds), size
    # The first new token looks 99 back, and the others add one each.
    attended = windowed * min(context, 99 + tokens) + (2 - windowed) * context

    blend = Pass(*size).blend(decoder)

    def total(kind):
        return sum(w * multiplications(each.model(decoder), kind) for each, w in blend.items())

    assert total(DENSE) == pytest.approx(tokens * 2 * LAYER_WEIGHTS + HEAD_WEIGHTS)
    assert total(PRODUCT) == pytest.approx(4 * 2 * tokens * attended * 64)


def test_a_prompt_is_read_in_chunks_of_which_the_last_gives_logits():
    assert list(prefill_chunks(300)) == [Pass(300, 300)]
    assert list(prefill_chunks(300, 200)) == [Pass(200, 200, False), Pass(100, 300)]
    assert list(prefill_chunks(130, None, 512)) == [Pass(128, 512, False), Pass(2, 512)]


def test_decoding_is_the_mean_of_the_tokens_after_the_first(small):
    blend = Generation(prompt=100, tokens=64).decoding(small())

    assert sum(weight * each.context for each, weight in blend.items()) == pytest.approx(132)
    assert Generation(100, 64, fixed_context=512).decoding(small()) == {Pass(1, 512): 1}


def test_a_context_past_the_models_own_is_a_warning_unless_positions_are_a_table(small):
    with pytest.warns(HalWarning, match="made for 64 tokens"):
        small(max_position_embeddings=64).check_context(65)
    with pytest.raises(BadInput, match="can hold 64 tokens, not 65"):
        small(model_type="gpt2", n_positions=64).check_context(65)


def test_a_configuration_or_its_folder_is_a_model_of_one_pass(tmp_path):
    folder = write_config(tmp_path, "llama3.2-1b")

    model = load_model(folder, precision="W4A16", dims={"sequence": 8, "context": 64})
    with pytest.warns(HalWarning, match="one token in a context of 128"):
        usual = load_model(folder / "config.json", precision="w8a8")

    assert (model.name, usual.name) == ("llama3.2-1b", "llama3.2-1b")
    assert (model.inputs[0].shape, model.outputs[0].shape) == ((8, 256), (1, 1000))
    assert read_bytes(model, PRODUCT) == 64 * 1024
