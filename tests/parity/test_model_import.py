"""gbrs loads XGBoost's model files and predicts identically, or names the unsupported feature."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xgboost

import gbrs
from support.data import get_data_path, make_numeric_data
from support.models import assert_bitwise_equal
from support.parity import export_to_xgboost, import_from_xgboost

# XGBoost deprecates two boosters and two objectives.
pytestmark = pytest.mark.filterwarnings("ignore:.*` is (now )?deprecated")

X, Y_BINARY = make_numeric_data(missing_fraction=0.1)
_, Y_REGRESSION = make_numeric_data(class_count=0)
_, Y_MULTICLASS = make_numeric_data(class_count=3)
Y_POSITIVE = np.exp(Y_REGRESSION / 2)
Y_TWO_TARGETS = np.column_stack([Y_REGRESSION, Y_BINARY])
CATEGORY_CODES = np.float32([40, 0, 7, 31, 32, np.nan])[Y_MULTICLASS * 2 + Y_BINARY]
X_CATEGORICAL = np.column_stack([CATEGORY_CODES, X[:, :3]])
CATEGORICAL_ARGS = {"feature_types": ["c", "q", "q", "q"], "enable_categorical": True}

SOFTPROB = {"objective": "multi:softprob", "num_class": 3}
DART = {"booster": "dart", "rate_drop": 0.5}
FOREST = {"num_parallel_tree": 3, "subsample": 0.7}
MULTI_OUTPUT_TREE = {"multi_strategy": "multi_output_tree"}

LABELS_BY_OBJECTIVE = {
    "binary:hinge": Y_BINARY,
    "binary:logistic": Y_BINARY,
    "binary:logitraw": Y_BINARY,
    "reg:logistic": Y_BINARY,
    "rank:map": Y_BINARY,
    "rank:ndcg": Y_BINARY,
    "rank:pairwise": Y_BINARY,
    "reg:squarederror": Y_REGRESSION,
    "reg:absoluteerror": Y_REGRESSION,
    "reg:pseudohubererror": Y_REGRESSION,
    "count:poisson": Y_POSITIVE,
    "reg:gamma": Y_POSITIVE,
    "reg:tweedie": Y_POSITIVE,
    "reg:squaredlogerror": Y_POSITIVE,
    "survival:aft": Y_POSITIVE,
    "survival:cox": Y_POSITIVE,
}
CASES = {
    **{objective: ({"objective": objective}, y) for objective, y in LABELS_BY_OBJECTIVE.items()},
    "softprob": (SOFTPROB, Y_MULTICLASS),
    "softmax": (SOFTPROB | {"objective": "multi:softmax"}, Y_MULTICLASS),
    "quantile": ({"objective": "reg:quantileerror", "quantile_alpha": 0.3}, Y_REGRESSION),
    "pruned": ({"tree_method": "exact", "gamma": 3}, Y_REGRESSION),
    "monotone": ({"monotone_constraints": (1, -1, 1, 0, -1)}, Y_REGRESSION),
    "dart": (DART, Y_REGRESSION),
    "dart softprob": (DART | SOFTPROB, Y_MULTICLASS),
    "forest": (FOREST | SOFTPROB, Y_MULTICLASS),
    "two targets": ({}, Y_TWO_TARGETS),
    "two labels": ({"objective": "binary:logistic"}, Y_TWO_TARGETS > 0),
}


def train_reference(params, y, X=X, round_count=6, **dmatrix_args):
    """Train an XGBoost model. For `survival:aft`, `y` is both label bounds."""
    if params.get("objective") == "survival:aft":
        dmatrix_args |= {"label_lower_bound": y, "label_upper_bound": y}
    return xgboost.train(params, xgboost.DMatrix(X, y, **dmatrix_args), round_count)


def load_in_xgboost(document):
    return xgboost.Booster(model_file=bytearray(json.dumps(document).encode()))


def copy_with_pickle(value):
    return pickle.loads(pickle.dumps(value))


def assert_predictions_equal(model, reference, X, pred_leaf=True):
    data = xgboost.DMatrix(X, enable_categorical=True)
    for options in [
        {},
        {"output_margin": True},
        {"iteration_range": (1, 3)},
        {"pred_leaf": pred_leaf},
    ]:
        assert_bitwise_equal(model.predict(X, **options), reference.predict(data, **options))


@pytest.mark.parametrize("raw_format", ["json", "ubj"])
@pytest.mark.parametrize("case", CASES)
def test_import_preserves_predictions_through_round_trips(case, raw_format):
    reference = train_reference(*CASES[case])
    model = import_from_xgboost(reference, raw_format)
    assert_predictions_equal(model, reference, X)
    assert_predictions_equal(copy_with_pickle(model), reference, X)
    assert_predictions_equal(model, export_to_xgboost(model, raw_format), X)


@pytest.mark.parametrize(
    ("params", "y"),
    [
        ({}, Y_TWO_TARGETS),
        (DART, Y_TWO_TARGETS),
        (SOFTPROB, Y_MULTICLASS),
        (SOFTPROB | FOREST, Y_MULTICLASS),
        (SOFTPROB | {"multi_projection_ratio": 0.7}, Y_MULTICLASS),
        (SOFTPROB | {"max_cat_to_onehot": 1}, Y_MULTICLASS),
    ],
)
def test_import_converts_vector_leaves(params, y):
    reference = train_reference(MULTI_OUTPUT_TREE | params, y, X_CATEGORICAL, **CATEGORICAL_ARGS)
    with pytest.warns(UserWarning, match="vector leaves"):
        model = import_from_xgboost(reference)
    assert_predictions_equal(model, reference, X_CATEGORICAL, pred_leaf=False)
    assert_predictions_equal(model, export_to_xgboost(model), X_CATEGORICAL)


@pytest.mark.parametrize("case", ["reg:squarederror", "softprob"])
def test_import_pads_rounds_with_fewer_trees(case):
    document = json.loads(train_reference(*CASES[case]).save_raw("json"))
    round_offsets = document["learner"]["gradient_booster"]["model"]["iteration_indptr"]
    del round_offsets[2:4]
    reference = load_in_xgboost(document)
    model = import_from_xgboost(reference)
    assert model.num_boosted_rounds() == 4
    assert_predictions_equal(model, reference, X, pred_leaf=False)
    expected = reference.predict(xgboost.DMatrix(X), pred_contribs=True)
    np.testing.assert_allclose(model.predict(X, pred_contribs=True), expected, atol=1e-5)


@pytest.mark.parametrize("raw_format", ["json", "ubj"])
def test_import_reads_threshold_of_negative_infinity(raw_format):
    document = json.loads(train_reference({}, Y_REGRESSION).save_raw("json"))
    for default_left, tree in enumerate(
        document["learner"]["gradient_booster"]["model"]["trees"][:2]
    ):
        tree["split_conditions"][0] = -np.inf
        tree["default_left"][0] = default_left
    reference = load_in_xgboost(document)
    model = import_from_xgboost(reference, raw_format)
    assert "<-inf]" in model.get_dump()[0]
    for dump_format in ("text", "json"):
        assert model.get_dump(dump_format=dump_format) == reference.get_dump(
            dump_format=dump_format
        )
    for row_count in (2, 300):
        assert_predictions_equal(model, reference, X[:row_count])
    assert_predictions_equal(model, export_to_xgboost(model, raw_format), X)


@pytest.mark.parametrize("raw_format", ["json", "ubj"])
def test_import_reads_feature_names_with_backslashes(raw_format):
    names = ["C:\\users", "a\\u", "\\", 'b\\"', "é"]
    reference = train_reference({}, Y_REGRESSION, feature_names=names)
    assert import_from_xgboost(reference, raw_format).feature_names == names


@pytest.mark.parametrize("is_multi_index", [True, False])
def test_imported_model_matches_tuple_column_names(is_multi_index):
    keys = [("a", "sum"), ("a", "max"), ("b", ""), ("c", 1), ("c", 2)]
    frame = pd.DataFrame(X, columns=pd.Index(keys, tupleize_cols=is_multi_index))
    reference = train_reference({}, Y_REGRESSION, frame)
    actual = import_from_xgboost(reference).predict(frame.iloc[:, ::-1])
    assert_bitwise_equal(actual, reference.inplace_predict(frame))


def test_import_discards_best_iteration_that_is_not_a_round():
    reference = train_reference({}, Y_REGRESSION)
    reference.set_attr(best_iteration="-1")
    model = import_from_xgboost(reference)
    assert model.attr("best_iteration") is None
    assert_predictions_equal(model, reference, X)


def test_import_ignores_parameter_value_that_only_xgboost_accepts():
    reference = train_reference({"objective": "reg:pseudohubererror", "huber_slope": -2}, Y_BINARY)
    with pytest.warns(UserWarning, match="will ignore a parameter.*huber_slope"):
        model = import_from_xgboost(reference)
    assert_predictions_equal(model, reference, X)


def test_import_reads_thresholds_on_category_codes():
    """XGBoost 1.7 writes such a file with the exact method."""
    reference = train_reference({}, Y_REGRESSION, X_CATEGORICAL)
    reference.feature_types = CATEGORICAL_ARGS["feature_types"]
    model = copy_with_pickle(import_from_xgboost(reference))
    assert_predictions_equal(model, reference, X_CATEGORICAL)


def test_import_reads_thresholds_on_named_categories():
    """XGBoost 3.1 writes such a file with vector leaves."""
    frame = pd.DataFrame({"c": pd.Categorical.from_codes(Y_MULTICLASS, ["z", "a", "m"])})
    numeric_model = train_reference(MULTI_OUTPUT_TREE, Y_TWO_TARGETS, Y_MULTICLASS[:, None])
    numeric_document = json.loads(numeric_model.save_raw("json"))
    document = json.loads(train_reference(MULTI_OUTPUT_TREE, Y_TWO_TARGETS, frame).save_raw("json"))
    trees = numeric_document["learner"]["gradient_booster"]["model"]["trees"]
    document["learner"]["gradient_booster"]["model"]["trees"] = trees
    reference = load_in_xgboost(document)
    with pytest.warns(UserWarning, match="vector leaves"):
        model = copy_with_pickle(import_from_xgboost(reference))
    assert_predictions_equal(model, reference, frame, pred_leaf=False)


def test_import_accepts_statistics_that_overflowed():
    reference = train_reference({}, Y_REGRESSION)
    document = json.loads(reference.save_raw("json"))
    tree = document["learner"]["gradient_booster"]["model"]["trees"][0]
    tree["sum_hessian"][0] = np.inf
    tree["loss_changes"][0] = np.nan
    assert_predictions_equal(gbrs.Booster(model_file=json.dumps(document).encode()), reference, X)


def load_with_version(reference, version):
    """Load the file of `reference` as if XGBoost `version` had written it."""
    document = json.loads(reference.save_raw("json")) | {"version": version}
    return gbrs.Booster(model_file=json.dumps(document).encode())


# Each margin is the one that this XGBoost release predicts.
@pytest.mark.parametrize(
    ("objective", "base_score", "version", "expected_margin"),
    [
        ("binary:logistic", 1e-8, [3, 1, 3], -18.420681),
        ("binary:logistic", 1e-8, [3, 2, 0], -13.81551),
        ("count:poisson", 1e-8, [3, 4, 1], -18.420681),
        ("count:poisson", 0, [3, 4, 1], -np.inf),
        ("count:poisson", 0, [3, 5, 1], -13.815511),
        ("reg:tweedie", 1e-8, [3, 4, 1], -18.420681),
        ("reg:tweedie", 1e-8, [3, 5, 1], -13.815511),
        ("survival:cox", 1e-8, [3, 4, 1], -18.420681),
        ("survival:cox", 1e-8, [3, 5, 1], -13.815511),
    ],
)
def test_base_score_is_clamped_as_in_version_of_file(
    objective, base_score, version, expected_margin
):
    params = {"objective": objective, "base_score": base_score, "eta": 0}
    reference = train_reference(params, LABELS_BY_OBJECTIVE[objective], round_count=1)
    model = copy_with_pickle(load_with_version(reference, version))
    expected = np.full(len(X), expected_margin, np.float32)
    assert_bitwise_equal(model.predict(X, output_margin=True), expected)
    assert np.isfinite(model.predict(X)).all()

    is_clamped = expected_margin > -14
    assert (b"gbrs_only" not in model.save_raw()) == is_clamped


@pytest.mark.parametrize(("version", "is_sorted"), [([3, 3, 0], False), ([3, 4, 0], True)])
def test_quantiles_are_sorted_from_xgboost_3_4(version, is_sorted):
    params = {"objective": "reg:quantileerror", "quantile_alpha": [0.49, 0.5]}
    model = copy_with_pickle(load_with_version(train_reference(params, Y_REGRESSION), version))
    margins = model.predict(X, output_margin=True)
    assert (np.diff(margins) < 0).any()
    assert_bitwise_equal(model.predict(X), np.sort(margins) if is_sorted else margins)
    assert (b"gbrs_only" not in model.save_raw()) == is_sorted


@pytest.mark.parametrize("suffix", [".json", ".ubj"])
@pytest.mark.parametrize("version", ["1.7.6", "2.1.4"])
@pytest.mark.parametrize("kind", ["binary", "multiclass", "categorical", "dart", "poisson"])
def test_import_reads_old_xgboost_versions(kind, version, suffix):
    model_directory = get_data_path("xgboost-models")
    model = gbrs.Booster(model_file=f"{model_directory}/{kind}-{version}{suffix}")
    expected = np.load(model_directory / f"{kind}-{version}.npz")
    data = gbrs.DMatrix(expected["X"], feature_names=model.feature_names)
    assert_bitwise_equal(model.predict(data, output_margin=True), expected["margin"])
    assert_bitwise_equal(model.predict(data), expected["prediction"])
    assert_bitwise_equal(model.predict(data, pred_leaf=True), expected["leaf"].astype(np.float32))


@pytest.mark.parametrize("is_under_model_key", [False, True], ids=["3.3", "3.4"])
def test_import_reads_dart_weights_of_newer_xgboost_versions(is_under_model_key):
    original = import_from_xgboost(train_reference(DART, Y_REGRESSION))
    document = json.loads(original.save_raw("json"))
    booster_block = document["learner"]["gradient_booster"]
    parent_block = booster_block["model"] if is_under_model_key else booster_block
    parent_block["weight_drop"] = [0.0] * 5 + [1.0]
    model = gbrs.Booster(model_file=json.dumps(document).encode())
    assert_bitwise_equal(model.predict(X), original.predict(X, iteration_range=(5, 6)))


@pytest.mark.parametrize("case", ["count:poisson", "two targets"])
def test_imported_model_explains_prediction(case):
    reference = train_reference(*CASES[case])
    explanation = import_from_xgboost(reference).explain_prediction(X[0])
    assert explanation.prediction == reference.inplace_predict(X[:1])[0].tolist()


@pytest.mark.parametrize("params", [DART, FOREST, {"objective": "count:poisson"}])
def test_imported_model_contributions_match_xgboost(params):
    reference = train_reference(params, Y_POSITIVE, X_CATEGORICAL, **CATEGORICAL_ARGS)
    expected = reference.predict(xgboost.DMatrix(X_CATEGORICAL), pred_contribs=True)
    actual = import_from_xgboost(reference).predict(X_CATEGORICAL, pred_contribs=True)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_imported_model_treats_absent_sparse_entries_as_missing():
    X_sparse = scipy.sparse.csr_matrix(np.nan_to_num(X))
    reference = train_reference({}, Y_REGRESSION, X_sparse)
    assert_predictions_equal(import_from_xgboost(reference), reference, X_sparse)


def test_imported_model_reads_raw_category_codes_like_xgboost():
    reference = train_reference({}, Y_REGRESSION, X_CATEGORICAL, **CATEGORICAL_ARGS)
    edge_case_codes = [-1, -0.5, -0.0, 0.9, 7.5, 31.99, 8, 41, 5000, 2**24, 1e30, np.nan]
    X_test = X_CATEGORICAL.copy()
    X_test[:, 0] = np.resize(edge_case_codes, 300)
    unpickled_model = copy_with_pickle(import_from_xgboost(reference))
    for model in (import_from_xgboost(reference), unpickled_model):
        assert_predictions_equal(model, reference, X_test)
        assert_predictions_equal(model, export_to_xgboost(model), X_test)
    assert "f0 is another code" in str(unpickled_model.explain_prediction([555, 0, 0, 0]))

    frame = pd.DataFrame(X_CATEGORICAL).assign(c=pd.Categorical(Y_MULTICLASS))[["c", 1, 2, 3]]
    with pytest.raises(TypeError, match="without the names of its categories"):
        unpickled_model.predict(frame)


@pytest.mark.parametrize("raw_format", ["json", "ubj"])
@pytest.mark.parametrize(
    "categories",
    [
        ["z", "a", "mm"],
        ["éa", "z", "東京"],
        np.int64([5, -3, 9]),
        np.int8([5, -3, 9]),
        np.uint16([5, 65_535, 9]),
    ],
)
def test_imported_model_matches_categories_by_name(categories, raw_format):
    frame = pd.DataFrame({"x": X[:, 0], "c": pd.Categorical.from_codes(Y_MULTICLASS, categories)})
    reference = train_reference({}, Y_REGRESSION, frame, enable_categorical=True)
    model = import_from_xgboost(reference, raw_format)
    reordered_frame = frame.assign(c=frame["c"].cat.reorder_categories(categories[::-1]))
    assert_bitwise_equal(model.predict(reordered_frame), reference.inplace_predict(frame))
    assert_predictions_equal(model, export_to_xgboost(model, raw_format), reordered_frame)


def test_import_discards_category_names_corrupted_by_old_xgboost():
    frame = pd.DataFrame({"c": pd.Categorical.from_codes(Y_MULTICLASS, ["éa", "bc", "de"])})
    reference = train_reference({}, Y_REGRESSION, frame)
    with pytest.warns(UserWarning, match="not all ASCII"):
        model = load_with_version(reference, [3, 3, 0])
    expected = reference.inplace_predict(frame)
    assert_bitwise_equal(model.predict(pd.DataFrame({"c": Y_MULTICLASS})), expected)


def test_import_discards_category_names_that_are_not_utf8():
    frame = pd.DataFrame({"c": pd.Categorical.from_codes(Y_MULTICLASS, [b"\xff", b"a", b"b"])})
    reference = train_reference({}, Y_REGRESSION, frame)
    with pytest.warns(UserWarning, match="not UTF-8"):
        model = import_from_xgboost(reference)
    expected = reference.inplace_predict(frame)
    assert_bitwise_equal(model.predict(pd.DataFrame({"c": Y_MULTICLASS})), expected)


def test_imported_best_iteration_applies_to_estimator_but_not_booster(tmp_path):
    path = tmp_path / "model.ubj"
    reference = xgboost.XGBClassifier(early_stopping_rounds=3)
    reference.fit(X[:200], Y_BINARY[:200], eval_set=[(X[200:], Y_BINARY[200:])], verbose=False)
    reference.save_model(path)

    estimator = gbrs.GBRSClassifier()
    estimator.load_model(path)
    with pytest.warns(UserWarning, match="a Booster predicts with all"):
        booster = gbrs.Booster(model_file=path)
    estimator = copy_with_pickle(estimator)
    booster = copy_with_pickle(booster)
    assert_bitwise_equal(estimator.predict_proba(X), reference.predict_proba(X))
    assert_bitwise_equal(booster.predict(X), reference.get_booster().inplace_predict(X))
    assert booster.best_iteration == reference.best_iteration
    with pytest.raises(ValueError, match="contains a classifier"):
        gbrs.GBRSRegressor().load_model(path)


@pytest.mark.parametrize("case", ["binary:logistic", "reg:squarederror", "softprob"])
def test_continued_training_matches_xgboost(case):
    params, y = CASES[case]
    X_rounded = X.round(1)
    init_model = train_reference(params, y, X_rounded, round_count=3)
    model = gbrs.train({"max_depth": 2}, (X_rounded, y), 3, xgb_model=init_model.save_raw())
    xgboost_data = xgboost.DMatrix(X_rounded, y)
    reference = xgboost.train({"max_depth": 2}, xgboost_data, 3, xgb_model=init_model)
    assert_predictions_equal(model, reference, X_rounded, pred_leaf=False)


def test_continued_training_distinguishes_new_category_codes():
    init_model = train_reference({}, Y_REGRESSION, X_CATEGORICAL, **CATEGORICAL_ARGS)
    X_new = X_CATEGORICAL.copy()
    X_new[:, 0] = 100 + Y_MULTICLASS
    model = gbrs.train({"eta": 1}, (X_new, 50.0 * Y_MULTICLASS), 3, xgb_model=init_model.save_raw())
    assert (model.predict(X_new) / 50).round().tolist() == Y_MULTICLASS.tolist()

    X_new[::2, 0] = 555
    assert_predictions_equal(model, export_to_xgboost(model), X_new)

    X_new[0, 0] = -1
    with pytest.raises(ValueError, match="negative number, but training requires"):
        gbrs.train({}, (X_new, Y_BINARY), 1, xgb_model=model)


@pytest.mark.parametrize(
    ("case", "message"), [("count:poisson", "count:poisson"), ("two labels", r"\(rows, 2\)")]
)
def test_continued_training_requires_same_link_and_output_count(case, message):
    model_bytes = train_reference(*CASES[case]).save_raw()
    with pytest.raises(ValueError, match=message):
        gbrs.train({"objective": "binary:logistic"}, (X, Y_BINARY), 1, xgb_model=model_bytes)


def test_imported_multi_target_model_rejects_single_target_eval():
    model = import_from_xgboost(train_reference(*CASES["two targets"]))
    with pytest.raises(ValueError, match=r"must be \(rows, 2\)"):
        model.eval((X, Y_BINARY))


def test_import_rejects_gblinear():
    reference = train_reference({"booster": "gblinear"}, Y_BINARY)
    with pytest.raises(ValueError, match='booster "gblinear"'):
        import_from_xgboost(reference)


def test_import_preserves_multi_quantile_predictions():
    params = {"objective": "reg:quantileerror", "quantile_alpha": [0.45, 0.5]}
    reference = train_reference(params, Y_REGRESSION)
    assert_predictions_equal(copy_with_pickle(import_from_xgboost(reference)), reference, X)


def test_import_takes_missing_sentinel_from_params_or_attribute():
    X_sentinel = np.nan_to_num(X, nan=-999)
    reference = xgboost.XGBRegressor(missing=-999, n_estimators=5).fit(X_sentinel, Y_REGRESSION)
    model_bytes = reference.get_booster().save_raw()
    booster_with_param = gbrs.Booster(model_file=model_bytes, missing=-999)
    estimator_with_param = gbrs.XGBRegressor(missing=-999)
    estimator_with_param.load_model(model_bytes)

    # XGBoost 1.7 stores the estimator's parameters in this attribute.
    estimator_params = {"_estimator_type": "regressor", "missing": -999}
    reference.get_booster().set_attr(scikit_learn=json.dumps(estimator_params))
    estimator_with_attribute = gbrs.XGBRegressor()
    estimator_with_attribute.load_model(reference.get_booster().save_raw())

    for model in (estimator_with_param, estimator_with_attribute, booster_with_param):
        assert_bitwise_equal(model.predict(X_sentinel), reference.predict(X_sentinel))


def test_imported_integer_categories_reject_ambiguous_array():
    frame = pd.DataFrame({"c": pd.Categorical(Y_MULTICLASS, [2, 1, 0])})
    reference = xgboost.train({}, xgboost.DMatrix(frame, Y_REGRESSION, enable_categorical=True))
    data = gbrs.DMatrix(Y_MULTICLASS[:, None], feature_names=["c"])
    with pytest.raises(ValueError, match="values or codes"):
        import_from_xgboost(reference).predict(data)


def test_gbrs_model_continued_by_xgboost_imports_as_xgboost_model():
    init_model = gbrs.train({}, gbrs.DMatrix(X_CATEGORICAL, Y_REGRESSION, **CATEGORICAL_ARGS), 1)
    X_sparse = scipy.sparse.csr_matrix(np.where(abs(X_CATEGORICAL) < 0.3, 0, X_CATEGORICAL))
    xgboost_data = xgboost.DMatrix(X_sparse, Y_REGRESSION, **CATEGORICAL_ARGS)
    reference = xgboost.train(
        {"objective": "reg:absoluteerror"}, xgboost_data, 9, xgb_model=init_model.save_raw()
    )
    model = import_from_xgboost(reference)
    assert_bitwise_equal(model.predict(X_sparse), reference.predict(xgboost_data))
    continued_model = gbrs.train({}, (X_sparse, Y_REGRESSION), 1, xgb_model=model)
    assert "reg:absoluteerror, 11 rounds" in repr(continued_model)
