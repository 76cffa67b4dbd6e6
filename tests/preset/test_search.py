"""Tests the hyperparameter search of `preset="auto"`."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, cross_val_score

import gbrs
from support.data import load_frame, make_numeric_data
from support.preset import (
    AUTO_MODEL,
    SQUARED_ERROR,
    X_TEST,
    X_TRAIN,
    Y_TEST,
    Y_TRAIN,
    dump_trees,
    make_auto_booster,
    make_shop_data,
)

TRAINING_DATA = (X_TRAIN, Y_TRAIN)
TEST_DATA = (X_TEST, Y_TEST)


def fit_auto(eval_set=None, **params):
    return make_auto_booster(params).fit(X_TRAIN, Y_TRAIN, eval_set=eval_set)


def compute_test_loss(model):
    return log_loss(Y_TEST, model.predict(X_TEST))


def test_preset_outperforms_defaults():
    default_model = gbrs.Booster().fit(X_TRAIN, Y_TRAIN)
    partition_model = gbrs.Booster(max_cat_to_onehot=4).fit(X_TRAIN, Y_TRAIN)
    assert compute_test_loss(AUTO_MODEL) < 0.95 * compute_test_loss(default_model)
    assert compute_test_loss(AUTO_MODEL) < 0.9 * compute_test_loss(partition_model)
    assert AUTO_MODEL.encoded_features_ == ["shop"]
    assert AUTO_MODEL.num_boosted_rounds() == AUTO_MODEL.chosen_params_["n_estimators"]


@pytest.mark.filterwarnings("ignore:.*not fitted on")
@pytest.mark.parametrize(
    ("dataset_name", "params"), [("california_housing", SQUARED_ERROR), ("higgs_7k", {})]
)
def test_preset_outperforms_defaults_on_real_data(dataset_name, params):
    X, y = load_frame(dataset_name)
    train_count = len(y) * 3 // 4

    def compute_test_error(model):
        model.fit(X[:train_count], y[:train_count])
        return np.mean((model.predict(X[train_count:]) - y[train_count:]) ** 2)

    default_error = compute_test_error(gbrs.Booster(params))
    assert compute_test_error(make_auto_booster(params)) < 0.95 * default_error


@pytest.mark.parametrize("row_count", [500, 2500])
def test_chosen_params_reproduce_model(row_count):
    X, y = make_numeric_data(row_count)
    model = make_auto_booster().fit(X, y)
    assert dump_trees(gbrs.Booster(model.chosen_params_).fit(X, y)) == dump_trees(model)
    assert model.encoded_features_ == []


def test_preset_chooses_partition_splits_for_native_categories():
    assert AUTO_MODEL.chosen_params_["max_cat_to_onehot"] == 4
    model = make_auto_booster(max_cat_to_onehot=8, n_estimators=5).fit(X_TRAIN, Y_TRAIN)
    assert "max_cat_to_onehot" not in model.chosen_params_


def test_unused_levels_do_not_cause_target_encoding():
    levels = [*(f"unused {index}" for index in range(30)), *"abcde"]
    frame = X_TRAIN[["size", "day"]].astype({"day": pd.CategoricalDtype(levels)})
    assert make_auto_booster(n_estimators=5).fit(frame, Y_TRAIN).encoded_features_ == []


def test_quantile_error_allows_higher_learning_rate():
    X, y = make_numeric_data(class_count=0)
    params = {"objective": "reg:quantileerror", "quantile_alpha": 0.9, "n_estimators": 2}
    assert make_auto_booster(params).fit(X, y).chosen_params_["learning_rate"] == 0.6


def test_estimator_without_preset_has_no_preset_attributes():
    model = gbrs.GBRSClassifier(n_estimators=1).fit(X_TRAIN, Y_TRAIN)
    assert not hasattr(model, "chosen_params_")
    assert not hasattr(model, "encoded_features_")


def test_estimator_pickled_without_preset_param_can_be_fitted():
    model = gbrs.GBRSClassifier(n_estimators=1)
    del model.preset
    loaded = pickle.loads(pickle.dumps(model))
    assert sklearn.clone(loaded).fit(X_TRAIN, Y_TRAIN).preset is None


def test_explicit_params_override_preset():
    model = fit_auto(eta=0.25, max_depth=1, n_estimators=7, subsample=1, reg_lambda=3)
    explicit_names = {"learning_rate", "max_depth", "n_estimators", "reg_lambda"}
    assert explicit_names.isdisjoint(model.chosen_params_)
    assert [tree.count("leaf") for tree in model.get_dump()] == [2] * 7
    assert fit_auto(max_cat_threshold=8).encoded_features_ == []
    assert fit_auto(max_cat_to_onehot=200).encoded_features_ == []
    assert fit_auto(max_cat_to_onehot=8).encoded_features_ == ["shop"]


def test_preset_preserves_product_of_learning_rate_and_round_count():
    total_shrinkage = AUTO_MODEL.chosen_params_["learning_rate"] * AUTO_MODEL.num_boosted_rounds()
    round_count = fit_auto(learning_rate=0.05).num_boosted_rounds()
    assert round_count == pytest.approx(total_shrinkage / 0.05, abs=2)
    learning_rate = fit_auto(n_estimators=200).chosen_params_["learning_rate"]
    assert learning_rate == pytest.approx(total_shrinkage / 200, rel=0.06)


@pytest.mark.parametrize("row_count", [1500, 9000])
def test_preset_is_independent_of_thread_count(row_count):
    X, y = make_shop_data(row_count)
    sequential = make_auto_booster(n_jobs=1, learning_rate=0.2).fit(X, y)
    parallel = make_auto_booster(n_jobs=2, learning_rate=0.2).fit(X, y)
    assert dump_trees(sequential) == dump_trees(parallel)


def test_preset_gives_same_model_in_every_interface():
    params = {"preset": "auto", "objective": "binary:logistic"}
    booster = gbrs.train(params, gbrs.DMatrix(X_TRAIN, Y_TRAIN))
    estimator = gbrs.GBRSClassifier(preset="auto").fit(X_TRAIN, Y_TRAIN)
    assert dump_trees(booster) == dump_trees(estimator.get_booster()) == dump_trees(AUTO_MODEL)
    assert estimator.chosen_params_ == AUTO_MODEL.chosen_params_
    assert estimator.get_params()["learning_rate"] is None


def test_preset_depends_on_random_state():
    assert dump_trees(fit_auto(random_state=1)) != dump_trees(AUTO_MODEL)


def test_validation_fraction_holds_out_entire_groups():
    group_ids = np.arange(len(Y_TRAIN)) // 10
    model = gbrs.Booster(early_stopping_rounds=2, validation_fraction=0.3)
    model.fit(X_TRAIN, Y_TRAIN, groups=group_ids)
    training_inputs = model.internal_state.get_model().training_inputs
    multipliers_by_group = training_inputs.weight_multipliers.reshape(-1, 10)
    assert (multipliers_by_group == multipliers_by_group[:, :1]).all()
    assert multipliers_by_group.mean() == pytest.approx(0.7)


def test_metadata_routing_passes_groups_only_on_request():
    X = X_TRAIN[["size"]]
    cv_args = {"cv": GroupKFold(2), "params": {"groups": np.arange(len(Y_TRAIN)) // 10}}
    with sklearn.config_context(enable_metadata_routing=True):
        model = gbrs.GBRSClassifier(n_estimators=2)
        assert cross_val_score(model, X, Y_TRAIN, **cv_args).min() > 0.6
        with pytest.warns(UserWarning, match="groups has no effect"):
            cross_val_score(model.set_fit_request(groups=True), X, Y_TRAIN, **cv_args)


def test_preset_ignores_zero_weight_rows():
    weights = np.random.default_rng(0).choice([0, 1, 2.5], len(Y_TRAIN))
    is_active = weights > 0
    labels = np.where(is_active, Y_TRAIN, 1 - Y_TRAIN)
    # As in XGBoost, a row sample depends on the row indices, which include zero-weight rows.
    actual = make_auto_booster(subsample=1).fit(X_TRAIN, labels, sample_weight=weights)
    expected = make_auto_booster(subsample=1).fit(
        X_TRAIN[is_active], Y_TRAIN[is_active], sample_weight=weights[is_active]
    )
    assert dump_trees(actual) == dump_trees(expected)


def test_validation_loss_accounts_for_scale_pos_weight():
    predictions = fit_auto(scale_pos_weight=20).predict(X_TEST)
    weighted_base_rate = np.average(Y_TRAIN, weights=np.where(Y_TRAIN, 20, 1))
    test_weights = np.where(Y_TEST, 20, 1)
    baseline_loss = log_loss(
        Y_TEST, np.full(len(Y_TEST), weighted_base_rate), sample_weight=test_weights
    )
    assert log_loss(Y_TEST, predictions, sample_weight=test_weights) < 0.9 * baseline_loss


def test_early_stopping_skips_eval_sets_equal_to_training_set():
    model = fit_auto(eval_set=[TEST_DATA, (X_TRAIN.copy(), Y_TRAIN), TRAINING_DATA])
    history = model.evals_result()
    early_stopping_rounds = model.chosen_params_["early_stopping_rounds"]
    assert model.best_iteration == np.argmin(history["validation_0"]["logloss"])
    assert model.num_boosted_rounds() == model.best_iteration + 1 + early_stopping_rounds
    assert model.best_score == pytest.approx(compute_test_loss(model), rel=1e-5)
    assert history["validation_2"] == history["validation_1"]
    assert dump_trees(fit_auto(eval_set=[TRAINING_DATA])) == dump_trees(AUTO_MODEL)


@pytest.mark.parametrize("rows", [slice(200), slice(None, None, -1)])
def test_preset_ignores_eval_set_of_training_rows(rows):
    model = fit_auto(eval_set=[(X_TRAIN[rows], Y_TRAIN[rows])])
    assert dump_trees(model) == dump_trees(AUTO_MODEL)


def test_preset_accepts_sparse_eval_set_with_dense_training_set():
    def to_numeric_array(frame):
        return np.c_[frame["size"], frame["shop"].str.removeprefix("shop ").astype(float)]

    X = to_numeric_array(X_TRAIN)
    model = make_auto_booster(feature_types=["q", "c"])
    for X_eval, y_eval in [(to_numeric_array(X_TEST), Y_TEST), (X, Y_TRAIN)]:
        expected = dump_trees(model.fit(X, Y_TRAIN, eval_set=[(X_eval, y_eval)]))
        model.fit(X, Y_TRAIN, eval_set=[(scipy.sparse.csr_matrix(X_eval), y_eval)])
        assert dump_trees(model) == expected
        assert model.encoded_features_ == ["f1"]


def test_preset_uses_eval_set_with_coincidental_duplicates_of_training_rows():
    eval_set = [(X_TEST[["day"]], Y_TEST)]
    model = make_auto_booster().fit(X_TRAIN[["day"]], Y_TRAIN, eval_set=eval_set)
    assert "early_stopping_rounds" in model.chosen_params_


def test_round_limit_is_raised_only_if_early_stopping_can_trigger():
    monitors_training_set = fit_auto(eval_set=[TEST_DATA, TRAINING_DATA], early_stopping_rounds=10)
    assert monitors_training_set.chosen_params_ == AUTO_MODEL.chosen_params_

    without_stopping = fit_auto(eval_set=[TEST_DATA], early_stopping_rounds=0).chosen_params_
    with_stopping = fit_auto(eval_set=[TEST_DATA], early_stopping_rounds=None).chosen_params_
    assert with_stopping["n_estimators"] == 100 + 3 * without_stopping["n_estimators"]


def test_learning_rate_adapts_to_round_limit_with_early_stopping():
    model = fit_auto(eval_set=[TEST_DATA], n_estimators=60, early_stopping_rounds=10)
    assert compute_test_loss(model) < 1.02 * compute_test_loss(AUTO_MODEL)


def test_automatic_early_stopping_monitors_builtin_metric():
    """The preset cannot know whether to minimize or maximize a custom metric."""
    model = gbrs.GBRSClassifier(
        preset="auto", eval_metric=lambda y_true, y_pred: float(np.mean(y_pred))
    )
    history = model.fit(X_TRAIN, Y_TRAIN, eval_set=[TEST_DATA], verbose=False).evals_result()
    assert model.best_iteration == np.argmin(history["validation_0"]["logloss"])


def test_search_scores_only_eval_set_if_provided():
    model = fit_auto(eval_set=[(X_TEST, 1 - Y_TEST)])
    assert model.best_iteration == 0
    assert model.chosen_params_["n_estimators"] < AUTO_MODEL.num_boosted_rounds()


def test_preset_respects_explicit_stopping_params():
    model = fit_auto(eval_set=[TEST_DATA], early_stopping_rounds=3, n_estimators=5000)
    assert model.num_boosted_rounds() == model.best_iteration + 4
    assert list(fit_auto(validation_fraction=0.2).evals_result()) == ["validation"]
    assert fit_auto(eval_set=[TEST_DATA], n_estimators=900).num_boosted_rounds() == 900


@pytest.mark.filterwarnings("ignore:no tree has a split")
@pytest.mark.parametrize("row_count", [1, 2, 3, 5, 12, 40])
def test_preset_fits_very_few_rows(row_count):
    X = np.arange(row_count, dtype=float)[:, None]
    predictions = make_auto_booster(SQUARED_ERROR).fit(X, X[:, 0]).predict(X)
    assert 0 <= predictions.min() <= predictions.max() <= row_count - 1
    if row_count > 1:
        y = X[:, 0] >= row_count / 2
        accuracy = gbrs.GBRSClassifier(preset="auto").fit(X, y).score(X, y)
        assert accuracy >= (0.9 if row_count >= 12 else 0.5)


def test_preset_does_not_overfit_rare_classes():
    y = np.r_[2, 3, 3, Y_TRAIN[3:]]
    probabilities = gbrs.GBRSClassifier(preset="auto").fit(X_TRAIN, y).predict_proba(X_TEST)
    assert probabilities[:, 2:].max() < 0.2
    assert log_loss(Y_TEST, probabilities, labels=range(4)) < 1.05 * compute_test_loss(AUTO_MODEL)


def test_preset_learns_rare_class_with_indicator_feature():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 5))
    y = np.r_[[3] * 10, rng.integers(3, size=2990)]
    X[:, 0] = y == 3
    X[:, 1] += y * (y < 3)
    X_rare_class = np.c_[np.ones(100), rng.normal(size=(100, 4))]
    predictions = gbrs.GBRSClassifier(preset="auto").fit(X, y).predict(X_rare_class)
    assert np.mean(predictions == 3) > 0.7


def test_preset_improves_accuracy_of_hinge_objective():
    def compute_accuracy(model):
        return np.mean(model.predict(X_TEST) == Y_TEST)

    default_model = gbrs.Booster(objective="binary:hinge").fit(X_TRAIN, Y_TRAIN)
    assert compute_accuracy(fit_auto(objective="binary:hinge")) > compute_accuracy(default_model)


def test_model_without_target_encoding_supports_explain_and_continued_training():
    X, y = make_numeric_data(400)
    model = make_auto_booster(learning_rate=0.1).fit(X, y)
    round_count = model.num_boosted_rounds()
    assert model.explain(X, y, 3).trees

    params = model.chosen_params_ | {"learning_rate": 0.1, "n_estimators": round_count + 5}
    expected = dump_trees(gbrs.Booster(params).fit(X, y))
    continued = gbrs.train({}, (X, y), 5, xgb_model=model.save_raw())
    assert dump_trees(continued) == expected
    model.update((X, y))
    assert dump_trees(model) == expected[: round_count + 1]
