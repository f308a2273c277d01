"""The operation reference, written from the table. Run this module to print it."""

from collections import defaultdict
from enum import Enum

from hal.operations.parameters import EnumCodec
from hal.operations.signature import NO_DEFAULT, Parameter
from hal.operations.table import Declaration, OperationKind, declarations, twin_of
from hal.operations.type_sets import ANY_TENSOR

_INTRODUCTION = """\
# Operations

This page is generated from the operation table: `python -m hal.operations.reference`.

Each operation is a method of `ModelBuilder`, named in lower case with `_` for a dot:
`b.conv_2d(x, filter, bias, stride=2)`, `b.litert_gelu(x)`, `b.if_(...)`. A driver finds the same
names in `op.args`. [Extension operations](extensions.md) shows how to add your own.

- **Parameters** are in the order of NNAPI's operands. Those after `*` are given by keyword, and may
  be left off the operand list.
- **Types** are those of the main tensor, without `TENSOR_`, by the first feature level that has
  them. Some forms need a later level, which `op.level` gives.
- **A twin** `litert.NAME` has the same parameters and kernel without NNAPI's restrictions, and
  serves the forms in `.tflite` files that NNAPI refuses. `OP_BACKEND_NAME` pins an operation and
  its twin, with `_` for a dot.

## Arguments

- **A tensor** is an operand or an array, or None where it may be omitted. `tensors` and `operands`
  are lists of them.
- **A number or a flag** is one scalar operand. A list of integers, such as `axes`, `shape` or
  `paddings`, is one TENSOR_INT32. Pass an operand for one that the model computes.
- **`stride`, `dilation`, `size` and `samples` of an image** are `(height, width)`, or one number
  for both. Their two operands have the width first, except in the ROI operations and
  GENERATE_PROPOSALS. Floats as the `size` of a resize are factors. Those of a volume are
  `(depth, height, width)`.
- **`padding`** is `"SAME"`, `"VALID"`, `(top, bottom, left, right)`, or one number for all sides.
  Its operands are the `PaddingCode`, or left, right, top and bottom. TRANSPOSE_CONV_2D takes
  `(output shape, "SAME")` in place of a bare code, and volumes take only the codes.
- **An LSTM's weights and biases** are lists for the input, forget, cell and output gate, with None
  for any that is omitted. Peepholes have no cell gate.
- **`out_type`, `out_scale` and `out_zero_point`** choose what an operation leaves open of its
  outputs. `outputs` gives their number instead, or describes each as an `Operand`.

In `op.args`, pairs and amounts of padding are named tuples, as in `op.args.stride.height`.

A choice is given by its name, in any letter case, or by its code:
"""

_HEADINGS = {
    OperationKind.NNAPI: "NNAPI",
    OperationKind.OEM: "OEM",
    OperationKind.EXTENSION: "Extensions",
    OperationKind.INTERNAL: "Internal",
}


def reference_page() -> str:
    lines = [_INTRODUCTION, "| Parameter | Choices |", "|---|---|", *_choice_rows()]
    for kind, heading in _HEADINGS.items():
        lines += [
            f"\n## {heading}\n",
            "| Operation | Parameters | Types by level | Meaning |",
            "|---|---|---|---|",
        ]
        lines += [_row(d) for d in declarations() if d.kind is kind and d.twin_of is None]
    return "\n".join(lines) + "\n"


def _choice_rows() -> list[str]:
    """A row for each enumeration, naming its operations if an earlier row has its parameter."""
    users = defaultdict(list)
    for declaration in declarations():
        for parameter in declaration.signature.parameters:
            if isinstance(parameter.codec, EnumCodec) and declaration.twin_of is None:
                users[parameter.name, parameter.codec.enum].append(declaration.name)
    rows, explained = [], set()
    for (name, enum), operations in users.items():
        where = f" of {', '.join(operations)}" if name in explained else ""
        explained.add(name)
        choices = ", ".join(f"{member.name} ({member.value})" for member in enum)
        rows.append(f"| `{name}`{where} | {choices} |")
    return rows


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
    if isinstance(default, tuple):
        default = tuple(default)  # Without the names of a named tuple.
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
