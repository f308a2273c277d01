"""What a `libneuralnetworks.so` that was built by the first release needs of this one.

`c_library.txt` is that library's table: each slot, with the C types that it passes.
"""

import ctypes
import importlib
from pathlib import Path

import pytest

from hal import ResultCode
from nnhal.hosts.ndk import bridge
from nnhal.hosts.ndk.functions import FUNCTIONS

RELEASED = Path(__file__).with_name("c_library.txt").read_text().splitlines()


class Slot(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("callback", ctypes.c_void_p))


@pytest.fixture
def callbacks():
    """Connect as its bootstrap does."""
    names = [line.partition("(")[0] for line in RELEASED]
    table = (Slot * (len(names) + 1))(*(Slot(name.encode()) for name in names))
    assert not importlib.import_module("nnhal.clash").hidden_package_message()
    importlib.import_module("nnhal.ndk.bridge").connect(ctypes.addressof(table), False)
    return {name: slot.callback for name, slot in zip(names, table, strict=False)}


def test_every_slot_is_filled_and_takes_the_same_arguments(callbacks):
    current = {f"{f.name}({', '.join(p.type for p in f.parameters)})" for f in FUNCTIONS}

    assert all(callbacks.values())
    assert set(RELEASED) - current == {"exit()"}
    assert bridge.INTERRUPTED == -1


def test_a_callback_leaves_its_code_in_a_leading_int64(callbacks):
    prototype = ctypes.CFUNCTYPE(None, ctypes.POINTER(ctypes.c_int64), ctypes.c_void_p)
    create = prototype(callbacks["ANeuralNetworksModel_create"])
    finish = prototype(callbacks["ANeuralNetworksModel_finish"])
    created, finished, model = ctypes.c_int64(-2), ctypes.c_int64(-2), ctypes.c_void_p()

    create(created, ctypes.addressof(model))
    finish(finished, model)

    assert (created.value, finished.value) == (ResultCode.NO_ERROR, ResultCode.BAD_DATA)
