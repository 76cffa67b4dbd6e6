"""Tests that saving, pickling, copying and checkpointing preserve a model exactly."""

import copy
import io
import json
import os
import pickle
import signal
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.base import clone

import gbrs
from gbrs.callback import LearningRateScheduler, TrainingCheckPoint
from support.data import make_numeric_data
from support.models import assert_bitwise_equal, make_schema_frame

X, y = make_numeric_data(missing_fraction=0.1)
_, Y_REGRESSION = make_numeric_data(class_count=0)
_, Y_MULTICLASS = make_numeric_data(class_count=3)
FRAME = make_schema_frame(300)
SQUARED_ERROR = {"objective": "reg:squarederror"}


def make_integer_category_case(categories):
    features = np.column_stack([np.take(categories, Y_MULTICLASS), X[:, 1]])
    return {"feature_types": ["c", "q"]}, features, Y_MULTICLASS == 1


# Each value is (params, features, labels).
CASES = {
    "binary": ({}, X, y),
    "no rounds": ({"n_estimators": 0}, X, y),
    "pruned": ({"tree_method": "exact", "gamma": 3}, X, y),
    "softmax": ({"objective": "multi:softmax"}, X, np.array(["a", "é", "日本"])[Y_MULTICLASS]),
    "quantile": ({"objective": "reg:quantileerror", "quantile_alpha": 0.9}, X, Y_REGRESSION),
    "shifted labels": (SQUARED_ERROR, X, Y_REGRESSION.astype(float) + 1e9),
    "sentinel": ({"missing": -999}, np.nan_to_num(X, nan=-999), y),
    "sparse": ({"sparse_absent": "missing"}, scipy.sparse.csr_array(np.nan_to_num(X)), y),
    "frame": ({}, FRAME, y),
    "integer categories": make_integer_category_case([7, 0, 2**24 - 1]),
    "large integer categories": make_integer_category_case([7, 2**40, 2**40 + 1]),
}


def save_and_load(model, directory, file_name):
    model.save_model(directory / file_name)
    return gbrs.Booster(model_file=str(directory / file_name))


ROUND_TRIPS = {
    "json": partial(save_and_load, file_name="model.json"),
    "ubj": partial(save_and_load, file_name="model.ubj"),
    "bytes": lambda model, _: gbrs.Booster(model_file=model.save_raw()),
    "pickle": lambda model, _: pickle.loads(pickle.dumps(model)),
    "deepcopy": lambda model, _: copy.deepcopy(model),
}


@pytest.mark.parametrize("round_trip_name", ROUND_TRIPS)
@pytest.mark.parametrize("case_name", CASES)
def test_round_trip_preserves_model(case_name, round_trip_name, tmp_path):
    params, features, labels = CASES[case_name]
    model = gbrs.Booster({"n_estimators": 5} | params).fit(features, labels)
    model.set_attr(note='"NaN" \\ é\n')
    loaded = ROUND_TRIPS[round_trip_name](model, tmp_path)
    for options in ({}, {"output_margin": True}, {"pred_leaf": True}):
        expected = model.predict(features, **options)
        assert_bitwise_equal(loaded.predict(features, **options), expected)
    assert loaded.get_dump(with_stats=True) == model.get_dump(with_stats=True)
    assert (repr(loaded), loaded.attributes()) == (repr(model), model.attributes())
    assert loaded.save_raw() == model.save_raw()


def test_json_preserves_infinite_thresholds():
    column = np.array([[1.0], [np.inf], [np.nan]] * 10)
    with pytest.warns(UserWarning, match="infinite"):
        model = gbrs.Booster(SQUARED_ERROR, n_estimators=3).fit(column, [0, 5, 9] * 10)
    content = model.save_raw("json")
    assert b"Infinity" in content
    assert_bitwise_equal(gbrs.Booster(model_file=content).predict(column), model.predict(column))


@pytest.mark.parametrize(
    "classes",
    [["no", "yes"], [False, True], np.int8([-1, 1]), np.float32([2, 5]), np.uint64([1, 2**64 - 1])],
)
def test_round_trip_preserves_dtype_of_classes_and_class_weight(classes, tmp_path):
    classes = np.asarray(classes)
    labels = classes[y]
    model = gbrs.GBRSClassifier(n_estimators=3, class_weight={classes[1]: 2}).fit(X, labels)
    model.save_model(tmp_path / "model.json")
    loaded = gbrs.GBRSClassifier()
    loaded.load_model(tmp_path / "model.json")
    assert_bitwise_equal(loaded.classes_, classes)
    assert_bitwise_equal(loaded.predict(X), model.predict(X))
    assert_bitwise_equal(clone(loaded).fit(X, labels).predict_proba(X), model.predict_proba(X))


def test_round_trip_preserves_best_iteration_and_evals_result():
    model = gbrs.GBRSClassifier(early_stopping_rounds=3)
    model.fit(X[:200], y[:200], eval_set=[(X[200:], y[200:])], verbose=False)
    booster = model.get_booster()
    assert model.best_iteration < booster.num_boosted_rounds() - 1

    loaded = pickle.loads(pickle.dumps(model))
    assert (loaded.evals_result(), loaded.best_score) == (model.evals_result(), model.best_score)
    assert_bitwise_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert_bitwise_equal(gbrs.Booster(model_file=booster.save_raw()).predict(X), booster.predict(X))


def test_pickle_omits_callables_and_preserves_scheduled_learning_rates():
    scheduler = LearningRateScheduler(lambda epoch: 0.5 / (epoch + 1))
    model = gbrs.Booster(
        n_estimators=6, callbacks=[scheduler], eval_metric=[lambda y_true, y_pred: 0, "auc"]
    )
    loaded = pickle.loads(pickle.dumps(model.fit(X, y)))
    assert str(loaded.explain(X, y, 4)) == str(model.explain(X, y, 4))
    assert repr(loaded).startswith("<Booster(n_estimators=6, eval_metric=['auc'])")


def test_pickle_omits_sample_weights():
    model = gbrs.Booster(n_estimators=1).fit(X, y, sample_weight=np.full(300, 1.234567))
    assert len(pickle.dumps(model)) < len(model.save_raw()) + 300


def test_unfitted_booster_can_be_pickled_but_not_saved():
    model = gbrs.Booster(max_depth=2, n_estimators=3)
    loaded = pickle.loads(pickle.dumps(model))
    with pytest.raises(gbrs.NotFittedError):
        loaded.save_raw()
    assert loaded.fit(X, y).get_dump() == model.fit(X, y).get_dump()


def test_load_model_preserves_params_only_if_unfitted():
    content = gbrs.Booster(n_estimators=1, max_depth=2, eta=0.5).fit(X, y).save_raw()
    assert "max_depth=2, learning_rate=0.1" in repr(gbrs.Booster({"eta": 0.1}, model_file=content))

    fitted = gbrs.Booster(SQUARED_ERROR, n_estimators=1, eta=0.1).fit(X, y)
    fitted.load_model(content)
    assert repr(fitted) == repr(gbrs.Booster(model_file=content))

    estimator = gbrs.GBRSClassifier(eta=0.1)
    estimator.load_model(content)
    assert estimator.get_xgb_params().items() >= {"learning_rate": 0.1, "max_depth": 2}.items()


def test_load_model_rejects_different_estimator_type(tmp_path):
    path = tmp_path / "model.ubj"
    gbrs.GBRSClassifier(n_estimators=1).fit(X, y).save_model(path)
    with pytest.raises(ValueError, match="contains a classifier, but GBRSRegressor is a regressor"):
        gbrs.GBRSRegressor().load_model(path)

    gbrs.GBRSRegressor(n_estimators=1, objective="binary:logistic").fit(X, y).save_model(path)
    gbrs.GBRSRegressor().load_model(path)
    with pytest.raises(
        ValueError, match="contains a regressor, but GBRSClassifier is a classifier"
    ):
        gbrs.GBRSClassifier().load_model(path)


def test_failed_save_preserves_existing_file(tmp_path, monkeypatch):
    model = gbrs.Booster(n_estimators=1).fit(X, y)
    path = tmp_path / "model.ubj"
    path.write_bytes(b"old")

    def raise_disk_full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match=r"No space.*model\.ubj"):
        model.save_model(path)
    assert [(file, file.read_bytes()) for file in tmp_path.iterdir()] == [(path, b"old")]


def test_save_model_preserves_symlink_and_permissions(tmp_path):
    path = tmp_path / "model.ubj"
    path.touch(0o600)
    symlink = tmp_path / "latest.ubj"
    symlink.symlink_to(path)
    model = gbrs.Booster(n_estimators=1).fit(X, y)
    model.save_model(symlink)
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (model.save_raw(), 0o600)


def test_dump_model_matches_get_dump(tmp_path):
    model = gbrs.Booster(n_estimators=2).fit(X, y)
    stream = io.StringIO()
    model.dump_model(stream)
    assert stream.getvalue() == "booster[0]:\n{}booster[1]:\n{}".format(*model.get_dump())

    model.dump_model(tmp_path / "dump", dump_format="json")
    expected = [json.loads(tree) for tree in model.get_dump(dump_format="json")]
    assert json.loads((tmp_path / "dump").read_text()) == expected


TRAIN_UNTIL_KILLED_SCRIPT = """
import os, pickle, signal, sys
import gbrs

class KillProcess(gbrs.callback.TrainingCallback):
    def after_iteration(self, model, epoch, evals_log):
        if epoch == 12:
            os.kill(os.getpid(), signal.SIGKILL)

params, data = pickle.load(sys.stdin.buffer)
checkpoint = gbrs.callback.TrainingCheckPoint(sys.argv[1], interval=5)
gbrs.train(params, data, 20, callbacks=[checkpoint, KillProcess()])
"""


def test_checkpoint_resumes_killed_process_to_same_model(tmp_path):
    params = {"objective": "binary:logistic", "subsample": 0.6, "colsample_bynode": 0.6, "seed": 3}
    data = (pd.concat([FRAME, pd.DataFrame(X).add_prefix("x")], axis=1), y)
    command = [sys.executable, "-c", TRAIN_UNTIL_KILLED_SCRIPT, tmp_path]
    process = subprocess.run(command, input=pickle.dumps((params, data)))
    assert process.returncode == -signal.SIGKILL
    assert sorted(os.listdir(tmp_path)) == ["model_10.ubj", "model_5.ubj"]

    checkpoint = TrainingCheckPoint(tmp_path, interval=5, as_pickle=True)
    resumed = gbrs.train({}, data, 9, xgb_model=tmp_path / "model_10.ubj", callbacks=[checkpoint])
    expected = gbrs.train(params, data, 20).get_dump(with_stats=True)
    assert resumed.get_dump(with_stats=True) == expected
    pickled_checkpoint = pickle.loads((tmp_path / "model_15.pkl").read_bytes())
    assert pickled_checkpoint.get_dump(with_stats=True) == expected[:16]


def test_cv_rejects_checkpoint_callback(tmp_path):
    with pytest.raises(ValueError, match="one for each fold"):
        gbrs.cv({}, gbrs.DMatrix(X, y), 2, callbacks=[TrainingCheckPoint(tmp_path)])


@pytest.mark.parametrize("checkpoint_round", [4, 48])
def test_checkpoint_resumes_early_stopping_and_schedule(tmp_path, checkpoint_round):
    def train_model(validation_rows, **options):
        callbacks = [
            TrainingCheckPoint(tmp_path, interval=4),
            LearningRateScheduler(lambda epoch: 0.97**epoch / 3),
        ]
        evals = [((X[validation_rows], Y_REGRESSION[validation_rows]), "validation")]
        return gbrs.train(
            {"subsample": 0.8},
            (X[:200], Y_REGRESSION[:200]),
            99,
            evals,
            early_stopping_rounds=12,
            callbacks=callbacks,
            verbose_eval=False,
            **options,
        )

    uninterrupted = train_model(slice(200, 300))
    checkpoint = gbrs.Booster(model_file=tmp_path / f"model_{checkpoint_round}.ubj")
    losses = uninterrupted.evals_result()["validation"]["rmse"]
    assert checkpoint.best_iteration == np.argmin(losses[: checkpoint_round + 1])
    assert 4 < uninterrupted.best_iteration < 48

    resumed = train_model(slice(200, 300), xgb_model=checkpoint)
    assert resumed.get_dump(with_stats=True) == uninterrupted.get_dump(with_stats=True)
    assert resumed.attributes() == uninterrupted.attributes()
    # The checkpoint's best score does not apply to a different validation set.
    assert train_model(slice(200, 250), xgb_model=checkpoint).best_iteration > checkpoint_round
