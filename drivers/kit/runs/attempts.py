"""An attempt at a check as data, for a journal or for another process."""

from __future__ import annotations

import json
from typing import Any

from drivers.kit.cases import pack_case, unpack_case
from drivers.kit.checks import Attempt
from drivers.kit.judging import Outcome, Profile, Verdict


def encode_attempt(attempt: Attempt, **further: object) -> tuple[bytes, bytes]:
    """A line of JSON, without its end, and the archive of its case if it has one."""
    outcome = attempt.outcome
    record = {
        **further,
        "verdict": outcome.verdict,
        "message": outcome.message,
        "blamed": outcome.blamed,
        "has_case": outcome.case is not None,
        "fatal": outcome.fatal,
        "warning": outcome.warning,
        "profile": outcome.profile,
        "duration_s": attempt.duration_s,
    }
    line = json.dumps(record, separators=(",", ":"), default=lambda number: number.item())
    return line.encode(), pack_case(outcome.case) if outcome.case else b""


def decode_attempt(record: dict[str, Any], archive: bytes, where: str) -> Attempt:
    profile = record["profile"]
    outcome = Outcome(
        Verdict(record["verdict"]),
        str(record["message"]),
        tuple(record["blamed"]),
        unpack_case(archive, where) if record["has_case"] else None,
        bool(record["fatal"]),
        str(record["warning"]),
        Profile(tuple(profile[0]), dict(profile[1])) if profile else None,
    )
    return Attempt(outcome, float(record["duration_s"]))
