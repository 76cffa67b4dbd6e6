"""Tests that the estimators follow scikit-learn's conventions and work with its tools."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import optuna
import pytest
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import StackingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import gbrs
from gbrs import GBRSClassifier, GBRSRegressor, _core
from support.data import make_mixed_data

X, y = make_mixed_data(600)
STRING_LABELS = np.array(["stay", "leave"])[y]


@pytest.mark.filterwarnings(
    "ignore:no tree has a split", "ignore::sklearn.exceptions.SkipTestWarning"
)
@parametrize_with_checks([GBRSClassifier(n_estimators=20), GBRSRegressor(n_estimators=20)])
def test_estimator_passes_sklearn_check(estimator, check):
    check(estimator)


def test_integer_weights_match_repeated_rows_to_float32_precision():
    frame, labels = make_mixed_data(60, class_count=3)
    repeat_counts = np.arange(60) % 4
    rows = np.repeat(np.arange(60), repeat_counts)
    X_repeated = frame.iloc[rows]
    weighted = GBRSClassifier(n_estimators=5).fit(frame, labels, sample_weight=repeat_counts)
    repeated = GBRSClassifier(n_estimators=5).fit(X_repeated, labels[rows])
    np.testing.assert_allclose(
        weighted.predict_proba(X_repeated), repeated.predict_proba(X_repeated), rtol=1e-6
    )


def test_get_params_matches_parameter_table():
    booster_only_names = {"num_class", "num_target", "disable_default_eval_metric"}
    expected = set(_core.PARAMS) - booster_only_names
    assert set(GBRSClassifier().get_params()) - {"verbosity"} == expected


def test_clone_preserves_aliases_and_extra_keywords():
    original = GBRSRegressor(eta=0.5, enable_categorical=True)
    model = clone(original.set_params(min_split_loss=2, n_estimators=2))
    expected = gbrs.train({"learning_rate": 0.5, "gamma": 2}, (X, y), 2)
    assert model.fit(X, y).get_booster().get_dump() == expected.get_dump()
    with pytest.raises(ValueError, match='Did you mean "max_depth"'):
        model.set_params(max_dept=2)
    with pytest.raises(ValueError, match='Did you mean "max_depth"'):
        GBRSRegressor(max_dept=2).fit(X, y)
    with pytest.raises(ValueError, match=r"learning_rate=0\.1 and eta=0\.5"):
        model.set_params(learning_rate=0.1).fit(X, y)


@pytest.mark.parametrize(
    "classes", [["a", "b"], [False, True], [-1, 1], [1, 2], [3, 10, 70], ["x", "y", "z"]]
)
def test_classifier_predicts_original_labels(classes):
    frame, class_indices = make_mixed_data(class_count=len(classes))
    labels = np.array(classes)[class_indices]
    model = GBRSClassifier(objective="binary:logistic").fit(frame, labels)
    assert model.classes_.tolist() == classes
    np.testing.assert_array_equal(model.predict(frame), labels, strict=True)
    np.testing.assert_array_equal(list(model.staged_predict(frame))[-1], labels)
    assert model.explain_prediction(frame.iloc[0]).prediction == labels[0]
    assert len(model.explain(frame, labels).trees) == (1 if len(classes) == 2 else 3)


@pytest.mark.parametrize(
    ("model", "labels", "message"),
    [
        (GBRSClassifier(), y * 0.5, "continuous.*GBRSRegressor"),
        (GBRSClassifier(), ["stay"] * 600, "only one class, 'stay'"),
        (GBRSClassifier(objective="reg:squarederror"), y, "Use GBRSRegressor"),
        (GBRSRegressor(objective="multi:softprob"), y, "Use GBRSClassifier"),
        (GBRSRegressor(objective="binary:logistic"), y + 1, "y contains 2"),
    ],
)
def test_fit_rejects_incompatible_labels_or_objective(model, labels, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, labels)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_continued_training_preserves_classes():
    init_model = GBRSClassifier(n_estimators=2).fit(X, STRING_LABELS)
    continued = GBRSClassifier(n_estimators=3).fit(X, STRING_LABELS, xgb_model=init_model)
    expected = GBRSClassifier(n_estimators=5).fit(X, STRING_LABELS)
    np.testing.assert_array_equal(continued.predict_proba(X), expected.predict_proba(X))


def test_early_stopping_works_in_parallel_grid_search_over_pipeline(capsys):
    pipeline = make_pipeline(
        make_column_transformer((StandardScaler(), ["size"]), remainder="passthrough"),
        GBRSClassifier(n_estimators=500, early_stopping_rounds=5, validation_fraction=0.2),
    )
    search = GridSearchCV(
        pipeline, {"gbrsclassifier__max_depth": [1, 3]}, cv=3, n_jobs=2, error_score="raise"
    ).fit(X, STRING_LABELS)
    assert search.best_score_ > 0.78
    assert search.best_estimator_[-1].best_iteration < 200
    assert capsys.readouterr().out == ""


def test_classifier_supports_calibration_and_stacking():
    classifier = GBRSClassifier(n_estimators=10, max_depth=3)
    for model in (
        CalibratedClassifierCV(classifier, cv=3),
        StackingClassifier([("trees", classifier)], classifier, cv=3, n_jobs=2),
    ):
        assert model.fit(X[:450], STRING_LABELS[:450]).score(X[450:], STRING_LABELS[450:]) > 0.75


def test_regressor_supports_partial_dependence_and_permutation_importance():
    frame = X.assign(noise=y[::-1])
    model = GBRSRegressor(n_estimators=20, max_depth=3).fit(frame, y)

    size_dependence = partial_dependence(model, frame, ["size"], grid_resolution=3)
    (size_averages,) = size_dependence["average"]
    assert (np.diff(size_averages) > 0).all()

    color_dependence = partial_dependence(model, frame, ["color"], categorical_features=["color"])
    (color_averages,) = color_dependence["average"]
    assert color_averages.argmin() == 1

    importances = permutation_importance(model, frame, y, random_state=0).importances_mean
    assert frame.columns[importances.argmin()] == "noise"


def test_classifier_supports_parallel_optuna_study():
    def evaluate_trial(trial):
        learning_rate = trial.suggest_float("eta", 0.001, 0.3, log=True)
        model = GBRSClassifier(n_estimators=20, learning_rate=learning_rate)
        return cross_val_score(model, X, STRING_LABELS, cv=2, scoring="neg_log_loss").mean()

    sampler = optuna.samplers.GridSampler({"eta": [0.001, 0.01, 0.1]})
    study = optuna.create_study(direction="maximize", sampler=sampler)
    study.optimize(evaluate_trial, n_jobs=2)
    assert study.best_params == {"eta": 0.1}


def test_train_imports_no_optional_package():
    script = "import sys, gbrs; gbrs.train({}, ([[1], [2]], [1, 2])); print(*sys.modules)"
    imported_modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    optional_packages = {
        "matplotlib",
        "narwhals",
        "pandas",
        "plotly",
        "scipy",
        "sklearn",
        "tqdm",
        "xgboost",
    }
    assert not optional_packages.intersection(imported_modules)


def test_xgboost_class_names_are_aliases():
    assert gbrs.XGBClassifier is GBRSClassifier
    assert gbrs.XGBRegressor is GBRSRegressor


def test_tuning_example_reaches_expected_auc():
    script_path = Path(__file__).parents[2] / "examples/tuning.py"
    output = subprocess.check_output([sys.executable, "-W", "error", script_path], text=True)
    assert float(re.search(r"held-out AUC (\S+)", output)[1]) > 0.78


def test_estimator_params_reproduce_model_in_train():
    model = GBRSClassifier(n_estimators=3, max_depth=2)
    expected = model.fit(X, y).get_booster().get_dump()
    for params in (
        clone(model).get_params(),
        clone(model).get_xgb_params(),
        model.get_xgb_params(),
    ):
        assert gbrs.train(params, (X, y), 3).get_dump() == expected

    model.fit(*make_mixed_data(class_count=3))
    assert model.get_xgb_params() == {"objective": "multi:softprob", "max_depth": 2}
    assert repr(model) == "GBRSClassifier(max_depth=2, n_estimators=3)"
