"""The scopes and signals of an FST file, under the same names whichever simulator wrote it."""

import os
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pywellen

from godsont.errors import UsageError

_HEADER = struct.Struct(">BQQQ")  # Block type and length, first and last time.
_BLOCK_PREFIX = struct.Struct(">BQ")  # Block type, and length without the type.
_HEADER_BLOCK = 0
_GZIP_WRAPPER_BLOCK = 254


@dataclass(frozen=True)
class WaveSignal:
    """A recorded signal. ``name`` has no Verilog escape; ``scope`` names its enclosing scope."""

    name: str
    scope: str
    variable: Any

    @property
    def width(self) -> int:
        """The number of bits."""
        return int(self.variable.bitwidth)

    @property
    def gtkwave_name(self) -> str:
        """The hierarchical name and bit range by which GTKWave identifies the signal."""
        bits = f"[{self.width - 1}:0]" if self.width > 1 else ""
        return f"{self.variable.full_name}{bits}"

    @property
    def changes(self) -> list[tuple[int, int | str]]:
        """Each time and new value. A value with unknown bits is a string."""
        return list(self.variable.tv)


class Scope:
    """A module instance, or the file as a whole. Its contents are read lazily."""

    def __init__(self, name: str, source: Any) -> None:
        self.name, self._source = name, source

    @cached_property
    def children(self) -> dict[str, Scope]:
        """The scopes directly within this one, by name."""
        return {child.name: Scope(child.name, child) for child in self._source.scopes()}

    @cached_property
    def signals(self) -> dict[str, WaveSignal]:
        """The named signals of this scope, sorted by name."""
        named = {variable.name.strip("\\ "): variable for variable in self._source.vars()}
        return {
            name: WaveSignal(name, self.name, variable)
            for name, variable in sorted(named.items())
            # A `$` marks a temporary or a copy, and a leading `_` a field that is only padding.
            if variable.bitwidth and not any(mark in name for mark in ("$", "[", "._"))
        }

    def walk(self) -> Iterator[Scope]:
        """Yield this scope and all scopes within it, breadth first."""
        level = [self]
        while level:
            yield from level
            level = [child for scope in level for child in scope.children.values()]


def read_hierarchy(path: Path) -> Scope:
    """Return the root scope of the FST file ``path``, or raise UsageError if it is unreadable."""
    read_time_span(path)
    try:
        return Scope("", pywellen.Waveform(str(path)))
    except RuntimeError as error:
        raise UsageError(f"cannot read {path}, which may be unfinished: {error}") from None


def is_complete_fst(path: Path) -> bool:
    """Return whether the blocks of the FST file ``path`` cover it exactly.

    Verilator's writer reports no errors. It stops at the first failed write, and writes the header
    block last, so an incomplete file has a header of length zero or a truncated block.
    """
    with path.open("rb") as file:
        size, offset = os.fstat(file.fileno()).st_size, 0
        while offset + _BLOCK_PREFIX.size <= size:
            file.seek(offset)
            _, length = _BLOCK_PREFIX.unpack(file.read(_BLOCK_PREFIX.size))
            if length < _BLOCK_PREFIX.size - 1:
                return False
            offset += 1 + length
    return 0 < offset == size


def read_time_span(path: Path) -> tuple[int, int] | None:
    """Return the first and last time in ``path``, in its time unit; None if it is compressed.

    Raises:
        UsageError: ``path`` cannot be read or is not an FST file.
    """
    try:
        with path.open("rb") as file:
            header = file.read(_HEADER.size)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    if len(header) < _HEADER.size or header[0] not in (_HEADER_BLOCK, _GZIP_WRAPPER_BLOCK):
        raise UsageError(f"{path} is not an FST file")
    block_type, _, first, last = _HEADER.unpack(header)
    return (first, last) if block_type == _HEADER_BLOCK else None
