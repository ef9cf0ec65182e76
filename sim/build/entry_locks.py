"""Locks on cache entries, as byte ranges of one file: a process needs only one descriptor.

Each entry has two bytes. Its users hold a shared lock on the first until they exit, and its builder
holds an exclusive lock on the second. The kernel releases the locks of a killed process.
"""

import errno
import fcntl
import hashlib
import os
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from godsont.sim.util.processes import check_cancelled

_POLL_SECONDS = 0.02


class EntryLocks:
    """The locks of one cache. POSIX locks belong to a process, so threads need their own."""

    def __init__(self, root: Path) -> None:
        self._path = root / "entries.lock"
        self._descriptor: int | None = None
        self._mutex = threading.RLock()
        self._used_offsets: set[int] = set()
        self._build_mutexes: defaultdict[int, threading.Lock] = defaultdict(threading.Lock)

    def mark_in_use(self, entry: Path) -> None:
        """Keep every process from pruning ``entry`` until this one exits."""
        offset = _compute_offset(entry)
        with self._mutex, suppress(OSError):  # A read-only cache may have no lock file.
            self._used_offsets.add(offset)
            while not self._try_lock(offset, fcntl.LOCK_SH):
                time.sleep(_POLL_SECONDS)

    @contextmanager
    def lock_for_build(self, entry: Path) -> Iterator[None]:
        """Wait until no other thread or process is building ``entry``."""
        offset = _compute_offset(entry) + 1
        with self._mutex:
            mutex = self._build_mutexes[offset]
        while not mutex.acquire(timeout=_POLL_SECONDS):
            check_cancelled()
        try:
            while not self._try_lock(offset, fcntl.LOCK_EX):
                check_cancelled()
                time.sleep(_POLL_SECONDS)
            try:
                yield
            finally:
                self._try_lock(offset, fcntl.LOCK_UN)
        finally:
            mutex.release()

    @contextmanager
    def lock_if_unused(self, entry: Path) -> Iterator[bool]:
        """Yield whether no process uses ``entry``; if so, none can start to within the block."""
        offset = _compute_offset(entry)
        with self._mutex:
            if offset in self._used_offsets or not self._try_lock(offset, fcntl.LOCK_EX):
                yield False
                return
            try:
                yield True
            finally:
                self._try_lock(offset, fcntl.LOCK_UN)

    def _try_lock(self, offset: int, operation: int) -> bool:
        """Apply the lock ``operation`` to byte ``offset`` without blocking; return success."""
        descriptor = self._open()
        if operation != fcntl.LOCK_UN:
            operation |= fcntl.LOCK_NB
        try:
            fcntl.lockf(descriptor, operation, 1, offset)
        except BlockingIOError, PermissionError:
            return False
        except OSError as error:
            if error.errno == errno.EBADF:  # An exclusive lock needs a writable descriptor.
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES)) from None
            raise
        return True

    def _open(self) -> int:
        """Return the descriptor of the lock file, opening or creating it on first use."""
        with self._mutex:
            if self._descriptor is None:
                self._path.parent.mkdir(parents=True, exist_ok=True)
                is_read_only = self._path.exists() and not os.access(self._path, os.W_OK)
                flags = os.O_RDONLY if is_read_only else os.O_RDWR | os.O_CREAT
                self._descriptor = os.open(self._path, flags, 0o666)
            return self._descriptor


@cache
def get_entry_locks(root: Path) -> EntryLocks:
    """Return this process's locks on the cache at ``root``."""
    return EntryLocks(root)


def _compute_offset(entry: Path) -> int:
    """Return the even offset in the lock file for ``entry``, from a hash of its name."""
    name = os.fsencode(f"{entry.parent.name}/{entry.name}")
    return 2 * int.from_bytes(hashlib.sha256(name).digest()[:7])


os.register_at_fork(after_in_child=get_entry_locks.cache_clear)
