"""Whole files: their ends, their external data, and what is wrong with them."""

import random
import tracemalloc
import warnings

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import hal
from drivers import CpuDriver, load_platform
from hal import HalError, HalWarning, InvalidModel, OperandType
from hal.formats.onnx.reading import model_from_onnx
from tests.support.onnx_files import computed, floats, graph_of, model_of, node, proto_of
from tests.support.onnx_random import RandomGraph
from tests.support.shared import shared

MATRIX = np.float32([[1, 2], [3, 4]])


def test_inputs_and_outputs_keep_their_names_order_and_types():
    nodes = [node("Relu", "x", "r"), node("Identity", "r", "again"), node("Shape", "x", "shape")]

    model = model_of(nodes, {"unused": np.uint8([1]), "x": [2]}, "again shape x r")

    assert [(o.name, o.type) for o in model.inputs] == [
        ("unused", OperandType.TENSOR_UINT8),
        ("x", OperandType.TENSOR_FLOAT32),
    ]
    assert [output.name for output in model.outputs] == ["again", "shape", "x", "r"]
    outputs = computed(model, np.uint8([1]), np.float32([-1, 1]))
    assert [output.tolist() for output in outputs] == [[0, 1], [2], [-1, 1], [0, 1]]


def test_an_input_that_has_an_initializer_is_a_constant():
    model = model_of([node("MatMul", "x w")], {"w": MATRIX, "x": [1, 2]}, constants={"w": MATRIX})

    assert [operand.name for operand in model.inputs] == ["x"]


def test_nodes_out_of_order_are_sorted_and_unused_ones_left_out():
    nodes = [node("Neg", "r"), node("Mystery", "x", "unused"), node("Relu", "x", "r")]

    assert computed(model_of(nodes, {"x": [2]}), np.float32([-1, 1]))[0].tolist() == [0, -1]


def test_an_operation_names_its_node():
    model = model_of([node("Neg", "x", "n"), node("Gelu", "n", name="/mlp/act")], {"x": [2]})

    assert str(model.operations[1]) == "operation 1 (litert.GELU; Gelu `/mlp/act` at 1 in the file)"


def test_a_sparse_constant_is_made_dense():
    proto = proto_of([node("Add", "x w")], {"x": [1]})
    parts = (onnx.numpy_helper.from_array(a, "w") for a in (np.float32([7]), np.int64([2])))
    proto.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2, 2]))

    assert computed(model_from_onnx(proto), np.float32([1]))[0].tolist() == [[1, 1], [8, 1]]


def with_external(folder, shape=(2, 2), **fields):
    proto = proto_of([node("MatMul", "x w")], {"x": [1, shape[0]]})
    weights = proto.graph.initializer.add(name="w", dims=shape, data_type=TensorProto.FLOAT)
    weights.data_location = TensorProto.EXTERNAL
    for key, value in ({"location": "weights.bin"} | fields).items():
        weights.external_data.add(key=key, value=str(value))
    folder.mkdir(exist_ok=True)
    (folder / "model.onnx").write_bytes(proto.SerializeToString())
    return folder / "model.onnx"


def test_external_data_is_read_from_its_offset(tmp_path):
    (tmp_path / "weights.bin").write_bytes(b"abc" + MATRIX.tobytes())

    model = hal.read_model(with_external(tmp_path, offset=3, length=16))

    assert computed(model, np.float32([[1, 10]]))[0].tolist() == [[31, 42]]


@pytest.mark.parametrize("model_store", ["models--a--b/blobs", "blobs/1f"])
@pytest.mark.parametrize("data_store", ["models--a--b/blobs", "blobs/2e", "elsewhere"])
def test_external_data_in_hugging_faces_cache(tmp_path, model_store, data_store):
    snapshot = tmp_path / "models--a--b/snapshots/revision/onnx"
    for folder in (snapshot, tmp_path / model_store, tmp_path / data_store):
        folder.mkdir(parents=True, exist_ok=True)
    (tmp_path / data_store / "hash").write_bytes(MATRIX.tobytes())
    (snapshot / "weights.bin").symlink_to(tmp_path / data_store / "hash")
    (snapshot / "model.onnx").symlink_to(with_external(tmp_path / model_store))

    if data_store == "elsewhere":
        with pytest.raises(InvalidModel, match="outside the model's folder"):
            hal.read_model(snapshot / "model.onnx")
    else:
        model = hal.read_model(snapshot / "model.onnx")
        assert computed(model, np.float32([[1, 10]]))[0].tolist() == [[31, 42]]


def test_weights_of_over_2_gib_are_mapped_and_not_copied(tmp_path):
    with (tmp_path / "weights.bin").open("wb") as sparse:
        sparse.truncate(3 << 30)
    path = with_external(tmp_path, (3 << 14, 1 << 14))

    tracemalloc.start()
    model = hal.read_model(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert model.operations[0].args.weights.data.nbytes == 3 << 30
    assert peak < 1 << 26


def test_a_model_without_its_weights_is_planned_but_not_run(tmp_path):
    model, runtime = hal.read_model(with_external(tmp_path)), hal.Runtime([CpuDriver()])

    assert [step.device for step in runtime.plan(model).steps] == ["cpu"]
    with pytest.raises(InvalidModel, match=r"weights\.bin"):
        runtime.run(model, floats(1, 2))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"location": "../outside.bin"}, "outside the model's folder"),
        ({"location": "..\\outside.bin"}, "outside the model's folder"),
        ({"location": "link.bin"}, "outside the model's folder"),
        ({"location": "."}, "not a file"),
        ({"offset": 8}, "end at byte 24"),
        ({"offset": -1}, "offset of its external data cannot be `-1`"),
        ({"length": 12}, "needs 16 bytes"),
        ({"codec": "zip"}, "unknown key `codec`"),
    ],
)
def test_bad_external_data_is_refused_even_for_planning(tmp_path, fields, message):
    path = with_external(tmp_path / "model", **fields)
    for file in (tmp_path / "outside.bin", path.with_name("weights.bin")):
        file.write_bytes(MATRIX.tobytes())
    path.with_name("link.bin").symlink_to(tmp_path / "outside.bin")

    with pytest.raises(InvalidModel, match=f"tensor `w`.*{message}"):
        hal.read_model(path, allow_unknown=True)


BRANCH = graph_of([node("Wish", "d", "e")], {}, "e")
FAULTY = proto_of(
    [
        node("Mystery", "x", "a", name="one", domain="acme"),
        node("Relu", "a", "b"),
        node("Mystery", "b", "c", name="two", domain="acme"),
        node("LeakyRelu", "c", "d", beta=1.0),
        node("If", "flag", name="choice", then_branch=BRANCH, else_branch=BRANCH),
    ],
    {"x": [1, 8], "flag": np.array(True)},
)


def test_one_message_lists_every_node_that_cannot_be_computed():
    with pytest.raises(InvalidModel) as raised:
        model_from_onnx(FAULTY)

    assert raised.value.message == (
        "nnhal cannot compute these nodes: "
        "Mystery `one` at 0, Mystery `two` at 2 (nnhal does not know this operation of `acme`); "
        "LeakyRelu at 3 (it has no attribute `beta` in this opset); "
        "Wish inside If `choice` at 4 (opset 20 has no such operation)"
    )


def test_such_a_model_can_still_be_planned():
    with pytest.warns(HalWarning, match="Mystery `one`.*taken to be that of its first input"):
        model = model_from_onnx(FAULTY, allow_unknown=True)

    assert (model.operations[1].type.name, model.outputs[0].shape) == ("RELU", (1, 8))
    assert hal.Runtime([CpuDriver()]).plan(model).steps


@pytest.mark.parametrize(
    ("nodes", "opset", "message"),
    [
        ([node("Neg", "nowhere")], 20, "Neg at 0 in the file: nothing writes `nowhere`"),
        ([node("Neg", "z"), node("Neg", "y", "z")], 20, "depends on its own output"),
        ([node("Neg", "x"), node("Abs", "x")], 20, "`y` is written twice"),
        ([node("Add", "x x")], 6, "before opset 7"),
        ([node("Neg", "x")], 1000, "needs opset 1000"),
        ([node("Softmax", "x", axis=1.5)], 20, "`axis` has the wrong type"),
        ([node("Gelu", "x", approximate="fast")], 20, "`approximate` is `fast`"),
        ([node("Cast", "x", to=TensorProto.STRING)], 20, "no tensors of type string"),
        ([node("Expand", "x huge")], 20, "over the limit"),
        ([node("Range", "one far one")], 20, "over the limit"),
        ([node("Range", "one long one")], 20, "a table of 67,108,863 numbers is over the limit"),
    ],
)
def test_a_wrong_graph_gets_its_reason(nodes, opset, message):
    constants = {"huge": [2**30, 2], "one": 1, "far": 2**40, "long": 2**26}

    with pytest.raises(InvalidModel, match=message):
        model_of(nodes, {"x": [2]}, "y", constants, opset)


@pytest.mark.parametrize(
    "contents", [b"", b"TFL3" * 9, b"version https://git-lfs.github.com/spec/v1\n"]
)
def test_another_kind_of_file_is_not_onnx(tmp_path, contents):
    (tmp_path / "model.onnx").write_bytes(contents)

    with pytest.raises(InvalidModel, match=r"model\.onnx: it is not an ONNX file"):
        hal.read_model(tmp_path / "model.onnx")


def test_damaged_files_give_an_error_or_a_model():
    chance, refused = random.Random(0), 0
    files = [RandomGraph(seed).proto(named_sizes=seed % 2).SerializeToString() for seed in range(6)]
    for attempt in range(300):
        contents = bytearray(chance.choice(files))
        contents[chance.randrange(min(len(contents), 300))] = chance.randrange(256)
        with warnings.catch_warnings(action="ignore"):
            try:
                model_from_onnx(bytes(contents), allow_unknown=attempt % 2)
            except HalError:
                refused += 1

    assert refused > 100


@pytest.mark.parametrize(
    ("pattern", "count"),
    [("aihub/whisper_tiny", 1), pytest.param("*/*", 40, marks=pytest.mark.slow)],
)
@pytest.mark.filterwarnings("ignore:.*fitted on")
def test_the_shared_transformers_are_static_and_computable(pattern, count):
    paths = sorted(shared("latency/transformers").glob(f"{pattern}.onnx"))
    cpu, phone = CpuDriver(), load_platform("phone")

    assert len(paths) == count
    for path in paths:
        model = hal.read_model(path)
        assert model.missing_files == ("absent.weights",)
        assert all(cpu.supports(op) and op.output.is_sized for op in model.operations)
        assert "onnx.DEFERRED" not in {op.type.name for op in model.operations}
        assert phone.plan(model).steps
