"""Tests that the manual matches the code, and runs the documentation's examples."""

import ast
import doctest
import importlib
import pkgutil
import re
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import gbrs
from gbrs import _core
from support.data import make_numeric_data

REPOSITORY_ROOT = Path(__file__).parents[1]


class DocumentedParam(NamedTuple):
    """A table row of docs/parameters.md. `alias` is empty if there is none."""

    name: str
    alias: str
    default: str


def read_documented_params():
    page = (REPOSITORY_ROOT / "docs/parameters.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| `(\w+)`(?: \(`(\w+)`\))? \| (.+?) \|", page, re.MULTILINE)
    return [DocumentedParam(*row) for row in rows]


DOCUMENTED_PARAMS = read_documented_params()
# A default in backticks is a Python literal. The others are descriptions.
LITERAL_DEFAULTS = {
    param.name: ast.literal_eval(param.default.strip("`"))
    for param in DOCUMENTED_PARAMS
    if param.default.startswith("`")
}

X, _ = make_numeric_data(400)
POSITIVE_TARGETS = np.exp(np.nan_to_num(X[:, 0]))
ORDINAL_LABELS = np.digitize(POSITIVE_TARGETS, [0.5, 1, 2])
# Together, these cases activate the parameters that apply only to some objectives or boosters.
TRAINING_CASES = [
    ({"objective": "reg:squarederror"}, POSITIVE_TARGETS),
    ({"objective": "reg:pseudohubererror"}, POSITIVE_TARGETS),
    ({"objective": "reg:tweedie", "subsample": 0.5}, POSITIVE_TARGETS),
    ({"objective": "survival:aft"}, np.column_stack([POSITIVE_TARGETS, 2 * POSITIVE_TARGETS])),
    ({"objective": "multi:softprob", "booster": "dart", "rate_drop": 0.1}, ORDINAL_LABELS),
    ({"objective": "rank:ndcg"}, ORDINAL_LABELS),
]


def test_manual_lists_each_param_once():
    assert sorted(param.name for param in DOCUMENTED_PARAMS) == sorted(_core.PARAMS)


def test_manual_aliases_match_parameter_table():
    name_by_alias = {param.alias: param.name for param in DOCUMENTED_PARAMS if param.alias}
    assert name_by_alias
    assert {alias: _core.get_canonical_name(alias) for alias in name_by_alias} == name_by_alias


@pytest.mark.parametrize("name", _core.PARAMS)
def test_manual_default_matches_parameter_table(name):
    param_info = _core.PARAMS[name]
    table_default = ast.literal_eval(param_info.default_doc)
    manual_default = LITERAL_DEFAULTS.get(name)
    if table_default is None and manual_default is not None:
        # A default that depends on another parameter is `None`, and is stated in the description.
        assert f"({manual_default} by default)" in param_info.description
    else:
        assert table_default == manual_default


@pytest.mark.parametrize(
    ("params", "y"), TRAINING_CASES, ids=[params["objective"] for params, _ in TRAINING_CASES]
)
def test_manual_defaults_reproduce_default_model(params, y):
    qid = np.arange(len(y)) // 50 if params["objective"] == "rank:ndcg" else None
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "lambdarank_num_pair_per_sample has no effect")
        model = gbrs.Booster(LITERAL_DEFAULTS | params).fit(X, y, qid=qid)
    assert model.get_dump() == gbrs.Booster(params).fit(X, y, qid=qid).get_dump()


def test_docstring_examples_pass():
    runner = doctest.DocTestRunner()
    for module_info in pkgutil.walk_packages(gbrs.__path__, prefix="gbrs."):
        for examples in doctest.DocTestFinder().find(importlib.import_module(module_info.name)):
            runner.run(examples)
    assert runner.tries > 0
    assert runner.failures == 0


def parse_examples(page_path):
    """Return the `pycon` blocks of a Markdown page as one doctest."""
    blocks = re.findall(r"```pycon\n(.*?)```", page_path.read_text("utf-8"), re.DOTALL)
    # A blank line is part of the expected output, unless a prompt follows it.
    source = re.sub(r"\n\n(?!>>>|$)", "\n<BLANKLINE>\n", "\n".join(blocks))
    return doctest.DocTestParser().get_doctest(source, {}, page_path.name, str(page_path), 0)


def test_manual_examples_pass():
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE)
    for page_path in [REPOSITORY_ROOT / "README.md", *(REPOSITORY_ROOT / "docs").glob("*.md")]:
        runner.run(parse_examples(page_path))
    assert runner.tries > 0
    assert runner.failures == 0
