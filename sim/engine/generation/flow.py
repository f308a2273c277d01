"""A generating stream's requests: one pass after another, and prefilling again after a loss."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from hal import Fallback, Step
from hal.formats.decoders import Pass, prefill_chunks
from hal.runtime.machine import DeviceState, Machine, RecurringRequest, Trial
from sim.engine.flow import Flow
from sim.engine.generation.cache import Cache, Handover
from sim.engine.generation.host import DecoderHost
from sim.engine.jobs import Job
from sim.scenario import limits

_KEYS_A_PASS = 1 << 25
"""More than any run has requests, so that each pass has luck of its own."""


@dataclass
class _Answer:
    """How far one request has got."""

    request: RecurringRequest
    """That of the prefill, and from the first token on that of decoding."""
    key: int
    prompt: int
    wanted: int
    cache: Cache
    passes: list[Pass]
    """Those that lead to the next token, the one in hand last."""
    is_cached: bool = False
    """Whether the pass in hand needs what earlier ones left."""
    is_refilling: bool = False
    handover: Handover | None = None
    """That of the step in hand, which a retry begins with again."""
    tokens: int = 0
    last_token_ns: int = 0
    lost_caches: int = 0
    kept_ns: tuple[int, int, int] = (0, 0, 0)
    """The job's service, overhead and bandwidth at the last token, which no loss makes vain."""
    overhead_before_ns: int = 0
    """The job's, when the step in hand was sent."""
    steps: dict[Step, None] = field(default_factory=dict)
    fallbacks: tuple[Fallback, ...] = ()
    """Those of the prefill, once it is over."""


class GeneratingFlow(Flow):
    host: DecoderHost

    _COLUMNS = (
        *("prompt_tokens", "tokens", "first_token_ns", "longest_gap_ns"),
        *("lost_caches", "energy_nj"),
    )

    @cached_property
    def _answers(self) -> dict[Job, _Answer]:
        return {}

    @cached_property
    def operations_run(self) -> Counter[str]:
        """By device. A route has each of its steps once, however many passes ran it."""
        return Counter()

    def granted(self, job: Job, device: DeviceState) -> str:
        if handover := self._answers[job].handover:
            handover.begin()
            if handover.is_refused:
                job.task = replace(job.task, nominal_ns=0, memory_ns=0, transfer_ns=0)
        return super().granted(job, device)

    def succeeded(self, job: Job, worked_ns: int, now_ns: int) -> None:
        job.service_ns += worked_ns
        answer, task = self._answers[job], job.task
        if handover := answer.handover:
            start_ns = now_ns - worked_ns
            copied_ns = round(worked_ns * handover.copying_ns / (task.nominal_ns or 1))
            if handover.is_cut(start_ns, start_ns + copied_ns):
                self._prefill_again(job, answer, now_ns)
                return
            answer.handover = None
        if job.arrival_ns >= self.counts_from_ns:
            self.operations_run[job.step.device] += len(job.step.operations)
        answer.steps[job.step] = None
        stepping_ns = worked_ns - (job.overhead_ns - answer.overhead_before_ns)
        job.overhead_ns += round(stepping_ns * min(task.transfer_ns / (task.nominal_ns or 1), 1))
        self._carry_out(job.request.succeeded(job), now_ns)

    def alternatives(self, job: Job, now_ns: int) -> list[Trial]:
        return []

    def _start(self, job: Job, machine: Machine) -> Sequence[Job]:
        decoder, generate = self.host.decoder, self.host.generate
        prompt, wanted = self.host.lengths_of(job)
        size_bytes = decoder.cache_bytes(generate.context or prompt + wanted - 1)
        cache = Cache(self._stations, size_bytes, len(decoder.cache_readers))
        job.request = request = self.host.prefill_machine.recurring_request()
        passes = self._prefill(prompt, generate.chunk)
        self._answers[job] = _Answer(request, job.key, prompt, wanted, cache, passes)
        return request.start(job)

    def _carry_out(self, jobs: Sequence[Job], now_ns: int) -> None:
        (job,) = jobs
        if job.command == "queue":
            self._queue(job, self._answers[job], now_ns)
        elif job.command == "done" and not (job.request.error or job.request.dropped_because):
            self._after_pass(job, self._answers[job], now_ns)
        else:
            super()._carry_out(jobs, now_ns)

    def _resume(self, job: Job, jobs: Sequence[Job], now_ns: int) -> None:
        """Starting over costs the cache and not the tokens given, and `_queue` sees to that."""
        self._carry_out(jobs, now_ns)

    def _queue(self, job: Job, answer: _Answer, now_ns: int) -> None:
        step, cache, readers = job.step, answer.cache, self.host.cache_readers(job.step)
        is_cached = answer.is_cached or bool(job.request.steps)
        if is_cached and not self._can_reach_cache(job, answer, readers):
            self._prefill_again(job, answer, now_ns)
            return
        if not is_cached and (cache.is_lost or cache.strangers(step, readers)):
            cache.release()
            _waste_since_last_token(job, answer)
        if error := cache.settle(step, readers):
            answer.handover = None
            self.failed(job, error, now_ns)
            return
        is_prefill = answer.is_refilling or not answer.tokens
        job.activity = "prefill" if is_prefill else "decode"
        job.task = task = self.host.task_in(step, answer.passes[-1])
        if answer.handover:
            copying_ns = answer.handover.copying_ns
            nominal_ns, transfer_ns = task.nominal_ns + copying_ns, task.transfer_ns + copying_ns
            job.task = replace(task, nominal_ns=round(nominal_ns), transfer_ns=transfer_ns)
        answer.overhead_before_ns = job.overhead_ns
        if self._dispatcher and not job.retries:
            self._dispatcher.offer(job, now_ns)
        else:
            task.station.submit(job, now_ns)

    def _can_reach_cache(self, job: Job, answer: _Answer, readers: frozenset[int]) -> bool:
        """Only a prefill hands a cache to another device. This notes the answer's `handover`."""
        step = job.step
        if answer.cache.is_lost or (answer.handover and answer.handover.step is not step):
            return False
        if not (strangers := answer.cache.strangers(step, readers)):
            return True
        failed = {fallback.source for fallback in job.request.fallbacks}
        if answer.tokens != 1 or answer.is_refilling or failed & strangers:
            return False
        decoder, context = self.host.decoder, self.host.generate.context
        whole = decoder.cache_bytes(context or answer.prompt + answer.wanted - 1)
        filled = decoder.cache_bytes(answer.prompt) / whole
        answer.handover = answer.cache.handover(step, readers, filled)
        return answer.handover is not None

    def _prefill_again(self, job: Job, answer: _Answer, now_ns: int) -> None:
        answer.lost_caches += 1
        answer.handover = None
        if answer.lost_caches > limits.MAX_LOST_CACHES:
            self.drop(job, f"its cache was lost over {limits.MAX_LOST_CACHES} times", now_ns)
            return
        answer.cache.release()
        _waste_since_last_token(job, answer)
        chunk = self.host.generate.chunk if self.host.can_prefill(job.step) else 1
        answer.passes = self._prefill(answer.prompt + answer.tokens, chunk)
        answer.is_cached, answer.is_refilling = False, answer.tokens > 0
        self._carry_out(answer.request.again(job), now_ns)

    def _after_pass(self, job: Job, answer: _Answer, now_ns: int) -> None:
        answer.passes.pop()
        answer.is_cached = True
        job.key += _KEYS_A_PASS
        if answer.passes:
            self._carry_out(answer.request.again(job), now_ns)
            return
        self._give_token(job, answer, now_ns)
        if answer.tokens == answer.wanted:
            self._end(job, now_ns)
            return
        answer.passes = [Pass(1, self.host.generate.context or answer.prompt + answer.tokens)]
        if answer.tokens > 1:
            self._carry_out(answer.request.again(job), now_ns)
            return
        assert self.host.machine
        answer.fallbacks = answer.request.fallbacks
        job.request = answer.request = self.host.machine.recurring_request()
        self._carry_out(answer.request.start(job), now_ns)

    def _give_token(self, job: Job, answer: _Answer, now_ns: int) -> None:
        columns, index = self.log.optional, job.index
        if answer.tokens:
            gaps_ns = columns["longest_gap_ns"]
            gaps_ns[index] = max(gaps_ns[index], now_ns - answer.last_token_ns)
        else:
            columns["first_token_ns"][index] = now_ns - job.arrival_ns
        if answer.is_refilling:
            _waste_since_last_token(job, answer)
        answer.tokens, answer.last_token_ns, answer.is_refilling = answer.tokens + 1, now_ns, False
        answer.kept_ns = (job.service_ns, job.overhead_ns, job.bandwidth_ns)

    def _end(self, job: Job, now_ns: int) -> None:
        answer, columns = self._answers.pop(job), self.log.optional
        answer.cache.release()
        columns["prompt_tokens"][job.index] = answer.prompt
        columns["tokens"][job.index] = answer.tokens
        columns["lost_caches"][job.index] = answer.lost_caches
        columns["energy_nj"][job.index] = round(job.energy_nj)
        job.key = answer.key
        job.request.steps = list(answer.steps)
        job.request.fallbacks = answer.fallbacks + job.request.fallbacks
        super()._end(job, now_ns)

    def _is_unbegun(self, job: Job) -> bool:
        return super()._is_unbegun(job) and not self._answers[job].steps

    def _prefill(self, tokens: int, chunk: int | None) -> list[Pass]:
        context = self.host.generate.context
        return list(prefill_chunks(min(tokens, context or tokens), chunk, context))[::-1]


def _waste_since_last_token(job: Job, answer: _Answer) -> None:
    service_ns, _, bandwidth_ns = answer.kept_ns
    job.wasted_ns += job.service_ns - service_ns + job.bandwidth_ns - bandwidth_ns
    job.service_ns, job.overhead_ns, job.bandwidth_ns = answer.kept_ns
