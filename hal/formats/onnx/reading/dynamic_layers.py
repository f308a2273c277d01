"""Finding the five nodes in which a file spells one dynamically quantised layer.

DynamicQuantizeLinear feeds MatMulInteger or ConvInteger, whose sums are cast to float and
multiplied by the product of the two scales. That last node is replaced, and the others are
then lowered only if something else reads them.
"""

from collections.abc import Mapping, Sequence

from onnx import NodeProto, TensorProto, helper

from hal.formats.onnx.lowerings.dynamic_quantization import OWN_DOMAIN
from hal.formats.onnx.lowerings.quantization import MICROSOFT

Writers = Mapping[str, NodeProto]


def with_dynamic_layers(
    nodes: Sequence[NodeProto], ranks: Mapping[str, int]
) -> Sequence[NodeProto]:
    """`ranks` are those of the graph's constants."""
    if not any(node.op_type == "DynamicQuantizeLinear" for node in nodes):
        return nodes
    writers = {name: node for node in nodes if not node.domain for name in node.output}
    return [
        _spelt_out(node, writers, ranks) or _half_fused(node, writers) or node for node in nodes
    ]


def _writer(writers: Writers, name: str, *op_types: str) -> NodeProto | None:
    node = writers.get(name)
    return node if node and node.op_type in op_types and node.input else None


def _float_input(writers: Writers, steps: str, scale: str, zero_point: str) -> str | None:
    """What one DynamicQuantizeLinear made these three of."""
    node = _writer(writers, steps, "DynamicQuantizeLinear")
    return node.input[0] if node and list(node.output) == [steps, scale, zero_point] else None


def _spelt_out(node: NodeProto, writers: Writers, ranks: Mapping[str, int]) -> NodeProto | None:
    if node.op_type != "Mul" or node.domain or len(node.input) != 2:
        return None
    sums, factor = sorted(node.input, key=lambda name: not _writer(writers, name, "Cast"))
    cast, scales = _writer(writers, sums, "Cast"), _writer(writers, factor, "Mul")
    product = cast and _writer(writers, cast.input[0], "MatMulInteger", "ConvInteger")
    if not (cast and product and scales and len(scales.input) == 2 and len(product.input) > 2):
        return None
    if not any(each.name == "to" and each.i == TensorProto.FLOAT for each in cast.attribute):
        return None
    scale, weight_scale = sorted(scales.input, key=lambda name: name in ranks)
    steps, weights, zero_point, *weight_zero_point = product.input
    x = _float_input(writers, steps, scale, zero_point)
    if x is None or ranks.get(weight_scale, 2) > 1:
        return None
    is_conv = product.op_type == "ConvInteger"
    layer = helper.make_node(
        "DynamicQuantizeConv" if is_conv else "DynamicQuantizeMatMul",
        [x, weights, weight_scale, *weight_zero_point],
        node.output,
        product.name,
        domain=OWN_DOMAIN if is_conv else MICROSOFT,
    )
    layer.attribute.extend(product.attribute)
    return layer


def _half_fused(node: NodeProto, writers: Writers) -> NodeProto | None:
    """ONNX Runtime's optimiser leaves this form where several layers share an input."""
    if (node.domain, node.op_type) != (MICROSOFT, "MatMulIntegerToFloat") or len(node.input) < 5:
        return None
    steps, weights, scale, weight_scale, zero_point, *rest = node.input
    x = _float_input(writers, steps, scale, zero_point)
    if x is None or node.attribute:
        return None
    inputs = [x, weights, weight_scale, *rest]
    return helper.make_node(
        "DynamicQuantizeMatMul", inputs, node.output, node.name, domain=MICROSOFT
    )
