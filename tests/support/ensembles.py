"""Parameters and data for the tests of DART, random forests and multi-output trees."""

import numpy as np
import pandas as pd

DART = {"booster": "dart", "rate_drop": 0.3, "sample_type": "weighted"}
FOREST = {"num_parallel_tree": 3, "subsample": 0.6, "sampling_method": "gradient_based"}
MULTI_OUTPUT_TREE = {"multi_strategy": "multi_output_tree"}
MULTICLASS = {"objective": "multi:softprob", "max_depth": 3}


def make_multiclass_data():
    """Return a frame of 600 rows with a string column and missing values, and labels 0 to 2."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(600, 3)), columns=list("abc"))
    X["town"] = rng.choice(list("pqrstuvw"), 600)
    score = X["a"] + X["b"] * X["c"] + 2 * X["town"].isin(list("psw")) + rng.normal(size=600)
    return X.mask(rng.random(X.shape) < 0.1), np.digitize(score, [0, 1.5])


def compute_log_loss(y, probabilities):
    """Return the multiclass log loss of `probabilities`, which has one column per class."""
    return -np.log(probabilities[np.arange(len(y)), y]).mean()
