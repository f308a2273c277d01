"""The HAL: its vocabulary, models, the driver contract and the runtime."""

from hal.builder import ModelBuilder
from hal.clock import VirtualClock
from hal.driver import (
    Capabilities,
    Driver,
    Estimate,
    ExecuteOptions,
    Performance,
    PreparedModel,
    PrepareOptions,
    Support,
    Supported,
    Unsupported,
    Work,
)
from hal.enums import (
    Arithmetic,
    DeviceStatus,
    DeviceType,
    ErrorStatus,
    ExecutionPreference,
    FeatureLevel,
    FusedActivation,
    FusedActivationFunc,
    Layout,
    OperandLifeTime,
    OperandType,
    OperationType,
    PaddingCode,
    Priority,
    ResultCode,
)
from hal.errors import (
    BadInput,
    BadState,
    DeadObject,
    DeviceError,
    DeviceUnavailable,
    HalError,
    HalWarning,
    InvalidModel,
    LoopTimeout,
    MissedDeadline,
)
from hal.formats.model_files import read_model, write_model
from hal.graph import Operation
from hal.inputs import random_inputs
from hal.interpreter import Configurable, interpret
from hal.model import Model
from hal.operand import Operand
from hal.operations.rules import Rules
from hal.operations.table import ExtensionType, declaration_of, operation

__all__ = [
    "Arithmetic",
    "BadInput",
    "BadState",
    "Capabilities",
    "Configurable",
    "DeadObject",
    "DeviceError",
    "DeviceStatus",
    "DeviceType",
    "DeviceUnavailable",
    "Driver",
    "ErrorStatus",
    "Estimate",
    "ExecuteOptions",
    "ExecutionPreference",
    "ExtensionType",
    "FeatureLevel",
    "FusedActivation",
    "FusedActivationFunc",
    "HalError",
    "HalWarning",
    "InvalidModel",
    "Layout",
    "LoopTimeout",
    "MissedDeadline",
    "Model",
    "ModelBuilder",
    "Operand",
    "OperandLifeTime",
    "OperandType",
    "Operation",
    "OperationType",
    "PaddingCode",
    "Performance",
    "PrepareOptions",
    "PreparedModel",
    "Priority",
    "ResultCode",
    "Rules",
    "Support",
    "Supported",
    "Unsupported",
    "VirtualClock",
    "Work",
    "declaration_of",
    "interpret",
    "operation",
    "random_inputs",
    "read_model",
    "write_model",
]
