"""Tests the objectives that have several outputs for one label: expectiles and `reg:normal`."""

import pickle

import numpy as np
import pytest
from scipy import stats

import gbrs

RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (4000, 2))
MEANS = 3 * X[:, 0]
STANDARD_DEVIATIONS = np.exp(X[:, 1])
Y = RNG.normal(MEANS, STANDARD_DEVIATIONS)
NORMAL_PARAMS = {"objective": "reg:normal", "max_depth": 2}
EXPECTILE_PARAMS = {
    "objective": "reg:expectileerror",
    "expectile_alpha": [0.1, 0.9],
    "max_depth": 2,
}

parametrize_objective = pytest.mark.parametrize(
    "params", [NORMAL_PARAMS, EXPECTILE_PARAMS], ids=lambda params: params["objective"]
)


def test_normal_objective_recovers_mean_and_variance():
    model = gbrs.GBRSRegressor(**NORMAL_PARAMS, n_estimators=50).fit(X, Y)
    means, log_variances = model.predict(X).T
    assert abs(means - MEANS).mean() < 0.15
    assert abs(log_variances - 2 * np.log(STANDARD_DEVIATIONS)).mean() < 0.2
    log_likelihoods = stats.norm.logpdf(Y, means, np.exp(log_variances / 2))
    assert model.score(X, Y) == pytest.approx(log_likelihoods.mean(), rel=1e-5)


def test_expectiles_are_ordered_and_balance_their_residuals():
    model = gbrs.GBRSRegressor(**EXPECTILE_PARAMS).fit(X, Y)
    expectiles = model.predict(X)
    assert (np.diff(expectiles) > 0).all()
    residuals = Y[:, None] - expectiles
    overprediction_shares = np.maximum(-residuals, 0).sum(axis=0) / abs(residuals).sum(axis=0)
    np.testing.assert_allclose(overprediction_shares, [0.1, 0.9], atol=0.01)
    losses = np.where(residuals > 0, [0.1, 0.9], [0.9, 0.1]) * residuals**2
    assert model.score(X, Y) == pytest.approx(-losses.mean(), rel=1e-5)


@parametrize_objective
def test_shap_values_and_explanations_agree_with_predictions(params):
    model = gbrs.Booster(params, n_estimators=5).fit(X, Y)
    margins = model.predict(X, output_margin=True)
    np.testing.assert_allclose(model.predict(X, pred_contribs=True).sum(axis=2), margins, atol=1e-5)

    row_explanation = model.explain_prediction(X[0])
    assert row_explanation.score == margins[0].tolist()
    assert row_explanation.prediction == model.predict(X)[0].tolist()
    assert "prediction" in str(row_explanation)

    round_explanation = model.explain(X, Y, round=4)
    np.testing.assert_array_equal(round_explanation.rows.score_after, margins)
    assert "The tree for output 1" in str(round_explanation)


@parametrize_objective
def test_training_resumes_from_file_and_pickle(params):
    expected = gbrs.train(params, (X, Y), 6).predict(X)
    checkpoint = gbrs.train(params, (X, Y), 3)
    for source in (checkpoint.save_raw(), pickle.loads(pickle.dumps(checkpoint))):
        actual = gbrs.train({}, (X, Y), 3, xgb_model=source).predict(X)
        np.testing.assert_array_equal(actual, expected)


@parametrize_objective
def test_continued_training_rejects_margins_with_another_meaning(params):
    quantile_params = {"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.9]}
    model = gbrs.train(quantile_params, (X, Y), 1)
    with pytest.raises(ValueError, match="cannot continue training"):
        gbrs.train(params, (X, Y), 1, xgb_model=model)


@parametrize_objective
def test_early_stopping_cv_and_preset_reduce_loss(params):
    model = gbrs.Booster(params).fit(X, Y, early_stopping_rounds=3, validation_fraction=0.3)
    (holdout_losses,) = model.evals_result()["validation"].values()
    assert model.best_score == min(holdout_losses) < holdout_losses[0]

    train_losses = next(iter(gbrs.cv(params, (X, Y), 5, as_pandas=False).values()))
    assert train_losses[-1] < train_losses[0]

    preset_model = gbrs.GBRSRegressor(**params, preset="auto").fit(X[:500], Y[:500])
    assert -preset_model.score(X[500:], Y[500:]) < 1.2 * model.best_score
