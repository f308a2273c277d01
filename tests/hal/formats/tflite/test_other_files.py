"""Weights in files of their own, models that are compiled for an NPU, and bundles."""

import zipfile

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from drivers import CpuDriver
from hal import HalWarning, InvalidModel, Runtime, read_model
from tests.support.litert import (
    FileBlocks,
    Op,
    Subgraph,
    Tensor,
    constant,
    narrow,
    one_operation,
    packed,
    tflite_object,
)

X = Tensor("float32", (1, 2))


def with_external_weights(folder, *ops, file="w.bin", **changes):
    """Moves every constant into `w.bin`, after three bytes that leave them unaligned."""
    model = tflite_object(Subgraph(ops or [Op("ADD", [X, [10.0, 20.0]], [X.like()])]))
    model.externalBufferGroups = [schema.ExternalBufferGroupT(), schema.ExternalBufferGroupT(file)]
    model.externalBuffers, stored = [], b"pad"
    for tensor in (tensor for tensor in model.subgraphs[0].tensors if tensor.buffer):
        data = model.buffers[tensor.buffer].data.tobytes()
        tensor.externalBuffer, tensor.buffer = 100 - tensor.buffer, 0
        fields = {"group": 1, "offset": len(stored), "length": len(data)} | changes
        model.externalBuffers.append(schema.ExternalBufferT(tensor.externalBuffer, **fields))
        stored += data
    folder.mkdir(exist_ok=True)
    (folder / "w.bin").write_bytes(stored)
    (folder / "m.tflite").write_bytes(packed(model))
    return folder / "m.tflite"


def run(path):
    return CpuDriver().prepare(read_model(path)).execute([np.float32([[1, 2]])])[0].tolist()


def test_weights_are_read_from_beside_the_model(tmp_path):
    assert run(with_external_weights(tmp_path, packing="unpacked")) == [[11, 22]]


def test_a_download_cache_may_link_both_into_its_store(tmp_path):
    with_external_weights(tmp_path / "blobs")
    (tmp_path / "snapshot").mkdir()
    for name in ("m.tflite", "w.bin"):
        (tmp_path / "snapshot" / name).symlink_to(tmp_path / "blobs" / name)
    assert run(tmp_path / "snapshot" / "m.tflite") == [[11, 22]]


def test_without_its_weights_a_model_has_the_same_operations_and_cannot_run(tmp_path):
    blocks = FileBlocks(constant([[0.5], [2]], "float16"), size=2)
    in_blocks = narrow([[1, 2], [3, -4]], "int4", blocks=blocks)
    bytes_, real, hidden = constant([[2, 0], [0, 4]], "int8", scale=0.5), X.like((2, 2)), X.like()
    path = with_external_weights(
        tmp_path,
        Op("DEQUANTIZE", [bytes_], [real]),
        Op("FULLY_CONNECTED", [X, real, None], [hidden]),
        Op("FULLY_CONNECTED", [hidden, in_blocks, None], [X.like()]),
    )
    np.testing.assert_allclose(run(path), [[4.5, -26]], rtol=0.01)
    whole = read_model(path)

    (tmp_path / "w.bin").unlink()
    model = read_model(path)

    assert [op.type for op in model.operations] == [op.type for op in whole.operations]
    assert len(Runtime([CpuDriver()]).plan(model).steps) == 1
    with pytest.raises(InvalidModel, match=r"w\.bin"):
        run(path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"file": "../w.bin"}, "outside the model's folder"),
        ({"file": "link.bin"}, "outside the model's folder"),
        ({"file": "."}, "which is not a file"),
        ({"file": "w\0"}, "cannot read its weights"),
        ({"group": 0}, "has no name"),
        ({"group": 2}, "group of external buffers 2"),
        ({"offset": 4}, "end at byte 12 of w.bin, which has 11"),
        ({"length": 4}, "needs 2 values, but the file has 1"),
        ({"packing": "tiled"}, "`packing` of its weights, `tiled`"),
    ],
)
def test_weights_that_cannot_be_trusted_are_refused(tmp_path, changes, message):
    path = with_external_weights(tmp_path / "model", **changes)
    (tmp_path / "w.bin").write_bytes(bytes(64))
    (tmp_path / "model" / "link.bin").symlink_to(tmp_path / "w.bin")
    with pytest.raises(InvalidModel, match=message):
        read_model(path)


@pytest.mark.parametrize("name", ["ethos-u", "edgetpu-custom-op", "DISPATCH_OP", "NeutronGraph"])
def test_a_compiled_model_is_planned_and_says_what_it_is(tmp_path, name):
    program, scratch, hidden = constant([1, 2], "uint8"), Tensor("uint8", (64,)), X.like()
    ops = [Op(name, [program, scratch, X], [hidden]), Op("TANH", [hidden], [X.like()])]
    (tmp_path / "m.tflite").write_bytes(packed(tflite_object(Subgraph(ops, inputs=[X]))))

    with pytest.warns(HalWarning, match=f"already compiled for an NPU \\(`{name}`"):
        model = read_model(tmp_path / "m.tflite", allow_unknown=True)
    assert [op.source.name for op in model.operations] == [name, "TANH"]
    with pytest.raises(InvalidModel, match="only that NPU can run it"):
        read_model(tmp_path / "m.tflite")


@pytest.mark.parametrize("padding", [b"", b"\0\0"])
def test_a_task_bundle_lists_its_models(tmp_path, padding):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("hand_detector.tflite", b"")
    (tmp_path / "hands.task").write_bytes(padding + (tmp_path / "a.zip").read_bytes())

    with pytest.raises(InvalidModel, match=r"MediaPipe task bundle.* of hand_detector\.tflite"):
        read_model(tmp_path / "hands.task")


@pytest.mark.parametrize("name", ["gemma.litertlm", "renamed.tflite"])
def test_a_language_model_bundle_is_named_even_past_the_size_limit(tmp_path, name):
    with (tmp_path / name).open("wb") as file:
        file.write(b"LITERTLM\1\0\0\0")
        file.truncate(3 << 30)

    with pytest.raises(InvalidModel, match="this is a LiteRT-LM bundle"):
        read_model(tmp_path / name)


def test_a_bare_model_with_a_bundle_s_name_gets_a_hint(tmp_path):
    (tmp_path / "web.task").write_bytes(one_operation("NEG", [X], [X.like()]))
    with pytest.raises(InvalidModel, match="MediaPipe") as caught:
        read_model(tmp_path / "web.task")
    assert "bare model" in caught.value.hint
