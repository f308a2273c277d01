"""What a profile job of Qualcomm AI Hub gives from `download_profile`, saved as JSON."""

from __future__ import annotations

import warnings
from typing import Annotated

from pydantic import BaseModel, Field

from hal import BadInput, HalWarning
from hal.io.records import validate_record
from hal.io.units import DURATION
from sim.calibration.profiles.rows import Profile, Row

_ADVICE = (
    "give the model that was profiled: the compiled .tflite, or the ONNX file that was compiled"
)
_NOTABLE_DIFFERENCE = 0.1

_Amount = Annotated[float, Field(ge=0, le=1e18)]


class _Layer(BaseModel, defer_build=True):
    name: str
    type: str = ""
    compute_unit: str = ""
    execution_time: _Amount | None = None
    """In microseconds."""
    execution_cycles: _Amount | None = None


class _Summary(BaseModel, defer_build=True):
    estimated_inference_time: Annotated[_Amount, Field(gt=0)]
    """In microseconds."""


class _Job(BaseModel, defer_build=True):
    execution_summary: _Summary
    execution_detail: list[_Layer]


def read_job(document: object) -> Profile:
    """Timing each layer slows a run, so the layers share out the time of a whole inference."""
    job = validate_record(_Job, document)
    layers, whole_ns = job.execution_detail, job.execution_summary.estimated_inference_time * 1e3
    column, amounts = "execution_time", [(layer.execution_time or 0) * 1e3 for layer in layers]
    if not any(amounts) and len({layer.compute_unit for layer in layers}) == 1:
        column, amounts = "execution_cycles", [layer.execution_cycles or 0 for layer in layers]
    if not (total := sum(amounts)):
        hint = "put the whole model's time in a table, for --measured"
        raise BadInput("the profile has no times by layer", hint=hint)
    if column == "execution_time" and abs(total / whole_ns - 1) > _NOTABLE_DIFFERENCE:
        summed, whole = DURATION.format(total, 4), DURATION.format(whole_ns, 4)
        message = f"the layers add up to {summed}, and are scaled to the inference's {whole}"
        warnings.warn(message, HalWarning, stacklevel=4)
    rows = [
        Row(position, layer.type, amount * whole_ns / total, layer.name, layer.compute_unit)
        for position, (layer, amount) in enumerate(zip(layers, amounts, strict=True), 1)
    ]
    return Profile(rows, column, "shares of estimated_inference_time", _ADVICE)
