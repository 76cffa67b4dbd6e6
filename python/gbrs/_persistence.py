"""Converts a booster's state to and from a model file or a pickle."""

from typing import Any

from gbrs._messages import warn
from gbrs.model.fitted_model import FittedModel
from gbrs.params import MACHINE_PARAM, UserParams
from gbrs.serialization.files import ModelSource, read_model_source
from gbrs.serialization.load import parse_booster
from gbrs.serialization.save import FileFormat, SavedBooster, serialize_booster
from gbrs.training.state import BoosterState


def serialize_state(state: BoosterState, file_format: FileFormat) -> bytes:
    """Return the content of the model file of `state`."""
    saved = SavedBooster(state.get_or_init_model(), state.params, state.attributes)
    return serialize_booster(saved, file_format)


def load_state(source: ModelSource, previous_state: BoosterState) -> BoosterState:
    """Load the state that replaces `previous_state`, as `Booster.load_model` describes."""
    state = _parse_state(read_model_source(source))
    overrides = previous_state.params.values
    if previous_state.has_model:
        overrides = {name: value for name, value in overrides.items() if name == MACHINE_PARAM}
    if overrides:
        state.update_params(overrides)
    _warn_if_best_iteration_ignored(state.get_or_init_model())
    return state


def pickle_state(state: BoosterState) -> dict[str, Any]:
    """Return the entries of a booster's pickle that hold its model, parameters and attributes."""
    if state.has_model:
        return {"model": serialize_state(state, "ubj")}
    return {"params": state.params.values, "attributes": state.attributes}


def unpickle_state(pickled: dict[str, Any]) -> BoosterState:
    """Return the state from a pickle that contains the entries of `pickle_state`."""
    if "model" in pickled:
        return _parse_state(pickled["model"])
    params = UserParams().with_updates(pickled["params"])
    return BoosterState(params, attributes=pickled["attributes"])


def _parse_state(content: bytes) -> BoosterState:
    saved = parse_booster(content)
    return BoosterState(saved.params, saved.model, saved.attributes)


def _warn_if_best_iteration_ignored(model: FittedModel) -> None:
    if model.imported is None:
        return
    best_iteration = model.imported.ignored_best_iteration
    round_count = model.core_model.round_count
    if best_iteration not in (None, str(round_count - 1)):
        warn(
            f"the model's best_iteration is {best_iteration}, but as in XGBoost, a Booster "
            f"predicts with all {round_count} rounds. To stop there, use "
            "booster[: booster.best_iteration + 1]."
        )
