"""Cases: a model, its inputs and the outputs that are right, within a tolerance."""

from drivers.kit.cases.case import (
    ORACLE,
    Case,
    Expected,
    RefusedCase,
    case_expecting,
    exact_case,
    is_random,
    main_type,
    type_label,
)
from drivers.kit.cases.files import check_destination, find_case_files, read_cases, write_cases
from drivers.kit.cases.propagation import allowing_for_propagation, decides, is_rounded
from drivers.kit.cases.real_numbers import (
    along,
    quantization_for,
    real_results,
    real_values,
    stored_values,
)
from drivers.kit.cases.recording import Recording, Tensors
from drivers.kit.cases.tolerances import absolute_error, describe_mismatch, strict_tolerance

__all__ = [
    "ORACLE",
    "Case",
    "Expected",
    "Recording",
    "RefusedCase",
    "Tensors",
    "absolute_error",
    "allowing_for_propagation",
    "along",
    "case_expecting",
    "check_destination",
    "decides",
    "describe_mismatch",
    "exact_case",
    "find_case_files",
    "is_random",
    "is_rounded",
    "main_type",
    "quantization_for",
    "read_cases",
    "real_results",
    "real_values",
    "stored_values",
    "strict_tolerance",
    "type_label",
    "write_cases",
]
