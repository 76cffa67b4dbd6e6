"""Tests the label domain, predictions and supported interfaces of each objective."""

import pickle

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss

import gbrs
from support.data import load_frame, load_survival_data, make_numeric_data
from support.losses import (
    MARGINS,
    POINTWISE_OBJECTIVES,
    RANKING_OBJECTIVES,
    SCORE,
    SURVIVAL_OBJECTIVES,
    X,
    make_default_labels,
    make_query_ids,
)

OBJECTIVES = POINTWISE_OBJECTIVES + SURVIVAL_OBJECTIVES + RANKING_OBJECTIVES
# These objectives have the same loss as "binary:logistic".
LOGISTIC_OBJECTIVES = ("reg:logistic", "binary:logitraw")


def evaluate_model(model, data):
    """Return the value of the last metric in the string that `model.eval` returns."""
    return float(model.eval(data).rpartition(":")[2])


def fit_with_holdout(objective, X, y, **fit_args):
    """Fit with early stopping, and assert that the holdout loss improves for 10 rounds or more."""
    model = gbrs.Booster(objective=objective, learning_rate=0.05, max_depth=2, n_estimators=500)
    model.fit(X, y, early_stopping_rounds=20, validation_fraction=0.3, **fit_args)
    assert model.best_iteration >= 10
    return model


@pytest.mark.parametrize(
    ("objective", "label", "domain"),
    [
        ("reg:squaredlogerror", -1, "> -1"),
        ("reg:squaredlog1perror", -1, "> -1"),
        ("reg:normal", 1e39, "float32 range"),
        ("reg:gamma", 0, "> 0.*reg:tweedie"),
        ("reg:gamma", 1e39, "float32 range"),
        ("reg:pseudohubererror", 1e39, "float32 range"),
        ("reg:tweedie", -0.5, ">= 0"),
        ("count:poisson", -1, ">= 0"),
        ("reg:logistic", 1.5, r"in \[0, 1\]"),
        ("binary:logitraw", 2, r"in \[0, 1\]"),
        ("binary:hinge", 0.5, "0 or 1"),
        ("survival:cox", 0, "negated if it is censored"),
        ("rank:ndcg", 32, r"\[0, 31\].*ndcg_exp_gain"),
        ("rank:ndcg", -1, r"\[0, 31\]"),
        ("rank:map", 2, "0 or 1.*rank:ndcg"),
    ],
)
def test_fit_rejects_label_outside_domain(objective, label, domain):
    y = make_default_labels(objective)
    y[17] = label
    with pytest.raises(ValueError, match=rf'y\[17\] is .*"{objective}" needs.*{domain}'):
        gbrs.Booster(objective=objective).fit(X, y, qid=make_query_ids(objective))


@pytest.mark.parametrize("bounds", [(2, 1), (-1, 1), (0, 0), (np.inf, np.inf), (1, np.nan)])
def test_aft_rejects_invalid_label_bounds(bounds):
    y = make_default_labels("survival:aft")
    y[17] = bounds
    with pytest.raises(ValueError, match="row 17"):
        gbrs.Booster(objective="survival:aft").fit(X, y)


@pytest.mark.parametrize(
    ("params", "y", "message"),
    [
        ({"objective": "reg:squaredlog1perror", "base_score": -1}, np.ones(200), "above -1"),
        ({"objective": "reg:expectileerror"}, SCORE, "needs expectile_alpha"),
        ({"objective": "reg:squarederror", "eval_metric": "expectile"}, SCORE, "expectile_alpha"),
        ({"objective": "reg:normal"}, np.ones((200, 2)), "2 columns.*only one"),
        ({"objective": "reg:normal", "eval_metric": "rmse"}, SCORE, "normal-nloglik"),
        ({"objective": "reg:squarederror", "eval_metric": "normal-nloglik"}, SCORE, "reg:normal"),
        ({"objective": "reg:gamma", "base_score": 0}, np.ones(200), "above 0"),
        ({"objective": "reg:pseudohubererror"}, SCORE.astype(float) + 1e9, "float32 precision"),
        ({"objective": "survival:aft"}, np.ones(200), "requires two columns"),
        ({"objective": "survival:cox"}, np.ones((200, 2)), "one value for each row"),
        ({"objective": "survival:cox", "eval_metric": "rmse"}, np.ones(200), "not censored"),
        ({"objective": "reg:gamma", "eval_metric": "cox-nloglik"}, np.ones(200), "survival:cox"),
        ({"objective": "reg:squarederror", "eval_metric": "rmsle"}, SCORE, "> -1"),
        ({"objective": "reg:squarederror", "eval_metric": "rmsle"}, SCORE / 1e6, "rescaled"),
    ],
)
def test_fit_rejects_incompatible_labels_and_params(params, y, message):
    with pytest.raises(ValueError, match=message):
        gbrs.Booster(params).fit(X, y, eval_set=[(X, y)])


@pytest.mark.parametrize(
    "params",
    [
        {"huber_slope": 2},
        {"expectile_alpha": 0.5},
        {"scale_pos_weight": 2},
        {"aft_loss_distribution": "extreme"},
        {"ndcg_exp_gain": False},
    ],
    ids=str,
)
def test_fit_warns_about_param_of_other_objective(params):
    (param_name,) = params
    y = make_default_labels("reg:gamma")
    with pytest.warns(UserWarning, match=f"{param_name} has no effect"):
        gbrs.Booster(params, objective="reg:gamma", n_estimators=1).fit(X, y)


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_objective_is_consistent_across_interfaces(objective):
    y = make_default_labels(objective)
    qid = make_query_ids(objective)
    is_ranking = objective in RANKING_OBJECTIVES
    params = {"objective": objective, "max_depth": 2}
    model = gbrs.Booster(params, n_estimators=8).fit(X, y, qid=qid)
    expected = model.predict(X)

    data = gbrs.DMatrix(X, y, qid=qid)
    np.testing.assert_array_equal(gbrs.train(params, data, 8).predict(data), expected)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), expected)
    if is_ranking:
        estimator = gbrs.GBRSRanker(**params, n_estimators=8).fit(X, y, qid=qid)
    else:
        estimator = gbrs.GBRSRegressor(**params, n_estimators=8).fit(X, y)
    np.testing.assert_array_equal(estimator.predict(X), expected)

    train_scores = next(iter(gbrs.cv(params, data, 8, as_pandas=False).values()))
    assert (train_scores[-1] > train_scores[0]) == is_ranking
    stopped_model = gbrs.Booster(params)
    stopped_model.fit(X, y, qid=qid, early_stopping_rounds=2, validation_fraction=0.3)
    (holdout_scores,) = stopped_model.evals_result()["validation"].values()
    assert stopped_model.best_score == (max(holdout_scores) if is_ranking else min(holdout_scores))
    assert "Rows" in str(stopped_model.explain(X, y, round=1))

    margins = model.predict(X, output_margin=True)
    np.testing.assert_allclose(model.predict(X, pred_contribs=True).sum(axis=1), margins, atol=1e-5)
    row_explanation = model.explain_prediction(X[0])
    assert (row_explanation.score, "Prediction" in str(row_explanation)) == (margins[0], True)
    if objective not in LOGISTIC_OBJECTIVES:
        assert row_explanation.prediction == expected[0]
    round_explanation = model.explain(X, y, round=3)
    rows = round_explanation.rows
    for leaf in round_explanation.trees[0].leaves:
        residuals = rows.residual[rows.leaf == leaf.id]
        assert leaf.residual_sum == pytest.approx(residuals.sum(), abs=1e-4)


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_objective_supports_or_rejects_classic_boosting(objective):
    y = make_default_labels(objective)
    qid = make_query_ids(objective)
    params = {"objective": objective, "split_criterion": "squared_error", "n_estimators": 2}
    tree = gbrs.Booster(params).fit(X, y, qid=qid).explain(X, y, round=1).trees[0]
    assert tree.nodes[0].cover == 200
    for leaf in tree.leaves:
        newton_step = leaf.residual_sum / (leaf.hessian_sum + 1)
        assert leaf.output == pytest.approx(newton_step, rel=1e-4, abs=1e-6)

    for leaf_method in ("line_search", "tree_line_search"):
        if objective in LOGISTIC_OBJECTIVES:
            logistic_params = params | {"objective": "binary:logistic"}
            actual = gbrs.Booster(params, leaf_method=leaf_method).fit(X, y)
            expected = gbrs.Booster(logistic_params, leaf_method=leaf_method).fit(X, y)
            np.testing.assert_array_equal(
                actual.predict(X, output_margin=True), expected.predict(X, output_margin=True)
            )
        else:
            with pytest.raises(ValueError, match=f'no line search for objective "{objective}"'):
                gbrs.Booster(params, leaf_method=leaf_method)


@pytest.mark.parametrize(
    "objective",
    [*SURVIVAL_OBJECTIVES, "rank:ndcg", "reg:tweedie", "reg:absoluteerror", "reg:normal"],
)
def test_model_is_independent_of_thread_count_and_zero_weight_rows(objective):
    X, score = make_numeric_data(20_000, 3, class_count=0)
    y = make_default_labels(objective, score)
    qid = make_query_ids(objective, 20_000)
    positive_weight_mask = np.arange(20_000) % 4 > 0

    def train_and_evaluate(data, thread_count):
        model = gbrs.train({"objective": objective, "n_jobs": thread_count}, data, 3)
        return model.get_dump(with_stats=True), evaluate_model(model, data)

    data = gbrs.DMatrix(X, y, qid=qid, weight=positive_weight_mask)
    dump, metric_value = train_and_evaluate(data, 1)
    assert train_and_evaluate(data, 2) == (dump, metric_value)
    subset = data.slice(positive_weight_mask)
    assert train_and_evaluate(subset, 2) == (dump, pytest.approx(metric_value, rel=1e-12))


def test_cox_metric_handles_ties_across_row_blocks():
    X, score = make_numeric_data(10_000, 3, class_count=0)
    times = np.ceil(np.exp(score / 3))
    has_event = np.arange(10_000) % 3 > 0
    y = np.where(has_event, times, -times)
    weights = 1 + np.arange(10_000) % 2
    model = gbrs.Booster(objective="survival:cox", n_estimators=2).fit(X, y)

    hazards = model.predict(X).astype(float)
    time_indices = times.astype(int)
    hazard_by_time = np.bincount(time_indices, hazards)
    risk_sums = np.cumsum(hazard_by_time[::-1])[::-1][time_indices]
    expected = np.average(np.log(risk_sums / hazards), weights=weights * has_event)
    assert evaluate_model(model, (X, y, weights)) == pytest.approx(expected)


@pytest.mark.parametrize("objective", ["binary:logitraw", "binary:hinge"])
def test_classifier_predicts_class_from_margin_sign(objective):
    y = np.where(SCORE > 0, "up", "down")
    model = gbrs.GBRSClassifier(objective=objective, n_estimators=5)
    model.fit(X, y, eval_set=[(X, y)], verbose=False)
    margins = model.predict(X, output_margin=True)
    assert model.predict(X).tolist() == np.where(margins > 0, "up", "down").tolist()
    assert model.explain_prediction(X[0]).prediction == model.predict(X[:1])[0]
    if objective == "binary:logitraw":
        np.testing.assert_allclose(model.predict_proba(X)[:, 1], expit(margins), rtol=1e-6)
        actual = model.evals_result()["validation_0"]["logloss"][-1]
        assert actual == pytest.approx(log_loss(y, expit(margins)))


def test_pseudo_huber_fits_labels_far_from_zero():
    y = SCORE + 100
    model = gbrs.Booster(objective="reg:pseudohubererror").fit(X, y)
    assert model.intercept_ == pytest.approx(np.mean(y), rel=1e-3)
    assert abs(model.predict(X) - y).mean() < 0.3


@pytest.mark.parametrize("is_weighted", [False, True])
def test_cox_predictions_stay_finite_with_tied_times(is_weighted):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 2))
    days = np.ceil(3 * np.exp(-2 * X[:, 0]) * rng.exponential(size=1000))
    y = np.where(days >= 18, -18, days)
    weights = rng.uniform(0.2, 3, 500) if is_weighted else None
    model = gbrs.Booster(objective="survival:cox", max_depth=3, n_estimators=5000)
    model.fit(X[:500], y[:500], sample_weight=weights)
    held_out_margins = model.predict(X[500:], output_margin=True)
    assert 50 < held_out_margins.max() < np.log(np.finfo(np.float32).max)
    assert np.corrcoef(held_out_margins, X[500:, 0])[0, 1] > 0.7
    assert np.isfinite(model.predict(X, base_margin=np.full(1000, 100))).all()


def test_squared_log_error_margin_below_minus_one_preserves_other_hessians():
    y = make_default_labels("reg:squaredlogerror")
    margins = np.append(MARGINS[1:], -5)
    model = gbrs.Booster(objective="reg:squaredlogerror", n_estimators=1)
    tree = model.fit(X, y, base_margin=margins).explain(X, y).trees[0]
    assert len(tree.leaves) > 2
    for leaf in tree.leaves:
        assert tree.nodes[leaf.id].cover == pytest.approx(leaf.hessian_sum, rel=1e-5)


def test_dmatrix_stores_label_bounds():
    y = make_default_labels("survival:aft")
    params = {"objective": "survival:aft"}
    data = gbrs.DMatrix(X, label_lower_bound=y[:, 0])
    with pytest.raises(ValueError, match="also requires label_upper_bound"):
        gbrs.train(params, data)
    data.set_float_info("label_upper_bound", y[:, 1])
    subset = data.slice([5, 2])
    np.testing.assert_array_equal(subset.get_float_info("label_upper_bound"), y[[5, 2], 1])
    assert gbrs.cv(params, data, as_pandas=False) == gbrs.cv(params, (X, y), as_pandas=False)


@pytest.mark.parametrize("objective", SURVIVAL_OBJECTIVES)
def test_survival_regressor_score_is_log_likelihood(objective):
    y = make_default_labels(objective)
    model = gbrs.GBRSRegressor(objective=objective, n_estimators=3)
    model.fit(X, y, eval_set=[(X, y)], verbose=False)
    (losses,) = model.evals_result()["validation_0"].values()
    assert model.score(X, y) == -losses[-1]


def test_poisson_uses_log_exposure_as_offset():
    frame, y = load_frame("car_claim_counts")
    offsets = np.log(frame.pop("exposure").to_numpy())
    model = fit_with_holdout("count:poisson", frame, y, base_margin=offsets)
    (losses,) = model.evals_result()["validation"].values()
    assert model.best_score < losses[0]

    claim_counts = model.predict(frame, base_margin=offsets)
    assert claim_counts.sum() == pytest.approx(y.sum(), rel=0.05)
    counts_at_double_exposure = model.predict(frame, base_margin=offsets + np.log(2))
    np.testing.assert_allclose(counts_at_double_exposure, 2 * claim_counts, rtol=1e-5)


def test_survival_models_have_high_concordance():
    X, cox_labels, aft_bounds = load_survival_data()
    event_rows = np.flatnonzero(cox_labels > 0)[:300]
    survives_longer = abs(cox_labels) > cox_labels[event_rows, None]
    for objective, y, sign in (("survival:cox", cox_labels, 1), ("survival:aft", aft_bounds, -1)):
        risks = sign * fit_with_holdout(objective, X, y).predict(X)
        concordance = (risks < risks[event_rows, None])[survives_longer].mean()
        assert concordance > 0.75
