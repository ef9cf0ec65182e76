"""The stored rows of a running sweep: which are reusable, and how new rows replace the rest."""

import json
import shutil
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from godsont.errors import UsageError
from godsont.sim.build.cache import compute_digest, ensure_cache_directory
from godsont.sim.sweep.columns import (
    COLUMN_LIST,
    DEPENDENCY_LIST,
    PROGRAM_RESULTS,
    USER_PREFIX,
    Row,
    is_reserved,
)
from godsont.sim.sweep.fingerprint import (
    FileVersion,
    compute_fingerprint,
    compute_package_fingerprint,
    get_file_version,
)
from godsont.sim.sweep.point import Point
from godsont.sim.sweep.table import Record, SweepTable, decode_list, get_point_key
from godsont.sim.util.files import stage_output

_WORKLOAD_MEASURE = "godsont.sim.sweep.workloads:measure"
_UNLISTED_WORKLOAD_RESULTS = (
    *PROGRAM_RESULTS,
    *("size", "shape", "cores", "scheme", "kernel", "gflops", "share_of_peak", "rel_error"),
    *("l2_bytes", "traffic", "load", "accepted", "latency", "longest_latency", "saturated"),
    "packets",
)
"""The results without a dot that ``godsont sweep`` stored before rows listed their columns."""


def read_existing_table(path: Path) -> SweepTable:
    """Return the sweep that is about to be extended, or an empty one if ``path`` is absent."""
    if not path.is_file() or not path.stat().st_size:
        return SweepTable()
    try:
        return SweepTable.read(path)
    except UsageError as error:
        raise UsageError(f"{error}. The file is unchanged") from None


@contextmanager
def lock_sweep_file(path: Path) -> Iterator[None]:
    """Hold the exclusive right to write ``path``, or raise ``UsageError`` if it is taken."""
    try:
        lock = FileLock(
            ensure_cache_directory("sweeps") / f"{compute_digest(str(path.resolve()))}.lock"
        ).acquire(0)
    except Timeout:
        raise UsageError(f"another sweep is writing {path}; wait for it to finish") from None
    with lock:
        yield


class SweepStore:
    """The file ``path``, into which the rows of ``points`` are merged by key."""

    def __init__(self, path: Path, points: Mapping[str, Point]) -> None:
        self._path = path
        self._points = points
        self._new_rows: dict[str, Row] = {}
        self._file_version: FileVersion | None = None
        self._load_table()

    def has_result(self, key: str) -> bool:
        """Return whether the point ``key`` has a current row without an error."""
        records = self._records_by_key.get(key, [])
        return bool(records) and all(record and "error" not in record for record in records)

    def get_row(self, key: str) -> Row:
        """Return the row of the point ``key``, with the values that reading the file would give."""
        return self._table.decode_record(self._records_by_key[key][0])

    def add_row(self, row: Row) -> None:
        """Merge ``row`` into the table in memory, keeping a user's cells in the row it replaces."""
        self._new_rows[row["point"]] = row
        self.is_modified = True
        for record in self._records_by_key[row["point"]]:
            user_cells = self._get_user_cells(record)
            merged = self._table.encode_row(row)
            for name, text in user_cells.items():
                column = name
                while column in merged or (column != name and column in user_cells):
                    column = USER_PREFIX + column
                merged[column] = text
            self._table.add_columns([*row, *merged], at_end=self._has_user_content)
            # An interrupt at any statement leaves the user's cells in the table, which is saved.
            record.update(merged)
            for name in record.keys() - merged.keys():
                del record[name]

    def save(self) -> None:
        """Write the file if the table has changed, first merging any edits made to the file."""
        if not self.is_modified:
            return
        if get_file_version(self._path) != self._file_version:
            self._load_table()
        if self._stale_count:
            self._copy_stale_file()
        self._table.write(self._path)
        self._file_version = get_file_version(self._path)
        self.is_modified = False

    def _load_table(self) -> None:
        """Read the file, drop its stale results in memory, and merge the rows measured so far."""
        file_version = get_file_version(self._path)
        self._table = read_existing_table(self._path)
        self._compute_fingerprint = cache(compute_fingerprint)
        self._has_user_content = any(
            not get_point_key(record) or self._get_user_cells(record)
            for record in self._table.records
        )
        self._stale_count = 0
        self._records_by_key: dict[str, list[Record]] = defaultdict(list)
        for record in self._table.records:
            if key := get_point_key(record):
                self._records_by_key[key].append(record)
                if not self._is_current(key, record):
                    self._invalidate_record(record)
        for key in self._points:
            if key not in self._records_by_key:
                self._table.records.append({})
                self._records_by_key[key].append(self._table.records[-1])
        if not self._has_user_content:  # A user's rows and formulas depend on the existing order.
            keys = [key for key in self._records_by_key if key not in self._points]
            self._table.records = [
                record for key in (*keys, *self._points) for record in self._records_by_key[key]
            ]
        self.is_modified = self._stale_count > 0 or not all(map(self.has_result, self._points))
        for row in list(self._new_rows.values()):
            self.add_row(row)
        self._file_version = file_version

    def _is_current(self, key: str, record: Record) -> bool:
        """Return whether ``record`` was measured with the present code, files and tools."""
        code = record.get("code", "").strip()
        if not code.startswith(compute_package_fingerprint()):
            return False
        if "error" in record:
            return True
        dependencies = decode_list(record, DEPENDENCY_LIST) or []
        if key in self._points and not set(self._points[key].dependencies) <= set(dependencies):
            return False
        return code == self._compute_fingerprint(tuple(dependencies))

    def _invalidate_record(self, record: Record) -> None:
        """Empty ``record``; if a user added cells to it, remove only its results."""
        if "error" not in record:
            self._stale_count += 1
        user_cells = self._get_user_cells(record)
        inputs = record.get("inputs", "").split()
        retained = {name: record[name] for name in record if name in inputs or is_reserved(name)}
        record.clear()
        if user_cells:
            record.update(retained | user_cells)
            record.setdefault("error", "stale: its code or input has changed; measure it again")
            record[COLUMN_LIST] = json.dumps(inputs)
            self._table.add_columns(record, at_end=True)

    def _get_user_cells(self, record: Record) -> Record:
        """Return the cells of a point's ``record`` that the sweep did not write."""
        columns = decode_list(record, COLUMN_LIST)
        if columns is None:
            columns = self._infer_columns(record)
        sweep_columns = set(columns)
        return {
            name: text
            for name, text in record.items()
            if name not in sweep_columns and not is_reserved(name)
        }

    def _infer_columns(self, record: Record) -> list[str]:
        """Return the input and result columns of a ``record`` that does not list them."""
        inputs = record.get("inputs", "").split()
        if not record or "error" in record:
            return inputs
        names = list(self._table.header)
        # The results are between the inputs and the config.
        start = min((names.index(name) for name in inputs if name in names), default=0)
        end = next(index for index, name in enumerate(names) if is_reserved(name))
        candidates = names[start:end]
        if record.get("measure") == _WORKLOAD_MEASURE or not candidates:
            return inputs + [n for n in names if "." in n or n in _UNLISTED_WORKLOAD_RESULTS]
        return inputs + candidates

    def _copy_stale_file(self) -> None:
        """Copy the file to the first unused ``NAME.earlierN.csv``, and report that on stderr."""
        paths = (self._path.with_stem(f"{self._path.stem}.earlier{index}") for index in count(1))
        copy_path = next(path for path in paths if not path.exists())
        with stage_output(copy_path) as staged:
            shutil.copy(self._path, staged)
        print(
            f"The code or input of {self._stale_count:,} rows has changed; {copy_path} keeps them",
            file=sys.stderr,
        )
        self._stale_count = 0
