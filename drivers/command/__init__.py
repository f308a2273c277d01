"""A driver that is described in YAML: programs that compile a model file and run it on tensors."""

from drivers.command.driver import JOB_VARIABLE, CommandDriver
from drivers.command.spec import COMMAND_KEY, CommandFile
from drivers.command.tensors import NoOutput, RunFailed, read_outputs, write_inputs

__all__ = [
    "COMMAND_KEY",
    "JOB_VARIABLE",
    "CommandDriver",
    "CommandFile",
    "NoOutput",
    "RunFailed",
    "read_outputs",
    "write_inputs",
]
