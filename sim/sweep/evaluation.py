"""The measurement of one point on a worker, and the row that results from it."""

import json
import os
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from godsont.errors import GodsontError
from godsont.hdl.plugins import clear_loaded_files
from godsont.sim.sweep.columns import (
    COLUMN_LIST,
    DEPENDENCY_LIST,
    MEASURED_PREFIX,
    Row,
    flatten_values,
    get_qualified_name,
    rename_collisions,
)
from godsont.sim.sweep.file_access import record_file_access
from godsont.sim.sweep.fingerprint import (
    compute_fingerprint,
    compute_package_fingerprint,
    get_file_version,
)
from godsont.sim.sweep.local_executor import retire_current_worker
from godsont.sim.sweep.point import Point, is_user_defined
from godsont.sim.sweep.table import FORMAT
from godsont.sim.util.progress import open_status_line

MAX_ERROR_LENGTH = 2000


class Measurement(NamedTuple):
    """A point's results, what they depend on, and the fingerprint of those dependencies."""

    results: Row
    dependencies: list[str]
    fingerprint: str


def evaluate_point(point: Point, expected_fingerprint: str, search_path: Sequence[Path]) -> Row:
    """Measure ``point`` and return its row. A failure gives a row with the column ``error``.

    The point fails unless ``point.dependencies`` still have ``expected_fingerprint`` afterwards.
    ``search_path`` is where the parent process looked for the modules that they import.
    """
    # The next point must not see the module-level state of this one's blocks or measure function.
    clear_loaded_files()
    if is_user_defined(point.measure):
        retire_current_worker()
    try:
        measurement = _measure_point(point, search_path)
        if compute_fingerprint(point.dependencies, search_path) != expected_fingerprint:
            raise GodsontError("the worker's source files differ from those that began the sweep")
    except (Exception, SystemExit) as error:
        return build_error_row(point, error)
    return _build_row(point, measurement)


def build_error_row(point: Point, error: BaseException) -> Row:
    """Return the row of a ``point`` that failed with ``error``."""
    message = str(error).strip()
    if not message or not isinstance(error, GodsontError):
        message = f"{type(error).__name__}: {message}"
    if len(message) > MAX_ERROR_LENGTH:
        half = MAX_ERROR_LENGTH // 2
        omitted_count = len(message) - 2 * half
        message = f"{message[:half]} [{omitted_count:,} characters omitted] {message[-half:]}"
    row = _build_row(point, Measurement({}, [], compute_package_fingerprint()))
    return row | {"error": message}


def _measure_point(point: Point, search_path: Sequence[Path]) -> Measurement:
    """Call the point's measure function, and record the files and tools that it uses."""
    with (
        open_status_line(),
        record_file_access() as log,
    ):  # Only the parent process displays progress.
        for value in point.options.values():  # Native code opens files without an audit event.
            if isinstance(value, str | os.PathLike) and get_file_version(os.fspath(value)):
                log.record_access(os.fspath(value))
        results = flatten_values(point.measure(point.config, **point.options))
    dependencies = list(dict.fromkeys((*point.dependencies, *log.list_dependencies())))
    fingerprint = compute_fingerprint(dependencies, search_path)
    if not all(map(log.is_unchanged, dependencies)):
        fingerprint = compute_package_fingerprint()  # It matches nothing, so the row is stale.
    return Measurement(results, dependencies, fingerprint)


def _build_row(point: Point, measurement: Measurement) -> Row:
    """Return the input, result, config and metadata columns of a measured ``point``."""
    inputs = point.inputs
    results = rename_collisions(measurement.results, inputs, MEASURED_PREFIX)
    metadata = {
        "inputs": " ".join(inputs),
        "measure": get_qualified_name(point.measure),
        "version": version("godsont"),
        "format": FORMAT,
        COLUMN_LIST: json.dumps([*inputs, *results], separators=(",", ":")),
        DEPENDENCY_LIST: json.dumps(measurement.dependencies),
        "code": measurement.fingerprint,
        "point": point.key,
    }
    return inputs | results | point.settings | metadata
