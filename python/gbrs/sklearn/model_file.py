"""Saves and loads a booster together with the type of estimator that it belongs to."""

import json

from gbrs._train import load_booster
from gbrs.booster import Booster
from gbrs.model.fitted_model import FittedModel
from gbrs.serialization.errors import wrap_parse_errors
from gbrs.serialization.files import ModelSource, PathLike


def save_estimator_booster(booster: Booster, path: PathLike, estimator_type: str) -> None:
    """Save `booster` with `estimator_type` in its `scikit_learn` attribute, as XGBoost does."""
    tagged = booster.copy()
    tagged.set_attr(scikit_learn=json.dumps({"_estimator_type": estimator_type}))
    tagged.save_model(path)


def load_estimator_booster(source: ModelSource, estimator_type: str, class_name: str) -> Booster:
    """Load a booster, or raise `ValueError` if an estimator of `estimator_type` cannot use it."""
    booster = load_booster(source)
    model = booster.internal_state.get_or_init_model()
    compatible_types = _get_compatible_estimator_types(model)
    default_type = estimator_type if estimator_type in compatible_types else compatible_types[0]
    with wrap_parse_errors("its scikit_learn attribute"):
        metadata = json.loads(booster.attr("scikit_learn") or "{}")
        stored_type = metadata.get("_estimator_type", default_type)
        # Before version 2.0, XGBoost's estimators stored their missing-value sentinel here.
        if metadata.get("missing") is not None:
            booster.set_param("missing", metadata["missing"])
    if stored_type != estimator_type:
        raise ValueError(
            f"the file contains a {stored_type}, but {class_name} is a {estimator_type}. Load it "
            "with an estimator of the same type, or with Booster."
        )
    if stored_type == "classifier" and model.classes is None:
        raise ValueError(
            f"the file's classifier has objective {model.core_model.objective!r} and "
            f"{model.core_model.output_count} output(s), which do not give a probability for each "
            "class. Load it with Booster."
        )
    booster.set_attr(scikit_learn=None)
    return booster


def _get_compatible_estimator_types(model: FittedModel) -> tuple[str, ...]:
    """Return the estimator types that can load a file that names none, the most typical first."""
    objective = model.objective_info
    if objective.task == "ranking":
        return ("ranker", "regressor")
    if model.classes is None or objective.is_probability_regression:
        return ("regressor",)
    is_default_binary = objective.task == "binary" and objective.is_default
    if model.is_multiclass or (is_default_binary and model.core_model.output_count == 1):
        return ("classifier",)
    return ("classifier", "regressor")
