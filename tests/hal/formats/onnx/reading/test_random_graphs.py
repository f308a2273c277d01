"""Attributes, old opsets, layouts, fusion and unknown sizes, against ONNX Runtime."""

import pytest

from tests.support.onnx_files import assert_agrees
from tests.support.onnx_random import RandomGraph


@pytest.mark.parametrize(
    "seeds", [range(50), pytest.param(range(50, 400), marks=pytest.mark.slow)], ids=str
)
def test_random_graphs_agree_with_onnx_runtime(seeds):
    nodes = 0
    for seed in seeds:
        graph = RandomGraph(seed)
        try:
            assert_agrees(graph.proto(named_sizes=seed % 2), graph.inputs)
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
        nodes += len(graph.nodes)

    assert nodes > 4 * len(seeds)
