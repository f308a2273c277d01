"""One-operation files of the operations that move and look up elements, judged by LiteRT."""

import numpy as np
import pytest

from tests.support.litert import (
    Op,
    Subgraph,
    Tensor,
    assert_agrees,
    assert_agrees_on,
    constant,
    fed,
    packed,
    random_tensor,
    run_litert,
    tflite_file,
    tflite_object,
)

QUANTIZATION = {
    "uint8": {"scale": 0.1, "zero_point": 120},
    "int8": {"scale": 0.1, "zero_point": -5},
    "int16": {"scale": 0.001},
}
NUMBERS = ["float32", "uint8", "int8", "int16", "int32", "int64"]
WIDE = ["float32", "int32", "int64"]


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture
def tensor(rng):
    def make(shape, dtype="float32", **fields):
        return random_tensor(rng, shape, dtype, **QUANTIZATION.get(dtype, {}) | fields)

    return make


def agrees(name, inputs, outputs, /, **options):
    """Compare exactly, on a file that declares the output shapes that LiteRT infers."""
    graph = Subgraph([Op(name, inputs, [output.like(()) for output in outputs], **options)])
    results = run_litert(tflite_file(graph), graph.values)
    shaped = [output.like(result.shape) for output, result in zip(outputs, results, strict=True)]
    return assert_agrees_on(name, inputs, shaped, tolerance=0, **options)


def int64(values):
    return constant(values, "int64")


# The builtin, the shape of its first input, its other inputs and its options.
REARRANGEMENTS = [
    ("RESHAPE", (2, 3, 4), [[4, -1]], {}),
    ("RESHAPE", (2, 3, 4), [fed([1, 2, 3, 2, 2])], {}),
    ("RESHAPE", (1, 1), [np.zeros(0, np.int32)], {}),
    ("SQUEEZE", (1, 3, 1), [], {"squeeze_dims": [-1]}),
    ("SQUEEZE", (1, 1), [], {}),
    ("EXPAND_DIMS", (2, 3), [-1], {}),
    ("EXPAND_DIMS", (), [[0]], {}),
    ("TRANSPOSE", (2, 3, 4), [[2, 0, 1]], {}),
    ("TRANSPOSE", (2, 3, 1, 4, 2), [[-1, 0, 3, 2, 1]], {}),
    ("SLICE", (3, 4, 5), [[1, 0, 2], [2, -1, 1]], {}),
    ("SLICE", (3, 4, 2, 2, 3), [int64([1, 0, 1, 0, 1]), int64([1, -1, 1, 2, 2])], {}),
    ("PAD", (2, 3), [[[1, 0], [2, 3]]], {}),
    ("PAD", (2, 1, 2, 1, 2), [int64([[1, 0], [0, 1], [0, 0], [1, 1], [0, 2]])], {}),
    ("MIRROR_PAD", (3, 4), [[[2, 1], [0, 3]]], {"mode": "REFLECT"}),
    ("MIRROR_PAD", (3, 4), [int64([[3, 1], [0, 4]])], {"mode": "SYMMETRIC"}),
    ("TILE", (2, 3), [int64([2, 3])], {}),
    ("REVERSE_V2", (2, 3, 4), [[-1]], {}),
    ("REVERSE_V2", (2, 3, 4), [fed([1, 2])], {}),
    ("REVERSE_SEQUENCE", (4, 2, 3), [fed([4, 0, 2])], {"seq_dim": 0, "batch_dim": 2}),
    ("GATHER", (3, 4), [fed([[3, 0], [1, 1]])], {"axis": -1}),
    ("GATHER", (3, 4), [int64(2)], {}),
    ("GATHER", (2, 3, 4), [fed([[3, 0], [1, 2]])], {"axis": 2, "batch_dims": 1}),
    ("GATHER", (2, 3, 4), [fed([[2], [1]])], {"axis": 1, "batch_dims": -1}),
    ("GATHER_ND", (3, 4, 2), [fed([[[2, 3]], [[0, 1]]])], {}),
    ("GATHER_ND", (3, 4), [int64([2, 1])], {}),
    ("DEPTH_TO_SPACE", (2, 2, 3, 8), [], {"block_size": 2}),
    ("SPACE_TO_DEPTH", (2, 6, 3, 2), [], {"block_size": 3}),
    ("SPACE_TO_BATCH_ND", (2, 3, 4, 2), [[2, 3], [[1, 0], [0, 2]]], {}),
    ("SPACE_TO_BATCH_ND", (2, 5, 3), [[4], [[1, 2]]], {}),
    ("BATCH_TO_SPACE_ND", (12, 2, 3, 2), [[2, 3], [[0, 0], [0, 0]]], {}),
    ("BATCH_TO_SPACE_ND", (12, 2, 3, 2), [[2, 3], [[1, 0], [2, 3]]], {}),
    ("BATCH_TO_SPACE_ND", (8, 2, 3), [[4], [[1, 2]]], {}),
]
NOT_IN_LITERT = {
    ("REVERSE_SEQUENCE", "int8"),
    ("DEPTH_TO_SPACE", "int16"),
    ("SPACE_TO_DEPTH", "int16"),
}


@pytest.mark.parametrize(
    ("name", "shape", "others", "options", "dtype"),
    [
        pytest.param(*case, dtype, id=f"{case[0]}-{position}-{dtype}")
        for position, case in enumerate(REARRANGEMENTS)
        for dtype in NUMBERS
        if (case[0], dtype) not in NOT_IN_LITERT
    ],
)
def test_rearranging(tensor, name, shape, others, options, dtype):
    x = tensor(shape, dtype)
    agrees(name, [x, *others], [x], **options)


@pytest.mark.parametrize("dtype", [*NUMBERS, "bool"])
def test_broadcast_to(tensor, dtype):
    x = tensor((3, 1), dtype)
    file = tflite_object(Subgraph([Op("BROADCAST_TO", [x, [2, 3, 4]], [x.like((2, 3, 4))])]))
    file.operatorCodes[0].version = 2  # LiteRT has no version 1 of it.
    assert_agrees(packed(file), [x.value], tolerance=0)


@pytest.mark.parametrize("dtype", [*NUMBERS, "bool"])
def test_concatenation(tensor, dtype):
    parts = [tensor((2, size, 3), dtype) for size in (1, 0, 4)]
    agrees("CONCATENATION", parts, parts[:1], axis=-2)


def test_concatenation_rescales_every_byte_alike(rng):
    every_byte = np.arange(256, dtype=np.uint8)
    parts = [
        fed(every_byte, scale=scale, zero_point=rng.integers(256))
        for scale in [0.05, 0.15, *rng.uniform(0.01, 0.3, 30)]
    ]
    agrees("CONCATENATION", parts, [Tensor("uint8", scale=0.1, zero_point=99)], axis=0)


@pytest.mark.parametrize("dtype", NUMBERS)
@pytest.mark.parametrize(("shape", "axis"), [((), 0), ((2, 3), 1), ((2, 3), -1)])
def test_pack(tensor, dtype, shape, axis):
    parts = [tensor(shape, dtype) for _ in range(3)]
    agrees("PACK", parts, parts[:1], values_count=3, axis=axis)


@pytest.mark.parametrize("dtype", NUMBERS[:-1])
def test_cutting_into_parts(tensor, dtype):
    x = tensor((2, 6, 3), dtype)
    agrees("SPLIT", [-2, x], [x] * 3, num_splits=3)
    agrees("SPLIT_V", [x, [1, -1, 2], 1], [x] * 3, num_splits=3)
    agrees("UNPACK", [x], [x] * 3, num=3, axis=-1)
    agrees("UNPACK", [tensor((2,), dtype)], [x] * 2, num=2, axis=0)


@pytest.mark.parametrize("dtype", NUMBERS)
@pytest.mark.parametrize("is_constant", [True, False])
def test_padding_and_filling_with_a_value(tensor, dtype, is_constant):
    x, value = tensor((2, 3), dtype), tensor((), dtype, constant=is_constant)
    agrees("PADV2", [x, [[1, 0], [2, 1]], value], [x])
    if dtype != "uint8":
        agrees("FILL", [[2, 3], value], [x])


@pytest.mark.parametrize("seed", range(60))
def test_strided_slices(tensor, seed):
    rng = np.random.default_rng(seed)
    x = tensor((3, 4, 5, 3, 3)[: rng.integers(1, 6)])
    entries = rng.integers(1, len(x.shape) + 1)
    shrunk = rng.random(entries) < 0.25
    begin = rng.integers(-3, 3, entries)
    end = np.where(shrunk, begin + 1, rng.integers(-7, 7, entries))
    strides = np.where(shrunk, 1, rng.choice([-2, -1, 1, 1, 3], entries))
    masks = {name: int(rng.integers(1 << entries)) for name in ("begin_mask", "end_mask")}
    masks["shrink_axis_mask"] = int(shrunk @ 2 ** np.arange(entries))
    bounds = [array.astype(np.int32) for array in (begin, end, strides)]
    agrees("STRIDED_SLICE", [x, *bounds], [x], **masks)


@pytest.mark.parametrize(
    "options",
    [
        {"ellipsis_mask": 1},
        {"ellipsis_mask": 2, "shrink_axis_mask": 4},
        {"new_axis_mask": 2, "end_mask": 4},
        {"new_axis_mask": 5, "ellipsis_mask": 2},
        {"offset": True},
    ],
)
def test_strided_slices_that_nnapi_lacks(tensor, options):
    x = tensor((4, 5, 6) if "offset" in options else (4, 5, 3, 6), "int8")
    agrees("STRIDED_SLICE", [x, [1, 0, 2], [3, 2, 3], [1, 1, 1]], [x], **options)


@pytest.mark.parametrize("dtype", NUMBERS)
def test_top_k_with_many_ties(tensor, dtype):
    x = tensor((3, 40), dtype, low=0, high=5)
    x.value = x.value.round()
    agrees("TOPK_V2", [x, fed(25)], [x, Tensor("int32")])


@pytest.mark.parametrize("scale", [0.1, [0.1, 0.02, 0.3, 0.7]])
def test_embedding_lookup_gives_an_8_bit_table_as_floats(tensor, scale):
    table = tensor((4, 2, 3), "int8", scale=scale, zero_point=0, constant=True)
    agrees("EMBEDDING_LOOKUP", [fed([3, 0, 3]), table], [Tensor("float32")])


def test_hashtable_lookup(tensor):
    inputs = [fed([7, 5, -2]), [-2, 3, 7], tensor((3, 2))]
    agrees("HASHTABLE_LOOKUP", inputs, [Tensor("float32"), Tensor("uint8")])


@pytest.mark.parametrize("dtype", WIDE)
def test_scattering(tensor, dtype):
    like, on, off = [Tensor(dtype)], tensor((), dtype), tensor((), dtype)
    agrees("SCATTER_ND", [fed([[2], [0], [2]]), tensor((3, 2), dtype), [4, 2]], like)
    agrees("SPARSE_TO_DENSE", [fed([[0, 1], [2, 0]]), [3, 2], tensor((2,), dtype), off], like)
    agrees("SPARSE_TO_DENSE", [fed([1, 3]), [5], on, off], like)
    agrees("SPARSE_TO_DENSE", [fed(1), [5], on, off], like)
    agrees("ONE_HOT", [fed([[0, 2], [-1, 3]]), 3, on, off], like, axis=1)
    agrees("ONE_HOT", [fed(1), 3, on, off], like, axis=-1)
    update = tensor((2, 2), dtype)
    agrees("DYNAMIC_UPDATE_SLICE", [tensor((3, 4), dtype), update, fed([-1, 9])], like)


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_segment_sum(tensor, dtype):
    agrees("SEGMENT_SUM", [tensor((5, 2), dtype), fed([0, 0, 1, 1, 1])], [Tensor(dtype)])


@pytest.mark.parametrize("bounds", [(2, 11, 3), (5, -4, -2), (0.1, 9.0, 0.1)])
def test_range(bounds):
    inputs = [fed(bound) for bound in bounds]
    agrees("RANGE", inputs, inputs[:1])


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_describing_tensors(tensor, dtype):
    x = tensor((2, 3, 4), dtype)
    agrees("SHAPE", [x], [Tensor(dtype)], out_type=dtype)
    agrees("RANK", [x], [Tensor("int32")])
    agrees("ZEROS_LIKE", [x], [x])
    agrees("BROADCAST_ARGS", [fed([2, 1, 4], dtype), fed([3, 1], dtype)], [x])
    agrees("WHERE", [tensor((2, 3, 4), "bool")], [Tensor("int64")])
