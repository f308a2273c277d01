"""The HAL: its vocabulary, models, the driver contract and the runtime."""

import importlib
from typing import TYPE_CHECKING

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
from hal.interpreter import Configurable, interpret
from hal.model import Blocks, Graph, Model, ModelBuilder, Operand, Operation, random_inputs
from hal.operations import (
    Arguments,
    Declaration,
    ExtensionType,
    OperationKind,
    Rules,
    Weights,
    declaration_of,
    operation,
)

if TYPE_CHECKING:
    from hal.runtime.execution import Compilation, Execution
    from hal.runtime.machine.failures import Fallback
    from hal.runtime.planning import (
        Executor,
        Explanation,
        FallbackMode,
        Opportunity,
        Options,
        PlacementPolicy,
        PlacementProblem,
        Plan,
        Recovery,
        Step,
    )
    from hal.runtime.results import Attempt, ProfileEvent, Result, write_trace
    from hal.runtime.runtime import Runtime
else:

    def __getattr__(name: str) -> object:
        """The runtime is imported on first use, as a model or a driver needs none of it."""
        if name in __all__ or name == "runtime":
            for part in ("runtime", "execution", "machine.failures", "planning", "results"):
                module = importlib.import_module(f"hal.runtime.{part}")
                globals().update({key: vars(module)[key] for key in vars(module).keys() & __all__})
        if name not in globals():
            raise AttributeError(f"module 'hal' has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "Arguments",
    "Arithmetic",
    "Attempt",
    "BadInput",
    "BadState",
    "Blocks",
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
    "Executor",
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
