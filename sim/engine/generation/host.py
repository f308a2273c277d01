"""A decoder's two compilations, and the true cost of any of their steps in a pass of any size."""

from __future__ import annotations

import functools
from dataclasses import replace

from drivers.simulated.chips import warn_of_free_decoding
from drivers.simulated.hardware import KeyedDraws, Program
from hal import Estimate, Executor, Model, Step, Work
from hal.formats.decoders import Blend, Pass, prefill_chunks
from hal.runtime.machine import Machine
from hal.runtime.planning import permute_operation
from sim.engine.host import Setting, VirtualHost
from sim.engine.jobs import Job, Task


class DecoderHost(VirtualHost):
    """Each graph is planned at the largest size that it will have. `machine` is decoding's."""

    prefill_machine: Machine

    def __init__(self, setting: Setting, name: str) -> None:
        super().__init__(setting, name)
        self.decoder, self.generate, _ = setting.study.generations[name]
        prompt, _, context, chunk = self.generate.largest
        largest = Pass(next(prefill_chunks(prompt, chunk, context)).tokens, context or prompt)
        # A graph can hold only so many tokens. Longer passes are costed by extending the line.
        most_tokens = max(each.tokens for each in largest.blend(self.decoder))
        self._prefill_model = self.decoder.model(min(largest.tokens, most_tokens), largest.context)
        self._prompt_draws = KeyedDraws(setting.seed, "prompt", name)
        self._token_draws = KeyedDraws(setting.seed, "tokens", name)
        self.task_in = functools.lru_cache(maxsize=1 << 14)(self._task_in)
        self.cache_readers = functools.cache(self._cache_readers)
        self._estimate = functools.cache(self._estimate_at)

    @property
    def latency_ns(self) -> int | None:
        if self.machine is None:
            return None
        usual = self.generate.usual
        prefill, decode = usual.prefill(self.decoder), usual.decoding(self.decoder)
        first_ns = sum(self._times(step, prefill)[0] for step in self.prefill_machine.plan.steps)
        token_ns = sum(self._times(step, decode)[0] for step in self.machine.plan.steps)
        return round(first_ns + (usual.tokens - 1) * token_ns)

    def compile(self, *, scheduled: bool) -> None:
        """A decoder is a chain, and its cache cannot move to where a scheduler might send it."""
        options = replace(self._study.options_of(self._name), executor=Executor.SEQUENTIAL)
        devices = self.generate.prefill_on
        own = replace(options, devices=devices, custom=None) if devices else options
        if machine := self._machine(self._prefill_model, own, scheduled=False):
            self.prefill_machine = machine
            model = self._study.models[self._name].model
            self.machine = self._machine(model, options, scheduled=False)
        for name in dict.fromkeys(step.device for step in self.plan.steps) if self.plan else ():
            warn_of_free_decoding(name, self._stations[name].driver.device)

    def lengths_of(self, job: Job) -> tuple[int, int]:
        """The tokens of a request's prompt, and of its answer."""
        return (
            self.generate.prompt.of(job.index, self._prompt_draws.uniform(job.key)),
            self.generate.tokens.of(job.index, self._token_draws.uniform(job.key)),
        )

    def can_prefill(self, step: Step) -> bool:
        """Whether the device of a step of decoding would take it with many tokens at once."""
        work = _work_like(step, self._prefill_model)
        return not any(self._stations[step.device].driver.device.supports.refusals(work))

    def _cache_readers(self, step: Step) -> frozenset[int]:
        return self.decoder.cache_readers.intersection(step.operations)

    def _task_in(self, step: Step, size: Pass) -> Task:
        own_ns, memory_ns, transfer_ns = self._times(step, size.blend(self.decoder))
        factor = self._judged(step).factor
        return replace(
            self.tasks[step],
            nominal_ns=round(own_ns),
            memory_ns=memory_ns,
            transfer_ns=transfer_ns,
            believed_ns=round(max(own_ns, memory_ns) * factor),
            plain_up_to_ns=-1,  # The short cut would not count its energy.
            steady=False,
        )

    def _times(self, step: Step, blend: Blend) -> tuple[float, float, float]:
        own_ns = memory_ns = transfer_ns = 0.0
        for size, weight in blend.items():
            estimate = self._estimate(step, size)
            own_ns += weight * estimate.own_ns
            memory_ns += weight * estimate.memory_ns
            transfer_ns += weight * estimate.transfer_ns
        return max(own_ns, 0), max(memory_ns, 0), max(transfer_ns, 0)

    def _estimate_at(self, step: Step, size: Pass) -> Estimate:
        work = _work_like(step, size.model(self.decoder))
        return (self._judged(step).true_estimate(work) if work.operations else None) or Estimate()

    def _program(self, step: Step) -> Program:
        """The graph holds a pass's cache and no idle experts, so it gives only the step's share."""
        program = super()._program(step)
        own_bytes = sum(self._matrix_bytes[index] for index in step.operations)
        share = own_bytes / sum(self._matrix_bytes)
        return replace(program, weight_bytes=round(share * self.decoder.weight_bytes))

    @functools.cached_property
    def _matrix_bytes(self) -> list[int]:
        """Each operation's weights."""
        return [
            sum(o.packed_nbytes for o in op.inputs if o.is_constant and len(o.shape or ()) > 1)
            * (op.index not in self.decoder.cache_readers)
            for op in self.decoder.model(1, 1).operations
        ]


def _work_like(step: Step, model: Model) -> Work:
    """The step's work in a pass of another size, which may lack the head."""
    indices = [index for index in step.operations if index < len(model.operations)]
    inputs, outputs = model.boundary(indices)
    layouts = {op.inputs[0].index: op.args.layout for op in step.permutes}
    permutes = [permute_operation(o, layouts[o.index]) for o in inputs if o.index in layouts]
    operations = [*permutes, *(model.operations[index] for index in indices)]
    return Work(operations, inputs, outputs, step.work.relaxed)
