"""The life cycle that models, compilations and memory descriptions share."""

from collections.abc import Callable
from typing import Generic, TypeVar

from hal import BadState

Product = TypeVar("Product")


class Builder(Generic[Product]):
    """It can be changed until `finish`, which leaves it finished or, by failing, invalid."""

    noun: str
    _closed = False
    _product: Product | None = None

    @property
    def finished(self) -> Product:
        if self._product is None:
            state = "is invalid, as `finish` failed" if self._closed else "is not finished"
            raise BadState(f"the {self.noun} {state}")
        return self._product

    def _require_open(self) -> None:
        if self._closed:
            raise BadState(f"`finish` has already been called on the {self.noun}")

    def _finish_with(self, make: Callable[[], Product]) -> None:
        self._require_open()
        self._closed = True
        self._product = make()
