import gc
import json
import pickle
import struct
import subprocess
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import partial
from operator import attrgetter
from pathlib import Path
from types import SimpleNamespace
from uuid import UUID

import numpy as np
import pytest

from drivers import CpuDriver, IsolatedDriver, load_driver, load_model
from drivers.isolated import Child, data
from hal import (
    Capabilities,
    DeviceError,
    DeviceStatus,
    Estimate,
    ModelBuilder,
    Runtime,
    Unsupported,
    random_inputs,
)
from tests.support import talkative
from tests.support.devices import placed


@pytest.fixture(scope="module")
def driver():
    with closing(IsolatedDriver(partial(load_driver, "npu"))) as isolated:
        yield isolated


def read(value, is_allowed=bool):
    return data.decode(bytearray(data.encode(value)), is_allowed)


@pytest.mark.parametrize(
    "value",
    [
        [None, True, 2**70, -0.5, float("inf"), "\udcff é", b"\0\xff", Path("a b")],
        {(1, 2): {3}, "array": [(), [[]]]},
        (DeviceStatus.BUSY, Unsupported("no"), Estimate(operations_ns=(1.5,))),
        Capabilities.uniform(0.5, 2),
        np.float16(3),
    ],
)
def test_data_arrives_as_it_left(value):
    assert read(value) == value
    assert repr(read(value)) == repr(value)


@pytest.mark.parametrize("dtype", ["bool", "int8", ">i4", "uint64", "float16", "float32"])
def test_tensors_arrive_aligned_and_writable(dtype):
    sent = [np.ones(3, "u1"), np.arange(6).reshape(2, 3).T, np.zeros((0, 2)), np.array(1)]
    sent[1:] = [x.astype(dtype) for x in sent[1:]]
    for before, after in zip(sent, read(sent), strict=True):
        np.testing.assert_array_equal(after, before, strict=True)
        assert after.flags.aligned and after.flags.writeable


def test_a_vendors_subclass_arrives_as_its_base_and_runs_none_of_its_code():
    @dataclass(frozen=True)
    class Coded(Unsupported):
        code: int = 7

    assert read(Coded("too wide")) == Unsupported("too wide")


@pytest.mark.parametrize(
    "value",
    [
        [Counter("aab"), OrderedDict(b=1, a=2), defaultdict(list, a=[1]), deque([1], 3)],
        [frozenset({1}), bytearray(b"a"), range(1, 9, 2), slice(None, 3), 1 - 2j],
        [datetime(2020, 2, 29, tzinfo=UTC), timedelta(seconds=2), Decimal("0.1"), Fraction(1, 3)],
        [SimpleNamespace(a=(1,)), talkative.Slotted(3), UUID(int=5), Path("a"), DeviceStatus.BUSY],
        [np.dtype(">f2"), np.datetime64("2020-02-29"), np.ones(1, [("a", "u1"), ("b", "f4")])],
        [CpuDriver, np.float32, int, Capabilities.uniform(0.5, 2)],
    ],
)
def test_apply_gives_what_a_pickle_would(driver, value):
    assert repr(driver.apply(partial(talkative.given, value))) == repr(value)


def test_apply_gives_objects_models_and_settings(driver):
    tally = driver.apply(partial(talkative.given, talkative.Tally(7)))
    assert (type(tally), tally.calls, tally.parts) == (talkative.Tally, 7, [tally])
    assert driver.apply(attrgetter("device")) == load_driver("npu").device

    b = ModelBuilder()
    model = b.build(b.add(b.input([2]), b.constant([1.0, 2.0])))
    returned, op = driver.apply(partial(talkative.given, (model, model.operations[0])))
    assert CpuDriver().prepare(returned).execute([np.float32([3, 4])])[0].tolist() == [4, 6]
    assert op.declaration is model.operations[0].declaration
    assert op.inputs[1].value.tolist() == [1, 2]


@pytest.mark.parametrize("value", [len, np.array([None])])
def test_apply_refuses_what_is_not_data(driver, value):
    with pytest.raises(DeviceError, match="is not plain data"):
        driver.apply(partial(talkative.given, value))


def test_the_parent_imports_from_the_drivers_own_folder_alone(tmp_path):
    declaring = (
        "import hal\n"
        "class Note: pass\n"
        "@hal.operation('{}')\n"
        "def rule(rules: hal.Rules, x: hal.Operand):\n"
        "    rules.output_like(x)\n"
        "    return x.dims\n"
    )
    files = {
        "own/late_ops.py": declaring.format("own.LATE"),
        "own/notes.py": "class Note: pass",
        "other/foreign.py": declaring.format("other.FAR"),
        "own/vendor.py": (
            "import drivers\n"
            "class Vendor(drivers.CpuDriver):\n"
            "    def __init__(self):\n"
            "        super().__init__()\n"
            "        import late_ops, notes, foreign\n"
            "        self.near, self.far = notes.Note(), foreign.Note()\n"
        ),
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    program = (
        "import sys, hal, drivers; from operator import attrgetter; sys.path.append('other');"
        "driver = drivers.IsolatedDriver('own/vendor.py:Vendor');"
        "print(hal.declaration_of('own.LATE').name, type(driver.apply(attrgetter('near'))));"
        "driver.apply(attrgetter('far'))"
    )
    ran = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True
    )
    assert ran.stdout == "own.LATE <class 'notes.Note'>\n"
    assert "knows other.FAR; to use it, import `foreign`" in ran.stderr
    assert "`Note` is not a class of this process; import `foreign` first" in ran.stderr


def test_a_class_is_neither_imported_nor_called():
    def message(tree):
        text = json.dumps(tree).encode()
        return bytearray(struct.pack("<Q", len(text)) + text)

    for name in (["this", "s"], ["subprocess", "Popen"], ["os", "system"]):
        with pytest.raises(data.NotData):
            data.decode(message({"record": [[name], {}]}), bool)
    with pytest.raises(data.NotData):
        data.decode(message({"array": ["O", [0], 0]}), bool)
    assert "this" not in sys.modules


def test_no_answer_of_the_childs_is_unpickled(tmp_path, monkeypatch):
    mark = tmp_path / "unpickled"
    with closing(IsolatedDriver(partial(talkative.Pickling, mark))) as driver:
        b = ModelBuilder()
        model = b.build(b.relu(b.input([1])))
        for call in (
            driver.capabilities,
            partial(driver.supported_operations, model),
            partial(driver.prepare(model).execute, [np.float32([1])]),
            partial(driver.apply, talkative.Pickling.capabilities),
        ):
            with pytest.raises(DeviceError, match="`Marker` is not plain data"):
                call()
        assert driver.restarts() == 0
        payload = bytearray(pickle.dumps(talkative.Marker(mark)))
        monkeypatch.setattr(Child, "exchange", lambda *_: payload)
        with pytest.raises(DeviceError, match="answer cannot be read"):
            driver.capabilities()
    assert not mark.exists()


def test_a_plan_and_its_execution_send_the_weights_once(driver, monkeypatch):
    model, sent, exchange = load_model("zoo:mobilenet_v2_uint8"), [], Child.exchange
    weights = sum(operand.nbytes for operand in model.operands if operand.is_constant)

    def counted(child, request, limit_s):
        sent.append(len(request))
        return exchange(child, request, limit_s)

    monkeypatch.setattr(Child, "exchange", counted)
    runtime, inputs = Runtime([driver, load_driver("cpu")]), random_inputs(model)
    result = runtime.compile(model, placement="fastest").execute(*inputs)

    assert "npu" in dict(placed(result))
    assert weights < sum(sent) < 1.3 * weights
    np.testing.assert_array_equal(result.outputs, CpuDriver().prepare(model).execute(inputs))


def test_the_child_drops_a_model_when_the_parent_does(driver):
    gc.collect()
    before = driver.apply(talkative.parts_kept)
    model = load_model("zoo:kws_int8")
    fragment = model.extract([0]).model
    driver.supported_operations(fragment)
    assert driver.apply(talkative.parts_kept) > before
    del fragment
    gc.collect()
    assert driver.apply(talkative.parts_kept) == before


def test_a_read_only_input_that_is_refilled_is_sent_again():
    b = ModelBuilder()
    model = b.build(b.relu(b.input([4096])))
    buffer = np.ones(4096, np.float32)
    view = buffer.view()
    view.flags.writeable = False
    with closing(IsolatedDriver(CpuDriver)) as driver:
        prepared = driver.prepare(model)
        assert prepared.execute([view])[0].max() == 1
        buffer[:] = 2
        assert prepared.execute([view])[0].min() == 2
