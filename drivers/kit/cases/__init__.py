"""Cases: a model, its inputs and the outputs that are right, within a tolerance."""

from drivers.kit.cases.archives import pack_case, unpack_case
from drivers.kit.cases.case import (
    ORACLE,
    Case,
    Expected,
    RefusedCase,
    case_expecting,
    exact_case,
    for_real_data,
    is_random,
    main_type,
    type_label,
)
from drivers.kit.cases.features import MAX_DESCRIBED, Feature, Features, features_of
from drivers.kit.cases.files import check_destination, find_case_files, read_cases, write_cases
from drivers.kit.cases.impostors import why_blind
from drivers.kit.cases.listing import listing
from drivers.kit.cases.propagation import has_leeway, noisy_runs, other_runs
from drivers.kit.cases.real_numbers import (
    along,
    in_steps,
    quantization_for,
    real_results,
    real_results_of,
    real_values,
    stored_values,
)
from drivers.kit.cases.recording import Recording, Tensors
from drivers.kit.cases.spread import OVERFLOW, Spread
from drivers.kit.cases.tolerances import (
    absolute_error,
    describe_mismatch,
    is_half,
    strict_tolerance,
    tolerance_for_values,
)
from drivers.kit.cases.traits import decides, is_rounded, only_moves

__all__ = [
    "MAX_DESCRIBED",
    "ORACLE",
    "OVERFLOW",
    "Case",
    "Expected",
    "Feature",
    "Features",
    "Recording",
    "RefusedCase",
    "Spread",
    "Tensors",
    "absolute_error",
    "along",
    "case_expecting",
    "check_destination",
    "decides",
    "describe_mismatch",
    "exact_case",
    "features_of",
    "find_case_files",
    "for_real_data",
    "has_leeway",
    "in_steps",
    "is_half",
    "is_random",
    "is_rounded",
    "listing",
    "main_type",
    "noisy_runs",
    "only_moves",
    "other_runs",
    "pack_case",
    "quantization_for",
    "read_cases",
    "real_results",
    "real_results_of",
    "real_values",
    "stored_values",
    "strict_tolerance",
    "tolerance_for_values",
    "type_label",
    "unpack_case",
    "why_blind",
    "write_cases",
]
