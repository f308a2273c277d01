import math

import numpy as np
import pytest

from drivers import CpuDriver
from hal import BadInput, InvalidModel, ModelBuilder, OperandType


def compute(name, x, *args, **kwargs):
    """An operation's outputs, as lists, for a float input `x` and constants."""
    x = np.asarray(x, np.float32)
    b = ModelBuilder()
    outputs = b.apply(name, b.input(x.shape), *args, **kwargs)
    model = b.build(*outputs) if isinstance(outputs, tuple) else b.build(outputs)
    return CpuDriver().prepare(model).execute([x])


# The first two overlap by a half, and the third is apart.
BOXES = np.array([[0, 0, 1, 1], [0, 0, 2, 1], [5, 0, 6, 1]], np.float32)


def suppress(scores, kernel="hard", *, batch_indices=(0, 0, 0), most=-1, boxes=BOXES):
    """Each row of `scores` has the background and then classes, which all have the same box."""
    return compute(
        "BOX_WITH_NMS_LIMIT",
        scores,
        np.tile(boxes, np.shape(scores)[1]),
        np.array(batch_indices, np.int32),
        score_threshold=0.1,
        max_detections=most,
        nms_kernel=kernel,
        iou_threshold=0.5,
        sigma=0.5,
        nms_score_threshold=0.1,
    )


@pytest.mark.parametrize(
    ("kernel", "expected"),
    [
        ("hard", [0.9, 0.45]),
        ("linear", [0.9, 0.45, 0.8 * (1 - 0.5)]),
        ("gaussian", [0.9, 0.8 * math.exp(-(0.5**2) / 0.5), 0.45]),
    ],
)
def test_each_kernel_lowers_an_overlapped_score_by_its_formula(kernel, expected):
    scores, *_ = suppress([[1, 0.9], [1, 0.8], [1, 0.45]], kernel)

    assert scores == pytest.approx(expected)


def test_boxes_of_different_images_do_not_suppress_each_other():
    _, boxes, _, images = suppress([[0, 0.5], [0, 0.75], [0, 0.25]], batch_indices=[3, 7, 7])

    assert (boxes.tolist(), images.tolist()) == (BOXES.tolist(), [3, 7, 7])


def test_the_limit_keeps_the_best_of_all_classes_and_lists_them_by_class():
    scores, _, classes, _ = suppress([[0, 0.5, 0.75], [0, 0, 0], [0, 0.25, 0]], most=2)

    assert (scores.tolist(), classes.tolist()) == ([0.5, 0.75], [1, 2])


def test_empty_boxes_overlap_nothing():
    scores, *_ = suppress([[0, 0.75], [0, 0.5], [0, 0.25]], "gaussian", boxes=np.ones((3, 4)))

    assert scores.tolist() == [0.75, 0.5, 0.25]


def test_no_boxes_in_gives_no_boxes_out():
    outputs = suppress(np.zeros((0, 2)), batch_indices=[], boxes=BOXES[:0])

    assert [output.shape for output in outputs] == [(0,), (0, 4), (0,), (0,)]


def test_a_box_is_moved_by_its_size_and_clipped_to_its_own_image():
    deltas = [[0.5, 0, 0, math.log(2)]] * 2

    (moved,) = compute(
        "AXIS_ALIGNED_BBOX_TRANSFORM", [[2, 2, 6, 4]] * 2, deltas, [0, 1], [[9.0, 9], [4, 7]]
    )

    np.testing.assert_allclose(moved, [[4, 1, 8, 5], [4, 1, 7, 4]], atol=1e-6)


@pytest.mark.parametrize(
    ("before", "after", "lefts"), [(0, 0, [10, 0, 20]), (2, -1, [10, 0]), (-1, 1, [10])]
)
def test_proposals_are_limited_only_by_positive_limits(before, after, lefts):
    scores = np.reshape([0.5, 0.75, 0.5], (1, 1, 3, 1))
    tensors = (np.zeros((1, 1, 3, 4)), [[0.0, 0, 4, 4]], [[50.0, 50]])

    _, boxes, _ = compute("GENERATE_PROPOSALS", scores, *tensors, (1, 10), before, after, 0.5, 1)

    assert boxes.tolist() == [[left, 0, left + 4, 4] for left in lefts]


RAMP = (10 * np.arange(6)[:, None] + np.arange(8)).reshape(1, 6, 8, 1)


@pytest.mark.parametrize("samples", [0, 1, 3])
def test_aligning_a_ramp_gives_its_value_at_the_centre_of_each_bin(samples):
    (aligned,) = compute("ROI_ALIGN", RAMP, [[2.0, 4, 14, 16]], [0], (1, 2), (4, 2), samples)

    assert aligned.ravel() == pytest.approx([10 * 2.5 + 2.5, 10 * 2.5 + 5.5])


def test_a_pooling_bin_past_the_edge_is_zero():
    (pooled,) = compute("ROI_POOLING", -1 - RAMP, [[7.0, 1, 8, 2]], [0], size=2)

    assert pooled[0, :, :, 0].tolist() == [[-18, 0], [-28, 0]]


def test_the_peak_of_a_quadratic_heat_map_is_found_exactly():
    y, x = np.indices((4, 4))
    heatmap = 3 - (x - 1.25) ** 2 - 2 * (y - 1.75) ** 2 + 0.5 * (x - 1.25) * (y - 1.75)

    score, point = compute("HEATMAP_MAX_KEYPOINT", heatmap.reshape(1, 4, 4, 1), [[10.0, 0, 18, 4]])

    assert score.item() == pytest.approx(3)
    assert point.ravel() == pytest.approx([10 + 2 * (1.25 + 0.5), 1.75 + 0.5])


def test_a_flat_heat_map_peaks_at_its_first_element():
    score, point = compute("HEATMAP_MAX_KEYPOINT", np.ones((1, 2, 2, 1)), [[0.0, 0, 4, 4]])

    assert (score.item(), point.ravel().tolist()) == (1, [1, 1])


@pytest.mark.parametrize("name", ["ROI_ALIGN", "ROI_POOLING"])
@pytest.mark.parametrize(
    ("box", "image", "message"),
    [
        ([0, 0, 9, 1], 0, "not inside the image"),
        ([-1, 0, 1, 1], 0, "not inside the image"),
        ([2, 0, 1, 1], 0, "needs x1 <= x2"),
        ([0, 0, math.nan, 1], 0, "needs x1 <= x2"),
        ([0, 0, 1, 1], 1, "`batch_indices` holds 1"),
        ([0, 0, 1, 1], -1, "`batch_indices` holds -1"),
    ],
)
def test_a_region_outside_the_input_is_an_error(name, box, image, message):
    with pytest.raises(BadInput, match=message):
        compute(name, RAMP, np.array([box], np.float32), [image], size=2)


def test_too_many_samples_are_refused_before_they_are_allocated():
    with pytest.raises(BadInput, match="samples, over the limit"):
        compute("ROI_ALIGN", RAMP, [[0.0, 0, 1, 1]], [0], size=2, samples=2**31 - 1)


def test_quantised_boxes_must_count_eighths_of_a_pixel():
    b = ModelBuilder()
    x = b.input((1, 4, 4, 1), OperandType.TENSOR_QUANT8_ASYMM, scale=1)
    boxes = b.input((1, 4), OperandType.TENSOR_QUANT16_ASYMM, scale=0.25)

    with pytest.raises(InvalidModel, match=r"`boxes` \(input 1\) must have scale 0.125"):
        b.roi_pooling(x, boxes, [0], size=2)
