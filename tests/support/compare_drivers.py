"""Drivers for `compare`: wrong in ways that single layers do not show, or right in other ways."""

import numpy as np

from drivers import CpuDriver
from drivers.kit.cases.real_numbers import true_results
from tests.support.kit_drivers import Function


def noise(x):
    generator = np.random.default_rng(5)
    if x.dtype.kind == "f":
        return generator.uniform(x.min(), x.max(), x.shape).astype(x.dtype)
    return np.frombuffer(generator.bytes(x.nbytes), x.dtype).reshape(x.shape)


def shifted(x):
    return np.roll(x, 1)


SPOILERS = {"noise": noise, "zeros": np.zeros_like, "shifted": shifted}


class Spoiling(CpuDriver):
    """Gives `spoil(output)` for each output of the models for which `when(model)` holds."""

    def __init__(self, spoil, when=lambda model: True):
        super().__init__()
        self._spoil, self._when = spoil, when

    def prepare_with(self, model, options):
        prepared = super().prepare_with(model, options)
        if not self._when(model):
            return prepared
        return Function(lambda inputs: list(map(self._spoil, prepared.execute(inputs))))


def is_whole(model):
    """Tells `model` from its parts, and from itself with its steps shown."""
    counts = len(model.operations), len(model.main.outputs)
    return lambda other: (len(other.operations), len(other.outputs)) == counts


class Stale(CpuDriver):
    """A graph's outputs are those of the execution before."""

    def prepare_with(self, model, options):
        prepared, history = super().prepare_with(model, options), []

        def run(inputs):
            history.append(prepared.execute(inputs))
            return history[-2 if len(history) > 1 and len(model.operations) > 2 else -1]

        return Function(run)


class FusesEverything(CpuDriver):
    """Rounds nothing between operations, and cannot show the tensors there."""

    def prepare_with(self, model, options):
        if any(model.main.consumers[o.index] for o in model.outputs) and len(model.outputs) > 6:
            raise RuntimeError("too many outputs")
        return Function(lambda inputs: true_results(model, inputs))
