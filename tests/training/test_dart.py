"""Tests DART with early stopping, cross-validation and custom objectives."""

import numpy as np
import pytest

import gbrs
from gbrs import Booster
from support.ensembles import DART, MULTICLASS, compute_log_loss, make_multiclass_data


@pytest.mark.parametrize("save_best", [False, True])
def test_dart_early_stopping_restores_best_model(save_best):
    X, y = make_multiclass_data()
    early_stopping = gbrs.callback.EarlyStopping(rounds=8, save_best=save_best)
    model = Booster(MULTICLASS | DART, learning_rate=1, callbacks=[early_stopping])
    model.fit(X[:300], y[:300], eval_set=[(X[300:], y[300:])])
    loss = compute_log_loss(y[300:], model.predict(X[300:]))
    assert loss == pytest.approx(model.best_score, rel=1e-5)
    assert len(model.evals_result()["validation_0"]["mlogloss"]) == model.best_iteration + 9


def test_dart_cv_restores_best_models():
    X, y = make_multiclass_data()
    params = MULTICLASS | DART | {"eta": 1}
    result = gbrs.cv(params, (X, y), 100, early_stopping_rounds=5, details=True)
    loss = compute_log_loss(y, result.predictions)
    assert loss == pytest.approx(result.history["test-mlogloss-mean"].iloc[-1], rel=1e-5)


def test_dart_custom_objective_receives_margins_after_dropout():
    X, y = make_multiclass_data()
    data = gbrs.DMatrix(X, y, weight=np.arange(600) % 3, base_margin=np.linspace(0, 1, 600))

    def compute_derivatives(margins, data):
        return (margins - data.get_label()) * data.get_weight(), data.get_weight()

    expected = gbrs.train(DART, data, 8).get_dump()
    assert gbrs.train(DART, data, 8, obj=compute_derivatives).get_dump() == expected

    model = Booster(DART, [data])
    for round_index in range(8):
        gradients, hessians = compute_derivatives(model.predict(data, training=True), data)
        model.boost(data, round_index, gradients, hessians)
    assert model.get_dump() == expected
