"""The nodes that a host has given to a device as one. The host, not the runtime, has the rules."""

import time
from collections.abc import Collection, Sequence

import numpy as np

from drivers.simulated.chips import overflow_warning
from drivers.simulated.driver import SimulatedDriver
from hal import (
    BadInput,
    DeadObject,
    ExecuteOptions,
    FallbackMode,
    HalError,
    Model,
    Operation,
    Options,
    PrepareOptions,
    Result,
    Support,
    Supported,
    Unsupported,
    UnsupportedOperation,
)
from hal.enums import CPU
from hal.model import Array, format_shape
from hal.runtime.device import GuardedDriver
from hal.runtime.execution import PreparedSteps, Tensors
from hal.runtime.planning import Planner, Step
from hal.runtime.results import Attempt
from nnhal.hosts.accelerator import Accelerator


class Partition:
    def __init__(self, accelerator: Accelerator, model: Model, chores: Collection[int]) -> None:
        """Prepare it. `chores` are operations that the CPU does if the device will not."""
        self.accelerator = accelerator
        self.model = accelerator.as_given(model)
        self._session = session = accelerator.session
        self._offer = accelerator.latest_offer

        answers = accelerator.answers(model)
        devices = {accelerator.name: _Committed(accelerator.driver, answers)}
        for op, answer in zip(model.operations, answers, strict=True):
            if isinstance(answer, Unsupported):
                if op.index not in chores:
                    raise UnsupportedOperation(answer.reason, where=op)
                devices[CPU] = _Committed(session.drivers[CPU], [Supported()] * len(answers))
        options = Options(devices=list(devices), fallback=FallbackMode.NONE)
        self._steps = Planner(self.model, devices, options, predicts=False).plan.steps
        self._prepared = PreparedSteps(self.model, devices, options)

        spent_ns: list[int] = []
        for step in self._steps:
            self._prepared.prepare(step, PrepareOptions(report_time=spent_ns.append))
        session.journal.write("compilation", took_ns=sum(spent_ns))
        self._restarts = accelerator.driver.restarts()
        self._may_overflow = self.model.relaxed and accelerator.driver.device.compute.float16

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        if self.accelerator.driver.restarts() != self._restarts:
            raise DeadObject("the prepared model was lost when the driver crashed")
        for operand, given in zip(self.model.inputs, inputs, strict=True):
            if operand.shape != given.shape and not operand.accepts_shape(given.shape):
                shapes = f"{format_shape(given.shape)}, not {format_shape(operand.shape)}"
                raise BadInput(f"has shape {shapes}", where=f"`{operand.name}`")
        self._session.journal.turn(self.accelerator.name, self._offer)
        tensors = Tensors(self.model, inputs)
        for step in self._steps:
            self._take(step, tensors)
        # An output can be a view of an input, whose buffer the host may use for another output.
        outputs = [
            output.copy() if any(np.may_share_memory(output, x) for x in inputs) else output
            for output in tensors.outputs()
        ]
        if self._may_overflow and not all(np.isfinite(output).all() for output in outputs):
            self._may_overflow = False
            self._session.journal.warning(overflow_warning(self.accelerator.name))
        return outputs

    def _take(self, step: Step, tensors: Tensors) -> None:
        session = self._session
        start_ns, wall_start_ns = session.clock.now_ns, time.perf_counter_ns()
        spent_ns: list[int] = []
        operations_wall_ns: dict[int | Operation, int] = {}

        def account(error: HalError | None) -> None:
            took_ns = sum(spent_ns)
            session.clock.advance_to(start_ns + took_ns)
            session.journal.step(step.device, took_ns, failed=error is not None)
            if session.is_traced:
                attempt = Attempt(
                    step=step,
                    backoff_ns=0,
                    start_ns=start_ns,
                    prepare_ns=0,
                    execute_ns=took_ns,
                    wall_ns=time.perf_counter_ns() - wall_start_ns,
                    error=error,
                    operations_wall_ns=operations_wall_ns,
                )
                session.trace(_result_of(attempt))
            session.pace(took_ns, wall_start_ns)

        options = ExecuteOptions(report_time=spent_ns.append)
        try:
            tensors.values |= self._prepared.execute(step, tensors, options, operations_wall_ns)
        except HalError as error:
            account(error)
            raise
        account(None)


def _result_of(attempt: Attempt) -> Result:
    return Result(
        outputs=[],
        steps=(attempt.step,),
        fallbacks=(),
        attempts=(attempt,),
        start_ns=attempt.start_ns,
        constructed=(),
    )


class _Committed(GuardedDriver):
    """A device that has already answered the host, and is not asked again."""

    def __init__(self, driver: SimulatedDriver, answers: Sequence[Support]) -> None:
        super().__init__(driver)
        self._given = answers

    def support(self, model: Model) -> list[Support]:
        return list(self._given)
