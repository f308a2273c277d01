"""A device's table of rates, and the one that an operation takes from it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator

from drivers.simulated.cost.demand import Demand, Precision
from drivers.simulated.cost.provenance import PrecisionName
from drivers.simulated.names import base_name
from hal import BadInput
from hal.io.records import parsed_by
from hal.io.units import ComputeRate
from hal.names import parse_enum
from hal.operations import OperationClass

# A precision without rates of its own borrows those of the nearest that has some.
NEAREST = {
    Precision.FLOAT32: (Precision.FLOAT32, Precision.FLOAT16, Precision.INT8, Precision.UINT8),
    Precision.FLOAT16: (Precision.FLOAT16, Precision.FLOAT32, Precision.INT8, Precision.UINT8),
    Precision.INT8: (Precision.INT8, Precision.UINT8, Precision.FLOAT16, Precision.FLOAT32),
    Precision.UINT8: (Precision.UINT8, Precision.INT8, Precision.FLOAT16, Precision.FLOAT32),
}

# A class without a rate of its own borrows its parent's, and in the end the default.
_PARENTS: dict[str, OperationClass] = {
    OperationClass.POINTWISE: OperationClass.CONV,
    OperationClass.GROUPED: OperationClass.CONV,
    OperationClass.DENSE: OperationClass.CONV,
    OperationClass.NONLINEAR: OperationClass.ELEMENTWISE,
    OperationClass.REDUCE: OperationClass.ELEMENTWISE,
    OperationClass.MOVEMENT: OperationClass.ELEMENTWISE,
    **{kind: kind.broad for kind in OperationClass if kind.broad is not kind},
}


def _class_or_operation(value: object) -> str:
    # TRANSPOSE is both, and in capitals it is the operation.
    if value != "TRANSPOSE":
        try:
            return parse_enum(OperationClass, value)
        except BadInput as error:
            if str(value).islower() and not _is_operation(value):
                raise error from None
    return base_name(value)


def _is_operation(value: object) -> bool:
    try:
        return bool(base_name(value))
    except BadInput:
        return False


def _alone_means(key: str, mapping: Any) -> BeforeValidator:
    """Lets a single rate stand for a mapping."""

    def wrap(value: Any) -> Any:
        return value if isinstance(value, Mapping) else {key: value}

    return BeforeValidator(wrap, json_schema_input_type=mapping | ComputeRate)


_SCHEMA = {"type": ["string", "integer"], "examples": [kind.value for kind in OperationClass]}
_ByClass = dict[Annotated[str, parsed_by(_class_or_operation, str, _SCHEMA)], ComputeRate]
_ClassRates = Annotated[_ByClass, _alone_means(OperationClass.DEFAULT, _ByClass)]
_ByPrecision = dict[PrecisionName, _ClassRates]
Rates = Annotated[_ByPrecision, _alone_means(Precision.FLOAT32, _ByPrecision)]


def rate_in(table: Mapping[str, float], kind: str) -> float | None:
    """The rate in one precision's table for a class, or else for the nearest that stands in."""
    if kind in table or kind in (OperationClass.DEFAULT, OperationClass.EPILOGUE):
        return table.get(kind)
    return rate_in(table, _PARENTS.get(kind, OperationClass.DEFAULT))


def stated_rate(rates: Rates, precision: Precision, kind: str) -> float | None:
    found = (rate_in(rates[nearest], kind) for nearest in NEAREST[precision] if nearest in rates)
    return next((rate for rate in found if rate is not None), None)


def rate_key(rates: Rates, demand: Demand) -> str:
    """The operation's own name if the table that prices it has that, and otherwise its class."""
    for table in (rates[nearest] for nearest in NEAREST[demand.precision] if nearest in rates):
        if demand.operation in table:
            return demand.operation
        if rate_in(table, demand.kind) is not None:
            break
    return demand.kind
