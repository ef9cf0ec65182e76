"""Configuration fields that carry their own limits and description."""

import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Any, Self

from godsont.errors import UsageError
from godsont.hdl.config.toml import MAX_TOML_CHARACTERS, format_value, parse_toml
from godsont.integers import floor_log2

KIB = 1024
MIB = 1024 * KIB

_MAX_MESSAGE_CHARACTERS = 600


def option(
    default: Any,
    allowed: range | tuple,
    doc: str,
    *,
    published: bool = False,
    accepts_class: bool = False,
) -> Any:
    """Return a dataclass field that accepts the values in ``allowed`` and is described by ``doc``.

    ``published`` marks a default from the paper. With ``accepts_class``, the field also accepts a
    user-defined class, or the string ``FILE.py:Class``.
    """
    metadata = {
        "allowed": allowed,
        "doc": doc,
        "published": published,
        "accepts_class": accepts_class,
    }
    return field(default=default, metadata=metadata)


def list_powers_of_two(low: int, high: int) -> tuple[int, ...]:
    """Return the powers of two from ``low`` to ``high``, inclusive."""
    return tuple(1 << bit for bit in range(floor_log2(low), floor_log2(high) + 1))


def is_user_class(value: object) -> bool:
    """Return whether ``value`` is a class or a string of the form ``FILE.py:Class``."""
    return isinstance(value, type) or (isinstance(value, str) and ".py:" in value)


def describe_allowed(metadata: Mapping[str, Any]) -> str:
    """Return a description of the values that the field with ``metadata`` accepts."""
    allowed = metadata["allowed"]
    if isinstance(allowed, tuple):
        values = [str(value).lower() for value in allowed]
        if metadata["accepts_class"]:
            values.append("FILE.py:Class")
        return "one of " + ", ".join(values)
    steps = f" in steps of {allowed.step}" if allowed.step > 1 else ""
    return f"from {allowed[0]} to {allowed[-1]}{steps}"


def parse_value(text: str) -> object:
    """Return ``text`` parsed as a TOML value; text that is not one is returned as a string.

    Raises:
        UsageError: ``text`` is too long or too deeply nested, or has an integer of over 64 bits.
    """
    try:
        document = parse_toml(f"value = {text}")
    except tomllib.TOMLDecodeError:
        return {"True": True, "False": False}.get(text.strip(), text.strip())
    except UsageError as error:
        raise UsageError(f"cannot parse the value {format_value(text)}: {error}") from None
    if len(document) > 1:  # Further lines must not be dropped silently.
        return text.strip()
    return document["value"]


@contextmanager
def open_toml(path: str | PathLike[str]) -> Iterator[dict[str, Any]]:
    """Yield the contents of the TOML file ``path``.

    Raises:
        UsageError: The file cannot be read or parsed, or the ``with`` block raised a
            ``ValueError``. The message names ``path``.
    """
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            text = file.read(MAX_TOML_CHARACTERS + 1)
        yield parse_toml(text)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        raise UsageError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except ValueError as error:
        message = str(error)
        if len(message) > _MAX_MESSAGE_CHARACTERS:  # It quotes a long key or value.
            half = _MAX_MESSAGE_CHARACTERS // 2
            message = f"{message[:half]}...{message[-half:]}"
        raise UsageError(f"{path}: {message}") from None


@dataclass(frozen=True, kw_only=True)
class Options:
    """A frozen set of :func:`option` fields, checked when it is made."""

    def __post_init__(self) -> None:
        for entry in fields(self):
            value, expected_type = getattr(self, entry.name), type(entry.default)
            if entry.metadata["accepts_class"] and is_user_class(value):
                continue
            if hasattr(value, "item") and value.size == 1:  # A NumPy scalar.
                value = value.item()
            if expected_type is float and type(value) is int:
                value = float(value)
            if type(value) is not expected_type or value not in entry.metadata["allowed"]:
                allowed = describe_allowed(entry.metadata)
                message = f"{entry.name} is {format_value(value)}; it must be {allowed}"
                if isinstance(value, str) and parse_value(value) != value:
                    message += ", without quotes"
                raise UsageError(message)
            object.__setattr__(self, entry.name, value)

    def changed(self, values: Mapping[str, Any]) -> Self:
        """Return a copy with some fields replaced.

        Args:
            values: The new values, by field name.

        Raises:
            UsageError: A key is not a field, or a value is not allowed.
        """
        known = [entry.name for entry in fields(self)]
        for key in values:
            if key not in known:
                nearest = get_close_matches(str(key), known, n=1, cutoff=0)[0]
                raise UsageError(f"unknown setting {format_value(key)}; the nearest is {nearest!r}")
        return replace(self, **values)

    def with_settings(self, settings: Iterable[str]) -> Self:
        """Return a copy with some fields replaced by values parsed from text.

        Args:
            settings: Strings of the form ``KEY=VALUE``, such as ``l2_banks=16``.

        Raises:
            UsageError: A string is malformed, a key is not a field, or a value is not allowed.
        """
        values = {}
        for setting in settings:
            key, equals, text = setting.partition("=")
            if not equals:
                raise UsageError(f"setting {format_value(setting)} must have the form KEY=VALUE")
            values[key.strip()] = parse_value(text)
        return self.changed(values)
