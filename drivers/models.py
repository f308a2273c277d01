"""Loading a model by the name that a user gives for it."""

from drivers.zoo import zoo_model, zoo_names
from hal import BadInput, Model, read_model
from hal.io.files import StrPath

ZOO_PREFIX = "zoo:"


def load_model(source: StrPath, *, allow_unknown: bool = False) -> Model:
    """The model in a `.tflite` or `.json` file, or the built-in one named `zoo:NAME`.

    With `allow_unknown`, an operation in a `.tflite` file that nnhal cannot compute becomes a
    placeholder, so that the model can still be planned and simulated.
    """
    if is_zoo_source(source):
        return zoo_model(str(source).strip()[len(ZOO_PREFIX) :])
    if source in zoo_names():
        raise BadInput(
            "a built-in model needs its prefix",
            where=source,
            hint=f"did you mean `{ZOO_PREFIX}{source}`?",
        )
    return read_model(source, allow_unknown=allow_unknown)


def is_zoo_source(source: StrPath) -> bool:
    """Whether `source` names a built-in model, and so is not to be resolved as a path."""
    return str(source).strip().lower().startswith(ZOO_PREFIX)
