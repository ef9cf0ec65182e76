"""A page of text, tables, figures and claims, saved as one self-contained HTML file."""

import re
from base64 import b64encode
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from importlib.resources import files
from io import BytesIO
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, StrictUndefined
from matplotlib.figure import Figure

from godsont.sim.pages.figure import render_figure
from godsont.sim.util.files import open_binary_output, open_text_output

_NUMERIC_CELL = re.compile(r"([-+]?\d[\d.,e+-]*\s?\S{0,6}( to \S+)?)?")


class Claim(NamedTuple):
    """A statement, whether the measurements confirm it, and the figures that decide that."""

    statement: str
    holds: bool
    evidence: str

    @property
    def verdict(self) -> str:
        """The text ``holds`` or ``does not hold``."""
        return "holds" if self.holds else "does not hold"


class Page:
    """An HTML report with the given ``title``, whose blocks appear in the order of the calls.

    Every string is escaped, so it is shown as text and never as markup.
    """

    def __init__(self, title: str) -> None:
        self.title = title
        self.claims: list[Claim] = []
        self._blocks: list[dict[str, Any]] = []

    def heading(self, text: str, level: int = 2) -> None:
        """Append a heading of ``level``. Those of level 2 form the table of contents."""
        self._add_block("heading", text=text, level=level, anchor=f"part{len(self._blocks)}")

    def paragraph(self, text: str) -> None:
        """Append a paragraph of ``text``."""
        self._add_block("paragraph", text=text)

    def code(self, text: str) -> None:
        """Append ``text`` as a preformatted block."""
        self._add_block("code", text=text)

    def claim(self, statement: str, holds: bool, evidence: str) -> None:
        """Append a claim, and record it in ``claims``.

        Args:
            statement: What is claimed.
            holds: Whether the measurements confirm it.
            evidence: The figures that decide ``holds``.
        """
        self.claims.append(Claim(statement, bool(holds), evidence))
        self._add_block("claim", claim=self.claims[-1])

    def table(
        self, header: Sequence[str], rows: Iterable[Sequence[object]], caption: str = ""
    ) -> None:
        """Append a table.

        Args:
            header: The column titles.
            rows: One value per column in each row. Numbers are rounded and None is an empty cell;
                pass strings for any other format.
            caption: The table's caption.
        """
        cells = [[format_cell(value) for value in row] for row in rows]
        numeric = [
            all(_NUMERIC_CELL.fullmatch(text) for text in column[1:])
            for column in zip(header, *cells, strict=True)
        ]
        self._add_block("table", header=header, rows=cells, numeric=numeric, caption=caption)

    @contextmanager
    def figure(
        self, caption: str, width: float = 8, height: float = 4, *, save_as: Path | None = None
    ) -> Iterator[Figure]:
        """Yield a matplotlib figure, and append it to the page when the block ends.

        Args:
            caption: The figure's caption and alternative text.
            width: The width in inches.
            height: The height in inches.
            save_as: A PNG or SVG file to which the figure is also written.

        Raises:
            UsageError: ``save_as`` cannot be written.
        """
        image, image_format = BytesIO(), save_as.suffix[1:].lower() if save_as else "png"
        with render_figure(image, image_format, width, height) as drawing:
            yield drawing
        if save_as:
            with open_binary_output(save_as) as file:
                file.write(image.getvalue())
        encoded = b64encode(image.getvalue()).decode()
        media_subtype = {"png": "png", "svg": "svg+xml"}[image_format]
        self._add_block(
            "figure", caption=caption, source=f"data:image/{media_subtype};base64,{encoded}"
        )

    def render_html(self) -> str:
        """Return the page as an HTML document."""
        environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
        template = environment.from_string(
            files(__package__).joinpath("page.html").read_text("utf-8")
        )
        return template.render(title=self.title, blocks=self._blocks, version=version("godsont"))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the page to ``path`` atomically.

        Raises:
            UsageError: ``path`` cannot be written.
        """
        with open_text_output(path) as file:
            file.write(self.render_html())

    def _add_block(self, kind: str, **fields: Any) -> None:
        """Append a block of ``kind``, whose ``fields`` the template reads."""
        self._blocks.append({"kind": kind, **fields})


def format_cell(value: Any) -> str:
    """Return ``value`` as a table cell. Floats below 100 get three significant digits."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return f"{int(value):,}"
    if isinstance(value, Real):
        return f"{value:,.0f}" if abs(float(value)) >= 99.95 else f"{value:#.3g}"
    return str(value)
