"""Detection of an evaluation set that consists of training rows."""

import numpy as np

from gbrs.data.arrays import Array, as_floats
from gbrs.data.core_matrix import CoreMatrix, CsrBuffers


def is_subset_of(
    matrix: CoreMatrix, labels: Array, training_matrix: CoreMatrix, training_labels: Array
) -> bool:
    """Return whether the rows of `matrix`, with their `labels`, come from the training set."""
    hashes = _hash_rows(matrix, labels)
    training_hashes = _hash_rows(training_matrix, training_labels)
    # If most training rows are duplicates, new rows also match them. Only a full copy is evidence.
    if 2 * len(np.unique(training_hashes)) < len(training_hashes):
        return np.array_equal(np.sort(training_hashes), np.sort(hashes))
    return bool(np.isin(hashes, training_hashes).all())


def _hash_rows(matrix: CoreMatrix, labels: Array) -> Array:
    """Return a linear hash of each row, which is the same for dense and sparse storage."""
    values = matrix.values
    labels = labels.reshape(len(labels), -1)
    row_count, feature_count = values.shape
    column_count = feature_count + labels.shape[1]
    multipliers = np.random.default_rng(0).integers(2**63, size=column_count, dtype="u8")
    hashes = np.zeros(row_count, np.uint64)
    if isinstance(values, CsrBuffers):
        fill_bits = _to_bits(values.fill_values)
        deltas = (_to_bits(values.data) - fill_bits[values.indices]) * multipliers[values.indices]
        np.add.at(hashes, values.compute_row_indices(), deltas)
        hashes += fill_bits @ multipliers[:feature_count]
    else:
        for feature, column in enumerate(values.T):
            hashes += _to_bits(column) * multipliers[feature]
    for index, column in enumerate(labels.T, feature_count):
        hashes += _to_bits(column) * multipliers[index]
    return hashes


def _to_bits(values: Array) -> Array:
    return as_floats(values, np.float32).view(np.uint32).astype(np.uint64)
