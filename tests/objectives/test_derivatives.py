"""Compares each objective's gradients and hessians with finite differences of its loss."""

import numpy as np
import pytest

import gbrs
from support.losses import (
    MARGINS,
    POINTWISE_OBJECTIVES,
    RANKING_OBJECTIVES,
    SCORE,
    X,
    compute_derivatives,
    compute_finite_differences,
    compute_output_derivatives,
    compute_row_losses,
    iter_ranking_pairs,
    make_default_labels,
    make_query_ids,
)

TOLERANCES = {"rtol": 1e-4, "atol": 1e-5}
POINTWISE_CASES = [
    *({"objective": objective} for objective in POINTWISE_OBJECTIVES),
    {"objective": "reg:pseudohubererror", "huber_slope": 2.5},
    {"objective": "reg:tweedie", "tweedie_variance_power": 1.2},
    {"objective": "count:poisson", "max_delta_step": 0.5},
    *(
        {
            "objective": "survival:aft",
            "aft_loss_distribution": distribution,
            "aft_loss_distribution_scale": 1.4,
        }
        for distribution in ("normal", "logistic", "extreme")
    ),
]


def compute_actual_derivatives(params, y, **fit_args):
    """Return the gradients and hessians that gbrs computes at `MARGINS`."""
    model = gbrs.Booster(params, n_estimators=1).fit(X, y, base_margin=MARGINS, **fit_args)
    rows = model.explain(X, y).rows
    return -rows.residual, rows.hessian


def compute_partial_differences(total_loss):
    """Return the finite differences of a listwise `total_loss`, perturbing one row at a time."""

    def differentiate_along(direction):
        return compute_finite_differences(
            lambda offset: total_loss(MARGINS + offset * direction), 0, step=1e-3
        )

    return np.transpose([differentiate_along(direction) for direction in np.eye(len(MARGINS))])


@pytest.mark.parametrize("params", POINTWISE_CASES, ids=lambda params: str([*params.values()]))
def test_pointwise_derivatives_match_finite_differences(params):
    y = make_default_labels(params["objective"])
    gradients, hessians = compute_finite_differences(
        lambda margins: compute_row_losses(params, margins, y), MARGINS
    )
    # XGBoost deliberately deviates from the exact derivatives for these objectives.
    match params["objective"]:
        case "count:poisson" | "reg:tweedie" | "reg:gamma" | "reg:pseudohubererror":
            _, hessians = compute_derivatives(params, MARGINS, y)
        case "reg:squaredlogerror":
            hessians = np.maximum(hessians, 1e-6)
        case "binary:hinge":
            hessians = abs(gradients)
        case "survival:aft":
            gradients = np.clip(gradients, -15, 15)
            hessians = np.clip(hessians, 0, 15)
    actual = compute_actual_derivatives(params, y)
    np.testing.assert_allclose(actual, (gradients, hessians), **TOLERANCES)


@pytest.mark.parametrize(
    "params",
    [
        {"objective": "reg:absoluteerror"},
        {"objective": "reg:quantileerror", "quantile_alpha": [0.2, 0.9]},
        {"objective": "reg:expectileerror", "expectile_alpha": [0.1, 0.5, 0.7]},
        {"objective": "reg:normal"},
    ],
    ids=lambda params: params["objective"],
)
def test_explain_reports_unweighted_derivatives_of_weighted_fit(params):
    weights = np.arange(len(SCORE)) % 4 * abs(SCORE)
    model = gbrs.Booster(params, n_estimators=3).fit(X, SCORE, sample_weight=weights)
    rows = model.explain(X, SCORE, round=2).rows
    derivatives = np.reshape([-rows.residual, rows.hessian], (2, len(SCORE), -1))
    for output in range(derivatives.shape[2]):
        expected = compute_output_derivatives(params, rows.score, SCORE, weights, output)
        np.testing.assert_allclose(derivatives[..., output] * weights, expected, **TOLERANCES)


def test_cox_derivatives_match_finite_differences():
    params = {"objective": "survival:cox"}
    # The times are distinct, because XGBoost omits a row from the risk set of any tied event that
    # is sorted after it.
    y = np.exp(SCORE) * np.sign(make_default_labels("survival:cox"))
    expected = compute_partial_differences(
        lambda margins: compute_row_losses(params, margins, y).sum()
    )
    np.testing.assert_allclose(compute_actual_derivatives(params, y), expected, **TOLERANCES)


def test_cox_derivatives_are_exact_for_tied_times_at_high_margins():
    params = {"objective": "survival:cox"}
    y = make_default_labels("survival:cox")
    expected = compute_partial_differences(
        lambda margins: compute_row_losses(params, margins, y).sum()
    )
    model = gbrs.Booster(params, n_estimators=1).fit(X, y, base_margin=MARGINS + 55)
    rows = model.explain(X, y).rows
    np.testing.assert_allclose((-rows.residual, rows.hessian), expected, **TOLERANCES)


@pytest.mark.parametrize("objective", RANKING_OBJECTIVES)
def test_ranking_derivatives_match_finite_differences(objective):
    params = {"objective": objective, "lambdarank_num_pair_per_sample": 7}
    y = make_default_labels(objective)
    qid = make_query_ids(objective)
    pairs = [
        pair
        for query_id in range(10)
        for pair in iter_ranking_pairs(params, MARGINS, y, np.flatnonzero(qid == query_id))
    ]
    high_rows, low_rows, pair_weights = map(np.array, zip(*pairs, strict=True))
    # XGBoost treats each pair's weight as a constant, and doubles the hessian.
    gradients, hessians = compute_partial_differences(
        lambda margins: pair_weights @ np.logaddexp(0, margins[low_rows] - margins[high_rows])
    )
    actual = compute_actual_derivatives(params | {"lambdarank_normalization": False}, y, qid=qid)
    np.testing.assert_allclose(actual, (gradients, 2 * hessians), **TOLERANCES)
