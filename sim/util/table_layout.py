"""The delimiter, column types, header and first row of a table of numbers, from its first lines."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from statistics import multimode

from godsont.sim.util.input_errors import FileFormatError
from godsont.sim.util.numerals import (
    GROUP_SEPARATORS,
    DecimalMark,
    infer_decimal_mark,
    is_ambiguous_number,
    list_decimal_marks,
    parse_number,
)
from godsont.sim.util.tables import split_line
from godsont.sim.util.timestamps import has_clock, has_date, is_meridiem, is_timestamp

MAX_HEADER_ROW_COUNT = 3
MAX_COLUMN_COUNT = 1024
NO_NUMBERS_MESSAGE = (
    "has no rows of numbers: give one sample per line, with commas, semicolons, tabs or spaces "
    "between columns"
)

_SPREADSHEET_ERROR = r"#N/A|#[A-Z/0]+[!?]"
_COMMENT = re.compile(rf"^\s*(?!{_SPREADSHEET_ERROR})(#|%|//|```)|\s#\s")
_BLANK_ROW = re.compile(r'[\s,;|]*|\s*""(?:\s*[,;|\t]\s*"")+\s*')
# A placeholder for a missing number, or a number with text around it: "(1.5)", "about 1.5".
_MALFORMED_NUMBER = re.compile(
    rf"{_SPREADSHEET_ERROR}|(?i:n/?a|null|none|[+-]?(?:nan|inf|infinity))|-|\?"
    r"|\W*\d[\d\W]*(e[+-]?\d+)?\s*\w{0,3}\W*|[^\W\d]+\.? [+-]?\d+[.,]\d+"
)
# What an instrument logs for a failed reading. These are also plausible names and labels.
_FAILED_READING = re.compile(
    r"|err(or)?\W*\d*|ov(e?r)?\W?(flow|load|range|ld?|f)?|ol|missing|invalid|bad|fail(ed)?|timeout"
    r"|no ?(data|value)|nat|[-*?#]{2,}",
    re.IGNORECASE,
)
# The line below the header of a Markdown or plain-text table. A bare "---" is a failed reading.
_HORIZONTAL_RULE = re.compile(r"(?=.*(-{4}|==|-.*\||\|.*-))[-=+:|\s]+")
_COMMA_NUMBER = re.compile(r"[+-]?\d+(,\d+)?([eE][+-]?\d+)?")
_UNIT = re.compile(r"[pnu\N{MICRO SIGN}mk]?[VAWs]")

type Rows = dict[int, list[str]]
"""Cells by line index."""


@dataclass(frozen=True)
class LayoutHints:
    """What the caller knows about a table, for the cases that its text leaves ambiguous."""

    decimal_mark: DecimalMark | None
    min_column_count: int | None
    """With 2, a bare "1,5" is two numbers. With None it is rejected unless the file decides."""
    is_setting: Callable[[str], bool]
    """Whether a line is a setting, even directly above the first row."""
    is_axis_name: Callable[[str], bool]
    """Whether a name is that of a row index, which pandas follows with the names 0, 1, 2."""
    is_single_column_name: Callable[[str], bool]
    """Whether a line names a table's only column, and so is no title."""
    is_numeric_name: Callable[[str], bool]
    """Whether a column of this name must hold numbers, and so is never skipped as labels."""


@dataclass(frozen=True)
class TableLayout:
    """How to read the rows below ``preamble``. Columns are indexed from 0."""

    preamble: list[str]
    header: Rows
    """The lines of ``preamble`` that have a cell for each column."""
    delimiter: str | None
    """None stands for white space."""
    decimal_mark: DecimalMark
    column_count: int
    numeric_columns: list[int]
    vacant_columns: list[int]
    """Named columns with no reading in the first lines. They are skipped unless one follows."""
    timestamp_columns: list[int]
    """The columns that together give a row's time: its date, its clock time, AM or PM."""
    timestamp_example: str
    is_complex: bool


def strip_comment(line: str) -> str:
    """Return ``line`` without its comment and line end; "" if only delimiters remain."""
    if "#" in line or "%" in line or "//" in line or "`" in line:
        comment = _COMMENT.search(line)
        line = line[: comment.start()] if comment else line
    return "" if _BLANK_ROW.fullmatch(line) else line.rstrip("\n")


def split_cells(line: str, delimiter: str | None) -> list[str]:
    """Return the stripped cells of ``line``, up to the last one that is not empty."""
    if delimiter is None:
        line = re.sub(rf"(?<=\d)[{GROUP_SEPARATORS}](?=\d{{3}})", "", line)
        line = re.sub(r"(?<=\d)\s+([+-])\s+(?=[\d.,eE+-]+[ij])", r"\1", line)  # 1 + 2i
        line = " ".join(line.split())
    cells = [cell.strip() for cell in split_line(line, delimiter or " ")]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def get_cell(row: list[str], column: int) -> str:
    """Return the cell of ``row`` in ``column``, or "" if that is beyond its end."""
    return row[column] if column < len(row) else ""


def get_cells(row: list[str], columns: list[int]) -> list[str]:
    """Return the cells of ``row`` in ``columns``, with "" for those beyond its end."""
    return [get_cell(row, column) for column in columns]


@lru_cache(maxsize=1 << 14)
def is_number_like(cell: str) -> bool:
    """Return whether ``cell`` is a number or a malformed one, and so neither a name nor a label."""
    if parse_number(cell, "point") is not None or parse_number(cell, "comma") is not None:
        return True
    return bool(_MALFORMED_NUMBER.fullmatch(cell)) and not (has_date(cell) or has_clock(cell))


def detect_layout(head: list[str], hints: LayoutHints) -> TableLayout:
    """Return the layout of the table that starts in ``head``, the first lines of a file.

    The later half of the lines that hold numbers is taken to be typical of the table.
    """
    lines = {index: text for index, line in enumerate(head) if (text := strip_comment(line))}
    lines = {index: text for index, text in lines.items() if not _HORIZONTAL_RULE.fullmatch(text)}
    delimiter = detect_delimiter(lines, hints)
    rows = {index: split_cells(line, delimiter) for index, line in lines.items()}
    if any(len(row) > MAX_COLUMN_COUNT for row in rows.values()):
        raise FileFormatError(f"has over {MAX_COLUMN_COUNT:,} columns: save one sample per line")
    data_rows = [row for row in rows.values() if any(map(is_number_like, row[::-1]))]
    sample = data_rows[len(data_rows) // 2 :: 1 + len(data_rows) // 512]
    width = max(multimode(map(len, sample)), key=list(map(len, data_rows)).count, default=0)
    numeric = [column for column in range(width) if _is_mostly(is_number_like, sample, column)]
    if not numeric:
        raise FileFormatError(NO_NUMBERS_MESSAGE)
    labels = [column for column in range(width) if column not in numeric]
    _validate_units(data_rows, labels)
    timestamp_columns, timestamp_example = _find_timestamp_columns(sample, labels)

    first_index = _find_first_row(rows, head, numeric, timestamp_columns, width, hints)
    header = _find_header(head[:first_index], delimiter, numeric[-1] + 1, width)
    names = [(column, name) for row in header.values() for column, name in enumerate(row) if name]
    numeric = sorted({*numeric, *(column for column, name in names if hints.is_numeric_name(name))})
    vacant = [
        column
        for column in {column for column, _ in names}.difference(numeric)
        if all(_FAILED_READING.fullmatch(get_cell(row, column)) for row in sample)
    ]
    cells = {index: get_cells(row, numeric) for index, row in rows.items() if index >= first_index}
    return TableLayout(
        preamble=head[:first_index],
        header=header,
        delimiter=delimiter,
        decimal_mark=hints.decimal_mark or detect_decimal_mark(cells),
        column_count=max(width, numeric[-1] + 1, *map(len, list(header.values())[-1:])),
        numeric_columns=numeric,
        vacant_columns=[column for column in vacant if column < numeric[-1]],
        timestamp_columns=timestamp_columns,
        timestamp_example=timestamp_example,
        is_complex=any(re.search(r"\d[ijIJ]", cell) for row in cells.values() for cell in row),
    )


def detect_decimal_mark(rows: Rows) -> DecimalMark:
    """Return the decimal mark of the numbers in ``rows``, or raise if it is ambiguous."""
    cells = [cell for row in rows.values() for cell in row]
    if "," in "".join(cells) and (mark := infer_decimal_mark(cells)):
        return mark
    for index, row in rows.items():
        for cell in row:
            if "," in cell and is_ambiguous_number(cell):
                raise FileFormatError(
                    f"has {cell!r} on line {index + 1}, where the comma may mark decimals or "
                    'thousands: set `decimal="comma"` or `decimal="point"`'
                )
    return "point"


def detect_delimiter(lines: dict[int, str], hints: LayoutHints) -> str | None:
    """Return the delimiter of ``lines``, which are keyed by index; None for white space."""
    unquoted = {
        index: re.sub('"[^"]*"', lambda cell: re.sub(r"[\s,;|]", "", cell[0]), line).strip()
        for index, line in lines.items()
    }
    sample = [line for line in unquoted.values() if re.search(r"\d", line)]
    sample = sample[len(sample) // 2 :]
    for delimiter in ";|,\t":
        is_common = 2 * sum(delimiter in line for line in sample) >= len(sample) > 0
        if is_common and not (delimiter == "," and _has_decimal_commas(unquoted, sample, hints)):
            return delimiter
    return None


def _has_decimal_commas(lines: dict[int, str], sample: list[str], hints: LayoutHints) -> bool:
    """Return whether the commas in ``sample`` are within numbers, as in "1,5", not between them."""
    if any(re.search(r"(?<!\d),|,(?!\d)", line) for line in sample):
        return False
    rows = [split_cells(line, None) for line in sample]
    cells = (cell for row in rows for cell in row if "," in cell)
    if min(map(len, rows)) > 1 and all(list_decimal_marks(c) or is_timestamp(c) for c in cells):
        # In "2024-01-02 10:00:00,5", the space is within a timestamp and the comma delimits.
        return "\t" in sample[0] or not has_clock(rows[0][-1])
    if hints.decimal_mark:
        return hints.decimal_mark == "comma"
    if not all(_COMMA_NUMBER.fullmatch("".join(row)) for row in rows):
        return False
    numbers = {index: line for index, line in lines.items() if _COMMA_NUMBER.fullmatch(line)}
    first_index = min(numbers, default=0)
    header = next((line for index, line in reversed(lines.items()) if index < first_index), "")
    if hints.min_column_count == 2 or "," in header:
        return False
    # Neither "0,05" nor "-0,5" is a pair of integers.
    if hints.is_single_column_name(header) or any(
        re.match(r"[+-]?(0|[1-9]\d*),0\d|-0,\d", line) for line in numbers.values()
    ):
        return True
    for index, line in numbers.items():
        if "," in line and hints.min_column_count is None:
            raise FileFormatError(
                f"has {line!r} on line {index + 1}, which may be one number or two: set "
                '`decimal="comma"` for one, or `columns` to iq, time, index or channels for two'
            )
    return False


def _is_mostly(predicate: Callable[[str], bool], rows: list[list[str]], column: int) -> bool:
    """Return whether at least half of the non-empty cells in ``column`` satisfy ``predicate``."""
    cells = [row[column] for row in rows if column < len(row) and row[column]]
    return 2 * sum(map(predicate, cells)) >= len(cells) > 0


def _validate_units(rows: list[list[str]], label_columns: list[int]) -> None:
    """Raise if one of ``label_columns`` holds several units, as in "1.5 V" above "2 mV"."""
    for column in label_columns:
        units = {row[column] for row in rows if column < len(row) and row[column]}
        if len(units) > 1 and all(map(_UNIT.fullmatch, units)):
            raise FileFormatError(f"mixes the units {', '.join(sorted(units))}: convert to one")


def _find_timestamp_columns(rows: list[list[str]], candidates: list[int]) -> tuple[list[int], str]:
    """Return the columns that make up a timestamp, in reading order, and one such timestamp."""
    rows = rows[-9:]

    def find_column(predicate: Callable[[str], bool]) -> list[int]:
        """Return the first column in which most cells satisfy ``predicate``, or an empty list."""
        for column in candidates:
            if 2 * sum(predicate(get_cell(row, column)) for row in rows) > len(rows):
                return [column]
        return []

    columns = find_column(lambda cell: has_date(cell) and has_clock(cell) and is_timestamp(cell))
    if not columns:
        columns = find_column(lambda cell: has_date(cell) and is_timestamp(cell))
        if clock_column := find_column(lambda cell: has_clock(cell) and is_timestamp(cell)):
            columns += clock_column + find_column(is_meridiem)
    examples = (" ".join(get_cells(row, columns)) for row in rows)
    example = next(filter(is_timestamp, examples), "")
    return columns if example else [], example


def _find_first_row(
    rows: Rows,
    head: list[str],
    numeric: list[int],
    timestamp_columns: list[int],
    width: int,
    hints: LayoutHints,
) -> int:
    """Return the index of the first data line. A malformed one counts, so that it is reported.

    ``rows`` are the cells of the lines in ``head``. ``numeric`` and ``timestamp_columns`` index
    the ``width`` columns of the table.
    """
    last_row = rows[max(rows)]

    def is_setting(index: int) -> bool:
        """Return whether line ``index`` is a setting, such as "Gain:,2", unlike the data rows."""
        if _starts_with_key(rows[index]) and not _starts_with_key(last_row):
            return True
        return hints.is_setting(head[index])

    def is_numeric_header(row: list[str]) -> bool:
        """Return whether ``row`` only resembles data: "-,-", "1 kHz tone" or pandas' ",0,1"."""
        is_unitless = len(row) > 1 and set(row) <= {"-", ""}
        is_numbered = len(row) > 1 and row[1:] == [str(column) for column in range(len(row) - 1)]
        is_title = len(row) > width + 1 and re.fullmatch(r"\d+( [^\W\d]\S*)+", " ".join(row))
        is_pandas_header = is_numbered and hints.is_axis_name(row[0]) and get_cell(last_row, 0)
        return bool(is_unitless or is_title or is_pandas_header)

    def has_text_for_timestamp(row: list[str]) -> bool:
        """Return whether ``row`` has a word, such as a column name, in the timestamp column."""
        cells = get_cells(row, timestamp_columns[:1])
        return any(cell[:1].isalpha() and not is_timestamp(cell) for cell in cells)

    def is_complete_data(index: int) -> bool:
        """Return whether line ``index`` is a data row with a number in every numeric column."""
        row = rows[index]
        has_numbers = all(map(is_number_like, get_cells(row, numeric)))
        if not has_numbers or has_text_for_timestamp(row):
            return False
        return not is_numeric_header(row) and not is_setting(index)

    def is_name_row(row: list[str]) -> bool:
        """Return whether ``row`` spans the table and has text in the last numeric column."""
        cells = get_cells(row, numeric)[-1:]
        return len(row) >= width and all(cells) and not any(map(is_number_like, cells))

    names_index = next((index for index, row in rows.items() if is_name_row(row)), len(head))

    def is_malformed_data(index: int, next_index: int) -> bool:
        """Return whether line ``index``, above the data line ``next_index``, is a bad data row."""
        row, cells = rows[index], get_cells(rows[index], numeric)
        if is_numeric_header(row) or is_setting(index):
            return False
        if not row or any(map(is_timestamp, get_cells(row, timestamp_columns))):
            return True
        is_failed_reading = all(_FAILED_READING.fullmatch(c) or is_number_like(c) for c in cells)
        if is_failed_reading and names_index < index and not has_text_for_timestamp(row):
            return True
        is_preamble = row[0][:1].isalpha() and (index + 1 < next_index or ":" in row[0])
        if is_preamble and not is_number_like(row[0]):
            return False
        return any(map(is_number_like, [*cells, head[index].strip()]))

    first_index = next(filter(is_complete_data, rows), max(rows))
    for index in reversed([index for index in rows if index < first_index]):
        if not is_malformed_data(index, first_index):
            break
        first_index = index
    return first_index


def _starts_with_key(row: list[str]) -> bool:
    """Return whether the first cell of ``row`` is a word that ends in a colon or equals sign."""
    cell = get_cell(row, 0)
    return cell[:1].isalpha() and cell.endswith((":", "="))


def _find_header(preamble: list[str], delimiter: str | None, min_width: int, width: int) -> Rows:
    """Return the last lines of ``preamble``, comments too, with at least ``min_width`` cells.

    A line that is split at white space must also have at most ``width`` cells, unlike a title.
    """
    header = {}
    lines = [
        (index, line)
        for index, line in enumerate(preamble)
        if line.strip() and not _HORIZONTAL_RULE.fullmatch(line)
    ]
    for index, line in lines[-MAX_HEADER_ROW_COUNT:]:
        line = re.sub(r"^\s*(#(?![,;\t])|%|//)\s*", "", line)
        if delimiter is None:
            # Keep "Time (s)" whole. numpy.savetxt puts spaces in its rows, whatever its header has.
            line = re.sub(r"(?<=\w)\s+(?=[(\[])", "", line).replace(",", " ")
        row = split_cells(line, delimiter)
        if len(row) >= min_width and (delimiter or len(row) <= width):
            header[index] = row
    return header
