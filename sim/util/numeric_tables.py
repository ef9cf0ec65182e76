"""The numbers and timestamps of a text table, parsed in blocks of lines by ``numpy.loadtxt``."""

import cmath
import warnings
from dataclasses import dataclass
from functools import partial
from itertools import chain
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from godsont.sim.util.input_errors import FileFormatError
from godsont.sim.util.numerals import DecimalMark, list_decimal_marks, parse_number
from godsont.sim.util.table_layout import (
    MAX_COLUMN_COUNT,
    NO_NUMBERS_MESSAGE,
    LayoutHints,
    TableLayout,
    detect_decimal_mark,
    detect_delimiter,
    detect_layout,
    get_cell,
    get_cells,
    is_number_like,
    split_cells,
    strip_comment,
)
from godsont.sim.util.tables import open_table_file
from godsont.sim.util.timestamps import TimestampColumn

BLOCK_CHARACTER_COUNT = 1 << 16


@dataclass(frozen=True)
class NumericTable:
    """A parsed table. ``values`` has a column for each of ``layout.numeric_columns``."""

    preamble: list[str]
    values: NDArray[Any]
    layout: TableLayout | None = None
    """None if the file is one line of numbers, which ``values`` then holds as a vector."""
    timestamps: TimestampColumn | None = None


def read_numeric_table(
    path: str | PathLike[str], hints: LayoutHints, *, allow_vector: bool, parse_timestamps: bool
) -> NumericTable:
    """Parse all of a table of numbers, which may have titles, a header, comments and labels.

    Args:
        path: The text file.
        hints: What the caller knows about the layout.
        allow_vector: Whether a file of one line is a vector, and not a table of one row.
        parse_timestamps: Whether to parse dates and clock times, or to skip them as labels.

    Raises:
        UsageError: The file cannot be read, is ambiguous, or has an invalid cell.
    """
    with open_table_file(path) as file:
        blocks = iter(partial(file.readlines, BLOCK_CHARACTER_COUNT), [])
        head: list[str] = []
        lines: dict[int, str] = {}
        while len(lines) < 2 and (block := next(blocks, None)):
            stripped = enumerate(map(strip_comment, block), len(head))
            lines |= {index: line for index, line in stripped if line}
            head += block
        if len(lines) == 1 and allow_vector:
            return NumericTable(head, _parse_vector(lines, hints))

        layout = detect_layout(head, hints)
        timestamps = None
        if layout.timestamp_columns and parse_timestamps:
            timestamps = TimestampColumn(layout.timestamp_example)
        parts, line_number = [], len(layout.preamble) + 1
        for block in chain([head[len(layout.preamble) :]], blocks):
            parts.append(_parse_block(block, line_number, layout, timestamps))
            line_number += len(block)
        return NumericTable(layout.preamble, np.concatenate(parts), layout, timestamps)


def _parse_vector(lines: dict[int, str], hints: LayoutHints) -> NDArray[Any]:
    """Return the numbers on the only one of ``lines``, which is keyed by its index."""
    [(index, line)] = lines.items()
    cells = split_cells(line, detect_delimiter(lines, hints))
    if not any(map(is_number_like, cells)):
        raise FileFormatError(NO_NUMBERS_MESSAGE)
    mark = hints.decimal_mark or detect_decimal_mark({index: cells[:MAX_COLUMN_COUNT]})
    return np.array([_parse_cell(cell, index + 1, i, mark) for i, cell in enumerate(cells)])


def _parse_block(
    lines: list[str], line_number: int, layout: TableLayout, timestamps: TimestampColumn | None
) -> NDArray[Any]:
    """Return the numbers in ``lines``, which start at ``line_number``, and append their times."""
    text = "".join(lines)
    has_comments = any(mark in text for mark in ("#", "%", "//", "`"))
    if not has_comments and (values := _parse_with_numpy(text, layout, timestamps)) is not None:
        return values
    lines = list(map(strip_comment, lines))
    if (values := _parse_with_numpy("\n".join(lines), layout, timestamps)) is not None:
        return values
    return _parse_cell_by_cell(lines, line_number, layout, timestamps)


def _parse_with_numpy(
    text: str, layout: TableLayout, timestamps: TimestampColumn | None
) -> NDArray[Any] | None:
    """Return the numbers in ``text``, or None if any row needs ``_parse_cell_by_cell``."""
    if layout.decimal_mark == "comma":
        if layout.delimiter == ",":
            return None
        # As a slash, a point still separates the fields of a date, but is invalid in a number.
        text = text.replace(".", "/").replace(",", ".")
    if layout.is_complex:
        text = text.replace("i", "j")
    lines = text.split("\n")
    if layout.delimiter and lines[0].count(layout.delimiter) >= layout.column_count:
        lines = [line.rstrip(f"{layout.delimiter} ") for line in lines]
    # One field for each column, so that NumPy checks the width of every row.
    types = dict.fromkeys(range(layout.column_count), "U1")
    types |= dict.fromkeys(layout.numeric_columns, "c16" if layout.is_complex else "f8")
    if timestamps:
        types |= dict.fromkeys(layout.timestamp_columns, f"S{len(layout.timestamp_example) + 16}")
    dtype = np.dtype(",".join(types.values()) + ",")
    try:
        with warnings.catch_warnings(action="ignore"):  # A block may hold no rows.
            table = np.loadtxt(
                lines, dtype, comments=None, delimiter=layout.delimiter, quotechar='"', ndmin=1
            )
    except ValueError:
        return None
    if '"' in text and len(table) != sum(map(bool, lines)):
        return None  # An unclosed quote has joined rows.
    values = np.column_stack([table[f"f{column}"] for column in layout.numeric_columns])
    if not np.isfinite(values).all() or any(
        (table[f"f{column}"] != "").any() for column in layout.vacant_columns
    ):
        return None
    if timestamps:
        texts, *others = (table[f"f{column}"] for column in layout.timestamp_columns)
        for other in others:
            texts = texts + b" " + other
        if not timestamps.append(texts):
            return None
    return values


def _parse_cell_by_cell(
    lines: list[str], line_number: int, layout: TableLayout, timestamps: TimestampColumn | None
) -> NDArray[Any]:
    """Return the numbers in ``lines``, or raise an error that names the line of an invalid cell."""
    rows = {
        number: split_cells(line, layout.delimiter)
        for number, line in enumerate(lines, line_number)
        if line
    }
    values = []
    for number, row in rows.items():
        if len(row) < layout.column_count and lines[number - line_number].count('"') % 2:
            raise FileFormatError(
                f"has an unmatched quote on line {number}: keep each cell on one line"
            )
        if len(row) > layout.column_count:
            raise FileFormatError(
                f"has {len(row)} columns on line {number} and {layout.column_count} on other "
                "lines: correct that line or, if it holds no sample, start it with #"
            )
        for column in layout.vacant_columns:
            if list_decimal_marks(get_cell(row, column)):
                raise FileFormatError(
                    f"has no number in column {column + 1} above line {number}: fill it in"
                )
        cells = zip(layout.numeric_columns, get_cells(row, layout.numeric_columns), strict=True)
        values += [_parse_cell(cell, number, column, layout.decimal_mark) for column, cell in cells]
    texts = [" ".join(get_cells(row, layout.timestamp_columns)) for row in rows.values()]
    if timestamps and not timestamps.append(texts):
        for number, text in zip(rows, texts, strict=True):
            if not timestamps.append([text]):
                raise FileFormatError(
                    f"has {text[:40]!r} on line {number}, which is not a time such as "
                    f"{layout.timestamp_example!r}: correct it, or set `rate` to ignore the times"
                )
    return np.array(values).reshape(-1, len(layout.numeric_columns))


def _parse_cell(cell: str, line_number: int, column: int, mark: DecimalMark) -> float | complex:
    """Return the finite number in ``cell``, or raise an error that names its line and column."""
    value = parse_number(cell, mark)
    if value is not None and cmath.isfinite(value):
        return value
    position = f"line {line_number}, column {column + 1}"
    if not cell:
        raise FileFormatError(f"has no value on {position}: fill it in")
    if value is None and (other_marks := list_decimal_marks(cell)):
        raise FileFormatError(
            f"has {cell!r} on {position}, with a decimal {other_marks[0]}: use one decimal mark "
            f'throughout and, if it is this one, set `decimal="{other_marks[0]}"`'
        )
    raise FileFormatError(
        f"has {cell[:40]!r} on {position}, which is not a finite number: correct it or, if that "
        "line holds no sample, start it with #"
    )
