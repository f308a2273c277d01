"""Fit the shipped devices again: `python scripts/fit_devices.py FOLDER`.

FOLDER holds the Pixel 3 and AI Hub sets, each a layer list with one CSV file for each device. In a
device file, everything below the marker line is replaced.
"""

import sys
from pathlib import Path
from typing import Any, NamedTuple

from hal.io.files import write_file
from hal.io.yaml_files import write_yaml
from sim.calibration import calibrate, read_measurements

DEVICES = Path(__file__).resolve().parents[1] / "configs" / "devices"
MARKER = "The rest is written by scripts/fit_devices.py."

_PIXEL_3 = 'Pixel 3 figures of the TensorFlow Lite "Hosted models" page (The TensorFlow Authors)'
_AI_HUB = "Qualcomm AI Hub Models (Qualcomm Technologies, Inc.)"
_RKLLM = "The benchmark page of RKLLM (Rockchip)"


def _compile(per_model: str, per_operation: str, weight_bandwidth: str) -> dict[str, Any]:
    """Neither source gives compile times, so these are assumed."""
    times = {"per_model": per_model, "per_operation": per_operation}
    return {"compile": times | {"weight_bandwidth": weight_bandwidth}}


_GPU = _compile("100 ms", "5 ms", "200 MB/s")
_DSP = _compile("30 ms", "1 ms", "100 MB/s")
_NPU = _compile("200 ms", "5 ms", "50 MB/s")
_RK3588 = _compile("200 ms", "100 us", "1 GB/s") | {"chip": "NPU of a Rockchip RK3588"}
# Every AI Hub classifier pads an image of one size. Under the default prior, that PAD can pass for
# the cost of an invocation, which fits as well and misleads on other models.
_PHONE_NPU = _NPU | {
    "per_invoke": "100 us",
    "channel_multiple": 32,
    "rates": {
        "int8": {"conv": "40 TOPS", "depthwise": "2 TOPS", "default": "1 TOPS"},
        "float32": {"conv": "20 TOPS", "depthwise": "1 TOPS", "default": "500 GOPS"},
    },
}


class Recipe(NamedTuple):
    source: str
    sets: tuple[str, ...]
    table: str
    prior: dict[str, Any]
    models: str = "networks.jsonl.gz"


_BOTH_AI_HUB = ("aihub-float", "aihub-quant")
RECIPES = {
    "cpu": Recipe(_PIXEL_3, ("pixel3-float", "pixel3-quant"), "cpu-4-threads", {}),
    "gpu": Recipe(_PIXEL_3, ("pixel3-float",), "gpu-adreno-630", _GPU),
    "dsp": Recipe(_PIXEL_3, ("pixel3-quant",), "nnapi", _DSP),
    "npu": Recipe(_AI_HUB, _BOTH_AI_HUB, "npu-snapdragon-8-gen-3", _PHONE_NPU),
    "snapdragon-8-elite": Recipe(_AI_HUB, _BOTH_AI_HUB, "npu-snapdragon-8-elite", _PHONE_NPU),
    "qcs6490": Recipe(_AI_HUB, ("aihub-quant",), "npu-qcs6490", _NPU),
    "rk3588": Recipe(_RKLLM, ("llm/rockchip",), "npu-rk3588", _RK3588, "../models"),
}


def refit(path: Path, recipe: Recipe, data: Path) -> float:
    """Rewrite one device file, and give its cross-validated error in percent."""
    measurements = [
        measurement
        for folder in (data / name for name in recipe.sets)
        for measurement in read_measurements(folder / f"{recipe.table}.csv", folder / recipe.models)
    ]
    result = calibrate(measurements, extends={"latency": recipe.prior}, source=recipe.source)
    head, _, _ = path.read_text(encoding="utf-8").partition(f"# {MARKER}")
    keys = result.device_keys()
    if "chip" in recipe.prior:
        keys["latency"]["chip"] = recipe.prior["chip"]
    write_yaml(path, keys, MARKER)
    write_file(path, head + path.read_text(encoding="utf-8"))
    return result.error_percent


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    for name, recipe in RECIPES.items():
        print(f"{name}: {refit(DEVICES / f'{name}.yaml', recipe, Path(sys.argv[1])):.1f}%")


if __name__ == "__main__":
    main()
