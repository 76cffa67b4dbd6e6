"""Tests continued training through `xgb_model` and `Booster.update`."""

import weakref

import numpy as np
import pytest

import gbrs
from support.data import make_mixed_data
from support.training import TEST_SET, TRAIN_SET, X_TEST, X, y

BINARY = {"objective": "binary:logistic"}


@pytest.mark.parametrize("tree_method", ["hist", "exact"])
def test_continued_training_matches_single_run(tree_method):
    frame, labels = make_mixed_data()
    params = BINARY | {"subsample": 0.7, "colsample_bynode": 0.7, "tree_method": tree_method}
    init_model = gbrs.train(params, (frame, labels), 3)
    reordered_frame = frame[frame.columns[::-1]].assign(extra=1j)
    continued_model = gbrs.train(params, (reordered_frame, labels), 4, xgb_model=init_model)
    assert continued_model.get_dump() == gbrs.train(params, (frame, labels), 7).get_dump()
    assert init_model.num_boosted_rounds() == 3

    with pytest.raises(ValueError, match=r"missing the column.*'city'"):
        gbrs.train(params, (frame.drop(columns="city"), labels), xgb_model=init_model)
    with pytest.raises(ValueError, match=r"cannot continue training.*objective="):
        gbrs.train({"objective": "reg:squarederror"}, (frame, labels), xgb_model=init_model)


def test_continued_training_applies_or_rejects_each_param():
    init_model = gbrs.train({}, TRAIN_SET, 2)
    missing_mask = X > 1
    X_sentinel = np.where(missing_mask, -9, X)
    X_nan = np.where(missing_mask, np.nan, X)
    sentinel_model = gbrs.train({"missing": -9}, (X_sentinel, y), xgb_model=init_model)
    nan_model = gbrs.train({}, (X_nan, y), xgb_model=init_model)
    np.testing.assert_array_equal(sentinel_model.predict(X_sentinel), nan_model.predict(X_nan))
    init_model.set_param("missing", -9)
    np.testing.assert_array_equal(init_model.predict(X_sentinel), init_model.predict(X_nan))

    with pytest.raises(ValueError, match="base_score is 7"):
        gbrs.train({"base_score": 7}, TRAIN_SET, xgb_model=init_model)
    with pytest.raises(ValueError, match="makes 'f1' categorical"):
        gbrs.train({}, gbrs.DMatrix(*TRAIN_SET, feature_types=[*"qcqqq"]), xgb_model=init_model)

    frame, labels = make_mixed_data()
    model_without_city = gbrs.train({}, (frame.assign(city=None), labels))
    with pytest.warns(UserWarning, match="'city' had only missing values in the first fit"):
        gbrs.train({}, (frame, labels), xgb_model=model_without_city)


def test_prediction_cache_matches_model_copy_between_updates():
    model = gbrs.Booster(BINARY)
    train_data = gbrs.DMatrix(*TRAIN_SET)
    test_data = gbrs.DMatrix(*TEST_SET)
    for round_index in range(5):
        model.update(train_data)
        if round_index == 2:
            test_data.set_base_margin(X_TEST[:, 0])
        if round_index == 3:
            model.best_iteration = 1
        for data in (train_data, test_data):
            np.testing.assert_array_equal(model.predict(data), model.copy().predict(data))
            assert model.eval(data) == model.copy().eval(data)

    # The cache must not keep a strong reference to a DMatrix.
    weak_reference = weakref.ref(test_data)
    del test_data, data
    assert weak_reference() is None


def test_update_warns_about_constant_model():
    with pytest.warns(UserWarning, match="no tree has a split"):
        gbrs.Booster(min_child_weight=1e6).update(TRAIN_SET)
