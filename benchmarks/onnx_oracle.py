"""The reference driver's time beside ONNX Runtime's, with all its optimisations, on one thread."""

import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import hf_hub_download

from benchmarks.oracle import in_fresh_process, time_s
from benchmarks.tables import print_table
from drivers import CpuDriver, load_model
from hal import random_inputs, write_model
from tests.support.onnx_runtime import assert_agrees, session_of
from tests.support.shared import SHARED

ROUNDS = 9
SIZES = {"batch_size": 1, "sequence_length": 128}


def minilm(folder: Path) -> Path:
    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


def vit(folder: Path) -> Path:
    """An export whose weights are absent, and are drawn as a network's first ones would be."""
    export = SHARED / "latency/transformers/usc/vit-base-patch16-224-in21k.onnx"
    model = onnx.load(export, load_external_data=False)
    gains = {node.input[1] for node in model.graph.node if node.op_type == "LayerNormalization"}
    generator = np.random.default_rng(0)
    for tensor in (tensor for tensor in model.graph.initializer if tensor.external_data):
        values = 0.02 * generator.standard_normal(tensor.dims, np.float32) + (tensor.name in gains)
        tensor.CopyFrom(onnx.numpy_helper.from_array(values, tensor.name))
    onnx.save(model, folder / "vit.onnx", save_as_external_data=True)
    return folder / "vit.onnx"


def resnet18(folder: Path) -> Path:
    write_model(load_model("zoo:resnet18"), folder / "resnet18.onnx")
    return folder / "resnet18.onnx"


MODELS: dict[str, Callable[[Path], Path]] = {
    "MiniLM, 128 tokens": minilm,
    "ViT-B/16": vit,
    "ResNet-18": resnet18,
}
"""What makes each file."""


def main() -> None:
    print_table(
        ["Model", "nnhal (ms)", "ONNX Runtime (ms)", "Ratio"],
        ([name, *_speed(make)] for name, make in MODELS.items()),
    )


def _speed(make: Callable[[Path], Path]) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        rounds = in_fresh_process(_rounds_s, make(Path(folder)), make is minilm)
    times_ms = (statistics.median(samples) * 1e3 for samples in zip(*rounds, strict=True))
    ratio = statistics.median(ours / theirs for ours, theirs in rounds)
    return [*(f"{time_ms:.0f}" for time_ms in times_ms), f"{ratio:.2f}"]


def _rounds_s(path: Path, has_named_sizes: bool) -> list[tuple[float, float]]:
    """The CPU times of the two, which take turns once their results are seen to agree."""
    model = load_model(path, dims=SIZES if has_named_sizes else None)
    inputs = random_inputs(model)
    prepared, session = CpuDriver().prepare(model), session_of(path, optimized=True)
    feeds = dict(zip((each.name for each in session.get_inputs()), inputs, strict=True))
    for ours, theirs in zip(prepared.execute(inputs), session.run(None, feeds), strict=True):
        assert_agrees(ours, theirs)
    return [
        (time_s(lambda: prepared.execute(inputs)), time_s(lambda: session.run(None, feeds)))
        for _ in range(ROUNDS)
    ]


if __name__ == "__main__":
    main()
