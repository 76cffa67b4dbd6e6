"""Renders headings, paragraphs and tables as aligned text or as HTML."""

import html
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Self

# Slightly less than two float32 ULPs, relative to the operand.
_RELATIVE_ROUNDING_ERROR = 2e-7
_HIGHLIGHT_STYLE = ' style="font-weight:bold;background:rgba(46,160,67,0.2)"'


class Heading(NamedTuple):
    """The title of a section."""

    text: str


class ReportTable(NamedTuple):
    """A table in which floats are rounded and numeric columns are right-aligned."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    highlighted_row: int | None = None

    @classmethod
    def from_columns(
        cls, columns: Mapping[str, Iterable[object]], highlighted_row: int | None = None
    ) -> Self:
        """Build a table from columns of equal length, keyed by title."""
        return cls(list(columns), list(zip(*columns.values(), strict=True)), highlighted_row)


# A string is a paragraph.
type ReportBlock = Heading | ReportTable | str


class Report(ABC):
    """An object that prints as aligned text, and renders as HTML in a notebook."""

    @abstractmethod
    def _build_blocks(self) -> Iterable[ReportBlock]: ...

    def __repr__(self) -> str:
        return "\n".join(map(_render_text, self._build_blocks())).strip("\n")

    def _repr_html_(self) -> str:
        # These CSS classes stop MathJax from typesetting a name that contains dollar signs.
        body = "\n".join(map(_render_html, self._build_blocks()))
        return f'<div class="tex2jax_ignore mathjax_ignore">\n{body}\n</div>'


def format_number(value: float) -> str:
    """Format `value` with four decimals, or four significant digits if it is tiny or huge."""
    if value != 0 and not 1e-3 <= abs(value) < 1e15:
        return f"{value:.4g}"
    return f"{value:z.4f}".rstrip("0").rstrip(".")


def suppress_rounding_error(value: float, magnitude: float) -> float:
    """Return 0 if `value` is within the float32 rounding error of operands of `magnitude`."""
    return 0.0 if abs(value) < _RELATIVE_ROUNDING_ERROR * magnitude else value


def _format_cell(value: object) -> str:
    return format_number(value) if isinstance(value, float) else _escape_unprintable(str(value))


def _escape_unprintable(text: str) -> str:
    """Escape control characters, so that a name cannot break a line or control the terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def _get_numeric_column_mask(table: ReportTable) -> list[bool]:
    first_row = table.rows[0] if table.rows else table.header
    return [not isinstance(value, str) for value in first_row]


def _measure_display_width(text: str) -> int:
    """Return the number of terminal columns that `text` occupies."""
    base_chars = (char for char in text if not unicodedata.combining(char))
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in base_chars)


def _render_text(block: ReportBlock) -> str:
    if isinstance(block, Heading):
        return f"\n{_escape_unprintable(block.text)}"
    if isinstance(block, str):
        return f"  {_escape_unprintable(block)}"
    return _render_text_table(block)


def _render_text_table(table: ReportTable) -> str:
    rows = [[_format_cell(value) for value in row] for row in (table.header, *table.rows)]
    widths = [max(map(_measure_display_width, column)) for column in zip(*rows, strict=True)]
    numeric_mask = _get_numeric_column_mask(table)

    def render_row(row: list[str]) -> str:
        cells = []
        for text, width, is_numeric in zip(row, widths, numeric_mask, strict=True):
            padding = " " * (width - _measure_display_width(text))
            cells.append(padding + text if is_numeric else text + padding)
        return ("  " + "  ".join(cells)).rstrip()

    return "\n".join(map(render_row, rows))


def _render_html(block: ReportBlock) -> str:
    if isinstance(block, Heading):
        return f"<h4>{html.escape(_escape_unprintable(block.text))}</h4>"
    if isinstance(block, str):
        return f"<p>{html.escape(_escape_unprintable(block))}</p>"
    return _render_html_table(block)


def _render_html_table(table: ReportTable) -> str:
    alignments = [
        "right" if is_numeric else "left" for is_numeric in _get_numeric_column_mask(table)
    ]

    def render_row(tag: str, row: Sequence[object], is_highlighted: bool = False) -> str:
        cells = "".join(
            f'<{tag} style="text-align:{alignment};padding:2px 8px">'
            f"{html.escape(_format_cell(value))}</{tag}>"
            for value, alignment in zip(row, alignments, strict=True)
        )
        return f"<tr{_HIGHLIGHT_STYLE if is_highlighted else ''}>{cells}</tr>"

    head = render_row("th", table.header)
    body = "".join(
        render_row("td", row, is_highlighted=row_index == table.highlighted_row)
        for row_index, row in enumerate(table.rows)
    )
    return (
        f'<table style="border-collapse:collapse"><thead>{head}</thead>'
        f"<tbody>{body}</tbody></table>"
    )
