"""A TOML parser with limits on size, nesting and integers, and bounded error messages."""

import reprlib
import tomllib
from typing import Any

from godsont.errors import UsageError

MAX_TOML_CHARACTERS = 65_536
MAX_TOML_DEPTH = 16
_NESTING_ERROR = f"it is nested more than {MAX_TOML_DEPTH} levels deep"
_INTEGER_ERROR = "it has an integer of more than 64 bits"


class _AbbreviatedRepr(reprlib.Repr):
    """A ``repr`` of bounded length, which also accepts integers too long for ``str``."""

    def repr_int(self, x: int, level: int) -> str:
        """Return ``repr(x)``, or a description if ``x`` is outside the 64-bit range."""
        return repr(x) if _is_int64(x) else "an integer of more than 64 bits"


def format_value(value: object) -> str:
    """Return ``repr(value)`` for an error message, abbreviated if it is long or deeply nested."""
    return _AbbreviatedRepr(maxlevel=2, maxstring=80, maxother=80).repr(value)


def _is_int64(value: int) -> bool:
    """Return whether ``value`` is in TOML's integer range."""
    return -(1 << 63) <= value < 1 << 63


def parse_toml(text: str) -> dict[str, Any]:
    """Return the TOML document ``text``.

    Raises:
        tomllib.TOMLDecodeError: ``text`` is not TOML.
        UsageError: ``text`` is too long or too deeply nested, or has an integer outside TOML's
            64-bit range.
    """
    if len(text) > MAX_TOML_CHARACTERS:
        raise UsageError(f"it is longer than {MAX_TOML_CHARACTERS:,} characters")
    try:
        document = tomllib.loads(text)
    except RecursionError:
        raise UsageError(_NESTING_ERROR) from None
    except tomllib.TOMLDecodeError:
        raise
    except ValueError:  # From int(), which limits the number of decimal digits.
        raise UsageError(_INTEGER_ERROR) from None
    _validate_toml_value(document, depth=0)
    return document


def _validate_toml_value(value: object, depth: int) -> None:
    """Raise UsageError if ``value``, at nesting level ``depth``, is beyond the parser's limits."""
    if depth > MAX_TOML_DEPTH:
        raise UsageError(_NESTING_ERROR)
    if isinstance(value, int) and not _is_int64(value):
        raise UsageError(_INTEGER_ERROR)
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            _validate_toml_value(item, depth + 1)
