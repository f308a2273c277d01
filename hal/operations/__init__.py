"""The operation table and the machinery that declarations are written with."""

from hal.operations.checking import Arguments, check_operation, check_types
from hal.operations.costs import UNSTATED, VIEW, OperationClass, Sizes
from hal.operations.declared.opaque import PERMUTE, UNKNOWN_OPERATION
from hal.operations.parameters import (
    INT_TENSOR,
    EnumCodec,
    ExplicitPadding,
    Factors,
    HeightWidth,
    PairCodec,
    Role,
    Weights,
    as_tensor,
)
from hal.operations.rules import OutputRequest, Quantization, Rules
from hal.operations.signature import NO_DEFAULT, Parameter
from hal.operations.table import (
    TWIN_VENDOR,
    AnyOperationType,
    Declaration,
    ExtensionType,
    OperationKind,
    declaration_of,
    declarations,
    is_redefinition,
    operation,
    twin_of,
)

__all__ = [
    "INT_TENSOR",
    "NO_DEFAULT",
    "PERMUTE",
    "TWIN_VENDOR",
    "UNKNOWN_OPERATION",
    "UNSTATED",
    "VIEW",
    "AnyOperationType",
    "Arguments",
    "Declaration",
    "EnumCodec",
    "ExplicitPadding",
    "ExtensionType",
    "Factors",
    "HeightWidth",
    "OperationClass",
    "OperationKind",
    "OutputRequest",
    "PairCodec",
    "Parameter",
    "Quantization",
    "Role",
    "Rules",
    "Sizes",
    "Weights",
    "as_tensor",
    "check_operation",
    "check_types",
    "declaration_of",
    "declarations",
    "is_redefinition",
    "operation",
    "twin_of",
]
