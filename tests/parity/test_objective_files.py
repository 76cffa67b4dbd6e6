"""The model files of each objective are interchangeable between gbrs and XGBoost."""

import json

import numpy as np
import pytest
import xgboost

import gbrs
from support.data import make_numeric_data
from support.losses import make_labels
from support.objective_cases import (
    ignore_deprecated_objectives,
    make_objective_dmatrix,
    parametrize_objective_cases,
)
from support.parity import export_to_xgboost, import_from_xgboost

pytestmark = ignore_deprecated_objectives

TOLERANCES = {"rtol": 1e-5, "atol": 1e-6}


def get_objective_config(model):
    """Return the objective configuration that XGBoost reads from the file of `model`."""
    return json.loads(export_to_xgboost(model).save_config())["learner"]["objective"]


@parametrize_objective_cases
def test_model_file_supports_export_import_and_continued_training(case):
    gbrs_data = make_objective_dmatrix(gbrs, case.params, case.target_count)
    xgboost_data = make_objective_dmatrix(xgboost, case.params, case.target_count)
    model = gbrs.train(case.params, gbrs_data, 6)
    reference = xgboost.train(case.params, xgboost_data, 6)

    exported = export_to_xgboost(model)
    np.testing.assert_array_equal(exported.predict(xgboost_data), model.predict(gbrs_data))
    assert get_objective_config(model) == get_objective_config(reference)
    np.testing.assert_allclose(
        model.predict(gbrs_data, pred_contribs=True),
        exported.predict(xgboost_data, pred_contribs=True),
        rtol=0,
        atol=1e-5,
    )

    imported = import_from_xgboost(reference)
    np.testing.assert_array_equal(imported.predict(gbrs_data), reference.predict(xgboost_data))

    # The file has every parameter that gbrs needs to continue training.
    expected = reference.predict(xgboost_data, output_margin=True)
    continued_by_gbrs = gbrs.train({}, gbrs_data, 3, xgb_model=reference[:3].save_raw())
    actual = continued_by_gbrs.predict(gbrs_data, output_margin=True)
    np.testing.assert_allclose(actual, expected, **TOLERANCES)

    continued_by_xgboost = xgboost.train({}, xgboost_data, 3, xgb_model=model[:3].save_raw())
    actual = continued_by_xgboost.predict(xgboost_data, output_margin=True)
    np.testing.assert_allclose(actual, expected, **TOLERANCES)


def test_imported_quantile_sorting_follows_xgboost_version():
    params = {"objective": "reg:quantileerror", "quantile_alpha": [0.45, 0.5, 0.55]}
    gbrs_data = make_objective_dmatrix(gbrs, params)
    xgboost_data = make_objective_dmatrix(xgboost, params)
    reference = xgboost.train(params, xgboost_data, 10)
    quantiles = reference.predict(xgboost_data, output_margin=True)
    assert (np.diff(quantiles) < 0).any()

    document = json.loads(reference.save_raw("json"))
    for version, expected in (([3, 2, 0], quantiles), ([3, 4, 1], np.sort(quantiles))):
        model = gbrs.Booster(model_file=json.dumps(document | {"version": version}).encode())
        np.testing.assert_array_equal(model.predict(gbrs_data), expected)
        reloaded_model = gbrs.Booster(model_file=model.save_raw())
        np.testing.assert_array_equal(reloaded_model.predict(gbrs_data), expected)


def test_imported_aft_exponential_follows_xgboost_version():
    params = {"objective": "survival:aft"}
    reference = xgboost.train(params, make_objective_dmatrix(xgboost, params), 1)
    X, offsets = make_numeric_data(20_000, 4, class_count=0)
    xgboost_data = xgboost.DMatrix(X, base_margin=offsets)
    float32_times = reference.predict(xgboost_data)
    margins = reference.predict(xgboost_data, output_margin=True)
    float64_times = np.exp(margins, dtype=float).astype(np.float32)
    assert (float32_times != float64_times).any()

    document = json.loads(reference.save_raw("json"))
    for version, expected in (([3, 4, 1], float64_times), ([3, 5, 0], float32_times)):
        model = gbrs.Booster(model_file=json.dumps(document | {"version": version}).encode())
        for booster in (model, gbrs.Booster(model_file=model.save_raw())):
            np.testing.assert_array_equal(booster.predict(X, base_margin=offsets), expected)


def test_lambdarank_unbiased_supports_prediction_but_not_training():
    params = {"objective": "rank:ndcg", "lambdarank_unbiased": True}
    gbrs_data = make_objective_dmatrix(gbrs, params)
    xgboost_data = make_objective_dmatrix(xgboost, params)
    reference = xgboost.train(params, xgboost_data, 2)
    model = import_from_xgboost(reference)
    np.testing.assert_array_equal(model.predict(gbrs_data), reference.predict(xgboost_data))
    with pytest.raises(ValueError, match="lambdarank_unbiased"):
        gbrs.train({}, gbrs_data, xgb_model=model)
    with pytest.raises(ValueError, match="lambdarank_unbiased"):
        gbrs.train(params, gbrs_data)


def test_estimators_match_xgboost_and_exchange_files(tmp_path):
    X, score = make_numeric_data(300, 4, class_count=0)
    relevance = make_labels("rank:ndcg", score, np.random.default_rng(0))
    targets = np.column_stack([score, -score, np.roll(score, 1)])
    for class_name, y, fit_args in (
        ("XGBRanker", relevance, {"group": [100, 150, 50], "sample_weight": [1, 2, 0.5]}),
        ("XGBRegressor", targets, {}),
        ("XGBClassifier", (targets > 0).astype(int), {}),
    ):
        gbrs_class = getattr(gbrs, class_name)
        xgboost_class = getattr(xgboost, class_name)
        model = gbrs_class(n_estimators=5, max_bin=300).fit(X, y, **fit_args)
        reference = xgboost_class(n_estimators=5, max_bin=300).fit(X, y, **fit_args)
        np.testing.assert_allclose(model.predict(X), reference.predict(X), **TOLERANCES)
        for source, destination in ((model, xgboost_class()), (reference, gbrs_class())):
            source.save_model(tmp_path / "model.json")
            destination.load_model(tmp_path / "model.json")
            np.testing.assert_array_equal(destination.predict(X), source.predict(X))
