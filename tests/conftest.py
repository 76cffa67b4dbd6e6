"""Pins XGBoost to one thread before any test imports it."""

import os

# The last bit of XGBoost's multiclass base score depends on its thread count.
os.environ["OMP_NUM_THREADS"] = "1"
