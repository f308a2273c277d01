"""In which order checks run ahead, and which stay together in one job."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from operator import attrgetter

from drivers.kit.checks import COMMON_OPERATIONS, Check

Batch = list[Check]
"""One job runs these in turn, as they use the same cases."""
Stage = list[Batch]
"""All of a stage is done before the next begins."""

_OPERATIONS_FOR_A_JOB = 8
_LAYERS = (*COMMON_OPERATIONS, "SOFTMAX", "BATCH_MATMUL", "MEAN", "RESIZE_BILINEAR")
_MAIN_TYPES = ("", "float32", "quant8_asymm_signed", "quant8_asymm")
_NUMBER = re.compile(r"[/-]\d+$")


def stages_for(checks: Sequence[Check], jobs: int) -> list[Stage]:
    """The cases that others build on come first, so that every job has the same to build on."""
    operations = {check.operation for check in checks if check.recall}
    if len(operations) < _OPERATIONS_FOR_A_JOB * jobs:
        later = sorted(
            (check for check in checks if not check.recall), key=attrgetter("is_long"), reverse=True
        )
        return [[[check] for check in checks if check.recall], [[check] for check in later]]
    own: defaultdict[str, Batch] = defaultdict(list)
    others: defaultdict[tuple[str, str], Batch] = defaultdict(list)
    for check in checks:
        if check.name.startswith(f"{check.operation}/") and check.operation in operations:
            own[check.operation].append(check)
        else:
            others[check.operation or check.name, check.type].append(check)
    # The longest go first, so that the jobs end together.
    return [
        sorted(own.values(), key=len, reverse=True),
        sorted(others.values(), key=lambda batch: (batch[0].is_long, len(batch)), reverse=True),
    ]


def most_telling_first(checks: Sequence[Check]) -> list[Check]:
    """A case of everything before a second of anything, leaning to what real networks use."""
    seen: Counter[str] = Counter()
    turns = {}
    for check in checks:
        family = str(check.file or _NUMBER.sub("", check.name))
        seen[family] += 1
        is_usual = not check.operation or set(check.operation.split("+")) <= set(_LAYERS)
        rarity = (1 if is_usual else 4) * (1 if check.type in _MAIN_TYPES else 3)
        turns[check] = (check.is_long, (seen[family] + _delay(check)) * rarity)
    return sorted(checks, key=turns.__getitem__)


def _delay(check: Check) -> int:
    """In turns. A plain case comes before a hard one, and that before one of many executions."""
    if check.recall or check.file:
        return 0
    return 6 if check.builds_on else 2
