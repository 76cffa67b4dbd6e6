"""Converts scikit-learn's `eval_set` argument, and the lists that accompany it, to named sets."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from gbrs.data.arrays import ArrayLike, TableLike
from gbrs.data.dmatrix import DMatrix, as_dmatrix, wrap_without_copy

# A `DMatrix`, `(X, y)` or `(X, y, weights)`.
type LabeledData = DMatrix | Sequence[Any]


class TrainingData(NamedTuple):
    """The `X` and `y` that were passed to `fit`, and the matrix that wraps them."""

    X: TableLike
    y: ArrayLike
    dmatrix: DMatrix


class EvalSetArgs(NamedTuple):
    """One entry of `eval_set`, with the corresponding entry of each accompanying list."""

    data: Any
    weight: ArrayLike | None
    base_margin: ArrayLike | None
    qid: ArrayLike | None
    group: ArrayLike | None


def as_eval_set_list(eval_set: Any) -> list[Any]:
    """Convert `None`, a single evaluation set or a sequence of them to a list."""
    if eval_set is None:
        return []
    is_single_pair = (
        isinstance(eval_set, tuple)
        and len(eval_set) == 2
        and not isinstance(eval_set[0], (tuple, DMatrix))
    )
    return [eval_set] if is_single_pair or isinstance(eval_set, DMatrix) else list(eval_set)


def zip_eval_sets(
    eval_set: Any,
    *,
    sample_weights: Sequence[ArrayLike] | None = None,
    base_margins: Sequence[ArrayLike] | None = None,
    qids: Sequence[ArrayLike] | None = None,
    groups: Sequence[ArrayLike] | None = None,
) -> list[EvalSetArgs]:
    """Pair each evaluation set with its entry of each list.

    Raises
    ------
    ValueError
        If a list does not have one entry per evaluation set.
    """
    eval_sets = as_eval_set_list(eval_set)

    def validate_entries(name: str, entries: Sequence[ArrayLike] | None) -> Sequence[ArrayLike]:
        if entries is None:
            return [None] * len(eval_sets)
        if len(entries) != len(eval_sets):
            raise ValueError(
                f"{name} has {len(entries)} entries, but eval_set has {len(eval_sets)}"
            )
        return entries

    entries_by_set = zip(
        eval_sets,
        validate_entries("sample_weight_eval_set", sample_weights),
        validate_entries("base_margin_eval_set", base_margins),
        validate_entries("eval_qid", qids),
        validate_entries("eval_group", groups),
        strict=True,
    )
    return [EvalSetArgs(*entries) for entries in entries_by_set]


def build_eval_sets(
    eval_set: Any,
    *,
    sample_weights: Sequence[ArrayLike] | None = None,
    base_margins: Sequence[ArrayLike] | None = None,
    qids: Sequence[ArrayLike] | None = None,
    groups: Sequence[ArrayLike] | None = None,
    training_data: TrainingData | None = None,
) -> list[tuple[DMatrix, str]]:
    """Return a matrix for each evaluation set, named `validation_{index}` as in XGBoost.

    A set that consists of the `X` and `y` of `training_data` reuses its matrix, so that it is not
    encoded twice.
    """

    def build_dmatrix(args: EvalSetArgs) -> DMatrix:
        if training_data is not None and _is_training_data(args, training_data):
            return training_data.dmatrix
        return wrap_without_copy(
            as_dmatrix(args.data),
            weight=args.weight,
            base_margin=args.base_margin,
            qid=args.qid,
            group=args.group,
        )

    args_by_set = zip_eval_sets(
        eval_set, sample_weights=sample_weights, base_margins=base_margins, qids=qids, groups=groups
    )
    return [(build_dmatrix(args), f"validation_{index}") for index, args in enumerate(args_by_set)]


def _is_training_data(args: EvalSetArgs, training_data: TrainingData) -> bool:
    """Return whether both have the same `X` and `y` objects, and no other per-row data."""
    if not (isinstance(args.data, tuple) and len(args.data) == 2):
        return False
    X, y = args.data
    if X is not training_data.X or y is not training_data.y:
        return False
    info = training_data.dmatrix.internal_dataset.info
    training_arrays = (info.weights, info.base_margins, info.query_ids)
    eval_arrays = (args.weight, args.base_margin, args.qid, args.group)
    return all(array is None for array in (*training_arrays, *eval_arrays))
