from dataclasses import replace

import numpy as np

from drivers import CpuDriver
from drivers.kit.cases.case import RefusedCase
from drivers.kit.cases.files import find_case_files, read_cases
from drivers.kit.cases.tolerances import EXACT
from drivers.kit.judging.outcomes import PASSED
from drivers.kit.judging.running import run_case
from tests.support.shared import shared


def with_exact_int32(case):
    def tightened(expected):
        is_int32 = expected and expected.value is not None and expected.value.dtype == np.int32
        return replace(expected, tolerance=EXACT) if is_int32 else expected

    return replace(case, outputs=[tightened(expected) for expected in case.outputs])


def test_the_oracle_passes_all_of_androids_vectors_at_their_feature_levels():
    driver, count, not_passed, wrong_levels = CpuDriver(), 0, {}, {}
    for file in find_case_files(shared("cases/nnapi")):
        for case in read_cases(file):
            count += 1
            if isinstance(case, RefusedCase):
                continue
            if (outcome := run_case(with_exact_int32(case), driver)) != PASSED:
                not_passed[case.name] = outcome
            level_is_binding = not (case.expect_failure or case.runtime_only or case.model.relaxed)
            if level_is_binding and case.model.level != case.min_level:
                wrong_levels[case.name] = case.model.level, case.min_level

    assert (count, not_passed, wrong_levels) == (7510, {}, {})
