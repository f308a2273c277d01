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
from drivers.kit.cases.propagation import (
    allowing_for_propagation,
    decides,
    is_rounded,
    judged_together,
)
from drivers.kit.cases.recording import Tensors, Trace
from drivers.kit.cases.tolerances import absolute_error, describe_mismatch, strict_tolerance
from drivers.kit.cases.variants import (
    expecting,
    with_other_inputs,
    with_other_weights,
    with_unknown_shapes,
)

__all__ = [
    "ORACLE",
    "Case",
    "Expected",
    "RefusedCase",
    "Tensors",
    "Trace",
    "absolute_error",
    "allowing_for_propagation",
    "case_expecting",
    "check_destination",
    "decides",
    "describe_mismatch",
    "exact_case",
    "expecting",
    "find_case_files",
    "is_random",
    "is_rounded",
    "judged_together",
    "main_type",
    "read_cases",
    "strict_tolerance",
    "type_label",
    "with_other_inputs",
    "with_other_weights",
    "with_unknown_shapes",
    "write_cases",
]
