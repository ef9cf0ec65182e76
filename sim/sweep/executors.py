"""The choice of where points are measured: in local processes, or on a Dask cluster."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager

from godsont.errors import UsageError
from godsont.integers import validate_int_range
from godsont.sim.sweep.dask_cluster import DaskExecutor
from godsont.sim.sweep.local_executor import LocalExecutor
from godsont.sim.util.processes import get_job_count


@contextmanager
def open_executor(*, jobs: int | None = None, scheduler: str | None = None) -> Iterator[Executor]:
    """Yield an executor for ``run_sweep``, and cancel its unfinished calls when the block exits.

    Args:
        jobs: The number of local worker processes; by default, one per CPU.
        scheduler: The address of a Dask scheduler, to use instead of local processes.

    Raises:
        UsageError: ``jobs`` is below 1, both are given, or the scheduler does not respond.
    """
    if jobs is not None:
        jobs = validate_int_range("`jobs`", jobs, 1)
    if jobs and scheduler:
        raise UsageError("a Dask cluster has its own worker count; give `jobs` or `scheduler`")
    executor = DaskExecutor(scheduler) if scheduler else LocalExecutor(jobs or get_job_count())
    try:
        yield executor
    finally:
        executor.shutdown(cancel_futures=True)
