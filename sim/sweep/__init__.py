"""Parallel measurement of many points, stored in a CSV file from which a run can resume."""

from godsont.sim.sweep.columns import Row
from godsont.sim.sweep.executors import open_executor
from godsont.sim.sweep.point import Point
from godsont.sim.sweep.query import only, select
from godsont.sim.sweep.runner import require_success, run_sweep
from godsont.sim.sweep.table import read_rows, write_rows

__all__ = [
    "Point",
    "Row",
    "only",
    "open_executor",
    "read_rows",
    "require_success",
    "run_sweep",
    "select",
    "write_rows",
]
