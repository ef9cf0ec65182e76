"""A test bench of one RTL network, with a terminal on every local port."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from godsont.errors import StuckError, WrongResultError
from godsont.hdl.address_map import NODE_BITS, get_core_node
from godsont.hdl.config import ChipConfig
from godsont.hdl.links import Flit
from godsont.hdl.netlist import BlockKind, Netlist, Port
from godsont.hdl.noc.network import add_network
from godsont.hdl.noc.router import LOCAL_PORTS
from godsont.sim.engine.engine import MAX_CYCLES, Engine
from godsont.sim.engine.probes import LinkMonitor, extract_field
from godsont.sim.noc.terminal import SCHEDULE, SCHEDULE_ROWS, Terminal

NOT_ARRIVED = -1
MAX_CREATION_CYCLE = 1 << 31
"""Half the range of the cycle counter; the other half is reserved for delivery."""
_TERMINAL = BlockKind("terminal", Terminal)
_STARTUP_CYCLES = 2  # A terminal reads its schedule and loads its output register before cycle 0.
_TIMEOUT_TRAVERSALS = 200


class Packets(NamedTuple):
    """Parallel arrays, indexed by packet ID.

    Attributes:
        source: The sending terminal, as :func:`get_terminal_index` numbers it.
        destination: The receiving terminal.
        created: The first cycle in which the packet may enter a router.
    """

    source: NDArray[np.int64]
    destination: NDArray[np.int64]
    created: NDArray[np.int64]


def get_terminal_index(
    tile: NDArray[np.int64], port: NDArray[np.int64] | int = 0
) -> NDArray[np.int64]:
    """Return the index of the terminal on port ``LOCAL_PORTS[port]`` of each ``tile``."""
    return len(LOCAL_PORTS) * tile + port


def estimate_traversal_cycles(config: ChipConfig) -> int:
    """Return an upper bound on the zero-load latency from corner to corner, to size runs."""
    return (config.mesh_width + config.mesh_height) * config.hop_cycles


class NetworkBench:
    """Injects packets into the routers ``router<tile>``, and checks each one that is ejected.

    Attributes:
        arrived: The cycle in which each packet left its last router, or ``NOT_ARRIVED``.
    """

    def __init__(
        self, config: ChipConfig, create_engine: Callable[[Netlist], Engine] = Engine
    ) -> None:
        self.config = config
        netlist = Netlist(config)
        add_network(netlist, "router")
        ports = [(tile, port) for tile in range(config.cores) for port in LOCAL_PORTS]
        self._terminal_names = [f"{port}{tile}" for tile, port in ports]
        for name, (tile, port) in zip(self._terminal_names, ports, strict=True):
            netlist.add(name, _TERMINAL, tile)
            netlist.link(name, "o", f"router{tile}", f"{port}_in")
            netlist.link(f"router{tile}", f"{port}_out", name, "i")
        self.engine = create_engine(netlist)
        self._monitors = [
            LinkMonitor(self.engine, Port(f"router{tile}", f"{port}_out")) for tile, port in ports
        ]
        self._endpoints = np.array(
            [
                get_core_node(config, tile) | LOCAL_PORTS.index(port) << NODE_BITS
                for tile, port in ports
            ]
        )

    def load_packets(self, packets: Packets) -> None:
        """Reset to cycle 0, and schedule each source's ``packets`` in order of creation."""
        self._packets = packets
        self.arrived = np.full(len(packets.created), NOT_ARRIVED)
        self._delivered_count = self._last_delivery_cycle = 0
        self._creation_cycles = np.sort(packets.created)
        order = np.lexsort((packets.created, packets.source))
        entries = np.zeros((len(order), 4), np.uint32)  # The four words of a ScheduleEntry.
        entries[:, 0] = packets.created[order] + _STARTUP_CYCLES - 1
        entries[:, 1] = order
        entries[:, 2] = self._endpoints[packets.destination[order]]
        entries[:, 2] |= self._endpoints[packets.source[order]].astype(np.uint32) << NODE_BITS + 1
        packet_counts = np.bincount(packets.source, minlength=len(self._terminal_names))
        schedules = np.split(entries, np.cumsum(packet_counts)[:-1])
        self._schedules = {}
        for name, schedule in zip(self._terminal_names, schedules, strict=True):
            self.engine.poke(name, "packets", len(schedule))
            if len(schedule):
                self._schedules[name] = schedule
        self._written_counts = dict.fromkeys(self._schedules, 0)
        self.engine.reset()

    @property
    def now(self) -> int:
        """The current cycle, on the time base of ``Packets.created``."""
        return self.engine.now - _STARTUP_CYCLES

    def run(self, end_cycle: int = MAX_CYCLES - _STARTUP_CYCLES) -> None:
        """Simulate until ``end_cycle``, or until every packet has arrived.

        Raises:
            WrongResultError: A packet was corrupted, duplicated or misrouted.
            StuckError: A packet was never delivered.
        """
        while self.now < end_cycle and self._delivered_count < len(self.arrived):
            horizon = self._refill_schedules()
            is_active = self.engine.advance(min(end_cycle + _STARTUP_CYCLES, horizon))
            self._collect_arrivals()
            self._check_progress(is_active)

    def drain(self) -> None:
        """Stop the sources, and simulate until every injected packet has been delivered."""
        for name in self._schedules:
            self.engine.poke(name, "packets", 0)
        step_cycles = 4 * estimate_traversal_cycles(self.config)
        while self._delivered_count < self._count_injected():
            is_active = self.engine.advance(self.engine.now + step_cycles)
            self._collect_arrivals()
            if self._delivered_count < self._count_injected():
                self._check_progress(is_active)

    def _count_injected(self) -> int:
        """Return the number of packets that the terminals have sent."""
        return sum(self.engine.peek(name, "sent") for name in self._schedules)

    def _refill_schedules(self) -> int:
        """Refill each terminal's ring buffer. Return a cycle before which none can underflow."""
        horizon = MAX_CYCLES
        for name, entries in self._schedules.items():
            start = self._written_counts[name]
            if start == len(entries):
                continue
            ring = (
                self.engine.get_ram(name, "ram", SCHEDULE)
                .view(np.uint32)
                .reshape(SCHEDULE_ROWS, -1)
            )
            end = min(len(entries), self.engine.peek(name, "sent") + SCHEDULE_ROWS)
            ring[np.arange(start, end) % SCHEDULE_ROWS] = entries[start:end]
            self._written_counts[name] = end
            if end < len(entries):
                underflow_cycle = max(self.engine.now + SCHEDULE_ROWS - 1, int(entries[end - 1, 0]))
                horizon = min(horizon, underflow_cycle)
        return horizon

    def _collect_arrivals(self) -> None:
        """Check the packets ejected since the last call, and record their cycles in ``arrived``."""
        captures = [monitor.drain() for monitor in self._monitors]
        cycles, flits = (np.concatenate(column) for column in zip(*captures, strict=True))
        if not len(cycles):
            return
        terminals = np.repeat(np.arange(len(captures)), [len(times) for times, _ in captures])
        ids = extract_field(flits, Flit, "address")
        data_words = flits[:, :16].copy().view("<u4")
        if (ids >= len(self.arrived)).any() or (data_words != ids[:, None]).any():
            raise WrongResultError("the network corrupted a packet: its data differs from its ID")
        self._reject_packets(ids[self._packets.destination[ids] != terminals], "to the wrong port")
        self._reject_packets(ids[self.arrived[ids] != NOT_ARRIVED], "twice")
        self.arrived[ids] = cycles - _STARTUP_CYCLES
        self._reject_packets(ids[self.arrived[ids] != cycles - _STARTUP_CYCLES], "twice")
        self._delivered_count += len(ids)
        self._last_delivery_cycle = int(cycles.max())

    def _reject_packets(self, ids: NDArray[np.int64], fault: str) -> None:
        """Raise ``WrongResultError`` with ``fault`` for the first packet in ``ids``, if any."""
        if len(ids):
            raise WrongResultError(f"the network delivered {self._describe_packet(ids[0])} {fault}")

    def _check_progress(self, is_active: bool) -> None:
        """Raise ``StuckError`` if packets are outstanding in an idle or timed-out network."""
        if self._delivered_count == len(self.arrived):
            return
        # A packet has been outstanding ever since more were created than have been delivered.
        next_creation_cycle = int(self._creation_cycles[self._delivered_count])
        stall_cycles = self.now - max(self._last_delivery_cycle, next_creation_cycle)
        timeout_cycles = _TIMEOUT_TRAVERSALS * estimate_traversal_cycles(self.config)
        if is_active and stall_cycles < timeout_cycles:
            return
        injected = np.concatenate(
            [rows[: self.engine.peek(name, "sent"), 1] for name, rows in self._schedules.items()]
        )
        missing = injected[self.arrived[injected] == NOT_ARRIVED]
        if not len(missing):  # The sources are stalled on credits.
            missing = np.flatnonzero(self.arrived == NOT_ARRIVED)
        oldest = missing[self._packets.created[missing].argmin()]
        cause = "a packet was dropped or is in a routing loop"
        if queues := self.engine.find_full_queues():
            cause = f"{len(queues)} queues are full, including {', '.join(queues[:4])}"
        raise StuckError(f"the network never delivered {self._describe_packet(oldest)}: {cause}")

    def _describe_packet(self, packet_id: int) -> str:
        """Return a packet's creation cycle, source and destination, for an error message."""
        source, destination, created = (int(column[packet_id]) for column in self._packets)
        names = self._terminal_names
        return f"the packet of cycle {created} from {names[source]} for {names[destination]}"
