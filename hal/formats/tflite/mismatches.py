"""Forms of operations that a file can spell, but in which LiteRT would compute something else."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from hal.enums import OperandType
from hal.errors import HalWarning, InvalidModel
from hal.formats.tflite.draft import Call, Draft, call_of
from hal.formats.tflite.tensors import differently_quantized
from hal.model import Model, Operation
from hal.operations.type_sets import (
    FLOAT16,
    FLOAT32,
    INT32,
    PER_CHANNEL,
    QUANT8,
    QUANT8_SIGNED,
    QUANT16_ASYMM,
)

_CONVOLUTIONS = "CONV_2D DEPTHWISE_CONV_2D GROUPED_CONV_2D TRANSPOSE_CONV_2D"
_COMPARISONS = "EQUAL NOT_EQUAL LESS LESS_EQUAL GREATER GREATER_EQUAL"
_PLAIN_8_BIT = (OperandType.TENSOR_INT8, OperandType.TENSOR_UINT8)


class Mismatch(NamedTuple):
    operations: str
    applies: Callable[[Call], bool]
    reason: str


def _is_deprecated(call: Call) -> bool:
    return bool(call.arguments["projection"].name == "SPARSE_DEPRECATED")


def _merges_batches(call: Call) -> bool:
    is_batch = not call.arguments["time_major"] and (call.x.shape or ())[:1] != (1,)
    return is_batch and bool(call.arguments["merge_outputs"])


def _repeats_sequence(call: Call) -> bool:
    is_sequence = bool(call.arguments["time_major"]) and (call.x.shape or ())[:1] != (1,)
    return is_sequence and call["forward_weights"].is_quantized


def _ignores_auxiliary_input(call: Call) -> bool:
    arguments = call.arguments
    is_unweighted = arguments["aux_x"] is not None and arguments["forward_aux_weights"] is None
    return is_unweighted and not arguments["time_major"]


def _has_wide_projection(call: Call) -> bool:
    projections = [call.arguments.get("projection_weights")]
    if call.operation.startswith("BIDIRECTIONAL"):
        projections = [call.arguments[name][-2] for name in ("forward_weights", "backward_weights")]
    return any(p and p.nominal_shape[:1] > p.nominal_shape[1:] for p in projections)


_MISMATCHES = [
    Mismatch(
        _CONVOLUTIONS,
        lambda call: call["filter"].type in QUANT8_SIGNED and call["filter"].zero_point != 0,
        "LiteRT's signed filters must have a zero point of 0",
    ),
    Mismatch(
        _CONVOLUTIONS,
        lambda call: call["filter"].type in PER_CHANNEL and call.x.type in QUANT8,
        "LiteRT takes per-channel filters only with signed inputs",
    ),
    Mismatch(
        "CAST",
        lambda call: not call.is_twin and call.x.type in INT32 and call.output.type in QUANT8,
        "LiteRT's CAST to 8 bits wraps round, where NNAPI's clamps",
    ),
    Mismatch(
        "DEQUANTIZE", lambda call: call.output.type in FLOAT16, "LiteRT dequantises only to float32"
    ),
    Mismatch(
        "EMBEDDING_LOOKUP",
        lambda call: call.output.type in FLOAT32 and call.x.zero_point != 0,
        "LiteRT needs a zero point of 0 in a table whose rows become float32",
    ),
    Mismatch(
        "MAXIMUM MINIMUM SELECT",
        lambda call: not call.is_twin and differently_quantized(call.x, call["y"], call.output),
        "LiteRT cannot rescale the values that it picks",
    ),
    Mismatch(
        _COMPARISONS,
        lambda call: call.x.dtype.itemsize == 1 and max(call.x.scale, call["y"].scale) >= 1,
        "LiteRT can compare 8-bit values only if their scales are below 1",
    ),
    Mismatch(
        f"ADD SUB MUL DIV REDUCE_SUM {_COMPARISONS}",
        lambda call: call.x.type in _PLAIN_8_BIT,
        "here LiteRT takes 8-bit integers to be quantised",
    ),
    Mismatch(
        "SUB DIV REDUCE_SUM NOT_EQUAL",
        lambda call: call.x.type is OperandType.TENSOR_INT16,
        "here LiteRT takes 16-bit integers to be quantised",
    ),
    Mismatch(
        "CONCATENATION",
        lambda call: (
            call.output.dtype.itemsize == 2
            and differently_quantized(*call.arguments["tensors"], call.output)
        ),
        "LiteRT joins 16-bit tensors without rescaling them",
    ),
    Mismatch(
        "SPACE_TO_BATCH_ND",
        lambda call: call.x.type in QUANT16_ASYMM,
        "LiteRT does not pad uint16 with its zero point",
    ),
    Mismatch(
        "litert.MATRIX_DIAG litert.MATRIX_SET_DIAG",
        lambda call: call.output.dtype.name in ("bool", "float16", "float64", "uint16"),
        "LiteRT takes a matrix of this type to be float32",
    ),
    Mismatch(
        "litert.ATAN2",
        lambda call: call.x.shape != call["y"].shape,
        "LiteRT's ATAN2 does not broadcast",
    ),
    Mismatch(
        "TOPK_V2", lambda call: True, "LiteRT's TOPK_V2 puts equal elements in the opposite order"
    ),
    Mismatch(
        "LSH_PROJECTION",
        lambda call: call["seeds"].type in FLOAT16 or _is_deprecated(call),
        "LiteRT has neither float16 seeds nor the SPARSE_DEPRECATED projection",
    ),
    Mismatch(
        "LSTM UNIDIRECTIONAL_SEQUENCE_LSTM BIDIRECTIONAL_SEQUENCE_LSTM",
        _has_wide_projection,
        "LiteRT overruns a buffer when a projection is wider than the cell",
    ),
    Mismatch(
        "BIDIRECTIONAL_SEQUENCE_LSTM",
        _merges_batches,
        "LiteRT overruns its state when it merges the outputs of batch-major sequences",
    ),
    Mismatch(
        "BIDIRECTIONAL_SEQUENCE_RNN",
        _repeats_sequence,
        "with 8-bit weights, LiteRT runs a time-major sequence once for each of its steps",
    ),
    Mismatch(
        "BIDIRECTIONAL_SEQUENCE_RNN",
        _ignores_auxiliary_input,
        "LiteRT ignores a batch-major auxiliary input that has no weights",
    ),
]
_LISTED = frozenset(name for mismatch in _MISMATCHES for name in mismatch.operations.split())


def mismatch_of(call: Call) -> str | None:
    """The reason why the builtin would not compute this call."""
    relevant = (m for m in _MISMATCHES if call.operation in m.operations.split())
    return next((mismatch.reason for mismatch in relevant if mismatch.applies(call)), None)


def warn_of_mismatches(model: Model) -> None:
    """For a model from a file, whose users expect LiteRT's results. Each reason is given once."""
    first_uses: dict[str | None, Operation] = {}
    for graph in (model.main, *model.main.referenced):
        for op in graph.operations:
            # Copies that the reader has added have no source.
            if op.source and op.base_type.name in _LISTED:
                with suppress(InvalidModel):
                    first_uses.setdefault(mismatch_of(call_of(Draft(), op)), op)
    for reason, op in first_uses.items():
        if reason:
            warn_of_difference(f"{op}: {reason}")


def warn_of_difference(cause: str) -> None:
    message = f"{cause}; nnhal computes what the file says, which LiteRT does not"
    warnings.warn(message, HalWarning, stacklevel=3)
