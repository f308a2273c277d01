"""Element-wise, normalising and reducing operations against LiteRT's reference kernels.

Quantised results must be equal bit for bit. Each test draws several scales and zero points.
"""

import numpy as np
import pytest

from tests.support.litert import Tensor, assert_agrees_on, fed, random_tensor

BYTES = ["uint8", "int8"]
QUANTIZED = [*BYTES, "int16"]
SIGNED = ["int8", "int16"]
DRAWS = 4
SHAPE = (2, 3, 4, 5)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def cases(names_by_types):
    return [
        (name, dtype)
        for names, dtypes in names_by_types.items()
        for name in names.split()
        for dtype in dtypes
    ]


def quantization(rng, dtype, span=8.0):
    """A random one that covers from half of `span` to twice it."""
    if dtype not in QUANTIZED:
        return {}
    limits = np.iinfo(dtype)
    scale = span * 2 ** rng.uniform(-1, 1) / 2**limits.bits
    zero_point = 0 if dtype == "int16" else int(rng.integers(limits.min + 40, limits.max - 40))
    return {"scale": scale, "zero_point": zero_point}


def drawn(rng, shape, dtype, span=8.0, **fields):
    return random_tensor(rng, shape, dtype, **quantization(rng, dtype, span), **fields)


def result(rng, shape, dtype, span=8.0):
    return Tensor(dtype, shape, **quantization(rng, dtype, span))


def every_value(rng, dtype, span=8.0, negatives=True):
    if dtype not in QUANTIZED:
        return drawn(rng, SHAPE, dtype, low=None if negatives else 0.01)
    fields, limits = quantization(rng, dtype, span), np.iinfo(dtype)
    lowest = limits.min if negatives else fields["zero_point"]
    return fed(np.arange(lowest, limits.max + 1), dtype, **fields)


def without_zeros(tensor):
    tensor.value[tensor.value == tensor.zero_point] += 1
    return tensor


@pytest.mark.parametrize(
    ("name", "dtype"),
    cases({"ADD SUB MUL": ["float32", "int32", *QUANTIZED], "DIV": ["float32", "int32"]}),
)
@pytest.mark.parametrize(
    ("x_shape", "y_shape"),
    [((4, 32, 32), (4, 32, 32)), ((3, 1, 9), (7, 1)), ((2, 1, 2, 3, 4), (2, 1, 4)), ((9,), ())],
    ids=["by table", "broadcast", "rank 5", "scalar"],
)
def test_arithmetic_with_fused_activations(rng, name, dtype, x_shape, y_shape):
    for activation in ["NONE", "RELU", "RELU_N1_TO_1", "RELU6"]:
        x, y = drawn(rng, x_shape, dtype), without_zeros(drawn(rng, y_shape, dtype))
        output = result(rng, np.broadcast_shapes(x_shape, y_shape), dtype, span=16)
        assert_agrees_on(name, [x, y], [output], fused_activation_function=activation)


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize("name", ["ADD", "SUB", "MUL", "QUANTIZE", "MEAN"])
def test_xnnpacks_own_rounding(rng, name, dtype):
    for _ in range(4 * DRAWS):
        x = drawn(rng, (4, 7, 7, 200), dtype)
        inputs, shape, options = [x], x.shape, {}
        if name == "MEAN":
            inputs, shape, options = [x, [1, 2]], (4, 200), {"keep_dims": False}
        elif name != "QUANTIZE":
            inputs = [x, drawn(rng, x.shape, dtype)]
        output = result(rng, shape, dtype)
        assert_agrees_on(name, inputs, [output], kernels="xnnpack", **options)


@pytest.mark.parametrize("name", ["ADD", "SUB"])
def test_16_bit_sums_whose_scales_are_powers_of_two(rng, name):
    """With the option as converters write it for 16-bit tensors."""
    x, y = (random_tensor(rng, (500,), "int16", scale=scale) for scale in (2**-12, 2**-15))
    assert_agrees_on(name, [x, y], [x.like()], pot_scale_int16=False)


@pytest.mark.parametrize("dtype", QUANTIZED)
def test_quantised_division(rng, dtype):
    """Quotients of less than a step are left out: LiteRT shifts those past 31 bits, into noise."""
    for _ in range(DRAWS):
        x, y = every_value(rng, dtype), without_zeros(drawn(rng, (5, 1), dtype))
        output = result(rng, (), dtype)
        least = 4 * output.scale * np.abs(y.value.astype(int) - y.zero_point).max() * y.scale
        large = x.value[np.abs(x.value.astype(int) - x.zero_point) * x.scale > least]
        x = fed(large, scale=x.scale, zero_point=x.zero_point)
        assert_agrees_on("DIV", [x, y], [output.like((5, large.size))])


@pytest.mark.parametrize(
    ("name", "y_type"), [("ADD", "int16"), ("SUB", "int16"), ("MUL", "int16"), ("PRELU", "int8")]
)
def test_multipliers_are_exact_enough_for_every_16_bit_value(rng, name, y_type):
    for _ in range(DRAWS):
        x = every_value(rng, "int16")
        y = drawn(rng, x.shape, y_type, span=2)
        assert_agrees_on(name, [x, y], [result(rng, x.shape, "int16")])


@pytest.mark.parametrize("name", ["ADD", "SUB"])
@pytest.mark.parametrize("powers", [(-12, -12, -12), (-15, -12, -12), (-12, -13, -12)])
def test_16_bit_sums_with_power_of_two_scales(rng, name, powers):
    x, y, output = (random_tensor(rng, (500,), "int16", scale=2.0**power) for power in powers)
    assert_agrees_on(name, [x, y], [output.like()], pot_scale_int16=True)


@pytest.mark.parametrize("dtype", BYTES)
def test_products_finer_than_nnapi_allows(rng, dtype):
    x, y = (random_tensor(rng, (200,), dtype, low=0, high=9, scale=0.5, zero_point=4) for _ in "xy")
    model = assert_agrees_on("MUL", [x, y], [Tensor(dtype, (200,), scale=0.07, zero_point=100)])
    assert model.operations[0].type.name == "litert.MUL"


@pytest.mark.parametrize(
    ("name", "dtype"),
    cases(
        {
            "MAXIMUM MINIMUM": ["float32", "int32", "int64", *QUANTIZED],
            "ADD SUB MUL": ["int64"],
            "PRELU": ["float32", *BYTES],
            "SQUARED_DIFFERENCE": ["float32", "int32", "int8"],
            "FLOOR_DIV FLOOR_MOD": ["float32", "int32"],
        }
    ),
)
def test_other_binary_operations(rng, name, dtype):
    for _ in range(DRAWS):
        x, y = drawn(rng, (4, 9, 40), dtype), without_zeros(drawn(rng, (9, 1), dtype))
        assert_agrees_on(name, [x, y], [result(rng, x.shape, dtype, span=30)])


@pytest.mark.parametrize(
    ("name", "dtype", "x_range", "y_range"),
    [
        ("POW", "float32", (0.1, 3), (-2, 2)),
        ("POW", "int32", (-5, 5), (0, 6)),
        ("ATAN2", "float32", (-2, 2), (-2, 2)),
        ("BITWISE_XOR", "int32", (-999, 999), (-999, 999)),
        ("BITWISE_XOR", "uint8", (0, 255), (0, 255)),
        ("RIGHT_SHIFT", "int32", (-999, 999), (-3, 40)),
        ("RIGHT_SHIFT", "int8", (-128, 127), (-3, 12)),
        ("RIGHT_SHIFT", "uint32", (0, 2**32 - 1), (0, 40)),
        ("LOGICAL_AND", "bool", (0, 1), (0, 1)),
        ("LOGICAL_OR", "bool", (0, 1), (0, 1)),
        ("ADD_N", "float32", (-2, 2), (-2, 2)),
        ("ADD_N", "int32", (-99, 99), (-99, 99)),
    ],
)
def test_unquantised_binary_operations(rng, name, dtype, x_range, y_range):
    x, y = (random_tensor(rng, SHAPE, dtype, low=a, high=b) for a, b in (x_range, y_range))
    assert_agrees_on(name, [x, y], [x.like()])


@pytest.mark.parametrize(
    ("name", "dtype"),
    cases(
        {
            "EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL": [
                *("float32", "int32", "int64"),
                *BYTES,
            ]
        }
    ),
)
def test_comparisons(rng, name, dtype):
    x, y = drawn(rng, (150, 1), dtype), drawn(rng, (150,), dtype)
    assert_agrees_on(name, [x, y], [Tensor("bool", (150, 150))])


@pytest.mark.parametrize("name", ["LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL", "EQUAL"])
def test_comparisons_of_neighbouring_16_bit_values(rng, name):
    x, y = (drawn(rng, (150,), "int16", low=-30, high=30) for _ in range(2))
    assert_agrees_on(name, [x, y], [Tensor("bool", (150,))])


@pytest.mark.parametrize(("dtype", "zero_point"), [("int8", 0), ("uint8", 128)])
def test_a_16_bit_product_can_have_8_bits(rng, dtype, zero_point):
    x, y = (random_tensor(rng, (2000,), "int16", scale=2**-15) for _ in range(2))
    assert_agrees_on("MUL", [x, y], [Tensor(dtype, x.shape, scale=2**-7, zero_point=zero_point)])


@pytest.mark.parametrize("dtype", ["float32", "int64", "bool", *QUANTIZED])
@pytest.mark.parametrize(
    ("name", "condition_shape", "y_shape"),
    [
        ("SELECT", SHAPE, SHAPE),
        ("SELECT", (2,), SHAPE),
        ("SELECT", (), SHAPE),
        ("SELECT_V2", (3, 1, 5), (4, 1)),
    ],
)
def test_selection(rng, dtype, name, condition_shape, y_shape):
    x, y = drawn(rng, SHAPE, dtype), drawn(rng, y_shape, dtype)
    assert_agrees_on(name, [drawn(rng, condition_shape, "bool"), x, y], [x.like()])


@pytest.mark.parametrize(
    ("name", "dtype"),
    cases(
        {
            "RELU RELU6": ["float32", *QUANTIZED],
            "RELU_N1_TO_1 RELU_0_TO_1 HARD_SWISH": ["float32", *BYTES],
            "ABS EXP": ["float32", *SIGNED],
            "ELU": ["float32", "int8"],
            "ABS NEG SIGN": ["int32"],
            "NEG FLOOR CEIL ROUND SIGN SIN COS SQUARE": ["float32"],
            "LOGICAL_NOT": ["bool"],
        }
    ),
)
def test_functions_of_any_number(rng, name, dtype):
    for span in [3, 8, 20, 100]:
        x = every_value(rng, dtype, span=min(span, 8) if name == "EXP" else span)
        assert_agrees_on(name, [x], [result(rng, x.shape, dtype, span)])


@pytest.mark.parametrize(("name", "dtype"), cases({"LOG SQRT RSQRT": ["float32", *SIGNED]}))
def test_functions_of_positive_numbers(rng, name, dtype):
    for _ in range(DRAWS):
        x = every_value(rng, dtype, negatives=False)
        assert_agrees_on(name, [x], [result(rng, x.shape, dtype)])


@pytest.mark.parametrize("dtype", ["float32", *QUANTIZED])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("LEAKY_RELU", {"alpha": 0.1}),
        ("LEAKY_RELU", {"alpha": 1.7}),
        ("LEAKY_RELU", {"alpha": -0.25}),
        ("GELU", {"approximate": False}),
        ("GELU", {"approximate": True}),
    ],
)
def test_activations_with_options(rng, dtype, name, options):
    for _ in range(DRAWS):
        x = every_value(rng, dtype)
        assert_agrees_on(name, [x], [result(rng, x.shape, dtype)], **options)


ZERO_TO_ONE = {"uint8": (2**-8, 0), "int8": (2**-8, -128), "int16": (2**-15, 0)}
MINUS_ONE_TO_ONE = {"uint8": (2**-7, 128), "int8": (2**-7, 0), "int16": (2**-15, 0)}
FIXED_OUTPUTS = {
    "LOGISTIC": ZERO_TO_ONE,
    "SOFTMAX": ZERO_TO_ONE,
    "TANH": MINUS_ONE_TO_ONE,
    "L2_NORMALIZATION": MINUS_ONE_TO_ONE,
    "LOG_SOFTMAX": {"uint8": (1 / 16, 255), "int8": (1 / 16, 127)},
}


def fixed_output(name, x):
    scale, zero_point = FIXED_OUTPUTS[name].get(x.dtype, (None, 0))
    return x.like(scale=scale, zero_point=zero_point)


@pytest.mark.parametrize(("name", "dtype"), cases({"LOGISTIC TANH": ["float32", *QUANTIZED]}))
def test_sigmoids(rng, name, dtype):
    for span in [1, 8, 20, 100]:
        x = every_value(rng, dtype, span)
        assert_agrees_on(name, [x], [fixed_output(name, x)])


@pytest.mark.parametrize("name", ["LOGISTIC", "TANH"])
@pytest.mark.parametrize("scale", [2**-13, 2**-12, 1.0005 * 2**-12, 2**-11])
def test_16_bit_sigmoids_with_power_of_two_scales(name, scale):
    x = fed(np.arange(-32768, 32768), "int16", scale=scale)
    assert_agrees_on(name, [x], [fixed_output(name, x)])


@pytest.mark.parametrize("dtype", ["float32", *QUANTIZED])
@pytest.mark.parametrize("shape", [(1, 1001), (5000, 2), (2, 1, 3, 4, 12), (1,)])
def test_softmax(rng, dtype, shape):
    for span, beta in [(8, 1.0), (30, 0.3), (60, 1.0), (300, 2.5)]:
        x = drawn(rng, shape, dtype, span)
        assert_agrees_on("SOFTMAX", [x], [fixed_output("SOFTMAX", x)], beta=beta)


@pytest.mark.parametrize(
    ("name", "dtype"), cases({"LOG_SOFTMAX L2_NORMALIZATION": ["float32", *BYTES]})
)
@pytest.mark.parametrize("shape", [(300, 2), (2, 3, 4, 70)])
def test_normalisation_along_the_last_axis(rng, name, dtype, shape):
    for span in [1, 8, 30, 100]:
        x = drawn(rng, shape, dtype, span)
        assert_agrees_on(name, [x], [fixed_output(name, x)])


@pytest.mark.parametrize("radius", [0, 2, 20])
def test_local_response_normalization(rng, radius):
    """LiteRT's reference kernel drops the end of each window, so the optimised one judges."""
    x = drawn(rng, SHAPE, "float32")
    options = {"radius": radius, "bias": 2.0, "alpha": 0.3, "beta": 0.75}
    assert_agrees_on(
        "LOCAL_RESPONSE_NORMALIZATION", [x], [x.like()], kernels="optimized", **options
    )


REDUCTIONS = [
    ((2, 7, 7, 30), [1, 2], True),
    ((40, 6, 3), [-1, 2], False),
    ((2, 3, 2, 4, 5), [0, 3], False),
    ((3, 2), [0, 1], False),
]


def reduced_shape(shape, axes, keep_dims):
    return np.zeros(shape).sum(tuple({a % len(shape) for a in axes}), keepdims=keep_dims).shape


@pytest.mark.parametrize(
    ("name", "dtype"),
    cases(
        {
            "MEAN SUM REDUCE_MAX REDUCE_MIN": ["float32", "int32", "int64", *QUANTIZED],
            "REDUCE_ANY REDUCE_ALL": ["bool"],
        }
    ),
)
@pytest.mark.parametrize(("shape", "axes", "keep_dims"), REDUCTIONS)
def test_reductions(rng, name, dtype, shape, axes, keep_dims):
    x = drawn(rng, shape, dtype)
    outputs = [x.like(reduced_shape(shape, axes, keep_dims))]
    if name in ("MEAN", "SUM") and dtype in QUANTIZED:
        span = 4 if name == "MEAN" else 60
        outputs += [result(rng, outputs[0].shape, dtype, span) for _ in range(DRAWS // 2)]
    for output in outputs:
        assert_agrees_on(name, [x, axes], [output], keep_dims=keep_dims)


@pytest.mark.parametrize("dtype", ["float32", "int32", *SIGNED])
@pytest.mark.parametrize(("shape", "axes"), [((50, 3), [1]), ((2, 30, 2), [2, 0])])
def test_products_over_axes(rng, dtype, shape, axes):
    x = drawn(rng, shape, dtype, span=4, **({"low": -9, "high": 9} if dtype == "int32" else {}))
    output = result(rng, reduced_shape(shape, axes, False), dtype)
    assert_agrees_on("REDUCE_PROD", [x, axes], [output], keep_dims=False)


@pytest.mark.parametrize(
    ("name", "dtype"), cases({"ARG_MAX ARG_MIN": ["float32", "int32", "bool", *BYTES]})
)
@pytest.mark.parametrize(
    ("shape", "axis", "index_type"), [((3, 400, 2), 1, "int32"), ((9,), -1, "int64")]
)
def test_positions_of_extremes(rng, name, dtype, shape, axis, index_type):
    output = Tensor(index_type, reduced_shape(shape, [axis], False))
    assert_agrees_on(name, [drawn(rng, shape, dtype), [axis]], [output], output_type=index_type)


@pytest.mark.parametrize("dtype", ["float32", "int32", "int64"])
@pytest.mark.parametrize("exclusive", [False, True])
@pytest.mark.parametrize("reverse", [False, True])
def test_running_sums(rng, dtype, exclusive, reverse):
    x = drawn(rng, SHAPE, dtype)
    assert_agrees_on("CUMSUM", [x, -2], [x.like()], exclusive=exclusive, reverse=reverse)


@pytest.mark.parametrize(
    ("source", "target"),
    [(a, b) for a in ["float32", *QUANTIZED] for b in QUANTIZED if (a, b) != ("int16", "uint8")],
)
def test_quantising_and_requantising(rng, source, target):
    for _ in range(DRAWS):
        x = every_value(rng, source)
        assert_agrees_on("QUANTIZE", [x], [result(rng, x.shape, target)])


@pytest.mark.parametrize("dtype", ["float16", *QUANTIZED])
def test_dequantising(rng, dtype):
    x = every_value(rng, dtype)
    assert_agrees_on("DEQUANTIZE", [x], [Tensor("float32", x.shape)], tolerance=0)


CAST_TYPES = ["float32", "float16", "int32", "int64", "int16", "uint8", "bool"]


@pytest.mark.parametrize("source", CAST_TYPES)
def test_casts(rng, source):
    x = random_tensor(rng, SHAPE, source, **({"low": -9, "high": 300} if "float" in source else {}))
    if "float" in source:
        x.value.flat[:5] = [np.nan, np.inf, -np.inf, 6e4, -6e4]
    for target in CAST_TYPES:
        assert_agrees_on("CAST", [x], [Tensor(target, SHAPE)], tolerance=0)


@pytest.mark.parametrize(("low", "high", "bits"), [(-1.3, 0.9, 8), (0, 1.5, 4), (-1, 1, 16)])
def test_fake_quantisation(rng, low, high, bits):
    x = drawn(rng, SHAPE, "float32")
    assert_agrees_on("FAKE_QUANT", [x], [x.like()], min=low, max=high, num_bits=bits, tolerance=0)
