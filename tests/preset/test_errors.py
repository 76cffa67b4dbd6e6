"""Tests the errors and warnings of `preset="auto"` and of `groups`."""

import numpy as np
import pytest

import gbrs
from support.preset import AUTO_MODEL, X_TRAIN, Y_TRAIN, make_auto_booster

TRAINING_DATA = (X_TRAIN, Y_TRAIN)


def test_booster_rejects_unknown_preset():
    with pytest.raises(ValueError, match=r"preset.*auto"):
        gbrs.Booster(preset="best")


def test_fit_rejects_invalid_groups():
    with pytest.raises(ValueError, match="groups has 2 rows"):
        make_auto_booster().fit(X_TRAIN, Y_TRAIN, groups=[1, 2])
    with pytest.raises(ValueError, match="query must have the same value in groups"):
        make_auto_booster(objective="rank:ndcg").fit(
            X_TRAIN, Y_TRAIN, qid=np.arange(1500) // 10, groups=np.arange(1500) // 15
        )


def test_fit_warns_on_unused_groups():
    with pytest.warns(UserWarning, match="groups has no effect"):
        gbrs.Booster(n_estimators=1).fit(X_TRAIN, Y_TRAIN, groups=Y_TRAIN)


def make_batched_data():
    return gbrs.QuantileDMatrix(lambda: iter([(X_TRAIN[["size"]], Y_TRAIN)]))


def compute_custom_gradients(margins, _):
    return margins, margins


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: AUTO_MODEL.explain(*TRAINING_DATA), "target means of 'shop'.*cannot be replayed"),
        (
            lambda: gbrs.train({}, TRAINING_DATA, xgb_model=AUTO_MODEL.save_raw()),
            "leak the training labels",
        ),
        (lambda: AUTO_MODEL.copy().update(TRAINING_DATA), "leak the training labels"),
        (
            lambda: gbrs.GBRSClassifier(preset="auto").fit(*TRAINING_DATA, xgb_model=AUTO_MODEL),
            "has trees",
        ),
        (lambda: make_auto_booster().update(TRAINING_DATA), "chooses the number of rounds"),
        (lambda: gbrs.cv({"preset": "auto"}, TRAINING_DATA), "chooses the number of rounds"),
        (
            lambda: make_auto_booster().fit(*TRAINING_DATA, obj=compute_custom_gradients),
            "custom objective",
        ),
        (lambda: make_auto_booster(booster="dart", rate_drop=0.1).fit(*TRAINING_DATA), "DART"),
        (lambda: make_auto_booster().fit(make_batched_data()), "in batches"),
        (
            lambda: gbrs.GBRSRFClassifier(preset="auto").fit(*TRAINING_DATA),
            "one round.*does not support preset",
        ),
    ],
)
def test_preset_rejects_unsupported_operation(call, message):
    with pytest.raises(ValueError, match=message):
        call()
