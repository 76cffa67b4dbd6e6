"""Small examples that boosting tutorials compute by hand."""

from typing import NamedTuple


class WorkedExample(NamedTuple):
    X: list
    y: list
    params: dict


# One unregularized round. Each example's `params` override these.
BASE_PARAMS = {"n_estimators": 1, "learning_rate": 0.3, "reg_lambda": 0, "min_child_weight": 0}

STUDENTS = WorkedExample(
    X=[[5.7], [6.25], [7.1], [8.15], [9.6]],
    y=[0, 1, 0, 1, 1],
    params={"max_depth": 1, "base_score": 0.6},
)
DOSAGES = WorkedExample(
    X=[[2], [8], [12], [18]],
    y=[0, 1, 1, 0],
    params={"max_depth": 2, "base_score": 0.5},
)
POPCORN = WorkedExample(
    # Columns: likes popcorn, age, and the one-hot encoded favorite color (blue, green, red).
    X=[
        [1, 12, 1, 0, 0],
        [1, 87, 0, 1, 0],
        [0, 44, 1, 0, 0],
        [1, 19, 0, 0, 1],
        [0, 32, 0, 1, 0],
        [0, 14, 1, 0, 0],
    ],
    y=[1, 1, 0, 0, 1, 1],
    params={"max_depth": 2, "learning_rate": 0.8},
)
