"""Tests that model files and pickles remain loadable across releases."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import gbrs
from gbrs.serialization.metadata import FORMAT_VERSION
from support.sample_models import SAMPLE_DIRECTORY, SAMPLE_FRAME


@pytest.mark.parametrize(
    "path", sorted(SAMPLE_DIRECTORY.glob("format-*")), ids=lambda path: path.name
)
def test_sample_file_predicts_recorded_margins(path):
    is_pickle = path.suffix == ".pkl"
    model = pickle.loads(path.read_bytes()) if is_pickle else gbrs.Booster(model_file=path)
    expected = json.loads((SAMPLE_DIRECTORY / "margins.json").read_text())[path.stem]
    for booster in (model, pickle.loads(pickle.dumps(model))):
        assert booster.predict(SAMPLE_FRAME, output_margin=True).tolist() == expected


def test_format_1_file_of_sparse_model_loads_and_is_saved_as_gbrs_only():
    X = scipy.sparse.random(60, 3, density=0.5, random_state=0, format="csr")
    model = gbrs.train({}, (X, X @ [1, 2, 3]), 2)
    document = json.loads(model.save_raw("json")) | {"version": [3, 2, 0]}
    learner = document["learner"]
    learner["gradient_booster"]["name"] = "gbtree"
    metadata = json.loads(learner["attributes"]["gbrs"])
    learner["attributes"]["gbrs"] = json.dumps(metadata | {"format": 1})
    loaded = gbrs.Booster(model_file=json.dumps(document).encode())
    assert loaded.predict(X).tolist() == model.predict(X).tolist()
    assert b"gbrs_only" in loaded.save_raw()


def test_format_1_feature_names_match_multi_index():
    frame = pd.DataFrame({("a", "sum"): [1, 2, 3], ("a", "max"): [0, 1, 0]})
    model = gbrs.train({}, (frame, [1.5, 2, 4]), 2)
    expected = model.predict(frame).tolist()
    model.feature_names = ["('a', 'sum')", "('a', 'max')"]
    assert model.predict(frame.iloc[:, ::-1]).tolist() == expected


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_each_format_has_sample_file(version):
    model = gbrs.GBRSClassifier()
    model.load_model(SAMPLE_DIRECTORY / f"format-{version}-classifier.json")
    assert (model.classes_.tolist(), model.class_weight) == (["high", "low", "mid"], {"low": 2})


def test_sample_file_restores_preset_result():
    model = gbrs.Booster(model_file=SAMPLE_DIRECTORY / "format-1-preset.json")
    assert (model.encoded_features_, model.chosen_params_["subsample"]) == (["text"], 0.5)


def test_pickles_reference_public_modules():
    for model, module_name in (
        (gbrs.Booster(), b"gbrs.booster"),
        (gbrs.XGBRegressor(), b"gbrs.sklearn"),
    ):
        assert module_name in pickle.dumps(model)
        assert module_name + b"." not in pickle.dumps(model)


@pytest.mark.parametrize("format_version", [1, 2])
def test_classic_quantile_gains_are_independent_of_label_scale(format_version):
    X = np.random.default_rng(0).normal(size=(100, 2))
    params = {"objective": "reg:absoluteerror", "split_criterion": "squared_error"}
    expected = gbrs.train(params, (X, X[:, 0]), 2).get_score(importance_type="gain")
    rescaled = gbrs.train(params, (X, X[:, 0] * 2.0**-40), 2)
    assert rescaled.get_score(importance_type="gain") == pytest.approx(expected)

    document = json.loads(rescaled.save_raw("json"))
    attributes = document["learner"]["attributes"]
    if format_version == 1:
        metadata = json.loads(attributes["gbrs"])
        del metadata["unscaled_gains"]
        attributes["gbrs"] = json.dumps(metadata | {"format": 1})
    loaded = gbrs.Booster(model_file=json.dumps(document).encode())
    assert loaded.get_score(importance_type="gain") == pytest.approx(expected)
