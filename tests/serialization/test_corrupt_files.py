"""Tests that loading a corrupt model file either raises `ValueError` or gives a usable model."""

import contextlib
import json
import pickle
import random
import warnings
from functools import reduce
from operator import getitem

import numpy as np
import pytest

import gbrs
from gbrs.serialization.metadata import FORMAT_VERSION
from support.data import make_numeric_data
from support.models import assert_bitwise_equal
from support.sample_models import SAMPLE_DIRECTORY, SAMPLE_FRAME

X, y = make_numeric_data(feature_count=3)
X[:, 2] = y * 3 + (X[:, 2] > 0) * 2
MODEL = gbrs.Booster(n_estimators=2, max_depth=2, feature_types=["q", "q", "c"])
MODEL.fit(X, (X[:, 0] > 0) ^ (X[:, 2] > 2) ^ (X[:, 0] > 0.5))

# Key paths in a file's "learner" object.
METADATA = ("attributes", "gbrs")
ENSEMBLE = ("gradient_booster", "model")
TREES = (*ENSEMBLE, "trees")
MODEL_PARAMS = ("learner_model_param",)


def parse_learner(content):
    """Return the "learner" object of a JSON file, with the nested metadata JSON parsed."""
    learner = json.loads(content)["learner"]
    learner["attributes"]["gbrs"] = json.loads(learner["attributes"]["gbrs"])
    return learner


def serialize_learner(learner):
    """Invert `parse_learner`. The metadata may have been deleted or replaced."""
    with contextlib.suppress(KeyError, TypeError):
        attributes = learner["attributes"] | {"gbrs": json.dumps(learner["attributes"]["gbrs"])}
        learner = learner | {"attributes": attributes}
    return json.dumps({"learner": learner}).encode()


def get_field(learner, key_path):
    return reduce(getitem, key_path, learner)


def replace_field(key_path, value):
    """Return the JSON file of `MODEL` with `value` at `key_path`."""
    learner = parse_learner(MODEL.save_raw("json"))
    get_field(learner, key_path[:-1])[key_path[-1]] = value
    return serialize_learner(learner)


# UBJSON for `{"k": [`.
UBJSON_ARRAY_PREFIX = b"{L" + (1).to_bytes(8) + b"k["
CORRUPT_FILES = [
    (b"", "is empty"),
    (MODEL.save_raw("json")[:-40], "is truncated"),
    (MODEL.save_raw("ubj")[:-40], "is truncated"),
    (MODEL.save_raw("ubj") * 2, "bytes follow the model"),
    (b"tree\nversion=v4", "not a model file"),
    (b'{"trees": []}', "not a model file"),
    (pickle.dumps(MODEL), "is a pickle"),
    (b'{"k":' + b"[" * 10**5, "recursion limit"),
    (UBJSON_ARRAY_PREFIX + b"[" * 10**5, "nesting depth exceeds the limit of 128"),
    (UBJSON_ARRAY_PREFIX + b"$d#L" + (2**62).to_bytes(8), "is truncated"),
    (UBJSON_ARRAY_PREFIX + b"#L" + (2**62).to_bytes(8), "is truncated"),
]
INVALID_FIELDS = [
    ((*METADATA, "format"), 99, f"has format 99.* up to {FORMAT_VERSION}"),
    ((*METADATA, "classes"), None, "expected 2 classes"),
    ((*METADATA, "classes", "dtype"), "<U100000000", "classes exceed the size limit"),
    ((*METADATA, "classes", "dtype"), "01", "cannot have the dtype"),
    ((*METADATA, "columns"), [], "categories are missing"),
    ((*METADATA, "columns", 0, "dtype"), "float32", "categories cannot have the dtype"),
    ((*METADATA, "columns", 0, "unseen"), [99], "unseen value is not a category"),
    ((*ENSEMBLE, "weight_drop"), [1.0] * 3, "weight_drop has more items than the 2 trees"),
    (("gradient_booster", "name"), "gbrs_only", "transforms do not match the trees"),
    ((*METADATA, "labels", "scale"), 2, "cannot have rescaled labels"),
    ((*ENSEMBLE, "tree_info", 1), 1, "tree_info .*for tree 1 that is invalid"),
    ((*ENSEMBLE, "iteration_indptr"), [0, 3], "iteration_indptr does not ascend from 0 to 2"),
    (("objective", "name"), "reg:new", 'objective "reg:new"'),
    ((*MODEL_PARAMS, "num_feature"), "4000000000", "expected 1 to 16777216"),
    ((*MODEL_PARAMS, "num_class"), "4000000000", "limit is 100000 outputs"),
    ((*MODEL_PARAMS, "base_score"), "NaN", "base_score is invalid for objective"),
    ((*TREES, 1, "id"), 0, "tree 1 has an id that differs from its index"),
    ((*TREES, 1, "tree_param", "num_nodes"), "2000000000", "tree 1.left_children has 7"),
    ((*TREES, 1, "tree_param", "size_leaf_vector"), "2000000000", "tree 1 has too few weights"),
    ((*TREES, 1, "left_children", 1), 0, "tree 1, node 1 has the children 0 and 4"),
    ((*TREES, 1, "right_children", 0), 5, "tree 1, node 0 has the children 1 and 5"),
    ((*TREES, 1, "split_indices", 2), 3, "tree 1, node 2 splits on feature 3"),
    ((*TREES, 1, "split_conditions", 6), np.inf, "tree 1, node 6 has the leaf value inf"),
    ((*TREES, 0, "categories", 0), 2**31, "tree 0, node . lists the invalid category"),
    ((*TREES, 0, "categories", 0), 9, "tree 0, node . lists the unknown category 9"),
    ((*TREES, 0, "split_type"), [0] * 7, "tree 0, node . has a threshold on a categorical"),
]
CORRUPT_FILES += [
    (replace_field(key_path, value), message) for key_path, value, message in INVALID_FIELDS
]


@pytest.mark.parametrize(
    ("content", "message"), CORRUPT_FILES, ids=[message for _, message in CORRUPT_FILES]
)
def test_load_model_rejects_corrupt_file_and_preserves_model(content, message):
    model = MODEL.copy()
    with pytest.raises(ValueError, match=message):
        model.load_model(content)
    assert_bitwise_equal(model.predict(X), MODEL.predict(X))


def test_load_model_rejects_node_with_two_parents():
    learner = parse_learner(MODEL.save_raw("json"))
    tree = get_field(learner, TREES)[0]
    tree["left_children"][2] = 3
    tree["right_children"][2] = 4
    with pytest.raises(ValueError, match="tree 0, node 2 shares a child"):
        gbrs.Booster(model_file=serialize_learner(learner))


def test_load_model_limits_memory_of_category_sets():
    split_count = 60_000
    node_count = 2 * split_count + 1
    category_count = 10**6
    leaf_children = [-1] * (split_count + 1)

    learner = parse_learner(MODEL.save_raw("json"))
    del learner["attributes"]["gbrs"]
    tree = get_field(learner, TREES)[0]
    for key in ("base_weights", "default_left", "loss_changes", "split_conditions", "sum_hessian"):
        tree[key] = [0] * node_count
    tree["tree_param"]["num_nodes"] = str(node_count)
    # The first split lists every category, so each other split needs `category_count` bits.
    tree |= {
        "left_children": [*range(1, node_count - 1, 2), *leaf_children],
        "right_children": [*range(2, node_count, 2), *leaf_children],
        "split_indices": [2] * node_count,
        "split_type": [1] * node_count,
        "categories": list(range(category_count)),
        "categories_nodes": list(range(split_count)),
        "categories_segments": [0] + [category_count] * (split_count - 1),
        "categories_sizes": [category_count] + [0] * (split_count - 1),
    }
    with pytest.raises(ValueError, match="limit is 256 times the size of its file"):
        gbrs.Booster(model_file=serialize_learner(learner))


def test_load_model_does_not_copy_params_for_each_phase():
    """A copy of the 300,000 values for each of the 50,000 phases would exhaust the memory."""
    document = json.loads(
        gbrs.train({}, make_numeric_data(missing_fraction=0.1), 1).save_raw("json")
    )
    attributes = document["learner"]["attributes"]
    metadata = json.loads(attributes["gbrs"])
    metadata["params"]["base_score"] = [1] * 300_000
    attributes["gbrs"] = json.dumps(metadata | {"phases": metadata["phases"] * 50_000})
    assert gbrs.Booster(model_file=json.dumps(document).encode()).num_boosted_rounds() == 1

    attributes["best_iteration"] = "77"
    with pytest.raises(ValueError, match="no round 77"):
        gbrs.Booster(model_file=json.dumps(document).encode())


FUZZ_VALUES = [
    *(-1, 0, 1, 2, 3, 7, 2**31 - 1, 2**63, 10**400, 0.5, np.nan, np.inf),
    *(None, True, [], {}, [[]]),
    *("", "0", "2", "-1", "c", "4294967295", "[1,2]", "codes", "dart", "multi:softmax", "O"),
]


def iter_fields(value):
    """Yield `(container, key)` for each element of a JSON value, recursively."""
    if isinstance(value, dict):
        keys = value.keys()
    elif isinstance(value, list):
        keys = range(len(value))
    else:
        return
    for key in keys:
        yield value, key
        yield from iter_fields(value[key])


def mutate_field(content, rng):
    learner = parse_learner(content)
    if rng.random() < 0.3:
        # Without gbrs's metadata, the file is imported as an XGBoost model.
        del learner["attributes"]["gbrs"]
        learner["gradient_booster"]["name"] = "gbtree"
    # A uniform choice over all fields would nearly always select a node, and rarely a parameter.
    sections = [
        learner,
        {"attributes": learner["attributes"]},
        get_field(learner, MODEL_PARAMS),
        learner["objective"],
    ]
    (section,) = rng.choices(sections, weights=[6, 4, 1, 1])
    container, key = rng.choice(list(iter_fields(section)))
    if rng.random() < 0.15:
        del container[key]
    else:
        container[key] = rng.choice(FUZZ_VALUES)
    return serialize_learner(learner)


def mutate_bytes(content, rng):
    content = bytearray(content)
    for _ in range(rng.randint(1, 3)):
        offset = rng.randrange(len(content))
        length = rng.choice([1, 1, 1, 0, 9])
        content[offset : offset + length] = rng.choice([rng.randbytes(1), b"0", b"\0", b"\xff"])
    return content


def try_load_model(content, features):
    """Return whether `content` loads, and exercise the model on `features` if it does.

    Loading may raise only `ValueError`. A Rust panic is a `BaseException`, so it fails the test.
    """
    try:
        model = gbrs.Booster(model_file=content)
    except ValueError:
        return False
    assert gbrs.Booster(model_file=model.save_raw()).get_dump() == model.get_dump()
    # The mutated schema may not match `features`, and the parameters may need too much memory.
    with contextlib.suppress(ValueError, TypeError, MemoryError):
        model.predict(features, pred_leaf=True)
        model.predict(features)
        model.predict(features, pred_contribs=True)
        labels = np.resize(getattr(model, "classes_", [0, 1]), len(features))
        model.eval((features, labels))
        model.set_param({"n_jobs": 1})
        model.update((features, labels))
    return True


@pytest.mark.parametrize(
    ("mutate", "raw_format"),
    [(mutate_field, "json"), (mutate_bytes, "json"), (mutate_bytes, "ubj")],
)
def test_fuzzed_file_is_rejected_or_usable(mutate, raw_format):
    sample_model = gbrs.Booster(model_file=SAMPLE_DIRECTORY / "format-1-classifier.json")
    corpus = [
        (MODEL.save_raw(raw_format), X[:20]),
        (sample_model.save_raw(raw_format), SAMPLE_FRAME),
    ]
    rng = random.Random(0)
    with warnings.catch_warnings(action="ignore"):
        load_results = {
            try_load_model(mutate(content, rng), features) for content, features in corpus * 500
        }
    assert load_results == {True, False}
