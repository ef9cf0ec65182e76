"""An executor of local worker processes that tolerates their death and can stop them."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from godsont.errors import ToolError

_STOP_TIMEOUT_SECONDS = 2

_is_retiring = threading.Event()


class LocalExecutor(Executor):
    """Worker processes, each supervised by a thread.

    Unlike in ``ProcessPoolExecutor``, a worker that dies fails only its own call, and
    ``shutdown(cancel_futures=True)`` also stops the calls that are running.
    """

    def __init__(self, worker_count: int) -> None:
        self._threads = ThreadPoolExecutor(worker_count)
        self._thread_state = threading.local()
        self._processes: set[BaseProcess] = set()
        self._lock = threading.Lock()
        self._is_stopped = False

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        """Schedule the call on a worker process, and return its future."""
        return self._threads.submit(self._call_in_worker, (function, args, kwargs))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Stop the workers: at once with ``cancel_futures``, otherwise after the pending calls."""
        self._threads.shutdown(wait=not cancel_futures, cancel_futures=cancel_futures)
        with self._lock:
            self._is_stopped = True
            processes = list(self._processes)
        for process in processes:
            process.terminate()
        for process in processes:
            process.join(_STOP_TIMEOUT_SECONDS)
            process.kill()
        self._threads.shutdown()

    def _call_in_worker(self, call: object) -> Any:
        """Send ``call`` to this thread's worker, starting one if needed, and return its result."""
        state = self._thread_state
        if not (hasattr(state, "process") and state.process.is_alive()):
            state.process, state.pipe = self._start_worker()
        try:
            state.pipe.send(call)
            error, result, is_retiring = state.pipe.recv()
        except EOFError, ConnectionError:
            self._reap_worker(state.process)
            raise ToolError(f"the worker process died (status {state.process.exitcode})") from None
        if is_retiring:
            self._reap_worker(state.process)
        if error:
            raise error
        return result

    def _start_worker(self) -> tuple[BaseProcess, Connection]:
        """Start a worker process, and return it and the parent's end of its pipe."""
        context = multiprocessing.get_context("spawn")
        parent_pipe, child_pipe = context.Pipe()
        process = context.Process(target=_serve_calls, args=(child_pipe,))
        with self._lock, child_pipe:
            if self._is_stopped:
                raise CancelledError
            process.start()
            self._processes.add(process)
        return process, parent_pipe

    def _reap_worker(self, process: BaseProcess) -> None:
        """Wait for an exiting worker, kill it if it lingers, and release its descriptors."""
        process.join(_STOP_TIMEOUT_SECONDS)
        process.kill()
        process.join()
        with self._lock:
            self._processes.discard(process)


def retire_current_worker() -> None:
    """Make this process exit after its current call, if it is a ``LocalExecutor`` worker."""
    _is_retiring.set()


def run_in_new_process(call: Callable[[], Any]) -> Any:
    """Return ``call()``, evaluated in a new process.

    A Dask worker outlives edits to a user's modules, and its threads share one interpreter.
    """
    multiprocessing.current_process().daemon = False  # A daemon may not start processes.
    with LocalExecutor(1) as executor:
        return executor.submit(call).result()


def _serve_calls(pipe: Connection) -> None:
    """Execute the calls that arrive on ``pipe`` until it closes or the worker is retired."""
    os.environ["GODSONT_JOBS"] = "1"
    os.dup2(2, 1)  # Keep what a program prints out of the command's standard output.
    # SIGTERM raises an exception, so that a compiler which the worker started is stopped too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for number in (signal.SIGINT, signal.SIGHUP):  # The parent handles the terminal's signals.
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    directory, environment = Path.cwd(), os.environ.copy()
    with suppress(KeyboardInterrupt, EOFError, ConnectionError):
        while not _is_retiring.is_set() and pipe.poll(None):
            try:
                function, args, kwargs = pipe.recv()
                pipe.send((None, function(*args, **kwargs), _is_retiring.is_set()))
            except Exception as error:
                pipe.send((error, None, _is_retiring.is_set()))
            # The next call must not inherit a program's changes to these.
            os.chdir(directory)
            os.environ.clear()
            os.environ.update(environment)


def _exit_with_parent() -> None:
    """Wait for the parent process to exit, then terminate this one."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
