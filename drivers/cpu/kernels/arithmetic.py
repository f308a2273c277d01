"""Arithmetic on two tensors."""

import numpy as np

from drivers.cpu.registry import kernel
from hal.enums import Arithmetic, OperationType
from hal.graph import Operation
from hal.interpreter import Run


@kernel(OperationType.ADD)
def add(op: Operation, arithmetic: Arithmetic) -> Run:
    return np.add
