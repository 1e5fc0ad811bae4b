"""The sections of a summary or a result, and their text and HTML rendering."""

import textwrap
from dataclasses import dataclass
from html import escape

import pandas as pd

LINE_WIDTH = 88
MIN_PVALUE = 1e-100


@dataclass(frozen=True)
class Section:
    heading: str
    sentences: tuple[str, ...] = ()
    table: tuple[tuple[str, ...], ...] = ()  # the first row is the header

    def to_text(self) -> str:
        lines = [line for sentence in self.sentences for line in _wrap_text(sentence)]
        widths = [max(map(len, column)) for column in zip(*self.table, strict=True)]
        for label, *cells in self.table:
            aligned = (cell.rjust(width) for cell, width in zip(cells, widths[1:], strict=True))
            lines.append("  ".join([label.ljust(widths[0]), *aligned]))
        return "\n  ".join([*_wrap_text(self.heading), *lines])

    def to_html(self) -> str:
        paragraphs = "".join(f"<p>{escape(sentence)}</p>" for sentence in self.sentences)
        rows = "".join(
            "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row) + "</tr>"
            for index, row in enumerate(self.table)
            for tag in ["td" if index else "th"]
        )
        table = f"<table>{rows}</table>" if rows else ""
        return f"<h4>{escape(self.heading)}</h4>{paragraphs}{table}"


class Report:
    """A result that is text when printed, and HTML in a notebook."""

    def _build_sections(self) -> tuple[Section, ...]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n\n".join(section.to_text() for section in self._build_sections())

    def _repr_html_(self) -> str:
        # The classes keep a notebook from reading a name with dollar signs as mathematics.
        body = "".join(section.to_html() for section in self._build_sections())
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'


@dataclass(frozen=True, repr=False)
class Summary(Report):
    """The result of `summary()`."""

    sections: tuple[Section, ...]

    def __contains__(self, text: str) -> bool:
        return text in repr(self)

    def _build_sections(self) -> tuple[Section, ...]:
        return self.sections


def format_table(frame: pd.DataFrame, index_header: str) -> tuple[tuple[str, ...], ...]:
    """The `table` of a section, with six significant digits and no text for NaN."""
    rows = [(index_header, *frame.columns), *frame.itertuples()]
    return tuple(tuple(map(_format_cell, row)) for row in rows)


def format_number(value: float, format_spec: str) -> str:
    """`value` in `format_spec`, with no text for NaN."""
    return format(value, format_spec) if value == value else ""


def format_pvalue(pvalue: float, prefix: str = "") -> str:
    """Two significant digits after `prefix`, or a bound where `pvalue` may have underflowed."""
    if pvalue < MIN_PVALUE:
        return f"{prefix.replace('=', '<') or '<'}{MIN_PVALUE:g}"
    return prefix + format_number(pvalue, ".2g")


def _format_cell(value: object) -> str:
    if isinstance(value, float):
        return format_number(value, ".6g")
    return str(value)


def _wrap_text(sentence: str) -> list[str]:
    if len(sentence) <= LINE_WIDTH:
        return [sentence.strip()]
    return textwrap.wrap(sentence, LINE_WIDTH, break_long_words=False, break_on_hyphens=False)
