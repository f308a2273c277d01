"""What skl2onnx writes, against scikit-learn's own answers."""

import numpy as np
import pytest
from skl2onnx import to_onnx
from sklearn import ensemble, impute, linear_model, neighbors, neural_network, preprocessing, svm
from sklearn.pipeline import make_pipeline

from tests.support.onnx_files import floats
from tests.support.onnx_layers import run_nnhal

pytestmark = pytest.mark.filterwarnings("ignore")

KNOWN, NEW = floats(120, 5), floats(40, 5, seed=1)
TARGET = KNOWN[:, 0] + KNOWN[:, 1] * KNOWN[:, 2]

CLASSIFIERS = {
    "logistic": make_pipeline(preprocessing.StandardScaler(), linear_model.LogisticRegression()),
    "forest": ensemble.RandomForestClassifier(9, min_samples_leaf=3, random_state=0),
    "boosting": ensemble.GradientBoostingClassifier(n_estimators=8, random_state=0),
    "neighbours": neighbors.KNeighborsClassifier(),
    "perceptron": make_pipeline(
        impute.SimpleImputer(),
        preprocessing.Normalizer(),
        neural_network.MLPClassifier((8,), random_state=0),
    ),
}
REGRESSORS = {
    "vectors": svm.SVR(),
    "forest": ensemble.RandomForestRegressor(5, random_state=0),
    "bins": make_pipeline(
        preprocessing.KBinsDiscretizer(encode="onehot-dense"), linear_model.Ridge()
    ),
}


def answers(estimator):
    return run_nnhal(to_onnx(estimator, KNOWN[:1]), [NEW])[1]


@pytest.mark.parametrize("bounds", [[0], [-0.5, 0.5]], ids=["two classes", "three"])
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_classifiers(name, bounds):
    classifier = CLASSIFIERS[name].fit(KNOWN, 3 * np.digitize(TARGET, bounds) + 1)

    labels, probabilities = answers(classifier)

    assert labels.tolist() == classifier.predict(NEW).tolist()
    np.testing.assert_allclose(probabilities, classifier.predict_proba(NEW), atol=1e-5)


@pytest.mark.parametrize("name", REGRESSORS)
def test_regressors(name):
    regressor = REGRESSORS[name].fit(KNOWN, TARGET)

    np.testing.assert_allclose(answers(regressor)[0].ravel(), regressor.predict(NEW), atol=1e-5)
