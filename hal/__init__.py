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
    DeviceBusy,
    DeviceError,
    DeviceUnavailable,
    HalError,
    HalWarning,
    Hung,
    InvalidModel,
    LoopTimeout,
    MissedDeadline,
    OutputInsufficientSize,
    UnsupportedOperation,
)
from hal.formats.model_files import read_model, write_model
from hal.graph import Graph, Operation
from hal.inputs import random_inputs
from hal.interpreter import Configurable, interpret
from hal.model import Model
from hal.operand import Operand
from hal.operations.checking import Arguments
from hal.operations.parameters import Weights
from hal.operations.rules import Rules
from hal.operations.table import (
    Declaration,
    ExtensionType,
    OperationKind,
    declaration_of,
    operation,
)
from hal.runtime.compilation import Compilation
from hal.runtime.execution import Execution
from hal.runtime.explain import Explanation, Opportunity
from hal.runtime.failures import Fallback
from hal.runtime.options import FallbackMode, Options, Recovery
from hal.runtime.placement import PlacementPolicy, PlacementProblem
from hal.runtime.plan import Plan, Step
from hal.runtime.profiling import ProfileEvent
from hal.runtime.result import Attempt, Result
from hal.runtime.runtime import Runtime
from hal.runtime.tracing import write_trace

__all__ = [
    "Arguments",
    "Arithmetic",
    "Attempt",
    "BadInput",
    "BadState",
    "Capabilities",
    "Compilation",
    "Configurable",
    "DeadObject",
    "Declaration",
    "DeviceBusy",
    "DeviceError",
    "DeviceStatus",
    "DeviceType",
    "DeviceUnavailable",
    "Driver",
    "ErrorStatus",
    "Estimate",
    "ExecuteOptions",
    "Execution",
    "ExecutionPreference",
    "Explanation",
    "ExtensionType",
    "Fallback",
    "FallbackMode",
    "FeatureLevel",
    "FusedActivation",
    "FusedActivationFunc",
    "Graph",
    "HalError",
    "HalWarning",
    "Hung",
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
    "OperationKind",
    "OperationType",
    "Opportunity",
    "Options",
    "OutputInsufficientSize",
    "PaddingCode",
    "Performance",
    "PlacementPolicy",
    "PlacementProblem",
    "Plan",
    "PrepareOptions",
    "PreparedModel",
    "Priority",
    "ProfileEvent",
    "Recovery",
    "Result",
    "ResultCode",
    "Rules",
    "Runtime",
    "Step",
    "Support",
    "Supported",
    "Unsupported",
    "UnsupportedOperation",
    "VirtualClock",
    "Weights",
    "Work",
    "declaration_of",
    "interpret",
    "operation",
    "random_inputs",
    "read_model",
    "write_model",
    "write_trace",
]
