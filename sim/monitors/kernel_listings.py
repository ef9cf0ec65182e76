"""Collect the listings of the kernels that a chip has loaded, in failed runs too."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import override

from godsont.errors import GodsontError
from godsont.sim.runtime.core_runner import CoreRunner
from godsont.sim.runtime.monitor import Monitor
from godsont.sim.runtime.report import RunReport
from godsont.sw.lang import CompiledKernel


class KernelListings(Monitor):
    """Keeps each kernel that any core loaded, in order of first use."""

    def __init__(self) -> None:
        self._kernels: dict[CompiledKernel, None] = {}

    @property
    def texts(self) -> list[str]:
        """The distinct listings."""
        return list(dict.fromkeys(kernel.listing() for kernel in self._kernels))

    @contextmanager
    def print_on_failure(self) -> Iterator[None]:
        """Print the listings if the ``with`` block raises a ``GodsontError``."""
        try:
            yield
        except GodsontError:
            for text in self.texts:
                print(text, end="\n\n", flush=True)
            raise

    @override
    def start(self, runners: Sequence[CoreRunner]) -> None:
        """Keep the event log of each of ``runners``."""
        self._event_logs = [runner.core.event_log for runner in runners]

    @override
    def finish(self, report: RunReport | None, error: BaseException | None) -> None:
        """Add the kernels in the run's event logs to the collection."""
        for event_log in self._event_logs:
            self._kernels |= dict.fromkeys(event_log.kernels)
