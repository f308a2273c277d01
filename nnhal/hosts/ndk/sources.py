"""Generating the header and the library's C source."""

from collections.abc import Iterable
from enum import IntEnum

from hal import enums
from hal.runtime.planning import CACHE_TOKEN_BYTES
from nnhal.hosts.native import embedding_source, render
from nnhal.hosts.ndk import abi
from nnhal.hosts.ndk.bridge import INTERRUPTED
from nnhal.hosts.ndk.functions import FUNCTIONS, HANDLE_TYPES

_RENAMED = {"SUBGRAPH": "MODEL", "OEM": "OEM_SCALAR"}


def header() -> str:
    priorities = {
        f"PRIORITY_{name}": int(code) for name, code in abi.PriorityCode.__members__.items()
    }
    return render(
        "ndk/templates/NeuralNetworks.h",
        functions=FUNCTIONS,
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


def library_source() -> str:
    return embedding_source(
        "ndk/templates/library.c",
        module="nnhal.ndk.bridge",
        remedy="run `nnhal ndk build` again",
        functions=FUNCTIONS,
        interrupted=INTERRUPTED,
    )


def _members(members: Iterable[IntEnum], prefix: str = "") -> dict[str, int]:
    return {prefix + _RENAMED.get(member.name, member.name): int(member) for member in members}
