"""What files hold beside operators: outputs, variables, subgraphs and ways of storing weights."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from hal.errors import InvalidModel
from hal.formats.tflite.reader import model_from_tflite
from tests.support.litert import (
    Op,
    Subgraph,
    Tensor,
    assert_agrees,
    constant,
    fed,
    packed,
    random_tensor,
    tflite_file,
    tflite_object,
)

X = fed([[1.0, -2.0, 3.0, -4.0]])


def test_outputs_can_be_inputs_constants_or_repeated():
    y, fixed = X.like(), constant([5, 6])
    graph = Subgraph([Op("RELU", [X], [y])], outputs=[y, X, fixed, y])

    assert len(assert_agrees(tflite_file(graph), graph.values).outputs) == 4


def test_a_graph_can_have_no_operators():
    x = Tensor("float32", (None, None))

    model = assert_agrees(tflite_file(Subgraph([], [x], [x])), [np.ones((2, 3), np.float32)])

    assert model.outputs[0].shape == (None, None)


def test_a_computed_shape_follows_a_dynamic_batch():
    x = Tensor("float32", (None, 2, 3))
    sizes, batch, shape = Tensor("int32", (3,)), Tensor("int32"), Tensor("int32", (2,))
    flat, y = Tensor("float32", (None, 6)), Tensor("float32", (None, 6))
    ops = [
        Op("SHAPE", [x], [sizes], out_type="int32"),
        Op("STRIDED_SLICE", [sizes, [0], [1], [1]], [batch], shrink_axis_mask=1),
        Op("PACK", [batch, 6], [shape], values_count=2),
        Op("RESHAPE", [x, shape], [flat]),
        Op("TANH", [flat], [y]),
    ]

    model = assert_agrees(tflite_file(Subgraph(ops)), [np.ones((5, 2, 3), np.float32)])

    assert model.outputs[0].shape == (None, 6)


def test_if_takes_the_branch_that_litert_takes():
    def branch(builtin):
        return Subgraph([Op(builtin, [X], [X.like()])])

    for choice in (True, False):
        op = Op("IF", [fed(choice), X], [X.like()], then_subgraph_index=1, else_subgraph_index=2)
        main = Subgraph([op])

        assert_agrees(tflite_file(main, branch("RELU"), branch("NEG")), main.values)


def test_while_can_grow_a_tensor_and_pass_another_through():
    count, rows, row = Tensor("int32"), Tensor("float32", (None, 4)), X.like()
    carried = [count, rows, row]
    condition = Subgraph([Op("LESS", [count, 3], [Tensor("bool")])], carried)
    next_count, more_rows = count.like(), rows.like()
    steps = [Op("ADD", [count, 1], [next_count]), Op("CONCATENATION", [rows, row], [more_rows])]
    body = Subgraph(steps, carried, [next_count, more_rows, row])
    results = [tensor.like() for tensor in carried]
    loop = Op("WHILE", [0, X, X], results, cond_subgraph_index=1, body_subgraph_index=2)

    model = assert_agrees(tflite_file(Subgraph([loop]), condition, body), [X.value])

    assert model.outputs[1].shape == (None, 4)


def composite(inputs, outputs, definition):
    options = {"name": "acme.block", "decomposition_subgraph_index": definition}
    return Op("STABLEHLO_COMPOSITE", inputs, outputs, **options, composite_attributes=[0])


def negative_part():
    inner, hidden = X.like(), X.like()
    return Subgraph([Op("NEG", [inner], [hidden]), Op("RELU", [hidden], [X.like()])])


def test_a_composite_is_replaced_by_its_definition():
    main = Subgraph([composite([X], [X.like(name="result")], 1)])

    model = assert_agrees(tflite_file(main, negative_part()), [X.value])

    assert [op.type.name for op in model.operations] == ["NEG", "RELU"]
    assert {op.source for op in model.operations} == {(0, "STABLEHLO_COMPOSITE")}
    assert model.outputs[0].name == "result"


def test_composites_can_nest_and_share_a_definition():
    a, b, p, q, r, s = (X.like() for _ in range(6))
    uses = [composite([a], [p], 2), composite([b], [q], 2)]
    outer = Subgraph([*uses, Op("SUB", [p, q], [r]), Op("MUL", [r, 2.0], [s])], outputs=[s, p])
    main = Subgraph([composite([X, [[-5.0, 6.0, -7.0, -8.0]]], [X.like(), X.like()], 1)])

    model = assert_agrees(tflite_file(main, outer, negative_part()), [X.value])

    assert len(model.operations) == 6


def test_a_composite_follows_a_dynamic_batch():
    x = Tensor("float32", (None, 4))
    contents = tflite_file(Subgraph([composite([x], [x.like()], 1)]), negative_part())

    model = assert_agrees(contents, [-np.ones((3, 4), np.float32)])

    assert model.outputs[0].shape == (None, 4)


@pytest.mark.parametrize(
    ("inputs", "definition", "message"),
    [
        ([X, X], 1, "another number of inputs"),
        ([X], 2, "there is no subgraph 2"),
        ([X], 0, "nest deeper than"),
    ],
    ids=["misfit", "missing", "itself"],
)
def test_a_composite_needs_a_definition_that_fits(inputs, definition, message):
    contents = tflite_file(Subgraph([composite(inputs, [X.like()], definition)]), negative_part())

    with pytest.raises(InvalidModel, match=message):
        model_from_tflite(contents)


def test_a_variable_tensor_is_carried_between_executions():
    rng = np.random.default_rng(0)
    weights = [random_tensor(rng, shape, constant=True) for shape in ((3, 4), (3, 3), (3,))]
    state = Tensor("float32", (1, 3), variable=True)
    op = Op("RNN", [X, *weights, state], [state.like()], fused_activation_function="TANH")

    model = assert_agrees(tflite_file(Subgraph([op])), [X.value], executions=3)

    assert [value.tolist() for value in model.state] == [[[0, 0, 0]]]


def test_a_resource_variable_starts_from_its_initializer():
    handle, old, total = Tensor("resource"), X.like(), X.like()
    declare = Op("VAR_HANDLE", [], [handle], container="", shared_name="total")
    ops = [
        Op("CALL_ONCE", [], [], init_subgraph_index=1),
        declare,
        Op("READ_VARIABLE", [handle], [old]),
        Op("ADD", [old, X], [total]),
        Op("ASSIGN_VARIABLE", [handle, total], []),
    ]
    expand = Op("DEQUANTIZE", [constant([[9] * 4], "float16")], [first := X.like()])
    initializer = Subgraph([declare, expand, Op("ASSIGN_VARIABLE", [handle, first], [])])
    contents = tflite_file(Subgraph(ops, outputs=[total]), initializer)

    model = assert_agrees(contents, [X.value], executions=3)

    assert [value.tolist() for value in model.state] == [[[9, 9, 9, 9]]]


def layer(x, weights, y):
    """A FULLY_CONNECTED file, with its weights' tensor and buffer."""
    file = tflite_object(Subgraph([Op("FULLY_CONNECTED", [x, weights, None], [y])]))
    tensor = file.subgraphs[0].tensors[1]
    return file, tensor, file.buffers[tensor.buffer]


def test_weights_can_follow_the_flatbuffer():
    weights = constant(np.arange(8, dtype=np.float32).reshape(2, 4))
    file, _, buffer = layer(X, weights, X.like((1, 2)))
    buffer.data, buffer.offset, buffer.size = None, 1024, weights.value.nbytes

    model = assert_agrees(packed(file).ljust(1024, b"\0") + weights.value.tobytes(), [X.value])

    assert model.operations[0].args.weights.data.tolist() == weights.value.tolist()


@pytest.mark.parametrize(
    ("type", "stored", "values"),
    [
        ("INT4", [0x21, 0x7F, 0x90, 0xE3], [[1, 2, -1, 7], [0, -7, 3, -2]]),
        ("INT2", [0b11_10_01_00, 0b01_01_00_11], [[0, 1, -2, -1], [-1, 0, 1, 1]]),
    ],
    ids=["int4", "int2"],
)
def test_narrow_weights_are_unpacked(type, stored, values):
    x = fed([[10, -20, 30, -40]], "int8", scale=0.1)
    weights = constant(np.zeros((2, 4), np.int8), scale=0.1)
    file, tensor, buffer = layer(x, weights, x.like((1, 2)))
    tensor.type, buffer.data = getattr(schema.TensorType, type), stored

    model = assert_agrees(packed(file), [x.value])

    assert model.operations[0].args.weights.data.tolist() == values


def sparse_axis(size=0, segments=None, indices=None):
    axis = schema.DimensionMetadataT()
    axis.denseSize = size
    if segments:
        axis.format = schema.DimensionType.SPARSE_CSR
        axis.arraySegmentsType = axis.arrayIndicesType = schema.SparseIndexVector.Uint8Vector
        axis.arraySegments, axis.arrayIndices = schema.Uint8VectorT(), schema.Uint8VectorT()
        axis.arraySegments.values, axis.arrayIndices.values = segments, indices
    return axis


@pytest.mark.parametrize(
    ("block_map", "axes", "stored"),
    [
        ([], [sparse_axis(2), sparse_axis(0, [0, 2, 3], [2, 3, 1])], [1, 2, 3]),
        ([1], [sparse_axis(2), sparse_axis(0, [0, 1, 2], [1, 0]), sparse_axis(2)], [1, 2, 0, 3]),
    ],
    ids=["elements", "blocks"],
)
def test_sparse_weights_are_expanded(block_map, axes, stored):
    sparse, dense = constant(stored, "float32"), X.like((2, 4))
    ops = [Op("DENSIFY", [sparse], [dense]), Op("MUL", [X, dense], [dense.like()])]
    file = tflite_object(Subgraph(ops))
    tensor = file.subgraphs[0].tensors[1]
    tensor.shape, tensor.sparsity = [2, 4], schema.SparsityParametersT()
    tensor.sparsity.traversalOrder = list(range(len(axes)))
    tensor.sparsity.blockMap, tensor.sparsity.dimMetadata = block_map, axes

    model = assert_agrees(packed(file), [X.value])

    assert model.operations[0].args.y.data.tolist() == [[0, 0, 1, 2], [0, 3, 0, 0]]


@pytest.mark.parametrize("missing", ["builtinCode", "deprecatedBuiltinCode"])
def test_either_operator_code_is_enough(missing):
    file = tflite_object(Subgraph([Op("TANH", [X], [X.like()])]))
    setattr(file.operatorCodes[0], missing, 0)

    assert assert_agrees(packed(file), [X.value]).operations[0].type.name == "TANH"


def test_options_can_be_left_out():
    file = tflite_object(Subgraph([Op("SUB", [X, 1.0], [X.like()])]))
    operator = file.subgraphs[0].operators[0]
    operator.builtinOptionsType, operator.builtinOptions = 0, None

    assert assert_agrees(packed(file), [X.value]).operations[0].args.activation.name == "NONE"


def spectrum_file(*readers):
    frames = random_tensor(np.random.default_rng(0), (3, 1, 12))
    spectrum, flat = Tensor("complex64", (3, 1, 9)), Tensor("complex64", (3, 9))
    ops = [Op("RFFT2D", [frames, [1, 16]], [spectrum]), Op("RESHAPE", [spectrum, [3, 9]], [flat])]
    ops += [Op(reader, [flat], [Tensor("float32", (3, 9))]) for reader in readers]
    graph = Subgraph(ops, outputs=[op.outputs[0] for op in ops[2:]] or [flat])
    return tflite_file(graph), graph.values


def test_a_spectrum_is_carried_as_two_real_tensors():
    model = assert_agrees(*spectrum_file("COMPLEX_ABS", "REAL", "IMAG"))

    assert [op.source.name for op in model.operations[:4]] == [
        "RFFT2D",
        "RESHAPE",
        "RESHAPE",
        "COMPLEX_ABS",
    ]


def test_a_complex_output_is_refused():
    with pytest.raises(InvalidModel, match="COMPLEX64 tensors are not supported"):
        assert_agrees(*spectrum_file())


@pytest.mark.parametrize("quantized", [False, True])
def test_a_basic_lstm_becomes_nnapi_s(quantized):
    def tensor(shape, dtype, scale, zero_point=0, **fields):
        if quantized:
            return random_tensor(rng, shape, dtype, scale=scale, zero_point=zero_point, **fields)
        return random_tensor(rng, shape, **fields)

    rng = np.random.default_rng(0)
    x, result = tensor((2, 5), "uint8", 2**-7, 128), tensor((2, 3), "uint8", 2**-7, 128)
    weights = tensor((12, 8), "uint8", 2**-7, 100, constant=True)
    bias, cell = tensor((12,), "int32", 2**-14, constant=True), tensor((2, 3), "int16", 2**-11)
    outputs = [result.like(), cell.like(), x.like((2, 8)), cell.like((2, 12))]
    options = {"kernel_type": "BASIC", "fused_activation_function": "TANH"}
    op = Op("LSTM", [x, result, weights, bias, cell], outputs, **options)
    graph = Subgraph([op], outputs=outputs[:2])

    (operation,) = assert_agrees(tflite_file(graph), graph.values).operations

    assert operation.type.name == ("QUANTIZED_16BIT_LSTM" if quantized else "LSTM")
