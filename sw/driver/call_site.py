"""The position of a call in a program, captured cheaply and resolved to a line on demand."""

from pathlib import Path
from types import CodeType

type CallSite = tuple[CodeType, int]
"""The caller's code object and bytecode offset."""


def find_line_number(site: CallSite) -> int:
    """Return the source line of ``site``."""
    code, offset = site
    return next(line or 0 for start, end, line in code.co_lines() if start <= offset < end)


def format_call_site(site: CallSite) -> str:
    """Return ``site`` as ``name.py:line``."""
    return f"{Path(site[0].co_filename).name}:{find_line_number(site)}"
