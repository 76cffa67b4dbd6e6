"""Trains one tree that is small enough to verify by hand, and then a model on real data."""

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

import gbrs


def train_single_tree() -> None:
    """Fit a tree with one split to five students, and print it and its predictions."""
    grade_averages = [[5.7], [6.25], [7.1], [8.15], [9.6]]
    has_job_offer = [0, 1, 0, 1, 1]
    model = gbrs.Booster(
        n_estimators=1,
        max_depth=1,
        reg_lambda=0,
        base_score=0.6,
        min_child_weight=0,
        tree_method="exact",
    ).fit(grade_averages, has_job_offer)
    print("One tree that predicts a job offer from the grade averages of five students:\n")
    print(model.get_dump(with_stats=True)[0])
    print("Probability of a job offer:", model.predict(grade_averages))


def train_breast_cancer_classifier() -> None:
    """Fit a classifier with the default parameters, and print its scores on held-out rows."""
    X, y = load_breast_cancer(return_X_y=True)
    X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0, stratify=y)
    probabilities = gbrs.Booster().fit(X_train, y_train).predict(X_test)
    accuracy = np.mean((probabilities > 0.5) == y_test)
    print(f"\nWisconsin breast cancer data: {len(y_train)} training rows, {len(y_test)} held out.")
    print(f"Held-out accuracy {accuracy:.3f}, log loss {log_loss(y_test, probabilities):.3f}")


if __name__ == "__main__":
    train_single_tree()
    train_breast_cancer_classifier()
