"""Text tables as programs, spreadsheets and editors save them, split into cells by ``csv``."""

import csv
import re
import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from os import PathLike
from typing import NamedTuple, TextIO

from godsont.sim.util.input_errors import FileFormatError, translate_input_errors

DELIMITERS = ",;\t|"
MAX_HEADER_LINE_NUMBER = 100

_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")


class TableRow(NamedTuple):
    """A row's first line number, from 1, and its cells."""

    line_number: int
    cells: list[str]


@dataclass(frozen=True)
class Table:
    """A header, and an iterator over the rows below it that are not blank."""

    names: list[str]
    """The normalized names of the columns. Every row has one cell for each."""
    header_cells: list[str]
    """The same names as the file spells them."""
    header_line_number: int
    delimiter: str
    rows: Iterator[TableRow]

    def validate_unique_names(self, names: Collection[str] | None = None) -> None:
        """Raise ``FileFormatError`` if two columns share one of ``names``; by default, any name."""
        for name, count in Counter(self.names).items():
            if name and count > 1 and (names is None or name in names):
                raise FileFormatError(
                    f"has two columns named {name!r} on line {self.header_line_number}: rename one"
                )


@contextmanager
def open_table(
    path: str | PathLike[str],
    required_columns: Collection[str],
    normalize_name: Callable[[str], str] = str.strip,
) -> Iterator[Table]:
    """Yield the table whose header names ``required_columns``. Titles above it are skipped.

    Args:
        path: A UTF-8 file whose cells are separated by one of ``DELIMITERS``.
        required_columns: The names that identify the header and its delimiter.
        normalize_name: Converts a header cell to the name that is compared and returned.

    Raises:
        UsageError: The file cannot be read, is not UTF-8, has no such header or has a malformed
            row; or the ``with`` block raised ``FileFormatError``.
    """
    with open_table_file(path) as file:
        for line_number, line in enumerate(islice(file, MAX_HEADER_LINE_NUMBER), 1):
            for delimiter in DELIMITERS:
                cells = split_line(line, delimiter)
                names = [normalize_name(cell) for cell in cells]
                if set(required_columns) <= set(names):
                    _validate_utf8(line, line_number)
                    rows = _iterate_rows(file, delimiter, line_number, len(names))
                    yield Table(names, cells, line_number, delimiter, rows)
                    return
        raise FileFormatError(f"has no header with the columns {', '.join(required_columns)}")


@contextmanager
def open_table_file(path: str | PathLike[str]) -> Iterator[TextIO]:
    """Yield ``path`` as text, and report errors as ``translate_input_errors`` does.

    A byte that is not UTF-8 becomes a surrogate, so that only a cell that is used need be rejected.
    """
    csv.field_size_limit(sys.maxsize)
    with (
        translate_input_errors(path),
        open(path, encoding="utf-8-sig", errors="surrogateescape") as file,
    ):
        if b"\0" in file.buffer.peek():  # type: ignore[attr-defined]
            raise FileFormatError("is UTF-16 or binary: save it as UTF-8 text, or correct its name")
        yield file


def split_line(line: str, delimiter: str) -> list[str]:
    """Return the cells of one line, without their quotes."""
    return next(csv.reader([line.rstrip("\n")], delimiter=delimiter, skipinitialspace=True))


def _iterate_rows(
    lines: Iterable[str], delimiter: str, header_line_number: int, column_count: int
) -> Iterator[TableRow]:
    """Yield the rows in ``lines`` that are not blank, each padded to ``column_count`` cells."""
    is_terminated, is_exhausted = True, False

    def iterate_lines() -> Iterator[str]:
        """Yield ``lines`` after validating their encoding, and record how the last one ends."""
        nonlocal is_terminated, is_exhausted
        for line_number, line in enumerate(lines, header_line_number + 1):
            is_terminated = line.endswith("\n")
            if not line.isascii():
                # An interrupted write can end within a character.
                _validate_utf8(
                    line if is_terminated else _strip_partial_character(line), line_number
                )
            yield line
        is_exhausted = True

    reader = csv.reader(iterate_lines(), delimiter=delimiter, skipinitialspace=True)
    last_line_number = header_line_number
    for cells in reader:
        line_number, last_line_number = last_line_number + 1, header_line_number + reader.line_num
        # The reader asks for a line beyond the last one only from within a quoted cell.
        if is_exhausted and (is_terminated or last_line_number > line_number):
            raise FileFormatError(f"has a quote on line {line_number} that never closes: close it")
        if not any(map(str.strip, cells)):
            continue
        if len(cells) != column_count:
            if any(map(str.strip, cells[column_count:])):
                raise FileFormatError(
                    f"has {len(cells)} values on line {line_number}, but its header has "
                    f"{column_count} columns: correct that line"
                )
            cells = (cells + [""] * column_count)[:column_count]
        yield TableRow(line_number, cells)


def _strip_partial_character(line: str) -> str:
    """Return ``line`` without the undecoded first bytes of a UTF-8 character at its end."""
    return re.sub("[\udcc2-\udcf4][\udc80-\udcbf]{0,2}$", "", line)


def _validate_utf8(line: str, line_number: int) -> None:
    """Raise ``FileFormatError`` if ``line`` was decoded from bytes that are not UTF-8."""
    if _UNDECODED_BYTE.search(line):
        raise FileFormatError(f"is not UTF-8 text on line {line_number}: save it as UTF-8")
