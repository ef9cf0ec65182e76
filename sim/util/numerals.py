"""Numbers as spreadsheets and instruments write them: either decimal mark, and digit grouping."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Literal, get_args

DecimalMark = Literal["point", "comma"]

# Spaces of several widths and apostrophes group digits with either decimal mark.
GROUP_SEPARATORS = "\u00a0\u202f\u2009'\u2019"

_UNSIGNED = r"(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?"
_REAL = re.compile(rf"[+-]?{_UNSIGNED}", re.IGNORECASE)
_COMPLEX = re.compile(rf"(?:[+-]?{_UNSIGNED}(?=[+-]))?[+-]?{_UNSIGNED}j")
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = {
    "point": re.compile(rf"[+-]?[1-9]\d{{0,2}}([, {GROUP_SEPARATORS}])\d{{3}}(\1\d{{3}})*(\.\d*)?"),
    "comma": re.compile(rf"[+-]?[1-9]\d{{0,2}}([. {GROUP_SEPARATORS}])\d{{3}}(\1\d{{3}})*(,\d*)?"),
}


def normalize_number(text: str, decimal_mark: DecimalMark) -> str | None:
    """Return ``text`` as a literal for ``int`` or ``float``, or None if it is no decimal number."""
    literal = _normalize_marks(text, decimal_mark)
    return literal if literal.isascii() and _REAL.fullmatch(literal) else None


def parse_number(text: str, decimal_mark: DecimalMark) -> float | complex | None:
    """Return the value of a real number, or of a complex one such as ``1 + 2i``, or else None."""
    literal = _normalize_marks(text, decimal_mark)
    if _REAL.fullmatch(literal):
        return float(literal)
    literal = re.sub(r"[\s()*]", "", literal).replace("+-", "-").lower().replace("i", "j")
    return complex(literal) if _COMPLEX.fullmatch(literal) else None


def list_decimal_marks(text: str) -> list[DecimalMark]:
    """Return the decimal marks with which ``text`` is a number: none, one or both."""
    return [mark for mark in get_args(DecimalMark) if parse_number(text, mark) is not None]


def is_ambiguous_number(text: str) -> bool:
    """Return whether the one mark in ``text`` may precede decimals or thousands, as in 1,234."""
    return bool(_AMBIGUOUS.fullmatch(text))


def infer_decimal_mark(texts: Iterable[str]) -> DecimalMark | None:
    """Return the decimal mark that most of ``texts`` require, or None if none requires one."""
    candidates = (list_decimal_marks(text) for text in texts if "," in text or "." in text)
    counts = Counter(marks[0] for marks in candidates if len(marks) == 1)
    return max(counts, key=counts.__getitem__, default=None)


def _normalize_marks(text: str, decimal_mark: DecimalMark) -> str:
    """Return ``text`` with a decimal point and no digit grouping; "" if it has the wrong mark."""
    text = text.replace("\N{MINUS SIGN}", "-")
    if grouped := _GROUPED[decimal_mark].fullmatch(text):
        text = text.replace(grouped[1], "")
    if decimal_mark == "point":
        return text
    return "" if "." in text else text.replace(",", ".")
