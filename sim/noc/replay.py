"""Replay a packet log through the RTL networks."""

from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from godsont.hdl.config import ChipConfig
from godsont.sim.chip import validate_config
from godsont.sim.noc.bench import NetworkBench, Packets
from godsont.sim.noc.trace import NETWORKS, Trace, read_trace
from godsont.sim.util.progress import open_status_line


@dataclass(frozen=True)
class Replay:
    """The result of replaying a packet log.

    Attributes:
        config: The chip whose networks were simulated.
        trace: The packets of the log.
        arrived: The cycle in which each packet left its last router.
    """

    config: ChipConfig
    trace: Trace
    arrived: NDArray[np.int64]

    @property
    def latencies(self) -> NDArray[np.int64]:
        """The latency in cycles of each packet, in the order of the log."""
        return self.arrived - self.trace.packets.created

    def figures(self) -> dict[str, Any]:
        """Return summary statistics, as ``godsont noc --trace FILE --json`` prints them.

        ``accepted`` counts both networks, from the first injection to the last arrival.
        """
        sent, logged = self.trace.packets.created, self.trace.arrived
        cycles = int(self.arrived.max() - sent.min())
        return {
            "packets": len(sent),
            "cycles": cycles,
            "accepted": len(sent) / (self.config.cores * cycles),
            "latency": float(self.latencies.mean()),
            "longest_latency": int(self.latencies.max()),
            "logged_latency": None if logged is None else float((logged - sent).mean()),
        }


def replay_trace(path: str | PathLike[str], config: ChipConfig | None = None) -> Replay:
    """Replay a packet log open-loop: inject each packet at its logged cycle.

    Args:
        path: A table with the columns ``source``, ``destination`` and ``sent``.
        config: The chip; the default chip if None.

    Returns:
        The arrival cycle of each packet.

    Raises:
        UsageError: ``path`` is not a packet log for ``config``.
        WrongResultError: A packet was corrupted, duplicated or misrouted.
        StuckError: A packet was never delivered.
    """
    config = validate_config(config)
    trace = read_trace(path, config)
    bench, arrived = NetworkBench(config), np.empty_like(trace.network)
    with open_status_line(delay_seconds=0) as show:
        for index, network in enumerate(NETWORKS):
            show(f"Replaying the {network}s")
            mask = trace.network == index
            bench.load_packets(Packets(*(column[mask] for column in trace.packets)))
            bench.run()
            arrived[mask] = bench.arrived
    return Replay(config, trace, arrived)
