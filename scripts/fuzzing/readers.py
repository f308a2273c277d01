"""Each reader: its valid files to start from, and what is done with a file that it accepts."""

import functools
import io
import json
import shutil
import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests
from PIL import Image
from scipy.io import wavfile

import drivers
import hal
from drivers.kit import Case, generation
from drivers.kit.cases.files import case_to_json, read_cases
from drivers.kit.comparison.executions import Executions
from drivers.kit.folders import judge_folder, read_index
from drivers.loading import read_device
from hal.formats.decoders import read_decoder
from hal.formats.json.model import model_to_text
from hal.formats.onnx.writing import model_to_onnx
from hal.formats.tflite.writer import model_to_tflite
from scripts.fuzzing.mutations import zipped
from sim.calibration import read_measurements, read_profile
from sim.calibration.networks import find_networks
from sim.scenario.replay import read_replay
from tests.sim.calibration.profiles import test_readers as profiles

Seeds = Iterator[tuple[str, bytes]]
"""Files' names and contents."""

_TESTS = Path(__file__).resolve().parents[2] / "tests"
_SAMPLES = _TESTS / "compatibility" / "format1"


class Reader(NamedTuple):
    seeds: Callable[[], Seeds]
    read: Callable[[Path], object]
    watched: tuple[str, ...]
    """The modules and packages whose coverage guides the search."""


def _samples(*names: str) -> Seeds:
    return ((Path(name).name, (_SAMPLES / name).read_bytes()) for name in names)


def _cases() -> Iterator[Case]:
    """One of each operation in float32, and one quantised."""
    for declaration in generation.testable_operations():
        flavours = generation.flavours_of(declaration)
        for label in ("float32", "int8"):
            flavour = next((each for each in flavours if each.label == label), flavours[0])
            with suppress(generation.Unsuitable):
                yield generation.single_case(declaration, flavour, number=1, seed=0)


def _written(name: str, write: Callable[[hal.Model], bytes]) -> Seeds:
    for case in _cases():
        with suppress(hal.HalError):
            yield name, write(case.model)


def _onnx_seeds() -> Seeds:
    """ONNX's own tests, with all inputs but the first as constants, as exporters write them."""
    tests = {_form(test.model.graph): test for test in load_model_tests(kind="node")}
    for test in tests.values():
        graph = test.model.graph
        for entry, value in list(zip(graph.input, test.data_sets[0][0], strict=False))[1:]:
            if isinstance(value, np.ndarray | np.generic):
                graph.initializer.append(onnx.numpy_helper.from_array(value, entry.name))
        if len(graph.node) < 4:
            yield "model.onnx", test.model.SerializeToString()
    yield from _written("model.onnx", model_to_onnx)


def _form(graph: onnx.GraphProto) -> tuple[object, ...]:
    node = graph.node[-1]
    return node.op_type, len(graph.node), len(node.input), *(a.name for a in node.attribute)


def _json_seeds() -> Seeds:
    yield from _samples("model.json", "model-with-blocks.json")
    yield from _written("model.json", lambda model: model_to_text(model).encode())


@functools.cache
def _latency() -> object:
    return read_device("npu").latency


def _read_model(file: Path) -> None:
    _latency().estimate(hal.Work.of(hal.read_model(file, allow_unknown=True)))


def _read_decoder(file: Path) -> None:
    decoder = read_decoder(file, "w4a16_g128")
    # Further layers only repeat these, slowly enough to look like a hang.
    if decoder.config.num_hidden_layers <= 8:
        _latency().estimate(hal.Work.of(decoder.chosen_model({"sequence": 4}, None)))


def _decoder_seeds() -> Seeds:
    for line in (_TESTS / "hal/formats/decoders/transformers.jsonl").read_text().splitlines():
        yield "config.json", json.dumps(json.loads(line)["config"]).encode()


def _table_seeds() -> Seeds:
    yield from _samples("times.csv", "decoder-times.csv")
    yield "times.csv", b"Board A\nModel;Mean (us);threads;family\nconv-8-8;1073,5;1;a\n"
    yield "times.csv", b"name,time,unit\nconv-8-8,1.5 ms,ms\nconv-8-8.tflite,900 us,us\n"


def _read_table(file: Path) -> None:
    is_of_decoders = file.name.startswith("decoder")
    read_measurements(file, _SAMPLES / ("decoder" if is_of_decoders else "networks.jsonl"))


def _replay_seeds() -> Seeds:
    yield from _samples("arrivals.csv")
    yield "log.csv", b"timestamp,time_ms\n2024-05-01T12:00:00.250Z,3\n2024-05-01T12:00:01Z,4\n"
    yield "log.csv", b"Arrival (s);uptime_ns;count\n1,5;1500000000;1\n2,25;2250000000;1\n"


def _profile_seeds() -> Seeds:
    yield from _samples("profile.txt")
    yield from (("layers.csv", text.encode()) for text in profiles.VELA.values())
    keys = ("name", "type", "compute_unit", "execution_time")
    layers = [dict(zip(keys, layer, strict=True)) for layer in profiles.LAYERS]
    job = {"execution_summary": {"estimated_inference_time": 100}, "execution_detail": layers}
    yield "job.json", json.dumps(job).encode()
    shapes = [{"float": [1, 16, 16, 16]}]
    events = [
        {"cat": "Node", "name": f"{name}_kernel_time", "ts": 100 * at, "dur": us}
        | {"args": {"op_name": name.rpartition("_")[2], "output_type_shape": shapes}}
        for at, (name, _, _, us) in enumerate(profiles.LAYERS[1:])
    ]
    yield "trace.json", json.dumps(events).encode()


def _read_profile(file: Path) -> None:
    if not (network := file.with_name("net.onnx")).exists():
        profiles.write_network(network)
    model = _SAMPLES / "model.json" if file.suffix == ".txt" else network
    read_profile(file, model, clock="1 GHz" if file.suffix == ".csv" else None)


def _folder_seeds() -> Seeds:
    root = _SAMPLES / "exported"
    files = {str(f.relative_to(root)): f.read_bytes() for f in root.rglob("*") if f.is_file()}
    read = {name: each for name, each in files.items() if not ("input_" in name or "model" in name)}
    yield "folder.zip", zipped(read)


def _read_folder(file: Path) -> None:
    folder = file.with_suffix("")
    shutil.rmtree(folder, ignore_errors=True)
    # The archive only carries the folder, so damage to it is no finding.
    with suppress(Exception), zipfile.ZipFile(file) as archive:
        archive.extractall(folder)
    judge_folder(folder, read_index(folder))


def _input_seeds() -> Seeds:
    def saved(name: str, save: Callable[[io.BytesIO], object]) -> tuple[str, bytes]:
        save(stream := io.BytesIO())
        return name, stream.getvalue()

    x = np.linspace(0, 1, 48).reshape(1, 4, 4, 3)
    for array in (x, x.astype(">f4"), np.asfortranarray(x.astype("f2"))):
        yield saved("x.npy", functools.partial(np.save, arr=array))
        yield saved("x.npz", functools.partial(np.savez_compressed, x=array))
    image = Image.fromarray((x[0] * 255).astype(np.uint8))
    for kind in ("png", "jpeg", "bmp", "gif", "webp", "ppm", "tiff"):
        yield saved(f"x.{kind}", functools.partial(image.save, format=kind))
    for dtype in ("u1", "i2", "f4"):
        yield saved(
            "x.wav", functools.partial(wavfile.write, rate=8000, data=x[0, 0].astype(dtype))
        )


@functools.cache
def _model_of(*shape: int | None) -> hal.Model:
    builder = hal.ModelBuilder()
    return builder.build(builder.relu(builder.input(shape)))


def _read_input(file: Path) -> None:
    for size in (4, None):
        model = _model_of(1, size) if file.suffix == ".wav" else _model_of(1, size, size, 3)
        list(Executions(model, file, samples=None, seed=0, scaling=None))


def _yaml_seeds() -> Seeds:
    yield from _samples("device.yaml", "datasheet.yaml", "calibrated.yaml")


_MODELS = ("hal.model", "hal.operations")
READERS = {
    "tflite": Reader(
        lambda: _written("model.tflite", model_to_tflite),
        _read_model,
        ("hal.formats.tflite", *_MODELS),
    ),
    "onnx": Reader(_onnx_seeds, _read_model, ("hal.formats.onnx",)),
    "json": Reader(_json_seeds, _read_model, ("hal.formats.json", *_MODELS)),
    "cases": Reader(
        lambda: (("case.json", json.dumps(case_to_json(case)).encode()) for case in _cases()),
        read_cases,
        ("drivers.kit.cases", "hal.formats.json", "hal.io"),
    ),
    "decoder": Reader(_decoder_seeds, _read_decoder, ("hal.formats.decoders", "hal.io")),
    "layers": Reader(
        lambda: (("n.jsonl", line) for line in (_SAMPLES / "networks.jsonl").open("rb")),
        lambda file: [_latency().estimate(n.work) for n in find_networks(file).values()],
        ("sim.calibration",),
    ),
    "table": Reader(_table_seeds, _read_table, ("sim.calibration", "hal.io")),
    "replay": Reader(_replay_seeds, lambda f: read_replay(f, 1e9), ("sim.scenario", "hal.io")),
    "profile": Reader(_profile_seeds, _read_profile, ("sim.calibration", "hal.io")),
    "folder": Reader(_folder_seeds, _read_folder, ("drivers.kit.folders", "drivers.kit.cases")),
    "input": Reader(
        _input_seeds, _read_input, ("hal.formats.tensor_files", "drivers.kit.comparison")
    ),
    "device": Reader(_yaml_seeds, drivers.load_driver, ("drivers.simulated", "hal.io")),
}
