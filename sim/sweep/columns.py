"""The names of a sweep's columns, and the rules that keep them distinct."""

from collections.abc import Mapping
from typing import Any

from godsont.errors import UsageError
from godsont.sim.sweep.cells import normalize_text

Row = dict[str, Any]
"""Scalar values by column name. An empty cell has no entry."""

CONFIG_PREFIX = "config."
ARGUMENT_PREFIX = "arg."
"""Marks an input whose name is reserved for another column."""
MEASURED_PREFIX = "measured."
"""Marks a result whose name is that of an input or is reserved."""
USER_PREFIX = "user."
"""Marks a user's cell whose column a new result has taken."""

COLUMN_LIST = "sweep.columns"
"""A JSON list of the row's inputs and results, which distinguishes them from a user's cells."""
DEPENDENCY_LIST = "sweep.dependencies"
"""A JSON list of the files and tools that the row's ``code`` fingerprints."""
METADATA_COLUMNS = (
    *("error", "inputs", "measure", "version", "format"),
    *(COLUMN_LIST, DEPENDENCY_LIST, "code", "point"),
)
"""The last columns of a new file."""

AREA_RESULTS = ("area", "area_unit", "memory_bits", "flip_flops", "logic_depth")
PROGRAM_RESULTS = (
    *("cycles", "runs", "result", "cache_hits", "cache_misses"),
    *("ipc", "python_words", "dcache_miss_rate", "l2_miss_rate", "dram_load"),
    *("busiest_link_load", "busiest_bank_load", "wall_seconds", "cycles_per_second"),
    *AREA_RESULTS,
)
"""The results of a program that have no dot in their names, and so could name a parameter too."""


def is_reserved(name: str) -> bool:
    """Return whether ``name`` is a metadata or config column."""
    return name in METADATA_COLUMNS or name.startswith(CONFIG_PREFIX)


def rename_collisions(values: Row, other_values: Row, prefix: str) -> Row:
    """Return ``values``, with ``prefix`` on each name that is reserved or in ``other_values``."""
    renamed: Row = {}
    for name, value in values.items():
        column = name
        if is_reserved(name) or name in other_values:
            while column in values or column in other_values or column in renamed:
                column = prefix + column
        renamed[column] = value
    return renamed


def flatten_values(values: Mapping[Any, Any], prefix: str = "") -> Row:
    """Convert nested ``values`` to scalar cells; ``{"a": {"b": 1}}`` gives the column ``a.b``.

    Raises:
        UsageError: A key gives an empty column name, or the same name as another key.
    """
    row: Row = {}
    for key, value in values.items():
        name = normalize_text(f"{prefix}{key}")
        if not name:
            raise UsageError(f"the key {key!r} gives an empty column name; rename it")
        if isinstance(value, Mapping):
            cells = flatten_values(value, f"{name}.")
        elif value is None:
            cells = {}
        else:
            cells = {name: _convert_to_scalar(value)}
        if duplicates := row.keys() & cells.keys():
            raise UsageError(f"two keys give the column name {min(duplicates)!r}; rename one")
        row |= cells
    return row


def get_qualified_name(definition: Any) -> str:
    """Return the ``module:name`` of a function or class."""
    return f"{definition.__module__}:{definition.__qualname__}"


def _convert_to_scalar(value: Any) -> bool | int | float | str:
    """Return ``value`` as a Python bool or number if it is one, or else as text."""
    if isinstance(value, type):
        return get_qualified_name(value)
    if hasattr(value, "tolist"):  # A NumPy scalar or array.
        value = value.tolist()
    if type(value) in (bool, int, float):
        return value  # type: ignore[no-any-return]
    return str(value)
