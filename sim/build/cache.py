"""The user's cache of builds, which several processes can share.

An entry is ``builds/<kind>/<name>``: a directory with a manifest of checksums, or a blob that
starts with its checksum. A corrupt entry counts as missing. Installed tools are in ``tools/``;
they are neither checksummed nor pruned.
"""

import errno
import hashlib
import os
import re
import shutil
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from platformdirs import user_cache_path

from godsont.errors import ToolError
from godsont.sim.build.entry_locks import EntryLocks, get_entry_locks

DEFAULT_MAX_MEBIBYTES = 2048
_MANIFEST = ".complete"
_CHECKSUM_BYTES = 4
_MIN_FREE_BYTES = 64 << 10
_PRUNE_INTERVAL_FRACTION = 16
_DISK_FULL_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_DISK_FULL_PATTERN = "No space left on device|quota exceeded|File size limit|File too large"

# For each cache root, the bytes that this process has added since it last pruned.
_added_bytes: dict[Path, int] = {}


def get_cache_root() -> Path:
    """Return the cache's directory, which ``GODSONT_CACHE_DIR`` overrides. It may not exist."""
    return Path(os.environ.get("GODSONT_CACHE_DIR") or user_cache_path("godsont")).absolute()


def get_entry_path(kind: str, name: str) -> Path:
    """Return the path of an entry, without touching the file system."""
    return get_cache_root() / "builds" / kind / name


def ensure_cache_directory(kind: str) -> Path:
    """Create and return the directory of one kind of entry; raise ToolError if it is read-only."""
    directory = get_entry_path(kind, "")
    with _translate_write_errors(directory):
        directory.mkdir(parents=True, exist_ok=True)
        if not os.access(directory, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), directory)
    return directory


def compute_digest(*parts: object) -> str:
    """Return 20 hexadecimal digits of the SHA-256 of ``repr(parts)``."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


def is_built(directory: Path, *, checksummed: bool = True) -> bool:
    """Return whether the entry is complete and intact, and protect it from pruning until exit."""
    _get_locks().mark_in_use(directory)
    try:
        manifest = (directory / _MANIFEST).read_bytes()
        if checksummed and manifest != _compute_manifest(directory):
            return False
    except OSError:
        return False
    _record_use(directory)
    return True


def build_once(directory: Path, build: Callable[[Path], None], *, checksummed: bool = True) -> Path:
    """Call ``build`` on an empty ``directory`` unless that entry is intact; return ``directory``.

    Raises:
        ToolError: The entry must be built, and the cache is read-only or its disk is full.
    """
    if is_built(directory, checksummed=checksummed):
        return directory
    with _translate_write_errors(directory):
        directory.parent.mkdir(parents=True, exist_ok=True)
        with _get_locks().lock_for_build(directory):
            if is_built(directory, checksummed=checksummed):
                return directory
            _remove_entry(directory)
            directory.mkdir()
            with _clean_up_if_disk_is_full(directory):
                build(directory)
                check_free_space(directory)
                manifest = _compute_manifest(directory) if checksummed else b""
                (directory / _MANIFEST).write_bytes(manifest)
    if checksummed:
        _prune_if_due(_measure_size(directory))
    return directory


def load_blob(kind: str, key: str) -> bytes | None:
    """Return what :func:`store_blob` stored under ``key``; None if it is missing or corrupt."""
    path = get_entry_path(kind, key)
    try:
        content = path.read_bytes()
    except OSError:
        return None
    blob = content[_CHECKSUM_BYTES:]
    if content[:_CHECKSUM_BYTES] != _compute_checksum(key, blob):
        return None
    _record_use(path)
    return blob


def store_blob(kind: str, key: str, blob: bytes) -> None:
    """Store ``blob`` atomically under ``key``, a file name such as a :func:`digest`.

    Does nothing if the cache is read-only or full: the caller can compute the blob again.
    """
    path = get_entry_path(kind, key)
    temporary = path.with_name(f"{key}.{os.getpid()}.{threading.get_ident()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary.write_bytes(_compute_checksum(key, blob) + blob)
        temporary.replace(path)
    except OSError:
        with suppress(OSError):
            temporary.unlink()
        return
    _prune_if_due(len(blob))


def check_free_space(directory: Path) -> None:
    """Raise OSError if the disk is full. Some tools then truncate their output and exit with 0."""
    usage = shutil.disk_usage(directory)
    if usage.total and usage.free < _MIN_FREE_BYTES:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def prune_cache(max_bytes: int) -> None:
    """Remove the least recently used entries that no process is using, down to ``max_bytes``."""
    entries = []
    for path in get_cache_root().glob("builds/*/*"):
        with suppress(OSError):  # Another process may be pruning too.
            if path.suffix != ".lock":
                entries.append((path.stat().st_mtime, _measure_size(path), path))
    total_bytes = sum(size for _, size, _ in entries)
    for _, size, path in sorted(entries):
        if total_bytes <= max_bytes:
            break
        with suppress(OSError), _get_locks().lock_if_unused(path) as is_unused:
            if is_unused:
                _remove_entry(path)
                total_bytes -= size


def _prune_if_due(added_bytes: int) -> None:
    """Prune at this process's first addition, and then after each sixteenth of the limit."""
    limit = os.environ.get("GODSONT_CACHE_MIB") or str(DEFAULT_MAX_MEBIBYTES)
    if not limit.isdecimal():
        raise ToolError(f"GODSONT_CACHE_MIB is {limit!r}; it must be a non-negative integer")
    root, max_bytes = get_cache_root(), int(limit) << 20
    _added_bytes[root] = _added_bytes.get(root, max_bytes) + added_bytes
    if _added_bytes[root] >= max_bytes // _PRUNE_INTERVAL_FRACTION:
        _added_bytes[root] = 0
        prune_cache(max_bytes)


def _get_locks() -> EntryLocks:
    """Return the entry locks of the current cache root."""
    return get_entry_locks(get_cache_root())


def _record_use(path: Path) -> None:
    """Set the modification time of ``path`` to now, ignoring any ``OSError``."""
    with suppress(OSError):
        os.utime(path)


def _list_files(directory: Path) -> list[Path]:
    """Return the sorted paths of all files under ``directory``, excluding symbolic links."""
    paths = (parent / name for parent, _, names in directory.walk() for name in names)
    return sorted(path for path in paths if not path.is_symlink())


def _compute_manifest(directory: Path) -> bytes:
    """Return the name, size and CRC of each file in ``directory``."""
    lines = ["name size crc32"]
    for path in _list_files(directory):
        if path.name != _MANIFEST:
            content = path.read_bytes()
            lines.append(f"{path.relative_to(directory)} {len(content)} {zlib.crc32(content):08x}")
    return os.fsencode("\n".join(lines))


def _compute_checksum(key: str, blob: bytes) -> bytes:
    """Return the CRC-32 of ``key`` followed by ``blob``, as bytes."""
    return zlib.crc32(blob, zlib.crc32(key.encode())).to_bytes(_CHECKSUM_BYTES)


def _measure_size(entry: Path) -> int:
    """Return the bytes of disk that ``entry`` occupies."""
    return sum(512 * path.lstat().st_blocks for path in (entry, *_list_files(entry)))


def _remove_entry(entry: Path) -> None:
    """Delete the cache ``entry``, which is a directory or a file."""
    if entry.is_dir():
        shutil.rmtree(entry)
    else:
        entry.unlink(missing_ok=True)


@contextmanager
def _clean_up_if_disk_is_full(directory: Path) -> Iterator[None]:
    """Turn a tool's failure on a full disk into an OSError, and remove the partial build."""
    try:
        try:
            yield
        except ToolError as error:
            check_free_space(directory)
            if re.search(_DISK_FULL_PATTERN, str(error)):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)) from None
            raise
    except OSError:
        shutil.rmtree(directory, ignore_errors=True)
        raise


@contextmanager
def _translate_write_errors(directory: Path) -> Iterator[None]:
    """Convert an ``OSError`` into a ``ToolError`` that names the cache ``directory``."""
    try:
        yield
    except OSError as error:
        hint = "set GODSONT_CACHE_DIR to a writable directory"
        if error.errno in _DISK_FULL_ERRORS:
            hint = f"free some space there or in TMPDIR, or {hint}"
        raise ToolError(
            f"cannot write to the cache directory {directory}: {error.strerror or error}; {hint}"
        ) from None
