"""Tests the folds, models and out-of-fold predictions of `gbrs.cv`."""

import numpy as np
import pytest
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold

import gbrs
from support.data import make_mixed_data

FRAME, y = make_mixed_data(600)
BINARY = {"objective": "binary:logistic"}
GROUPS = np.random.default_rng(0).choice([f"shop {index}" for index in range(40)], 600)


def run_cv(labels=y, params=BINARY, round_count=5, frame=FRAME, **options):
    return gbrs.cv(params, (frame, labels), round_count, details=True, **options)


def test_cv_matches_separate_training_on_each_fold():
    history, models, predictions, folds = run_cv(round_count=200, early_stopping_rounds=3)
    assert len(history) == models[0].best_iteration + 1 == models[0].num_boosted_rounds() - 3
    for model, (train_rows, test_rows) in zip(models, folds, strict=True):
        expected = gbrs.train(BINARY, (FRAME.iloc[train_rows], y[train_rows]), len(history))
        X_test = FRAME.iloc[test_rows]
        np.testing.assert_array_equal(model.predict(FRAME), expected.predict(FRAME))
        np.testing.assert_array_equal(predictions[test_rows], expected.predict(X_test))
    assert history["test-logloss-mean"].iloc[-1] == pytest.approx(log_loss(y, predictions))


def test_stratified_folds_distribute_rare_class_evenly():
    labels = np.where(np.arange(600) < 4, "rare", np.where(y, "yes", "no"))
    result = run_cv(labels, {"objective": "multi:softprob"}, nfold=4, stratified=True)
    counts = [(len(rows), (labels[rows] == "rare").sum()) for _, rows in result.folds]
    assert counts == [(150, 1)] * 4
    assert result.predictions.shape == (600, 3)


def test_cv_allows_fold_without_class_or_category():
    labels = np.r_[1, 2 * y[1:]]
    frame = FRAME.assign(color=["singleton", *FRAME["color"][1:]])
    params = {"objective": "multi:softprob", "unknown_category": "error"}
    models = run_cv(labels, params, frame=frame).models
    assert [model.classes_.tolist() for model in models] == [[0, 1, 2]] * 3
    assert sorted("singleton" in model.categories_["color"] for model in models) == [0, 1, 1]


@pytest.mark.parametrize("options", [{}, {"stratified": True}, {"folds": GroupKFold(3)}])
def test_folds_do_not_split_groups(options):
    folds = run_cv(groups=GROUPS, **options).folds
    assert sorted(np.concatenate([test_rows for _, test_rows in folds])) == list(range(600))
    for train_rows, test_rows in folds:
        assert not set(GROUPS[train_rows]) & set(GROUPS[test_rows])
        assert 150 < len(test_rows) < 250


def test_cv_accepts_fold_generator_with_untested_rows():
    folds = ((range(end), range(end, end + 100)) for end in (400, 500))
    predictions = run_cv(folds=folds).predictions
    assert np.isnan(predictions).tolist() == [True] * 400 + [False] * 200


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"nfold": 1}, "nfold is 1"),
        ({"nfold": 41, "groups": GROUPS}, "only 40 groups"),
        ({"groups": GROUPS[:9]}, "groups has 9 rows"),
        ({"groups": [None, *GROUPS[1:]]}, "missing value in row 0"),
        ({"folds": [(range(400), range(300, 600))]}, r"100 row\(s\) in both"),
        ({"folds": [(range(400), range(400, 601))]}, "0 to 599"),
        ({"folds": []}, "empty"),
        ({"stratified": True, "labels": y / 3}, "needs classes"),
    ],
)
def test_cv_rejects_invalid_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        run_cv(**options)
