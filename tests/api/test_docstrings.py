"""Tests that `help` and editors can describe the public API."""

import dataclasses
import functools
import inspect
import pydoc
import re
from pathlib import Path

import jedi
import pytest

import gbrs
import gbrs.dask
import gbrs.explain
import gbrs.plotting
import gbrs.sklearn
from gbrs import _core

PUBLIC_MODULES = [gbrs, gbrs.callback, gbrs.dask, gbrs.explain, gbrs.plotting, gbrs.sklearn]
# `gbrs.dask` imports its estimators lazily, so they are not in its `__all__`.
DASK_ESTIMATORS = {
    f"gbrs.dask.{name}": getattr(gbrs.dask, name)
    for name in ("DaskGBRSClassifier", "DaskGBRSRanker", "DaskGBRSRegressor")
}
ESTIMATORS = {
    f"gbrs.{name}": getattr(gbrs, name) for name in gbrs.sklearn.__all__
} | DASK_ESTIMATORS

NUMPYDOC_SECTIONS = {
    "Attributes",
    "Examples",
    "Notes",
    "Other Parameters",
    "Parameters",
    "Raises",
    "References",
    "Returns",
    "See Also",
    "Warns",
    "Yields",
}


def iter_public_members(cls):
    """Yield the function of each method and property that `cls` defines or inherits from gbrs."""
    for name, member in inspect.getmembers_static(cls):
        match member:
            case property(fget=function) | functools.cached_property(func=function):
                pass
            case classmethod(__func__=function) | staticmethod(__func__=function):
                pass
            case _:
                function = member
        is_gbrs_function = inspect.isfunction(function) and function.__module__.startswith("gbrs")
        if is_gbrs_function and not name.startswith("_"):
            yield function


def collect_public_api():
    """Return each public class, function, method and property getter once."""
    exports = [getattr(module, name) for module in PUBLIC_MODULES for name in module.__all__]
    classes = [*filter(inspect.isclass, exports), *DASK_ESTIMATORS.values()]
    members = [member for cls in classes for member in iter_public_members(cls)]
    return list(dict.fromkeys([*filter(inspect.isfunction, exports), *classes, *members]))


def get_argument_names(api_object):
    if inspect.isclass(api_object):
        # Such a class has a built-in constructor, for example that of an exception.
        if inspect.ismethoddescriptor(api_object.__init__):
            return set()
        return set(inspect.signature(api_object).parameters)
    return set(inspect.signature(api_object).parameters) - {"self", "cls"}


def parse_sections(docstring):
    """Return the text of each numpydoc section, by title."""
    _, *titles_and_texts = re.split(r"^(.+)\n-{3,}\n", docstring, flags=re.MULTILINE)
    return dict(zip(titles_and_texts[::2], titles_and_texts[1::2], strict=True))


def find_described_names(section_text):
    """Return the names of the entries, such as `a, b : int`, that have an indented description."""
    headers = re.findall(r"^([\w*, ]+?)(?: : .+)?\n {4}\S", section_text, re.MULTILINE)
    return {
        name.lstrip("*") for header in headers if header[0] != " " for name in header.split(", ")
    }


@pytest.mark.parametrize(
    "api_object",
    collect_public_api(),
    ids=lambda api_object: f"{api_object.__module__}.{api_object.__qualname__}",
)
def test_docstring_has_summary_and_describes_each_argument(api_object):
    # An overriding method may inherit its docstring, but a class needs its own.
    docstring = api_object.__doc__ if inspect.isclass(api_object) else inspect.getdoc(api_object)
    assert docstring
    summary, _, _ = docstring.partition("\n")
    assert summary.endswith(".")
    assert not re.search(r"^\{\w+\}$", docstring, re.MULTILINE), "a placeholder was not expanded"

    sections = parse_sections(docstring)
    assert sections.keys() <= NUMPYDOC_SECTIONS
    argument_section = "Attributes" if dataclasses.is_dataclass(api_object) else "Parameters"
    described_names = find_described_names(sections.get(argument_section, ""))
    # A callback's methods refer to the base class, which describes their arguments once.
    if f"See `TrainingCallback.{api_object.__name__}`" in docstring:
        base_method = getattr(gbrs.callback.TrainingCallback, api_object.__name__)
        described_names |= find_described_names(parse_sections(base_method.__doc__)["Parameters"])
    assert get_argument_names(api_object) <= described_names


def find_params_described_by_help(cls):
    """Return the names that `help(cls)` describes in the class docstring, before the methods."""
    help_text = pydoc.render_doc(cls, renderer=pydoc.plaintext)
    class_text, _, _ = help_text.partition(" defined here:")
    sections = parse_sections(re.sub(r"^ \|( {2}|$)", "", class_text, flags=re.MULTILINE))
    return find_described_names(sections["Parameters"] + sections.get("Other Parameters", ""))


def test_booster_help_describes_each_param():
    assert _core.PARAMS.keys() <= find_params_described_by_help(gbrs.Booster)


@pytest.mark.parametrize("estimator_name", ESTIMATORS)
def test_estimator_help_describes_each_param(estimator_name):
    estimator_class = ESTIMATORS[estimator_name]
    assert estimator_class().get_params().keys() <= find_params_described_by_help(estimator_class)


@pytest.fixture(scope="module")
def jedi_project(tmp_path_factory):
    """A project that resolves `gbrs` to the package under test, with a temporary parser cache."""
    directory = tmp_path_factory.mktemp("jedi")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(jedi.settings, "cache_directory", str(directory))
        yield jedi.Project(directory, added_sys_path=[Path(gbrs.__file__).parents[1]])


@pytest.mark.parametrize("estimator_name", ESTIMATORS)
def test_jedi_completes_estimator_keywords(estimator_name, jedi_project):
    script = jedi.Script(
        f"import gbrs, gbrs.dask\n{estimator_name}(",
        project=jedi_project,
        environment=jedi.InterpreterEnvironment(),
    )
    completions = {completion.name for completion in script.complete()}
    expected = {f"{name}=" for name in ESTIMATORS[estimator_name]().get_params()}
    assert expected <= completions
