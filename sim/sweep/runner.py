"""Measurement of the points for which a sweep's file has no current result."""

import time
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor, Future
from contextlib import ExitStack, suppress
from os import PathLike
from queue import Empty, SimpleQueue

from godsont.errors import GodsontError, ToolError
from godsont.sim.sweep.columns import Row
from godsont.sim.sweep.dask_cluster import SchedulerLostError
from godsont.sim.sweep.evaluation import build_error_row, evaluate_point
from godsont.sim.sweep.executors import open_executor
from godsont.sim.sweep.fingerprint import compute_fingerprint, validate_readable
from godsont.sim.sweep.imports import list_user_directories
from godsont.sim.sweep.point import Point
from godsont.sim.sweep.store import SweepStore, lock_sweep_file
from godsont.sim.util.files import validate_output_path
from godsont.sim.util.progress import open_status_line

_SAVE_INTERVAL_RATIO = 10
"""The pause after a save, as a multiple of its duration. This bounds the overhead of saving."""


def run_sweep(
    points: Iterable[Point], path: str | PathLike[str], *, executor: Executor | None = None
) -> list[Row]:
    """Measure ``points`` in parallel, reusing and extending the results in a CSV file.

    A stored row is reused if nothing that it depends on has changed. A point that fails gets a row
    with the column ``error``, and the next run retries it.

    Args:
        points: What to measure.
        path: The CSV file. Its rows of other points, and a user's columns and rows, are kept.
        executor: Where to measure; by default, in one local process per CPU.

    Returns:
        A row for each distinct point, in order.

    Raises:
        UsageError: A point's file is unreadable, or ``path`` is not a sweep or cannot be written.
        ToolError: The executor's workers or scheduler were lost.
    """
    path = validate_output_path(path, ".csv")
    points_by_key = {point.key: point for point in points}
    fingerprints = {}
    for dependencies in dict.fromkeys(point.dependencies for point in points_by_key.values()):
        validate_readable(dependencies)
        fingerprints[dependencies] = compute_fingerprint(dependencies)
    with lock_sweep_file(path), ExitStack() as stack:
        store = SweepStore(path, points_by_key)
        store.save()
        if pending := [point for key, point in points_by_key.items() if not store.has_result(key)]:
            executor = executor or stack.enter_context(open_executor())
            _measure_points(executor, pending, fingerprints, store)
        return [store.get_row(key) for key in points_by_key]


def require_success(rows: Sequence[Row], path: str | PathLike[str]) -> None:
    """Raise ``GodsontError`` if any of ``rows``, which the file ``path`` holds, has an error."""
    if errors := [row["error"] for row in rows if "error" in row]:
        raise GodsontError(
            f"{len(errors)} of {len(rows)} points failed; see the column 'error' of {path}. "
            f"The first: {errors[0]}"
        )


def _measure_points(
    executor: Executor,
    points: Sequence[Point],
    fingerprints: Mapping[tuple[str, ...], str],
    store: SweepStore,
) -> None:
    """Measure ``points`` and save their rows as they finish, even if the run is interrupted."""
    pending: dict[Future[Row], Point] = {}
    finished: SimpleQueue[Future[Row]] = SimpleQueue()
    failure_count = 0
    search_path = list_user_directories()
    try:
        for point in points:
            fingerprint = fingerprints[point.dependencies]
            future = executor.submit(evaluate_point, point, fingerprint, search_path)
            pending[future] = point
            future.add_done_callback(finished.put)
        with open_status_line(delay_seconds=0) as show:
            next_save_time = 0.0
            while pending:
                progress = f"Measured {len(points) - len(pending)} of {len(points)} points"
                show(f"{progress}, {failure_count} failed" if failure_count else progress)
                timeout = None
                if store.is_modified:
                    timeout = max(next_save_time - time.monotonic(), 0)
                with suppress(Empty):
                    future = finished.get(timeout=timeout)
                    row = _get_row(future, pending[future])
                    store.add_row(row)
                    del pending[future]
                    if "error" in row:
                        failure_count += 1
                if (start_time := time.monotonic()) >= next_save_time:
                    store.save()
                    end_time = time.monotonic()
                    next_save_time = end_time + _SAVE_INTERVAL_RATIO * (end_time - start_time)
    finally:
        for future in pending:
            if not future.cancel() and future.done() and not future.exception():
                store.add_row(future.result())
        store.save()


def _get_row(future: Future[Row], point: Point) -> Row:
    """Return the row from a finished ``future``, or an error row if its worker failed."""
    if future.cancelled():
        raise ToolError("the workers were lost; run the sweep again to resume it")
    error = future.exception()
    if isinstance(error, SchedulerLostError):
        raise error
    if error:
        return build_error_row(point, error)
    return future.result()
