"""A binary classification dataset with a train/test split, for the tests of the training loop."""

import gbrs
from support.data import make_numeric_data

X, y = make_numeric_data(900)
X_TRAIN = X[:600]
Y_TRAIN = y[:600]
X_TEST = X[600:]
Y_TEST = y[600:]
TRAIN_SET = (X_TRAIN, Y_TRAIN)
TEST_SET = (X_TEST, Y_TEST)


def fit_with_early_stopping(**params):
    """Fit a booster on `TRAIN_SET`, and stop after 5 rounds without improvement on `TEST_SET`."""
    return gbrs.Booster(**params).fit(*TRAIN_SET, eval_set=[TEST_SET], early_stopping_rounds=5)
