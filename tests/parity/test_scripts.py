"""Scripts written for XGBoost give the same results when `xgb` is gbrs."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.model_selection import StratifiedKFold

import gbrs
from support.data import as_categorical, make_mixed_data, make_numeric_data

X, Y_BINARY = make_numeric_data(900, missing_fraction=0.05)
_, Y_MULTICLASS = make_numeric_data(900, class_count=3)
_, Y_REGRESSION = make_numeric_data(900, class_count=0)
WEIGHTS = np.random.default_rng(0).integers(0, 20, 900) / 8
LOGISTIC = {"objective": "binary:logistic"}
SOFTPROB = {"objective": "multi:softprob", "num_class": 3}


def assert_nested_close(actual, expected):
    """Compare frames, dicts, sequences, strings and numbers recursively."""
    if isinstance(expected, pd.DataFrame):
        pd.testing.assert_frame_equal(actual, expected, rtol=1e-5, atol=1e-7)
    elif isinstance(expected, dict):
        assert list(actual) == list(expected)
        assert_nested_close(list(actual.values()), list(expected.values()))
    elif isinstance(expected, (list, tuple)):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_nested_close(actual_item, expected_item)
    elif isinstance(expected, str) or expected is None:
        assert actual == expected
    else:
        assert np.shape(actual) == np.shape(expected)
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-7)


def assert_same_results(run_script):
    assert_nested_close(run_script(gbrs), run_script(xgboost))


def make_train_test_data(xgb, y=Y_BINARY, weights=None):
    data = xgb.DMatrix(X, label=y, weight=weights)
    return data.slice(range(600)), data.slice(np.arange(600, 900))


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize(
    ("params", "y", "metrics"),
    [
        ({}, Y_REGRESSION, ["rmse", "mae", "mape"]),
        ({"objective": "reg:quantileerror", "quantile_alpha": 0.8}, Y_REGRESSION, None),
        ({"objective": "reg:absoluteerror"}, Y_REGRESSION, None),
        (LOGISTIC, Y_BINARY, ["logloss", "error", "error@0.7", "auc", "aucpr", "rmse"]),
        (LOGISTIC, Y_BINARY * 0.7 + 0.1, ["logloss", "error", "auc", "aucpr"]),
        (SOFTPROB, Y_MULTICLASS, ["mlogloss", "merror", "auc", "aucpr"]),
    ],
)
def test_metrics_match_xgboost(params, y, metrics, weights):
    params = params | {"max_depth": 2}
    if metrics:
        params["eval_metric"] = metrics

    def run_script(xgb):
        dtrain, dtest = make_train_test_data(xgb, y, weights)
        evals = [(dtrain, "train"), (dtest, "test")]
        history = {}
        xgb.train(params, dtrain, 6, evals=evals, evals_result=history, verbose_eval=False)
        return history

    assert_same_results(run_script)


@pytest.mark.parametrize("noise", [0, 1])
@pytest.mark.parametrize("round_count", [1, 30], ids=["long ties", "short ties"])
def test_auc_matches_xgboost_on_many_weighted_rows(round_count, noise):
    rng = np.random.default_rng(0)
    X = rng.integers(-9, 9, (30_000, 3)).astype(float)
    y = X[:, 0] + rng.normal(0, 9 * noise, 30_000) > 0
    weights = rng.random(30_000)

    def run_script(xgb):
        data = xgb.DMatrix(X, y, weight=weights)
        params = LOGISTIC | {"eval_metric": ["auc", "aucpr"], "max_depth": 3}
        history = {}
        xgb.train(params, data, round_count, evals=[(data, "all")], evals_result=history)
        return np.array([history["all"]["auc"], history["all"]["aucpr"]])

    actual = run_script(gbrs)
    np.testing.assert_allclose(actual, run_script(xgboost), rtol=1e-7)
    assert actual.max() <= 1


@pytest.mark.parametrize("metric", ["logloss", "auc"])
def test_early_stopping_and_log_output_match_xgboost(metric, capsys):
    def run_script(xgb):
        dtrain, dtest = make_train_test_data(xgb)
        params = [*LOGISTIC.items(), ("eval_metric", "error"), ("eval_metric", metric)]
        model = xgb.train(
            params, dtrain, 200, evals=[(dtest, "test")], early_stopping_rounds=4, verbose_eval=3
        )
        return (
            model.best_iteration,
            model.best_score,
            model.num_boosted_rounds(),
            model.predict(dtest, iteration_range=(0, model.best_iteration + 1)),
            capsys.readouterr().out,
        )

    assert_same_results(run_script)


def test_callbacks_match_xgboost():
    def run_script(xgb):
        dtrain, dtest = make_train_test_data(xgb)
        records = []

        class Recorder(xgb.callback.TrainingCallback):
            def after_iteration(self, model, epoch, evals_log):
                records.append((epoch, model.predict(dtest)[0], evals_log["test"]["logloss"][-1]))

        callbacks = [
            Recorder(),
            xgb.callback.LearningRateScheduler(lambda epoch: 0.6 * 0.95**epoch),
            xgb.callback.EarlyStopping(rounds=3, min_delta=0.002, save_best=True, data_name="test"),
        ]
        evals = [(dtest, "test"), (dtrain, "train")]
        model = xgb.train(
            LOGISTIC, dtrain, 99, evals=evals, callbacks=callbacks, verbose_eval=False
        )
        return records, model.num_boosted_rounds(), model.predict(dtest)

    assert_same_results(run_script)


@pytest.mark.parametrize(
    "params", [{}, LOGISTIC, {"num_class": 3, "disable_default_eval_metric": True}, SOFTPROB]
)
def test_custom_objective_and_metric_match_xgboost(params):
    def compute_gradients(margins, data):
        if margins.ndim == 1:
            weights = data.get_weight()
            targets = data.get_label()
        else:
            weights = data.get_weight()[:, None]
            targets = np.eye(3)[data.get_label().astype(int)]
        return np.tanh(margins - targets) * weights, weights / np.cosh(margins - targets)

    def run_script(xgb):
        y = Y_MULTICLASS if "num_class" in params else Y_BINARY
        dtrain, dtest = make_train_test_data(xgb, y, WEIGHTS + 1)
        history = {}
        model = xgb.train(
            params,
            dtrain,
            5,
            obj=compute_gradients,
            custom_metric=lambda margins, data: ("mean", float(margins.mean())),
            evals=[(dtest, "test")],
            evals_result=history,
            verbose_eval=False,
        )
        return history, model.predict(dtest)

    assert_same_results(run_script)


def test_continued_training_update_and_slicing_match_xgboost():
    def run_script(xgb):
        dtrain, dtest = make_train_test_data(xgb, Y_MULTICLASS)
        init_model = xgb.train(SOFTPROB | {"max_depth": 3}, dtrain, 3)
        continued_model = xgb.train({"eta": 0.1}, dtest, 4, xgb_model=init_model)
        updated_model = xgb.Booster(SOFTPROB, [dtrain])
        for round_index in range(4):
            updated_model.set_param("max_depth", 1 + round_index)
            updated_model.update(dtrain, round_index)
        eval_prefix, eval_score = updated_model.eval(dtest, "test", 7).split(":")
        slices = [continued_model[2:6], continued_model[1::3], continued_model[4]]
        models = [init_model, continued_model, updated_model, *slices]
        return [model.predict(dtest) for model in models], eval_prefix, float(eval_score)

    assert_same_results(run_script)


def test_boost_and_base_margin_match_xgboost():
    def run_script(xgb):
        dtrain, dtest = make_train_test_data(xgb, Y_REGRESSION)
        model = xgb.Booster({"max_depth": 3}, [dtrain])
        for round_index in range(3):
            margins = model.predict(dtrain, output_margin=True, training=True)
            model.boost(dtrain, round_index, grad=margins - dtrain.get_label(), hess=np.ones(600))
        for data in (dtrain, dtest):
            data.set_base_margin(model.predict(data, output_margin=True))
        return (
            xgb.train({}, dtrain, 2).predict(dtest),
            dtrain.get_base_margin(),
            dtrain.num_row(),
            dtrain.num_col(),
        )

    assert_same_results(run_script)


@pytest.mark.parametrize("params", [LOGISTIC, SOFTPROB, SOFTPROB | {"objective": "multi:softmax"}])
def test_prediction_shapes_match_xgboost(params):
    def run_script(xgb):
        y = Y_MULTICLASS if "num_class" in params else Y_BINARY
        dtrain, dtest = make_train_test_data(xgb, y)
        model = xgb.train(params, dtrain, 3)
        strict_predictions = [
            model.predict(dtest, strict_shape=True, **options)
            for options in ({}, {"output_margin": True}, {"pred_leaf": True})
        ]
        margins = model.inplace_predict(np.nan_to_num(X, nan=-9), missing=-9, predict_type="margin")
        return strict_predictions, margins

    assert_same_results(run_script)


def test_importances_and_trees_to_dataframe_match_xgboost():
    def run_script(xgb):
        data = xgb.DMatrix(X, Y_BINARY, feature_names=[*"abcde"])
        model = xgb.train(LOGISTIC | {"max_depth": 3}, data, 5)
        model.set_attr(note=3)
        importance_types = ["weight", "gain", "cover", "total_gain", "total_cover"]
        return (
            [model.get_score(importance_type=name) for name in importance_types],
            model.trees_to_dataframe().drop(columns="Category"),
            model.attributes(),
            model.feature_names,
        )

    assert_same_results(run_script)


def test_quantile_dmatrix_ref_matches_xgboost():
    def run_script(xgb):
        reference_data = xgb.QuantileDMatrix(X[:300], Y_BINARY[:300], max_bin=16)
        X_clipped = np.clip(X[300:], np.nanmin(X[:300], axis=0), np.nanmax(X[:300], axis=0))
        data = xgb.QuantileDMatrix(X_clipped, Y_BINARY[300:], ref=reference_data, max_bin=16)
        return xgb.train(LOGISTIC | {"max_bin": 16}, data, 5).get_dump()

    assert_same_results(run_script)


@pytest.mark.parametrize(
    "options",
    [
        {"nfold": 4, "seed": 3, "metrics": {"auc"}},
        {"shuffle": False, "early_stopping_rounds": 2, "as_pandas": False, "verbose_eval": 2},
        {"custom_metric": lambda predictions, data: ("positives", int((predictions > 0.5).sum()))},
        {"stratified": True, "nfold": 7, "seed": 5},
        {"stratified": True, "shuffle": False},
        {"folds": StratifiedKFold(3), "metrics": ["error", "logloss"]},
        {"folds": [(np.arange(500), np.arange(500, 900))]},
        {"fpreproc": lambda train, test, params: (train, test, params | {"scale_pos_weight": 3})},
    ],
)
def test_cv_matches_xgboost(options, capsys):
    def run_script(xgb):
        history = xgb.cv(LOGISTIC, xgb.DMatrix(X, Y_BINARY), 15, **options)
        return history, capsys.readouterr().out

    assert_same_results(run_script)


def test_ranking_cv_matches_xgboost():
    qid = np.sort(np.random.default_rng(0).integers(40, size=900))

    def run_script(xgb):
        data = xgb.DMatrix(X, Y_MULTICLASS, qid=qid, weight=np.arange(40) % 3 + 1)
        params = {"objective": "rank:ndcg", "max_depth": 2, "eval_metric": "ndcg@5"}
        return xgb.cv(params, data, 4, seed=2)

    assert_same_results(run_script)


def test_cv_keeps_all_rounds_when_unhashable_callback_stops_it():
    def run_script(xgb):
        @dataclass
        class StopAtEpoch(xgb.callback.TrainingCallback):
            last_epoch: int

            def after_iteration(self, model, epoch, evals_log):
                return epoch == self.last_epoch

        callbacks = [StopAtEpoch(2), xgb.callback.LearningRateScheduler([0.9, 0.5, 0.1])]
        params = LOGISTIC | {"subsample": 0.7, "max_depth": 2}
        return xgb.cv(params, xgb.DMatrix(X, Y_BINARY), 9, callbacks=callbacks)

    assert_same_results(run_script)


@pytest.mark.parametrize("class_count", [0, 2, 3])
def test_estimators_match_xgboost(class_count):
    frame, y = make_mixed_data(900, class_count=class_count)
    frame = as_categorical(frame)

    def run_script(xgb):
        estimator_class = xgb.XGBClassifier if class_count else xgb.XGBRegressor
        model = estimator_class(
            max_depth=3, early_stopping_rounds=3, enable_categorical=True, device="cpu", eta=0.5
        )
        train_set = (frame[:600], y[:600])
        test_set = (frame[600:], y[600:])
        model.fit(
            *train_set,
            eval_set=[train_set, test_set],
            sample_weight_eval_set=[None, WEIGHTS[:300]],
            verbose=False,
        )
        small_model = estimator_class(n_estimators=4, enable_categorical=True).fit(frame, y)
        return (
            model.evals_result(),
            model.best_iteration,
            model.predict(frame),
            model.predict_proba(frame) if class_count else model.intercept_,
            model.apply(frame),
            model.score(frame, y),
            small_model.feature_importances_,
            small_model.feature_names_in_.tolist(),
        )

    assert_same_results(run_script)


def test_estimator_callable_objective_and_metric_match_xgboost():
    def compute_gradients(y_true, margins):
        p = 1 / (1 + np.exp(-margins))
        return p - y_true, p * (1 - p)

    def compute_error(y_true, y_pred):
        return np.abs(y_true - y_pred).mean()

    def run_script(xgb):
        results = []
        for objective in (compute_gradients, "binary:logistic"):
            model = xgb.XGBClassifier(
                objective=objective, eval_metric=compute_error, n_estimators=4
            )
            model.fit(X, Y_BINARY, eval_set=[(X, Y_BINARY)], verbose=False)
            results.append((model.predict_proba(X), model.evals_result()))
        return results

    assert_same_results(run_script)
