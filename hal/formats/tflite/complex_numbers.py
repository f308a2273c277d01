"""The HAL has no complex type, so a spectrum is carried as its real and its imaginary part."""

from dataclasses import replace

from hal.formats.tflite.contents import FileOperator, FileSubgraph, FileTensor
from hal.formats.tflite.options import default_options

_MOVERS = ("RESHAPE", "SQUEEZE", "EXPAND_DIMS", "SLICE", "STRIDED_SLICE", "TRANSPOSE", "GATHER")

Parts = dict[FileTensor | None, tuple[FileTensor, FileTensor]]


def in_real_numbers(subgraph: FileSubgraph) -> list[list[FileOperator]]:
    """For each operator, those that do its work. Nothing changes if any complex value remains."""
    parts: Parts = {}
    groups = [_on_parts(operator, parts) for operator in subgraph.operators]
    read = (tensor for group in groups for operator in group for tensor in operator.inputs)
    if parts.keys().isdisjoint([*read, *subgraph.outputs]):
        return groups
    return [[operator] for operator in subgraph.operators]


def _on_parts(operator: FileOperator, parts: Parts) -> list[FileOperator]:
    if len(operator.outputs) != 1 or not operator.inputs or operator.unread:
        return [operator]
    (result,), (x, *settings) = operator.outputs, operator.inputs
    if operator.name == "RFFT2D" and result.type == "COMPLEX64":
        parts[result] = _floats_like(result), _floats_like(result)
        return [replace(operator, outputs=parts[result])]
    if x not in parts:
        return [operator]
    real, imaginary = parts[x]
    if operator.name in _MOVERS:
        parts[result] = _floats_like(result), _floats_like(result)
        pairs = zip((real, imaginary), parts[result], strict=True)
        return [replace(operator, inputs=[a, *settings], outputs=[b]) for a, b in pairs]
    if operator.name == "COMPLEX_ABS":
        squares, power = (_floats_like(result), _floats_like(result)), _floats_like(result)
        return [
            _builtin("MUL", real, real, result=squares[0]),
            _builtin("MUL", imaginary, imaginary, result=squares[1]),
            _builtin("ADD", *squares, result=power),
            _builtin("SQRT", power, result=result),
        ]
    if operator.name in ("REAL", "IMAG"):
        return [_builtin("CAST", real if operator.name == "REAL" else imaginary, result=result)]
    return [operator]


def _floats_like(tensor: FileTensor) -> FileTensor:
    return FileTensor("FLOAT32", tensor.shape, signature=tensor.signature)


def _builtin(name: str, *inputs: FileTensor, result: FileTensor) -> FileOperator:
    return FileOperator(name, inputs, [result], default_options(name))
