"""Discovery, through Python's audit events, of the user's files that a measurement reads."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

from godsont.sim.build.cache import get_cache_root, get_entry_path
from godsont.sim.sweep.fingerprint import YOSYS, FileVersion, get_file_version
from godsont.sim.sweep.imports import is_installed

_SYSTEM_DIRECTORIES = ("/dev", "/etc", "/proc", "/sys", "/usr/lib", "/usr/share")
_OUTPUT_FLAGS = os.O_CREAT | os.O_TRUNC | os.O_APPEND

_active_logs: list[FileAccessLog] = []
_imported_files: set[str] = set()
"""The user's modules that earlier measurements in this process imported."""


class FileAccessLog:
    """The files that one thread, and the threads started after it, have opened."""

    def __init__(self) -> None:
        self._initial_directory = Path.cwd()
        self._other_thread_ids = {thread.ident for thread in threading.enumerate()}
        self._other_thread_ids.discard(threading.get_ident())
        self._read_versions: dict[str, FileVersion | None] = {}
        self._written_paths: set[str] = set()

    def record_access(self, name: str, *, is_write: bool = False) -> None:
        """Record a read or write of the file ``name``, which need not exist."""
        if threading.get_ident() in self._other_thread_ids:
            return
        if is_write:
            self._written_paths.add(os.path.realpath(name))
            return
        if name.endswith(".pyc"):
            with suppress(ValueError):
                name = source_from_cache(name)
        # A relative name stays relative, since in another directory it means another file.
        if Path.cwd() != self._initial_directory:
            name = str(Path(name).absolute())
        self._read_versions.setdefault(name, get_file_version(name))

    def list_dependencies(self) -> list[str]:
        """Return the user's files that were read and not written, and ``YOSYS`` if it was used."""
        cache_root = get_cache_root().resolve()
        synthesis_cache = get_entry_path("synthesis", "").resolve()
        dependencies = set()
        for name in self._read_versions:
            path = Path(name).resolve()
            if path.is_relative_to(synthesis_cache):
                dependencies.add(YOSYS)
            elif not path.is_relative_to(cache_root) and self._is_input(name, path):
                dependencies.add(name)
        # A module that stayed loaded is used without being opened again.
        _imported_files.update(name for name in dependencies if name.endswith(".py"))
        for module in list(sys.modules.values()):
            file = getattr(module, "__dict__", {}).get("__file__")
            if isinstance(file, str) and file in _imported_files:
                dependencies.add(file)
        return sorted(dependencies)

    def is_unchanged(self, name: str) -> bool:
        """Return whether the file ``name`` is still as it was when it was first read."""
        version = get_file_version(name)
        return self._read_versions.get(name, version) == version

    def _is_input(self, name: str, path: Path) -> bool:
        """Return whether ``name``, which resolves to ``path``, is an input of the measurement."""
        if name.startswith("<") or str(path) in self._written_paths or is_installed(path):
            return False
        if any(map(path.is_relative_to, _SYSTEM_DIRECTORIES)):
            return False
        if path.exists():
            return path.is_file()
        # An optional file that was absent is an input; a deleted temporary file is not.
        return self._read_versions[name] is None and name not in sys.path


@contextmanager
def record_file_access() -> Iterator[FileAccessLog]:
    """Yield a log of the files that Python code opens within the block."""
    _install_audit_hook()
    log = FileAccessLog()
    _active_logs.append(log)
    try:
        yield log
    finally:
        _active_logs.remove(log)


@cache
def _install_audit_hook() -> None:
    """Install the hook, once per process; Python cannot remove it."""
    sys.addaudithook(_handle_audit_event)


def _handle_audit_event(event: str, args: tuple[Any, ...]) -> None:
    """Record an event that opens or replaces a file in every active log."""
    if event == "open":
        file, mode, flags = args
        is_write = bool(flags & _OUTPUT_FLAGS)
        if mode is None and not is_write:  # From os.open, perhaps relative to a descriptor.
            return
    elif event == "os.rename":
        file, is_write = args[1], True
    elif event == "sqlite3.connect":
        file, is_write = args[0], False
    else:
        return
    if isinstance(file, str | bytes | os.PathLike):
        for log in list(_active_logs):
            with suppress(OSError, ValueError):  # An exception here would fail the user's call.
                log.record_access(os.fsdecode(file), is_write=is_write)
