"""Inserts the descriptions of the core's parameter table into class docstrings."""

import textwrap
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cache
from typing import overload

from gbrs import _core

_PLACEHOLDER = "{training_params}"
# Without `break_on_hyphens`, wrapping is several times faster. It runs during `import gbrs`.
_WRAPPER = textwrap.TextWrapper(
    width=88, initial_indent="    ", subsequent_indent="    ", break_on_hyphens=False
)


@overload
def document_params[Class: type](cls: Class, /) -> Class: ...


@overload
def document_params[Class: type](
    *,
    names: Iterable[str] | None = None,
    defaults: Mapping[str, str] | None = None,
    exclude: Collection[str] = (),
) -> Callable[[Class], Class]: ...


def document_params[Class: type](
    cls: Class | None = None,
    /,
    *,
    names: Iterable[str] | None = None,
    defaults: Mapping[str, str] | None = None,
    exclude: Collection[str] = (),
) -> Class | Callable[[Class], Class]:
    """Replace the line `{training_params}` in a class docstring by numpydoc parameter entries.

    Use it as a decorator, with or without options.

    Parameters
    ----------
    cls : type, optional
        The class to document.
    names : iterable of str, optional
        The canonical names of the parameters to describe. By default, all of them.
    defaults : mapping of str to str, optional
        The text of each default that differs from the table's.
    exclude : collection of str, default=()
        The parameters to omit, because the docstring describes them itself.
    """

    def decorate(target: Class) -> Class:
        # `python -OO` removes docstrings.
        if target.__doc__ is not None:
            entries = "\n".join(
                _format_entry(name, (defaults or {}).get(name))
                for name in (_core.PARAMS if names is None else names)
                if name not in exclude
            )
            # The compiler dedents docstrings, so the placeholder starts its line.
            target.__doc__ = target.__doc__.replace(_PLACEHOLDER, entries)
        return target

    return decorate if cls is None else decorate(cls)


@cache
def _format_entry(name: str, default_doc: str | None) -> str:
    info = _core.PARAMS[name]
    description = info.description
    if info.alias is not None:
        description += f" Alias: `{info.alias}`."
    header = f"{name} : {info.type_doc}, default={default_doc or info.default_doc}"
    return f"{header}\n{_WRAPPER.fill(description)}"
