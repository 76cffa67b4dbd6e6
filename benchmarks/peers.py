"""Adapts gbrs and each peer library to one training interface.

Each factory in `FIT_FACTORIES` imports its library and returns a fit function, so that the import
is not timed. It returns `None` if the library does not support the parameters.
"""

import importlib.metadata
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from datasets import Array, MetaInfo, Table
from workloads import Params, is_regression

type PredictFunction = Callable[[Table], Any]
# Trains on `X` and `y`. Some also accept the entries of a `MetaInfo` as keywords.
type FitFunction = Callable[..., PredictFunction]
# Takes `X`, the keywords of `DMatrix`, and the training matrix if `X` is an evaluation set.
type _MatrixFactory = Callable[[Table, dict[str, Any], Any], Any]

# gbrs with its AVX-512 kernels disabled.
GBRS_AVX2 = "gbrs avx2"

_LIGHTGBM_OBJECTIVES = {
    "binary:logistic": "binary",
    "multi:softprob": "multiclass",
    "rank:ndcg": "lambdarank",
}


class _EvalSet(NamedTuple):
    X: Table
    y: Array
    info: MetaInfo


def get_version(library: str) -> str:
    """Return the version of the installed distribution that provides the module `library`."""
    distribution_names = importlib.metadata.packages_distributions().get(library, [library])
    return importlib.metadata.version(distribution_names[0])


def _make_eval_sets(params: Params, X: Table, y: Array, info: MetaInfo) -> list[_EvalSet]:
    """Return the first fifth of the rows if `params` has an "eval_metric", and otherwise no set."""
    if "eval_metric" not in params:
        return []
    rows = slice(len(y) // 5)
    return [_EvalSet(X[rows], y[rows], {name: values[rows] for name, values in info.items()})]


def _get_max_leaves(params: Params) -> int:
    return int(params.get("max_leaves", 2 ** params["max_depth"]))


def _make_gbrs_fit(params: Params, thread_count: int) -> FitFunction:
    import gbrs

    booster = gbrs.Booster(params, n_jobs=thread_count)

    def fit(X: Table, y: Array, **info: Any) -> PredictFunction:
        eval_sets = _make_eval_sets(params, X, y, info)
        return booster.fit(
            X,
            y,
            **info,
            eval_set=[(eval_set.X, eval_set.y) for eval_set in eval_sets],
            eval_qid=[eval_set.info.get("qid") for eval_set in eval_sets],
        ).predict

    return fit


def _make_xgboost_api_fit(
    module: ModuleType, make_matrix: _MatrixFactory, params: Params, thread_count: int
) -> FitFunction:
    """Return the fit function of a `module` whose `train` has XGBoost's signature."""
    train_params = params | {"nthread": thread_count}
    round_count = train_params.pop("n_estimators")

    def make_labeled_matrix(X: Table, y: Array, info: MetaInfo, reference: Any = None) -> Any:
        if params["objective"] == "survival:aft":
            labels = {"label_lower_bound": y[:, 0], "label_upper_bound": y[:, 1]}
        else:
            labels = {"label": y}
        return make_matrix(X, labels | info, reference)

    def fit(X: Table, y: Array, **info: Any) -> PredictFunction:
        train_matrix = make_labeled_matrix(X, y, info)
        evals = [
            (make_labeled_matrix(*eval_set, reference=train_matrix), "eval")
            for eval_set in _make_eval_sets(params, X, y, info)
        ]
        model = module.train(
            train_params, train_matrix, round_count, evals=evals, verbose_eval=False
        )
        predict: PredictFunction = getattr(model, "inplace_predict", model.predict)
        return predict

    return fit


def _make_xgboost_fit(params: Params, thread_count: int) -> FitFunction:
    import xgboost

    # `QuantileDMatrix` and `inplace_predict` are XGBoost's most time- and memory-efficient
    # interfaces, and its estimators use them.
    def make_matrix(X: Table, keywords: dict[str, Any], reference: Any) -> Any:
        if params["tree_method"] == "exact":
            return xgboost.DMatrix(X, **keywords, nthread=thread_count)
        return xgboost.QuantileDMatrix(
            X, **keywords, ref=reference, nthread=thread_count, enable_categorical=True
        )

    return _make_xgboost_api_fit(xgboost, make_matrix, params, thread_count)


def _make_hessboost_fit(params: Params, thread_count: int) -> FitFunction:
    import hessboost

    def make_matrix(X: Table, keywords: dict[str, Any], reference: Any) -> Any:
        return hessboost.DMatrix(X, **keywords)

    return _make_xgboost_api_fit(hessboost, make_matrix, params, thread_count)


def _make_lightgbm_fit(params: Params, thread_count: int) -> FitFunction | None:
    import lightgbm

    if params["tree_method"] == "exact":
        return None
    metric, _, cutoff = params.get("eval_metric", "None").partition("@")
    train_params = {
        "objective": _LIGHTGBM_OBJECTIVES.get(params["objective"], "regression"),
        "num_class": params.get("num_class", 1),
        "learning_rate": params["learning_rate"],
        "max_depth": params["max_depth"],
        "num_leaves": _get_max_leaves(params),
        "lambda_l2": 1,
        "min_sum_hessian_in_leaf": 1,
        "min_data_in_leaf": 1,
        "bagging_fraction": params.get("subsample", 1),
        "bagging_freq": int("subsample" in params),
        "feature_fraction": params.get("colsample_bytree", 1),
        "metric": metric,
        "eval_at": int(cutoff or 1),
        "num_threads": thread_count,
        "verbosity": -1,
    }

    def make_dataset(X: Table, y: Array, info: MetaInfo, reference: Any = None) -> Any:
        query_sizes = np.unique_counts(info["qid"]).counts if "qid" in info else None
        return lightgbm.Dataset(X, y, reference=reference, group=query_sizes)

    def fit(X: Table, y: Array, **info: Any) -> PredictFunction:
        train_set = make_dataset(X, y, info)
        valid_sets = [
            make_dataset(*eval_set, reference=train_set)
            for eval_set in _make_eval_sets(params, X, y, info)
        ]
        # LightGBM evaluates `valid_sets` only for a callback.
        callbacks = [lightgbm.record_evaluation({})]
        model = lightgbm.train(
            train_params, train_set, params["n_estimators"], valid_sets, callbacks=callbacks
        )
        predict: PredictFunction = model.predict
        return predict

    return fit


def _make_daal4py_fit(params: Params, thread_count: int) -> FitFunction | None:
    import daal4py

    if params["tree_method"] == "exact" or "max_leaves" in params:
        return None
    daal4py.daalinit(thread_count)
    train_params = {
        "fptype": "float",
        "splitMethod": "inexact",
        "maxIterations": params["n_estimators"],
        "maxTreeDepth": params["max_depth"],
        "shrinkage": params["learning_rate"],
        "minObservationsInLeafNode": 1,
    }

    def fit_regressor(X: Table, y: Array) -> PredictFunction:
        trainer = daal4py.gbt_regression_training(**train_params)
        model = trainer.compute(X, y[:, None]).model
        predictor = daal4py.gbt_regression_prediction(fptype="float")
        return lambda X: predictor.compute(X, model).prediction[:, 0]

    def fit_classifier(X: Table, y: Array) -> PredictFunction:
        class_count = params.get("num_class", 2)
        trainer = daal4py.gbt_classification_training(class_count, **train_params)
        model = trainer.compute(X, y[:, None]).model
        predictor = daal4py.gbt_classification_prediction(
            class_count, fptype="float", resultsToEvaluate="computeClassProbabilities"
        )
        return lambda X: predictor.compute(X, model).probabilities

    return fit_regressor if is_regression(params) else fit_classifier


def _make_bonsai_fit(params: Params, thread_count: int) -> FitFunction | None:
    import bonsai

    if params["tree_method"] == "exact":
        return None
    estimator_class = bonsai.BonsaiRegressor if is_regression(params) else bonsai.BonsaiClassifier
    estimator = estimator_class(
        n_iters=params["n_estimators"],
        learning_rate=params["learning_rate"],
        max_depth=params["max_depth"] or 255,
        max_leaves=_get_max_leaves(params),
        grower="leafwise" if "max_leaves" in params else "depthwise",
        n_threads=thread_count,
    )

    def fit(X: Table, y: Array) -> PredictFunction:
        estimator.fit(X, y)
        predict: PredictFunction = getattr(estimator, "predict_proba", estimator.predict)
        return predict

    return fit


def _make_sklearn_fit(params: Params, thread_count: int) -> FitFunction:
    """Return the fit function of Friedman's algorithm, which scikit-learn runs on one thread."""
    from sklearn.ensemble import GradientBoostingClassifier

    train_params = {name: params[name] for name in ("n_estimators", "learning_rate", "max_depth")}
    return lambda X, y: GradientBoostingClassifier(**train_params).fit(X, y).predict_proba


FIT_FACTORIES: dict[str, Callable[[Params, int], FitFunction | None]] = {
    "gbrs": _make_gbrs_fit,
    GBRS_AVX2: _make_gbrs_fit,
    "xgboost": _make_xgboost_fit,
    "lightgbm": _make_lightgbm_fit,
    "hessboost": _make_hessboost_fit,
    "bonsai": _make_bonsai_fit,
    "daal4py": _make_daal4py_fit,
    "sklearn": _make_sklearn_fit,
}
