"""Other libraries load gbrs's model files and predict the same margins, or reject the files."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import xgboost

import gbrs
from support.data import make_numeric_data
from support.models import assert_bitwise_equal, make_schema_frame
from support.parity import export_to_xgboost, import_from_xgboost

X, Y_BINARY = make_numeric_data(missing_fraction=0.1)
_, Y_REGRESSION = make_numeric_data(class_count=0)
_, Y_MULTICLASS = make_numeric_data(class_count=3)
CATEGORY_CODES = np.float32([900, 0, 7, 31, 32, np.nan])[Y_MULTICLASS * 2 + Y_BINARY]
X_CATEGORICAL = np.column_stack([CATEGORY_CODES, X[:, :3]])

REGRESSION = {"objective": "reg:squarederror"}
CASES = {
    "binary": ({}, X, Y_BINARY),
    "regression": (REGRESSION, X, Y_REGRESSION),
    "softprob": ({"objective": "multi:softprob"}, X, Y_MULTICLASS),
    "softmax": ({"objective": "multi:softmax"}, X, Y_MULTICLASS),
    "absolute": ({"objective": "reg:absoluteerror"}, X, Y_REGRESSION),
    "quantile": ({"objective": "reg:quantileerror", "quantile_alpha": 0.8}, X, Y_REGRESSION),
    "pruned": ({"tree_method": "exact", "gamma": 3}, X, Y_BINARY),
    "categorical": (REGRESSION | {"feature_types": [*"cqqq"]}, X_CATEGORICAL, Y_REGRESSION),
}
NUMERIC_CASES = [case for case in CASES if case != "categorical"]


def fit_case(case):
    """Return the fitted model and its training features."""
    params, X, y = CASES[case]
    return gbrs.Booster(params, n_estimators=8).fit(X, y), X


@pytest.mark.parametrize("raw_format", ["json", "ubj"])
@pytest.mark.parametrize("case", CASES)
def test_export_to_xgboost_preserves_predictions(case, raw_format):
    model, X = fit_case(case)
    exported = export_to_xgboost(model, raw_format)
    for options in ({}, {"output_margin": True}, {"pred_leaf": True}, {"iteration_range": (2, 5)}):
        actual = exported.predict(xgboost.DMatrix(X), **options)
        assert_bitwise_equal(actual, model.predict(X, **options))
    assert import_from_xgboost(exported, raw_format).save_raw() == model.save_raw()


@pytest.mark.parametrize("base_score", [0, 1])
def test_xgboost_loads_base_score_of_zero_or_one(base_score):
    model = gbrs.Booster(n_estimators=2, base_score=base_score, min_child_weight=0).fit(X, Y_BINARY)
    assert_bitwise_equal(export_to_xgboost(model).inplace_predict(X), model.predict(X))


@pytest.mark.parametrize("raw_format", ["json", "ubj"])
def test_xgboost_matches_exported_categories_by_name(raw_format):
    words = ["pear", "fig", "Zed", "äpfel"]
    frame = pd.DataFrame({"x": X[:, 0], "word": np.take(words, Y_MULTICLASS + Y_BINARY)})
    frame["level"] = pd.Categorical(np.take([30, -2, 7], Y_MULTICLASS), [7, 30, -2])
    model = gbrs.Booster(REGRESSION, n_estimators=8, colsample_bynode=0.5).fit(frame, Y_REGRESSION)
    assert model.get_score().keys() == {"x", "word", "level"}
    frame["word"] = pd.Categorical(frame["word"], words)
    exported = export_to_xgboost(model, raw_format)
    assert_bitwise_equal(exported.inplace_predict(frame), model.predict(frame))


def make_level_frame(levels):
    """Return a frame whose categorical column never has its second and its last level."""
    return pd.DataFrame({"x": X[:, 0], "c": pd.Categorical.from_codes(LEVEL_CODES, levels)})


LEVEL_CODES = np.array([3, 0, 2, -1])[Y_MULTICLASS + Y_BINARY]
WORD_FRAME = make_level_frame(["pear", "ärger", "Zed", "fig", "東京"])
X_ZEROS = np.where(abs(X) < 0.5, 0, X)
INTEGER_DTYPES = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
# Each value is (params, features).
PORTABLE_INPUTS = {
    "levels": ({}, WORD_FRAME),
    "partitions": ({"max_cat_to_onehot": 1}, WORD_FRAME),
    "Arrow": ({}, pa.table(WORD_FRAME)),
    "polars": ({}, pl.from_pandas(WORD_FRAME).cast({"c": pl.Enum(WORD_FRAME["c"].cat.categories)})),
    **{
        dtype: ({}, make_level_frame(np.array([9, 1, np.iinfo(dtype).max // 2 + 1, 4, 2], dtype)))
        for dtype in INTEGER_DTYPES
        if dtype != "uint64"
    },
    "uint64": ({}, make_level_frame(np.uint64([9, 1, 2**62, 4, 2]))),
    "nullable levels": ({}, make_level_frame(pd.array([9, 1, 7, 4, 2], "Int16"))),
    "levels and codes": (
        {"feature_types": [*"qcc"]},
        WORD_FRAME.assign(code=Y_MULTICLASS * 5 + 1),
    ),
    "nullable numbers": ({}, pd.DataFrame(X).round().convert_dtypes()),
    "booleans": ({}, X > 0),
    "MultiIndex": ({}, pd.DataFrame(X[:, :2], columns=[["a", "a"], ["sum", "max"]])),
    "sparse": ({"sparse_absent": "missing"}, scipy.sparse.csr_matrix(X_ZEROS)),
}
MISREAD_INPUTS = {
    "sparse": ({}, scipy.sparse.csr_matrix(X_ZEROS)),
    "sentinel": ({"missing": -999}, np.nan_to_num(X, nan=-999)),
    "negative codes": ({"feature_types": "c"}, LEVEL_CODES[:, None]),
    "numeric text": ({}, (Y_MULTICLASS + 5).astype(str).astype(object)[:, None]),
}


@pytest.mark.parametrize("raw_format", ["json", "ubj"])
@pytest.mark.parametrize("case", PORTABLE_INPUTS)
def test_xgboost_predicts_same_on_training_input(case, raw_format):
    params, features = PORTABLE_INPUTS[case]
    model = gbrs.train(params, (features, Y_REGRESSION), 5)
    exported = export_to_xgboost(gbrs.Booster(model_file=model.save_raw()), raw_format)
    assert_bitwise_equal(exported.predict(xgboost.DMatrix(features)), model.predict(features))


@pytest.mark.parametrize("case", MISREAD_INPUTS)
def test_xgboost_rejects_model_whose_input_it_would_misread(case):
    params, features = MISREAD_INPUTS[case]
    model = gbrs.train(params, (features, Y_REGRESSION), 5)
    loaded = gbrs.Booster(model_file=model.save_raw())
    assert_bitwise_equal(loaded.predict(features), model.predict(features))
    with pytest.raises(xgboost.core.XGBoostError, match="gbrs_only"):
        export_to_xgboost(loaded)


@pytest.mark.parametrize(
    ("case", "updates", "X_dense"),
    [("sparse", {"sparse_absent": "missing"}, X_ZEROS), ("sentinel", {"missing": np.nan}, X)],
)
def test_adopting_xgboost_input_rules_makes_model_portable(case, updates, X_dense):
    params, features = MISREAD_INPUTS[case]
    model = gbrs.train(params, (features, Y_REGRESSION), 5)
    expected = model.predict(features)
    model.set_param(updates)
    assert_bitwise_equal(export_to_xgboost(model).inplace_predict(X_dense), expected)


def test_base_weights_are_saved_before_learning_rate():
    def get_base_weights(library):
        model = library.train({"max_depth": 2}, library.DMatrix(X, Y_REGRESSION), 1)
        document = json.loads(model.save_raw("json"))
        return np.float32(
            document["learner"]["gradient_booster"]["model"]["trees"][0]["base_weights"]
        )

    np.testing.assert_allclose(get_base_weights(gbrs), get_base_weights(xgboost), atol=1e-6)


def test_xgboost_classifier_loads_estimator_file(tmp_path):
    model = gbrs.GBRSClassifier(n_estimators=4).fit(X, Y_MULTICLASS)
    model.save_model(tmp_path / "model.json")
    exported = xgboost.XGBClassifier()
    exported.load_model(tmp_path / "model.json")
    assert_bitwise_equal(exported.predict_proba(X), model.predict_proba(X))


def test_stale_best_iteration_is_ignored_after_xgboost_adds_rounds():
    model, _ = fit_case("binary")
    model.best_iteration = 2
    xgboost_data = xgboost.DMatrix(X, Y_BINARY)
    reference = xgboost.train({}, xgboost_data, 2, xgb_model=export_to_xgboost(model))
    with pytest.warns(UserWarning, match="best_iteration is 2.*all 10 rounds"):
        imported = import_from_xgboost(reference)
    assert_bitwise_equal(imported.predict(X), reference.inplace_predict(X))


@pytest.mark.parametrize(
    ("params", "X", "y"),
    [
        ({}, make_schema_frame(300)[["id"]], Y_REGRESSION),
        ({}, make_schema_frame(300)[["when"]], Y_REGRESSION),
        ({}, X, Y_REGRESSION.astype(float) + 1e9),
        ({"feature_types": "c"}, Y_MULTICLASS[:, None] + 2**24, Y_REGRESSION),
    ],
    ids=["shifted column", "timestamps", "shifted labels", "large category"],
)
def test_other_libraries_reject_gbrs_only_model(params, X, y):
    model = gbrs.Booster(REGRESSION | params, n_estimators=2).fit(X, y)
    with pytest.raises(xgboost.core.XGBoostError, match="gbrs_only"):
        export_to_xgboost(model)
    treelite = pytest.importorskip("treelite")
    with pytest.raises(treelite.TreeliteError):
        treelite.frontend.from_xgboost_json(model.save_raw("json").decode())


def test_scalar_base_score_is_serialized_for_old_xgboost_versions():
    model = gbrs.Booster(n_estimators=1, base_score=0.25).fit(X, Y_BINARY)
    document = json.loads(model.save_raw("json"))
    assert document["learner"]["learner_model_param"]["base_score"] == "2.5E-1"


@pytest.mark.parametrize("file_name", ["model.json", "model.ubj"])
@pytest.mark.parametrize("case", CASES)
def test_treelite_predicts_same_margins(case, file_name, tmp_path):
    treelite = pytest.importorskip("treelite")
    model, X = fit_case(case)
    model.save_model(tmp_path / file_name)
    exported = treelite.frontend.load_xgboost_model(tmp_path / file_name)
    margins = treelite.gtil.predict(exported, X, pred_margin=True).squeeze()
    # Treelite adds the base margin last, which changes the float32 rounding.
    np.testing.assert_allclose(margins, model.predict(X, output_margin=True), atol=1e-6, rtol=1e-6)


@pytest.mark.parametrize("case", NUMERIC_CASES)
def test_onnx_predictions_match(case):
    onnxmltools = pytest.importorskip("onnxmltools")
    onnxruntime = pytest.importorskip("onnxruntime")
    from onnxmltools.convert.common.data_types import FloatTensorType

    model, X = fit_case(case)
    input_types = [("X", FloatTensorType([None, X.shape[1]]))]
    graph = onnxmltools.convert_xgboost(export_to_xgboost(model), initial_types=input_types)
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    actual = session.run(None, {"X": X})[-1].squeeze()
    # The converter applies no link function for multi:softmax.
    if case in ("binary", "pruned", "softprob"):
        expected = model.predict_proba(X)
    else:
        expected = model.predict(X, output_margin=True)
    np.testing.assert_allclose(actual, expected, atol=1e-6, rtol=1e-6)


@pytest.mark.parametrize("case", CASES)
def test_shap_package_values_sum_to_margins(case):
    shap = pytest.importorskip("shap")
    model, X = fit_case(case)
    explainer = shap.TreeExplainer(export_to_xgboost(model))
    margins = explainer.shap_values(X).sum(axis=1) + explainer.expected_value
    np.testing.assert_allclose(margins, model.predict(X, output_margin=True), atol=1e-5)
