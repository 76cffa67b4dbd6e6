"""Distributed training and prediction equal those of one process, for any partitioning."""

from concurrent.futures import ThreadPoolExecutor

import dask.array
import dask.dataframe
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import median_absolute_error

import gbrs
import gbrs.dask
from support.cluster import (
    get_partition_workers,
    make_dask_dmatrix,
    scatter_partitions,
    train_distributed,
)
from support.data import make_mixed_data, make_numeric_data
from support.partitioning import (
    PARTITIONING_CASES,
    assert_models_equal,
    make_heterogeneous_data,
    make_partitioning_case,
    train_in_memory,
)

X, y = make_numeric_data(900, 4, class_count=0)
DMATRIX_ARGS = {"data": X, "label": y}


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("name", PARTITIONING_CASES)
def test_model_and_metrics_equal_single_process(client, name, is_weighted):
    params, dmatrix_args = make_partitioning_case(name, is_weighted)
    if is_weighted:
        boundaries = [10, 400, 400, 1230, 1400]
        worker_indices = (2, 0, 1)
    else:
        boundaries = [700, 1100]
        worker_indices = (1, 0)
    data = make_dask_dmatrix(client, dmatrix_args, boundaries, worker_indices)
    assert len(get_partition_workers(client, data.partitions)) == len(worker_indices)
    model = train_distributed(client, params, data)
    assert_models_equal(model, train_in_memory(params, dmatrix_args))


def test_schema_is_inferred_from_all_partitions(client):
    frame, labels = make_heterogeneous_data()
    dmatrix_args = {"data": frame, "label": pd.Series(labels)}
    data = make_dask_dmatrix(client, dmatrix_args, [300, 650])
    assert_models_equal(train_distributed(client, {}, data), train_in_memory({}, dmatrix_args))


def test_declared_levels_are_kept_on_all_workers(client):
    levels = ["z", "unused", "a", "m", "last"]
    codes = np.array([0, 2, 3])[np.arange(900) // 300]
    frame = pd.DataFrame({"c": pd.Categorical.from_codes(codes, levels), "x": X[:, 0]})
    dmatrix_args = {"data": frame, "label": pd.Series(y + codes)}
    model = train_distributed(client, {}, make_dask_dmatrix(client, dmatrix_args, [300, 650]))
    assert model.categories_ == {"c": levels}
    assert_models_equal(model, train_in_memory({}, dmatrix_args))


def test_training_handles_empty_zero_weight_and_single_class_shards(client):
    params = {"objective": "binary:logistic"}
    labels = np.sort(np.where(y > 0, "yes", "no"))
    dmatrix_args = {"data": X[y.argsort()], "label": labels, "weight": np.arange(900) >= 50}
    expected = train_in_memory(params, dmatrix_args)
    for boundaries in ([0, 0], [0, 200], [50, 200], [100, 200]):
        data = make_dask_dmatrix(client, dmatrix_args, boundaries)
        assert_models_equal(train_distributed(client, params, data), expected)


def test_early_stopping_callbacks_and_custom_functions_equal_single_process(client):
    def compute_gradients(margins, data):
        return margins - data.get_label(), np.ones(len(margins))

    def compute_max_error(predictions, data):
        return "max_error", float(abs(predictions - data.get_label()).max())

    params = {"eval_metric": [median_absolute_error, "mae"], "max_depth": 8}
    options = {
        "obj": compute_gradients,
        "custom_metric": compute_max_error,
        "maximize": False,
        "verbose_eval": False,
        "early_stopping_rounds": 3,
        "callbacks": [gbrs.callback.LearningRateScheduler(lambda epoch: 0.9**epoch)],
    }
    X_eval, y_eval = make_numeric_data(300, 4, class_count=0, seed=1)
    eval_args = {"data": X_eval, "label": y_eval}
    expected = gbrs.train(params, (X, y), 99, [(gbrs.DMatrix(**eval_args), "eval")], **options)
    assert expected.num_boosted_rounds() < 99

    # Worker 0 has only training rows, and worker 2 has only evaluation rows.
    train_data = make_dask_dmatrix(client, DMATRIX_ARGS, [300], worker_indices=(0, 1))
    eval_data = make_dask_dmatrix(client, eval_args, [99], worker_indices=(1, 2))
    evals = [(eval_data, "eval")]
    model = train_distributed(client, params, train_data, 99, evals=evals, **options)
    assert_models_equal(model, expected)


def test_callback_stop_on_one_worker_stops_all_workers(client):
    class StopOnOneWorker(gbrs.callback.EarlyStopping):
        def after_iteration(self, model, epoch, evals_log):
            from distributed import get_worker

            return get_worker().name == 1 and epoch == 2

    data = make_dask_dmatrix(client, DMATRIX_ARGS, [300, 600])
    model = train_distributed(client, {}, data, 10, callbacks=[StopOnOneWorker(rounds=9)])
    assert model.num_boosted_rounds() == 3


def test_worker_warnings_reach_client(client):
    data = make_dask_dmatrix(client, DMATRIX_ARGS, [300])
    with pytest.warns(UserWarning, match="no tree has a split"):
        train_distributed(client, {"gamma": 1e9}, data)


def test_concurrent_training_does_not_deadlock(client):
    data = make_dask_dmatrix(client, DMATRIX_ARGS, [300, 600])
    depths = range(1, 5)

    def train_with_depth(depth):
        return train_distributed(client, {"max_depth": depth}, data, 20)

    with ThreadPoolExecutor(4) as executor:
        models = list(executor.map(train_with_depth, depths, timeout=120))
    for model, depth in zip(models, depths, strict=True):
        assert_models_equal(model, train_in_memory({"max_depth": depth}, DMATRIX_ARGS, 20))


@pytest.mark.parametrize(
    ("params", "dmatrix_overrides", "message"),
    [
        ({"tree_method": "exact"}, {}, '"exact" requires all data'),
        ({"objective": "survival:cox"}, {}, "survival:cox.* cannot work across workers"),
        (
            {"objective": "rank:pairwise"},
            {"qid": np.arange(900) // 7},
            "qid 42, 85 are on several workers",
        ),
        ({}, {"label": np.where(np.arange(900) == 700, np.nan, y)}, "1 missing or infinite"),
        ({}, {"weight": np.zeros(900)}, "no rows with nonzero weight"),
        ({"objective": "binary:logistic"}, {"label": np.ones(900)}, "only one class"),
        ({"validation_fraction": 0.2, "early_stopping_rounds": 2}, {}, "Pass an evaluation set"),
    ],
)
def test_training_rejects_invalid_input(client, params, dmatrix_overrides, message):
    dmatrix_args = DMATRIX_ARGS | dmatrix_overrides
    with pytest.raises(ValueError, match=message):
        train_distributed(
            client, params, make_dask_dmatrix(client, dmatrix_args, [300, 600]), evals=None
        )


def test_dask_dmatrix_rejects_misaligned_partitions(client):
    dask_frame = scatter_partitions(client, pd.DataFrame(X), [300], (0, 1))
    dask_labels = scatter_partitions(client, y, [400], (0, 1))
    with pytest.raises(ValueError, match="partition 0 has 300 rows of data, but 400 of label"):
        gbrs.dask.DaskDMatrix(client, dask_frame, dask_labels)


@pytest.mark.parametrize(
    "options", [{}, {"output_margin": True}, {"pred_leaf": True}, {"pred_contribs": True}]
)
def test_predict_equals_single_process(client, options):
    frame, labels = make_mixed_data(300, class_count=3)
    frame.index += 5
    model = gbrs.train({"objective": "multi:softprob"}, (frame, labels), 3)
    expected = model.predict(frame, **options)
    dask_frame = dask.dataframe.from_pandas(frame, 3)
    for data in (dask_frame, gbrs.dask.DaskDMatrix(client, dask_frame)):
        actual = gbrs.dask.predict(client, {"booster": model}, data, **options).compute()
        np.testing.assert_array_equal(actual, expected)
        assert isinstance(actual, np.ndarray) or actual.index.equals(frame.index)


def test_training_and_prediction_accept_any_array_chunking(client):
    dask_features = dask.array.from_array(X, (250, 3))
    dask_labels = dask.array.from_array(y, 111)
    dask_margins = dask.array.from_array(y / 2, 400)
    data = gbrs.dask.DaskQuantileDMatrix(
        client, dask_features, dask_labels, base_margin=dask_margins
    )
    model = train_distributed(client, {}, data)
    assert_models_equal(model, train_in_memory({}, DMATRIX_ARGS | {"base_margin": y / 2}))
    actual = gbrs.dask.inplace_predict(client, model, dask_features, base_margin=dask_margins)
    np.testing.assert_array_equal(actual.compute(), model.predict(X, base_margin=y / 2))


@pytest.mark.parametrize("estimator_type", ["Classifier", "Regressor", "Ranker"])
def test_estimators_equal_single_process(client, estimator_type):
    frame, labels = make_mixed_data(600, class_count=3)
    if estimator_type == "Classifier":
        labels = np.array(["a", "b", "c"])[labels]
    if estimator_type == "Ranker":
        frame = frame.assign(qid=np.arange(600) // 10)
    labels = pd.Series(labels)
    params = {"n_estimators": 5, "early_stopping_rounds": 2}
    local_model = getattr(gbrs, f"XGB{estimator_type}")(**params)
    local_model.fit(frame, labels, eval_set=[(frame, labels)], verbose=False)

    dask_frame = scatter_partitions(client, frame, [200, 400], (0, 1, 2))
    dask_labels = scatter_partitions(client, labels, [200, 400], (0, 1, 2))
    model = clone(getattr(gbrs.dask, f"DaskXGB{estimator_type}")(**params))
    model.client = client
    model.fit(dask_frame, dask_labels, eval_set=[(dask_frame, dask_labels)], verbose=False)

    assert_models_equal(model.get_booster(), local_model.get_booster())
    np.testing.assert_array_equal(model.predict(dask_frame).compute(), local_model.predict(frame))
    assert model.score(dask_frame, dask_labels) == local_model.score(frame, labels)
    if estimator_type == "Classifier":
        np.testing.assert_array_equal(
            model.predict_proba(dask_frame).compute(), local_model.predict_proba(frame)
        )


def test_frame_predictions_align_with_frame_columns(client, tmp_path):
    frame = pd.DataFrame(X, columns=list("abcd")).assign(y=y)
    dask.dataframe.from_pandas(frame, 3).to_parquet(tmp_path)
    dask_frame = dask.dataframe.read_parquet(tmp_path)
    model = gbrs.train({}, (frame[["a"]], y))
    for dask_margins, margins in ((None, None), (dask_frame["b"], frame["b"])):
        predictions = gbrs.dask.predict(client, model, dask_frame[["a"]], base_margin=dask_margins)
        residuals = predictions - dask_frame["y"]
        expected = model.predict(frame, base_margin=margins) - y
        np.testing.assert_array_equal(residuals.compute(), expected)

    dask_margins = dask.array.from_array(X[:, 1], 300)
    actual = gbrs.dask.predict(client, model, dask_frame, base_margin=dask_margins)
    np.testing.assert_array_equal(actual.compute(), model.predict(frame, base_margin=X[:, 1]))


@pytest.mark.parametrize("is_weighted", [False, True])
def test_sketch_continues_across_interleaved_partitions(client, is_weighted):
    features, labels = make_numeric_data(30_000, 3, class_count=0, missing_fraction=0.1)
    features[:, 1] = np.sort(features[:, 1].round(2))
    dmatrix_args = {"data": features, "label": labels}
    if is_weighted:
        dmatrix_args["weight"] = np.random.default_rng(0).choice([0, 0.3, 2.7], len(labels))
    boundaries = [1, 4098, 4098, 9000, 9001, 17_000, 29_999]
    data = make_dask_dmatrix(client, dmatrix_args, boundaries, worker_indices=(1, 1, 0, 2, 0))
    assert_models_equal(train_distributed(client, {}, data), train_in_memory({}, dmatrix_args))
