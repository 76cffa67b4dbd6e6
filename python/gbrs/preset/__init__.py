"""`preset="auto"`: parameter search and target encoding, driven by the training data."""
