"""Trains a model in gbrs and in XGBoost, and compares the two tree by tree.

`TreeComparator` tolerates ties. The models diverge after a tie, so gbrs then retrains the remaining
rounds from XGBoost's margins.
"""

import json
import warnings
from dataclasses import dataclass

import numpy as np
import xgboost

import gbrs
from support.losses import compute_output_derivatives
from support.tree_comparator import ABSOLUTE_TOLERANCE, RELATIVE_TOLERANCE, TreeComparator


@dataclass
class ParityResult:
    tree_count: int = 0
    identical_dump_count: int = 0
    tie_count: int = 0


def fit_gbrs(params, X, y, **fit_args):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "no tree has a split")
        return gbrs.Booster(params).fit(X, y, **fit_args)


def fit_xgboost(params, X, y, **fit_args):
    """Fit XGBoost's regressor or classifier, and return its booster."""
    is_regression = params.get("objective", "").startswith("reg:")
    estimator_class = xgboost.XGBRegressor if is_regression else xgboost.XGBClassifier
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return estimator_class(**params, n_jobs=1).fit(X, y, **fit_args).get_booster()


def train_xgboost(params, X, y, sample_weight=None, base_margin=None, qid=None):
    """Train with `xgboost.train`, which supports more objectives than `fit_xgboost`.

    `sample_weight` has one value per row, or one per query if `qid` is set.
    """
    train_params = {name: value for name, value in params.items() if value is not None}
    round_count = train_params.pop("n_estimators", 100)
    missing = train_params.pop("missing", np.nan)
    data = make_dmatrix(
        xgboost,
        params,
        X,
        y,
        weight=sample_weight,
        base_margin=base_margin,
        qid=qid,
        missing=missing,
    )
    return xgboost.train(train_params | {"nthread": 1}, data, round_count)


def make_dmatrix(library, params, X, y, **options):
    """Build a `library.DMatrix`. For `survival:aft`, the columns of `y` are the label bounds."""
    if params["objective"] == "survival:aft":
        return library.DMatrix(X, label_lower_bound=y[:, 0], label_upper_bound=y[:, 1], **options)
    return library.DMatrix(X, y, **options)


def export_to_xgboost(model, raw_format="ubj"):
    return xgboost.Booster(model_file=model.save_raw(raw_format))


def import_from_xgboost(model, raw_format="ubj"):
    return gbrs.Booster(model_file=model.save_raw(raw_format))


def assert_parity(params, X, y, sample_weight=None, base_margin=None, qid=None, *, reference=None):
    """Assert that gbrs trains the same model as XGBoost, and return a `ParityResult`.

    `reference` is the XGBoost booster to compare with. By default, `fit_xgboost` trains it.
    """
    if reference is None:
        reference = fit_xgboost(params, X, y, sample_weight=sample_weight, base_margin=base_margin)
    expected_dumps = reference.get_dump(with_stats=True, dump_format="json")
    round_count = reference.num_boosted_rounds()
    output_count = len(expected_dumps) // round_count
    missing = params.get("missing", np.nan)
    xgboost_data = xgboost.DMatrix(X, base_margin=base_margin, missing=missing)
    X_with_nan = np.where(missing == X, np.nan, X).astype(np.float32)

    def fit_rounds(n_estimators, base_margin):
        fit_args = {"sample_weight": sample_weight, "base_margin": base_margin, "qid": qid}
        return fit_gbrs(params | {"n_estimators": n_estimators}, X, y, **fit_args)

    def predict_margins_before(round_index):
        if round_index == 0:
            # To XGBoost, `iteration_range=(0, 0)` means all rounds.
            empty_model = fit_rounds(0, base_margin=None)
            return empty_model.predict(X, output_margin=True, base_margin=base_margin)
        return reference.predict(xgboost_data, output_margin=True, iteration_range=(0, round_index))

    def count_ties(actual_dump, expected_dump, round_index, output):
        margins = predict_margins_before(round_index)
        gradients, hessians = compute_output_derivatives(
            params, margins, y, sample_weight, output, qid
        )
        location = f"round {round_index}, output {output}"
        comparator = TreeComparator(params, X_with_nan, gradients, hessians, location)
        return comparator.compare_trees(json.loads(actual_dump), json.loads(expected_dump))

    result = ParityResult(tree_count=len(expected_dumps))
    start_round = 0
    start_margins = base_margin
    while start_round < round_count:
        model = fit_rounds(round_count - start_round, start_margins)
        actual_dumps = model.get_dump(with_stats=True, dump_format="json")
        assert len(actual_dumps) == (round_count - start_round) * output_count
        for round_index in range(start_round, round_count):
            tie_count = 0
            for output in range(output_count):
                actual_dump = actual_dumps[(round_index - start_round) * output_count + output]
                expected_dump = expected_dumps[round_index * output_count + output]
                if actual_dump == expected_dump:
                    result.identical_dump_count += 1
                else:
                    tie_count += count_ties(actual_dump, expected_dump, round_index, output)
            if tie_count:
                result.tie_count += tie_count
                start_round = round_index + 1
                start_margins = predict_margins_before(start_round)
                break
        else:
            np.testing.assert_allclose(
                model.predict(X, output_margin=True, base_margin=start_margins),
                predict_margins_before(round_count),
                rtol=RELATIVE_TOLERANCE,
                atol=ABSOLUTE_TOLERANCE,
            )
            break
    return result


def check_seeded_cases(make_case, case_count, check_case=assert_parity):
    """Call `check_case(*make_case(seed))` for each seed, and return the results by seed."""
    results = []
    for seed in range(case_count):
        case = make_case(seed)
        try:
            results.append(check_case(*case))
        except AssertionError as error:
            error.add_note(f"seed {seed}: {case.params}")
            raise
    return results
