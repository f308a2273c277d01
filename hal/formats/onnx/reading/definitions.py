"""What a node's operation is defined by: a schema of ONNX's, or a function."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from onnx import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    NodeProto,
    TypeProto,
    checker,
    defs,
    shape_inference,
)

from hal.errors import InvalidModel
from hal.formats.onnx.drafting import OverLimit, require
from hal.model import limits

OLDEST_OPSET = 7
NATIVE_ERRORS = (shape_inference.InferenceError, checker.ValidationError, defs.SchemaError)
"""What the `onnx` package raises for a node that makes no sense."""

_FLAGS = {
    *("align_corners", "allowzero", "antialias", "ceil_mode", "center_point_box", "exclusive"),
    *("count_include_pad", "detect_negative", "detect_positive", "exclude_outside", "fmod"),
    *("input_forget", "interleaved", "inverse", "is_causal", "keepdims", "largest", "layout"),
    *("new_axis", "noop_with_empty_axes", "onesided", "periodic", "reverse", "saturate"),
    *("select_last_index", "sorted", "storage_order", "training_mode", "upper"),
}
_TYPES_BY_FIELD = {
    "f": AttributeProto.FLOAT,
    "i": AttributeProto.INT,
    "s": AttributeProto.STRING,
    "t": AttributeProto.TENSOR,
    "g": AttributeProto.GRAPH,
    "floats": AttributeProto.FLOATS,
    "ints": AttributeProto.INTS,
    "strings": AttributeProto.STRINGS,
}

Opsets = Mapping[str, int]
"""The version of each domain. ONNX's own is the empty string."""
FunctionKey = tuple[str, str, str]


class Schema(NamedTuple):
    """An `OpSchema`, with what is slow to ask of it."""

    native: Any
    version: int
    attribute_types: Mapping[str, int]
    defaults: Mapping[str, AttributeProto]
    inputs: range
    outputs: range


def require_text(*names: str | bytes) -> None:
    """Protobuf gives a string that is not UTF-8 as bytes."""
    require(all(isinstance(name, str) for name in names), "it is damaged: a name is not text")


def domain_of(entry: Any) -> str:
    return "" if entry.domain == "ai.onnx" else str(entry.domain)


def opsets_of(imports: Iterable[Any]) -> dict[str, int]:
    return {domain_of(entry): entry.version for entry in imports}


def function_key(node: NodeProto) -> FunctionKey:
    return node.domain, node.op_type, node.overload


@functools.lru_cache(maxsize=4096)
def schema_of(domain: str, op_type: str, opset: int) -> Schema | None:
    try:
        native = defs.get_schema(op_type, min(max(opset, 0), 1 << 30), domain)
    except defs.SchemaError:
        return None
    attributes: Mapping[str, Any] = native.attributes
    return Schema(
        native,
        native.since_version,
        {name: int(attribute.type) for name, attribute in attributes.items()},
        {name: a.default_value for name, a in attributes.items() if a.default_value.type},
        range(native.min_input, native.max_input + 1),
        range(native.min_output, native.max_output + 1),
    )


def check_node(node: NodeProto, schema: Schema) -> None:
    """What the schema alone can say against a node."""
    if not domain_of(node) and schema.version < OLDEST_OPSET:
        oldest = schema_of("", node.op_type, OLDEST_OPSET)
        is_current = oldest and oldest.version == schema.version
        require(is_current, f"it is from before opset {OLDEST_OPSET}, the oldest that nnhal reads")
    require(len(node.input) in schema.inputs, f"it cannot have {len(node.input)} inputs")
    require(len(node.output) in schema.outputs, f"it cannot have {len(node.output)} outputs")
    seen = set()
    for attribute in node.attribute:
        name, expected = attribute.name, schema.attribute_types.get(attribute.name)
        require(expected, f"it has no attribute `{name}` in this opset")
        require(attribute.type == expected, f"the attribute `{name}` has the wrong type")
        require(name not in seen, f"it has the attribute `{name}` twice")
        _check_value(attribute)
        seen.add(name)


def _check_value(attribute: AttributeProto) -> None:
    name = attribute.name
    for field, _ in attribute.ListFields():
        # A value in the field of another type would be read as 0, or as an empty list.
        fits = _TYPES_BY_FIELD.get(field.name, attribute.type) == attribute.type
        require(fits, f"the attribute `{name}` holds another type than it states")
    # Some runtimes take 2 for true, and others for false.
    require(name not in _FLAGS or attribute.i in (0, 1), f"`{name}` must be 0 or 1")


def standard_function(
    node: NodeProto, schema: Schema, opset: int, input_types: Sequence[TypeProto]
) -> FunctionProto:
    """The function by which ONNX defines this node, for its attributes and input types."""
    native = schema.native
    fitted = [v for v in native.context_dependent_function_opset_versions if v <= opset]
    general = [v for v in native.function_opset_versions if v <= opset]
    try:
        if fitted or (not general and native.has_context_dependent_function):
            version = max(fitted or native.context_dependent_function_opset_versions)
            types = [input_type.SerializeToString() for input_type in input_types]
            body = native.get_context_dependent_function_with_opset_version(
                version, node.SerializeToString(), types
            )
        else:
            body = native.get_function_with_opset_version(
                max(general or native.function_opset_versions)
            )
    except (ValueError, RuntimeError, IndexError, *NATIVE_ERRORS) as error:
        raise InvalidModel(f"ONNX does not define it in this form: {error}") from None
    function: FunctionProto = FunctionProto.FromString(body)
    require(function.node, "ONNX does not define it in this form")
    return function


def has_function(schema: Schema) -> bool:
    return bool(schema.native.has_function or schema.native.has_context_dependent_function)


def subgraphs_of(node: NodeProto) -> Iterator[GraphProto]:
    for attribute in node.attribute:
        if attribute.type == AttributeProto.GRAPH:
            yield attribute.g
        yield from attribute.graphs


def names_read(node: NodeProto) -> list[str]:
    """The node's inputs, and what its subgraphs take from the graphs around them."""
    names = dict.fromkeys(filter(None, node.input))
    for graph in subgraphs_of(node):
        own = {entry.name for entry in (*graph.input, *graph.initializer)}
        own.update(sparse.values.name for sparse in graph.sparse_initializer)
        own.update(name for inner in graph.node for name in inner.output)
        read = [name for inner in graph.node for name in names_read(inner)]
        read += [output.name for output in graph.output]
        names.update(dict.fromkeys(name for name in read if name not in own))
    return list(names)


def bound(node: NodeProto, attributes: Mapping[str, AttributeProto]) -> NodeProto:
    """A function's node, with the caller's attributes in place of those that it refers to."""
    if not any(a.ref_attr_name or a.type == AttributeProto.GRAPH for a in node.attribute):
        return node
    copy = NodeProto()
    copy.CopyFrom(node)
    del copy.attribute[:]
    for attribute in node.attribute:
        given = attributes.get(attribute.ref_attr_name) if attribute.ref_attr_name else attribute
        if given is None:
            continue
        added = copy.attribute.add()
        added.CopyFrom(given)
        added.name = attribute.name
        if given is attribute and attribute.type == AttributeProto.GRAPH:
            del added.g.node[:]
            added.g.node.extend(bound(inner, attributes) for inner in attribute.g.node)
    return copy


def check_expansion(graph: GraphProto, functions: Mapping[FunctionKey, FunctionProto]) -> None:
    """Refuse functions that call themselves, or that multiply a small file into a huge graph."""
    sizes: dict[FunctionKey, int] = {}

    def size_of(nodes: Iterable[NodeProto], depth: int) -> int:
        if depth > limits.MAX_SUBGRAPH_DEPTH:
            raise OverLimit(
                f"functions and subgraphs nest deeper than {limits.MAX_SUBGRAPH_DEPTH} levels"
            )
        total = 0
        for node in nodes:
            key = function_key(node)
            require_text(*key, node.name, *node.input, *node.output)
            if key in functions and key not in sizes:
                sizes[key] = size_of(functions[key].node, depth + 1)
            total += 1 + sizes.get(key, 0)
            total += sum(size_of(inner.node, depth + 1) for inner in subgraphs_of(node))
            if total > limits.MAX_OPERATIONS:
                raise OverLimit(f"the model has over {limits.MAX_OPERATIONS:,} nodes")
        return total

    size_of(graph.node, 0)
