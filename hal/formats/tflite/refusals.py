"""Saying, in one message, what of a file cannot be computed."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

from hal.errors import HalWarning, InvalidModel

# The custom operations in which a vendor's compiler leaves its program.
_COMPILED_FOR = {
    "ethos-u": "Arm's Ethos-U, by Vela",
    "edgetpu-custom-op": "the Edge TPU",
    "edgetpu-custom-op-2": "the Edge TPU",
    "DISPATCH_OP": "LiteRT's dispatch to a vendor's runtime",
    "NeutronGraph": "NXP's Neutron",
    "vsi-npu": "VeriSilicon's VIP",
}
_STILL_WORKS = "`nnhal plan` and `nnhal simulate` still work, and guess what they cost"


@dataclass
class _Unsupported:
    """A builtin that could not be read, with the position and the reason of its first use."""

    builtin: str
    position: int
    reason: str | None
    further_uses: int = 0

    def __str__(self) -> str:
        others = f" and {self.further_uses} more" if self.further_uses else ""
        reason = f": {self.reason}" if self.reason else ""
        return f"{self.builtin} (at {self.position}{others}{reason})"


class Refusals:
    """`unread` is what is not understood of the file, apart from its operators."""

    def __init__(self, unread: Sequence[str]) -> None:
        self._unread = unread
        self._operators: dict[str, _Unsupported] = {}
        self.reasons: dict[int, str] = {}
        """Those that are known, by the operator's position."""

    def note(self, builtin: str, position: int, reason: str | None) -> None:
        if reason:
            self.reasons[position] = reason
        if builtin in self._operators:
            self._operators[builtin].further_uses += 1
        else:
            self._operators[builtin] = _Unsupported(builtin, position, reason)

    def refuse(self) -> None:
        if compiled := self._compilation():
            raise InvalidModel(
                f"{compiled}, and only that NPU can run it",
                hint="pass the model as it was before it was compiled; "
                "`nnhal plan` shows which operations the compiler left to the CPU",
            )
        if self._unread:
            raise InvalidModel(
                "; ".join(self._unread), hint="it may change what the model computes"
            )
        if self._operators:
            message = f"nnhal cannot compute these operations: {self._listed()}"
            raise InvalidModel(message, hint=_STILL_WORKS)

    def warn(self, model_name: str) -> None:
        """A plan names its placeholders, but cannot say what was wrong with them."""
        messages = [f"{unread}, and is ignored" for unread in self._unread]
        if compiled := self._compilation():
            messages.append(
                f"{compiled}. Its layers are hidden, so the times say nothing of that NPU; "
                "for those, pass the model as it was before it was compiled"
            )
        if any(entry.reason for entry in self._operators.values()):
            messages.append(f"nnhal cannot compute {self._listed()}")
        for message in messages:
            warnings.warn(f"{model_name}: {message}", HalWarning, stacklevel=3)

    def _listed(self) -> str:
        return "; ".join(map(str, self._operators.values()))

    def _compilation(self) -> str | None:
        for name in filter(_COMPILED_FOR.__contains__, self._operators):
            return f"the model is already compiled for an NPU (`{name}`: {_COMPILED_FOR[name]})"
        return None
