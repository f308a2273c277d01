"""Which operations each row of a profile timed, where a compiler has fused, split and renamed."""

from __future__ import annotations

import difflib
import itertools
import re
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence

from drivers.simulated.cost import demand_of
from drivers.simulated.cost.demand import WEIGHTED_CLASSES
from hal import BadInput, Operation, Work
from hal.fusions import find_fusions
from hal.operations import VIEW, OperationClass
from sim.calibration.profiles.rows import Profile, Row, warn_left_out

_UNMATCHED_SHARE = 0.05
_MOST_UNTIMED_SHARE = 0.5
_SIZE_TOLERANCE = 1.25
_FUSIBLE = (OperationClass.ELEMENTWISE, OperationClass.NONLINEAR, OperationClass.MOVEMENT)
_PRODUCT = "product"
_PRODUCT_WORDS = re.compile("conv(?!ert)|gemm|matmul|fullyconnected|attention")
_SYNONYMS = {"averagepool": "avgpool", "poolavg": "avgpool", "poolmax": "maxpool"}
_SYNONYMS |= {"concatenation": "concat", "logistic": "sigmoid", "reducemean": "mean"}

Operator = tuple[Operation, ...]
"""The operations that one operator of a file became."""


def operators_of(work: Work) -> list[Operator]:
    numbered = enumerate(work.operations)
    groups = itertools.groupby(numbered, key=lambda entry: entry[1].source or entry[0])
    return [tuple(op for _, op in group) for _, group in groups]


def type_of(operator: Operator) -> str:
    return operator[0].source.name if operator[0].source else operator[0].type.name


def in_order(kinds: Sequence[str], others: Sequence[str]) -> dict[int, int]:
    """For positions in the first sequence, those of their counterparts in the second."""
    blocks = difflib.SequenceMatcher(None, kinds, others, autojunk=False).get_matching_blocks()
    return {a + offset: b + offset for a, b, size in blocks for offset in range(size)}


def match_by_name(profile: Profile, work: Work) -> dict[Row, list[Operation]]:
    """Rows, each with the time of those that belong with it, and the operations that they cover.

    The operations must be linked by their tensors, as those of a model are.
    """
    rows, operators = profile.rows, operators_of(work)
    anchors = _by_name(rows, operators)
    if _lost_share(rows, anchors) > _UNMATCHED_SHARE:
        anchors = min(anchors, _by_order(rows, operators), key=lambda a: _lost_share(rows, a))
    if not anchors or _lost_share(rows, anchors) > _UNMATCHED_SHARE:
        lost = [row for at, row in enumerate(rows) if at not in anchors and _is_product(row)]
        first = f", such as {max(lost, key=lambda row: row.time_ns)}" if lost else ""
        raise BadInput(f"the profile has layers that the model lacks{first}", hint=profile.advice)

    unit = profile.main_unit()
    rows_of: dict[int, list[Row]] = defaultdict(list)
    for row, operator in _attributed(rows, anchors):
        rows_of[operator].append(row)
    _require_same_sizes(rows_of, operators)
    elsewhere = {at for at, own in rows_of.items() if all(row.unit != unit for row in own)}
    warn_left_out(f"not run on {unit}", [rows_of[at][0] for at in sorted(elsewhere)])
    times_ns = {at: sum(r.time_ns for r in own if r.unit == unit) for at, own in rows_of.items()}
    heads = _heads(operators, work, {at for at in rows_of if times_ns[at] or at in elsewhere})
    _require_most_timed(operators, heads, profile.advice)

    covered: dict[int, list[int]] = defaultdict(list)
    for at, head in sorted(heads.items()):
        covered[head].append(at)
    matched = {}
    for head in sorted(covered.keys() - elsewhere):
        total = rows_of[head][0]._replace(time_ns=sum(times_ns.get(at, 0) for at in covered[head]))
        matched[total] = [op for at in covered[head] for op in operators[at]]
    return matched


def _plain(name: str) -> str:
    """Converters replace the punctuation in names."""
    return re.sub(r"[\W_]+", "_", name).strip("_")


def _kind(type_name: str) -> str:
    """What the names that several tools have for one type have in common."""
    word = re.sub(r"^elementwise|2d$", "", re.sub(r"[\W_]", "", type_name).lower())
    return _PRODUCT if _PRODUCT_WORDS.search(word) else _SYNONYMS.get(word, word)


def _is_product(row: Row) -> bool:
    return _kind(row.type) == _PRODUCT


def _multiplies(operator: Operator) -> bool:
    return any(demand_of(op).kind in WEIGHTED_CLASSES for op in operator)


def _kind_of(operator: Operator) -> str:
    return _PRODUCT if _multiplies(operator) else _kind(type_of(operator).partition(" ")[0])


def _by_name(rows: Sequence[Row], operators: Sequence[Operator]) -> dict[int, int]:
    """A row is named for a node or for its output, perhaps with something added."""
    named = {_plain(t.name): at for at, ops in enumerate(operators) for o in ops for t in o.outputs}
    nodes = (re.search("`(.*)`", type_of(operator)) for operator in operators)
    named |= {_plain(node[1]): at for at, node in enumerate(nodes) if node}
    named.pop("", None)
    anchors = {}
    for position, row in enumerate(rows):
        words = _plain(row.name.removeprefix("fused ")).split("_")
        stems = ("_".join(words[:count]) for count in range(len(words), 0, -1))
        stem = next((stem for stem in stems if stem in named), None)
        if stem is None:
            continue
        at, is_exact = named[stem], stem == "_".join(words)
        if _is_product(row):
            found = _product_before(operators, at)
        else:
            is_alike = _kind(row.type) == _kind_of(operators[at]) or "Fusion" in row.name
            found = at if is_exact or is_alike or not row.type else None
        if found is not None:
            anchors[position] = found
    return anchors


def _product_before(operators: Sequence[Operator], at: int) -> int | None:
    """A fused layer may have the name of its last part."""
    for earlier in range(at, max(at - 3, -1), -1):
        if _multiplies(operators[earlier]):
            return earlier
        read = {tensor for op in operators[earlier] for tensor in op.inputs}
        if earlier and read.isdisjoint(operators[earlier - 1][-1].outputs):
            break
    return None


def _by_order(rows: Sequence[Row], operators: Sequence[Operator]) -> dict[int, int]:
    """Without names, the products at least have to pair off exactly."""
    names = [(row.name or row.line, row.type) for row in rows]
    firsts = [at for at in range(len(rows)) if not at or names[at] != names[at - 1]]
    kinds, others = [_kind(rows[at].type) for at in firsts], list(map(_kind_of, operators))
    if kinds.count(_PRODUCT) != others.count(_PRODUCT):
        return {}
    products = [
        [at for at, kind in enumerate(each) if kind == _PRODUCT] for each in (kinds, others)
    ]
    pairs = in_order(kinds, others) | dict(zip(*products, strict=True))
    ends = [*firsts[1:], len(rows)]
    return {at: other for one, other in pairs.items() for at in range(firsts[one], ends[one])}


def _lost_share(rows: Sequence[Row], anchors: dict[int, int]) -> float:
    """Of the time, that of products without a counterpart; or of all such rows, if it is most."""
    lost = [row for at, row in enumerate(rows) if at not in anchors]
    total_ns = sum(row.time_ns for row in rows) or 1
    share = sum(row.time_ns for row in lost) / total_ns
    products_ns = sum(row.time_ns for row in lost if _is_product(row))
    return share if share > _MOST_UNTIMED_SHARE else products_ns / total_ns


def _attributed(rows: Sequence[Row], anchors: dict[int, int]) -> Iterator[tuple[Row, int]]:
    """A small layer that the model lacks is part of the next of its type, or else of the last."""
    last = anchors[min(anchors)]
    lost = []
    for _, run in itertools.groupby(enumerate(rows), key=lambda entry: entry[1].type):
        entries = list(run)
        for offset, (position, row) in enumerate(entries):
            if position not in anchors and _is_product(row):
                lost.append(row)
                continue
            later = (anchors[at] for at, _ in entries[offset:] if at in anchors)
            last = next(later, last) if row.type or position in anchors else last
            yield row, last
    warn_left_out("not in the model", lost)


def _heads(operators: Sequence[Operator], work: Work, timed: set[int]) -> dict[int, int]:
    """For each operator that can be placed, the timed one that it ran as a part of."""
    at_of = {op: at for at, operator in enumerate(operators) for op in operator}
    heads, in_fusions = {at: at for at in timed}, set()
    for fusion in find_fusions(work.operations, work.outputs):
        parts = {at_of[op] for op in fusion.parts}
        in_fusions |= {at for at in parts if not _multiplies(operators[at])}
        if len(known := parts & timed) == 1:
            heads |= dict.fromkeys(parts, known.pop())
    writer = {tensor: at for op, at in at_of.items() for tensor in op.outputs}
    for at, operator in enumerate(operators):
        is_view = all(op.declaration.cost is VIEW for op in operator)
        is_light = at in in_fusions or all(demand_of(op).kind.broad in _FUSIBLE for op in operator)
        if (is_view and heads.get(at, at) == at) or (is_light and at not in heads):
            sources = [writer.get(tensor, at) for op in operator for tensor in op.inputs]
            if earlier := [source for source in sources if source != at and source in heads]:
                heads[at] = heads[max(earlier)]
    return heads


def _require_same_sizes(rows_of: dict[int, list[Row]], operators: Sequence[Operator]) -> None:
    ratios = []
    for at, rows in rows_of.items():
        products = [op for op in operators[at] if demand_of(op).kind in WEIGHTED_CLASSES]
        for row in filter(_is_product, rows) if len(products) == 1 else ():
            if row.results:
                ratios.append(row.results / max(products[0].output.size, 1))
            elif row.products:
                ratios.append(2 * row.products / max(demand_of(products[0]).arithmetic, 1))
    ratio = statistics.median(ratios) if ratios else 1
    if not 1 / _SIZE_TOLERANCE < ratio < _SIZE_TOLERANCE:
        hint = "give the model that was profiled, and its sizes with `--dim` or `--shape`"
        raise BadInput(f"the profile's layers are {ratio:.3g} times the model's size", hint=hint)


def _require_most_timed(operators: Sequence[Operator], heads: dict[int, int], advice: str) -> None:
    sizes = [sum(demand_of(op).arithmetic for op in operator) for operator in operators]
    untimed = [at for at in range(len(operators)) if at not in heads]
    if sum(sizes[at] for at in untimed) > _MOST_UNTIMED_SHARE * sum(sizes):
        raise BadInput("the profile times under half of the model's arithmetic", hint=advice)
    products = [type_of(operators[at]) for at in untimed if _multiplies(operators[at])]
    warn_left_out("not in the profile", products)
