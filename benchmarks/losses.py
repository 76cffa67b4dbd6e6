"""Computes the test loss, so that every library is scored by the same code."""

import numpy as np
from scipy import special, stats

from datasets import Array

_NDCG_CUTOFF = 10


def compute_loss(objective: str, predictions: Array, y: Array, qid: Array | None = None) -> float:
    """Compute the mean loss of `objective` at its default parameters.

    Parameters
    ----------
    objective : str
        XGBoost's name for the objective. The loss is 1 - NDCG@10 for "rank:ndcg", and the RMSE for
        regression objectives other than "reg:gamma" and "reg:tweedie".
    predictions : ndarray of shape (row_count,) or (row_count, class_count)
        The predictions, after the inverse link function.
    y : ndarray of shape (row_count,) or (row_count, 2)
        The labels. For "survival:aft", the lower and the upper bound of each label.
    qid : ndarray of shape (row_count,), optional
        The sorted query ids, which "rank:ndcg" requires.

    Returns
    -------
    float
        The loss. Lower is better.
    """
    match objective:
        case "count:poisson":
            losses = predictions - y * np.log(predictions) + special.gammaln(y + 1)
        case "reg:gamma":
            losses = 2 * (np.log(predictions / y) + y / predictions - 1)
        case "reg:tweedie":
            losses = 2 * (predictions + y) / np.sqrt(predictions)
        case "survival:cox":
            losses = _compute_cox_losses(predictions, y)
        case "survival:aft":
            losses = _compute_aft_losses(predictions, y)
        case "rank:ndcg":
            assert qid is not None
            losses = _compute_ndcg_losses(predictions, y, qid)
        case _ if objective.startswith("reg:"):
            return float(np.sqrt(np.mean((predictions - y) ** 2)))
        case _:
            losses = _compute_log_losses(predictions, y)
    return float(losses.mean())


def _compute_log_losses(probabilities: Array, y: Array) -> Array:
    if probabilities.ndim == 1:
        probabilities = np.column_stack([1 - probabilities, probabilities])
    label_probabilities = probabilities[np.arange(len(y)), y.astype(int)]
    return np.asarray(-np.log(label_probabilities.clip(1e-16)))


def _compute_cox_losses(hazards: Array, y: Array) -> Array:
    """Return the negative log partial likelihood of each uncensored row."""
    times = abs(y)
    order = np.argsort(times)
    suffix_sums = np.cumsum(hazards[order][::-1])[::-1]
    risk_set_sums = suffix_sums[np.searchsorted(times[order], times)]
    return np.asarray(np.log(risk_set_sums / hazards)[y > 0])


def _compute_aft_losses(predicted_times: Array, bounds: Array) -> Array:
    """Return the log-normal negative log likelihood of each uncensored or right-censored row."""
    lower_bounds = bounds[:, 0]
    censored_mask = np.isinf(bounds[:, 1])
    z_scores = np.log(lower_bounds / predicted_times)
    log_densities = stats.norm.logpdf(z_scores) - np.log(lower_bounds)
    return np.asarray(-np.where(censored_mask, stats.norm.logsf(z_scores), log_densities))


def _compute_ndcg_losses(scores: Array, relevance: Array, qid: Array) -> Array:
    """Return 1 - NDCG for each query."""
    query_starts = np.flatnonzero(np.diff(qid)) + 1
    ndcgs = map(_compute_ndcg, np.split(scores, query_starts), np.split(relevance, query_starts))
    return 1 - np.array(list(ndcgs))


def _compute_ndcg(scores: Array, relevance: Array) -> float:
    gains = 2.0**relevance - 1
    discounts = 1 / np.log2(np.arange(len(relevance))[:_NDCG_CUTOFF] + 2)

    def compute_dcg(sort_keys: Array) -> float:
        top_rows = np.argsort(-sort_keys, kind="stable")[:_NDCG_CUTOFF]
        return float(gains[top_rows] @ discounts)

    ideal_dcg = compute_dcg(gains)
    return compute_dcg(scores) / ideal_dcg if ideal_dcg else 1.0
