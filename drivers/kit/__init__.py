"""The conformance kit: what `nnhal conform`, `compare` and `fuzz` do, from Python."""

from drivers.kit.checks import file_checks, select
from drivers.kit.comparison import compare
from drivers.kit.conformance import run_checks
from drivers.kit.fuzzing import fuzz
from drivers.kit.suite import generated_checks

__all__ = ["compare", "file_checks", "fuzz", "generated_checks", "run_checks", "select"]
