import weakref

import numpy as np
import pytest

from drivers import CpuDriver
from hal import (
    Configurable,
    DeviceError,
    ExecuteOptions,
    LoopTimeout,
    ModelBuilder,
    OperandType,
    OperationType,
    interpret,
)
from tests.support.devices import X, chain

ACTIVATIONS = (OperationType.RELU, OperationType.TANH, OperationType.LOGISTIC)


def test_a_kernel_is_configured_at_preparation_and_again_only_for_a_new_shape():
    shapes = []
    kernel = Configurable(lambda op, arithmetic: shapes.append(op.args.x.shape) or np.abs)
    kernels = dict.fromkeys(ACTIVATIONS, np.abs) | {OperationType.TANH: kernel}

    fixed = interpret(chain(), kernels)
    assert shapes == [(1, 4)]
    fixed.execute([X])
    dynamic = interpret(chain((None, 4)), kernels)
    for rows in (2, 2, 3):
        dynamic.execute([np.tile(X, (rows, 1))])
    assert shapes == [(1, 4), (2, 4), (3, 4)]


def test_an_intermediate_tensor_is_freed_after_its_last_use():
    made, alive = [], []

    def kernel(x):
        alive.append([reference() is not None for reference in made])
        made.append(weakref.ref(result := x + 1))
        return result

    interpret(chain(), dict.fromkeys(ACTIVATIONS, kernel)).execute([X])
    assert alive == [[], [True], [False, True]]


@pytest.mark.parametrize(
    ("kernel", "message"),
    [(lambda x: x[0], "shape"), (lambda x: x > 0, "bool"), (lambda x: (x, x), "2 of 1")],
)
def test_a_wrong_result_is_blamed_on_its_operation(kernel, message):
    prepared = interpret(chain(), dict.fromkeys(ACTIVATIONS, np.abs) | {ACTIVATIONS[1]: kernel})
    with pytest.raises(DeviceError, match=rf"operation 1 \(TANH\): the kernel gave {message}"):
        prepared.execute([X])


def counting_loop():
    """Adds `step` to `count` while it is under 10."""
    integer = OperandType.TENSOR_INT32
    condition, body, b = ModelBuilder(), ModelBuilder(), ModelBuilder()
    (count, _), operands, outer = (
        [x.input((1,), integer) for _ in "ab"] for x in (condition, body, b)
    )
    graphs = condition.build(condition.less(count, [10])), body.build(body.add(*operands))
    return CpuDriver().prepare(b.build(b.while_(*graphs, outer)))


@pytest.mark.parametrize(("start", "step", "end"), [(0, 3, 12), (11, 3, 11)])
def test_a_loop_runs_while_its_condition_holds(start, step, end):
    assert counting_loop().execute([np.int32([start]), np.int32([step])])[0].tolist() == [end]


def test_an_endless_loop_times_out():
    with pytest.raises(LoopTimeout):
        counting_loop().execute_with([np.int32([0])] * 2, ExecuteOptions(loop_timeout_ns=1000))


def test_kernels_can_be_listed_by_name():
    prepared = interpret(chain(), dict.fromkeys(["relu", "TANH", "Logistic"], np.negative))
    assert prepared.execute([X])[0].tolist() == (-X).tolist()


def test_a_kernel_with_other_parameters_is_told_the_operations():
    b = ModelBuilder()
    prepared = interpret(b.build(b.add(b.input(X.shape), X)), {"ADD": lambda x, y: x + y})
    with pytest.raises(DeviceError, match=r"\(ADD\): .* function of \(x, y, activation\)"):
        prepared.execute([X])


def test_a_kernels_own_exception_is_kept_and_names_the_operation():
    prepared = interpret(chain(), dict.fromkeys(ACTIVATIONS, lambda x: x + None))
    with pytest.raises(TypeError, match=r"in operation 0 \(RELU\)"):
        prepared.execute([X])
