"""Planning time against the number of operations, on the shipped phone."""

import random
import time
import warnings

from drivers import load_platform
from hal import Model, ModelBuilder, OperandType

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


def main() -> None:
    warnings.simplefilter("ignore")
    runtime = load_platform("phone")
    models = [branching_model(count) for count in SIZES]
    print("| Placement | " + " | ".join(f"{n:,} operations" for n in SIZES) + " | Growth for 10x |")
    print("|---|" + "---:|" * (len(SIZES) + 1))
    for placement in PLACEMENTS:
        seconds = []
        for model in models:
            started = time.process_time()
            runtime.plan(model, placement=placement)
            seconds.append(time.process_time() - started)
        cells = " | ".join(f"{value:.2f} s" for value in seconds)
        print(f"| `{placement}` | {cells} | {seconds[-1] / seconds[0]:.1f}x |")


if __name__ == "__main__":
    main()
