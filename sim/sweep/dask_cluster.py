"""An executor on a Dask cluster, which detects a scheduler that stops responding."""

import sys
import threading
from collections.abc import Callable
from concurrent import futures
from concurrent.futures import Executor, Future, InvalidStateError
from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any

from godsont.errors import ToolError, UsageError
from godsont.sim.sweep.local_executor import run_in_new_process

CONNECT_TIMEOUT_SECONDS = 10
RESPONSE_TIMEOUT_SECONDS = 30
_HEARTBEAT_INTERVAL_SECONDS = 1
_CLOSE_TIMEOUT_SECONDS = 3


class SchedulerLostError(ToolError):
    """The scheduler closed the connection or did not respond to a heartbeat."""


class DaskExecutor(Executor):
    """A client of a running cluster, whose scheduler reassigns the calls of a lost worker.

    Dask's client has no timeout for a request on an open connection, so each request is made from
    a daemon thread that can be abandoned.
    """

    def __init__(self, address: str) -> None:
        try:
            distributed = import_module("distributed")
        except ImportError:
            raise UsageError("`scheduler` requires Dask: pip install distributed") from None
        self._address = address
        self._futures: list[Future[Any]] = []
        self._stopped = threading.Event()

        def connect() -> bool:
            """Create the client, and return whether the cluster has a worker."""
            self._client = distributed.Client(
                address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False
            )
            return bool(self._client.nthreads())

        try:
            has_workers = _call_with_timeout(connect, 1.5 * CONNECT_TIMEOUT_SECONDS)
        except Exception as error:  # A peer that is not a scheduler causes errors of any type.
            self._close_client()
            reason = str(error) or type(error).__name__
            raise UsageError(f"cannot reach a Dask scheduler at {address}: {reason}") from None
        if not has_workers:
            print(f"Waiting for a worker to join the scheduler at {address}", file=sys.stderr)
        threading.Thread(target=self._monitor_scheduler, daemon=True).start()

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        """Schedule the call in a new process on a worker, and return its future."""
        future: Future[Any] = Future()
        self._futures.append(future)
        if self._stopped.is_set():
            raise self._create_lost_error()
        call = partial(function, *args, **kwargs)
        remote_future = self._client.submit(run_in_new_process, call, pure=False)
        remote_future.add_done_callback(partial(self._copy_outcome, future))
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Disconnect: at once with ``cancel_futures``, otherwise after the pending calls."""
        if wait and not cancel_futures:
            futures.wait(future for future in self._futures if not future.done())
        self._stopped.set()
        self._close_client()

    def _copy_outcome(self, future: Future[Any], remote_future: Any) -> None:
        """Complete ``future`` with the result or exception of Dask's ``remote_future``."""
        with suppress(InvalidStateError):
            if remote_future.cancelled():
                future.set_exception(self._create_lost_error())
                return
            try:
                result = _call_with_timeout(remote_future.result, RESPONSE_TIMEOUT_SECONDS)
            except Exception as error:
                is_lost = isinstance(error, TimeoutError) or self._client.status != "running"
                future.set_exception(self._create_lost_error() if is_lost else error)
            else:
                future.set_result(result)

    def _monitor_scheduler(self) -> None:
        """Send heartbeats until shutdown, and fail every unfinished call if one times out."""
        try:
            while not self._stopped.wait(_HEARTBEAT_INTERVAL_SECONDS):
                _call_with_timeout(self._client.nthreads, RESPONSE_TIMEOUT_SECONDS)
        except Exception:
            self._stopped.set()
            for future in self._futures:
                with suppress(InvalidStateError):
                    future.set_exception(self._create_lost_error())

    def _create_lost_error(self) -> SchedulerLostError:
        """Return the error that ends a sweep whose scheduler was lost."""
        return SchedulerLostError(
            f"the Dask scheduler at {self._address} stopped responding; "
            "restart it and run the sweep again to resume"
        )

    def _close_client(self) -> None:
        """Close the client, if there is one, without waiting long for the scheduler."""
        with suppress(Exception):
            _call_with_timeout(self._client.close, _CLOSE_TIMEOUT_SECONDS)


def _call_with_timeout[T](function: Callable[[], T], timeout_seconds: float) -> T:
    """Return ``function()``, or raise ``TimeoutError`` and leave it running in a daemon thread."""
    future: Future[T] = Future()

    def call() -> None:
        """Store the outcome of ``function()`` in ``future``."""
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    if not futures.wait([future], timeout_seconds).done:
        raise TimeoutError(f"no response within {timeout_seconds:g} seconds")
    return future.result()
