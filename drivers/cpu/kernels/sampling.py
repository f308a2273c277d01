"""Hashing and sampling."""

import numpy as np

from drivers.cpu.registry import kernel
from hal import Arithmetic, BadInput, Operation, OperationType
from hal.interpreter import Run
from hal.model import Array
from hal.operations.declared.sampling import Projection


@kernel(OperationType.LSH_PROJECTION)
def lsh_projection(op: Operation, arithmetic: Arithmetic) -> Run:
    from farmhash import Fingerprint64

    args = op.args
    functions, width = args.seeds.dims
    weights = 1.0 if args.weights is None else args.weights.data.astype(np.float64)

    def is_positive(seed: bytes, rows: list[bytes]) -> bool:
        hashes = np.array([Fingerprint64(seed + row) for row in rows], np.uint64)
        return bool(np.sum(hashes.view(np.int64) * weights) > 0)

    def run(seeds: Array, x: Array) -> Array:
        rows = [np.asarray(row).tobytes() for row in x]
        keys = seeds.astype(np.float32).ravel()
        bits = np.array([is_positive(seed.tobytes(), rows) for seed in keys], np.int32)
        if args.projection == Projection.DENSE:
            return bits
        numbers = bits.reshape(functions, width) @ (1 << np.arange(width)[::-1])
        if args.projection == Projection.SPARSE:
            numbers += np.arange(functions) << width
        return np.asarray(numbers).astype(np.int32)

    return run


@kernel(OperationType.RANDOM_MULTINOMIAL)
def random_multinomial(op: Operation, arithmetic: Arithmetic) -> Run:
    def run(logits: Array, seeds: Array) -> Array:
        finite = np.isfinite(logits)
        if not finite.any(axis=1).all():
            raise BadInput("a row of `logits` has no finite value", where=op)
        logits = np.where(finite, logits.astype(np.float64), -np.inf)
        totals = np.exp(logits - logits.max(axis=1, keepdims=True)).cumsum(axis=1)
        generator = np.random.default_rng(seeds.astype(np.uint32))
        classes = np.empty(op.output.dims, np.int32)
        for row, total in zip(classes, totals, strict=True):
            row[:] = np.searchsorted(total, generator.random(len(row)) * total[-1], side="right")
        return classes

    return run
