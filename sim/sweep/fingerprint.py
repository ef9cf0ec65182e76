"""Fingerprints of the code, files and tools that a result depends on."""

import hashlib
import os
import stat
import time
from collections.abc import Sequence
from functools import cache, lru_cache
from importlib.metadata import PackageNotFoundError, packages_distributions, version
from pathlib import Path
from typing import NamedTuple

import godsont
from godsont.errors import UsageError
from godsont.sim.build.cache import compute_digest
from godsont.sim.sweep.imports import find_imports, list_user_directories

YOSYS = "<yosys>"
"""The dependency that stands for the version of the synthesis tool. Any other is a path."""

_PART_LENGTH = 10
_NUMERIC_LIBRARIES = ("amaranth", "numpy", "scipy")
_TIMESTAMP_RESOLUTION_NS = 2 * 10**9


class FileVersion(NamedTuple):
    """The fields of ``os.stat`` that change when a file is written or replaced."""

    inode: int
    size: int
    modified_ns: int
    changed_ns: int


def get_file_version(path: str | Path) -> FileVersion | None:
    """Return the version of the regular file ``path``, or None if there is no such file."""
    try:
        status = os.stat(path)
    except OSError, ValueError:
        return None
    if not stat.S_ISREG(status.st_mode):
        return None
    return FileVersion(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@cache
def compute_package_fingerprint() -> str:
    """Return the prefix of every fingerprint: a hash of godsont's sources and numeric libraries.

    The sources are hashed because a version number misses edits to a checkout. The leading letter
    keeps a spreadsheet from reading the result as a number.
    """
    root = Path(godsont.__file__).parent
    files = list(root.glob("*.py"))
    for layer in ("hdl", "sw", "sim"):
        files += (root / layer).rglob("*")
    sources = [file for file in sorted(files) if file.suffix in (".py", ".cpp", ".h", ".toml")]
    hashes = [_hash_file(file) for file in sources]
    return "c" + compute_digest(hashes, *map(_find_versions, _NUMERIC_LIBRARIES))[:_PART_LENGTH]


def compute_fingerprint(
    dependencies: Sequence[str], search_path: Sequence[Path] | None = None
) -> str:
    """Return a hash of godsont, of ``dependencies`` and of the modules that they import.

    Modules are looked up in ``search_path``; by default, in the user's entries of ``sys.path``.
    """
    if search_path is None:
        search_path = list_user_directories()
    paths = [Path(name) for name in dependencies if name != YOSYS]
    imports = find_imports([path for path in paths if path.suffix == ".py"], search_path)
    parts: list[object] = [_hash_file(path) for path in (*paths, *imports.files)]
    parts += map(_find_versions, imports.libraries)
    if YOSYS in dependencies:
        from godsont.sim.export.yosys import get_yosys_version

        parts.append(get_yosys_version())
    return compute_package_fingerprint() + compute_digest(*parts)[:_PART_LENGTH]


def validate_readable(dependencies: Sequence[str]) -> None:
    """Raise ``UsageError`` unless every path in ``dependencies`` is a readable regular file."""
    for name in dependencies:
        if not Path(name).exists():
            raise UsageError(f"cannot read {name}: it does not exist")
        if _hash_file(Path(name)) is None:
            raise UsageError(f"cannot read {name}: it is not a regular file with read permission")


def _hash_file(path: Path) -> str | None:
    """Return the SHA-256 of ``path``, in constant memory; None if it is not a readable file."""
    file_version = get_file_version(path)
    if file_version is None:
        return None
    if time.time_ns() - file_version.changed_ns < _TIMESTAMP_RESOLUTION_NS:
        return _hash_version.__wrapped__(path, file_version)  # Another edit may keep the version.
    return _hash_version(path, file_version)


@lru_cache(maxsize=4096)
def _hash_version(path: Path, file_version: FileVersion) -> str | None:
    """Read and hash ``path``. ``file_version`` is only part of the cache key."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None


@cache
def _find_versions(package: str) -> list[str]:
    """Return the versions of the installed distributions that provide ``package``."""
    try:
        return [version(package)]
    except PackageNotFoundError:
        return sorted(map(version, _map_packages_to_distributions().get(package, ())))


_map_packages_to_distributions = cache(packages_distributions)
