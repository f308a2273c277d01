"""Loading a model by the name that a user gives for it."""

from drivers.cpu.shape_arithmetic import with_computed_shapes
from drivers.zoo import zoo_model, zoo_names
from hal import BadInput, Model, read_model
from hal.formats.model_files import refuse_precision, refuse_signature
from hal.io.files import StrPath, errors_inside
from hal.model import Dims, Shapes, with_sizes

ZOO_PREFIX = "zoo:"


def load_model(
    source: StrPath,
    *,
    allow_unknown: bool = False,
    signature: str | None = None,
    dims: Dims | None = None,
    shapes: Shapes | None = None,
    precision: str | None = None,
) -> Model:
    """The model in a `.tflite`, `.onnx` or `.json` file, or the built-in one named `zoo:NAME`.

    With `allow_unknown`, an operation in the file that nnhal cannot compute becomes a
    placeholder, so that the model can still be planned and simulated. `signature`, `dims`,
    `shapes` and a decoder's `precision` are as for `hal.read_model`.
    """
    if is_zoo_source(source):
        refuse_signature(signature, source)
        refuse_precision(precision, source)
        model = zoo_model(str(source).strip()[len(ZOO_PREFIX) :])
        with errors_inside(source):
            return with_sizes(model, dims, shapes)
    if source in zoo_names():
        raise BadInput(
            "a built-in model needs its prefix",
            where=source,
            hint=f"did you mean `{ZOO_PREFIX}{source}`?",
        )
    model = read_model(
        source,
        allow_unknown=allow_unknown,
        signature=signature,
        dims=dims,
        shapes=shapes,
        precision=precision,
    )
    with errors_inside(source):
        return with_computed_shapes(model) if dims or shapes else model


def is_zoo_source(source: StrPath) -> bool:
    """Whether `source` names a built-in model, and so is not to be resolved as a path."""
    return str(source).strip().lower().startswith(ZOO_PREFIX)
