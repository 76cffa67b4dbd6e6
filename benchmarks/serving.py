"""Times predictions and SHAP values from one model file, in each library that can load it."""

import math
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import gbrs
from datasets import Array, load_real, make_dense
from isolation import run_in_subprocess
from measure import time_repeatedly
from peers import PredictFunction
from workloads import LOSSGUIDE_PARAMS, Params

_BATCH_SIZES = (1, 100, 10_000, 1_000_000)
_SHAP_BATCH_SIZES = (1, 20_000)
_MAX_TRAINING_ROW_COUNT = 200_000
_MAX_ELEMENT_COUNT = 30_000_000
# Categorical features have these numbers of categories, in rotation.
_CATEGORY_COUNTS = (5, 20, 50, 300)
# Some peers take minutes to compute SHAP values for a larger model, whose trees are deep.
_LARGE_MODEL_BYTES = 5e6

_MODEL_FILE = "model.json"
_FEATURES_FILE = "X.npy"
_EXPECTED_PREDICTIONS_FILE = "expected.npy"


@dataclass(frozen=True)
class ServingCase:
    """A model and the rows to predict with it."""

    name: str
    param_overrides: Params = field(default_factory=dict)
    feature_count: int = 28
    missing_fraction: float = 0
    measures_shap: bool = False


CASES = [
    ServingCase("100 trees of depth 6", measures_shap=True),
    ServingCase("1,000 trees", {"n_estimators": 1000}),
    ServingCase("depth 12", {"max_depth": 12}, measures_shap=True),
    ServingCase("255 leaves", LOSSGUIDE_PARAMS),
    ServingCase(
        "10 classes, 20 rounds",
        {"objective": "multi:softprob", "num_class": 10, "n_estimators": 20},
    ),
    ServingCase("8 categorical features", {"feature_types": ["c"] * 8 + ["q"] * 20}),
    ServingCase("30% missing", missing_fraction=0.3),
    ServingCase("1,000 features", feature_count=1000),
]


class Predictor(NamedTuple):
    """The prediction functions of one library for a loaded model."""

    predict: PredictFunction
    predict_shap: PredictFunction | None = None


def _load_with_gbrs(model_path: Path, thread_count: int) -> Predictor:
    model = gbrs.Booster(model_file=model_path, n_jobs=thread_count)
    return Predictor(model.predict, partial(model.predict, pred_contribs=True))


def _load_with_xgboost(model_path: Path, thread_count: int) -> Predictor:
    import xgboost

    model = xgboost.Booster({"nthread": thread_count}, model_file=model_path)
    make_matrix = partial(
        xgboost.DMatrix, feature_types=model.feature_types, enable_categorical=True
    )
    return Predictor(
        model.inplace_predict, lambda X: model.predict(make_matrix(X), pred_contribs=True)
    )


def _load_with_hessboost(model_path: Path, thread_count: int) -> Predictor:
    import hessboost

    model = hessboost.Booster(model_path)
    return Predictor(model.predict, partial(model.predict, pred_contribs=True))


def _load_with_lignum(model_path: Path, thread_count: int) -> Predictor:
    import lignum

    return Predictor(lignum.load(str(model_path)).predict)


def _load_with_daal4py(model_path: Path, thread_count: int) -> Predictor:
    import daal4py
    import daal4py.mb
    import xgboost

    daal4py.daalinit(thread_count)
    return Predictor(daal4py.mb.convert_model(xgboost.Booster(model_file=model_path)).predict_proba)


MODEL_LOADERS: dict[str, Callable[[Path, int], Predictor]] = {
    "gbrs": _load_with_gbrs,
    "xgboost": _load_with_xgboost,
    "hessboost": _load_with_hessboost,
    "lignum": _load_with_lignum,
    "daal4py": _load_with_daal4py,
}


def compare_libraries(
    case: ServingCase, peers: list[str], thread_count: int, repeat_count: int
) -> None:
    """Print gbrs's minimum time for each batch size, and the ratio of each peer's time to it.

    Parameters
    ----------
    case : ServingCase
        The model and the rows.
    peers : list of str
        The selected peers. Those that are not in `MODEL_LOADERS` are skipped.
    thread_count : int
        The number of threads of each library.
    repeat_count : int
        The number of processes for each library.
    """
    libraries = [library for library in MODEL_LOADERS if library in ("gbrs", *peers)]
    results: dict[str, list[list[float] | str]] = {library: [] for library in libraries}
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        _write_case_files(case, directory)
        for library in libraries * repeat_count:
            measure = partial(
                _measure_library, library, directory, thread_count, case.measures_shap
            )
            results[library].append(run_in_subprocess(measure))
    _print_table(case, results)


def time_dict_prediction() -> None:
    """Print gbrs's latency for one row of the adult dataset, as a dict of strings and numbers."""
    dataset = load_real("adult", "dataframe")
    if dataset is None:
        print("\nserving one dict: skipped because GBRS_DATA is not set")
        return
    frame = dataset.X_train
    rows = frame[:200].astype(object).where(frame.notna(), None).to_dict("records")
    model = gbrs.Booster(learning_rate=0.1).fit(frame, dataset.y_train)
    seconds = time_repeatedly(lambda: [model.predict(row) for row in rows]) / len(rows)
    print(f"\nserving one dict of adult, with 8 strings: {_format_microseconds(seconds)}")


def _make_case_data(case: ServingCase) -> tuple[Array, Array]:
    row_count = min(max(_BATCH_SIZES), _MAX_ELEMENT_COUNT // case.feature_count)
    dataset = make_dense(row_count, case.feature_count, case.missing_fraction)
    X = dataset.X_train
    y = dataset.y_train
    if "num_class" in case.param_overrides:
        y = 2 * np.digitize(X[:, 4] + X[:, 5] * X[:, 6], [-1, -0.3, 0.3, 1]) + y
    for feature, feature_type in enumerate(case.param_overrides.get("feature_types", ())):
        if feature_type == "c":
            category_count = _CATEGORY_COUNTS[feature % len(_CATEGORY_COUNTS)]
            quantile_bins = X[:, feature].argsort().argsort() * category_count // len(X)
            category_by_bin = np.random.default_rng(feature).permutation(category_count)
            X[:, feature] = category_by_bin[quantile_bins]
    return X, y


def _write_case_files(case: ServingCase, output_directory: Path) -> None:
    """Write the model, the rows to predict, and gbrs's predictions for the first 1,000 rows."""
    import xgboost

    X, y = _make_case_data(case)
    model = gbrs.Booster({"learning_rate": 0.1} | case.param_overrides)
    model.fit(X[:_MAX_TRAINING_ROW_COUNT], y[:_MAX_TRAINING_ROW_COUNT])
    gbrs_model_path = output_directory / "gbrs.json"
    model.save_model(gbrs_model_path)
    # Some peers can parse the model only as XGBoost itself serializes it.
    xgboost.Booster(model_file=gbrs_model_path).save_model(output_directory / _MODEL_FILE)
    np.save(output_directory / _FEATURES_FILE, X)
    np.save(output_directory / _EXPECTED_PREDICTIONS_FILE, model.predict(X[:1000]))


def _measure_library(
    library: str, directory: Path, thread_count: int, measures_shap: bool
) -> list[float] | str:
    """Return the seconds for each batch size, or an error message if `library` fails."""
    model_path = directory / _MODEL_FILE
    X = np.load(directory / _FEATURES_FILE)
    expected = np.load(directory / _EXPECTED_PREDICTIONS_FILE)
    try:
        predictor = MODEL_LOADERS[library](model_path, thread_count)
        actual = np.asarray(predictor.predict(X[: len(expected)])).reshape(len(expected), -1)
    except Exception as error:
        return f"{type(error).__name__}: {str(error)[:70]}"
    if expected.ndim == 1:
        # Some peers return the probabilities of both classes.
        actual = actual[:, -1]
    if not np.allclose(actual, expected, atol=1e-4):
        return "predictions differ from gbrs's"

    seconds = [_time_batch(predictor.predict, X, batch_size) for batch_size in _BATCH_SIZES]
    if measures_shap and predictor.predict_shap:
        size_divisor = 10 if model_path.stat().st_size > _LARGE_MODEL_BYTES else 1
        seconds += [
            _time_batch(predictor.predict_shap, X, max(batch_size // size_divisor, 1))
            for batch_size in _SHAP_BATCH_SIZES
        ]
    return seconds


def _time_batch(predict: PredictFunction, X: Array, batch_size: int) -> float:
    """Return the seconds that `predict` takes for one batch of `batch_size` rows."""
    # Small batches cycle through different rows, so that the branch predictor cannot memorize one.
    min_row_count = 200 * min(batch_size, 10)
    row_count = min(len(X), max(batch_size, min_row_count))
    batches = [X[start : start + batch_size] for start in range(0, row_count, batch_size)]
    # The warm-up call is not timed.
    predict(batches[0][:100])
    seconds = time_repeatedly(lambda: [predict(batch) for batch in batches], min_total_seconds=0.4)
    return seconds / len(batches)


def _print_table(case: ServingCase, results: dict[str, list[list[float] | str]]) -> None:
    headers = [f"{batch_size:,}" for batch_size in _BATCH_SIZES]
    if case.measures_shap:
        headers += [f"SHAP {batch_size:,}" for batch_size in _SHAP_BATCH_SIZES]
    print(f"\nserving {case.name:<26}" + "".join(f"{header:>13}" for header in headers))

    gbrs_seconds = np.min(results["gbrs"], axis=0)
    for library, repeats in results.items():
        if isinstance(repeats[0], str):
            columns = f"  {repeats[0]}"
        elif library == "gbrs":
            columns = "".join(f"{_format_microseconds(seconds):>13}" for seconds in gbrs_seconds)
        else:
            # A peer without SHAP values has fewer columns.
            peer_seconds = np.min(repeats, axis=0)
            ratios = peer_seconds / gbrs_seconds[: len(peer_seconds)]
            columns = "".join(f"{ratio:>12.2f}x" for ratio in ratios)
        print(f"  {library:<32}{columns}", flush=True)


def _format_microseconds(seconds: float) -> str:
    """Format `seconds` as microseconds, with at most three significant digits."""
    microseconds = seconds * 1e6
    rounded = round(microseconds, 2 - math.floor(math.log10(microseconds)))
    decimal_count = 1 if microseconds < 100 else 0
    return f"{rounded:,.{decimal_count}f} µs"
