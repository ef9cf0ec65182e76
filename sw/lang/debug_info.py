"""Debug information: what ties a kernel's instructions to its source, its arrays and its prints."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from godsont.errors import ChipFaultError


class KernelAssertionError(ChipFaultError):
    """The condition of a ``kernel_assert`` was 0."""


class SourceLocation(NamedTuple):
    """A line of a Python source file."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{Path(self.file).name}:{self.line}"


class IterationTag(NamedTuple):
    """Identifies the iteration of an ``independent`` loop that a load or store belongs to."""

    source: SourceLocation
    segment: int
    """Identifies one compiled form of the loop, such as its unrolled body or its remainder."""
    depth: int
    """The number of compiled loops around the segment."""
    is_rolled: bool
    """Whether the segment is itself a compiled loop, rather than straight-line code."""
    copy: int
    """The index of the unrolled copy of the body."""


class MemoryAccess(NamedTuple):
    """A load or store instruction of a compiled kernel."""

    array: str | None
    """The name of the array parameter that the address derives from."""
    is_write: bool
    nbytes: int
    source: SourceLocation
    serial: int
    """Shared by the copies of one instruction in a loop's prologue, steady state and epilogue."""
    back_edges: tuple[int, ...]
    """The bundle of each enclosing loop's closing branch, outermost first."""
    iterations: tuple[IterationTag, ...]
    """A tag for each enclosing ``independent`` loop."""


class FormatField(NamedTuple):
    """A run-time value in a debug message."""

    dtype: str
    format_spec: str

    @property
    def word_count(self) -> int:
        """The number of 32-bit words in the value."""
        return np.dtype(self.dtype).itemsize // 4

    def format_words(self, words: Sequence[int]) -> str:
        """Return the text of the value whose bits are ``words``."""
        value = np.array(words, np.uint32).view(self.dtype)[0]
        return format(value.item(), self.format_spec) if self.format_spec else str(value)


class DebugStatement(NamedTuple):
    """A ``kernel_print`` or ``kernel_assert``. An assertion's first word is its condition."""

    source: SourceLocation
    is_assertion: bool
    parts: tuple[str | FormatField, ...]

    def format_message(self, words: Sequence[int]) -> str:
        """Return the message, with ``words`` filled into its fields in order."""
        text = ""
        for part in self.parts:
            if isinstance(part, str):
                text += part
            else:
                text += part.format_words(words[: part.word_count])
                words = words[part.word_count :]
        return text


class Probe(NamedTuple):
    """An instruction whose result is word ``word_index`` of a debug statement's ``word_count``."""

    statement: DebugStatement
    word_index: int
    word_count: int


class ProbeDecoder:
    """Reassembles the results of one core's probes into messages and assertion failures."""

    def __init__(self) -> None:
        self._words: list[int] = []

    def decode(self, probe: Probe, word: int) -> str | None:
        """Record the result of ``probe``. Probes must arrive in the order of their execution.

        Returns:
            The message of a ``kernel_print`` that this probe completes, otherwise None.

        Raises:
            KernelAssertionError: The probe completes a ``kernel_assert`` whose condition is 0.
        """
        self._words[probe.word_index :] = [word]
        statement = probe.statement
        if len(self._words) < probe.word_count:
            return None
        if not statement.is_assertion:
            return statement.format_message(self._words)
        if self._words[0]:
            return None
        error = f"kernel_assert at {statement.source} failed"
        if message := statement.format_message(self._words[1:]):
            error += f": {message}"
        raise KernelAssertionError(error)
