"""Small changes that follow a file's structure, and so get past its parser."""

import copy
import io
import json
import math
import re
import struct
import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from random import Random
from typing import Any

import onnx
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

ByteMutator = Callable[[bytes, int], bytes]

_SHARE_OF_BYTE_CHANGES = 0.1
_WHOLE = (*range(-2, 10), 16, 17, 127, 128, 255, 256, 20_000, 1 << 20, 2**31 - 1, -(2**31))
_HUGE = (1 << 32, 1 << 40, 2**63 - 1, -(2**63))
_REAL = (0.0, -1.0, 0.5, 1e-40, 1e-9, 1e9, 3e38, math.inf, -math.inf, math.nan)
_JSON = (None, True, False, "", "x", "nan", "\ud800", "\0", "..", [], {}, [[]], 1e308, 5e-324)
_WORDS = (
    *("", "0", "-1", "1e308", "1e-320", "nan", "inf", "9" * 30, "9" * 5000, "1,5", "1.234", "1_0"),
    *("٣", "²", "\0", '"', ",", ";", "\t", "\n", "\r", "ms", "s", "ns", "(s)", "/s", "[]", "{}"),
    *("0001-01-01T00:00:00+23:59", "2024-05-01T12:00:00Z", "null", "true", "*a", "&a "),
)


def mutated(name: str, contents: bytes, random: Random, by_bytes: ByteMutator) -> bytes:
    """`contents` with one change. `by_bytes` takes them and the greatest length to give."""
    suffix = name.rpartition(".")[2]
    if random.random() > _SHARE_OF_BYTE_CHANGES:
        # A file that earlier changes have broken no longer has a structure to follow.
        with suppress(Exception):
            if suffix in ("zip", "npz"):
                return _archive(contents, random, by_bytes)
            return _BY_SUFFIX.get(suffix, _binary)(contents, random)
    return by_bytes(contents, len(contents) + 16)


def _binary(contents: bytes, random: Random) -> bytes:
    """A FlatBuffer's fields, and those of most headers, are aligned numbers."""
    code = random.choice("iiiiibhfq")
    size = struct.calcsize(code)
    at = random.randrange(len(contents) // size) * size
    (old,) = struct.unpack_from(code, contents, at)
    choices = _REAL if code == "f" else (*_WHOLE, *[old + 1, old - 1] * 4, *_HUGE * (code == "q"))
    return contents[:at] + struct.pack(code, random.choice(choices)) + contents[at + size :]


def _text(contents: bytes, random: Random) -> bytes:
    lines = contents.decode(errors="surrogateescape").splitlines(keepends=True)
    if random.random() < 0.2:
        _rearrange(lines, random)
        return "".join(lines).encode(errors="surrogateescape")
    tokens = re.findall(r"[\w.]+|.", "".join(lines), re.DOTALL)
    words = [at for at, token in enumerate(tokens) if token[0].isalnum()]
    at = random.choice(words if random.random() < 0.8 else range(len(tokens)))
    others = [tokens[each] for each in words]
    tokens[at] = str(random.choice(random.choice([_WORDS, _WHOLE + _HUGE + _REAL, others])))
    return "".join(tokens).encode(errors="surrogateescape")


def _npy(contents: bytes, random: Random) -> bytes:
    end = 10 + int.from_bytes(contents[8:10], "little")
    header, data = contents[10:end], contents[end:]
    if data.startswith(b"{") and b"|u1" in header:
        data = _json(data, random)
        header = re.sub(rb"\(\d+,\)", b"(%d,)" % len(data), header)
    elif random.random() < 0.3:
        data = _binary(data, random)
    elif random.random() < 0.3:
        kind = random.choice(["?", "<U1", "S2", "<c8", "<M8[s]", "V4", "V0", ">f4", "g", "(2,)f2"])
        header = re.sub(rb"'[<>|]\w+'", repr(kind).encode(), header)
    else:
        header = _text(header, random)
    return contents[:8] + len(header).to_bytes(2, "little") + header + data


def _archive(contents: bytes, random: Random, by_bytes: ByteMutator) -> bytes:
    with zipfile.ZipFile(io.BytesIO(contents)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    name = random.choice(list(members))
    if random.random() < 0.05:
        del members[name]
    else:
        members[name] = mutated(name, members[name], random, by_bytes)
    return zipped(members)


def zipped(members: dict[str, bytes]) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, contents in members.items():
            archive.writestr(name, contents)
    return packed.getvalue()


def _json(contents: bytes, random: Random) -> bytes:
    root = [json.loads(contents)]
    slots = list(_slots(root))
    holder, key = random.choice(slots)
    old, luck = holder[key], random.random()
    if luck < 0.1 and holder is not root:
        del holder[key]
    elif luck < 0.2:
        holder[key] = random.choice(_JSON)
    elif isinstance(old, list) and old:
        _rearrange(old, random)
    elif isinstance(old, int | float) and luck < 0.8:
        holder[key] = random.choice((*_WHOLE, *_HUGE, 10**400, *_REAL, old + 1, old - 1))
    else:
        other, its_key = random.choice([(h, k) for h, k in slots if type(h[k]) is type(old)])
        if isinstance(old, dict) and other[its_key]:
            old.update([copy.deepcopy(random.choice(list(other[its_key].items())))])
        else:
            holder[key] = copy.deepcopy(other[its_key])
    return json.dumps(root[0]).encode()


def _slots(holder: Any) -> Iterator[tuple[Any, Any]]:
    """Each container and key, with only the start of a list of values."""
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        if isinstance(value, dict | list):
            yield holder, key
            yield from _slots(value)
        elif isinstance(key, str) or key < 4:
            yield holder, key


def _rearrange(items: Any, random: Random) -> None:
    at, luck = random.randrange(len(items)), random.random()
    if luck < 0.15:
        del items[:]
        return
    if luck > 0.5:
        items.insert(random.randrange(len(items) + 1), copy.deepcopy(items[at]))
    if luck < 0.7:
        del items[at]


def _onnx(contents: bytes, random: Random) -> bytes:
    model = onnx.ModelProto.FromString(contents)
    fields = list(_fields(model))
    nodes = [message for message, field in fields if field.name == "op_type"]
    if random.random() < 0.3:
        _change_node(random.choice(nodes), random)
        return bytes(model.SerializeToString())
    message, field = random.choice(fields)
    if random.random() < 0.1:
        field = random.choice(message.DESCRIPTOR.fields)
    old = getattr(message, field.name)
    if not field.is_repeated and (field.message_type or random.random() < 0.1):
        message.ClearField(field.name)
    elif not field.is_repeated:
        setattr(message, field.name, _value(field, old, fields, random))
    elif field.message_type and not old:
        old.add()
    elif old and (field.message_type or random.random() < 0.4):
        _rearrange(old, random)
    else:
        at = random.randrange(len(old) or 1)
        old[at : at + 1] = [_value(field, old[at] if old else b"", fields, random)]
    return bytes(model.SerializeToString())


def _change_node(node: onnx.NodeProto, random: Random) -> None:
    """Give it an attribute that its schema has, so that a lowering gets to see the value."""
    known = onnx.defs.get_schema(node.op_type, node.domain).attributes
    name, kind = random.choice([(name, each.type.name) for name, each in known.items()])
    values = {"INT": _WHOLE + _HUGE, "FLOA": _REAL, "STRI": ("", "none", "VALID", "Tanh")}
    drawn = random.choices(values[kind.removesuffix("S")[:4]], k=random.choice([1, 2, 2, 3, 4]))
    others = [attribute for attribute in node.attribute if attribute.name != name]
    added = onnx.helper.make_attribute(name, drawn if kind.endswith("S") else drawn[0])
    node.ClearField("attribute")
    node.attribute.extend([*others, added])


def _fields(message: Message) -> Iterator[tuple[Any, Any]]:
    for field, value in message.ListFields():
        if field.name not in ("producer_name", "ir_version", "doc_string"):
            yield message, field
        if field.message_type:
            for inner in value if field.is_repeated else [value]:
                yield from _fields(inner)


def _value(field: Any, old: Any, fields: list[tuple[Any, Any]], random: Random) -> Any:
    if field.type == FieldDescriptor.TYPE_STRING:
        names = [name for m, f in fields if f.name == "op_type" for name in (*m.input, *m.output)]
        return random.choice(["", *names])
    if field.type == FieldDescriptor.TYPE_BYTES:
        return _binary(old, random) if old else b"\xff"
    if field.type in (FieldDescriptor.TYPE_FLOAT, FieldDescriptor.TYPE_DOUBLE):
        return random.choice(_REAL)
    return random.choice((*_WHOLE, *range(26), *_HUGE))


_BY_SUFFIX: dict[str, Callable[[bytes, Random], bytes]] = {
    **dict.fromkeys(("json", "jsonl"), _json),
    **dict.fromkeys(("csv", "txt", "yaml"), _text),
    "npy": _npy,
    "onnx": _onnx,
}
