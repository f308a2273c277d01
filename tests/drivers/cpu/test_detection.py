import numpy as np
import pytest

from drivers import CpuDriver
from hal import InvalidModel, ModelBuilder
from hal.formats.tflite.reader import model_from_tflite
from tests.support.litert import Op, Subgraph, Tensor, fed, random_tensor, run_litert, tflite_file

ANCHORS, CLASSES, MOST = 200, 5, 20


def predictions(rng, dtype, columns, *, tied_classes):
    """Crowded boxes. Scores have 256 levels, so that many tie."""
    if tied_classes:
        levels = rng.integers(0, 256, (ANCHORS, columns))
    else:
        levels = rng.permuted(np.tile(np.arange(256), (ANCHORS, 1)), axis=1)[:, :columns]
    if dtype == "float32":
        return [
            random_tensor(rng, (1, ANCHORS, 6)),
            fed(levels[None] / 256, dtype),
            random_tensor(rng, (ANCHORS, 4), low=0.3, high=0.8, constant=True),
        ]
    return [
        random_tensor(rng, (1, ANCHORS, 4), dtype, scale=0.015, zero_point=120),
        fed(levels[None], dtype, scale=1 / 256),
        random_tensor(rng, (ANCHORS, 4), dtype, low=80, high=200, scale=0.004, constant=True),
    ]


@pytest.mark.parametrize("dtype", ["float32", "uint8"])
@pytest.mark.parametrize("background", [0, 1])
@pytest.mark.parametrize("score_threshold", [0.25, 254 / 256])
@pytest.mark.parametrize(
    ("regular", "per_detection", "per_class"),
    [(False, 1, 1), (False, 3, 1), (False, 7, 1), (True, 1, 100), (True, 1, 2), (True, 2, 5)],
)
def test_post_processing_agrees_with_litert(
    dtype, background, score_threshold, regular, per_detection, per_class
):
    rng = np.random.default_rng(per_detection + per_class)
    # LiteRT orders the equal classes of one box with an unstable sort.
    tied_classes = regular or per_detection == 1
    op = Op(
        "TFLite_Detection_PostProcess",
        predictions(rng, dtype, CLASSES + background, tied_classes=tied_classes),
        [Tensor("float32") for _ in range(4)],
        max_detections=MOST,
        max_classes_per_detection=per_detection,
        detections_per_class=per_class,
        use_regular_nms=regular,
        nms_score_threshold=score_threshold,
        nms_iou_threshold=0.4,
        num_classes=CLASSES,
        y_scale=10.0,
        x_scale=8.0,
        h_scale=5.0,
        w_scale=4.0,
    )
    graph = Subgraph([op])
    contents = tflite_file(graph)

    *expected, (count,) = run_litert(contents, graph.values)
    *actual, counted = CpuDriver().prepare(model_from_tflite(contents, "")).execute(graph.values)

    assert counted == count > 0
    # LiteRT leaves some unused rows unwritten.
    box, column = np.divmod(np.arange(MOST * per_detection), 1 if regular else per_detection)
    used = (box < count) & (column < CLASSES)
    for ours, theirs in zip(actual, expected, strict=True):
        assert ours.shape == theirs.shape
        np.testing.assert_allclose(ours[0, used], theirs[0, used], rtol=0, atol=1e-6)
        assert not ours[0, ~used].any()


# (y, x, h, w). The first two overlap by exactly a half, and the third is apart.
THREE_ANCHORS = [[0.5, 0.5, 1, 1], [0.5, 1, 1, 2], [0.5, 5.5, 1, 1]]
THREE_BOXES = np.array([[0, 0, 1, 1], [0, 0, 1, 2], [0, 5, 1, 6]])
SETTINGS = {
    **dict.fromkeys(["y_scale", "x_scale", "h_scale", "w_scale"], 1.0),
    "anchors": THREE_ANCHORS,
    "max_detections": 3,
    "classes_per_detection": 1,
    "detections_per_class": 3,
    "score_threshold": 0.25,
    "iou_threshold": 0.5,
    "regular_nms": False,
}


def detect(form, scores, **changes):
    """Outputs for the three anchors as they are, given their background and two class scores."""
    scores = np.array(scores, np.float32).reshape(-1, 3, 3)
    b = ModelBuilder()
    tensors = {"scores": b.input(scores.shape), "deltas": np.zeros((len(scores), 3, 4))}
    if form == "litert":
        changes = {"num_classes": 2, **changes}
    add = b.litert_detection_postprocess if form == "litert" else b.detection_postprocessing
    outputs = add(**tensors, **SETTINGS | changes)
    return [y.tolist() for y in CpuDriver().prepare(b.build(*outputs)).execute([scores])]


ON_THE_THRESHOLDS = [[1, 0.75, 0], [1, 0.5, 0], [1, 0, 0.25]]


def test_litert_form_keeps_a_score_and_an_overlap_equal_to_their_thresholds():
    boxes, classes, scores, count = detect("litert", ON_THE_THRESHOLDS)

    assert (boxes, classes) == ([THREE_BOXES.tolist()], [[0, 0, 1]])
    assert (scores, count) == ([[0.75, 0.5, 0.25]], [3])


def test_nnapi_form_drops_a_score_and_an_overlap_equal_to_their_thresholds():
    scores, _, _, count = detect("nnapi", ON_THE_THRESHOLDS)

    assert (scores, count) == ([[0.75, 0, 0]], [1])


@pytest.mark.parametrize("regular_nms", [False, True])
def test_a_suppressed_box_suppresses_no_other(regular_nms):
    # Neighbours overlap by 0.6, and the outer two by a third.
    in_a_row = [[0.5, 2, 1, 4], [0.5, 3, 1, 4], [0.5, 4, 1, 4]]
    falling = [[0, 1, 0], [0, 0.75, 0], [0, 0.5, 0]]

    _, _, scores, _ = detect("litert", falling, anchors=in_a_row, regular_nms=regular_nms)

    assert scores == [[1, 0.5, 0]]


def test_regular_ties_go_to_the_lower_class_and_then_the_lower_anchor():
    tied = [[0, 0, 0.5], [0, 0.5, 0], [0, 0.5, 0.5]]

    boxes, classes, _, _ = detect("litert", tied, regular_nms=True)

    assert (boxes, classes) == ([THREE_BOXES[[1, 2, 0]].tolist()], [[0, 0, 1]])


def test_fast_ties_go_to_the_lower_anchor_and_then_the_lower_class():
    tied = [[0, 0, 0.5], [0, 0, 0], [0, 0.5, 0.5]]

    boxes, classes, _, _ = detect("litert", tied, max_detections=2, classes_per_detection=2)

    assert (boxes, classes) == ([THREE_BOXES[[0, 0, 2, 2]].tolist()], [[1, 0, 0, 1]])


def test_nnapi_form_counts_rows_for_each_image_and_can_count_the_background():
    images = [[[0, 0.5, 0.75], [0, 0, 0], [0, 0, 0]], [[1, 0, 0]] * 3]

    scores, _, classes, counts = detect(
        "nnapi", images, max_detections=1, classes_per_detection=3, background_in_labels=True
    )

    assert scores == [[0.75, 0.5, 0], [0, 0, 0]]
    assert (classes, counts) == ([[2, 1, 0], [0, 0, 0]], [2, 0])


@pytest.mark.parametrize("regular_nms", [False, True])
def test_scores_that_are_not_numbers_detect_nothing(regular_nms):
    assert detect("litert", np.full((3, 3), np.nan), regular_nms=regular_nms)[3] == [0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"iou_threshold": 0.0}, "`iou_threshold` must be above 0 and at most 1, not 0"),
        ({"w_scale": 0.0}, "`w_scale` must be positive, not 0"),
        ({"max_detections": -1}, "`max_detections` must be positive, not -1"),
        ({"max_detections": 2**31 - 1}, "over the limit"),
        (
            {"num_classes": 1},
            r"`scores` \(input 1\) has 3 columns, but `num_classes` allows 1 or 2",
        ),
        ({"regular_nms": True, "detections_per_class": 0}, "`detections_per_class` must be pos"),
    ],
)
def test_a_bad_descriptor_is_refused(changes, message):
    with pytest.raises(InvalidModel, match=message):
        detect("litert", ON_THE_THRESHOLDS, **changes)
