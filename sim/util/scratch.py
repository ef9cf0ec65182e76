"""Temporary directories that a later process removes if their owner was killed."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

_PREFIX = ".godsont-tmp-"


@contextmanager
def create_scratch_directory(parent: Path | None = None) -> Iterator[Path]:
    """Yield an empty directory in ``parent`` (default: the system's), and remove it afterwards.

    The directory is locked while it is in use. The kernel releases the lock of a killed process,
    so a directory that can be locked is stale.
    """
    if parent is None:
        parent = Path(tempfile.gettempdir())
    _remove_stale_directories(parent)
    directory, descriptor = _create_locked_directory(parent)
    try:
        yield directory
    finally:
        shutil.rmtree(directory, ignore_errors=True)
        os.close(descriptor)


def _create_locked_directory(parent: Path) -> tuple[Path, int]:
    """Return a new directory and the descriptor that holds its lock."""
    while True:  # Another process may remove the directory as stale before it is locked.
        directory = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
        try:
            descriptor = os.open(directory, os.O_RDONLY)
        except FileNotFoundError:
            continue
        with suppress(OSError):  # A file system without locks also prevents removal as stale.
            fcntl.flock(descriptor, fcntl.LOCK_SH)
        if directory.exists():
            return directory, descriptor
        os.close(descriptor)


@cache
def _remove_stale_directories(parent: Path) -> None:
    """Remove the unlocked scratch directories in ``parent``, once per process."""
    for directory in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError):
            descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(directory)
            finally:
                os.close(descriptor)
