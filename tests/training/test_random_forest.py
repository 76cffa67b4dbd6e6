"""Tests `num_parallel_tree` and the random forest estimators."""

import numpy as np
import pytest
from sklearn.base import clone

import gbrs
from support.ensembles import FOREST, make_multiclass_data


@pytest.mark.parametrize("estimator_class", [gbrs.XGBRFClassifier, gbrs.XGBRFRegressor])
def test_random_forest_trains_one_round(estimator_class, tmp_path):
    X, classes = make_multiclass_data()
    y = classes > 0
    forest = clone(estimator_class(n_estimators=20, max_depth=4)).fit(X, y)
    assert (forest.get_booster().num_boosted_rounds(), forest.apply(X).shape) == (1, (600, 20))
    assert np.mean((forest.predict(X) > 0.5) == y) > 0.75

    forest.save_model(tmp_path / "forest.json")
    loaded = estimator_class()
    loaded.load_model(tmp_path / "forest.json")
    np.testing.assert_array_equal(clone(loaded).fit(X, y).predict(X), forest.predict(X))

    with pytest.raises(ValueError, match="one round of n_estimators trees"):
        estimator_class(early_stopping_rounds=3).fit(X, y)


def test_continued_training_rejects_different_num_parallel_tree():
    data = make_multiclass_data()
    model = gbrs.train(FOREST, data, 2)
    with pytest.raises(ValueError, match=r"num_parallel_tree=3, but .* num_parallel_tree=2"):
        gbrs.train({"num_parallel_tree": 2}, data, 1, xgb_model=model)


def test_param_alias_overrides_random_forest_default():
    X = np.arange(50.0)[:, None]
    y = X[:, 0]
    actual = gbrs.XGBRFRegressor(eta=0.5).fit(X, y).predict(X)
    expected = gbrs.XGBRFRegressor(learning_rate=0.5).fit(X, y).predict(X)
    np.testing.assert_array_equal(actual, expected)
