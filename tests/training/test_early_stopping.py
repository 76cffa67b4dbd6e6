"""Tests early stopping, `best_iteration` and `validation_fraction`."""

import numpy as np
import pytest
from sklearn import metrics

import gbrs
from support.data import make_mixed_data
from support.training import TEST_SET, TRAIN_SET, X_TEST, Y_TEST, X, fit_with_early_stopping, y


def test_model_methods_default_to_best_iteration():
    model = fit_with_early_stopping()
    losses = model.evals_result()["validation_0"]["logloss"]
    assert (model.best_iteration, model.best_score) == (np.argmin(losses), min(losses))
    assert model.num_boosted_rounds() == len(losses) == model.best_iteration + 6

    truncated_model = gbrs.Booster(n_estimators=model.best_iteration + 1).fit(*TRAIN_SET)
    for get_result in (
        lambda booster: booster.predict(X),
        lambda booster: booster.predict_proba(X),
        lambda booster: booster.predict(X, pred_leaf=True),
        lambda booster: list(booster.staged_predict(X)),
        lambda booster: booster.get_score(importance_type="gain"),
        lambda booster: booster.explain_prediction(X[0]).score,
        lambda booster: booster.eval(TEST_SET),
    ):
        np.testing.assert_equal(get_result(model), get_result(truncated_model))

    final_predictions = model.predict(X_TEST, iteration_range=(0, 0))
    assert metrics.log_loss(Y_TEST, final_predictions) == pytest.approx(losses[-1])
    assert f"best_iteration {model.best_iteration}" in repr(model)


def test_predict_uses_rounds_added_after_early_stopping():
    model = fit_with_early_stopping()
    continued_model = gbrs.train({}, TRAIN_SET, 3, xgb_model=model)
    expected = gbrs.Booster(n_estimators=model.num_boosted_rounds() + 3).fit(*TRAIN_SET).predict(X)
    np.testing.assert_array_equal(continued_model.predict(X), expected)
    for _ in range(3):
        model.update(TRAIN_SET)
    np.testing.assert_array_equal(model.reset().predict(X), expected)


def test_failed_update_preserves_best_iteration():
    model = fit_with_early_stopping()
    expected = model.predict(X)
    with pytest.raises(ZeroDivisionError):
        model.update(TRAIN_SET, 0, lambda margins, data: 1 / 0)
    np.testing.assert_array_equal(model.predict(gbrs.DMatrix(X)), expected)


@pytest.mark.parametrize(
    ("objective", "class_count"),
    [("reg:squarederror", 0), ("binary:logistic", 2), ("multi:softprob", 3)],
)
def test_validation_fraction_equals_manual_holdout(objective, class_count):
    frame, labels = make_mixed_data(900, class_count=class_count)
    params = {"objective": objective}
    model = gbrs.Booster(params, early_stopping_rounds=3, validation_fraction=0.2)
    model.fit(frame, labels)
    holdout_mask = model.explain(frame, labels).rows.weight == 0
    assert holdout_mask.sum() == 180
    if class_count:
        assert np.bincount(labels[holdout_mask]).tolist() == [180 // class_count] * class_count

    holdout_set = (frame[holdout_mask], labels[holdout_mask])
    expected = gbrs.Booster(params, early_stopping_rounds=3)
    expected.fit(frame[~holdout_mask], labels[~holdout_mask], eval_set=holdout_set)
    assert model.get_dump() == expected.get_dump()
    assert model.evals_result()["validation"] == expected.evals_result()["validation_0"]

    reseeded = gbrs.Booster(params, early_stopping_rounds=3, validation_fraction=0.2, seed=1)
    assert reseeded.fit(frame, labels).get_dump() != model.get_dump()


def test_validation_fraction_keeps_singleton_class_in_training_set():
    labels = np.r_[2, y[1:]]
    model = gbrs.Booster(
        objective="multi:softprob", validation_fraction=0.9, early_stopping_rounds=2
    )
    assert model.fit(X, labels).explain(X, labels).rows.weight[0] == 1


def test_early_stopping_rejects_auc_on_single_class_eval_set():
    single_class_set = (X[y == 1], y[y == 1])
    model = gbrs.Booster(eval_metric="auc")
    with (
        pytest.warns(UserWarning, match="'auc' is undefined"),
        pytest.raises(ValueError, match="NaN"),
    ):
        model.fit(X, y, eval_set=single_class_set, early_stopping_rounds=2)


def test_early_stopping_on_custom_metric_requires_maximize():
    def compute_auc(predictions, data):
        return "auc-like", metrics.roc_auc_score(data.get_label(), predictions)

    options = {"eval_set": TEST_SET, "custom_metric": compute_auc, "early_stopping_rounds": 5}
    with pytest.raises(ValueError, match="'auc-like', so it needs maximize=True or"):
        gbrs.Booster().fit(*TRAIN_SET, **options)
    model = gbrs.Booster().fit(*TRAIN_SET, maximize=True, **options)
    assert model.best_iteration == fit_with_early_stopping(eval_metric="auc").best_iteration
