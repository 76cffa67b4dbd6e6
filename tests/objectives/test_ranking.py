"""Tests query groups in ranking: input formats, weights, metrics and validation splits."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.metrics import ndcg_score, roc_auc_score
from sklearn.model_selection import GridSearchCV, GroupKFold

import gbrs
from support.data import load_frame, make_numeric_data
from support.losses import make_labels

X, SCORE = make_numeric_data(400, 4, class_count=0)
FRAME = pd.DataFrame(X, columns=[*"abcd"])
RELEVANCE = make_labels("rank:ndcg", SCORE, np.random.default_rng(0))
QUERY_SIZES = [1, 2, 17, 150, *[23] * 10]
QUERY_COUNT = len(QUERY_SIZES)
QUERY_WEIGHTS = np.linspace(0.5, 3, QUERY_COUNT)
QID = np.repeat(np.arange(QUERY_COUNT), QUERY_SIZES)
QUERY_MASKS = [query_id == QID for query_id in range(QUERY_COUNT)]
PARAMS = {"objective": "rank:ndcg", "n_estimators": 4, "max_depth": 3}


def fit_and_dump(X=X, y=RELEVANCE, **fit_args):
    return gbrs.Booster(PARAMS).fit(X, y, **fit_args).get_dump(with_stats=True)


def compute_metric(model, data, metric_name):
    model.set_param("eval_metric", metric_name)
    return float(model.eval(data).rpartition(":")[2])


def test_group_sizes_equal_query_ids_of_any_type_and_order():
    expected = fit_and_dump(group=QUERY_SIZES)
    string_ids = [f"q{-query_id}" for query_id in QID]
    assert fit_and_dump(qid=string_ids) == fit_and_dump(qid=QID + 2**60) == expected

    # Interleaving preserves the row order within each query, which breaks ties in the scores.
    index_in_query = np.arange(400) - np.searchsorted(QID, QID)
    order = np.argsort(index_in_query, kind="stable")
    assert fit_and_dump(X[order], RELEVANCE[order], qid=QID[order]) == expected


def test_sample_weight_is_per_query_or_repeated_per_row():
    expected = fit_and_dump(qid=QID, sample_weight=QUERY_WEIGHTS)
    actual = fit_and_dump(qid=QID, sample_weight=QUERY_WEIGHTS[QID])
    assert actual == expected != fit_and_dump(qid=QID)


@pytest.mark.parametrize(
    ("fit_args", "message"),
    [
        ({}, "needs qid or group"),
        ({"qid": QID, "group": QUERY_SIZES}, "Pass only one"),
        ({"group": QUERY_SIZES[1:]}, "sum to 399, but X has 400"),
        ({"group": [400, 0]}, r"group\[1\] is 0"),
        ({"group": [399.5, 0.5]}, r"group\[0\] is 399.5"),
        ({"qid": QID[1:]}, "qid has 399 rows"),
        ({"qid": np.where(QID == 1, np.nan, QID)}, "missing value in row 1"),
        ({"qid": QID, "sample_weight": np.arange(400)}, "within one query"),
        ({"qid": QID, "sample_weight": [1, 2]}, "each of the 14 queries"),
        ({"qid": -QID, "sample_weight": QUERY_WEIGHTS}, "not sorted"),
        ({"qid": QID, "eval_set": [(X[:9], RELEVANCE[:9])]}, "validation_0.*needs qid or group"),
        ({"qid": QID, "eval_set": [(X, RELEVANCE)], "eval_qid": [QID, QID]}, "eval_qid has 2"),
    ],
)
def test_fit_rejects_invalid_query_arguments(fit_args, message):
    with pytest.raises(ValueError, match=message):
        fit_and_dump(**fit_args)


def test_dmatrix_preserves_query_groups():
    data = gbrs.DMatrix(X, RELEVANCE)
    assert data.get_group().size == 0
    data.set_group(QUERY_SIZES)
    data.set_weight(QUERY_WEIGHTS)
    assert data.get_group().tolist() == QUERY_SIZES

    subset = data.slice(np.isin(QID, [1, 3]))
    assert subset.get_uint_info("group_ptr").tolist() == [0, 2, 152]
    np.testing.assert_allclose(subset.get_weight(), QUERY_WEIGHTS[[1, 3]])
    with pytest.raises(ValueError, match="not adjacent"):
        data.slice([1, 3, 2]).get_group()


def test_ranking_metrics_are_weighted_means_over_queries():
    model = gbrs.Booster(PARAMS).fit(X, RELEVANCE, qid=QID)
    noise = np.random.default_rng(0).normal(0, 0.1, 400)
    is_relevant = (RELEVANCE > 1) & (QID != 5)
    data = gbrs.DMatrix(X, is_relevant, qid=QID, weight=QUERY_WEIGHTS, base_margin=noise)
    scores = model.predict(data)

    has_both_labels = np.array([0 < is_relevant[mask].mean() < 1 for mask in QUERY_MASKS])
    masks = [QUERY_MASKS[query_id] for query_id in np.flatnonzero(has_both_labels)]
    auc_by_query = [roc_auc_score(is_relevant[mask], scores[mask]) for mask in masks]
    expected_auc = np.average(auc_by_query, weights=QUERY_WEIGHTS[has_both_labels])
    assert compute_metric(model, data, "auc") == pytest.approx(expected_auc)

    # A query with no relevant row scores 0 under "ndcg@5-", and 1 under "ndcg@5".
    ndcg_by_query = np.array([float(is_relevant[mask].any()) for mask in QUERY_MASKS])
    empty_fraction = np.average(ndcg_by_query == 0, weights=QUERY_WEIGHTS)
    ndcg_by_query[has_both_labels] = [
        ndcg_score([is_relevant[mask]], [scores[mask]], k=5) for mask in masks
    ]
    expected_ndcg = np.average(ndcg_by_query, weights=QUERY_WEIGHTS)
    assert compute_metric(model, data, "ndcg@5-") == pytest.approx(expected_ndcg)
    assert compute_metric(model, data, "ndcg@5") == pytest.approx(expected_ndcg + empty_fraction)


def test_folds_and_holdout_do_not_split_queries():
    data = gbrs.DMatrix(X, RELEVANCE, qid=QID, weight=QUERY_WEIGHTS)
    for folds in (None, GroupKFold(3)):
        for train_rows, test_rows in gbrs.cv(PARAMS, data, folds=folds, details=True).folds:
            assert not set(QID[train_rows]) & set(QID[test_rows])
    for options in ({"folds": [(np.arange(100), np.arange(100, 400))]}, {"groups": np.arange(400)}):
        with pytest.raises(ValueError, match="in both training and test"):
            gbrs.cv(PARAMS, data, **options)

    model = gbrs.Booster(PARAMS).fit(data, early_stopping_rounds=2, validation_fraction=0.3)
    holdout_fractions = np.bincount(QID, model.explain(data).rows.weight == 0) / QUERY_SIZES
    assert sorted(holdout_fractions) == [0] * 10 + [1] * 4


@pytest.mark.parametrize("make_table", [pd.DataFrame, pl.DataFrame, pa.table])
def test_ranker_reads_qid_column(make_table):
    table = make_table({name: FRAME[name].to_numpy() for name in FRAME} | {"qid": QID})
    model = gbrs.GBRSRanker(**PARAMS).fit(table, RELEVANCE, eval_set=[(table, RELEVANCE)])
    expected = gbrs.XGBRanker(**PARAMS).fit(
        FRAME, RELEVANCE, group=QUERY_SIZES, eval_set=[(FRAME, RELEVANCE)], eval_group=[QUERY_SIZES]
    )
    assert model.feature_names_in_.tolist() == [*"abcd"]
    np.testing.assert_array_equal(model.predict(table), expected.predict(FRAME))
    assert model.evals_result() == expected.evals_result()
    assert model.score(table, RELEVANCE) == model.evals_result()["validation_0"]["ndcg@32"][-1]
    assert "rank:ndcg" in str(model.explain(table, RELEVANCE, 1))

    model.fit(table, RELEVANCE, eval_set=[(table, RELEVANCE, QUERY_WEIGHTS), (table, RELEVANCE)])
    assert model.evals_result()["validation_0"] != model.evals_result()["validation_1"]
    with pytest.raises(ValueError, match='has a column "qid"'):
        model.fit(table, RELEVANCE, qid=QID)


def test_ranker_supports_grid_search_and_sklearn_metric():
    frame = FRAME.assign(qid=QID)
    search = GridSearchCV(gbrs.GBRSRanker(n_estimators=5), {"eta": [0, 0.3]}, cv=GroupKFold(2))
    assert search.fit(frame, RELEVANCE, groups=QID).best_params_ == {"eta": 0.3}

    model = gbrs.GBRSRanker(**PARAMS, eval_metric=ndcg_score).fit(frame, RELEVANCE)
    scores = model.predict(frame)
    # `ndcg_score` is undefined for query 0, which has one row.
    ndcg_by_query = [ndcg_score([RELEVANCE[mask]], [scores[mask]]) for mask in QUERY_MASKS[1:]]
    assert model.score(frame, RELEVANCE) == pytest.approx(np.mean(ndcg_by_query))
    with pytest.raises(ValueError, match="not a ranking objective"):
        gbrs.GBRSRanker(objective="reg:gamma").fit(frame, RELEVANCE)


def test_ranker_improves_ndcg_on_shuffled_real_data():
    frame, y = load_frame("ranking")
    holdout_mask = (frame["qid"] % 4 == 0).to_numpy()
    X_test = frame[holdout_mask]
    y_test = y[holdout_mask]
    model = gbrs.GBRSRanker(n_estimators=30, learning_rate=0.1, eval_metric="ndcg@10")
    model.fit(frame[~holdout_mask], y[~holdout_mask])
    empty_model = model.get_booster()[:0]
    test_data = gbrs.DMatrix(X_test, y_test, qid=X_test["qid"])
    assert model.score(X_test, y_test) > compute_metric(empty_model, test_data, "ndcg@10") + 0.1


@pytest.mark.parametrize("objective", ["binary:logistic", "rank:ndcg"])
def test_fit_rejects_eval_set_without_qid(objective):
    X, y = make_numeric_data(200)
    model = gbrs.Booster(objective=objective, eval_metric="ndcg@5")
    with pytest.raises(ValueError, match="pass eval_qid"):
        model.fit(X, y, qid=np.arange(200) // 10, eval_set=[(X, y)])
