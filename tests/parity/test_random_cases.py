"""Compares gbrs's trees with XGBoost's on seeded random data and parameters."""

import pytest

from support.cases import make_random_case
from support.parity import check_seeded_cases

CASE_COUNT = 400


def make_quantile_case(seed):
    case = make_random_case(seed, "hist", ["reg:squarederror"])
    quantile = [None, 0.05, 0.3, 0.5, 0.9][seed % 5]
    case.params["objective"] = "reg:quantileerror" if quantile else "reg:absoluteerror"
    case.params["quantile_alpha"] = quantile
    if seed % 3 == 0:
        return case._replace(y=case.y.round(1))
    return case


CASE_FACTORIES = {
    "exact": lambda seed: make_random_case(seed, "exact"),
    "hist": lambda seed: make_random_case(seed, "hist"),
    "quantile": make_quantile_case,
}


@pytest.mark.parametrize("family", CASE_FACTORIES)
def test_random_cases_match_xgboost(family, record_property):
    results = check_seeded_cases(CASE_FACTORIES[family], CASE_COUNT)
    seeds_with_ties = [seed for seed, result in enumerate(results) if result.tie_count]
    record_property("trees", sum(result.tree_count for result in results))
    record_property("identical dumps", sum(result.identical_dump_count for result in results))
    record_property("cases with a tied split", len(seeds_with_ties))
    assert len(seeds_with_ties) < 0.01 * CASE_COUNT, f"seeds with ties: {seeds_with_ties}"
