"""Columns of dates and clock times. NumPy converts the clock, and dateutil each distinct date."""

import re
from array import array
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

SECONDS_PER_DAY = 86_400

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    rf"""
      \d+([-/.])\d+\1\d\d(\d\d)?(?!\d)       # 31/12/2024
    | \d{{4}}([-/.])\d\d?\3\d                # 2024-12-1
    | \d{{8}}T | \d{{8}}[_-]\d{{6}}          # 20241231T, 20241231_235959
    | \d\d/\d\d\ \d+:                        # 31/12 23:59
    | \b{_MONTH}\W+\d                        # Dec 31
    | \d+\ days?                             # 2 days
    """,
    re.IGNORECASE | re.VERBOSE,
)
_CLOCK = re.compile(
    r"""
    (?: (?<!\d) (?=\d{1,4}:\d)                                    # 10:30, 10:30:15
      | (?<=\d{8}[T_-]) (?=\d{6})                                 # 103015, after a date
      | (?<=\d[ _T]) (?=\d\d?(?P<mark>[.-])\d\d(?P=mark)\d\d) )   # 10.30.15, after a date
    (?P<hours>\d+?) [:.-]? (?P<minutes>\d\d|(?<=:)\d)
    (?: (?(mark)(?P=mark)|(?::|(?<=[T_-]\d{4}))) (?P<seconds>\d\d?) )?
    (?: (?:[.,]|:(?=\d{3})) (?P<fraction>\d+) )? (?![\d:])
    """,
    re.VERBOSE,
)
_MERIDIEM = re.compile(r"(?<![a-z])[ap]m\b", re.IGNORECASE)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

# Seconds since 1970 of a date that is read as month first, as day first and as year first.
type DateCandidates = tuple[float, float, float]


def has_date(text: str) -> bool:
    """Return whether ``text`` contains something in the form of a date."""
    return bool(_DATE.search(text))


def has_clock(text: str) -> bool:
    """Return whether ``text`` contains something in the form of a clock time."""
    return bool(_CLOCK.search(text))


def is_meridiem(text: str) -> bool:
    """Return whether ``text`` is AM or PM."""
    return bool(_MERIDIEM.fullmatch(text))


@lru_cache(maxsize=4096)
def is_timestamp(text: str) -> bool:
    """Return whether ``text`` is a valid date, a valid clock time, or both."""
    return (has_date(text) or has_clock(text)) and TimestampColumn(text).append([text])


class TimestampColumn:
    """Accumulates the timestamps of one column, which have the form of ``example``."""

    def __init__(self, example: str) -> None:
        self._has_date = has_date(example)
        # Without a date, AM or PM, "10:30" may be hours and minutes, or minutes and seconds.
        self.has_known_unit = self._has_date or not re.fullmatch(r"\d+:\d+", example)
        self._has_hours = self._has_date or not re.fullmatch(r"\d+:\d+([.,]\d+)?", example)
        self._dates: dict[DateCandidates, int] = {}
        self._date_indices = array("i")
        self._clock_seconds = array("d")

    def append(self, texts: list[str] | NDArray[np.bytes_]) -> bool:
        """Add ``texts`` and return True; or add nothing and return False if one is invalid."""
        if isinstance(texts, list):
            texts = np.array([" ".join(t.split()).encode("ascii", "replace") for t in texts], "S")
        codes = np.ascontiguousarray(texts).view(np.uint8).reshape(len(texts), texts.itemsize)
        # Cells that differ only in their digits share a template, which is matched once.
        digits = codes - ord("0")
        digits *= digits < 10
        templates = (codes - digits).view(texts.dtype)[:, 0]
        seconds, date_indices = np.zeros(len(texts)), np.zeros(len(texts), np.int32)
        is_pending = np.ones(len(texts), bool)
        while is_pending.any():
            template = templates[is_pending.argmax()]
            is_match = templates == template
            rows = slice(None) if is_match.all() else is_match
            group = self._parse_group(codes[rows], digits[rows], template.decode("latin-1"))
            if group is None:
                return False
            seconds[rows], date_indices[rows] = group
            is_pending[rows] = False
        self._clock_seconds.frombytes(seconds.tobytes())
        self._date_indices.frombytes(date_indices.tobytes())
        return True

    def iterate_interpretations(self) -> Iterator[NDArray[np.float64]]:
        """Yield the times in seconds since the first midnight, for each distinct date order."""
        dates = np.array(list(self._dates))
        for midnights in dict.fromkeys(map(tuple, (dates - dates[0]).T)):
            times = np.array(midnights)[np.asarray(self._date_indices)]
            times += np.asarray(self._clock_seconds)
            if not self._has_date:
                times = self._unwrap_clock(times)
            yield times.round(9, out=times)

    def _unwrap_clock(self, times: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return ``times`` continued past each midnight, or past each hour if they have none."""
        period = SECONDS_PER_DAY
        if not self._has_hours:
            period = 24 * 60 if times.max() < 24 * 60 else 3600
        if times.max() < period:
            is_rollover = np.diff(times) < -period / 2
            times[1:] += np.cumsum(is_rollover, dtype=np.int32) * float(period)
        return times

    def _parse_group(
        self, codes: NDArray[np.uint8], digits: NDArray[np.uint8], template: str
    ) -> tuple[NDArray[Any], NDArray[Any]] | None:
        """Return the clock seconds and date indices of cells that match ``template``, or None.

        ``codes`` has a row of characters for each cell, and ``digits`` their values as digits.
        """
        seconds, clock = np.zeros(len(codes)), _CLOCK.search(template)
        if has_date(template) != self._has_date or not (clock or self._has_date):
            return None
        codes = codes[:, : len(template)].copy()
        if clock:
            hours, minutes, whole_seconds, fraction = (
                _combine_digits(digits[:, slice(*clock.span(name))])
                for name in ("hours", "minutes", "seconds", "fraction")
            )
            if max(minutes.max(), whole_seconds.max()) > 60:
                return None
            if _MERIDIEM.search(template):
                hours %= 12
            seconds = 60 * hours + minutes
            if self._has_hours or clock["seconds"]:
                seconds = 60 * seconds + whole_seconds
            seconds += fraction / 10 ** len(clock["fraction"] or "")
            codes[:, slice(*clock.span())] = ord("@")
        dates = codes.view(f"S{len(template)}")[:, 0]
        run_starts = np.flatnonzero(np.append(True, dates[1:] != dates[:-1]))
        indices = []
        for date in dates[run_starts]:
            if not (candidates := _parse_date(re.sub("@+", " 00:00 ", date.decode("latin-1")))):
                return None
            indices.append(self._dates.setdefault(candidates, len(self._dates)))
        return seconds, np.repeat(indices, np.diff(run_starts, append=len(dates)))


def _combine_digits(digits: NDArray[np.uint8]) -> NDArray[np.float64]:
    """Return the number that each row of decimal ``digits`` spells; 0 if the rows are empty."""
    values = np.zeros(len(digits))
    for column in digits.T:
        values = 10 * values + column
    return values


@lru_cache(maxsize=4096)
def _parse_date(text: str) -> DateCandidates | None:
    """Return ``text`` in seconds since 1970 for each date order, or None if it is invalid.

    A time without a zone is taken as UTC, which has no daylight-saving jumps.
    """
    text = re.sub(r"[\s_\[\]]+|(?<=\d)[:-](?= )", " ", text).strip()
    text = re.sub(r"^(\d\d/\d\d) ", rf"\1/{_EPOCH.year} ", text)  # dateutil needs a year here.
    if text == "00:00":
        return 0.0, 0.0, 0.0
    if duration := re.fullmatch(r"(\d+) days?,?( 00:00)?", text):
        return (float(duration[1]) * SECONDS_PER_DAY,) * 3

    from dateutil.parser import parse

    def parse_seconds(dayfirst: bool = False, yearfirst: bool = False) -> float:
        """Return ``text`` in seconds since 1970, with dateutil's options for the date order."""
        return parse(
            text,
            default=_EPOCH,
            dayfirst=dayfirst,
            yearfirst=yearfirst,
            tzinfos=lambda _, offset: offset or 0,
        ).timestamp()

    try:
        if re.match(r"\d{4}", text):
            return (parse_seconds(),) * 3
        return parse_seconds(), parse_seconds(dayfirst=True), parse_seconds(yearfirst=True)
    except ValueError, OverflowError:
        return None
