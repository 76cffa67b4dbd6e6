"""Tests that the preset's target encoding leaks no labels and gives a standard model."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xgboost
from sklearn.metrics import log_loss, ndcg_score

import gbrs
from gbrs.preset import target_encoding, tuning
from support.data import as_categorical, make_numeric_data
from support.models import assert_bitwise_equal
from support.preset import (
    AUTO_MODEL,
    SQUARED_ERROR,
    X_TEST,
    X_TRAIN,
    Y_TEST,
    Y_TRAIN,
    dump_trees,
    make_auto_booster,
    make_shop_data,
)

# The continuous scores from which `Y_TRAIN` and `Y_TEST` are derived.
_, TRAIN_SCORES = make_shop_data(class_count=0)
_, TEST_SCORES = make_shop_data(4000, seed=1, class_count=0)
POSITIVE_TARGETS = np.exp(TRAIN_SCORES / 2)
# A model that ignores "shop" has a correlation of at most 0.62 with `TEST_SCORES`.
MIN_CORRELATION = 0.68

ignore_unknown_category_warning = pytest.mark.filterwarnings("ignore:.*not fitted on")
ignore_no_split_warning = pytest.mark.filterwarnings("ignore:no tree has a split")
ignore_high_cardinality_warning = pytest.mark.filterwarnings(
    "ignore:.*categories in .* will overfit"
)


def format_ids(ids):
    return [f"no. {id_}" for id_ in ids]


class EncodingRecorder(gbrs.callback.TrainingCallback):
    """Records a fit's target encoder, and its model before the splits are rewritten."""

    def after_training(self, model):
        self.target_encoder = model.internal_state.session.target_encoder
        self.encoded_model = model.internal_state.session.trainer.get_model()
        return model


@ignore_unknown_category_warning
@ignore_no_split_warning
@ignore_high_cardinality_warning
@pytest.mark.parametrize("column_type", ["unique ids", "repeated ids", "30 categories", "numbers"])
@pytest.mark.parametrize("train_count", [1000, 6000])
@pytest.mark.parametrize("seed", range(3))
def test_noise_feature_predicts_base_rate(column_type, train_count, seed):
    rng = np.random.default_rng(seed)
    test_count = 20_000
    row_count = train_count + test_count
    columns = {
        "unique ids": pd.Categorical(np.arange(row_count)),
        "repeated ids": pd.Categorical(rng.integers(0, train_count // 4, row_count)),
        "30 categories": pd.Categorical(rng.integers(0, 30, row_count)),
        "numbers": rng.normal(size=row_count),
    }
    X = pd.DataFrame({"column": columns[column_type]})
    y = rng.random(row_count) < 0.3
    y_train, y_test = np.split(y, [train_count])

    model = make_auto_booster().fit(X[:train_count], y_train)
    baseline_loss = log_loss(y_test, np.full(test_count, y_train.mean()))
    assert log_loss(y_test, model.predict(X[train_count:])) < 1.005 * baseline_loss


@ignore_high_cardinality_warning
def test_trees_do_not_split_on_unique_ids():
    X = X_TRAIN.assign(id=format_ids(np.arange(len(X_TRAIN))))
    model = make_auto_booster().fit(X, Y_TRAIN)
    assert model.encoded_features_ == ["shop", "id"]
    assert model.get_score().keys() == {"size", "shop", "day"}


def test_label_affects_only_encodings_of_other_folds():
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 20, 300)
    y = rng.normal(size=300)
    fold_ids = np.arange(300) % 8
    is_other_fold = fold_ids != 0
    is_same_category = codes == codes[0]

    def encode_out_of_fold(labels):
        gradients = np.c_[labels.mean() - labels, np.ones(300)]
        return target_encoding.compute_target_means(codes, 20, fold_ids, gradients).by_row

    perturbed_labels = y + 100 * (np.arange(300) == 0)
    changes = abs(encode_out_of_fold(perturbed_labels) - encode_out_of_fold(y))
    assert changes[~is_other_fold].max() < 1e-12
    assert changes[is_other_fold & is_same_category].min() > 1

    residuals = y[is_other_fold & is_same_category] - y[is_other_fold].mean()
    prior_row_count = 10
    expected = residuals.sum() / (len(residuals) + prior_row_count)
    assert encode_out_of_fold(y)[0] == pytest.approx(expected)


def test_groups_prevent_leakage_within_group():
    rng = np.random.default_rng(0)
    person_ids = np.arange(1200) // 6
    X = pd.DataFrame({"name": format_ids(person_ids), "height": rng.normal(size=200)[person_ids]})
    y = rng.normal(size=200)[person_ids]
    grouped = make_auto_booster(SQUARED_ERROR).fit(X, y, groups=person_ids)
    ungrouped = make_auto_booster(SQUARED_ERROR).fit(X, y, groups=None)
    assert ungrouped.predict(X).std() > 0.9 * y.std()
    assert grouped.predict(X).std() < 0.2 * y.std()
    assert "name" not in grouped.get_score()


def test_encoding_depends_on_relative_weights_only():
    X = pd.concat([X_TRAIN, X_TRAIN])
    y = np.r_[Y_TRAIN, 1 - Y_TRAIN]
    group_ids = np.tile(np.arange(len(Y_TRAIN)), 2)
    reference_loss = log_loss(Y_TEST, AUTO_MODEL.predict(X_TEST))
    for scale in (1e-3, 1, 1e4):
        weights = scale * np.repeat([1, 0.01], len(Y_TRAIN))
        model = make_auto_booster().fit(X, y, sample_weight=weights, groups=group_ids)
        assert log_loss(Y_TEST, model.predict(X_TEST)) < 1.05 * reference_loss


@pytest.mark.parametrize(
    ("objective", "class_count"),
    [("reg:squarederror", 0), ("binary:logistic", 2), ("multi:softprob", 3)],
)
@pytest.mark.parametrize("tree_method", ["hist", "exact"])
def test_rewritten_model_matches_model_on_encoded_features(objective, class_count, tree_method):
    X, y = make_shop_data(class_count=class_count)
    recorder = EncodingRecorder()
    model = make_auto_booster(objective=objective, tree_method=tree_method, learning_rate=0.1)
    model.fit(X, y, callbacks=[recorder])

    matrix = recorder.target_encoder.transform(
        model.internal_state.get_model().encoder.transform(X_TEST)
    )
    expected = recorder.encoded_model.predict(matrix.values, matrix.missing, "margin")
    assert_bitwise_equal(model.predict(X_TEST, output_margin=True), expected)
    shop_splits = model.trees_to_dataframe().query("Feature == 'shop'")
    assert len(shop_splits) > 20
    assert shop_splits["Split"].isna().all()


@pytest.mark.parametrize("shop_count", [30, 100])
def test_feature_with_only_interaction_effect_is_not_encoded(shop_count):
    rng = np.random.default_rng(0)
    shop_ids = rng.integers(shop_count, size=8000)
    prices = rng.normal(size=8000)
    buyers = pd.Categorical(format_ids(rng.integers(1500, size=8000)))
    X = pd.DataFrame({"shop": format_ids(shop_ids), "price": prices, "buyer": buyers})
    y = prices * np.where(shop_ids % 2, 1, -1) + 0.3 * rng.normal(size=8000)

    model = make_auto_booster(SQUARED_ERROR).fit(X[:5000], y[:5000])
    assert model.encoded_features_ == ["buyer"]
    test_mask = X["buyer"].isin(X["buyer"][:5000]) & (X.index >= 5000)
    assert np.mean((model.predict(X[test_mask]) - y[test_mask]) ** 2) < 0.15


def test_preset_separates_more_classes_than_encoded_outputs():
    y = np.random.default_rng(0).integers(30, size=1500)
    X = pd.DataFrame({"product": format_ids(y)})
    assert gbrs.GBRSClassifier(preset="auto").fit(X, y).score(X, y) == 1


def test_equally_frequent_categories_are_retained_up_to_limit(monkeypatch):
    monkeypatch.setattr(target_encoding, "_MAX_CATEGORY_COUNT", 500)
    rng = np.random.default_rng(0)
    shop_ids = np.tile(np.arange(520), 4)
    effects = rng.normal(size=520)[shop_ids]
    X = pd.DataFrame({"shop": pd.Categorical(shop_ids)})
    y = effects + 0.3 * rng.normal(size=len(shop_ids))
    model = make_auto_booster(SQUARED_ERROR).fit(X, y)
    assert np.mean((model.predict(X) - effects) ** 2) < 0.2


@ignore_no_split_warning
@ignore_high_cardinality_warning
def test_merging_rare_categories_does_not_leak_label_order(monkeypatch):
    monkeypatch.setattr(target_encoding, "_MAX_CATEGORY_COUNT", 500)
    X = pd.DataFrame({"id": pd.Categorical(np.arange(1000))})
    y = np.arange(1000) >= 500
    assert abs(make_auto_booster().fit(X, y).predict(X) - 0.5).max() < 0.05


def test_rarest_categories_are_merged_above_limit(monkeypatch):
    monkeypatch.setattr(target_encoding, "_MAX_CATEGORY_COUNT", 20)
    # Native splits would otherwise win the pilot trial against so few encoded categories.
    monkeypatch.setattr(tuning, "_MIN_ROWS_PER_CATEGORY", len(X_TRAIN))
    model = make_auto_booster().fit(X_TRAIN, Y_TRAIN)
    shop_counts = X_TRAIN["shop"].value_counts()
    rare_shops = shop_counts.index[shop_counts < shop_counts.iloc[19]]
    predictions = model.predict(pd.DataFrame({"size": 0.0, "shop": rare_shops, "day": "a"}))
    assert len(set(predictions)) == 1
    assert "shop" in model.get_score()


@pytest.mark.parametrize("file_format", ["json", "ubj", "pickle"])
def test_round_trip_preserves_encoded_model(file_format, tmp_path):
    if file_format == "pickle":
        loaded = pickle.loads(pickle.dumps(AUTO_MODEL))
    else:
        path = tmp_path / f"model.{file_format}"
        AUTO_MODEL.save_model(path)
        loaded = gbrs.Booster(model_file=path)
    assert_bitwise_equal(loaded.predict(X_TEST), AUTO_MODEL.predict(X_TEST))
    assert loaded.chosen_params_ == AUTO_MODEL.chosen_params_
    assert loaded.encoded_features_ == ["shop"]
    assert dump_trees(loaded.fit(X_TRAIN, Y_TRAIN)) == dump_trees(AUTO_MODEL)


def test_xgboost_loads_encoded_model():
    xgboost_model = xgboost.Booster(model_file=AUTO_MODEL.save_raw())
    data = xgboost.DMatrix(as_categorical(X_TEST), enable_categorical=True)
    np.testing.assert_allclose(xgboost_model.predict(data), AUTO_MODEL.predict(X_TEST), atol=1e-6)
    np.testing.assert_allclose(
        xgboost_model.predict(data.slice(np.arange(50)), pred_contribs=True),
        AUTO_MODEL.predict(X_TEST[:50], pred_contribs=True),
        atol=1e-4,
    )


def test_encoded_model_predicts_and_explains_with_original_features():
    row = X_TEST.dropna().iloc[0].to_dict()
    assert AUTO_MODEL.predict(row) == AUTO_MODEL.predict(X_TEST.dropna()[:1])
    missing_shop_prediction = AUTO_MODEL.predict(row | {"shop": None})
    with pytest.warns(UserWarning, match="not fitted on"):
        assert AUTO_MODEL.predict(row | {"shop": "new"}) == missing_shop_prediction

    contributions = AUTO_MODEL.predict(X_TEST, pred_contribs=True)
    assert contributions.shape == (len(X_TEST), 4)
    np.testing.assert_allclose(
        contributions.sum(axis=1), AUTO_MODEL.predict(X_TEST, output_margin=True), atol=1e-4
    )
    assert "shop" in str(AUTO_MODEL.explain_prediction(row))


@pytest.mark.parametrize(
    ("params", "y"),
    [
        (SQUARED_ERROR, 1e9 + TRAIN_SCORES / 1000),
        (SQUARED_ERROR, np.c_[TRAIN_SCORES, -TRAIN_SCORES]),
        (
            SQUARED_ERROR | {"multi_strategy": "multi_output_tree"},
            np.c_[TRAIN_SCORES, -TRAIN_SCORES],
        ),
        (SQUARED_ERROR | {"split_criterion": "squared_error"}, TRAIN_SCORES),
        (SQUARED_ERROR | {"grow_policy": "lossguide", "max_leaves": 5}, TRAIN_SCORES),
        ({"objective": "reg:absoluteerror"}, TRAIN_SCORES),
        ({"objective": "reg:pseudohubererror"}, TRAIN_SCORES),
        ({"objective": "reg:quantileerror", "quantile_alpha": [0.3, 0.7]}, TRAIN_SCORES),
        ({"objective": "reg:squaredlogerror"}, 1000 * POSITIVE_TARGETS),
        ({"objective": "count:poisson"}, POSITIVE_TARGETS.round()),
        ({"objective": "reg:gamma"}, POSITIVE_TARGETS),
        ({"objective": "reg:tweedie"}, POSITIVE_TARGETS),
        ({"objective": "binary:logitraw"}, Y_TRAIN),
        ({"objective": "survival:cox"}, 1 / POSITIVE_TARGETS),
        ({"objective": "survival:aft"}, np.c_[POSITIVE_TARGETS, POSITIVE_TARGETS]),
    ],
)
def test_encoding_learns_category_effects_for_each_objective(params, y):
    model = make_auto_booster(params).fit(X_TRAIN, y)
    margins = model.predict(X_TEST, output_margin=True).reshape(len(X_TEST), -1)
    assert np.corrcoef(margins[:, 0], TEST_SCORES)[0, 1] > MIN_CORRELATION


def test_encoding_excludes_base_margins():
    base_margins = X_TRAIN["shop"].str.len().fillna(0).to_numpy() * 3
    model = make_auto_booster(SQUARED_ERROR)
    model.fit(X_TRAIN, TRAIN_SCORES + base_margins, base_margin=base_margins)
    predictions = model.predict(X_TEST, base_margin=np.zeros(4000))
    assert np.corrcoef(predictions, TEST_SCORES)[0, 1] > MIN_CORRELATION


def test_encoding_does_not_leak_within_query():
    query_ids = np.arange(len(X_TRAIN)) // 10
    X = X_TRAIN.assign(query=format_ids(query_ids))
    relevance = np.digitize(TRAIN_SCORES, [0, 1, 2])
    model = gbrs.GBRSRanker(preset="auto").fit(X, relevance, qid=query_ids)
    assert model.get_booster().get_score().keys() == {"size", "shop", "day"}

    def compute_test_ndcg(scores):
        test_relevance = np.digitize(TEST_SCORES, [0, 1, 2])
        return ndcg_score(test_relevance.reshape(-1, 10), scores.reshape(-1, 10))

    baseline_ndcg = compute_test_ndcg(X_TEST["size"].to_numpy())
    assert compute_test_ndcg(model.predict(X_TEST.assign(query=None))) > 0.03 + baseline_ndcg


def test_encoded_columns_inherit_feature_constraints():
    model = make_auto_booster(
        interaction_constraints=[["shop", "day"]], monotone_constraints={"size": 1}
    ).fit(X_TRAIN, Y_TRAIN)
    interactions = abs(model.predict(X_TEST[:50], pred_interactions=True)).max(axis=0)
    assert interactions[0, 1] < 1e-5 < interactions[1, 2]
    X_increasing = pd.DataFrame({"size": np.linspace(-3, 3, 99), "shop": "shop 1", "day": "a"})
    assert (np.diff(model.predict(X_increasing)) >= 0).all()

    model = make_auto_booster(feature_weights={"shop": 0}).fit(X_TRAIN, Y_TRAIN)
    assert "shop" not in model.get_score()


def test_sparse_input_is_not_encoded():
    X, y = make_numeric_data(600)
    X[:, 2] = np.arange(600) % 40
    feature_types = ["q", "q", "c", "q", "q"]
    model = make_auto_booster(feature_types=feature_types).fit(scipy.sparse.csr_matrix(X), y)
    assert model.encoded_features_ == []
    # An explicit `max_cat_threshold` disables the encoding of dense input.
    expected = make_auto_booster(feature_types=feature_types, max_cat_threshold=64).fit(X, y)
    assert dump_trees(model) == dump_trees(expected)
