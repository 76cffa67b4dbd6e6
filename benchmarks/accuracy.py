"""Compares the test loss of gbrs's preset with that of each library's default parameters."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import sklearn.datasets
from sklearn.model_selection import train_test_split

import gbrs
from datasets import Array, Dataset, get_data_directory
from losses import compute_loss
from measure import time_call
from training import ignore_unknown_category_warnings

# The loss and the fit time of each library are reported relative to this library's.
_BASELINE = "catboost"
# A dataset gets no further splits once the baseline's fits on it total this duration.
_TIME_BUDGET_SECONDS = 60

_SKLEARN_DATASETS = ("iris", "wine", "breast_cancer", "digits", "diabetes")
_REGRESSION_DATASETS = (
    "california_housing",
    "diamonds",
    "protein",
    "car_claim_counts",
    "car_claim_costs",
)
_CLASSIFICATION_DATASETS = (
    "flights",
    "adult",
    "higgs_7k",
    "mnist_5k",
    "traffic_injuries",
    "agaricus",
)
# CatBoost takes over twenty minutes on the full dataset.
_MAX_ROW_COUNTS = {"traffic_injuries": 20_000}
# Every library's loss on this dataset is near zero, so its ratios would dominate the mean.
_SEPARABLE_DATASET = "agaricus"


class _Task(NamedTuple):
    name: str
    X: pd.DataFrame
    y: Array
    is_classification: bool


class _Result(NamedTuple):
    loss: float
    """The log loss or the mean squared error on the test set."""
    fit_seconds: float


def compare_libraries(is_selected: Callable[[str], bool], thread_count: int) -> None:
    """Print CatBoost's mean loss and fit time on each dataset, and the other libraries' ratios.

    Parameters
    ----------
    is_selected : callable
        Takes the name of a dataset, and returns whether to include it.
    thread_count : int
        The number of threads of each fit.
    """
    ignore_unknown_category_warnings()
    ratios_by_dataset: dict[str, Array] = {}
    for task in _load_tasks():
        if not is_selected(task.name):
            continue
        splits = _evaluate_splits(task, thread_count)
        means = {
            library: _Result(*np.mean([split[library] for split in splits], axis=0))
            for library in splits[0]
        }
        baseline = means.pop(_BASELINE)
        if not ratios_by_dataset:
            library_headers = "".join(f"{library:>18}" for library in means)
            print(f"\n{'accuracy: loss, time':<20}{'splits':>7}{_BASELINE:>22}{library_headers}")
        ratios = np.array(list(means.values())) / baseline
        ratios_by_dataset[task.name] = ratios
        line = f"  {task.name:<18}{len(splits):7}{baseline.loss:13.5g}{baseline.fit_seconds:8.2f}s"
        print(line + _format_ratios(ratios), flush=True)

    ratios_by_dataset.pop(_SEPARABLE_DATASET, None)
    if ratios_by_dataset:
        geometric_means = np.exp(np.log(list(ratios_by_dataset.values())).mean(axis=0))
        title = f"  geometric mean, without {_SEPARABLE_DATASET}"
        print(f"{title:<49}{_format_ratios(geometric_means)}")


def _load_tasks() -> Iterator[_Task]:
    for name in _SKLEARN_DATASETS:
        X, y = getattr(sklearn.datasets, f"load_{name}")(return_X_y=True, as_frame=True)
        yield _Task(name, X, y.to_numpy(), is_classification=name != "diabetes")

    data_directory = get_data_directory()
    if data_directory is None:
        print("the real datasets are skipped because GBRS_DATA is not set")
        return
    for name in _REGRESSION_DATASETS + _CLASSIFICATION_DATASETS:
        X = pd.read_parquet(data_directory / f"{name}.parquet")
        X = X.sample(_MAX_ROW_COUNTS.get(name, len(X)), random_state=0)
        y = X.pop("target")
        yield _Task(name, X, y.to_numpy(), is_classification=name in _CLASSIFICATION_DATASETS)


def _evaluate_splits(task: _Task, thread_count: int) -> list[dict[str, _Result]]:
    """Return the result of each library on each random train-test split."""
    max_split_count = 10 if task.name in _SKLEARN_DATASETS else 3
    splits = []
    baseline_seconds = 0.0
    for split_index in range(max_split_count):
        results = _evaluate_split(task, seed=100 + split_index, thread_count=thread_count)
        splits.append(results)
        baseline_seconds += results[_BASELINE].fit_seconds
        if baseline_seconds >= _TIME_BUDGET_SECONDS:
            break
    return splits


def _evaluate_split(task: _Task, seed: int, thread_count: int) -> dict[str, _Result]:
    # LightGBM rejects some characters in feature names.
    X = task.X.set_axis([f"f{feature}" for feature in range(task.X.shape[1])], axis=1)
    X_train, X_test, y_train, y_test = train_test_split(
        X, task.y, test_size=0.25, random_state=seed
    )
    dataset = Dataset(X_train, y_train, X_test, y_test).convert_strings_to_categories()
    categorical_columns = list(dataset.X_train.select_dtypes("category"))

    results = {}
    for library, make_estimator in _get_estimator_factories(
        task.is_classification, thread_count
    ).items():
        estimator = make_estimator()
        library_dataset = dataset
        if library == "catboost":
            # CatBoost rejects missing values in categorical columns.
            library_dataset = dataset.transform_features(_replace_categories_with_codes)
            estimator.set_params(cat_features=categorical_columns)
        results[library] = _evaluate_estimator(estimator, library_dataset, task.is_classification)
    return results


def _get_estimator_factories(
    is_classification: bool, thread_count: int
) -> dict[str, Callable[[], Any]]:
    import catboost
    import lightgbm
    import xgboost

    suffix = "Classifier" if is_classification else "Regressor"
    gbrs_class = getattr(gbrs, f"GBRS{suffix}")
    xgboost_class = getattr(xgboost, f"XGB{suffix}")
    lightgbm_class = getattr(lightgbm, f"LGBM{suffix}")
    catboost_class = getattr(catboost, f"CatBoost{suffix}")
    return {
        "gbrs preset": partial(gbrs_class, preset="auto", n_jobs=thread_count),
        "gbrs": partial(gbrs_class, n_jobs=thread_count),
        "xgboost": partial(xgboost_class, enable_categorical=True, n_jobs=thread_count),
        "lightgbm": partial(lightgbm_class, verbose=-1, n_jobs=thread_count),
        "catboost": partial(
            catboost_class, verbose=0, allow_writing_files=False, thread_count=thread_count
        ),
    }


def _replace_categories_with_codes(X: pd.DataFrame) -> pd.DataFrame:
    return X.assign(**{name: X[name].cat.codes for name in X.select_dtypes("category")})


def _evaluate_estimator(estimator: Any, dataset: Dataset, is_classification: bool) -> _Result:
    fit_seconds = time_call(partial(estimator.fit, dataset.X_train, dataset.y_train))
    if is_classification:
        probabilities = np.asarray(estimator.predict_proba(dataset.X_test), float)
        loss = compute_loss("multi:softprob", probabilities, dataset.y_test)
    else:
        predictions = np.asarray(estimator.predict(dataset.X_test), float)
        loss = compute_loss("reg:squarederror", predictions, dataset.y_test) ** 2
    return _Result(loss, fit_seconds)


def _format_ratios(ratios: Array) -> str:
    return "".join(f"{loss_ratio:11.3f}{time_ratio:7.3f}" for loss_ratio, time_ratio in ratios)
