"""Tests the validation of the arguments of `Booster.fit` and `gbrs.train`."""

import numpy as np
import pytest

import gbrs
from gbrs.callback import EarlyStopping, LearningRateScheduler
from support.training import TEST_SET, TRAIN_SET, Y_TEST, X, y


@pytest.mark.parametrize(
    ("options", "error_type", "message"),
    [
        ({"early_stopping_rounds": 3}, ValueError, "eval_set.*validation_fraction"),
        ({"callbacks": [EarlyStopping(rounds=3)]}, ValueError, "eval_set.*validation_fraction"),
        ({"early_stopping_rounds": 3, "validation_fraction": 1}, ValueError, r"in \(0, 1\)"),
        ({"early_stopping_rounds": 3, "validation_fraction": 1e-9}, ValueError, "holds out none"),
        (
            {"eval_set": [(X, y * 2)]},
            ValueError,
            "'validation_0'.*contains 2, but the model's classes are 0, 1",
        ),
        ({"eval_set": [(X, np.where(y, np.nan, 0))]}, ValueError, "'validation_0'.*missing"),
        ({"eval_set": [(X[:, :3], y)]}, ValueError, "'validation_0'.*3 features"),
        ({"eval_set": [(X[:0], y[:0])]}, ValueError, "no rows"),
        ({"eval_set": [(X, y[:5])]}, ValueError, "5 rows"),
        ({"eval_set": [X]}, TypeError, r"pair \(X, y\)"),
        ({"eval_set": [TEST_SET], "sample_weight_eval_set": [-Y_TEST]}, ValueError, "negative"),
        ({"eval_set": [TEST_SET], "sample_weight_eval_set": []}, ValueError, "0 entries"),
        (
            {"eval_set": TEST_SET, "callbacks": [EarlyStopping(rounds=3, metric_name="auc")]},
            ValueError,
            "must be one of 'logloss'$",
        ),
        (
            {
                "eval_set": TEST_SET,
                "callbacks": [EarlyStopping(rounds=3)],
                "early_stopping_rounds": 2,
            },
            ValueError,
            "twice",
        ),
        ({"callbacks": [print]}, TypeError, "TrainingCallback"),
        ({"callbacks": [LearningRateScheduler([0.1])]}, ValueError, "1 rates"),
    ],
)
def test_fit_rejects_invalid_arguments(options, error_type, message):
    with pytest.raises(error_type, match=message):
        gbrs.Booster().fit(*TRAIN_SET, **options)


def test_train_reads_round_count_from_params_or_argument():
    assert gbrs.train({}, TRAIN_SET).num_boosted_rounds() == 10
    assert gbrs.train({"n_estimators": 3}, TRAIN_SET).num_boosted_rounds() == 3
    with pytest.raises(ValueError, match="n_estimators=3 and num_boost_round=4"):
        gbrs.train({"n_estimators": 3}, TRAIN_SET, 4)
