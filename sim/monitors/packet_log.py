"""A log of every packet that leaves the networks."""

from collections.abc import Sequence
from itertools import starmap
from typing import Any, override

import numpy as np

from godsont.hdl.address_map import get_core_index
from godsont.hdl.links import STAMP_BITS, Flit, Kind
from godsont.hdl.netlist import Port
from godsont.sim.engine.engine import MAX_CYCLES, Engine
from godsont.sim.engine.probes import LinkMonitor, extract_field
from godsont.sim.monitors.writer import RunWriter, Spool
from godsont.sim.runtime.core_runner import CoreRunner
from godsont.sim.runtime.report import RunReport
from godsont.sim.util.files import open_text_output

COLUMNS = ("source", "source_port", "destination", "destination_port", "type", "sent", "arrived")
_PORTS = ("core", "bank")
_NETWORKS = ("request", "response")
_TYPES = [f"{kind.name.lower()}_{network}" for network in _NETWORKS for kind in Kind]
_CYCLES_BETWEEN_DRAINS = 2000


class PacketLog(RunWriter):
    """Writes a CSV row for each packet, in order of arrival. Tiles are numbered as cores."""

    suffix = ".csv"

    @override
    def attach(self, engine: Engine) -> None:
        """Tap the ejection ports of every router of ``engine``, and create the spool."""
        super().attach(engine)
        self._config, self._spool = engine.netlist.config, Spool(self.path)
        self._taps = [
            (index, LinkMonitor(engine, Port(f"{network}_router{tile}", f"{port}_out")))
            for index, network in enumerate(_NETWORKS)
            for tile in range(self._config.cores)
            for port in _PORTS
        ]

    @override
    def start(self, runners: Sequence[CoreRunner]) -> None:
        """Reset the cycle of the last drain for a new run."""
        self._last_drain_cycle = 0

    @override
    def observe(self, now: int) -> int:
        """Drain the taps if a drain is due at ``now``, and return ``MAX_CYCLES``."""
        if now >= self._last_drain_cycle + _CYCLES_BETWEEN_DRAINS:
            self._last_drain_cycle = now
            self._drain_taps()
        return MAX_CYCLES

    @override
    def record_run(self, report: RunReport | None) -> None:
        """Spool the packets that remain in the taps."""
        self._drain_taps()

    @override
    def write(self) -> None:
        """Write the CSV header and the spooled packets to ``path``."""
        with open_text_output(self.path) as file:
            print(*COLUMNS, sep=",", file=file)
            self._spool.copy_to(file)

    def _drain_taps(self) -> None:
        """Append a row to the spool for each packet that arrived since the last call."""
        drained = [(network, *tap.drain()) for network, tap in self._taps]
        networks = np.concatenate([np.full(len(cycles), network) for network, cycles, _ in drained])
        arrived = np.concatenate([cycles for _, cycles, _ in drained])
        flits = np.concatenate([flits for _, _, flits in drained])
        columns: list[Any] = []
        for end in ("source", "destination"):
            columns.append(get_core_index(self._config, extract_field(flits, Flit, f"{end}.node")))  # type: ignore[arg-type]
            columns.append(extract_field(flits, Flit, f"{end}.bank"))
        types = networks * len(Kind) + extract_field(flits, Flit, "kind")
        sent = arrived - (arrived - extract_field(flits, Flit, "sent")) % (1 << STAMP_BITS)
        columns += [types, self.start_cycle + sent, self.start_cycle + arrived]
        rows = np.column_stack(columns)[np.argsort(arrived, kind="stable")]
        self._spool.append(starmap(_format_row, rows.tolist()))


def _format_row(
    source: int,
    source_port: int,
    destination: int,
    destination_port: int,
    packet_type: int,
    sent: int,
    arrived: int,
) -> str:
    """Return one line of the log; ports and the type are given as indices."""
    ends = f"{source},{_PORTS[source_port]},{destination},{_PORTS[destination_port]}"
    return f"{ends},{_TYPES[packet_type]},{sent},{arrived}\n"
