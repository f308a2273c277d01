"""The operation table. Every operation is declared once: ours with `@declare`, and a third
party's with `@operation`.
"""

from __future__ import annotations

import functools
import inspect
import re
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, ClassVar, TypeVar

from hal.enums import FeatureLevel, OperandType, OperationType
from hal.errors import HalWarning, InvalidModel
from hal.names import canonical, suggest
from hal.operations.costs import UNSTATED, Cost, OperationClass, per_element
from hal.operations.parameters import Role
from hal.operations.signature import Signature
from hal.operations.type_sets import ANY_TENSOR, BLOCKS, V1_2, Levels, Types, TypeSet, as_type_set
from hal.plugins import import_submodules

TWIN_VENDOR = "litert"
ENTRY_POINT_GROUP = "nnhal.operations"

_REFERENCE_HINT = "the manual's docs/operations.md lists the operations"

Rule = TypeVar("Rule", bound=Callable[..., Any])


class ExtensionType:
    """The type of an operation that has a name, `vendor.NAME`, and no numeric code.

    As with `OperationType`, there is one object for each name.
    """

    name: str
    """`vendor.NAME`."""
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
    """Who defines an operation. An internal one is inserted by the runtime, and in no model."""

    NNAPI = "nnapi"
    OEM = "oem"
    EXTENSION = "extension"
    INTERNAL = "internal"


@dataclass(frozen=True, eq=False)
class Declaration:
    """An operation's entry in the table, as `declaration_of` gives it."""

    type: AnyOperationType
    """The operation's `OperationType`, or its `ExtensionType` if it has no code."""
    kind: OperationKind
    """Whether it is NNAPI's, the OEM operation, an extension or internal."""
    rule: Callable[..., Any]
    """Internal: the declaring function."""
    signature: Signature
    """Internal: how its parameters map to operands."""
    levels: Mapping[OperandType, FeatureLevel]
    """The types that the main tensor can have, and the feature level that each needs."""
    typed_by: str | None
    """The name of the parameter that is the main tensor."""
    cost: Cost
    """Internal: its class and its arithmetic, for the cost model."""
    twin_of: Declaration | None = None
    """For a `litert.` twin, the NNAPI operation that it widens."""

    @functools.cached_property
    def name(self) -> str:
        """Such as `CONV_2D` or `acme.SWISH`."""
        return self.type.name

    @functools.cached_property
    def level(self) -> FeatureLevel:
        """The first feature level that has the operation in any form."""
        return min(self.levels.values())

    @property
    def doc(self) -> str:
        """What the operation computes."""
        return inspect.getdoc(self.rule) or ""


_TABLE: dict[str, Declaration] = {}


def operation(
    name: str,
    *,
    types: Types | None = None,
    typed_by: str | None = None,
    cost_class: str | None = None,
    arithmetic: Callable[[Any], int] | None = None,
) -> Callable[[Rule], Rule]:
    """Declare the decorated function's rules as the extension operation `vendor.NAME`.

    The function takes a `Rules` and then the operation's parameters, annotated and in operand
    order. It returns the output's shape, or a list with the shape of each output.

    `types` are those that the main tensor can have, by default any. The main tensor is the first,
    or the parameter named by `typed_by`.

    A simulated device runs it at the rate of `cost_class`, such as "dense". `arithmetic` counts its
    operations from its `Arguments`, by default one for each element of its largest tensor. With no
    class it is priced as one elementwise pass, and estimates warn of that.
    """
    if not isinstance(name, str):
        raise TypeError('`operation` needs a name, as in `@operation("vendor.NAME")`')
    _load_built_ins()
    allowed = ANY_TENSOR if types is None else as_type_set(types)
    if not allowed or not allowed <= ANY_TENSOR | BLOCKS:
        raise ValueError(f"`types` must be tensor types of `OperandType`, not {types!r}")
    return declare(name, _stated_cost(cost_class, arithmetic), since=allowed, typed_by=typed_by)


def declare(
    type: OperationType | str,
    cost: Cost,
    *,
    since: Levels | TypeSet = ANY_TENSOR,
    wider: TypeSet | None = None,
    typed_by: str | None = None,
    internal: bool = False,
) -> Callable[[Rule], Rule]:
    """`operation`, with what only built-in operations have: a code, feature levels and a twin.

    `cost` is one of those in `costs.py`, or a function like them.
    `since` gives the feature level of each type of the main tensor; an extension gives just the
    types. `wider` also declares the twin `litert.NAME`, for the forms in `.tflite` files that NNAPI
    refuses. It has these further types and none of the `rules.nnapi` restrictions.
    """
    by_types = since if isinstance(since, Mapping) else {since: V1_2}
    levels = {member: level for types, level in by_types.items() for member in types}
    declared_type = type if isinstance(type, OperationType) else ExtensionType(type)
    kind = OperationKind.INTERNAL if internal else _kind_of(declared_type)

    def register(rule: Rule) -> Rule:
        signature = Signature(rule)
        main_tensor = _main_parameter(signature, typed_by)
        declaration = Declaration(declared_type, kind, rule, signature, levels, main_tensor, cost)
        _add(declaration)
        if wider is not None:
            _add(_twin(declaration, wider))
        return rule

    return register


def declarations() -> list[Declaration]:
    """Every declared operation: those with a code first, in order, then the others by name."""
    _load_built_ins()
    coded = [_TABLE[t.name] for t in OperationType if t.name in _TABLE]
    named = [d for d in _TABLE.values() if isinstance(d.type, ExtensionType)]
    return coded + sorted(named, key=lambda declaration: declaration.name)


def declaration_of(operation_type: AnyOperationType | int | str) -> Declaration:
    """Look an operation up by its type, its code, or its name in any letter case."""
    _load_built_ins()
    if isinstance(operation_type, (OperationType, ExtensionType)):
        name = operation_type.name
    elif isinstance(operation_type, str):
        name = operation_type
    else:
        try:
            name = OperationType(operation_type).name
        except ValueError:
            message = f"no operation has the code {operation_type}"
            raise InvalidModel(message, hint=_REFERENCE_HINT) from None
    if "." in name and canonical(name) not in _TABLE:
        _load_installed_extensions()
    found = _TABLE.get(canonical(name))
    if found is None:
        raise InvalidModel(f"unknown operation `{name}`", hint=_hint_for_unknown(name))
    return found


def twin_of(declaration: Declaration) -> Declaration | None:
    """The `litert.` twin of an operation, if it has one."""
    twin = _TABLE.get(canonical(f"{TWIN_VENDOR}.{declaration.name}"))
    return twin if twin and twin.twin_of is declaration else None


def is_redefinition(new: Callable[..., object], old: Callable[..., object]) -> bool:
    """Whether one `def` has run twice, as it does when a notebook's cell is run again."""
    if not (inspect.isfunction(new) and inspect.isfunction(old)):
        return False
    return (new.__module__, new.__qualname__) == (old.__module__, old.__qualname__)


def _add(declaration: Declaration) -> None:
    key = canonical(declaration.name)
    if key in _TABLE and not is_redefinition(declaration.rule, _TABLE[key].rule):
        raise ValueError(f"the operation {declaration.name} is already declared")
    _TABLE[key] = declaration


def _stated_cost(cost_class: str | None, arithmetic: Callable[[Any], int] | None) -> Cost:
    if cost_class is None and arithmetic is None:
        return UNSTATED
    classes = [c for c in OperationClass if c not in ("default", "epilogue")]
    if cost_class not in classes:
        raise ValueError(f"`cost_class` must be one of {', '.join(classes)}, not {cost_class!r}")
    kind = OperationClass(cost_class)
    return per_element(kind) if arithmetic is None else lambda op: (kind, arithmetic(op.args))


def _main_parameter(signature: Signature, typed_by: str | None) -> str | None:
    tensors = [p.name for p in signature.parameters if p.codec.role is not Role.ATTRIBUTE]
    if typed_by is not None and typed_by not in tensors:
        raise ValueError(f"`typed_by` must name a tensor parameter, not `{typed_by}`")
    return typed_by or next(iter(tensors), None)


def _hint_for_unknown(name: str) -> str:
    names = [d.name for d in _TABLE.values() if d.kind is not OperationKind.INTERNAL]
    with_vendor = [known for known in names if known.endswith(f".{canonical(name)}")]
    if with_vendor:
        return f"did you mean `{with_vendor[0]}`?"
    vendor, dot, _ = name.lower().partition(".")
    if dot and not any(known.startswith(f"{vendor}.") for known in names):
        return f"import or install the module that declares the operations of `{vendor}`"
    return suggest(name, names) or _REFERENCE_HINT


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
            raise ValueError(
                "an extension is named `vendor.NAME`, in that letter case, "
                f"not `{operation_type.name}`"
            )
        return OperationKind.EXTENSION
    if operation_type < OperationType.OEM_OPERATION:
        return OperationKind.NNAPI
    is_oem = operation_type is OperationType.OEM_OPERATION
    return OperationKind.OEM if is_oem else OperationKind.EXTENSION


@functools.cache
def _load_built_ins() -> None:
    import_submodules("hal.operations.declared")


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
