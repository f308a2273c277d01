"""A case as an `.npz` file: its JSON, with the long lists of values beside that as arrays."""

from __future__ import annotations

import io
import json
from dataclasses import replace
from typing import Any

import numpy as np

from drivers.kit.cases.case import Case
from drivers.kit.cases.files import case_from_json, case_to_json
from hal import BadInput, HalError
from hal.model import Array

_DOCUMENT = "case"
_EMPTY = "empty"
"""The shapes of the empty tensors, by operand. In a JSON model a size of 0 is an unknown one."""
_LONGEST_LIST = 64


def pack_case(case: Case) -> bytes:
    document = case_to_json(case)
    arrays: dict[str, Any] = {}
    tensors = [
        *(operand.value for operand in case.model.operands),
        *case.inputs,
        *(expected.value if expected else None for expected in case.outputs),
    ]
    for entry, tensor in zip(_entries(document), tensors, strict=False):
        if tensor is not None and tensor.size > _LONGEST_LIST:
            entry["value"] = f"array_{len(arrays)}"
            arrays[entry["value"]] = tensor
    empty = {o.index: o.shape for o in case.model.operands if o.is_variable and not o.size}
    packed = io.BytesIO()
    arrays |= {_DOCUMENT: _as_array(document), _EMPTY: _as_array(empty)}
    np.savez(packed, **arrays)
    return packed.getvalue()


def unpack_case(packed: bytes, where: str) -> Case:
    try:
        with np.lib.npyio.NpzFile(io.BytesIO(packed), allow_pickle=False) as arrays:
            assert arrays.zip
            # It is written without compression, which could make a small file of any size.
            if sum(member.file_size for member in arrays.zip.infolist()) > len(packed):
                raise ValueError("it unpacks to more than its size")
            document, empty = (json.loads(arrays[name].tobytes()) for name in (_DOCUMENT, _EMPTY))
            for entry in _entries(document):
                if isinstance(name := entry.get("value"), str):
                    entry["value"] = arrays[name].ravel().tolist()
        case = case_from_json(document, where)
        assert isinstance(case, Case)
        return _with_empty_tensors(case, empty) if empty else case
    except HalError:
        raise
    except Exception as error:
        # NumPy and `zipfile` raise many kinds.
        raise BadInput(f"the file is damaged: {error}", where=where) from error


def _entries(document: dict[str, Any]) -> list[dict[str, Any]]:
    operands = document["model"]["main"]["operands"]
    return [*operands, *document.get("inputs", ()), *document.get("outputs", ())]


def _as_array(document: object) -> Array:
    return np.frombuffer(json.dumps(document, separators=(",", ":")).encode(), np.uint8)


def _with_empty_tensors(case: Case, shapes: dict[str, list[int | None]]) -> Case:
    operands = list(case.model.operands)
    for index, shape in shapes.items():
        operands[int(index)] = replace(operands[int(index)], shape=tuple(shape))
    return replace(case, model=replace(case.model, main=case.model.main.with_operands(operands)))
