"""The explanation of one boosting round: each row's state before and after it, and its trees."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from gbrs import _core
from gbrs._messages import format_items
from gbrs.data.arrays import Array
from gbrs.explain.report import Heading, Report, ReportBlock, ReportTable, format_number
from gbrs.explain.tree import Tree, describe_tree

_MAX_PRINTED_ROWS = 12
_MAX_PRINTED_TREES = 3
# The other columns of the row table have one value per output.
_PER_TREE_COLUMNS = ("sampled", "leaf")


@dataclass(frozen=True)
class Dropout:
    """The trees that DART dropped in a round, and the rescaling that followed.

    Attributes
    ----------
    trees : list of int
        The indices of the earlier trees that the round's scores exclude.
    old_factor : float
        The factor that was applied to the dropped trees after the round.
    new_factor : float
        The factor that was applied to the round's new trees. The explanation shows them unscaled.
    """

    trees: list[int]
    old_factor: float
    new_factor: float

    def __str__(self) -> str:
        return (
            f"DART drops tree(s) {format_items(self.trees)} from these scores. After the round, it "
            f"multiplies them by {format_number(self.old_factor)}, and the new leaves by "
            f"{format_number(self.new_factor)}."
        )


@dataclass(frozen=True, eq=False)
class Rows:
    """The state of each training row before and after a round.

    Each array has shape (row_count,), or (row_count, output_count) if its values differ by output.
    `sampled` and `leaf` instead have one column for each of the round's trees.

    Attributes
    ----------
    label : ndarray
        The labels. For "survival:aft", the lower and upper bounds.
    weight : ndarray
        The weights, with `scale_pos_weight` applied. No other array is multiplied by them.
    sampled : ndarray
        The factor that row sampling applied to the weight: 0 for an out-of-bag row, otherwise at
        least 1.
    score, score_after : ndarray
        The margins before and after the round.
    probability, probability_after : ndarray or None
        The probabilities before and after the round. `None` if the objective has none.
    residual, residual_after : ndarray
        The pseudo-residuals, which are the negated gradients, before and after the round.
    hessian : ndarray
        The second derivatives of the loss before the round.
    leaf : ndarray
        The id of the leaf that each row reaches.
    """

    label: Array
    weight: Array
    sampled: Array
    score: Array
    probability: Array | None
    residual: Array
    hessian: Array
    leaf: Array
    score_after: Array
    probability_after: Array | None
    residual_after: Array


@dataclass(frozen=True, eq=False, repr=False)
class RoundExplanation(Report):
    """The intermediate values of one boosting round, as returned by `Booster.explain`.

    Attributes
    ----------
    round : int
        The zero-based index of the round.
    objective : str
        The objective's name.
    baseline_score : float or list of float
        The margin before the first round. A list has one value per output.
    baseline_probability : float, list of float or None
        The probability before the first round. `None` if the objective has none.
    has_base_margins : bool
        Whether each row started from its `base_margin` instead of the baseline.
    rows : Rows
        The state of each training row.
    trees : list of Tree
        The round's trees, ordered by output, with `num_parallel_tree` trees for each.
    dropout : Dropout or None
        The trees that DART dropped, if any.
    """

    round: int
    objective: str
    baseline_score: Any
    baseline_probability: Any
    has_base_margins: bool
    rows: Rows
    trees: list[Tree]
    dropout: Dropout | None

    def _build_blocks(self) -> Iterator[ReportBlock]:
        yield Heading(f"Round {self.round} of {self.objective}")
        if self.dropout is not None:
            yield str(self.dropout)
        tree_count = len(self.trees)
        for tree_index, tree in enumerate(self.trees[:_MAX_PRINTED_TREES]):
            if tree_count > 1:
                yield Heading(self._format_tree_title(tree_index))
            yield self._format_baseline(tree.output)
            yield from self._describe_rows(tree_index)
            yield from describe_tree(tree)
        if tree_count > _MAX_PRINTED_TREES:
            yield Heading(f"... and {tree_count - _MAX_PRINTED_TREES} more trees, in .trees")

    def _format_tree_title(self, tree_index: int) -> str:
        tree = self.trees[tree_index]
        parallel_tree_count = sum(other.output == tree.output for other in self.trees)
        title = "The tree"
        if parallel_tree_count > 1:
            title = f"Tree {tree_index % parallel_tree_count + 1} of {parallel_tree_count}"
        if tree.label is None:
            return title
        is_multiclass = _core.ObjectiveInfo(self.objective).task == "multiclass"
        return f"{title} for {'class' if is_multiclass else 'output'} {tree.label!r}"

    def _format_baseline(self, output_index: int) -> str:
        def format_output(values: float | list[float]) -> str:
            return format_number(values[output_index] if isinstance(values, list) else values)

        text = f"Baseline: score {format_output(self.baseline_score)}"
        if self.baseline_probability is not None:
            text += f", probability {format_output(self.baseline_probability)}"
        if self.has_base_margins:
            text += ", replaced by each row's base margin"
        return f"{text}."

    def _describe_rows(self, tree_index: int) -> Iterator[ReportBlock]:
        row_count = len(self.rows.label)
        columns = {"row": list(range(min(row_count, _MAX_PRINTED_ROWS)))}
        for name, values in self._select_row_arrays().items():
            index = tree_index if name in _PER_TREE_COLUMNS else self.trees[tree_index].output
            columns[name] = get_column(values, index)[:_MAX_PRINTED_ROWS].tolist()
        yield Heading("Rows")
        yield ReportTable.from_columns(columns)
        if row_count > _MAX_PRINTED_ROWS:
            yield f"... and {row_count - _MAX_PRINTED_ROWS:,} more, in .rows"

    def _select_row_arrays(self) -> dict[str, Array]:
        """Return the arrays to print, by column title. Trivial weights are omitted."""
        rows = self.rows
        labels = {"label": rows.label}
        if _core.ObjectiveInfo(self.objective).task == "interval_survival":
            labels = dict(zip(("lower", "upper"), rows.label.T, strict=True))
        is_weighted = (rows.weight != 1).any()
        is_sampled = (rows.sampled[rows.weight > 0] != 1).any()
        arrays = labels | {
            "weight": rows.weight if is_weighted else None,
            "sampled": rows.sampled if is_sampled else None,
            "score": rows.score,
            "prob.": rows.probability,
            "residual": rows.residual,
            "hessian": rows.hessian,
            "leaf": rows.leaf,
            "new score": rows.score_after,
            "new prob.": rows.probability_after,
            "new residual": rows.residual_after,
        }
        return {name: values for name, values in arrays.items() if values is not None}


def get_column(values: Array, column_index: int) -> Array:
    """Return a column of an array of `Rows`. A 1-D array applies to every column."""
    return values if values.ndim == 1 else values[:, column_index]
