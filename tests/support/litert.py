"""LiteRT as an independent judge: make small `.tflite` files, run them, and compare.

    x = random_tensor(rng, (1, 8, 8, 3), "int8", scale=0.05, zero_point=-3)
    y = Tensor("int8", (1, 4, 4, 3), scale=0.05, zero_point=-3)
    assert_agrees_on("MAX_POOL_2D", [x], [y], padding="VALID", stride_w=2, stride_h=2,
                     filter_width=2, filter_height=2)

Files are made with LiteRT's own schema classes, so they owe nothing to nnhal's writer. Options have
the names of the schema's fields, and the value of an enumeration may be given by name.
"""

from dataclasses import KW_ONLY, dataclass, replace

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from flatbuffers import flexbuffers

from drivers.cpu.driver import CpuDriver
from hal.enums import Arithmetic

RESOLVERS = {
    "reference": OpResolverType.BUILTIN_REF,
    "optimized": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    "xnnpack": OpResolverType.BUILTIN,
}
ARITHMETIC = {
    "reference": Arithmetic.LITERT_REFERENCE,
    "optimized": Arithmetic.LITERT_OPTIMIZED,
    "xnnpack": Arithmetic.XNNPACK,
}
FLOAT_TOLERANCE = 1e-5

# Where a builtin's options are not in the table that has its name.
_OPTION_TABLES = {
    "Pool2D": "AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D",
    "Reducer": "MEAN SUM REDUCE_MAX REDUCE_MIN REDUCE_PROD REDUCE_ANY REDUCE_ALL",
    "Conv3D": "CONV_3D_TRANSPOSE",
    "L2Norm": "L2_NORMALIZATION",
    "SequenceRNN": "UNIDIRECTIONAL_SEQUENCE_RNN",
}
_ENUMERATIONS = {
    "padding": schema.Padding,
    "fusedactivationfunction": schema.ActivationFunctionType,
    "mode": schema.MirrorPadMode,
    "type": schema.LSHProjectionType,
    "kerneltype": schema.LSTMKernelType,
    "combiner": schema.CombinerType,
    "weightsformat": schema.FullyConnectedOptionsWeightsFormat,
}


@dataclass(eq=False)
class Tensor:
    """A tensor of a file. `scale` may be a sequence: one for each index of `axis`.

    One that no operation writes is an input, fed with `value`, unless it is `constant` or
    `variable`. In `shape`, None is a size that the caller chooses.
    """

    dtype: str
    shape: tuple = ()
    _: KW_ONLY
    scale: object = None
    zero_point: object = 0
    axis: int = 0
    value: np.ndarray | None = None
    constant: bool = False
    variable: bool = False
    name: str = ""
    blocks: "FileBlocks | None" = None

    def like(self, shape=None, **changes):
        """A tensor of the same type and quantisation, for an output."""
        blank = {"value": None, "constant": False, "variable": False, "name": "", "blocks": None}
        return replace(self, shape=self.shape if shape is None else shape, **blank | changes)


@dataclass
class FileBlocks:
    """Blockwise quantisation, by `size` along the last axis or by `shape`."""

    scales: Tensor
    zero_points: Tensor | None = None
    size: int = 0
    shape: tuple | None = None


def narrow(values, dtype, **fields):
    """A constant of a type that NumPy lacks: "int4", "uint4", "int2" or "bfloat16"."""
    array = np.asarray(values)
    if dtype == "bfloat16":
        stored = (array.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
    else:
        low_bits = np.unpackbits(array.astype(np.uint8).reshape(-1, 1), axis=1, bitorder="little")
        stored = np.packbits(low_bits[:, : int(dtype[-1])], bitorder="little")
    return Tensor(dtype, array.shape, value=stored, constant=True, **fields)


def fed(value, dtype=None, **fields):
    """An input with this value. Python's numbers become int32 and float32."""
    if dtype is None and not isinstance(value, np.ndarray | np.generic):
        dtype = {"i": "int32", "f": "float32", "b": "bool"}[np.asarray(value).dtype.kind]
    array = np.asarray(value, dtype)
    return Tensor(array.dtype.name, array.shape, value=array, **fields)


def constant(value, dtype=None, **fields):
    return fed(value, dtype, constant=True, **fields)


def random_values(rng, shape, dtype, low=None, high=None):
    """Uniform in [low, high]: by default an integer type's range, ±1000 if wide, ±2 for floats."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype.kind == "f":
        least, most = -2, 2
    elif dtype.itemsize > 2:
        least, most = max(-1000, np.iinfo(dtype).min), 1000
    else:
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    low, high = least if low is None else low, most if high is None else high
    if dtype.kind == "f":
        return np.asarray(rng.uniform(low, high, shape), dtype)
    return np.asarray(rng.integers(low, high, shape, endpoint=True), dtype)


def random_tensor(rng, shape, dtype="float32", *, low=None, high=None, **fields):
    """An input with random values, or with `constant=True`, weights."""
    return fed(random_values(rng, shape, dtype, low, high), **fields)


class Op:
    """A builtin such as "CONV_2D", or a custom operation.

    An input is a `Tensor`, None if omitted, or an array, list or number, which becomes a constant.
    An option that names a subgraph takes its position in the file; the main graph is 0.
    """

    def __init__(self, name, inputs, outputs, /, *, intermediates=(), **options):
        self.name = name
        self.inputs = [x if x is None or isinstance(x, Tensor) else constant(x) for x in inputs]
        self.outputs = list(outputs)
        self.intermediates = list(intermediates)
        self.options = options


class Subgraph:
    """By default the inputs are what nothing writes, and the outputs the last operation's."""

    def __init__(self, ops, inputs=None, outputs=None):
        self.ops = list(ops)
        written = {tensor for op in self.ops for tensor in op.outputs}
        read = dict.fromkeys(x for op in self.ops for x in op.inputs if x is not None)
        unwritten = [x for x in read if not (x in written or x.constant or x.variable)]
        self.inputs = unwritten if inputs is None else list(inputs)
        self.outputs = self.ops[-1].outputs if outputs is None else list(outputs)

    @property
    def values(self):
        return [tensor.value for tensor in self.inputs]


def tflite_object(*subgraphs):
    """The file as the schema's `ModelT`, for tests that go on to give it a quirk."""
    model = schema.ModelT()
    model.version = 3
    model.buffers = [schema.BufferT()]
    names = list(dict.fromkeys(op.name for subgraph in subgraphs for op in subgraph.ops))
    model.operatorCodes = [_operator_code(name) for name in names]
    model.subgraphs = [_subgraph(subgraph, names, model.buffers) for subgraph in subgraphs]
    return model


def packed(model):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def tflite_file(*subgraphs):
    return packed(tflite_object(*subgraphs))


def one_operation(name, inputs, outputs, /, **options):
    return tflite_file(Subgraph([Op(name, inputs, outputs, **options)]))


def litert_interpreter(contents, kernels="reference", *, keep_tensors=False):
    interpreter = Interpreter(
        model_content=contents,
        experimental_op_resolver_type=RESOLVERS[kernels],
        experimental_preserve_all_tensors=keep_tensors,
        num_threads=1,
    )
    interpreter.allocate_tensors()
    return interpreter


def invoke(interpreter, inputs):
    """One execution. Variable tensors keep their values for the next."""
    details = interpreter.get_input_details()
    for detail, value in zip(details, inputs, strict=True):
        if tuple(detail["shape"]) != value.shape:
            interpreter.resize_tensor_input(detail["index"], value.shape)
    interpreter.allocate_tensors()
    for detail, value in zip(details, inputs, strict=True):
        interpreter.set_tensor(detail["index"], value)
    interpreter.invoke()
    return [np.array(interpreter.get_tensor(d["index"])) for d in interpreter.get_output_details()]


def run_litert(contents, inputs, kernels="reference"):
    """The outputs from LiteRT's "reference", "optimized" or "xnnpack" kernels."""
    return invoke(litert_interpreter(contents, kernels), inputs)


def assert_same(actual, expected, *, tolerance=FLOAT_TOLERANCE, steps=0, what="output"):
    """Floats agree to `tolerance` of the largest value, and integers to `steps`."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), (
        f"{what}: {actual.dtype}{actual.shape}, but LiteRT has {expected.dtype}{expected.shape}"
    )
    if expected.dtype.kind == "f":
        largest = float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
        np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * largest, err_msg=what)
    elif steps:
        np.testing.assert_allclose(actual.astype(int), expected, rtol=0, atol=steps, err_msg=what)
    else:
        np.testing.assert_array_equal(actual, expected, err_msg=what)


def assert_agrees(contents, inputs, *, kernels="reference", executions=1, **closeness):
    """Assert that nnhal reads and computes a file as LiteRT does, and return the model.

    State is carried through `executions` runs. `closeness` is as for `assert_same`.
    """
    from hal.formats.tflite.reader import model_from_tflite

    interpreter = litert_interpreter(contents, kernels)
    model = model_from_tflite(contents, "test")
    prepared = CpuDriver(arithmetic=ARITHMETIC[kernels]).prepare(model)
    state = model.state
    for execution in range(executions):
        results = prepared.execute([*inputs, *state])
        outputs, state = results[: len(model.outputs)], results[len(model.outputs) :]
        for position, pair in enumerate(zip(outputs, invoke(interpreter, inputs), strict=True)):
            assert_same(*pair, **closeness, what=f"output {position} of execution {execution}")
    return model


def assert_agrees_on(
    name,
    inputs,
    outputs,
    /,
    *,
    kernels="reference",
    executions=1,
    tolerance=FLOAT_TOLERANCE,
    steps=0,
    **options,
):
    """`assert_agrees` for a file of one operation, fed with its tensors' values."""
    graph = Subgraph([Op(name, inputs, outputs, **options)])
    return assert_agrees(
        tflite_file(graph),
        graph.values,
        kernels=kernels,
        executions=executions,
        tolerance=tolerance,
        steps=steps,
    )


def _operator_code(name):
    code = schema.OperatorCodeT()
    code.builtinCode = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
    code.deprecatedBuiltinCode = min(code.builtinCode, 127)
    if code.builtinCode == schema.BuiltinOperator.CUSTOM:
        code.customCode = name
    return code


def _subgraph(subgraph, names, buffers):
    positions = {}

    def indices(tensors):
        return [-1 if x is None else positions.setdefault(x, len(positions)) for x in tensors]

    result = schema.SubGraphT()
    result.inputs = indices(subgraph.inputs)
    result.operators = []
    for op in subgraph.ops:
        operator = schema.OperatorT()
        operator.opcodeIndex = names.index(op.name)
        operator.inputs, operator.outputs = indices(op.inputs), indices(op.outputs)
        operator.intermediates = indices(op.intermediates)
        _set_options(operator, op)
        result.operators.append(operator)
    result.outputs = indices(subgraph.outputs)
    for tensor in [tensor for tensor in positions if tensor.blocks]:
        indices([tensor.blocks.scales, tensor.blocks.zero_points])
    result.tensors = [_tensor(tensor, positions, buffers) for tensor in positions]
    return result


def _tensor(tensor, positions, buffers):
    result = schema.TensorT()
    result.name = tensor.name or f"tensor{positions[tensor]}"
    result.type = getattr(schema.TensorType, tensor.dtype.upper())
    result.shape = [1 if size is None else int(size) for size in tensor.shape]
    if None in tensor.shape:
        result.shapeSignature = [-1 if size is None else int(size) for size in tensor.shape]
    result.hasRank = True
    result.isVariable = tensor.variable
    if tensor.scale is not None:
        scales = np.atleast_1d(np.asarray(tensor.scale, np.float32))
        result.quantization = schema.QuantizationParametersT()
        result.quantization.scale = scales
        result.quantization.zeroPoint = np.full(scales.shape, tensor.zero_point, np.int64)
        result.quantization.quantizedDimension = tensor.axis
    if blocks := tensor.blocks:
        result.quantization = schema.QuantizationParametersT()
        result.quantization.detailsType = schema.QuantizationDetails.BlockwiseQuantization
        details = result.quantization.details = schema.BlockwiseQuantizationT()
        details.scales = positions[blocks.scales]
        details.zeroPoints = positions.get(blocks.zero_points, -1)
        details.blockSize, details.blockShape = blocks.size, blocks.shape
    if tensor.constant:
        result.buffer = len(buffers)
        buffers.append(schema.BufferT())
        buffers[-1].data = np.frombuffer(tensor.value.tobytes(), np.uint8)
    return result


def _plain(name):
    return name.replace("_", "").lower()


def _set_options(operator, op):
    if not hasattr(schema.BuiltinOperator, op.name):
        operator.customOptions = list(flexbuffers.Dumps(op.options))
        return
    stem = next((t for t, names in _OPTION_TABLES.items() if op.name in names.split()), op.name)
    tables = [
        (slot, name)
        for slot in ("Options", "Options2")
        for name in vars(getattr(schema, f"Builtin{slot}"))
        if _plain(name) == _plain(stem) + "options"
    ]
    if not tables:
        assert not op.options, f"{op.name} takes no options"
        return
    slot, table = tables[0]
    options = getattr(schema, f"{table}T")()
    fields = {_plain(field): field for field in vars(options)}
    for key, value in op.options.items():
        assert _plain(key) in fields, f"{table} has {list(fields.values())}, not {key}"
        if isinstance(value, str) and _plain(key) not in ("container", "sharedname", "name"):
            value = getattr(_ENUMERATIONS.get(_plain(key), schema.TensorType), value.upper())
        setattr(options, fields[_plain(key)], value)
    setattr(operator, f"builtin{slot}Type", getattr(getattr(schema, f"Builtin{slot}"), table))
    setattr(operator, f"builtin{slot}", options)
