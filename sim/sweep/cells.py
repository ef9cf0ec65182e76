"""Conversion between values and the text of CSV cells, safe to open in a spreadsheet."""

import re
import sys
from typing import Any

from godsont.sim.util.numerals import DecimalMark, normalize_number

_DECIMAL_MARKS: tuple[DecimalMark, ...] = ("point", "comma")
_NON_FINITE = re.compile(r"[-+]?(inf|nan)", re.IGNORECASE)
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0e-\x1f\ud800-\udfff]")
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_CONVERTED_BY_SPREADSHEETS = re.compile(
    rf"""
      [-+=@'\#].*                                          # Formula, escape or error value
    | \d+([-/:]\d+)+.* | \d+\.\d+\.\d\d+ | \d+\ ?[ap]m     # Date or time
    | (\d+[-/\ ])?{_MONTH}[-/.\ ]*\d[\d,\ ]* | \d+[-/\ ]{_MONTH}
    | \d+\ \d+/\d+                                         # Fraction
    | [($€£¥]\ ?[\d.,]+\)? | [\d.,]+\ ?[%$€£¥]             # Currency or percentage
    """,
    re.IGNORECASE | re.VERBOSE,
)
_MAX_INTEGER_DIGITS = sys.int_info.default_max_str_digits


def normalize_text(text: str) -> str:
    """Return ``text`` as one line, with control characters and undecodable bytes escaped."""
    line = " ".join(text.splitlines()).strip()
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], line)


def encode_cell(value: Any, decimal_mark: DecimalMark = "point") -> str:
    """Return the cell for ``value``. Text that would not be read as text gets an apostrophe."""
    if value is None:
        return ""
    if isinstance(value, int) and value.bit_length() > 3 * _MAX_INTEGER_DIGITS:
        value = hex(value)  # Python limits the length of decimal integers.
    if not isinstance(value, str):
        text = str(value).lower()
        return text.replace(".", ",") if decimal_mark == "comma" else text
    text = normalize_text(value)
    is_decoded_as_text = all(decode_cell(text, mark) == text for mark in _DECIMAL_MARKS)
    if is_decoded_as_text and not _CONVERTED_BY_SPREADSHEETS.fullmatch(text):
        return text
    return f"'{text}"


def decode_cell(text: str, decimal_mark: DecimalMark = "point") -> Any:
    """Return the bool, number or text that the cell ``text`` holds."""
    text = text.strip()
    if text.startswith("'") or len(text) > _MAX_INTEGER_DIGITS:
        return text.removeprefix("'")
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if _NON_FINITE.fullmatch(text):
        return float(text)
    # A spreadsheet saves a number that its locale could not parse with the original decimal point.
    number = normalize_number(text, decimal_mark) or normalize_number(text, "point")
    if number is None:
        return text
    return int(number) if number.lstrip("+-").isdecimal() else float(number)
