"""Run external tools so that Ctrl-C stops them, and all their children, at once."""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from godsont.errors import ToolError

# These would make the Verilator that was checked run the programs or headers of another version.
_IGNORED_VARIABLES = ("VERILATOR_ROOT", "VERILATOR_BIN", "VERILATOR_TEST_FLAGS")
_POLL_SECONDS = 0.1
_MAX_ERROR_CHARACTERS = 3000

_worker = threading.local()


def get_job_count() -> int:
    """Return the number of CPUs for builds and simulation, which ``GODSONT_JOBS`` overrides."""
    if jobs := os.environ.get("GODSONT_JOBS", ""):
        if not jobs.isdecimal() or int(jobs) < 1:
            raise ToolError(f"GODSONT_JOBS is {jobs!r}; it must be a positive integer")
        return int(jobs)
    return os.process_cpu_count() or 1


@contextmanager
def open_tool_pool() -> Iterator[ThreadPoolExecutor]:
    """Yield threads for calling :func:`run_tool`. Leaving the block kills the running tools."""
    cancelled = threading.Event()
    pool = ThreadPoolExecutor(
        get_job_count(), initializer=setattr, initargs=(_worker, "cancelled", cancelled)
    )
    try:
        yield pool
    finally:
        cancelled.set()
        pool.shutdown(cancel_futures=True)


def check_cancelled() -> None:
    """Raise CancelledError in a thread whose pool is shutting down."""
    if hasattr(_worker, "cancelled") and _worker.cancelled.is_set():
        raise CancelledError


def run_tool(
    command: Sequence[str | Path],
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    timeout_seconds: float = 3600,
) -> str:
    """Run ``command`` with ``env`` added to the environment; return its stdout and stderr.

    Raises:
        ToolError: It cannot be started, exits with a non-zero status, or exceeds the timeout.
    """
    name = Path(command[0]).name
    inherited = {key: value for key, value in os.environ.items() if key not in _IGNORED_VARIABLES}
    try:
        process = subprocess.Popen(
            command,
            cwd=cwd,
            env={**inherited, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            start_new_session=True,
        )
    except OSError as error:
        raise ToolError(f"cannot run {command[0]}: {error.strerror}") from None
    deadline, output = time.monotonic() + timeout_seconds, None
    with process:
        try:
            while output is None:
                check_cancelled()
                if time.monotonic() > deadline:
                    raise ToolError(f"{name} did not finish within {timeout_seconds:g} seconds")
                with suppress(subprocess.TimeoutExpired):
                    output = str(process.communicate(timeout=_POLL_SECONDS)[0])
        finally:
            if output is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
    if process.returncode:
        cause = f"failed with status {process.returncode}"
        if process.returncode < 0:
            cause += f" ({signal.strsignal(-process.returncode)})"
        raise ToolError(f"{name} {cause}:\n{output[-_MAX_ERROR_CHARACTERS:]}")
    return output
