"""A stand-in for a size or an attribute that is only known at execution.

Operation rules are written as if everything were known. Arithmetic and comparisons on `UNKNOWN`
give `UNKNOWN`, a requirement on it passes for now, and branching on it raises `NotYetKnown`, which
postpones the rest of the rule. The whole rule runs again at execution, on the real values.
"""

from typing import Any, NoReturn, Self


class NotYetKnown(Exception):
    """A rule needs something that only the execution will supply."""


class _Unknown:
    def _absorb(self, *_: object) -> Self:
        return self

    def _postpone(self, *_: object) -> NoReturn:
        raise NotYetKnown

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _absorb
    __floordiv__ = __rfloordiv__ = __truediv__ = __rtruediv__ = __mod__ = __rmod__ = _absorb
    __neg__ = __abs__ = __and__ = __rand__ = __or__ = __ror__ = _absorb
    __lt__ = __le__ = __gt__ = __ge__ = _absorb
    __eq__ = __ne__ = _absorb  # type: ignore[assignment]
    __bool__ = __index__ = __int__ = __float__ = __iter__ = __len__ = __getitem__ = _postpone
    __hash__ = _postpone

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):
            raise AttributeError(name)
        raise NotYetKnown

    def __repr__(self) -> str:
        return "?"

    def __format__(self, _: str) -> str:
        return "?"

    def __reduce__(self) -> str:
        return "UNKNOWN"


UNKNOWN: Any = _Unknown()
