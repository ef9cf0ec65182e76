"""Patterns for the names and units in a header. Each matches a whole normalized name."""

import re
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pint import UnitRegistry

SECONDS_PER_UNIT = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), 1e-3),
    **dict.fromkeys(("us", "\N{GREEK SMALL LETTER MU}s", "usec", "micros", "microseconds"), 1e-6),
    **dict.fromkeys(("ns", "nsec", "nanoseconds"), 1e-9),
    "ps": 1e-12,
    **dict.fromkeys(("min", "minutes"), 60.0),
    **dict.fromkeys(("h", "hours"), 3600.0),
}

_SUFFIX = r"( .*)?"
EXPLICIT_TIME = rf"(times?|timestamp|zeit|temps|tiempo|elapsed){_SUFFIX}"
TIME = rf"(t|sec|seconds?|ms)( \S+)?|(.* )?{EXPLICIT_TIME}"
INDEX = r"|[ikn]|id|idx|index|no|nr|row|unnamed 0|samples?( (index|no|nr|number))?"
IDENTIFIER = (
    r"|unnamed 0|row|frame|scan|record|packet|seq|sequence|counter"
    r"|(.* )?(id|idx|index|no|nr|number)"
)
IN_PHASE = rf"(.* )?(i|re|real|in ?phase)\d*{_SUFFIX}"
QUADRATURE = rf"(.* )?(q|im|imag|imaginary|quadrature)\d*{_SUFFIX}"
CHANNEL = rf"(l|r|left|right|(ch|chan|channel|ant|antenna|mic) ?(\d+|[a-z])){_SUFFIX}"
VALUE = r"(values?|amplitude|samples?|signal|voltage|wert)( \S+)?"


def normalize_name(name: str) -> str:
    """Return ``name`` as lower-case words: "Time (ms)" and "timeMs" both give "time ms"."""
    name = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name)
    # An undecoded byte stays in its word, or a Latin-1 "µs" would be read as "s".
    return " ".join(re.findall(r"(?:[^\W_]|[\udc80-\udcff\ufffd])+", name.casefold()))


def matches_name(pattern: str, *names: str) -> bool:
    """Return whether any of ``names`` matches ``pattern`` once it is normalized."""
    return any(re.fullmatch(pattern, normalize_name(name)) for name in names)


def is_signal_name(name: str) -> bool:
    """Return whether ``name`` can only mean samples, unlike "channel 1 status"."""
    pattern = r"(i|q|re|im|real|imag|left|right|value|amplitude|ch(annel)? ?\d)\d*"
    return matches_name(pattern, re.sub(r"[(\[].*", "", name))


def is_unit(text: str) -> bool:
    """Return whether ``text`` is in brackets, is a compound such as m/s, or names a unit."""
    pattern = (
        r"[(\[].*[)\]]|.*[/^%°].*|-|([pnuµμmckgh]|milli|micro)?([vawgtnkcfms]|pa|hz|bar|ohms?|rad"
        r"|volts?|amp(ere)?s?|watts?)(rms|pp|dc|ac)?|db.*|deg.*|a\.? ?u\.?|arb.*|.*units?|counts?"
        r"|lsb|adu|adc|fs|raw|norm.*|lin(ear)?|u?int\d*|float\d*|double|codes?|digits?|nm|mm ?hg"
        r"|[muµ]?jy|dimensionless|unitless|rel(ative)?|ratio"
    )
    if re.fullmatch(pattern, text, re.IGNORECASE):
        return True
    registry = _load_unit_registry()
    words = re.findall(r"[^\W\d_²³]+", text)  # "kg m-3" has the words "kg" and "m".
    return bool(words) and all(
        registry.parse_unit_name(word) or registry.parse_unit_name(word.lower()) for word in words
    )


@cache
def _load_unit_registry() -> UnitRegistry[float]:
    """Return Pint's catalogue of physical units, which takes up to a second to load."""
    from pint import UnitRegistry

    return UnitRegistry()


def parse_time_unit(names: list[str], default: float | None) -> float | None:
    """Return the seconds per unit of a time column with ``names``; None for "(frames)"."""
    for word in normalize_name(" ".join(names)).split():
        if word in SECONDS_PER_UNIT:
            return SECONDS_PER_UNIT[word]
    name = names[-1] if names else ""
    has_no_unit = matches_name(r"\w*|.* (time|stamp)", name) and not set(name) & set("([")
    return default if has_no_unit else None
