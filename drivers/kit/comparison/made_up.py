"""Inputs for when the user has none, or has some that show too little."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from drivers.kit.cases import (
    Case,
    Recording,
    absolute_error,
    is_rounded,
    only_moves,
    strict_tolerance,
    tolerance_for_values,
)
from hal import HalError, Model, Operand, OperationType, random_inputs
from hal.model import Array, Shape

Inputs = Sequence[Array | None]

_PATCH_SIDES = (1, 3, 9, 27, 81)
_MAX_CHANNELS = 4
_MIN_TEXTURED = 64
_COMPANIONS_TRIED = 6
_FIRST_COMPANION_SEED = 1 << 20
_PROBE_GAINS = (1, 30)
_KEEPING_INDICES = (
    *(OperationType.CAST, OperationType.MINIMUM, OperationType.MAXIMUM),
    OperationType.SELECT,  # ONNX's Gather becomes one, for indices that count from the end.
)


def made_up_inputs(model: Model, seed: int) -> list[Array]:
    """Seeded inputs, with more to them than the noise to which a network has one answer."""
    generator = np.random.default_rng(seed)
    inputs = random_inputs(model, seed)
    for position, (operand, noise) in enumerate(zip(model.inputs, inputs, strict=True)):
        if rows := _rows_looked_up(model, operand):
            inputs[position] = np.asarray(generator.integers(0, rows, noise.shape), noise.dtype)
        elif is_rounded(operand) and noise.size >= _MIN_TEXTURED:
            values = _texture(noise.shape, generator)
            if operand.is_quantized:
                bounds = np.iinfo(noise.dtype)
                values = np.rint(np.interp(values, (-1, 1), (bounds.min, bounds.max)))
            inputs[position] = values.astype(noise.dtype)
    return inputs


def _texture(shape: Shape, generator: np.random.Generator) -> Array:
    """Values between -1 and 1, in patches of every size."""
    total = np.zeros(shape)
    for side in _PATCH_SIDES:
        places = [np.arange(size) // (side if size > _MAX_CHANNELS else 1) for size in shape]
        patches = generator.normal(size=[place[-1] + 1 for place in places])
        total += patches[np.ix_(*places)] * generator.uniform(0.3, 1)
    return np.asarray(np.tanh(0.7 * (total - total.mean() / 2) / total.std()))


def _rows_looked_up(model: Model, operand: Operand) -> int:
    """For the indices into tables, such as tokens, the rows of the shortest table."""
    if is_rounded(operand) or operand.dtype.itemsize < 4:
        return 0
    rows = []
    for op in (model.operations[index] for index in model.main.consumers[operand.index]):
        is_lookup = op.type.name.endswith(("GATHER", "EMBEDDING_LOOKUP"))
        if is_lookup and op.args.indices is operand:
            rows.append(op.args.x.nominal_shape[getattr(op.args, "axis", 0)])
        elif only_moves(op) or op.base_type in _KEEPING_INDICES:
            rows.append(_rows_looked_up(model, op.output))
    return min(filter(None, rows), default=0)


def companion_of(first: Recording, states: int) -> Recording | None:
    """A further execution whose outputs differ from the first's, if any do, and in the next state.

    It shows whether the outputs depend on the inputs, and whether a driver gives stale ones.
    """
    model, companion = first.model, None
    given = [first.tensors.get(operand.index) for operand in model.inputs]
    count = len(given) - states
    state = [first.tensors[o.index] for o in model.outputs[len(model.outputs) - states :]]
    for seed in range(_FIRST_COMPANION_SEED, _FIRST_COMPANION_SEED + _COMPANIONS_TRIED):
        inputs = _renewed(model, given, made_up_inputs(model, seed))[:count] + state
        with suppress(HalError):
            candidate = Recording(model, inputs, real_data=True)
            # Values that the model was never meant for may take it where no driver need follow.
            if _is_finite(candidate) or not _is_finite(first):
                companion = candidate
        outputs = model.outputs[: len(model.outputs) - states]
        if companion and any(differs(operand, first, companion) for operand in outputs):
            break
    return companion


def _renewed(model: Model, given: Inputs, new: Inputs) -> list[Array | None]:
    """The `new` values, but for integers that may be sizes or positions, which stay as `given`."""
    return [
        other
        if value is not None
        and (is_rounded(o) or o.dtype.itemsize == 1 or _rows_looked_up(model, o))
        else value
        for o, value, other in zip(model.inputs, given, new, strict=True)
    ]


def _is_finite(recording: Recording) -> bool:
    return all(np.isfinite(x).all() for x in recording.tensors.values() if x.dtype.kind == "f")


def differs(operand: Operand, one: Recording, other: Recording) -> bool:
    """Whether a tensor of one execution would be wrong for the other."""
    ours, theirs = one.tensors[operand.index], other.tensors[operand.index]
    if ours.shape != theirs.shape:
        return True
    tolerance = strict_tolerance(one.model, operand)
    if operand.dtype.kind == "f":
        tolerance = tolerance_for_values(one.model, operand, ours)
    return bool((absolute_error(ours, theirs) > tolerance.allowance(ours)).any())


def is_flat(cases: Sequence[Case]) -> bool:
    """Whether one number for each output would pass all these cases of one model."""
    for alike in zip(*(case.outputs for case in cases), strict=True):
        values = [e.value for e in alike if e and e.value is not None and e.value.size]
        extremes = (each.reduce(value, None) for value in values for each in (np.fmin, np.fmax))
        ends = [float(end) for end in extremes if not np.isnan(end)]
        if ends and max(ends) - min(ends) > min(e.tolerance.atol for e in alike if e):
            return False
    return True


def probes_for(case: Case) -> Iterator[Case]:
    """The case's model on noise of every size, for when the real data leaves its results flat."""
    if not all(operand.is_sized for operand in case.model.inputs):
        return
    for gain in _PROBE_GAINS:
        noise = [x * gain if x.dtype.kind == "f" else x for x in random_inputs(case.model, gain)]
        with suppress(HalError):
            inputs = _renewed(case.model, case.inputs, list(map(np.asarray, noise)))
            recording = Recording(case.model, inputs, real_data=True)
            if _is_finite(recording):
                yield recording.whole(case.name)
