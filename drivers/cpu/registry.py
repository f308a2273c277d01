"""The reference driver's kernels, by operation type."""

import functools
from collections.abc import Callable, Mapping
from typing import TypeVar

from hal import Arithmetic, Configurable, Operation, declaration_of
from hal.interpreter import Run
from hal.operations import AnyOperationType, is_redefinition, twin_of
from hal.plugins import import_submodules

Configure = TypeVar("Configure", bound=Callable[[Operation, Arithmetic], Run])

_KERNELS: dict[AnyOperationType, Configurable] = {}


def kernel(*operation_types: AnyOperationType | str) -> Callable[[Configure], Configure]:
    """Make the decorated function the reference driver's kernel for these declared operations.

    It is called as `function(op, arithmetic)`, once the operation's shapes, attributes and weights
    are known. It returns the function that computes the output, or a list of outputs, from the
    other tensors in order. A kernel also serves its operation's `litert.` twin.
    """
    if not operation_types or any(map(callable, operation_types)):
        raise TypeError('`kernel` needs an operation, as in `@kernel("vendor.NAME")`')
    declared = [declaration_of(operation_type) for operation_type in operation_types]
    twins = [twin for twin in map(twin_of, declared) if twin]

    def register(configure: Configure) -> Configure:
        for declaration in (*declared, *twins):
            earlier = _KERNELS.get(declaration.type)
            if earlier and not is_redefinition(configure, earlier.configure):
                raise ValueError(f"{declaration.name} already has a reference kernel")
            _KERNELS[declaration.type] = Configurable(configure)
        return configure

    return register


@functools.cache
def reference_kernels() -> Mapping[AnyOperationType, Configurable]:
    """A live view of the registry, with the built-in kernels loaded."""
    import_submodules("drivers.cpu.kernels")
    return _KERNELS
