"""The explanation of one tree: its nodes' statistics, their candidate splits, and its leaves."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from gbrs.explain.report import (
    Heading,
    Report,
    ReportBlock,
    ReportTable,
    format_number,
    suppress_rounding_error,
)

type CandidateStatus = Literal["chosen", "beaten", "blocked"]

_MAX_PRINTED_NODES = 15
_MAX_PRINTED_CANDIDATES = 200
_MAX_PRINTED_LEAVES = 16

_CANDIDATE_HEADER = ["split", "left cover", "right cover", "left sim.", "right sim.", "gain", ""]
_LEAF_HEADER = ["node", "rows", "residual sum", "hessian sum", "output", "x learning rate"]

# The placeholders are the ids of the node's children.
_OUTCOME_TEMPLATES = {
    "split": "Split into nodes {} and {}.",
    "kept_for_child": (
        "Split into nodes {} and {}. The gain is below gamma, but a split further down keeps it."
    ),
    "pruned": "Was split into nodes {} and {}, but gamma pruned that split.",
    "max_depth": "A leaf: it is at max_depth.",
    "max_leaves": "A leaf: the tree reached max_leaves before this node was expanded.",
    "gamma": "A leaf: the gain of its best split is below gamma.",
    "no_gain": "A leaf: no allowed split has a positive gain.",
    "no_candidates": (
        "A leaf: in each allowed feature, its rows have a single value, or a single bin under "
        "max_bin."
    ),
}
# The placeholder is the tree's multiplier.
_LEAF_RULE_TEMPLATES = {
    "quantile": "Each output is the objective's quantile of label minus score over its rows.",
    "line_search": "Each output is the constant that minimizes its rows' loss.",
    "tree_line_search": "Each output is a Newton step times {}, which minimizes the total loss.",
}
_CONSTRAINT_VIOLATIONS = {
    "min_child_weight": "a child's cover would be below min_child_weight",
    "min_samples_leaf": "a child would have fewer rows than min_samples_leaf",
    "monotone_constraints": "the children's outputs would violate monotone_constraints or be equal",
}


@dataclass(frozen=True)
class NodeStats:
    """Weighted sums over the rows of a node, or of one side of a candidate split.

    Attributes
    ----------
    rows : int
        The number of rows.
    residual_sum : float
        The sum of the pseudo-residuals.
    cover : float
        The sum of the hessians, or of the weights if `split_criterion="squared_error"`.
    similarity : float
        `residual_sum² / (cover + reg_lambda)`.
    """

    rows: int
    residual_sum: float
    cover: float
    similarity: float


@dataclass(frozen=True)
class Candidate:
    """A candidate split of a node.

    Attributes
    ----------
    feature : str
        The feature's name.
    threshold : float or None
        Values below the threshold go left. `None` if the feature is categorical.
    categories : list or None
        The categories that go right. `None` if the feature is numeric.
    condition : str
        The predicate of the left side, as text.
    missing : {"left", "right"} or None
        The side that takes missing values. `None` if the node has no missing value in the feature.
    left, right : NodeStats
        The sums over each side.
    gain : float
        The children's similarities minus the node's. In a multi-output tree, it is summed over
        the outputs.
    status : {"chosen", "beaten", "blocked"}
        Whether the split was applied, lost to a better one, or was forbidden.
    blocked_by : str or None
        The violated constraint: "min_child_weight", "min_samples_leaf" or "monotone_constraints".
        For the best candidate of a leaf, the node's outcome: "gamma", "max_leaves" or "no_gain".
    """

    feature: str
    threshold: float | None
    categories: list[Any] | None
    condition: str
    missing: Literal["left", "right"] | None
    left: NodeStats
    right: NodeStats
    gain: float
    status: CandidateStatus
    blocked_by: str | None


@dataclass(frozen=True)
class Node(NodeStats):
    """A node, with the reason why it was or was not split.

    Attributes
    ----------
    rows, residual_sum, cover, similarity
        The sums over the node's rows. See `NodeStats`.
    id : int
        The node's index in `Tree.nodes`.
    depth : int
        The distance from the root.
    outcome : str
        "split", "kept_for_child" or "pruned" if the node was split. Otherwise "max_depth",
        "max_leaves", "gamma", "blocked", "no_gain" or "no_candidates".
    children : tuple of (int, int) or None
        The ids of the left and right child, if the node was split.
    removed : bool
        Whether the node was removed when `gamma` pruned its parent's split.
    candidate_count : int
        The total number of candidate splits.
    candidates : list of Candidate
        All candidates, or the best `max_candidates` of them.
    """

    id: int
    depth: int
    outcome: str
    children: tuple[int, int] | None
    removed: bool
    candidate_count: int
    candidates: list[Candidate]


@dataclass(frozen=True)
class Leaf:
    """A leaf, with the value that it adds to the scores of its rows.

    Attributes
    ----------
    id : int
        The leaf's index in `Tree.nodes`.
    rows : int
        The number of rows.
    residual_sum, hessian_sum : float
        The weighted sums of the pseudo-residuals and of the hessians.
    output : float
        The leaf weight, before the learning rate is applied.
    value : float
        The leaf value, after the learning rate is applied.
    """

    id: int
    rows: int
    residual_sum: float
    hessian_sum: float
    output: float
    value: float


@dataclass(frozen=True, repr=False)
class Tree(Report):
    """One tree of a boosting round.

    Attributes
    ----------
    label : object
        The tree's class or output index. `None` if the model has one output.
    nodes : list of Node
        The nodes, indexed by id.
    leaves : list of Leaf
        The leaves, from left to right.
    leaf_rule : {"newton", "quantile", "line_search", "tree_line_search"}
        The method that computed the leaf outputs.
    multiplier : float or None
        The step size that "tree_line_search" found. The leaf outputs include it.
    output : int
        The index of the output that the tree adds to.
    is_shared : bool
        Whether this is one output of a multi-output tree, whose splits all outputs share.
    """

    label: Any
    nodes: list[Node]
    leaves: list[Leaf]
    leaf_rule: str
    multiplier: float | None
    output: int
    is_shared: bool

    def _build_blocks(self) -> Iterator[ReportBlock]:
        return describe_tree(self)


def describe_tree(tree: Tree) -> Iterator[ReportBlock]:
    """Yield the report of a tree's nodes and leaves."""
    if tree.is_shared:
        yield (
            "All outputs share these splits, and each gain is summed over them. min_child_weight "
            "applies to their mean cover."
        )
    searched_nodes = [node for node in tree.nodes if node.outcome != "max_depth"]
    for node in searched_nodes[:_MAX_PRINTED_NODES]:
        yield from _describe_node(node)
    if len(searched_nodes) > _MAX_PRINTED_NODES:
        yield f"... and {len(searched_nodes) - _MAX_PRINTED_NODES} more nodes, in .nodes"

    yield Heading("Leaves")
    if tree.leaf_rule in _LEAF_RULE_TEMPLATES:
        yield _LEAF_RULE_TEMPLATES[tree.leaf_rule].format(format_number(tree.multiplier or 0.0))
    leaf_rows = [
        [leaf.id, leaf.rows, leaf.residual_sum, leaf.hessian_sum, leaf.output, leaf.value]
        for leaf in tree.leaves[:_MAX_PRINTED_LEAVES]
    ]
    yield ReportTable(_LEAF_HEADER, leaf_rows)
    if len(tree.leaves) > _MAX_PRINTED_LEAVES:
        yield f"... and {len(tree.leaves) - _MAX_PRINTED_LEAVES} more, in .leaves"


def _describe_node(node: Node) -> Iterator[ReportBlock]:
    yield Heading(_format_node_title(node))
    candidates = node.candidates[:_MAX_PRINTED_CANDIDATES]
    if candidates:
        yield _build_candidate_table(node, candidates)
    if node.candidate_count > len(candidates):
        yield f"These are {len(candidates)} of {node.candidate_count:,} candidates."
    yield _format_outcome(node)


def _format_node_title(node: Node) -> str:
    # If the residuals cancel, their sum is a rounding error relative to the partial sums.
    magnitude = max((abs(candidate.left.residual_sum) for candidate in node.candidates), default=0)
    residual_sum = suppress_rounding_error(node.residual_sum, magnitude)
    similarity = node.similarity if residual_sum else 0.0
    return (
        f"Node {node.id}{' (removed)' if node.removed else ''}: "
        f"{node.rows:,} row{'' if node.rows == 1 else 's'}, "
        f"residual sum {format_number(residual_sum)}, cover {format_number(node.cover)}, "
        f"similarity {format_number(similarity)}"
    )


def _build_candidate_table(node: Node, candidates: list[Candidate]) -> ReportTable:
    chosen_index = next(
        (index for index, candidate in enumerate(candidates) if candidate.status == "chosen"), None
    )
    chosen_gain = None if chosen_index is None else candidates[chosen_index].gain
    rows = [
        [*_get_candidate_cells(candidate), _format_status(candidate, node, chosen_gain)]
        for candidate in candidates
    ]
    return ReportTable(_CANDIDATE_HEADER, rows, highlighted_row=chosen_index)


def _get_candidate_cells(candidate: Candidate) -> list[object]:
    condition = candidate.condition
    if candidate.missing:
        condition += f", missing {candidate.missing}"
    scores = [candidate.left.similarity, candidate.right.similarity, candidate.gain]
    printed_scores = [suppress_rounding_error(score, max(scores)) for score in scores]
    return [condition, candidate.left.cover, candidate.right.cover, *printed_scores]


def _format_status(candidate: Candidate, node: Node, chosen_gain: float | None) -> str:
    if node.outcome == "no_gain" and candidate.blocked_by not in _CONSTRAINT_VIOLATIONS:
        return "no gain"
    if candidate.blocked_by:
        return f"blocked by {candidate.blocked_by}"
    is_tied = candidate.status == "beaten" and candidate.gain == chosen_gain
    return "beaten on a tie" if is_tied else candidate.status


def _format_outcome(node: Node) -> str:
    if node.outcome == "blocked":
        violations = {
            _CONSTRAINT_VIOLATIONS[str(candidate.blocked_by)] for candidate in node.candidates
        }
        return f"A leaf: every candidate is blocked, as {' or '.join(sorted(violations))}."
    if node.rows == 1:
        return "A leaf: one row cannot be split."
    return _OUTCOME_TEMPLATES[node.outcome].format(*(node.children or ()))
