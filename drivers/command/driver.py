"""The driver that a file's commands make."""

from __future__ import annotations

import os
import tempfile
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from drivers.command.compiling import COMPILED, Compiler
from drivers.command.spec import CommandFile
from drivers.command.tensors import NoOutput, read_outputs, write_inputs
from drivers.command.toolbox import Toolbox, end_of
from drivers.command.words import Values
from drivers.handover import (
    ModelDeclined,
    alone,
    as_file,
    has_loop,
    support_by_trying,
)
from hal import (
    BadInput,
    DeviceError,
    DeviceUnavailable,
    Driver,
    ExecuteOptions,
    HalError,
    Model,
    Operation,
    PreparedModel,
    Support,
    Work,
    random_inputs,
)
from hal.io.document import Document
from hal.model import Array, PartialShape

JOB_VARIABLE = "NNHAL_JOB"
"""Tells a driver which of several jobs it works for, counted from 0."""

_NO_LOOPS = "a tool cannot be made to end a loop when its time runs out"


class CommandDriver(Driver):
    """Made by `load_driver`. Its tools are processes of their own, so it needs no isolating."""

    def __init__(self, document: Document) -> None:
        if os.name != "posix":
            raise BadInput("only Linux and macOS can run a command driver")
        settings = document.validate(CommandFile)
        self.name = settings.name or (document.file.stem if document.file else "command")
        for key in ("type", "version", "runtime", "feature_level", "layout"):
            if (value := getattr(settings, key)) is not None:
                setattr(self, key, value)
        self._supports = settings.supports
        tools = self._tools = settings.command
        job = os.environ.get(JOB_VARIABLE, "")
        self._toolbox = Toolbox(tools, document, int(job) if job.isdecimal() else 0)
        self._compiler = Compiler(tools, self._toolbox, self.version) if tools.compile else None
        self._turn = threading.Lock()
        self._failed: dict[bytes, DeviceError] = {}

    def fingerprint(self) -> str:
        """Changes with whatever could change a result. The boards and the time limits do not."""
        tools, toolbox = self._tools, self._toolbox
        rules = (tools.format, tools.tensors, tools.declined, self._supports, self.feature_level)
        return f"{toolbox.fingerprint('compile')} {toolbox.fingerprint('run')} {rules!r}"

    def supports(self, op: Operation) -> Support:
        return self.supported_operations(alone(op))[0]

    def supported_operations(self, model: Model) -> list[Support]:
        """The kit asks about thousands of single operations, so those are never compiled to ask.

        A graph is, if a tool can decline: that shows which of its operations have to go elsewhere.
        """
        by_rule = dict(self._supports.refusals(Work.of(model)))
        known = [_NO_LOOPS if has_loop(op) else by_rule.get(op) for op in model.operations]
        asks_tools = len(model.operations) > 1 and bool(self._tools.declined)
        return support_by_trying(model, self._try if asks_tools else self._file_of, known)

    def prepare(self, model: Model) -> PreparedModel:
        contents = self._file_of(model)
        if error := self._failed.pop(contents, None):
            raise error
        return _Prepared(self, model, contents)

    def close(self) -> None:
        if self._compiler:
            self._compiler.close()

    def _file_of(self, model: Model) -> bytes:
        return as_file(model, self._tools.format)

    def _try(self, model: Model) -> None:
        contents = self._file_of(model)
        try:
            prepared = _Prepared(self, model, contents)
        except (ModelDeclined, DeviceUnavailable):
            raise
        except DeviceError as error:
            # `prepare` comes next, and need not wait for the same hang again.
            self._failed = {contents: error}
            return
        if not self._compiler:
            prepared.execute(random_inputs(model))


class _Prepared(PreparedModel):
    def __init__(self, driver: CommandDriver, model: Model, contents: bytes) -> None:
        self._driver = driver
        self._model = model
        self._contents = contents
        self._compiled = driver._compiler.compiled(contents) if driver._compiler else None

    def execute(self, inputs: Sequence[Array | None]) -> list[Array]:
        return self.execute_with(inputs, ExecuteOptions())

    def execute_with(self, inputs: Sequence[Array | None], options: ExecuteOptions) -> list[Array]:
        tools, toolbox = self._driver._tools, self._driver._toolbox
        arrays = [value for value in inputs if value is not None]
        if len(arrays) != len(inputs):
            raise ModelDeclined("a file cannot stand for an input that is omitted")
        limit_ns = min(tools.run_timeout, options.watchdog_ns or tools.run_timeout)
        # A new folder for each execution, so that no output is ever left over from another.
        with self._driver._turn, tempfile.TemporaryDirectory(prefix="nnhal-") as name:
            folder = Path(name)
            (folder / tools.format.file_name).write_bytes(self._contents)
            write_inputs(folder, arrays)
            values = self._places(folder)
            printed = toolbox.run("run", values, limit_ns)
            try:
                outputs = read_outputs(folder, self._model.main.outputs, self._shapes(arrays))
            except NoOutput as error:
                toolbox.require_board()
                raise DeviceError(f"after `run` {error.message}{end_of(printed, values)}") from None
        if tools.time and options.report_time:
            if (took_ns := tools.time.found_in(printed)) is None:
                message = f"`run` printed nothing like `{tools.time.text}`"
                raise DeviceError(message + end_of(printed, values))
            options.report_time(took_ns)
        return outputs

    def _places(self, folder: Path) -> Values:
        tools, graph = self._driver._tools, self._model.main
        values: dict[str, str | list[str]] = {
            "folder": str(folder),
            "id": folder.name,
            "model": str(folder / tools.format.file_name),
        }
        if self._compiled:
            values["compiled"] = str(self._compiled / COMPILED)
            values["compiled_id"] = self._compiled.name
        for side, count in (("input", len(graph.inputs)), ("output", len(graph.outputs))):
            files = {f"{side}_{n}": f"{folder}/{side}_{n}.{tools.tensors}" for n in range(count)}
            values |= {**files, f"{side}s": list(files.values())}
        return values

    def _shapes(self, inputs: Sequence[Array]) -> list[PartialShape]:
        model = self._model
        with suppress(HalError):
            model = model.with_input_shapes([value.shape for value in inputs])
        return [operand.shape for operand in model.main.outputs]
