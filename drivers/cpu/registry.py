"""The reference driver's kernels, by operation type."""

import functools
import importlib
import pkgutil
from collections.abc import Callable, Mapping
from typing import TypeVar

from hal.enums import Arithmetic
from hal.graph import Operation
from hal.interpreter import Configurable, Run
from hal.operations.table import AnyOperationType, declaration_of, twin_of

Configure = TypeVar("Configure", bound=Callable[[Operation, Arithmetic], Run])

_KERNELS: dict[AnyOperationType, Configurable] = {}


def kernel(*operation_types: AnyOperationType | str) -> Callable[[Configure], Configure]:
    """Register the reference kernel of these operations and of their `litert.` twins.

    The function gets the operation and the arithmetic mode, once, and returns the function that
    computes the outputs from the data tensors.
    """

    def register(configure: Configure) -> Configure:
        for declaration in map(declaration_of, operation_types):
            for covered in filter(None, (declaration, twin_of(declaration))):
                if covered.type in _KERNELS:
                    raise ValueError(f"{covered.name} already has a reference kernel")
                _KERNELS[covered.type] = Configurable(configure)
        return configure

    return register


@functools.cache
def reference_kernels() -> Mapping[AnyOperationType, Configurable]:
    """A live view of the registry, with the built-in kernels loaded."""
    package = importlib.import_module("drivers.cpu.kernels")
    for module in pkgutil.iter_modules(package.__path__):
        importlib.import_module(f"{package.__name__}.{module.name}")
    return _KERNELS
