"""Fourier transforms."""

import numpy as np

from drivers.cpu.registry import kernel
from hal import Arithmetic, Operation
from hal.interpreter import Run
from hal.model import Array


@kernel("litert.RFFT2D")
def rfft2d(op: Operation, arithmetic: Arithmetic) -> Run:
    def run(x: Array) -> list[Array]:
        spectrum = np.fft.rfft2(x.astype(np.float64), op.args.lengths, axes=(-2, -1))
        return [spectrum.real, spectrum.imag]

    return run
