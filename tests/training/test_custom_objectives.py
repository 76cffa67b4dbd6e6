"""Tests custom objectives and metrics: weights, link functions and output validation."""

import numpy as np
import pytest

import gbrs
from support.data import make_numeric_data

X, y = make_numeric_data(class_count=0)
WEIGHTS = np.random.default_rng(0).integers(0, 9, len(y)) / 4
PARAMS = {"n_estimators": 5, "base_score": 0.5}


def compute_gradients(margins, data):
    """Return the unweighted gradients of the squared error."""
    return margins - data.get_label()


def compute_derivatives(margins, data):
    """Return the unweighted gradients and hessians of the squared error."""
    return compute_gradients(margins, data), np.ones_like(margins)


def compute_weighted_derivatives(margins, data):
    return [derivative * data.get_weight() for derivative in compute_derivatives(margins, data)]


def test_custom_objective_applies_weights_once():
    data = gbrs.DMatrix(X, y, weight=WEIGHTS)
    expected = gbrs.train(PARAMS, data).get_dump()
    assert gbrs.train(PARAMS, data, obj=compute_weighted_derivatives).get_dump() == expected
    with pytest.warns(UserWarning, match="did not call get_weight") as recorded_warnings:
        assert gbrs.train(PARAMS, data, obj=compute_derivatives).get_dump() == expected
    assert len(recorded_warnings) == 1

    for objective in (
        lambda labels, margins: (margins - labels, np.ones_like(margins)),
        lambda labels, margins, sample_weight: ((margins - labels) * sample_weight, sample_weight),
    ):
        model = gbrs.GBRSRegressor(objective=objective, **PARAMS).fit(X, y, sample_weight=WEIGHTS)
        assert model.get_booster().get_dump() == expected


def test_squared_error_criterion_accepts_objective_without_hessians():
    params = PARAMS | {"split_criterion": "squared_error"}
    model = gbrs.train(params, (X, y), obj=compute_gradients)
    assert model.get_dump() == gbrs.train(params, (X, y)).get_dump()
    with pytest.raises(ValueError, match='only the gradients if split_criterion="squared_error"'):
        gbrs.train(PARAMS, (X, y), obj=compute_gradients)

    def compute_log_cosh_gradients(margins, data):
        return np.tanh(compute_gradients(margins, data))

    y_with_outliers = np.where(np.arange(len(y)) % 20, y, 1000)
    robust_model = gbrs.Booster(split_criterion="squared_error", max_depth=3)
    robust_model.fit(X, y_with_outliers, obj=compute_log_cosh_gradients)
    assert np.median(abs(robust_model.predict(X) - y)) < 0.5


def test_custom_objective_link_attribute_transforms_predictions():
    def compute_logistic_derivatives(labels, margins):
        probabilities = 1 / (1 + np.exp(-margins))
        return probabilities - labels, probabilities * (1 - probabilities)

    objective = compute_logistic_derivatives
    regressor = gbrs.GBRSRegressor(objective=objective, n_estimators=3).fit(X, y > 0)
    np.testing.assert_array_equal(regressor.predict(X), regressor.predict(X, output_margin=True))

    objective.link = "logit"
    regressor = gbrs.GBRSRegressor(objective=objective, n_estimators=3).fit(X, y > 0)
    classifier = gbrs.GBRSClassifier(objective=objective, n_estimators=3)
    classifier.fit(X, np.where(y > 0, "b", "a"))
    np.testing.assert_array_equal(regressor.predict(X), classifier.predict_proba(X)[:, 1])

    objective.link = "identity"
    with pytest.raises(ValueError, match="does not predict probabilities"):
        gbrs.GBRSClassifier(objective=objective).fit(X, y > 0)


@pytest.mark.parametrize(
    ("corrupt_derivatives", "message"),
    [
        (lambda g, h: (g[:-1], h), r"gradients in round 2 have shape \(299,\)"),
        (lambda g, h: (g, 1.0), r"hessians in round 2 have shape \(1,\)"),
        (
            lambda g, h: (np.where(np.arange(300) == 17, np.nan, g), h),
            "round 2 must be finite, but row 17 has nan",
        ),
        (lambda g, h: (g, h.astype(float) * 1e300), "hessians in round 2 must be finite"),
    ],
)
def test_update_rejects_invalid_derivatives_and_keeps_earlier_rounds(corrupt_derivatives, message):
    def compute_invalid_derivatives(margins, data):
        return corrupt_derivatives(*compute_derivatives(margins, data))

    model = gbrs.Booster()
    data = gbrs.DMatrix(X, y)
    model.update(data, 0, compute_derivatives)
    model.update(data, 1, compute_derivatives)
    with pytest.raises(ValueError, match=message):
        model.update(data, 2, compute_invalid_derivatives)
    assert model.get_dump() == gbrs.train({}, data, 2, obj=compute_derivatives).get_dump()


def test_custom_objective_reports_warnings_and_errors():
    with pytest.warns(UserWarning, match="negative hessians"):
        gbrs.train({}, (X, y), obj=lambda margins, data: (margins - y, np.where(y > -1, 1, -1)))
    with pytest.raises(ZeroDivisionError):
        gbrs.train({}, (X, y), obj=lambda margins, data: 1 / 0)
    with pytest.raises(ValueError, match="line search needs the loss"):
        gbrs.train({"leaf_method": "line_search"}, (X, y), obj=compute_derivatives)
    with pytest.raises(ValueError, match="does not store its custom objective"):
        gbrs.train({}, (X, y), obj=compute_derivatives).explain(X, y)


def test_get_weight_in_custom_metric_does_not_disable_objective_weighting():
    def sum_weights(predictions, data):
        return "sum", data.get_weight().sum()

    data = gbrs.DMatrix(X, y, weight=WEIGHTS)
    options = {"evals": [(data, "train")], "verbose_eval": False, "custom_metric": sum_weights}
    with pytest.warns(UserWarning, match="did not call get_weight"):
        model = gbrs.train(PARAMS, data, obj=compute_derivatives, **options)
    assert model.get_dump() == gbrs.train(PARAMS, data).get_dump()


def test_custom_metric_receives_predict_output():
    def compute_accuracy(predictions, data):
        return "accuracy", np.mean(predictions == data.get_label())

    labels = np.digitize(y, [-1, 1]) + 5
    model = gbrs.Booster(objective="multi:softmax", n_estimators=3)
    model.fit(X, labels, eval_set=(X, labels), custom_metric=compute_accuracy)
    expected = np.mean(model.predict(X) == labels)
    assert model.evals_result()["validation_0"]["accuracy"][-1] == expected


def test_train_rejects_large_labels_that_cannot_be_rescaled():
    shifted_data = (X, y.astype(float) + 1e9)
    for options in ({"obj": compute_derivatives}, {"xgb_model": gbrs.train({}, (X, y))}):
        with pytest.raises(ValueError, match=r"too little .* for float32 precision"):
            gbrs.train({}, shifted_data, **options)

    init_model = gbrs.train({}, shifted_data, 2)
    continued_model = gbrs.train({}, shifted_data, 2, xgb_model=init_model)
    assert continued_model.get_dump() == gbrs.train({}, shifted_data, 4).get_dump()
