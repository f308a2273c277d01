"""Arithmetic, logic and casts, on each element."""

import functools

import numpy as np

from hal.formats.onnx.drafting import Tensor, elementwise, require, select
from hal.formats.onnx.element_types import dtype_of, operand_type_of
from hal.formats.onnx.lowerings.node import Node, lowering

_FUNCTIONS = (
    *("Erf", "Expm1", "Log1p", "Tan", "Asin", "Acos", "Atan"),
    *("Sinh", "Cosh", "Asinh", "Acosh", "Atanh"),
)
_OPERATIONS = {name: f"onnx.{name.upper()}" for name in _FUNCTIONS} | {
    "Abs": "ABS",
    "Add": "ADD",
    "And": "LOGICAL_AND",
    "BitwiseAnd": "onnx.BITWISE_AND",
    "BitwiseOr": "onnx.BITWISE_OR",
    "BitwiseXor": "litert.BITWISE_XOR",
    "Ceil": "litert.CEIL",
    "Cos": "litert.COS",
    "Equal": "EQUAL",
    "Exp": "EXP",
    "Floor": "FLOOR",
    "Greater": "GREATER",
    "GreaterOrEqual": "GREATER_EQUAL",
    "Less": "LESS",
    "LessOrEqual": "LESS_EQUAL",
    "Log": "LOG",
    "Mul": "MUL",
    "Not": "LOGICAL_NOT",
    "Or": "LOGICAL_OR",
    "Round": "litert.ROUND",
    "Sigmoid": "LOGISTIC",
    "Sin": "SIN",
    "Sqrt": "SQRT",
    "Sub": "SUB",
    "Tanh": "TANH",
    "Xor": "NOT_EQUAL",
}
_VARIADIC = {"Sum": "ADD", "Mean": "ADD", "Max": "MAXIMUM", "Min": "MINIMUM"}

# After these, a difference in the last bit is lost in their own rounding.
_INEXACT = frozenset(
    {"Conv", "MatMul", "Gemm", "Softmax", "Erf", "Tanh", "Sigmoid", "Exp", "LayerNormalization"}
)
_CONTINUOUS = frozenset(
    {"Add", "Sub", "Mul", "Div", "Relu", "Clip", "BatchNormalization", "AveragePool", "MaxPool"}
    | {"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Concat", "Slice", "Pad"}
    | {"Identity", "GlobalAveragePool", "ReduceMean", "HardSigmoid", "Resize"}
)
_NODES_LOOKED_AHEAD = 64


@lowering(*_OPERATIONS)
def plain(node: Node) -> Tensor:
    return elementwise(_OPERATIONS[node.op_type], *node.inputs())


@lowering(*_VARIADIC)
def variadic(node: Node) -> Tensor:
    inputs = node.inputs()
    result = functools.reduce(functools.partial(elementwise, _VARIADIC[node.op_type]), inputs)
    return result / len(inputs) if node.op_type == "Mean" else result


@lowering("Neg")
def negative(node: Node) -> Tensor:
    return 0 - node.x if node.x.dtype.kind == "i" else -node.x


@lowering("Sign")
def sign(node: Node) -> Tensor:
    x = node.x
    if x.dtype.kind == "f":
        # LiteRT's gives 0 for NaN.
        return select(elementwise("EQUAL", x, x), elementwise("litert.SIGN", x), x)
    return (x > 0).cast(x.dtype) - (x < 0).cast(x.dtype)


@lowering("Reciprocal")
def reciprocal(node: Node) -> Tensor:
    return 1 / node.x


@lowering("Div")
def divide(node: Node) -> Tensor:
    """Like a converter, it multiplies by a constant's reciprocal, as many devices cannot divide."""
    x, y = node.inputs()
    if x.dtype == y.dtype and x.dtype.kind == "f" and y.is_known and not x.is_known:
        with np.errstate(all="ignore"):
            inverse = 1 / y.array
        is_normal = np.isfinite(inverse) & (abs(inverse) >= np.finfo(x.dtype).tiny)
        is_exact = abs(np.frexp(y.array)[0]) == 0.5
        if is_normal.all() and (is_exact.all() or (x.dtype == np.float32 and _may_round(node))):
            return x * inverse
    return x / y


def _may_round(node: Node) -> bool:
    """Whether no later node, such as a Floor, could make much of the result's last bit."""
    waiting = list(node.consumers())
    for _ in range(_NODES_LOOKED_AHEAD):
        if not waiting:
            return True
        reader = waiting.pop()
        if reader is None or reader.op_type not in _INEXACT | _CONTINUOUS:
            return False
        if reader.op_type in _CONTINUOUS:
            waiting += node.scope.consumers(reader.output[0])
    return False


@lowering("Mod")
def remainder(node: Node) -> Tensor:
    return elementwise("onnx.FMOD" if node["fmod"] else "litert.FLOOR_MOD", *node.inputs())


@lowering("Pow")
def power(node: Node) -> Tensor:
    x, y = node.inputs()
    if y.is_known and y.size == 1 and y.rank <= x.rank and y.item() in (2, 3):
        return x * x if y.item() == 2 else x * x * x
    if x.dtype == y.dtype or (x.dtype.kind != "f" and y.dtype.kind != "f"):
        return elementwise("POW", x, y.cast(x.dtype))
    if x.dtype.kind == "f" and y.is_known and np.array_equal(y.cast(x.dtype).array, y.array):
        return elementwise("POW", x, y.cast(x.dtype))
    return elementwise("POW", x.cast(np.float64), y.cast(np.float64)).cast(x.dtype)


@lowering("BitwiseNot")
def bitwise_not(node: Node) -> Tensor:
    return inverted(node.x)


def inverted(x: Tensor) -> Tensor:
    return elementwise("litert.BITWISE_XOR", x, x.like(~x.dtype.type(0)))


@lowering("BitShift")
def shift(node: Node) -> Tensor:
    x, y = node.inputs()
    is_left = node.choice("direction", "LEFT", "RIGHT") == "LEFT"
    return elementwise("onnx.BIT_SHIFT", x, y, left=is_left)


@lowering("IsNaN")
def is_nan(node: Node) -> Tensor:
    return elementwise("NOT_EQUAL", node.x, node.x)


@lowering("IsInf")
def is_infinite(node: Node) -> Tensor:
    x, above, below = node.x, node["detect_positive"], node["detect_negative"]
    if above and below:
        return elementwise("EQUAL", elementwise("ABS", x), x.like(np.inf))
    return elementwise("EQUAL", x, x.like(np.inf if above else -np.inf if below else np.nan))


@lowering("Where")
def where(node: Node) -> Tensor:
    return select(*node.inputs())


@lowering("Cast", "CastLike", takes_narrow=True)
def cast(node: Node) -> Tensor:
    # Both are about types that nnhal lacks.
    node.ignore("saturate", "round_mode")
    if node.op_type == "Cast":
        return node.x.cast(dtype_of(node["to"]))
    like = node.input(1)
    return node.x.cast(dtype_of(like.narrow_type) if like.narrow_type else like.dtype)


@lowering("BitCast")
def bit_cast(node: Node) -> Tensor:
    x, target = node.x, dtype_of(node["to"])
    require(target.itemsize == x.dtype.itemsize, f"{x.dtype} and {target} differ in size")
    if np.dtype(bool) in (x.dtype, target):
        return x.cast(target)
    return x.holding(node.draft.add("litert.BITCAST", x.operand, type=operand_type_of(target)))
