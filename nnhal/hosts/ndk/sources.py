"""Generating the header and the library's C source."""

import site
import sys
from collections.abc import Iterable
from enum import IntEnum
from pathlib import Path

import jinja2

from hal import enums
from hal.runtime.planning import CACHE_TOKEN_BYTES
from nnhal.hosts.ndk import abi
from nnhal.hosts.ndk.bridge import INTERRUPTED
from nnhal.hosts.ndk.functions import FUNCTIONS, HANDLE_TYPES

_RENAMED = {"SUBGRAPH": "MODEL", "OEM": "OEM_SCALAR"}


def header() -> str:
    priorities = {
        f"PRIORITY_{name}": int(code) for name, code in abi.PriorityCode.__members__.items()
    }
    return _render(
        "NeuralNetworks.h",
        enums={
            "OperandCode": _members(abi.OPERAND_TYPES),
            "OperationCode": _members(abi.OPERATION_TYPES),
            "OperationCodeEx": _members(abi.EX_OPERATION_TYPES),
            "FuseCode": _members(enums.FusedActivation, "FUSED_"),
            "PaddingCode": _members(enums.PaddingCode, "PADDING_"),
            "PreferenceCode": _members(enums.ExecutionPreference, "PREFER_"),
            "DeviceTypeCode": _members(enums.DeviceType, "DEVICE_"),
            "FeatureLevelCode": _members(enums.FeatureLevel),
            "ResultCode": _members(enums.ResultCode),
            "DurationCode": _members(abi.DurationCode),
            "PriorityCode": priorities,
        },
        constants={
            "MAX_SIZE_OF_IMMEDIATELY_COPIED_VALUES": abi.MAX_COPIED_BYTES,
            "BYTE_SIZE_OF_CACHE_TOKEN": CACHE_TOKEN_BYTES,
        },
        handle_types=HANDLE_TYPES,
    )


def library_source(libpython: Path | None) -> str:
    """C source that knows where the running Python and its packages are."""
    bootstrap = _render(
        "bootstrap.py",
        version=sys.version_info[:2],
        site_folders=ascii(site.getsitepackages()),
        package_root=ascii(str(Path(__file__).parents[3])),
    )
    return _render(
        "library.c",
        libpython=str(libpython or ""),
        executable=sys.executable,
        bootstrap=ascii(bootstrap),
        interrupted=INTERRUPTED,
    )


def _members(members: Iterable[IntEnum], prefix: str = "") -> dict[str, int]:
    return {prefix + _RENAMED.get(member.name, member.name): int(member) for member in members}


def _c_string(text: str) -> str:
    return '"' + "".join(f"\\{byte:03o}" for byte in text.encode(errors="surrogateescape")) + '"'


def _render(name: str, **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("nnhal.hosts.ndk"),
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["c_string"] = _c_string
    return environment.get_template(f"{name}.jinja").render(functions=FUNCTIONS, **values)
