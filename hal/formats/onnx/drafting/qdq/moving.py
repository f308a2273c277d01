"""Following a quantised tensor through the operations that only move its elements."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from hal.enums import OperandLifeTime
from hal.errors import InvalidModel
from hal.formats.onnx.drafting.draft import Draft, OverLimit, Step, blank
from hal.formats.onnx.drafting.weights import Grid
from hal.model import Operand

MOVERS = frozenset(
    {
        *("RESHAPE", "TRANSPOSE", "SQUEEZE", "EXPAND_DIMS", "SLICE", "STRIDED_SLICE", "SPLIT"),
        *("TILE", "GATHER", "MIRROR_PAD", "REVERSE", "CHANNEL_SHUFFLE"),
        *("DEPTH_TO_SPACE", "SPACE_TO_DEPTH", "RESIZE_NEAREST_NEIGHBOR"),
        *("MAX_POOL_2D", "REDUCE_MAX", "REDUCE_MIN"),
        *("litert.STRIDED_SLICE", "litert.GATHER", "litert.GATHER_ND"),
    }
)
"""Each output element is one of those of `x`, chosen in a way that no scale can change."""

_MAX_DEPTH = 64


class Follower:
    """Finds quantised operands for the draft's tensors, and adds the steps that this takes.

    An attempt that comes to nothing leaves steps that nothing reads, which are dropped later.
    """

    def __init__(self, draft: Draft, open_inputs: set[Operand]) -> None:
        self.draft = draft
        self.new_inputs: dict[Operand, Operand] = {}
        """The graph's plain inputs that turned out to be quantised."""
        self._open_inputs = open_inputs
        self._made: dict[tuple[Operand, Grid | None], Operand | None] = {}
        self._depth = 0

    def producer(self, operand: Operand) -> Step | None:
        """None also at the end of a chain too long to follow."""
        return self.draft.graph.producers.get(operand) if self._depth < _MAX_DEPTH else None

    @contextmanager
    def deeper(self) -> Iterator[None]:
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1

    def remade(self, step: Step, grid: Grid, **changes: Any) -> tuple[Operand, ...] | None:
        """The outputs of `step` on other arguments, if the operation allows those."""
        name = step.name
        if name == "litert.STRIDED_SLICE" and (step.output.rank or 5) <= 4:
            name = "STRIDED_SLICE"
        self.draft.source = step.source
        outputs = [grid.on(blank(output)) for output in step.outputs]
        # Its twin was chosen in case unknown sizes broadcast, which no rule would notice.
        twin = name == "BATCH_MATMUL" and step.declaration.twin_of is not None
        try:
            arguments = step.arguments | changes
            return self.draft.add_several(name, outputs=outputs, twin=twin, **arguments)
        except OverLimit:
            raise
        except InvalidModel:
            return None

    def stored(self, real: Operand) -> Operand | None:
        """The quantised operand that stands for exactly the numbers of a float one."""
        return self._once(real, None, lambda: self._stored(real))

    def on_grid(self, integers: Operand, grid: Grid) -> Operand:
        """The operand that stores the same integers, and is quantised by `grid`."""
        found = self._once(integers, grid, lambda: self._on_grid(integers, grid))
        if found is None:
            outputs = [grid.on(blank(integers))]
            found = self._made[integers, grid] = self.draft.add_several(
                "CAST", integers, outputs=outputs
            )[0]
        if integers in self.draft.names:
            self.draft.names.setdefault(found, self.draft.names[integers])
        return found

    def grid_behind(self, integers: Operand) -> Grid | None:
        """How plain integers were quantised, if they come from a quantised tensor."""
        step = self.producer(integers)
        while step and (step.name in MOVERS or _only_changes_grid(step) or _joins_plain(step)):
            integers, step = step.inputs[0], self.producer(step.inputs[0])
        return Grid.of(integers) if integers.is_quantized and integers.scale else None

    def _once(
        self, operand: Operand, grid: Grid | None, find: Callable[[], Operand | None]
    ) -> Operand | None:
        if (operand, grid) not in self._made:
            with self.deeper():
                self._made[operand, grid] = find()
        return self._made[operand, grid]

    def _moved(
        self, step: Step, operand: Operand, key: Grid | None, results: tuple[Operand, ...] | None
    ) -> Operand | None:
        """The result for `operand`. Those for the step's other outputs are kept."""
        if results is None:
            return None
        self._made.update({(o, key): r for o, r in zip(step.outputs, results, strict=True)})
        return self._made[operand, key]

    def _stored(self, real: Operand) -> Operand | None:
        step = self.producer(real)
        if step is None:
            return None
        if step.name == "DEQUANTIZE":
            return step["x"] if step["x"].is_quantized else None
        # A fused activation would round its bounds to the grid.
        is_exact = step.name in MOVERS | {"PAD"} and not step.arguments.get("activation")
        x = self.stored(step["x"]) if is_exact else None
        return x and self._moved(step, real, None, self.remade(step, Grid.of(x), x=x))

    def _on_grid(self, integers: Operand, grid: Grid) -> Operand | None:
        step = self.producer(integers)
        if step and _only_changes_grid(step):
            return self.on_grid(step["x"], grid)
        if Grid.of(integers) == grid:
            return integers
        if integers.is_constant:
            return grid.on(integers)
        if integers in self._open_inputs:
            return self._as_input(integers, grid)
        if step is None or step.arguments.get("activation"):
            return None
        if step.name in MOVERS:
            results = self.remade(step, grid, x=self.on_grid(step["x"], grid))
        elif _joins_plain(step):
            parts = [self.on_grid(part, grid) for part in step["tensors"]]
            results = self.remade(step, grid, tensors=parts)
        elif _border_of(step) == grid.zero_point:
            plain = {key: step[key] for key in ("x", "paddings")}
            pad = replace(step, name="PAD", arguments=plain)
            results = self.remade(pad, grid, x=self.on_grid(step["x"], grid))
        else:
            return None
        return self._moved(step, integers, grid, results)

    def _as_input(self, plain: Operand, grid: Grid) -> Operand:
        """Whatever still reads the plain integers gets them from a CAST."""
        graph = self.draft.graph
        quantized = self.new_inputs[plain] = grid.on(plain)
        self._open_inputs.remove(plain)
        graph.inputs = graph.inputs - {plain} | {quantized}
        vars(plain).update(lifetime=OperandLifeTime.TEMPORARY_VARIABLE, name="", size_names=())
        self.draft.names[quantized] = self.draft.names.pop(plain, "")
        cast = self.draft.checked("CAST", {"x": quantized}, [plain])
        cast.outputs = (plain,)
        graph.steps.insert(0, cast)
        graph.producers[plain] = cast
        return quantized


def _only_changes_grid(step: Step) -> bool:
    return step.name == "CAST" and bool(step["x"].dtype == step.output.dtype)


def _joins_plain(step: Step) -> bool:
    return step.name == "CONCATENATION" and not step.output.is_quantized


def _border_of(step: Step) -> float | None:
    """The number that a step puts around plain integers, if it is such a step."""
    if step.output.is_quantized or step.name not in ("PAD", "litert.PADV2"):
        return None
    value = step.arguments.get("value")
    return 0 if value is None else None if value.value is None else float(value.value.item())
