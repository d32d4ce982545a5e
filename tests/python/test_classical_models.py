"""ai.onnx.ml, mostly as scikit-learn's exporter writes it, against ONNX Runtime."""

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper

import glowplug
from single_node import Node, assert_agree, floats, restart_numbers
from support import CPU, PROVIDERS

skl2onnx = pytest.importorskip("skl2onnx")
from sklearn import ensemble, impute, linear_model, pipeline, preprocessing, svm, tree  # noqa: E402

restart_numbers()
X = floats(120, 5)
VALUES = X[:, 0] * X[:, 1] + X[:, 2]
LABELS = {"two": (VALUES > 0) * 7 + 2, "three": np.array(["low", "mid", "high"])[np.digitize(VALUES, [-0.5, 0.5])]}
SMALL = {"n_estimators": 5, "random_state": 0}


def compare(device, estimator, x, options=None):
    model = skl2onnx.to_onnx(estimator, x[:1], options=options, target_opset={"": 18, "ai.onnx.ml": 3})
    feeds = {model.graph.input[0].name: x}
    got = glowplug.InferenceSession(model.SerializeToString(), providers=[PROVIDERS[device]]).run(None, feeds)
    want = onnxruntime.InferenceSession(model.SerializeToString(), providers=[CPU]).run(None, feeds)
    for ours, theirs in zip(got, want, strict=True):
        if isinstance(theirs, list):
            assert ours == [pytest.approx(row, abs=1e-4) for row in theirs]
        else:
            assert_agree([ours], [theirs])


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize(
    "estimator",
    [
        linear_model.LogisticRegression(),
        svm.LinearSVC(),
        svm.SVC(probability=True, random_state=0),
        svm.SVC(kernel="poly"),
        tree.DecisionTreeClassifier(random_state=0),
        ensemble.RandomForestClassifier(**SMALL),
        ensemble.GradientBoostingClassifier(**SMALL),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_classifier(device, estimator, labels):
    compare(device, estimator.fit(X[:80], LABELS[labels][:80]), X)


@pytest.mark.parametrize(
    ("estimator", "targets"),
    [
        (linear_model.Ridge(), X[:, :2]),
        (svm.SVR(kernel="sigmoid"), VALUES),
        (svm.OneClassSVM(), None),
        (ensemble.ExtraTreesRegressor(**SMALL), X[:, :2]),
        (ensemble.GradientBoostingRegressor(**SMALL), VALUES),
    ],
    ids=lambda value: type(value).__name__,
)
def test_regressor(device, estimator, targets):
    compare(device, estimator.fit(X, targets), X * 1.1)


@pytest.mark.parametrize("nan_is_true", [0, 1])
@pytest.mark.parametrize("mode", ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"])
def test_a_fork_at_its_threshold_and_beyond_all_numbers(device, mode, nan_is_true):
    thresholds = [-np.inf, -1.5, 0.0, 2.0, np.inf, np.nan]
    values = np.float32([*thresholds, -0.0, np.nextafter(np.float32(2), 0), np.nextafter(np.float32(2), 3)])[:, None]
    trees = list(range(len(thresholds)))
    node = Node(
        "ai.onnx.ml.TreeEnsembleRegressor",
        values,
        n_targets=len(trees),
        nodes_treeids=[tree for tree in trees for _ in range(3)],
        nodes_nodeids=[0, 1, 2] * len(trees),
        nodes_featureids=[0, 0, 0] * len(trees),
        nodes_modes=[f"BRANCH_{mode}", "LEAF", "LEAF"] * len(trees),
        nodes_values=[value for threshold in thresholds for value in (threshold, 0.0, 0.0)],
        nodes_truenodeids=[1, 0, 0] * len(trees),
        nodes_falsenodeids=[2, 0, 0] * len(trees),
        nodes_missing_value_tracks_true=[nan_is_true, 0, 0] * len(trees),
        target_treeids=trees,
        target_nodeids=[1] * len(trees),
        target_ids=trees,
        target_weights=[1.0] * len(trees),
    )
    compare_by = {"LEQ": np.less_equal, "LT": np.less, "GTE": np.greater_equal, "GT": np.greater, "EQ": np.equal}
    holds = compare_by.get(mode, np.not_equal)(values, np.float32(thresholds)) | (np.isnan(values) & bool(nan_is_true))
    assert_agree(node.run(device), [np.float32(holds)])


def test_preprocessing(device):
    gaps = np.where(X > 1, np.nan, X)
    steps = impute.SimpleImputer(), preprocessing.StandardScaler(), preprocessing.Normalizer("l1")
    compare(device, pipeline.make_pipeline(*steps).fit(gaps), gaps)
    words = LABELS["three"].reshape(-1, 2)
    compare(device, preprocessing.OneHotEncoder().fit(words), words)
    compare(device, preprocessing.OrdinalEncoder().fit(words), words)


@pytest.mark.parametrize(
    "node",
    [
        Node("ai.onnx.ml.FeatureVectorizer", X, X[:, :2], inputdimensions=[3, 4]),
        Node("ai.onnx.ml.CategoryMapper", [2, 5, 1], cats_int64s=[1, 2], cats_strings=["a", "b"]),
        Node("ai.onnx.ml.Normalizer", np.r_[abs(X), 0 * X], norm="MAX"),
        Node(
            "ai.onnx.ml.LinearRegressor",
            np.float32([[0.01], [0.3], [0.9]]),
            coefficients=[1.0],
            post_transform="PROBIT",
        ),
    ],
    ids=str,
)
def test_single_operator(device, node):
    assert_agree(node.run(device), node.by_onnxruntime())


@pytest.mark.parametrize(
    ("op_type", "attributes", "value", "expected"),
    [
        ("DictVectorizer", {"string_vocabulary": ["a", "b", "c"]}, {"c": 1.5, "a": 2, "z": 9}, [2, 0, 1.5]),
        ("CastMap", {}, {7: 1.5, 2: 3}, [3, 1.5]),
        ("CastMap", {"map_form": "SPARSE", "max_map": 3}, {2: 1.5}, [0, 0, 1.5]),
    ],
)
def test_a_dict_as_the_input(op_type, attributes, value, expected):
    key_type = TensorProto.STRING if op_type == "DictVectorizer" else TensorProto.INT64
    map_type = helper.make_map_type_proto(key_type, helper.make_tensor_type_proto(TensorProto.FLOAT, []))
    model = Node(f"ai.onnx.ml.{op_type}", [0], **attributes).model
    model.graph.input[0].type.CopyFrom(map_type)
    got = glowplug.InferenceSession(model.SerializeToString()).run(None, {"x0": value})
    assert_agree(got, [np.float32([expected])])
