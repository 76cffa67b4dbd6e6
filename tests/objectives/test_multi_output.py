"""Tests multi-target regression, multilabel classification and multi-quantile regression."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_pinball_loss, roc_auc_score
from sklearn.model_selection import cross_val_score

import gbrs
from support.data import make_numeric_data

X, SCORE = make_numeric_data(300, 4, class_count=0)
Y = np.column_stack([SCORE, 5 - 3 * SCORE**2, X[:, 2]]).astype(float)
Y_BINARY = np.median(Y, axis=0) < Y
REGRESSION = {"objective": "reg:squarederror", "n_estimators": 10}


def compute_mean_pinball_loss(y, predictions, alphas):
    """Return the pinball loss averaged over `alphas`, one for each column of `predictions`."""
    losses = [
        mean_pinball_loss(y, column, alpha=alpha)
        for alpha, column in zip(alphas, predictions.T, strict=True)
    ]
    return np.mean(losses)


@pytest.mark.parametrize(
    ("params", "y"),
    [
        (REGRESSION, Y),
        (REGRESSION | {"objective": "reg:absoluteerror", "leaf_method": "line_search"}, Y),
        ({"n_estimators": 10, "scale_pos_weight": 3, "split_criterion": "squared_error"}, Y_BINARY),
    ],
)
def test_each_output_matches_single_output_model(params, y):
    weights = np.arange(300) % 3
    model = gbrs.Booster(params).fit(X, pd.DataFrame(y), sample_weight=weights)
    round_explanation = model.explain(X, y, round=2)
    row_explanation = model.explain_prediction(X[0])
    assert "The tree for output 2" in str(round_explanation)
    assert "output" in str(row_explanation)

    for index, labels in enumerate(y.T):
        expected = gbrs.Booster(params).fit(X, labels, sample_weight=weights)
        np.testing.assert_array_equal(model.predict(X)[:, index], expected.predict(X))
        contributions = model.predict(X, pred_contribs=True)[:, index]
        np.testing.assert_array_equal(contributions, expected.predict(X, pred_contribs=True))
        expected_tree = expected.explain(X, labels, round=2).trees[0]
        assert round_explanation.trees[index].leaves == expected_tree.leaves
        assert row_explanation.prediction[index] == expected.explain_prediction(X[0]).prediction


@pytest.mark.parametrize(
    ("scale", "shift"), [(1e-8, 0), (1e25, 0), (1, 1e9), ([1e-5, 1, 1e3], 0), (1, [4000, 0, -4000])]
)
def test_multi_target_error_is_invariant_to_label_scale_and_shift(scale, shift):
    y = Y * scale + shift
    model = pickle.loads(pickle.dumps(gbrs.Booster(REGRESSION).fit(X, y)))
    actual_errors = (model.predict(X) - y) / scale
    expected_errors = gbrs.Booster(REGRESSION).fit(X, Y).predict(X) - Y
    np.testing.assert_allclose(actual_errors.std(axis=0), expected_errors.std(axis=0), rtol=0.05)


@pytest.mark.parametrize(("scale", "shift"), [(1, [0, 1e9, 0]), ([1, 1e-20, 1e20], 0)])
def test_fit_rejects_targets_with_incompatible_scales(scale, shift):
    with pytest.raises(ValueError, match=r"column 1 of y.*Standardize each column"):
        gbrs.Booster(REGRESSION).fit(X, Y * scale + shift)


@pytest.mark.parametrize(
    ("params", "y", "message"),
    [
        ({}, Y, "must contain only 0 and 1"),
        ({"objective": "binary:logistic"}, Y_BINARY * [1, 1, 2], r"y\[\d+, 2\] is 2"),
        ({"objective": "reg:quantileerror", "quantile_alpha": 0.5}, Y, "3 columns.*only one"),
        ({"class_weight": "balanced"}, Y_BINARY, "one class per row"),
        (REGRESSION | {"num_target": 2}, Y, "num_target is 2, but y has 3"),
        (REGRESSION | {"base_score": [1, 2]}, Y, "2 values, but the model has 3"),
        (REGRESSION, np.where(np.arange(300)[:, None] == 7, np.nan, Y), "in row 7"),
        (REGRESSION, Y.ravel(), "900 rows"),
    ],
)
def test_fit_rejects_invalid_multi_output_input(params, y, message):
    with pytest.raises(ValueError, match=message):
        gbrs.Booster(params).fit(X, y)


def test_classifier_supports_multilabel_targets():
    model = gbrs.GBRSClassifier(n_estimators=3, max_depth=2, eval_metric="auc")
    model.fit(X, Y_BINARY, eval_set=[(X, Y_BINARY)], verbose=False)
    probabilities = model.predict_proba(X)
    np.testing.assert_array_equal(model.predict(X), probabilities > 0.5)
    expected = roc_auc_score(Y_BINARY, probabilities, average="macro")
    assert model.evals_result()["validation_0"]["auc"][-1] == pytest.approx(expected)
    with pytest.raises(ValueError, match="use GBRSRegressor"):
        model.fit(X, Y)


def test_custom_objective_and_cv_preserve_output_columns():
    def compute_derivatives(labels, margins):
        return margins - labels, np.ones_like(margins)

    params = {"base_score": [0, 1, 2], "n_estimators": 4}
    expected = gbrs.GBRSRegressor(**params).fit(X, Y).predict(X)
    estimator = gbrs.GBRSRegressor(objective=compute_derivatives, **params).fit(X, Y)
    np.testing.assert_array_equal(estimator.predict(X), expected)
    booster = gbrs.train(
        params, (X, Y), obj=lambda margins, data: compute_derivatives(data.get_label(), margins)
    )
    np.testing.assert_array_equal(booster.predict(X), expected)

    for objective, y in (("reg:squarederror", Y), ("binary:logistic", Y_BINARY)):
        result = gbrs.cv({"objective": objective}, (X, y), 2, details=True)
        assert result.predictions.shape == Y.shape


def test_predicted_quantiles_never_cross():
    params = {"objective": "reg:quantileerror", "n_estimators": 10}
    alphas = [0.45, 0.5, 0.55]
    model = gbrs.Booster(params, quantile_alpha=alphas).fit(X, SCORE, eval_set=[(X, SCORE)])
    margins = model.predict(X, output_margin=True)
    for alpha, column in zip(alphas, margins.T, strict=True):
        single_quantile_model = gbrs.Booster(params, quantile_alpha=alpha).fit(X, SCORE)
        np.testing.assert_array_equal(column, single_quantile_model.predict(X))

    crossing_row = np.flatnonzero((np.diff(margins) < 0).any(axis=1))[0]
    expected = np.sort(margins)
    for booster in (model, gbrs.Booster(model_file=model.save_raw())):
        np.testing.assert_array_equal(booster.predict(X), expected)
        np.testing.assert_array_equal([*booster.staged_predict(X)][-1], expected)
        explanation = booster.explain_prediction(X[crossing_row])
        assert explanation.prediction == expected[crossing_row].tolist()

    expected_loss = compute_mean_pinball_loss(SCORE, expected, alphas)
    assert model.evals_result()["validation_0"]["quantile"][-1] == pytest.approx(expected_loss)
    assert "The tree for output 1" in str(model.explain(X, SCORE, round=4))


def test_sklearn_scoring_supports_multilabel_and_multi_quantile():
    X = np.random.default_rng(0).normal(size=(300, 3))
    auc_scores = cross_val_score(gbrs.GBRSClassifier(n_estimators=5), X, X > 0, scoring="roc_auc")
    assert auc_scores.min() > 0.9

    alphas = [0.1, 0.9]
    y = X[:, 0]
    model = gbrs.GBRSRegressor(objective="reg:quantileerror", quantile_alpha=alphas).fit(X, y)
    loss = compute_mean_pinball_loss(y, model.predict(X), alphas)
    assert model.score(X, y) == pytest.approx(-loss, rel=1e-4)
    with pytest.warns(UserWarning, match="earlier trees have"):
        model.set_params(quantile_alpha=[0.2, 0.3]).fit(X, y, xgb_model=model.get_booster())


def test_multiple_expectiles_reject_labels_below_minimum_gap():
    params = {"objective": "reg:expectileerror", "expectile_alpha": [0.2, 0.9]}
    with pytest.raises(ValueError, match=r"multiple expectiles require at least 0\.0001"):
        gbrs.train(params, (X, SCORE * 1e-7))
