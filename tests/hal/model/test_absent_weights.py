import numpy as np
import pytest

from drivers import CpuDriver, load_driver
from drivers.kit import compare
from hal import InvalidModel, ModelBuilder, Operand, OperandType, Runtime, Work, write_model

FLOAT32 = OperandType.TENSOR_FLOAT32


def dense(weights):
    units, depth = weights.shape
    b = ModelBuilder("dense")
    return b.build(b.fully_connected(b.input((1, depth)), weights, np.zeros(units, np.float32)))


def absent(*shape):
    return Operand(FLOAT32, shape, missing_file="dense.data")


def test_absent_weights_cost_what_present_ones_do():
    gpu = load_driver("gpu")
    present = dense(Operand(FLOAT32, value=np.ones((512, 256))))

    assert gpu.estimate(Work.of(dense(absent(512, 256)))) == gpu.estimate(Work.of(present))


def test_absent_weights_larger_than_any_other_tensor_are_planned():
    plan = Runtime([CpuDriver()]).plan(dense(absent(1 << 16, 1 << 17)))

    assert [step.device for step in plan.steps] == ["cpu"]


@pytest.mark.parametrize(
    "use",
    [
        lambda model, folder: Runtime([load_driver("gpu"), CpuDriver()]).compile(model),
        lambda model, folder: CpuDriver().prepare(model),
        lambda model, folder: compare(model, CpuDriver()),
        lambda model, folder: write_model(model, folder / "dense.json"),
    ],
)
def test_whatever_needs_the_values_names_the_missing_file(use, tmp_path):
    with pytest.raises(InvalidModel, match=r"weights are absent: they are in dense\.data"):
        use(dense(absent(4, 8)), tmp_path)


def test_an_absent_constant_needs_a_shape():
    with pytest.raises(InvalidModel, match="known shape"):
        absent(4, None)


def test_mapped_weights_are_not_copied(tmp_path):
    np.arange(32, dtype=np.float32).tofile(tmp_path / "weights")
    mapped = np.memmap(tmp_path / "weights", np.float32, "r", shape=(8, 4))

    plan = Runtime([CpuDriver()]).plan(dense(Operand(FLOAT32, (4, 8), value=mapped.T)))

    part = plan.model.extract(plan.steps[0].operations).model
    assert np.shares_memory(part.operations[0].args.weights.value, mapped)
