"""Fit the shipped devices again: `python -m scripts.fit_devices FOLDER`.

FOLDER holds the Pixel 3, AI Hub, transformer and decoder sets. In a device file, everything below
the marker line is replaced, and so are the typical chips behind `datasheet:`. The devices of the
first release are never fitted again.
"""

import sys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from drivers.simulated.cost import Datasheet, Latency
from drivers.simulated.cost.datasheet import TYPICAL_CHIPS, TypicalChip
from hal.io.files import write_file
from hal.io.yaml_files import write_yaml
from scripts.typical_chips import typical_of
from sim.calibration import Measurement, calibrate, read_measurements
from sim.calibration.fitting import Fitter

DEVICES = Path(__file__).resolve().parents[1] / "configs" / "devices"
MARKER = "The rest is written by scripts/fit_devices.py."

_PIXEL_3 = 'Pixel 3 figures of the TensorFlow Lite "Hosted models" page (The TensorFlow Authors)'
_AI_HUB = "Qualcomm AI Hub Models (Qualcomm Technologies, Inc.)"
_DATASHEET_UNCERTAINTY = 2.5


def _compile(per_model: str, per_operation: str, weight_bandwidth: str) -> dict[str, Any]:
    """Neither source gives compile times, so these are assumed."""
    times = {"per_model": per_model, "per_operation": per_operation}
    return {"compile": times | {"weight_bandwidth": weight_bandwidth}}


class Recipe(NamedTuple):
    chip: str
    source: str
    sets: tuple[str, ...]
    table: str
    compute: dict[str, str]
    """The peaks, as published or, for the Pixel 3's CPU, at 8 float operations a cycle."""
    memory_bandwidth: str
    prior: dict[str, Any]
    models: str = "."
    """Where a set without a layer list has its models."""

    def measurements(self, data: Path) -> list[Measurement]:
        found = []
        for folder in (data / name for name in self.sets):
            listed = folder / "networks.jsonl.gz"
            models = listed if listed.exists() else folder / self.models
            relaxed = "float16" in self.compute
            found += read_measurements(folder / f"{self.table}.csv", models, relaxed=relaxed)
        return found

    def base(self) -> dict[str, Any]:
        return self.prior | {"memory_bandwidth": self.memory_bandwidth}

    def with_peaks(self, latency: Latency) -> TypicalChip:
        sheet = {"compute": self.compute, "memory_bandwidth": self.memory_bandwidth}
        return TypicalChip(datasheet=Datasheet.model_validate(sheet), latency=latency)

    def fitted_chip(self, data: Path) -> TypicalChip:
        """The fit without its cross-validation."""
        measurements = self.measurements(data)
        fitter = Fitter(measurements, Latency.model_validate(self.base()))
        return self.with_peaks(fitter.latency(fitter.fit(np.arange(len(measurements)))))


RECIPES = {
    "pixel-3-cpu": Recipe(
        "CPU of a Pixel 3 (Snapdragon 845, 2018)",
        _PIXEL_3,
        ("pixel3-float", "pixel3-quant"),
        "cpu-4-threads",
        {"float32": "80 GFLOPS", "int8": "160 GOPS"},
        "29.9 GB/s",
        {},
    ),
    "pixel-3-gpu": Recipe(
        "GPU of a Pixel 3 (Adreno 630, 2018)",
        _PIXEL_3,
        ("pixel3-float",),
        "gpu-adreno-630",
        {"float32": "727 GFLOPS"},
        "29.9 GB/s",
        _compile("100 ms", "5 ms", "200 MB/s"),
    ),
    "pixel-3-dsp": Recipe(
        "DSP of a Pixel 3 (Hexagon 685, 2018)",
        _PIXEL_3,
        ("pixel3-quant",),
        "nnapi",
        {"int8": "3 TOPS"},
        "29.9 GB/s",
        _compile("30 ms", "1 ms", "100 MB/s"),
    ),
    "galaxy-s24-npu": Recipe(
        "NPU of a Galaxy S24 (Snapdragon 8 Gen 3, 2024)",
        _AI_HUB,
        ("aihub-float", "aihub-quant", "transformers/aihub"),
        "npu-snapdragon-8-gen-3",
        {"int8": "45 TOPS", "float16": "22.5 TFLOPS"},
        "76.8 GB/s",
        _compile("200 ms", "5 ms", "50 MB/s"),
    ),
    "rk3588": Recipe(
        "NPU of a Rockchip RK3588",
        "The benchmark page of RKLLM (Rockchip)",
        ("llm/rockchip",),
        "npu-rk3588",
        {"int8": "6 TOPS"},
        "34.1 GB/s",
        _compile("200 ms", "100 us", "1 GB/s"),
        "../models",
    ),
}
QCS6490 = Recipe("", _AI_HUB, ("aihub-quant",), "npu-qcs6490", {"int8": "12 TOPS"}, "25.6 GB/s", {})


def refit(path: Path, recipe: Recipe, data: Path) -> TypicalChip:
    """Rewrite one device file."""
    base = {"latency": recipe.base()}
    result = calibrate(recipe.measurements(data), extends=base, source=recipe.source)
    head, _, _ = path.read_text(encoding="utf-8").partition(f"# {MARKER}")
    keys = result.device_keys()["latency"]
    keys["calibration"]["assumed"].remove("memory_bandwidth")
    write_yaml(path, {"latency": {"chip": recipe.chip, **keys}}, MARKER)
    write_file(path, head + path.read_text(encoding="utf-8"))
    print(f"{path.stem}: {result.error_percent:.1f}%", flush=True)
    return recipe.with_peaks(result.latency)


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    data = Path(sys.argv[1])
    chips = {name: refit(DEVICES / f"{name}.yaml", each, data) for name, each in RECIPES.items()}
    kinds = {
        "accelerator": [chips["galaxy-s24-npu"], QCS6490.fitted_chip(data)],
        "gpu": [chips["pixel-3-gpu"]],
        "cpu": [chips["pixel-3-cpu"]],
    }
    typical = {kind: typical_of(each, _DATASHEET_UNCERTAINTY) for kind, each in kinds.items()}
    comment = "The chips that a `datasheet:` is scaled from. Written by scripts/fit_devices.py."
    write_yaml(TYPICAL_CHIPS, typical, comment)


if __name__ == "__main__":
    main()
