"""Compares the JSON dumps of a gbrs tree and an XGBoost tree, node by node.

The structure must be identical and the numbers close. A difference is tolerated as a tie in two
cases only: the gains of the two splits, recomputed here from the node's rows, are equal within
float32 rounding; or the node's hessian sum is below the resolution of gbrs's fixed-point sums.
"""

from typing import NamedTuple

import numpy as np

RELATIVE_TOLERANCE = 1e-5
ABSOLUTE_TOLERANCE = 1e-6
# A gain combines three scores of three rounded operations each, with two more operations.
TIE_TOLERANCE = 8 * 2.0**-24


class SplitRule(NamedTuple):
    feature: int
    threshold: np.float32
    default_left: bool


class TreeComparator:
    """Compares trees that were grown on `X` from the same `gradients` and `hessians`.

    `location` identifies the tree in assertion messages.
    """

    def __init__(self, params, X, gradients, hessians, location):
        self.params = params
        self.X = X
        self.gradients = gradients
        self.hessians = hessians
        self.location = location
        self.reg_lambda = params.get("reg_lambda", 1)

    def compare_trees(self, actual_root, expected_root):
        """Return the number of ties. Raises `AssertionError` for any other difference."""
        tie_count = 0
        has_same_node_ids = True
        stack = [(actual_root, expected_root, np.arange(len(self.gradients)))]
        while stack:
            actual, expected, rows = stack.pop()
            message = (
                f"{self.location}: gbrs has {_omit_children(actual)}, "
                f"XGBoost has {_omit_children(expected)}"
            )
            has_same_node_ids &= actual["nodeid"] == expected["nodeid"]
            if self._is_below_resolution(rows):
                tie_count += actual != expected
                continue
            assert _is_close(actual["cover"], expected["cover"]), message
            if _parse_split_rule(actual) != _parse_split_rule(expected):
                actual_gain, actual_scale = self._compute_gain(actual, rows)
                expected_gain, expected_scale = self._compute_gain(expected, rows)
                tolerance = TIE_TOLERANCE * max(actual_scale, expected_scale)
                assert abs(actual_gain - expected_gain) <= tolerance, message
                tie_count += 1
            elif "leaf" in actual:
                assert _is_close(actual["leaf"], expected["leaf"]), message
            else:
                _, scale = self._compute_gain(expected, rows)
                assert abs(actual["gain"] - expected["gain"]) <= RELATIVE_TOLERANCE * scale, message
                child_rows = self._partition_rows(expected, rows)
                stack += zip(actual["children"], expected["children"], child_rows, strict=True)
        assert has_same_node_ids or tie_count, f"{self.location}: the node ids differ"
        return tie_count

    def _is_below_resolution(self, rows):
        resolution = len(self.hessians) * self.hessians.max() * 2.0**-40
        return self.hessians[rows].sum() + self.reg_lambda < resolution

    def _partition_rows(self, node, rows):
        rule = _parse_split_rule(node)
        values = self.X[rows, rule.feature]
        goes_left = np.where(np.isnan(values), rule.default_left, values < rule.threshold)
        return rows[goes_left], rows[~goes_left]

    def _compute_gain(self, node, rows):
        """Return the gain of `node`, and the sum of its children's scores, which scales its error.

        For a leaf, return the minimum gain that a split must exceed, and the leaf's score.
        """
        if "leaf" in node:
            return self.params.get("gamma", 0), self._compute_score(rows)
        left_rows, right_rows = self._partition_rows(node, rows)
        children_score = self._compute_score(left_rows) + self._compute_score(right_rows)
        return children_score - self._compute_score(rows), children_score

    def _compute_score(self, rows):
        if len(rows) == 0:
            return 0.0
        g = self.gradients[rows].sum()
        h = self.hessians[rows].sum() + self.reg_lambda
        reg_alpha = self.params.get("reg_alpha", 0)
        thresholded_g = np.sign(g) * max(abs(g) - reg_alpha, 0)
        max_delta_step = self.params.get("max_delta_step")
        if not max_delta_step:
            return thresholded_g**2 / h
        weight = np.clip(-thresholded_g / h, -max_delta_step, max_delta_step)
        return -(2 * g * weight + h * weight**2 + 2 * reg_alpha * abs(weight))


def _parse_split_rule(node):
    if "leaf" in node:
        return None
    return SplitRule(
        feature=int(node["split"].removeprefix("f")),
        threshold=np.float32(node["split_condition"]),
        default_left=node["missing"] == node["yes"],
    )


def _omit_children(node):
    return {key: value for key, value in node.items() if key != "children"}


def _is_close(actual, expected):
    return abs(actual - expected) <= RELATIVE_TOLERANCE * abs(expected) + ABSOLUTE_TOLERANCE
