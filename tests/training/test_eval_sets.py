"""Tests the metrics and warnings of evaluation sets."""

import numpy as np
import pytest

import gbrs
from support.data import make_numeric_data
from support.training import TRAIN_SET, X_TEST, Y_TEST, X, y


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"eval_metric": "accuracy"}, "must be one of rmse"),
        ({"eval_metric": "mlogloss"}, 'use "logloss"'),
        ({"eval_metric": "logloss", "objective": "multi:softprob"}, 'Use "mlogloss"'),
        (
            {"eval_metric": "auc", "objective": "reg:squarederror"},
            r"labels in \[0, 1\], but one is 3",
        ),
    ],
)
def test_fit_rejects_inapplicable_metric(params, message):
    with pytest.raises(ValueError, match=message):
        gbrs.Booster(params).fit(X, 3 * y, eval_set=(X, 3 * y))


def test_eval_set_encodes_string_labels_with_training_classes():
    labels = np.array(["no", "yes"])[y]
    X_positive = X[y == 1]
    model = gbrs.Booster(n_estimators=3).fit(X, labels, eval_set=(X_positive, labels[y == 1]))
    expected = -np.log(model.predict(X_positive)).mean()
    assert model.evals_result()["validation_0"]["logloss"][-1] == pytest.approx(expected)


def test_metrics_of_rescaled_labels_use_original_units():
    labels = 5 + X[:, 0].astype(float) * 1e-9
    model = gbrs.Booster(objective="reg:squarederror", eval_metric=["rmse", "mae"])
    model.fit(X, labels, eval_set=(X[:99], labels[:99]))
    errors = model.predict(X[:99]) - labels[:99]
    expected = [np.sqrt(np.mean(errors**2)), abs(errors).mean()]
    scores = model.evals_result()["validation_0"]
    assert [scores["rmse"][-1], scores["mae"][-1]] == pytest.approx(expected, rel=1e-2, abs=0)


def test_metrics_are_independent_of_thread_count():
    eval_set = make_numeric_data(60_000)

    def compute_history(thread_count):
        model = gbrs.Booster(n_estimators=2, eval_metric=["logloss", "auc"], n_jobs=thread_count)
        return model.fit(*TRAIN_SET, eval_set=eval_set).evals_result()

    assert compute_history(1) == compute_history(2)


def test_fit_warns_about_eval_set_outside_training_range():
    with pytest.warns(UserWarning, match="'validation_0' lies far outside.*preprocessing"):
        gbrs.Booster(n_estimators=2).fit(*TRAIN_SET, eval_set=(X_TEST * 9 + 50, Y_TEST))
