"""Plots of a sweep, drawn from its rows alone."""

from collections import defaultdict
from collections.abc import Sequence
from difflib import get_close_matches
from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING, Any

from godsont.errors import UsageError
from godsont.integers import is_power_of_two
from godsont.sim.pages.figure import open_figure
from godsont.sim.sweep.columns import CONFIG_PREFIX, Row
from godsont.sim.sweep.query import get_cell, list_columns, list_inputs

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PRIMARY_RESULTS = ("gflops", "latency", "accepted", "cycles")
_MARKERS = "osD^vP*"
_MAX_TICKS = 12
_MAX_SINGLE_COLUMN_LEGEND = 4
_MAX_QUOTED_LENGTH = 120


def plot_rows(rows: Sequence[Row], path: Path, x: str | None = None, y: Sequence[str] = ()) -> None:
    """Plot each column in ``y`` against ``x``, with a series per combination of other inputs.

    ``x`` defaults to the first numeric input that varies, and ``y`` to the primary result.
    """
    rows = [row for row in rows if "error" not in row]
    if not rows:
        raise UsageError("there is nothing to plot: no point was measured without an error")
    inputs = find_varying_inputs(rows)
    numeric_inputs = [name for name in inputs if all(_is_number(get_cell(r, name)) for r in rows)]
    x = x or next(iter([*numeric_inputs, *inputs]), None)
    y = y or find_primary_results(rows)[:1]
    if not x or not y:
        raise UsageError("choose the columns to plot with `x` and `y`")
    for name in (x, *y):
        _validate_column(rows, name, allow_text=name not in y)
    # If x is a result, such as area, a series follows one input, and its points are annotated.
    x_inputs = [name for name in inputs if all(get_cell(r, name) == get_cell(r, x) for r in rows)]
    parameter = next(iter([*x_inputs, *numeric_inputs]), x)
    is_ordered = parameter in numeric_inputs
    annotation = parameter if parameter != x and not x_inputs else None
    series = defaultdict(list)
    for row in rows:
        series[_format_label(row, [name for name in inputs if name != parameter])].append(row)
    if is_ordered:
        for series_rows in series.values():
            series_rows.sort(key=lambda row: get_cell(row, parameter))

    with open_figure(path, height=1.5 + 3 * len(y)) as figure:
        panels = figure.subplots(len(y), sharex=True, squeeze=False)[:, 0]
        for axes, name in zip(panels, y, strict=True):
            for series_rows, marker in zip(series.values(), cycle(_MARKERS), strict=False):
                style = f"{marker}-" if is_ordered else marker
                _plot_series(axes, series_rows, x, name, style, annotation)
            axes.set_ylabel(name)
            axes.margins(0.05 if x_inputs else 0.12)
        panels[-1].set_xlabel(x)
        if x_inputs and is_ordered:
            set_x_ticks(panels[-1], sorted({get_cell(row, x) for row in rows}))
        if len(series) > 1:
            column_count = 2 if len(series) > _MAX_SINGLE_COLUMN_LEGEND else 1
            figure.legend(
                panels[0].lines, series, loc="outside lower center", fontsize=8, ncols=column_count
            )


def find_primary_results(rows: Sequence[Row]) -> list[str]:
    """Return the results in ``rows`` that are shown by default, most important first."""
    results = set(list_columns(rows)) - set(list_inputs(rows))
    return [name for name in _PRIMARY_RESULTS if name in results]


def find_varying_inputs(rows: Sequence[Row]) -> list[str]:
    """Return the inputs that distinguish ``rows``, except those determined by earlier inputs."""

    def count_distinct_rows(names: list[str]) -> int:
        """Return the number of different combinations of values in the columns ``names``."""
        return len({tuple(get_cell(row, name) for name in names) for row in rows})

    config_columns = [name for name in list_columns(rows) if name.startswith(CONFIG_PREFIX)]
    varying: list[str] = []
    for name in dict.fromkeys((*list_inputs(rows), *config_columns)):
        if count_distinct_rows([*varying, name]) > count_distinct_rows(varying):
            varying.append(name)
    return varying


def set_x_ticks(axes: Any, values: Sequence[float]) -> None:
    """Put x ticks at ``values``, and use a logarithmic scale if they are powers of two."""
    if len(values) > 2 and all(type(value) is int and is_power_of_two(value) for value in values):
        axes.set_xscale("log", base=2)
    if len(values) <= _MAX_TICKS:
        axes.set_xticks(values, [f"{value:,}" for value in values])
        axes.set_xticks([], minor=True)


def _plot_series(
    axes: Axes, rows: Sequence[Row], x: str, y: str, style: str, annotation: str | None
) -> None:
    """Draw one series, and label each point with its value of the column ``annotation``."""
    rows = [row for row in rows if None not in (get_cell(row, x), get_cell(row, y))]
    x_values = [_convert_to_coordinate(get_cell(row, x)) for row in rows]
    y_values = [get_cell(row, y) for row in rows]
    axes.plot(x_values, y_values, style)
    if annotation:
        for row, x_value, y_value in zip(rows, x_values, y_values, strict=True):
            label = _format_label(row, [annotation])
            axes.annotate(label, (x_value, y_value), (4, 4), textcoords="offset points", size=7)


def _validate_column(rows: Sequence[Row], name: str, *, allow_text: bool) -> None:
    """Raise ``UsageError`` unless column ``name`` is all numbers or, if allowed, all text."""
    values = [value for row in rows if (value := get_cell(row, name)) is not None]
    if not values:
        nearest = get_close_matches(name, list_columns(rows), n=3, cutoff=0)
        raise UsageError(f"there is no column {name!r}; the nearest are {', '.join(nearest)}")
    texts = [value for value in values if isinstance(value, str)]
    if texts and (not allow_text or any(map(_is_number, values))):
        raise UsageError(
            f"the column {name!r} holds {texts[0]!r:.{_MAX_QUOTED_LENGTH}}, which is not a number; "
            "if a spreadsheet saved it, give the column the format General"
        )


def _is_number(value: object) -> bool:
    """Return whether ``value`` is an int or a float, and not a bool."""
    return type(value) in (int, float)


def _convert_to_coordinate(value: Any) -> Any:
    """Return a number unchanged, and any other value as the name of a category."""
    return value if _is_number(value) else str(value)


def _format_label(row: Row, names: Sequence[str]) -> str:
    """Return ``NAME=VALUE, ...`` for the columns ``names`` of ``row``."""
    return ", ".join(f"{name.removeprefix(CONFIG_PREFIX)}={get_cell(row, name)}" for name in names)
