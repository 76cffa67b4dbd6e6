"""Smoke test of an installed wheel. Run it as a script, with no optional dependency installed."""

import pickle
from importlib.resources import files
from importlib.util import find_spec

import numpy as np

import gbrs

assert find_spec("xgboost") is None
assert files("gbrs").joinpath("py.typed").is_file()

X = np.random.default_rng(0).normal(size=(20_000, 4))
y = X[:, 0] * X[:, 1] > 0.2
X_train, X_test = np.split(X, [15_000])
y_train, y_test = np.split(y, [15_000])
for tree_method in ("exact", "hist"):
    probabilities = gbrs.Booster(tree_method=tree_method).fit(X_train, y_train).predict(X_test)
    assert np.mean((probabilities > 0.5) == y_test) > 0.98

labels = y[:99]
records = [
    {"color": "red" if label else "blue", "size": size}
    for size, label in zip(X[:99, 2], labels, strict=True)
]
model = gbrs.Booster(early_stopping_rounds=3, validation_fraction=0.2).fit(records, labels)
unpickled_model = pickle.loads(pickle.dumps(model))
assert ((unpickled_model.predict(records) > 0.5) == labels).all()
print(f"gbrs {gbrs.__version__} works without optional dependencies")
