"""Planning time against the number of operations, on the shipped phone."""

import random
import time
import warnings

from benchmarks.tables import print_table
from drivers import load_platform
from hal import Model, ModelBuilder, OperandType, Runtime

SIZES = (1_000, 3_000, 10_000)
PLACEMENTS = ("nnapi", "order", "fastest", "energy")


def branching_model(count: int) -> Model:
    """8-bit operations with skip connections, and float ones that split it into many steps."""
    rng = random.Random(0)
    b = ModelBuilder()
    quantized = {"out_scale": 0.1, "out_zero_point": 128}
    tensors = [b.input((1, 16, 16, 8), OperandType.TENSOR_QUANT8_ASYMM, scale=0.1, zero_point=128)]
    for _ in range(count // 10):
        for _ in range(7):
            tensors.append(b.add(tensors[-1], rng.choice(tensors[-5:]), **quantized))
        tensors.append(b.quantize(b.sin(b.dequantize(tensors[-1])), **quantized))
    return b.build(tensors[-1])


def timed_row(runtime: Runtime, placement: str, models: list[Model]) -> list[str]:
    seconds = []
    for model in models:
        started = time.process_time()
        runtime.plan(model, placement=placement)
        seconds.append(time.process_time() - started)
    growth = seconds[-1] / seconds[0]
    return [f"`{placement}`", *(f"{value:.2f} s" for value in seconds), f"{growth:.1f}x"]


def main() -> None:
    warnings.simplefilter("ignore")
    runtime = load_platform("phone")
    models = [branching_model(count) for count in SIZES]
    print_table(
        ["Placement", *(f"{count:,} operations" for count in SIZES), "Growth for 10x"],
        (timed_row(runtime, placement, models) for placement in PLACEMENTS),
    )


if __name__ == "__main__":
    main()
