"""A sweep's CSV file, read and rewritten without changing the cells that a user added."""

import codecs
import csv
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from os import PathLike
from typing import Self

from godsont.sim.sweep.cells import decode_cell, encode_cell
from godsont.sim.sweep.columns import (
    COLUMN_LIST,
    DEPENDENCY_LIST,
    METADATA_COLUMNS,
    Row,
    is_reserved,
)
from godsont.sim.util.files import open_text_output
from godsont.sim.util.input_errors import FileFormatError
from godsont.sim.util.numerals import DecimalMark, infer_decimal_mark, is_ambiguous_number
from godsont.sim.util.tables import Table, open_table, open_table_file

FORMAT = 1

Record = dict[str, str]
"""The non-empty cells of one line of the file, as text, by column name."""

_POINT_KEY = re.compile(r"p[0-9a-f]{20}")
_UNNAMED_PREFIX = "\0"


def read_rows(path: str | PathLike[str]) -> list[Row]:
    """Read a sweep of this or an earlier release, as written or as a spreadsheet saved it.

    Args:
        path: The CSV file.

    Returns:
        The row of each point. Lines without a ``point`` key, such as a user's totals, are skipped.

    Raises:
        UsageError: The file is unreadable, is not a sweep, or has a newer format.
    """
    table = SweepTable.read(path)
    return [table.decode_record(record) for record in table.records if get_point_key(record)]


def write_rows(path: str | PathLike[str], rows: Sequence[Row]) -> None:
    """Write ``rows`` as a new sweep file, which replaces ``path`` atomically.

    Raises:
        UsageError: ``path`` cannot be written.
    """
    table = SweepTable()
    table.records = [table.encode_row(row) for row in rows]
    table.add_columns(name for row in rows for name in row)
    table.write(path)


def get_point_key(record: Record) -> str | None:
    """Return the key in the column ``point``, or None if ``record`` is not the row of a point."""
    key = record.get("point", "").strip()
    return key if _POINT_KEY.fullmatch(key) else None


def decode_list(record: Record, column: str) -> list[str] | None:
    """Return the JSON list of strings in ``column``, or None if it is missing or damaged."""
    try:
        items = json.loads(record.get(column, ""))
    except ValueError, RecursionError:
        return None
    if isinstance(items, list) and all(isinstance(item, str) for item in items):
        return items
    return None


@dataclass
class SweepTable:
    """The cells of a sweep file as text, and the dialect in which it was saved.

    Attributes:
        header: The text of each header cell, by column name, in file order.
        records: The lines below the header. An empty record is not written.
        preamble: The text above the header, including any byte order mark.
    """

    header: dict[str, str] = field(default_factory=lambda: {n: n for n in METADATA_COLUMNS})
    records: list[Record] = field(default_factory=list)
    preamble: str = ""
    delimiter: str = ","
    decimal_mark: DecimalMark = "point"

    @classmethod
    def read(cls, path: str | PathLike[str]) -> Self:
        """Return the table in ``path``, or raise ``UsageError`` if it is not a readable sweep."""
        with open_table(path, ("format", "point"), _decode_name) as source:
            source.validate_unique_names()
            names = [name or f"{_UNNAMED_PREFIX}{index}" for index, name in enumerate(source.names)]
            records = _read_records(source, names)
            table = cls(
                dict(zip(names, source.header_cells, strict=True)),
                records,
                _read_preamble(path, source.header_line_number - 1),
                source.delimiter,
                _infer_decimal_mark(records, source.delimiter),
            )
            table._validate_format()
        return table

    def write(self, path: str | PathLike[str]) -> None:
        """Replace ``path`` atomically with this table."""
        names = list(self.header)
        with open_text_output(path) as file:
            file.write(self.preamble)
            writer = csv.writer(file, delimiter=self.delimiter)
            writer.writerow(self.header.values())
            writer.writerows(map(record.get, names) for record in self.records if record)

    def add_columns(self, names: Iterable[str], *, at_end: bool = False) -> None:
        """Add those of ``names`` that are new: results, then config, then metadata columns.

        With ``at_end``, no column moves, so the cell references in a user's formulas stay valid.
        """
        new_columns = {name: encode_cell(name) for name in names if name not in self.header}
        if not new_columns:
            return
        self.header |= new_columns
        if not at_end:
            order = sorted(self.header, key=lambda n: (n in METADATA_COLUMNS, is_reserved(n)))
            self.header = {name: self.header[name] for name in order}

    def encode_row(self, row: Row) -> Record:
        """Return the cells of ``row`` in this table's dialect."""
        cells = {name: encode_cell(value, self.decimal_mark) for name, value in row.items()}
        return {name: text for name, text in cells.items() if text}

    def decode_record(self, record: Record) -> Row:
        """Return the values in ``record``, without the JSON lists and unnamed columns."""
        return {
            name: decode_cell(text, self.decimal_mark)
            for name, text in record.items()
            if name not in (COLUMN_LIST, DEPENDENCY_LIST) and not name.startswith(_UNNAMED_PREFIX)
        }

    def _validate_format(self) -> None:
        """Raise ``FileFormatError`` unless this is a sweep in a format that this release reads."""
        formats = {record.get("format", "") for record in self.records if get_point_key(record)}
        if not formats and "measure" not in self.header:
            raise FileFormatError("is not a sweep: no row has a key in the column 'point'")
        for text in formats:
            if decode_cell(text, self.decimal_mark) not in range(1, FORMAT + 1):
                raise FileFormatError(
                    f"has the format {text!r}, not {FORMAT}: "
                    "if a later release wrote it, upgrade godsont"
                )


def _decode_name(text: str) -> str:
    """Return the column name in the header cell ``text``."""
    return text.strip().removeprefix("'")


def _read_records(source: Table, names: Sequence[str]) -> list[Record]:
    """Return the lines of ``source``, and reject a point's row whose cells are shifted."""
    records = []
    for line in source.rows:
        record = {name: text for name, text in zip(names, line.cells, strict=True) if text.strip()}
        if not get_point_key(record):
            for name in METADATA_COLUMNS:
                if _POINT_KEY.fullmatch(record.get(name, "").strip()):
                    raise FileFormatError(
                        f"has a point's key in the column {name!r} on line {line.line_number}: "
                        "restore the cells that are missing from that line"
                    )
        records.append(record)
    return records


def _read_preamble(path: str | PathLike[str], line_count: int) -> str:
    """Return the byte order mark of ``path``, if it has one, and its first ``line_count`` lines."""
    with open_table_file(path) as file:
        has_bom = file.buffer.peek().startswith(codecs.BOM_UTF8)  # type: ignore[attr-defined]
        lines = "".join(islice(file, line_count)).replace("\n", "\r\n")
    return f"\ufeff{lines}" if has_bom else lines


def _infer_decimal_mark(records: Sequence[Record], delimiter: str) -> DecimalMark:
    """Return the decimal mark of the measured values, or raise ``FileFormatError`` if ambiguous."""
    texts = {
        record[name].strip()
        for record in records
        if get_point_key(record)
        for name in decode_list(record, COLUMN_LIST) or record
        if name in record
    }
    # A number with an exponent may have kept its decimal point, so the others take precedence.
    plain_texts = [text for text in texts if "e" not in text.lower()]
    if decimal_mark := infer_decimal_mark(plain_texts) or infer_decimal_mark(texts):
        return decimal_mark
    if delimiter == ",":
        return "point"
    if ambiguous_texts := sorted(filter(is_ambiguous_number, texts)):
        raise FileFormatError(
            f"has the number {ambiguous_texts[0]}, which may have decimals or thousands: "
            "save it with commas between cells and without thousands separators"
        )
    return "comma" if delimiter == ";" else "point"
