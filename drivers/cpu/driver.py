"""The reference CPU driver."""

from dataclasses import replace

from drivers.cpu.half_precision import in_half_precision
from drivers.cpu.onnx_arithmetic import with_onnx_arithmetic
from drivers.cpu.registry import reference_kernels
from hal import (
    Arithmetic,
    Capabilities,
    DeviceType,
    Driver,
    Model,
    Operation,
    PreparedModel,
    PrepareOptions,
    Support,
    Supported,
    Unsupported,
    interpret,
)
from hal.interpreter import CONTROL_FLOW
from hal.model import with_inner_operations
from hal.names import parse_enum


class CpuDriver(Driver):
    """Computes every operation in NumPy. Other drivers are judged against its answers.

    `arithmetic`, an `Arithmetic` or its name, replaces the model's own rounding rules. With
    `float16`, a relaxed model's float32 tensors are stored as float16, as a GPU would.
    """

    name = "cpu"
    type = DeviceType.CPU
    runtime = "CPU"

    def __init__(
        self, *, arithmetic: Arithmetic | str | None = None, float16: bool = False
    ) -> None:
        self._arithmetic = None if arithmetic is None else parse_enum(Arithmetic, arithmetic)
        self._float16 = float16

    def capabilities(self) -> Capabilities:
        return Capabilities.uniform(exec_time=1.0, power_usage=1.0)

    def supports(self, op: Operation) -> Support:
        for each in with_inner_operations(op):
            if each.type not in reference_kernels() and each.base_type not in CONTROL_FLOW:
                return Unsupported(f"{each.type.name} has no reference kernel")
        return Supported()

    def prepare(self, model: Model) -> PreparedModel:
        return self.prepare_with(model, PrepareOptions())

    def prepare_with(self, model: Model, options: PrepareOptions) -> PreparedModel:
        if self._arithmetic is not None:
            model = replace(model, arithmetic=self._arithmetic)
        kernels = reference_kernels()
        # Going through the whole table would take longer than preparing a small model.
        if (used := {op.type for op in model.operations}) <= kernels.keys():
            kernels = {type: kernels[type] for type in used}
        if model.arithmetic is Arithmetic.ONNX:
            kernels = {type: with_onnx_arithmetic(kernel) for type, kernel in kernels.items()}
        if self._float16 and model.relaxed:
            kernels = {type: in_half_precision(kernel) for type, kernel in kernels.items()}
        return interpret(model, kernels, observer=options.observer)
