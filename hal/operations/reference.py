"""The operation reference, written from the table. Run this module to print it."""

from collections import defaultdict
from enum import Enum

from hal.operations.parameters import Role
from hal.operations.signature import NO_DEFAULT, Parameter
from hal.operations.table import Declaration, OperationKind, declarations, twin_of
from hal.operations.type_sets import ANY_TENSOR

_INTRODUCTION = """\
# Operations

This page is generated from the operation table: `python -m hal.operations.reference`.

Parameters are in the order of NNAPI's operands and have the names that the builder takes, as in
`b.conv_2d(x, filter, bias, stride=2)`; those after `*` may be left off the operand list. Types are
those of the main tensor, without `TENSOR_`, by the first feature level that has them; some forms
need a later level, which `op.level` gives. A *twin* `litert.NAME` has the same parameters and
kernel without NNAPI's restrictions, and serves the forms in `.tflite` files that NNAPI refuses.
`OP_BACKEND_NAME` pins an operation and its twin, with `_` for a dot."""

_HEADINGS = {
    OperationKind.NNAPI: "NNAPI",
    OperationKind.OEM: "OEM",
    OperationKind.EXTENSION: "Extensions",
    OperationKind.INTERNAL: "Internal",
}


def reference_page() -> str:
    lines = [_INTRODUCTION]
    for kind, heading in _HEADINGS.items():
        lines += [
            f"\n## {heading}\n",
            "| Operation | Parameters | Types by level | Meaning |",
            "|---|---|---|---|",
        ]
        lines += [_row(d) for d in declarations() if d.kind is kind and d.twin_of is None]
    return "\n".join(lines) + "\n"


def _row(declaration: Declaration) -> str:
    name = f"`{declaration.name}`"
    if isinstance(declaration.type, Enum):
        name += f" ({declaration.type.value})"
    if twin_of(declaration):
        name += ", twin"
    meaning = " ".join(declaration.doc.split()).replace("|", "\\|")
    return f"| {name} | `{_parameters(declaration)}` | {_types(declaration)} | {meaning} |"


def _parameters(declaration: Declaration) -> str:
    parameters = declaration.signature.parameters
    required = [_parameter(p) for p in parameters if not p.optional]
    optional = [_parameter(p) for p in parameters if p.optional]
    return ", ".join([*required, "*", *optional] if optional else required)


def _parameter(parameter: Parameter) -> str:
    default = parameter.default
    if default is NO_DEFAULT:
        return parameter.name
    if isinstance(default, Enum):
        return f"{parameter.name}={default.name}"
    if parameter.codec.role is Role.ATTRIBUTE and isinstance(default, tuple):
        default = tuple(default)
    return f"{parameter.name}={default}"


def _types(declaration: Declaration) -> str:
    by_level = defaultdict(list)
    for operand_type, level in sorted(declaration.levels.items()):
        by_level[level].append(operand_type.name.removeprefix("TENSOR_"))
    return "; ".join(
        f"{level.value}: {'any' if len(names) == len(ANY_TENSOR) else ', '.join(names)}"
        for level, names in sorted(by_level.items())
    )


if __name__ == "__main__":
    print(reference_page(), end="")
