"""The operations of `ai.onnx.ml`, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import helper

from hal import BadInput, HalWarning, InvalidModel
from hal.formats.onnx.reading import model_from_onnx
from tests.support.onnx_files import assert_agrees, computed, floats, node, proto_of

ROWS = np.float32([[-1, 0, 2], [0.5, 3, -2], [0, 0, 0], [2, 0.5, 1], [-3, -1, -2]])
WITH_NAN = np.vstack([ROWS, np.full((1, 3), np.nan, np.float32)])


def ml_proto(op_type, x, outputs="y", **attributes):
    proto = proto_of(
        [node(op_type, "x", outputs, domain="ai.onnx.ml", **attributes)], {"x": x}, outputs
    )
    proto.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    proto.opset_import.append(helper.make_opsetid("ai.onnx.ml", 3))
    return proto


def check(op_type, x=ROWS, outputs="y", **attributes):
    assert_agrees(ml_proto(op_type, x, outputs, **attributes), {"x": x})


def listed(count, seed=0):
    return floats(count, seed=seed).tolist()


@pytest.mark.parametrize(
    ("op_type", "attributes"),
    [
        ("Scaler", {"offset": listed(3), "scale": listed(3, 1)}),
        *(("Normalizer", {"norm": norm}) for norm in ("MAX", "L1", "L2")),
        ("Binarizer", {"threshold": 0.5}),
        ("Imputer", {"imputed_value_floats": listed(3)}),
        ("FeatureVectorizer", {"inputdimensions": [3]}),
        ("OneHotEncoder", {"cats_int64s": [2, 0, -1]}),
        ("LabelEncoder", {"keys_floats": [0.5, 2.0], "values_int64s": [7, 8]}),
        ("LinearRegressor", {"coefficients": listed(6), "intercepts": listed(2), "targets": 2}),
    ],
)
def test_features_and_regression(op_type, attributes):
    check(op_type, **attributes)


def test_nan_can_stand_for_a_missing_value():
    check("Imputer", WITH_NAN, imputed_value_floats=[9.0], replaced_value_float=np.nan)


def test_an_unknown_category_is_an_error_where_the_file_says_so():
    model = model_from_onnx(ml_proto("OneHotEncoder", ROWS, cats_int64s=[0], zeros=0))

    assert computed(model, ROWS * 0)[0].sum() == ROWS.size
    with pytest.raises(BadInput):
        computed(model, ROWS)


@pytest.mark.parametrize("transform", ["NONE", "LOGISTIC", "SOFTMAX"])
def test_a_linear_classifier(transform):
    weights = {"coefficients": listed(9), "intercepts": listed(3), "classlabels_ints": [5, 2, 9]}

    check("LinearClassifier", ROWS, "label y", post_transform=transform, **weights)


@pytest.mark.parametrize("kernel", ["LINEAR", "POLY", "RBF", "SIGMOID"])
@pytest.mark.parametrize(("counts", "pairs"), [([2, 3], 1), ([1, 2, 1, 1], 6)])
def test_support_vector_machines(kernel, counts, pairs):
    vectors = {
        "support_vectors": listed(15),
        "kernel_type": kernel,
        "kernel_params": [0.3, 1.0, 3.0],
    }
    classes = vectors | {
        "vectors_per_class": counts,
        "classlabels_ints": list(range(10, 10 + len(counts))),
        "coefficients": listed(5 * len(counts) - 5, 1),
        "rho": listed(pairs, 2),
    }

    check("SVMRegressor", n_supports=5, coefficients=listed(5), rho=[0.1], **vectors)
    check("SVMClassifier", ROWS, "label y", **classes)
    check("SVMClassifier", ROWS, "label y", prob_a=listed(pairs), prob_b=listed(pairs), **classes)


def forest(prefix, ids, weights, mode="BRANCH_LEQ", **changes):
    """A tree with two branches and three leaves, and one that is a leaf."""
    return {
        "nodes_treeids": [0, 0, 0, 0, 0, 1],
        "nodes_nodeids": [0, 1, 2, 3, 4, 0],
        "nodes_modes": [mode, "LEAF", mode, "LEAF", "LEAF", "LEAF"],
        "nodes_featureids": [0, 0, 1, 0, 0, 0],
        "nodes_values": [0.0, 0.0, 0.5, 0.0, 0.0, 0.0],
        "nodes_truenodeids": [1, 0, 3, 0, 0, 0],
        "nodes_falsenodeids": [2, 0, 4, 0, 0, 0],
        "nodes_missing_value_tracks_true": [0, 0, 1, 0, 0, 0],
        f"{prefix}_treeids": [0, 0, 0, 1],
        f"{prefix}_nodeids": [1, 3, 4, 0],
        f"{prefix}_ids": ids,
        f"{prefix}_weights": weights,
    } | changes


@pytest.mark.parametrize("mode", ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"])
@pytest.mark.parametrize("aggregate", ["SUM", "AVERAGE", "MIN", "MAX"])
def test_trees_compare_and_aggregate(mode, aggregate):
    trees = forest("target", [0] * 4, [1.0, 2.0, 4.0, 3.0], f"BRANCH_{mode}", base_values=[0.5])

    check("TreeEnsembleRegressor", WITH_NAN, n_targets=1, aggregate_function=aggregate, **trees)


@pytest.mark.parametrize(
    ("labels", "ids", "weights", "transform"),
    [
        ([4, 7], [0] * 4, [0.1, 0.7, 0.25, 0.25], "NONE"),
        ([4, 7], [0] * 4, [-1.0, 2.0, -0.25, 0.25], "LOGISTIC"),
        ([4, 7], [0] * 4, [-1.0, 2.0, -0.25, 0.25], "NONE"),
        ([4, 7, 1], [0, 1, 2, 1], [1.0, 2.0, 3.0, 0.5], "SOFTMAX"),
    ],
)
def test_trees_classify(labels, ids, weights, transform):
    trees = forest("class", ids, weights, classlabels_int64s=labels, post_transform=transform)

    check("TreeEnsembleClassifier", WITH_NAN, "label y", **trees)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"nodes_truenodeids": [1, 0, 0, 0, 0, 0]}, "a tree has a cycle"),
        ({"nodes_truenodeids": [9, 0, 3, 0, 0, 0]}, "a node that it lacks"),
        ({"nodes_featureids": [3] * 6}, "not among its input's 3"),
        ({"n_targets": 1 << 40}, "over the limit"),
    ],
)
def test_a_damaged_forest_is_refused(changes, message):
    trees = forest("target", [0] * 4, listed(4), **{"n_targets": 1} | changes)

    with pytest.raises(InvalidModel, match=message):
        model_from_onnx(ml_proto("TreeEnsembleRegressor", ROWS, **trees), dims={"batch": 1})


def test_a_list_of_maps_is_read_as_a_matrix():
    with pytest.warns(HalWarning, match="`y` is a matrix with a column for each class"):
        model = model_from_onnx(ml_proto("ZipMap", ROWS, classlabels_strings=["a", "b", "c"]))

    assert computed(model, ROWS)[0].tolist() == ROWS.tolist()
