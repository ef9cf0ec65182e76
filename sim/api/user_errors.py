"""Report the errors of a user's program file in terms of that file."""

import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Real
from pathlib import Path
from types import TracebackType
from typing import Any

from godsont import errors
from godsont.errors import GodsontError, ProgramError, UsageError, WrongResultError

_PACKAGE_DIRECTORY = Path(errors.__file__).parent
_HIDDEN_MODULES = ("runpy", "contextlib", "functools")


@contextmanager
def translate_errors(path: Path) -> Iterator[None]:
    """Convert any exception in the block to a ``GodsontError`` that points into ``path``."""
    try:
        yield
    except ProgramError as error:
        _remove_internal_frames(error.__cause__)
        raise
    except GodsontError as error:
        # A fault that the chip reports comes out of `chip.run`, whose line would say nothing.
        origin = error.__cause__
        if origin is None and isinstance(error, UsageError):
            origin = error
        if origin and (location := _find_location(path, origin)) and ".py:" not in str(error):
            error.args = (f"{error} ({location})",)
        raise
    except AssertionError as error:
        reason = f": {str(error).strip()}" if str(error) else ""
        raise WrongResultError(f"a check failed ({_find_location(path, error)}){reason}") from error
    except Exception as error:
        _remove_internal_frames(error)
        raise ProgramError(f"{path} raised {type(error).__name__}: {error}") from error
    except SystemExit as error:
        message = f"{path} exited: {error.code}"
        if error.code and not isinstance(error.code, Real):
            raise UsageError(message) from None
        raise ProgramError(message) from None


@contextmanager
def reject_unawaited_coroutines() -> Iterator[None]:
    """Raise a ``UsageError`` after the block if a coroutine in it was never awaited.

    ``Core`` checks its own methods, but only Python's warning reveals a user's ``async def``.
    """
    messages: list[str] = []
    show_warning = warnings.showwarning

    def record_warning(message: Any, category: Any, filename: str, lineno: int, *rest: Any) -> None:
        """Record a "never awaited" warning in ``messages``, and show any other."""
        if not str(message).endswith("was never awaited"):
            show_warning(message, category, filename, lineno, *rest)
        elif _is_internal(filename):
            messages.append(str(message))
        else:
            messages.append(f"{message} ({Path(filename).name}:{lineno})")

    with warnings.catch_warnings():
        warnings.filterwarnings("always", "coroutine .* was never awaited")
        warnings.showwarning = record_warning  # type: ignore[assignment]
        try:
            yield
        finally:
            if messages:  # This takes precedence over any fault that it went on to cause.
                raise UsageError(f"{messages[0]}; put `await` before the call") from None


def _is_internal(filename: str) -> bool:
    """Return whether ``filename`` is a source file of this package."""
    return _PACKAGE_DIRECTORY in Path(filename).parents


def _find_location(path: Path, error: BaseException) -> str:
    """Return ``name:line`` of the innermost frame of ``error`` in ``path``, or an empty string."""
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == str(path)]
    return f"{path.name}:{lines[-1]}" if lines else ""


def _remove_internal_frames(error: BaseException | None) -> None:
    """Leave only the user's frames in the traceback of ``error``."""
    if error is None:
        return
    user_entries, entry = [], error.__traceback__
    while entry is not None:
        is_hidden = entry.tb_frame.f_globals.get("__name__") in _HIDDEN_MODULES
        if not is_hidden and not _is_internal(entry.tb_frame.f_code.co_filename):
            user_entries.append(entry)
        entry = entry.tb_next
    for user_entry in reversed(user_entries):
        entry = TracebackType(entry, user_entry.tb_frame, user_entry.tb_lasti, user_entry.tb_lineno)
    error.__traceback__ = entry
