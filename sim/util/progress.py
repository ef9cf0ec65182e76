"""A status line for slow work, shown on a terminal only."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

_depth = 0


@contextmanager
def open_status_line(*, delay_seconds: float = 0.3) -> Iterator[Callable[[str], None]]:
    """Yield a function that sets the status line once ``after`` seconds have passed.

    It does nothing if stderr is not a terminal, or within another status line's block.
    """
    global _depth
    is_visible = _depth == 0 and sys.stderr.isatty()
    start = time.monotonic()
    line: Any = None

    def show(text: str) -> None:
        """Set the status line to ``text``, if it is visible and ``delay_seconds`` have passed."""
        nonlocal line
        if is_visible and time.monotonic() - start >= delay_seconds:
            from rich.console import Console
            from rich.text import Text

            if line is None:
                line = stack.enter_context(Console(stderr=True).status(""))
            line.update(Text(text))

    _depth += 1
    try:
        with ExitStack() as stack:
            yield show
    finally:
        _depth -= 1
