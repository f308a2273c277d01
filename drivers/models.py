"""Loading a model by the name that a user gives for it."""

from pathlib import Path

from hal.formats.model_files import read_model
from hal.model import Model

ZOO_PREFIX = "zoo:"


def load_model(source: str | Path, *, allow_unknown: bool = False) -> Model:
    """The model in a `.tflite` or `.json` file, or the built-in one named `zoo:NAME`.

    With `allow_unknown`, a file's operations that nnhal cannot compute are kept as placeholders,
    so that the model can still be planned and simulated.
    """
    if is_zoo_source(source):
        from drivers.zoo import zoo_model

        return zoo_model(str(source).strip()[len(ZOO_PREFIX) :])
    return read_model(source, allow_unknown=allow_unknown)


def is_zoo_source(source: str | Path) -> bool:
    """Whether `source` names a built-in model, and so is not to be resolved as a path."""
    return str(source).strip().lower().startswith(ZOO_PREFIX)
