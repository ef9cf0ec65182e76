"""Lookup of rows and cells in a sweep's results."""

from collections.abc import Iterable
from typing import Any

from godsont.sim.sweep.columns import CONFIG_PREFIX, Row


def select(rows: Iterable[Row], /, **filters: Any) -> list[Row]:
    """Filter rows by the values of their columns.

    Args:
        rows: The rows of a sweep.
        **filters: The value that each column must have. ``config.`` may be omitted from a name.

    Returns:
        The matching rows, in their original order.
    """
    return [
        row for row in rows if all(get_cell(row, name) == value for name, value in filters.items())
    ]


def only(rows: Iterable[Row], /, **filters: Any) -> Row:
    """Return the single row that ``select(rows, **filters)`` matches.

    Raises:
        LookupError: No row matches, or several do.
    """
    matches = select(rows, **filters)
    if len(matches) != 1:
        raise LookupError(f"{len(matches)} rows match {filters}")
    return matches[0]


def get_cell(row: Row, name: str) -> Any:
    """Return the value of column ``name``, or else of ``config.NAME``; None if both are empty."""
    return row.get(name, row.get(CONFIG_PREFIX + name))


def list_columns(rows: Iterable[Row]) -> list[str]:
    """Return the name of every column that has a value in ``rows``, in order of appearance."""
    return list(dict.fromkeys(name for row in rows for name in row))


def list_inputs(rows: Iterable[Row]) -> list[str]:
    """Return the names of the columns that hold the labels and options of ``rows``."""
    return list(dict.fromkeys(name for row in rows for name in str(row.get("inputs", "")).split()))
