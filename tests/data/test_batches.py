"""Tests that a `QuantileDMatrix` of batches gives the same model as the in-memory table."""

import tracemalloc
from itertools import count, pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet
import pytest
import scipy.sparse
import xgboost

import gbrs
from support.data import make_mixed_data, make_numeric_data
from support.partitioning import (
    PARTITIONING_CASES,
    assert_models_equal,
    make_heterogeneous_data,
    make_partitioning_case,
    train_in_memory,
)

X, y = make_numeric_data(600, feature_count=4, class_count=0)
SOURCE_CHANGED_MESSAGE = "different rows on a later pass"


def make_batch_source(dmatrix_args, split_indices):
    def iter_batches():
        for start, end in pairwise([0, *split_indices, None]):
            yield {name: values[start:end] for name, values in dmatrix_args.items()}

    return iter_batches


def make_changing_source(get_batches):
    """Return a source whose batches are `get_batches(pass_index)`."""
    pass_counter = count()
    return lambda: get_batches(next(pass_counter))


def train_on_batches(params, source, round_count=4):
    data = source if isinstance(source, gbrs.DMatrix) else gbrs.QuantileDMatrix(source)
    return gbrs.train(params, data, round_count, [(data, "train")], verbose_eval=False)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("case_name", PARTITIONING_CASES)
def test_model_is_independent_of_batch_boundaries(case_name, is_weighted):
    params, dmatrix_args = make_partitioning_case(case_name, is_weighted)
    expected = train_in_memory(params, dmatrix_args)
    for split_indices in ([0, 1, 400, 400, 1234], range(97, 1500, 97)):
        source = make_batch_source(dmatrix_args, split_indices)
        assert_models_equal(train_on_batches(params, source), expected)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_schema_is_inferred_from_all_batches(is_weighted):
    frame, labels = make_heterogeneous_data()
    dmatrix_args = {"data": frame, "label": labels}
    if is_weighted:
        dmatrix_args["weight"] = (frame["city"] != "a").to_numpy(float)
    source = make_batch_source(dmatrix_args, [100, 300, 650])

    def iter_batches_with_local_categories():
        for batch in source():
            yield batch | {"data": batch["data"].astype({"color": "category"})}

    model = train_on_batches({}, iter_batches_with_local_categories)
    assert_models_equal(model, train_in_memory({}, dmatrix_args))
    assert {"stamp", "when", "narrow", "city"} <= model.get_score().keys()


@pytest.mark.parametrize("base_class", [gbrs.DataIter, xgboost.DataIter])
def test_data_iter_can_reuse_buffer(base_class):
    batch_size = 200
    feature_buffer = X[:batch_size].copy()
    label_buffer = y[:batch_size].copy()

    class BufferedIterator(base_class):
        offset = 0

        def reset(self):
            self.offset = 0

        def next(self, input_data):
            if self.offset == len(y):
                return False
            rows = slice(self.offset, self.offset + batch_size)
            feature_buffer[:] = X[rows]
            label_buffer[:] = y[rows]
            input_data(data=feature_buffer, label=label_buffer, feature_names=list("abcd"))
            self.offset += batch_size
            return True

    expected = train_in_memory({}, {"data": X, "label": y, "feature_names": list("abcd")})
    assert_models_equal(train_on_batches({}, BufferedIterator()), expected)


def test_parquet_dataset_with_label_column_matches_in_memory(tmp_path):
    frame, class_indices = make_mixed_data(600, class_count=3)
    labels = np.array(["x", "y", "z"])[class_indices]
    params = {"objective": "multi:softprob"}
    for start in (0, 200, 400):
        partition = frame.assign(target=labels)[start : start + 200]
        table = pa.Table.from_pandas(partition, preserve_index=False)
        pyarrow.parquet.write_table(table, tmp_path / f"{start}.parquet", row_group_size=70)

    data = gbrs.QuantileDMatrix(pyarrow.dataset.dataset(tmp_path), label="target")
    model = train_on_batches(params, data)
    assert_models_equal(model, train_in_memory(params, {"data": frame, "label": labels}))
    np.testing.assert_array_equal(model.predict(data), model.predict(frame))


def test_batches_support_continuation_evaluation_early_stopping_and_ref():
    dmatrix_args = {"data": X, "label": y, "base_margin": y / 3}
    batched = gbrs.QuantileDMatrix(make_batch_source(dmatrix_args, [250]))
    in_memory = gbrs.DMatrix(**dmatrix_args)
    init_model = gbrs.train({"max_bin": 7}, in_memory, 2)

    def train_models(data):
        return [
            gbrs.train({"max_bin": 256}, data, 3, xgb_model=init_model),
            gbrs.train({}, in_memory, 3, [(data, "validation")], verbose_eval=False),
            gbrs.train(
                {"validation_fraction": 0.3}, data, 50, early_stopping_rounds=2, verbose_eval=False
            ),
            gbrs.train({}, gbrs.QuantileDMatrix(X[:99], y[:99], ref=data), 2),
        ]

    for model, expected in zip(train_models(batched), train_models(in_memory), strict=True):
        assert_models_equal(model, expected)
        for options in ({}, {"pred_leaf": True}, {"pred_contribs": True}):
            np.testing.assert_array_equal(
                model.predict(batched, **options), model.predict(in_memory, **options)
            )


def test_batches_are_streamed_and_binned_once():
    batch_count = 40
    pass_count = 0

    def iter_batches():
        nonlocal pass_count
        pass_count += 1
        for seed in range(batch_count):
            yield make_numeric_data(1000, feature_count=200, class_count=0, seed=seed)

    tracemalloc.start()
    data = gbrs.QuantileDMatrix(iter_batches)
    train_on_batches({}, data, 2).predict(data)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    table_bytes = batch_count * 1000 * 200 * 4
    assert peak_bytes < table_bytes / 3

    previous_pass_count = pass_count
    train_on_batches({"max_depth": 2}, data, 2)
    assert pass_count == previous_pass_count


@pytest.mark.parametrize(
    ("source", "params", "message"),
    [
        (make_changing_source(lambda index: [(X + index, y)]), {}, SOURCE_CHANGED_MESSAGE),
        (make_changing_source(lambda index: [(X, np.roll(y, index))]), {}, SOURCE_CHANGED_MESSAGE),
        (make_changing_source(lambda index: [(X, y)] * (1 + index)), {}, SOURCE_CHANGED_MESSAGE),
        (make_changing_source(lambda index: [(X, y)] * (index == 0)), {}, SOURCE_CHANGED_MESSAGE),
        (lambda: [], {}, "no batches"),
        (lambda: [(X[:0], y[:0])], {}, "0 row"),
        (lambda: [(X, y), (X[:, 1:], y)], {}, "batch 1 has 3 columns"),
        (lambda: [(X, y), X], {}, r"batch 1 has X and \[\]"),
        (lambda: [(X, y[1:]), (X[1:], y)], {}, "batch 0: label has shape"),
        (lambda: [(scipy.sparse.csr_matrix(X), y)], {}, "must be dense"),
        (
            lambda: [(pd.DataFrame({"a": values}), [0, 1]) for values in ([1, 2], ["x", "y"])],
            {},
            "numbers in some batches and text",
        ),
        (lambda: [(X, y)], {"tree_method": "exact"}, "does not support batched"),
        (iter([(X, y)]), {}, "a function that returns an iterator of batches"),
    ],
)
def test_train_rejects_invalid_batch_source(source, params, message):
    with pytest.raises((TypeError, ValueError), match=message):
        train_on_batches(params, source)


def test_train_rejects_features_changed_after_construction():
    features = X.copy()
    data = gbrs.QuantileDMatrix(lambda: [features], label=y)
    features = X[::-1]
    with pytest.raises(ValueError, match=SOURCE_CHANGED_MESSAGE):
        gbrs.train({}, data)


def test_pandas_index_stored_in_parquet_is_not_a_feature(tmp_path):
    frame = pd.DataFrame(X, columns=list("abcd")).assign(y=y).sort_values("y")
    frame.to_parquet(tmp_path / "sorted.parquet")
    dataset = pyarrow.dataset.dataset(tmp_path)
    expected = gbrs.train({}, (frame.drop(columns="y"), frame["y"]))
    for source in (dataset, dataset.scanner()):
        assert_models_equal(gbrs.train({}, gbrs.QuantileDMatrix(source, label="y")), expected)
    arrow_table = dataset.to_table().drop_columns("y")
    assert_models_equal(gbrs.train({}, (arrow_table, frame["y"])), expected)
