"""The operation table. Every operation is declared once, with `@operation`."""

from __future__ import annotations

import functools
import importlib
import inspect
import pkgutil
import re
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, ClassVar, TypeVar

from hal.enums import FeatureLevel, OperandType, OperationType
from hal.errors import HalWarning, InvalidModel
from hal.names import canonical, suggest
from hal.operations.parameters import Role
from hal.operations.signature import Signature
from hal.operations.type_sets import ANY_TENSOR, V1_2, TypeSet

TWIN_VENDOR = "litert"
ENTRY_POINT_GROUP = "nnhal.operations"

Rule = TypeVar("Rule", bound=Callable[..., Any])


class ExtensionType:
    """The type of an operation that has a name, `vendor.NAME`, and no numeric code.

    As with `OperationType`, there is one object for each name.
    """

    name: str
    _by_name: ClassVar[dict[str, ExtensionType]] = {}

    def __new__(cls, name: str) -> ExtensionType:
        created = super().__new__(cls)
        created.name = name
        return cls._by_name.setdefault(name, created)

    def __reduce__(self) -> tuple[type[ExtensionType], tuple[str]]:
        return ExtensionType, (self.name,)

    def __repr__(self) -> str:
        return self.name


AnyOperationType = OperationType | ExtensionType


class OperationKind(StrEnum):
    NNAPI = "nnapi"
    OEM = "oem"
    EXTENSION = "extension"
    INTERNAL = "internal"


@dataclass(frozen=True, eq=False)
class Declaration:
    """All that the HAL knows of one operation."""

    type: AnyOperationType
    kind: OperationKind
    rule: Callable[..., Any]
    signature: Signature
    levels: Mapping[OperandType, FeatureLevel]
    """The types that the main tensor can have, and the feature level that each needs."""
    typed_by: str | None
    """The parameter that is the main tensor."""
    twin_of: Declaration | None = None

    @property
    def name(self) -> str:
        return self.type.name

    @property
    def level(self) -> FeatureLevel:
        """The first feature level that has the operation in any form."""
        return min(self.levels.values())

    @property
    def doc(self) -> str:
        return inspect.getdoc(self.rule) or ""


_TABLE: dict[str, Declaration] = {}


def operation(
    type: OperationType | str,
    *,
    since: Mapping[TypeSet, FeatureLevel] | TypeSet = ANY_TENSOR,
    wider: TypeSet | None = None,
    typed_by: str | None = None,
    internal: bool = False,
) -> Callable[[Rule], Rule]:
    """Declare an operation: one of `OperationType`, or an extension named `vendor.NAME`.

    The function takes a `Rules` and the operation's parameters, in operand order, and returns the
    output's shape, or a list of shapes. `since` gives the types of its main tensor (the first, or
    the one named by `typed_by`) and their feature levels; an extension can give just the types.

    `wider` also declares the twin `litert.NAME`, for the forms in `.tflite` files that NNAPI
    refuses. It has these further types and none of the `rules.nnapi` restrictions.
    """
    by_types = since if isinstance(since, Mapping) else {since: V1_2}
    levels = {member: level for types, level in by_types.items() for member in types}
    declared_type = type if isinstance(type, OperationType) else ExtensionType(type)

    def declare(rule: Rule) -> Rule:
        signature = Signature(rule)
        tensors = [p.name for p in signature.parameters if p.codec.role is not Role.ATTRIBUTE]
        main_tensor = typed_by or next(iter(tensors), None)
        kind = OperationKind.INTERNAL if internal else _kind_of(declared_type)
        declaration = Declaration(declared_type, kind, rule, signature, levels, main_tensor)
        _add(declaration)
        if wider is not None:
            _add(_twin(declaration, wider))
        return rule

    return declare


def declarations() -> list[Declaration]:
    """Every declared operation: those with a code first, in order, then the others by name."""
    _load_built_ins()
    coded = [_TABLE[t.name] for t in OperationType if t.name in _TABLE]
    named = [d for d in _TABLE.values() if isinstance(d.type, ExtensionType)]
    return coded + sorted(named, key=lambda declaration: declaration.name)


def declaration_of(operation_type: AnyOperationType | int | str) -> Declaration:
    """Look an operation up by its type, its code, or its name in any letter case."""
    _load_built_ins()
    if isinstance(operation_type, OperationType | ExtensionType):
        name = operation_type.name
    elif isinstance(operation_type, str):
        name = operation_type
    else:
        try:
            name = OperationType(operation_type).name
        except ValueError:
            raise InvalidModel(f"no operation has the code {operation_type}") from None
    if "." in name and canonical(name) not in _TABLE:
        _load_installed_extensions()
    found = _TABLE.get(canonical(name))
    if found is None:
        names = [d.name for d in _TABLE.values() if d.kind is not OperationKind.INTERNAL]
        raise InvalidModel(f"unknown operation `{name}`", hint=suggest(name, names))
    return found


def twin_of(declaration: Declaration) -> Declaration | None:
    """The `litert.` twin of an operation, if it has one."""
    twin = _TABLE.get(canonical(f"{TWIN_VENDOR}.{declaration.name}"))
    return twin if twin and twin.twin_of is declaration else None


def _add(declaration: Declaration) -> None:
    if _TABLE.setdefault(canonical(declaration.name), declaration) is not declaration:
        raise ValueError(f"the operation {declaration.name} is already declared")


def _twin(declaration: Declaration, wider: TypeSet) -> Declaration:
    return replace(
        declaration,
        type=ExtensionType(f"{TWIN_VENDOR}.{declaration.name}"),
        kind=OperationKind.EXTENSION,
        levels=dict.fromkeys({*declaration.levels, *wider}, V1_2),
        twin_of=declaration,
    )


def _kind_of(operation_type: AnyOperationType) -> OperationKind:
    if isinstance(operation_type, ExtensionType):
        if not re.fullmatch(r"[a-z][a-z0-9_]*\.[A-Z][A-Z0-9_]*", operation_type.name):
            raise ValueError(f"an extension is named `vendor.NAME`, not `{operation_type.name}`")
        return OperationKind.EXTENSION
    if operation_type < OperationType.OEM_OPERATION:
        return OperationKind.NNAPI
    is_oem = operation_type is OperationType.OEM_OPERATION
    return OperationKind.OEM if is_oem else OperationKind.EXTENSION


@functools.cache
def _load_built_ins() -> None:
    package = importlib.import_module("hal.operations.declared")
    for module in pkgutil.iter_modules(package.__path__):
        importlib.import_module(f"{package.__name__}.{module.name}")


@functools.cache
def _load_installed_extensions() -> None:
    """Import the modules that other distributions list as declaring operations."""
    from importlib import metadata

    for entry in metadata.entry_points(group=ENTRY_POINT_GROUP):
        try:
            entry.load()
        except Exception as error:
            message = f"the operations of `{entry.value}` cannot be loaded: {error}"
            warnings.warn(message, HalWarning, stacklevel=2)
