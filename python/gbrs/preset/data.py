"""The data on which the preset evaluates parameters."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gbrs import _core
from gbrs.data.arrays import Array
from gbrs.data.core_matrix import CoreMatrix
from gbrs.data.folds import make_folds
from gbrs.data.meta_info import MetaInfo
from gbrs.data.weights import get_positive_weight_mask

FOLD_COUNT = 4


class ValidationSet(NamedTuple):
    """The user's evaluation set, with encoded features and labels."""

    matrix: CoreMatrix
    info: MetaInfo


@dataclass(frozen=True)
class TuningData:
    """The training set without its features.

    Only the active rows, which have a positive weight, are used. The result therefore equals that
    of removing the other rows.
    """

    core_params: _core.Params
    info: MetaInfo
    """The encoded labels and the effective weights."""
    strata: Array

    @cached_property
    def active_rows(self) -> Array:
        """The indices of the active rows."""
        mask = get_positive_weight_mask(self.info.weights, self.info.row_count)
        return np.arange(self.info.row_count) if mask is None else np.flatnonzero(mask)

    @cached_property
    def gradient_pairs(self) -> Array:
        """The (gradient, hessian) pairs before the first tree: (outputs, active rows, 2)."""
        placeholder = CoreMatrix(np.zeros((self.info.row_count, 1), np.float32), np.nan)
        trainer = _core.Trainer(
            self.core_params, placeholder, self.info.to_core(), category_counts={}
        )
        return trainer.compute_next_gradients()

    @cached_property
    def max_fold_count(self) -> int:
        """The number of groups that have an active row, or else the number of active rows."""
        group_ids = self.info.holdout_groups
        if group_ids is None:
            return len(self.active_rows)
        return len(np.unique(group_ids[self.active_rows]))

    @cached_property
    def validation_folds(self) -> Array:
        """For each active row, the fold in which a trial holds it out."""
        return self.assign_folds(FOLD_COUNT, stratify=True)

    def derive_seed(self, offset: int) -> int:
        """Derive a seed from `random_state`, in the range that NumPy accepts."""
        return (self.core_params.random_state + offset) % 2**32

    def assign_folds(self, fold_count: int, stratify: bool) -> Array:
        """Assign each active row to one of at most `fold_count` folds. Groups stay together."""
        fold_by_row = np.zeros(len(self.active_rows), np.intp)
        actual_count = min(fold_count, self.max_fold_count)
        if actual_count > 1:
            group_ids = self.info.holdout_groups
            folds = make_folds(
                len(self.active_rows),
                actual_count,
                seed=self.derive_seed(fold_count),
                strata=self.strata[self.active_rows] if stratify else None,
                group_ids=None if group_ids is None else group_ids[self.active_rows],
            )
            for fold, (_, test_rows) in enumerate(folds):
                fold_by_row[test_rows] = fold
        return fold_by_row
