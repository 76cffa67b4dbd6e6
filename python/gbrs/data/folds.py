"""Seeded holdout sets and cross-validation folds."""

import numpy as np

from gbrs.data.arrays import Array
from gbrs.data.queries import split_rows_by_query

# The indices of a fold's training rows and of its test rows.
type FoldIndices = tuple[Array, Array]


def make_holdout_mask(
    strata: Array, active_mask: Array | None, fraction: float, seed: int, unit_name: str = "rows"
) -> Array:
    """Return a mask of about `fraction` of the active rows of each stratum.

    At least one row of each stratum remains for training. `unit_name` is the term that the error
    message uses for the rows.
    """
    rows = np.random.default_rng(seed % 2**64).permutation(len(strata))
    if active_mask is not None:
        rows = rows[active_mask[rows]]
    rows = rows[np.argsort(strata[rows], kind="stable")]
    _, starts, sizes = np.unique(strata[rows], return_index=True, return_counts=True)
    # Rounding the cumulative count makes many small strata add up to `fraction`.
    target_counts = np.diff(np.round(np.append(starts, len(rows)) * fraction))
    holdout_counts = np.minimum(target_counts, sizes - 1)
    indices_in_stratum = np.arange(len(rows)) - np.repeat(starts, sizes)
    holdout_mask = np.zeros(len(strata), bool)
    holdout_mask[rows[indices_in_stratum < np.repeat(holdout_counts, sizes)]] = True
    if not holdout_mask.any():
        raise ValueError(
            f"validation_fraction={fraction:g} of {len(rows)} {unit_name} holds out none of them"
        )
    return holdout_mask


def make_group_holdout_mask(
    group_ids: Array, active_mask: Array | None, fraction: float, seed: int, unit_name: str
) -> Array:
    """Return a mask of the rows of about `fraction` of the groups that have an active row."""
    active_groups = np.unique(group_ids if active_mask is None else group_ids[active_mask])
    group_mask = make_holdout_mask(np.zeros(len(active_groups)), None, fraction, seed, unit_name)
    return np.isin(group_ids, active_groups[group_mask])


def make_folds(
    row_count: int, fold_count: int, seed: int | None, strata: Array | None, group_ids: Array | None
) -> list[FoldIndices]:
    """Return the training rows and the test rows of each fold. `seed=None` disables shuffling.

    If `group_ids` is set, each fold has entire groups. Otherwise the folds equal XGBoost's,
    including the order of the rows.
    """
    if group_ids is not None:
        fold_by_row = _assign_groups(group_ids, fold_count, seed, strata)
    elif strata is not None:
        fold_by_row = _assign_stratified_rows(strata, fold_count, seed)
    else:
        return _split_evenly(row_count, fold_count, seed, "rows")
    return [
        (np.flatnonzero(fold_by_row != fold), np.flatnonzero(fold_by_row == fold))
        for fold in range(fold_count)
    ]


def make_query_folds(query_ids: Array, fold_count: int, seed: int | None) -> list[FoldIndices]:
    """Return XGBoost's folds for ranking, which have about equal numbers of queries."""
    rows_by_query = split_rows_by_query(query_ids)

    def get_rows(queries: Array) -> Array:
        return np.concatenate([rows_by_query[query] for query in queries])

    query_folds = _split_evenly(len(rows_by_query), fold_count, seed, "queries")
    return [(get_rows(train), get_rows(test)) for train, test in query_folds]


def _split_evenly(
    unit_count: int, fold_count: int, seed: int | None, unit_name: str
) -> list[FoldIndices]:
    """Return folds whose test sets are consecutive parts of a permutation of the units."""
    _check_fold_count(fold_count, unit_count, unit_name)
    test_sets = np.array_split(_permute_indices(unit_count, seed), fold_count)
    return [
        (np.concatenate(test_sets[:fold] + test_sets[fold + 1 :]), test_sets[fold])
        for fold in range(fold_count)
    ]


def _assign_stratified_rows(strata: Array, fold_count: int, seed: int | None) -> Array:
    """Return the fold of each row, as scikit-learn's `StratifiedKFold` assigns it."""
    _check_fold_count(fold_count, len(strata), "rows")
    _, first_rows, stratum_by_row = np.unique(strata, return_index=True, return_inverse=True)
    # Strata are ordered by their first row, and a round-robin sets each fold's share of them.
    sorted_rows = np.argsort(first_rows[stratum_by_row], kind="stable")
    sorted_folds = np.arange(len(strata)) % fold_count
    boundaries = np.flatnonzero(np.diff(stratum_by_row[sorted_rows])) + 1
    rng = np.random.RandomState(seed)
    for stratum_folds in np.split(sorted_folds, boundaries):
        stratum_folds.sort()
        if seed is not None:
            rng.shuffle(stratum_folds)
    fold_by_row = np.empty(len(strata), int)
    fold_by_row[sorted_rows] = sorted_folds
    return fold_by_row


def _assign_groups(
    group_ids: Array, fold_count: int, seed: int | None, strata: Array | None
) -> Array:
    """Return the fold of each row, such that the folds have similar sizes and strata."""
    _, group_by_row, sizes = np.unique(group_ids, return_inverse=True, return_counts=True)
    group_count = len(sizes)
    _check_fold_count(fold_count, group_count, "groups")
    if strata is None:
        group_strata = np.zeros(group_count)
    else:
        group_strata = np.round(np.bincount(group_by_row, strata) / sizes, 1)
    # Sort the groups by stratum and then by decreasing size, so that similar groups are adjacent.
    order = _permute_indices(group_count, seed)
    sorted_groups = order[np.lexsort((-sizes[order], group_strata[order]))]
    # A snake order balances the fold sizes.
    phases = np.arange(group_count) % (2 * fold_count)
    fold_by_group = np.empty(group_count, int)
    fold_by_group[sorted_groups] = np.minimum(phases, 2 * fold_count - 1 - phases)
    return fold_by_group[group_by_row]


def _permute_indices(count: int, seed: int | None) -> Array:
    return np.arange(count) if seed is None else np.random.RandomState(seed).permutation(count)


def _check_fold_count(fold_count: int, unit_count: int, unit_name: str) -> None:
    if unit_count < fold_count:
        raise ValueError(f"nfold is {fold_count}, but there are only {unit_count} {unit_name}")
