"""The events of a core's program, keyed by bus access index, which a simulator maps to cycles."""

from collections import deque
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from godsont.sw.driver.operations import Operation
from godsont.sw.driver.transfer import Transfer

if TYPE_CHECKING:
    from godsont.sw.lang import CompiledKernel


@dataclass
class EventLog:
    """One core's event log. Access ``n`` begins in the cycle after access ``n - 1`` completes."""

    access_count: int = 0
    regions: list[tuple[int, int, str]] = field(default_factory=list)
    """The start index, the exclusive stop index and the name of each region."""
    logs: list[tuple[int, str]] = field(default_factory=list)
    """The index of the next access, and the message."""
    calls: list[tuple[int, str]] = field(default_factory=list)
    """The index of the access that ran a kernel, and the kernel's name."""
    transfers: list[tuple[int, Transfer]] = field(default_factory=list)
    """The index of the access that started a transfer, and its arguments."""
    kernels: list[CompiledKernel] = field(default_factory=list)
    """The kernels in the core's instruction memory, in address order."""
    kernel_logs: list[tuple[int, str]] = field(default_factory=list)
    """The cycle and the message of each ``kernel_print``."""
    python_word_count: int = 0
    """The memory words and kernel result words that passed through Python."""
    operations: deque[Operation] | None = None
    """A queue for a checker, which sets it before the run and empties it during the run."""

    def locate_bundle(self, pc: int) -> tuple[CompiledKernel, int] | None:
        """Return the kernel at ``pc`` and the bundle's index in it, or None for other code."""
        for kernel in self.kernels:
            if pc < len(kernel.words):
                return kernel, pc
            pc -= len(kernel.words)
        return None

    def truncate(self, completed: int, started: int) -> EventLog:
        """Return a copy without the events of accesses that were posted but never started.

        Args:
            completed: The number of accesses that completed before the run stopped.
            started: The number that started, which is ``completed`` or one more.
        """
        return replace(
            self,
            access_count=started,
            regions=[
                (start, min(stop, started), name)
                for start, stop, name in self.regions
                if start <= completed
            ],
            logs=[entry for entry in self.logs if entry[0] <= completed],
            calls=[entry for entry in self.calls if entry[0] < started],
            transfers=[entry for entry in self.transfers if entry[0] < started],
        )


class Region:
    """A context manager that logs its range of accesses, even if the run stops inside it."""

    __slots__ = ("_event_log", "_name", "_start_index")

    def __init__(self, event_log: EventLog, name: str) -> None:
        self._event_log, self._name = event_log, name

    def __enter__(self) -> None:
        self._start_index = self._event_log.access_count

    def __exit__(self, *_: object) -> None:
        self._event_log.regions.append(
            (self._start_index, self._event_log.access_count, self._name)
        )
