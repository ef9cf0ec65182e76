"""The stream processor on the engine."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from godsont.errors import ChipFaultError, StuckError, UsageError
from godsont.hdl.links import BusReply
from godsont.hdl.netlist import Port
from godsont.hdl.stream.commands import ENGINES, Finished
from godsont.hdl.stream.processor import build_stream_netlist
from godsont.sim.engine.engine import Engine
from godsont.sim.engine.probes import BusDriver, LinkMonitor, collect_stopped_drivers, extract_field
from godsont.sim.stream.host_model import build_host_accesses, collect_region_words, fill_dram
from godsont.sim.stream.report import Span, StreamReport
from godsont.sw.stream import StreamConfig, StreamProgram

_FAULT_MASK = 0xFF << 32
_TIMEOUT_CYCLES = 5_000_000  # The default limit, in addition to the host transfers.


class StreamProcessor:
    """A simulated stream processor. Its RTL is built, or loaded from the cache.

    Args:
        config: The processor's parameters; by default ``StreamConfig()``.
        skip_idle: Whether the engine skips the evaluation of idle blocks.
    """

    def __init__(self, config: StreamConfig | None = None, *, skip_idle: bool = True) -> None:
        self.config = config or StreamConfig()
        netlist = build_stream_netlist(self.config)
        self._engine = engine = Engine(netlist, skip_idle=skip_idle)
        request, reply = netlist.exports["host_request"], netlist.exports["host_reply"]
        self._host = BusDriver(engine, request, reply, _FAULT_MASK)
        self._replies = LinkMonitor(engine, reply)
        self._bundles = LinkMonitor(engine, Port("controller", "kernel_bundles"))
        self._finished = {
            name: LinkMonitor(engine, Port("controller", f"{name}_finished")) for name in ENGINES
        }

    def run(self, program: StreamProgram, *, max_cycles: int | None = None) -> StreamReport:
        """Run ``program`` from reset until its last command ends.

        Args:
            program: A program built for this processor's config.
            max_cycles: The timeout; by default five million cycles plus the host transfers' time.

        Returns:
            The contents of the regions, the cycle counts and the traffic.

        Raises:
            UsageError: ``program`` was built for another config.
            StuckError: The program has not ended after ``max_cycles``.
            ChipFaultError: A kernel overran a stream or left an output incomplete.
        """
        if program.config != self.config:
            raise UsageError("program.config differs from this processor's config")
        engine, accesses = self._engine, build_host_accesses(program)
        cycle_limit = max_cycles or _TIMEOUT_CYCLES + sum(
            self.config.host_startup_cycles + (step.words + 8) * self.config.host_cycles_per_word
            for step in program.steps
        )
        dram = engine.get_ram("dram", "storage", "dram")
        fill_dram(program, dram)
        engine.reset()
        queue: Any = np.pad(accesses, ((0, 0), (0, 2)))
        self._host.submit(queue)
        while not collect_stopped_drivers(engine, 1):
            if not engine.advance(cycle_limit) or engine.now >= cycle_limit:
                raise StuckError(
                    f"the stream program has not ended by cycle {engine.now:,}; if a kernel "
                    "takes that long, raise `max_cycles`"
                )
        if self._host.reply & _FAULT_MASK:
            raise ChipFaultError(f"the host link rejected access {len(self._host.completed):,}")
        read_words = extract_field(self._replies.drain()[1], BusReply, "data")[accesses[:, 2] == 0]
        words = collect_region_words(program, read_words.astype(np.uint32), dram)
        spans = sorted(self._iter_spans(program), key=lambda span: span.start)
        dram_counters = engine.read_counters("dram")
        issue_cycles, bundles = self._bundles.drain()
        return StreamReport(
            program,
            engine.now,
            spans,
            issue_cycles,
            bundles,
            dram_counters["dram_reads"] + dram_counters["dram_writes"],
            words,
        )

    def _iter_spans(self, program: StreamProgram) -> Iterator[Span]:
        """Yield the start and end cycle of each command, from the engines' completion events."""
        for name, actions in ENGINES.items():
            ends, payloads = self._finished[name].drain()
            starts = ends - extract_field(payloads, Finished, "cycles")
            steps = (step for step in program.steps if step.action in actions)
            for step, start, end in zip(steps, starts.tolist(), ends.tolist(), strict=True):
                yield Span(name, step.action, step.label, step.words, start, end)
