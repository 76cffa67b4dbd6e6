"""Float64 reference losses and derivatives, and label generators, for the non-core objectives."""

import numpy as np
from scipy import special, stats

from support.data import make_numeric_data

AFT_DISTRIBUTIONS = {"normal": stats.norm, "logistic": stats.logistic, "extreme": stats.gumbel_l}
POINTWISE_OBJECTIVES = [
    "reg:squaredlogerror",
    "reg:squaredlog1perror",
    "reg:pseudohubererror",
    "reg:gamma",
    "reg:tweedie",
    "reg:logistic",
    "count:poisson",
    "binary:logitraw",
    "binary:hinge",
]
SURVIVAL_OBJECTIVES = ["survival:cox", "survival:aft"]
RANKING_OBJECTIVES = ["rank:ndcg", "rank:map", "rank:pairwise"]

# A small dataset for any objective: `make_default_labels` derives its labels from `SCORE`.
X, SCORE = make_numeric_data(200, 3, class_count=0)
MARGINS = np.random.default_rng(1).uniform(-0.5, 1.5, 200).astype(np.float32).astype(float)


def make_labels(objective, score, rng):
    """Return labels in the domain of `objective` that increase with `score`.

    The labels include ties and, for the survival objectives, censored rows.
    """
    score = (score - score.mean()) / score.std()
    positive_score = np.exp(score)
    # Selects the rows that are censored or, for Tweedie, zero.
    row_kind = rng.integers(6, size=len(score))
    if objective == "survival:cox":
        times = (positive_score.round(1) + 0.1).astype(np.float32)
        return times * np.where(row_kind < 2, -1, 1)
    if objective == "survival:aft":
        lower = np.where(row_kind == 3, 0, positive_score)
        upper = np.select(
            [row_kind < 2, row_kind == 2], [np.inf, positive_score * 2], positive_score
        )
        return np.column_stack([lower, upper]).astype(np.float32)
    if objective.startswith("binary:") or objective == "rank:map":
        return (score > 0.3).astype(np.float32)
    labels_by_objective = {
        "reg:squaredlogerror": positive_score,
        "reg:squaredlog1perror": positive_score - 0.5,
        "reg:gamma": positive_score,
        "reg:tweedie": positive_score * (row_kind > 1),
        "reg:logistic": special.expit(score),
        "count:poisson": rng.poisson(positive_score),
        "rank:ndcg": np.minimum(positive_score // 1, 4),
        "rank:pairwise": np.minimum(positive_score // 1, 4),
    }
    return labels_by_objective.get(objective, score).astype(np.float32)


def make_default_labels(objective, score=SCORE):
    """Return the result of `make_labels` with seed 0, as float64."""
    return make_labels(objective, score, np.random.default_rng(0)).astype(float)


def make_query_ids(objective, row_count=200):
    """Return interleaved queries of 20 rows for a ranking objective, and `None` for any other."""
    if objective not in RANKING_OBJECTIVES:
        return None
    return np.arange(row_count) % (row_count // 20)


def compute_row_losses(params, margins, y):
    """Return the loss of each row, up to an additive constant."""
    match params["objective"]:
        case "reg:squaredlogerror":
            return (np.log1p(margins) - np.log1p(y)) ** 2 / 2
        case "reg:squaredlog1perror":
            return (margins - np.log1p(y)) ** 2 / 2
        case "reg:pseudohubererror":
            slope = params.get("huber_slope", 1)
            return slope * np.hypot(slope, margins - y)
        case "reg:gamma":
            return y * np.exp(-margins) + margins
        case "reg:tweedie":
            power = params.get("tweedie_variance_power", 1.5)
            mean_term = np.exp((2 - power) * margins) / (2 - power)
            label_term = y * np.exp((1 - power) * margins) / (1 - power)
            return mean_term - label_term
        case "count:poisson":
            return np.exp(margins) - y * margins
        case "reg:logistic" | "binary:logitraw":
            return np.logaddexp(0, margins) - y * margins
        case "binary:hinge":
            return np.maximum(1 - (2 * y - 1) * margins, 0)
        case "survival:cox":
            is_in_risk_set = abs(y) >= abs(y)[:, None]
            return (y > 0) * (np.log(is_in_risk_set @ np.exp(margins)) - margins)
        case "survival:aft":
            return _compute_aft_losses(params, margins, y)


def compute_finite_differences(loss, margins, step=1e-4):
    """Return the first and second central differences of the function `loss` at `margins`."""
    below = loss(margins - step)
    center = loss(margins)
    above = loss(margins + step)
    return (above - below) / (2 * step), (above - 2 * center + below) / step**2


def compute_output_derivatives(params, margins, y, weights, output, qid=None):
    """Return the weighted float64 gradients and hessians of one output, under any objective.

    `weights` is `None`, or has one value per row or per query.
    """
    objective = params.get("objective", "binary:logistic")
    margins = np.asarray(margins, float).reshape(len(y), -1)
    y = np.asarray(y, float)
    weights = np.ones(len(y)) if weights is None else np.asarray(weights, float)
    if qid is not None and len(weights) < len(y):
        _, query_indices = np.unique(qid, return_inverse=True)
        weights = (weights / weights.mean())[query_indices]
    if y.ndim == 2 and objective != "survival:aft":
        y = y[:, output]

    match objective:
        case "multi:softprob" | "multi:softmax":
            gradients = special.softmax(margins, axis=1)[:, output] - (y == output)
            return gradients * weights, np.maximum(abs(gradients) * weights, 1e-16)
        case "binary:logistic" | "binary:logitraw" | "reg:logistic":
            weights = np.where(y == 1, weights * params.get("scale_pos_weight", 1), weights)
            probabilities = special.expit(margins[:, output])
            derivatives = probabilities - y, np.maximum(probabilities * (1 - probabilities), 1e-16)
        case "reg:squarederror":
            derivatives = margins[:, output] - y, np.ones(len(y))
        case "reg:absoluteerror" | "reg:quantileerror":
            residuals = margins[:, output] - y
            derivatives = _compute_smoothed_derivatives(params, residuals, weights, output)
        case "reg:normal":
            derivatives = _compute_normal_derivatives(margins, y, output)
        case "reg:expectileerror":
            derivatives = _compute_expectile_derivatives(params, margins, y, output)
        case _:
            derivatives = compute_derivatives(params, margins[:, output], y, qid)
    return np.array(derivatives) * weights


def compute_derivatives(params, margins, y, qid=None):
    """Return XGBoost's unweighted derivatives for a pointwise, survival or ranking objective."""
    objective = params["objective"]
    y = np.asarray(y, float)
    if objective in RANKING_OBJECTIVES:
        return _compute_ranking_derivatives(params, margins, y, qid)
    if objective == "survival:cox":
        return _compute_cox_derivatives(margins, y)
    if objective == "binary:hinge":
        violates_margin = (2 * y - 1) * margins < 1
        return (1 - 2 * y) * violates_margin, 1.0 * violates_margin
    if objective == "reg:squaredlogerror":
        margins = np.maximum(margins, np.float32(-0.999))
        residuals = np.log1p(margins) - np.log1p(y)
        return residuals / (margins + 1), np.maximum((1 - residuals) / (margins + 1) ** 2, 1e-6)

    gradients, hessians = compute_finite_differences(
        lambda margins: compute_row_losses(params, margins, y), margins
    )
    if objective == "survival:aft":
        return np.clip(gradients, -15, 15), np.clip(hessians, 1e-16, 15)
    if objective == "reg:pseudohubererror":
        slope = params.get("huber_slope", 1)
        return gradients, slope / np.hypot(slope, margins - y)
    if objective in ("count:poisson", "reg:tweedie", "reg:gamma"):
        power_by_objective = {"count:poisson": 1, "reg:gamma": 2}
        power = power_by_objective.get(objective, params.get("tweedie_variance_power", 1.5))
        means = np.exp(margins)
        return gradients, means ** (1 - power) * (power * y + (3 - power) * means) / 3
    return gradients, hessians


def iter_ranking_pairs(params, margins, y, rows):
    """Yield (more relevant row, less relevant row, pair weight) for the query made of `rows`.

    The pair weight is the change in the metric, computed by brute force: the two rows are swapped
    and the metric is evaluated again.
    """
    top_k = params.get("lambdarank_num_pair_per_sample", 32)
    sorted_rows = rows[np.argsort(-margins[rows], kind="stable")]
    gains = 2**y - 1 if params.get("ndcg_exp_gain", True) else y
    ranks = np.arange(1, len(rows) + 1)

    def compute_metric(order):
        if params["objective"] == "rank:map":
            return y[order] @ (y[order].cumsum() / ranks) / y[order].sum()
        discounts = 1 / np.log2(ranks + 1)
        ideal_dcg = np.sort(gains[order])[::-1] @ (discounts * (ranks <= top_k))
        return gains[order] @ discounts / ideal_dcg

    for i, j in zip(*np.triu_indices(len(rows), 1), strict=True):
        if i >= top_k or y[sorted_rows[i]] == y[sorted_rows[j]]:
            continue
        if params["objective"] == "rank:pairwise":
            pair_weight = 1
        else:
            swapped_rows = sorted_rows.copy()
            swapped_rows[[i, j]] = sorted_rows[[j, i]]
            pair_weight = abs(compute_metric(swapped_rows) - compute_metric(sorted_rows))
        if params.get("lambdarank_score_normalization", True) and np.ptp(margins[rows]) > 0:
            pair_weight /= abs(margins[sorted_rows[i]] - margins[sorted_rows[j]]) + 0.01
        high_row, low_row = sorted(sorted_rows[[i, j]], key=lambda row: -y[row])
        yield high_row, low_row, pair_weight


def _compute_smoothed_derivatives(params, residuals, weights, output):
    scale = np.average(np.sqrt(abs(residuals)), weights=weights) ** 2
    is_absolute_error = params["objective"] == "reg:absoluteerror"
    if scale == 0:
        return np.zeros_like(residuals), np.full_like(residuals, is_absolute_error)
    if is_absolute_error:
        hessians = scale / np.hypot(scale, residuals)
        return residuals * hessians, hessians
    alpha = np.ravel(params["quantile_alpha"])[output]
    x = residuals / (0.04 * scale)
    ratios = np.divide(np.tanh(x), x, out=np.ones_like(x), where=x != 0)
    return scale / 2 * (np.tanh(x) + 1 - 2 * alpha), 12.5 * np.maximum(ratios, 3e-4)


def _compute_normal_derivatives(margins, y, output):
    residuals = margins[:, 0] - y
    precisions = np.exp(-margins[:, 1])
    if output == 0:
        return residuals * precisions, precisions
    squared_z_scores = (residuals**2 + np.finfo(np.float32).eps) * precisions
    return (1 - squared_z_scores) / 2, (1 + 2 * squared_z_scores) / 6


def _compute_expectile_derivatives(params, margins, y, output):
    alphas = np.ravel(params["expectile_alpha"])
    gaps = 1e-6 + np.logaddexp(0, margins[:, 1:])
    residuals = np.column_stack([margins[:, 0], gaps]).cumsum(axis=1) - y[:, None]
    factors = np.where(residuals >= 0, 1 - alphas, alphas)
    slopes = special.expit(margins[:, output]) if output else 1
    gradients = slopes * (factors * residuals)[:, output:].sum(axis=1)
    return gradients, slopes**2 * factors[:, output:].sum(axis=1)


def _compute_aft_losses(params, margins, bounds):
    distribution = AFT_DISTRIBUTIONS[params.get("aft_loss_distribution", "normal")]
    scale = params.get("aft_loss_distribution_scale", 1)
    with np.errstate(all="ignore"):
        lower, upper = (np.log(bounds.T) - margins) / scale
        # In the right tail, the survival function avoids catastrophic cancellation.
        interval_probability = np.where(
            lower > 0,
            distribution.sf(lower) - distribution.sf(upper),
            distribution.cdf(upper) - distribution.cdf(lower),
        )
        return -np.where(lower == upper, distribution.logpdf(lower), np.log(interval_probability))


def _compute_cox_derivatives(margins, y):
    order = np.argsort(abs(y), kind="stable")
    times = abs(y)[order]
    hazards = np.exp(margins[order])
    has_event = y[order] > 0
    risk_sums = np.cumsum(hazards[::-1])[::-1][np.searchsorted(times, times)]
    inverse_risks = has_event / risk_sums

    gradients = np.empty(len(y))
    hessians = np.empty(len(y))
    gradients[order] = hazards * np.cumsum(inverse_risks) - has_event
    hessians[order] = hazards * np.cumsum(inverse_risks) - hazards**2 * np.cumsum(inverse_risks**2)
    return gradients, hessians


def _compute_ranking_derivatives(params, margins, y, qid):
    gradients = np.zeros(len(y))
    hessians = np.zeros(len(y))
    for query_id in np.unique(qid):
        rows = np.flatnonzero(qid == query_id)
        lambda_sum = 0
        for high_row, low_row, pair_weight in iter_ranking_pairs(params, margins, y, rows):
            inversion_probability = special.expit(margins[low_row] - margins[high_row])
            pair_lambda = inversion_probability * pair_weight
            gradients[high_row] -= pair_lambda
            gradients[low_row] += pair_lambda
            hessians[[high_row, low_row]] += (
                2 * inversion_probability * (1 - inversion_probability) * pair_weight
            )
            lambda_sum += 2 * pair_lambda
        if lambda_sum > 0 and params.get("lambdarank_normalization", True):
            gradients[rows] = gradients[rows] * np.log2(1 + lambda_sum) / lambda_sum
            hessians[rows] = hessians[rows] * np.log2(1 + lambda_sum) / lambda_sum
    return gradients, hessians
