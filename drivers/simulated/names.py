"""Operations' names, as device files write them."""

from typing import Annotated

from hal import BadInput, declaration_of
from hal.io.records import parsed_by
from hal.operations import TWIN_VENDOR


def operation_name(value: object) -> str:
    if not isinstance(value, str | int):
        raise BadInput("should be the name of an operation")
    try:
        return declaration_of(value).name
    except BadInput:
        # A vendor's operation is declared by its driver, which may not be loaded yet.
        vendor, dot, name = str(value).partition(".")
        if dot and vendor.lower() != TWIN_VENDOR:
            return f"{vendor.lower()}.{name.upper()}"
        raise


def base_name(value: object) -> str:
    """The one name that an operation and its twin go by."""
    name = operation_name(value)
    if not name.startswith(f"{TWIN_VENDOR}."):
        return name
    declaration = declaration_of(name)
    return (declaration.twin_of or declaration).name


BaseName = Annotated[str, parsed_by(base_name, str, {"type": ["string", "integer"]})]
OperationName = Annotated[str, parsed_by(operation_name, str, {"type": ["string", "integer"]})]
