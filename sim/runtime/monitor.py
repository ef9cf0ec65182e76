"""The callbacks through which waveforms, logs and checks observe a run."""

from collections.abc import Collection, Sequence
from typing import Any

from numpy.typing import NDArray

from godsont.hdl.netlist import Netlist
from godsont.sim.engine.engine import MAX_CYCLES, Engine
from godsont.sim.runtime.core_runner import CoreRunner
from godsont.sim.runtime.report import RunReport
from godsont.sw.driver.buffers import Buffer


class Monitor:
    """An observer of one chip's runs, which changes no cycle. Each callback is optional."""

    def select_traced_blocks(self, netlist: Netlist) -> Collection[str]:
        """Return the names of the blocks to build with waveform support."""
        return ()

    def attach(self, engine: Engine) -> None:
        """Add taps to ``engine``. Called once, when the engine is created."""

    def attach_buffers(self, buffers: Sequence[Buffer]) -> None:
        """Keep the chip's live list of global ``buffers``. Called once, after ``attach``."""

    def record_host_write(self, address: int, array: NDArray[Any]) -> None:
        """Record that the host wrote ``array`` at ``address``."""

    def start(self, runners: Sequence[CoreRunner]) -> None:
        """Prepare for a run with one of ``runners`` per core. Called before cycle 0."""

    def observe(self, now: int) -> int:
        """Inspect the run before cycle ``now``, or at its end. An exception stops the run.

        Returns:
            The latest cycle at which this must be called again.
        """
        return MAX_CYCLES

    def finish(self, report: RunReport | None, error: BaseException | None) -> None:
        """Handle the end of a run, which has either a ``report`` or an ``error``."""
