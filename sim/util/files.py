"""The one writer of output files: each is replaced completely or left unchanged."""

import io
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import BinaryIO, TextIO

from godsont.errors import UsageError
from godsont.sim.util.scratch import create_scratch_directory

PLOT_SUFFIXES = (".png", ".svg", ".pdf")


def validate_output_path(
    path: str | PathLike[str], *suffixes: str, source: str | PathLike[str] | None = None
) -> Path:
    """Return ``path`` if it can be written, so that a command can fail before it does any work.

    Raises:
        UsageError: ``path`` ends in none of ``suffixes``, is the input file ``source``, is a
            directory, or is write-protected.
    """
    path = Path(path)
    if suffixes and path.suffix.lower() not in suffixes:
        raise UsageError(f"cannot write {path}: its name must end in {' or '.join(suffixes)}")
    target = path.resolve()
    if target.is_dir():
        raise UsageError(f"cannot write {path}: it is a directory")
    if target.exists() and not _is_writable(target):
        raise UsageError(f"cannot write {path}: it is write-protected")
    if not target.parent.is_dir():
        raise UsageError(f"cannot write {path}: there is no directory {target.parent}")
    if not _is_special_file(target) and not os.access(target.parent, os.W_OK):
        raise UsageError(f"cannot write {path}: no permission to write in {target.parent}")
    if source and target.exists() and Path(source).exists() and target.samefile(source):
        raise UsageError(f"{path} is the input file; choose another name for the output")
    return path


@contextmanager
def translate_write_errors(path: str | PathLike[str]) -> Iterator[None]:
    """Report an ``OSError`` in the block, but not a broken pipe, as a failed write of ``path``."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror or error}") from None


@contextmanager
def stage_output(path: str | PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path of the same name, which replaces ``path`` if the block succeeds.

    This is for native code that opens the file itself; the caller must check that it wrote all of
    it. The new file inherits the permissions and owner of the old one.

    Raises:
        UsageError: ``path`` cannot be written, or the block raised an ``OSError``.
    """
    target = validate_output_path(path).resolve()
    is_special = _is_special_file(target)
    with translate_write_errors(path):
        with create_scratch_directory(None if is_special else target.parent) as directory:
            staged = directory / Path(path).name
            yield staged
            with staged.open("rb") as file:
                if is_special:
                    with target.open("wb") as device:
                        shutil.copyfileobj(file, device)
                else:
                    os.fsync(file.fileno())
                    _copy_permissions(target, staged)
                    staged.replace(target)


@contextmanager
def open_binary_output(path: str | PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a file whose every write is checked, and which replaces ``path`` on success."""
    with stage_output(path) as staged, io.BufferedWriter(_CheckedFile(staged, "w")) as file:
        yield file


@contextmanager
def open_text_output(path: str | PathLike[str]) -> Iterator[TextIO]:
    """Yield ``open_binary_output(path)`` as UTF-8 text, with no translation of line ends."""
    with (
        open_binary_output(path) as binary,
        io.TextIOWrapper(binary, "utf-8", errors="backslashreplace", newline="") as file,
    ):
        yield file


def write_text_outputs(directory: Path, texts: Mapping[str, str]) -> None:
    """Write each of ``texts`` to the regular file in ``directory`` that its key names.

    No file is replaced until all are on the disk, and only one is open at a time.

    Raises:
        UsageError: A file cannot be written.
    """
    for name in texts:
        validate_output_path(directory / name)
    try:
        with create_scratch_directory(directory) as staging:
            for name, text in texts.items():
                with (staging / name).open("wb") as file:
                    file.write(text.encode(errors="backslashreplace"))
                    file.flush()
                    os.fsync(file.fileno())
                _copy_permissions(directory / name, staging / name)
            for name in texts:
                (staging / name).replace(directory / name)
    except OSError as error:
        raise UsageError(f"cannot write in {directory}: {error.strerror or error}") from None


def create_output_directory(directory: Path) -> None:
    """Create ``directory`` and its parents if they are missing, or raise ``UsageError``."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"cannot create the directory {directory}: {error.strerror}") from None


class _CheckedFile(io.FileIO):
    """A file that hides its descriptor, through which NumPy would write without checking."""

    def fileno(self) -> int:
        """Raise, as a file in memory does, so that callers use ``write``."""
        raise io.UnsupportedOperation("fileno")


def _is_writable(path: Path) -> bool:
    """Return whether the permissions of ``path`` allow writing. Root respects them too."""
    return os.access(path, os.W_OK) and bool(path.stat().st_mode & 0o222)


def _is_special_file(path: Path) -> bool:
    """Return whether ``path`` is a device or named pipe, which is written and never replaced."""
    return path.exists() and not path.is_file()


def _copy_permissions(source: Path, destination: Path) -> None:
    """Give ``destination`` the mode, group, owner and ACL of ``source``, if that exists."""
    if not source.exists():
        return
    status = source.stat()
    with suppress(PermissionError):  # Only root can change the owner; a member, the group.
        os.chown(destination, -1, status.st_gid)
        os.chown(destination, status.st_uid, -1)
    shutil.copystat(source, destination)
    os.utime(destination)
