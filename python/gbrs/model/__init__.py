"""A fitted model, and the operations on it."""
