"""Errors in input files, and the one place that adds the file's path to them."""

from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike

from godsont.errors import UsageError


class FileFormatError(Exception):
    """Invalid content in an input file. The message continues a sentence after the file's path."""


@contextmanager
def translate_input_errors(path: str | PathLike[str]) -> Iterator[None]:
    """Raise a ``FileFormatError`` or ``OSError`` again as a ``UsageError`` that names ``path``."""
    try:
        yield
    except FileFormatError as error:
        raise UsageError(f"{path} {error}") from error
    except OSError as error:
        raise UsageError(
            f"{path} cannot be read ({error.strerror or error}): check the path and its permissions"
        ) from error
