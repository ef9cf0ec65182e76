"""Run ``kernel_print`` and ``kernel_assert``, from the results that a core reports."""

import numpy as np

from godsont.hdl.core.trace import ResultRecord
from godsont.hdl.netlist import Port
from godsont.sim.engine.engine import Engine
from godsont.sim.engine.probes import LinkMonitor, extract_field
from godsont.sw.driver.event_log import EventLog
from godsont.sw.lang.debug_info import KernelAssertionError, Probe, ProbeDecoder


class ProbeReader:
    """Decodes the probes of one core's kernels. It traces only a core that has loaded some."""

    def __init__(self, engine: Engine, core: int) -> None:
        self._engine, self._core, self._block = engine, core, f"core{core}"
        # A simulator of the whole chip as one model has no core ports to record.
        is_visible = self._block in engine.instances
        self._tap = LinkMonitor(engine, Port(self._block, "result_trace")) if is_visible else None
        self._probes: dict[int, tuple[Probe, str, int]] = {}
        """The probe, the kernel's name and the bundle's index in the kernel, by pc."""

    @property
    def is_enabled(self) -> bool:
        """Whether a loaded kernel has a probe."""
        return bool(self._probes)

    def start(self, event_log: EventLog) -> None:
        """Prepare for a run whose kernels and messages are in ``event_log``."""
        self._event_log, self._decoder = event_log, ProbeDecoder()
        self._probes, self._kernel_count, self._next_entry = {}, 0, 0
        if self._tap:
            self._engine.poke(self._block, "trace_enable", 0)

    def enable_if_needed(self) -> None:
        """Enable the core's result trace if a newly loaded kernel has probes."""
        for kernel in self._event_log.kernels[self._kernel_count :]:
            if self._tap and kernel.probes:
                self._engine.poke(self._block, "trace_enable", 1)
                for bundle, probe in kernel.probes.items():
                    self._probes[self._next_entry + bundle] = probe, kernel.kernel.name, bundle
            self._kernel_count += 1
            self._next_entry += len(kernel.words)

    def read(self) -> None:
        """Log the prints that have executed since the last call.

        Raises:
            KernelAssertionError: The condition of an assertion was false.
        """
        if self._tap is None:
            return
        cycles, payloads = self._tap.drain()
        if not self._probes:
            return
        pcs = extract_field(payloads, ResultRecord, "pc")
        is_probe = np.isin(pcs, list(self._probes)) & (
            extract_field(payloads, ResultRecord, "issued") == 1
        )
        words = extract_field(payloads[is_probe], ResultRecord, "integer")
        columns = (cycles[is_probe] - 1, pcs[is_probe], words)
        for cycle, pc, word in zip(*(column.tolist() for column in columns), strict=True):
            probe, name, bundle = self._probes[pc]
            try:
                text = self._decoder.decode(probe, word)
            except KernelAssertionError as error:
                prefix = f"core {self._core}, cycle {cycle}: kernel {name}, bundle {bundle}"
                raise KernelAssertionError(f"{prefix}: {error}") from None
            if text is not None:
                self._event_log.kernel_logs.append((cycle, text))
