"""Which numeric columns of a table are the time, a row index, I and Q, or channels."""

from dataclasses import dataclass

import numpy as np

from godsont.sim.signals.options import Columns
from godsont.sim.signals.samples import Samples
from godsont.sim.signals.text import names
from godsont.sim.util.input_errors import FileFormatError
from godsont.sim.util.table_layout import TableLayout, get_cells, strip_comment
from godsont.sim.util.timestamps import has_clock

MIN_TREND_ROW_COUNT = 16  # Fewer samples can rise evenly by chance.
SERIAL_DATES = range(36_526, 73_051)  # The years 2000 to 2099, in a spreadsheet's days.


@dataclass(frozen=True)
class ColumnRoles:
    """Indices among the numeric columns. With ``is_iq``, ``signal`` alternates I and Q."""

    signal: list[int]
    is_iq: bool = False
    time: int | None = None
    seconds_per_unit: float | None = None


def assign_column_roles(
    layout: TableLayout, values: Samples, columns: Columns | None
) -> ColumnRoles:
    """Return the roles that the header gives, completed by ``columns``; raise if ambiguous."""
    header = [get_cells(row, layout.numeric_columns) for row in layout.header.values()]
    signal, kinds = list(range(values.shape[1])), columns.split(",") if columns else []

    def find_named(pattern: str) -> list[int]:
        """Return the remaining signal columns that have a name which matches ``pattern``."""
        return [i for i in signal if names.matches_name(pattern, *(row[i] for row in header))]

    time = counter = None
    has_axis = bool(layout.timestamp_columns)
    if columns != "channels":
        times = _select_time_columns(
            layout, values, find_named(names.TIME), find_named(names.EXPLICIT_TIME), columns
        )
        time = times[0] if times else None
        signal = [i for i in signal if i not in (times[:1] if columns else times)]
        # "i" may name a row index and "sample" a signal, so an index must also count up by 1.
        in_phase = find_named(names.IN_PHASE)
        has_pairs = len(in_phase) == len(find_named(names.QUADRATURE))
        for index in find_named(names.INDEX) if len(signal) > 1 else []:
            if not (has_pairs and index in in_phase) and np.all(np.diff(values[:, index]) == 1):
                counter = index
                signal.remove(index)
                break

    has_axis = has_axis or time is not None
    if has_axis and columns != "channels" and header:
        identifiers = [
            i for i in signal if _is_identifier([row[i] for row in header], values[:, i])
        ]
        signal = [i for i in signal if i not in identifiers] or signal
    if "time" in kinds and not has_axis:
        time = _find_unnamed_axis(layout, values, signal, is_time=True)
        signal = [i for i in signal if i != time]
    elif "index" in kinds and counter is None and signal[:1] == [0]:
        counter = _find_unnamed_axis(layout, values, signal, is_time=False)
        signal = [i for i in signal if i != counter]
    if not signal:
        raise FileFormatError(
            "has a column of times or row numbers and no samples beside it: add them, or set "
            '`columns="channels"` if that column is the signal'
        )
    if not has_axis and time is None and counter is None:
        _validate_rows_below_names(layout)

    in_phase, quadrature = find_named(names.IN_PHASE), find_named(names.QUADRATURE)
    has_pairs = len(in_phase) == len(quadrature) > 0 and not set(in_phase) & set(quadrature)
    is_iq = "iq" in kinds if columns else has_pairs
    if is_iq and has_pairs:
        signal = [i for pair in zip(in_phase, quadrature, strict=True) for i in pair]
    elif not (columns or has_axis or counter is not None) and len(signal) > 1:
        _validate_channel_names(len(signal), len(find_named(names.CHANNEL)))
    if time is None or "index" in kinds:
        return ColumnRoles(signal, is_iq)
    time_names = [row[time] for row in header]
    is_seconds = "time" in kinds or _is_in_seconds(values[:, time].real, time_names)
    unit = names.parse_time_unit(time_names, 1.0 if is_seconds else None)
    return ColumnRoles(signal, is_iq, time, unit)


def _select_time_columns(
    layout: TableLayout,
    values: Samples,
    named: list[int],
    explicit: list[int],
    columns: Columns | None,
) -> list[int]:
    """Return those of the ``named`` columns that hold times, even if they are out of order.

    The ``explicit`` ones are named "time"; the others have a name such as "t", as a signal may.
    """
    rising = [i for i in named if np.all(np.diff(values[:, i].real) >= 0)]
    is_single = values.shape[1] == 1
    if layout.timestamp_columns and (is_single or has_clock(layout.timestamp_example)):
        return [i for i in rising if i in explicit or not (is_single or columns)]
    if rising or is_single:  # Above one column, "Time series" may be a title.
        return rising
    if not (columns or layout.timestamp_columns):
        return named[:1]
    if explicit or "time" not in (columns or "") or _is_monotonic(values[:, 0]):
        return explicit[:1]
    return named[:1]


def _is_identifier(column_names: list[str], column: Samples) -> bool:
    """Return whether ``column`` is named as a counter or ID, and holds integers that never fall."""
    if not names.matches_name(names.IDENTIFIER, " ".join(column_names)):
        return False
    return bool(np.all(column.real % 1 == 0) and np.all(np.diff(column.real) >= 0))


def _is_monotonic(column: Samples) -> bool:
    """Return whether at least three quarters of the steps in ``column`` have one direction."""
    steps = np.diff(column.real)
    return bool(max(np.sum(steps >= 0), np.sum(steps <= 0)) >= 0.75 * len(steps))


def _is_in_seconds(times: Samples, column_names: list[str]) -> bool:
    """Return whether unitless ``times`` are neither integer ticks nor a spreadsheet's dates."""
    is_date = names.matches_name(".*(date|stamp).*", *column_names)
    return bool(np.any(times % 1)) and not (is_date and int(times[0]) in SERIAL_DATES)


def _find_unnamed_axis(
    layout: TableLayout, values: Samples, candidates: list[int], *, is_time: bool
) -> int | None:
    """Return the first of ``candidates``, or None if a column of labels before it is the axis."""
    first, *others = candidates
    steps = np.diff(values[:, first].real)
    is_monotonic = _is_monotonic(values[:, first])
    if layout.numeric_columns[0] > 0 and not (others and is_monotonic):
        return None
    for other in others if len(values) >= MIN_TREND_ROW_COUNT else []:
        other_steps = np.diff(values[:, other].real)
        is_even = np.ptp(other_steps) < other_steps.min() / 2
        follows_index = is_time and len(others) > 1 and np.all(steps == 1) and other_steps[0] < 1
        if is_even and (follows_index or not is_monotonic):
            raise FileFormatError(
                f"rises evenly in column {layout.numeric_columns[other] + 1}, but `columns` refers "
                f"to column {layout.numeric_columns[first] + 1}: name the columns in a header row"
            )
    return first


def _validate_channel_names(column_count: int, named_count: int) -> None:
    """Raise unless all of several columns are named as channels."""
    if named_count < column_count:
        pairs = "'iq'" if column_count % 2 == 0 else "'time,iq', 'index,iq'"
        raise FileFormatError(
            f"has {column_count} columns and no header that says if the first is time, a row "
            f"number, I or a channel: set `columns` to 'time', 'index', {pairs} or 'channels'"
        )


def _validate_rows_below_names(layout: TableLayout) -> None:
    """Raise if a row below the names of the signals holds no units, and so is an invalid sample."""
    is_below_names = False
    for index, row in layout.header.items():
        cells = get_cells(row, layout.numeric_columns)
        is_names = all(map(names.is_signal_name, cells))
        is_units = all(names.is_unit(c) or names.matches_name(names.VALUE, c) for c in cells if c)
        if is_below_names and not (is_names or is_units) and strip_comment(layout.preamble[index]):
            raise FileFormatError(
                f"has {' '.join(cells)[:40]!r} on line {index + 1}, which is neither a sample nor "
                "a known unit: correct it or, if that line holds no sample, start it with #"
            )
        is_below_names = is_below_names or is_names
