"""Figures derived from the RTL's counters, for one run or for several."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from godsont.hdl.config import ChipConfig
from godsont.hdl.config.dram_timing import BURST_BYTES
from godsont.hdl.noc.endpoint import get_latency_counter_names
from godsont.hdl.noc.router import LOCAL_PORTS
from godsont.hdl.noc.topology import create_topology
from godsont.sim.energy import Energy, EnergyTable, Events, count_events
from godsont.sim.util.html_table import format_html_table

MESSAGES = ("read_request", "write_request", "read_response")
ACTIVITY_LABELS = {
    "compute": "compute",
    "dcache_stall": "D-cache stall",
    "dta_wait": "waiting for the DTA",
    "barrier": "barrier",
    "register_access": "register access",
    "finished": "finished early",
}
_UNIT_COUNTERS = {
    "fp_adder": "fp_adds",
    "fma": "fp_fmas",
    "integer": "integer_ops",
    "load_store": "memory_ops",
}
_UNIT_LABELS = {
    "fp_adder": "FP adder",
    "fma": "FMA",
    "integer": "integer",
    "load_store": "load/store",
}

type Rows = list[tuple[str, str]]


class Latency(NamedTuple):
    """Cycles from entering the network to leaving it."""

    packets: int
    mean: float
    longest: int


@dataclass(frozen=True, repr=False)
class RunStatistics(ABC):
    """The measurements of ``cycles`` cycles of a chip."""

    config: ChipConfig
    cycles: int
    cores: int
    counters: dict[str, dict[str, int]]
    """Every block's RTL counters, by block name."""
    wall_seconds: float
    engine_seconds: float
    """The part of ``wall_seconds`` that was not Python."""

    @property
    @abstractmethod
    def breakdown(self) -> dict[str, float]:
        """Mean cycles of an active core by activity; with ``finished`` they sum to ``cycles``."""

    @property
    @abstractmethod
    def regions(self) -> dict[str, float]:
        """Mean cycles of an active core in each ``core.region``."""

    @property
    @abstractmethod
    def kernel_cycles(self) -> dict[str, float]:
        """Mean cycles of an active core in each kernel, by name."""

    @property
    @abstractmethod
    def active_core_cycles(self) -> int:
        """The cycles, multiplied by the number of cores that made at least one bus access."""

    @property
    @abstractmethod
    def python_words(self) -> int:
        """The words of memory and of kernels' results that passed through Python during a run."""

    @property
    def cycles_per_second(self) -> float:
        """The simulation speed."""
        return self.cycles / self.wall_seconds

    @property
    def latency(self) -> dict[str, Latency]:
        """The network latency of each type of L2 message."""
        latencies = {}
        for message in MESSAGES:
            count_name, cycles_name, longest_name = get_latency_counter_names(message)
            packet_count = self.total(count_name)
            mean = _divide(self.total(cycles_name), packet_count)
            latencies[message] = Latency(packet_count, mean, max(self.each(longest_name).values()))
        return latencies

    @property
    def bank_load(self) -> list[float]:
        """Requests per cycle at each L2 bank."""
        reads, writes = self.each("read_requests"), self.each("write_requests")
        return [_divide(reads[bank] + writes[bank], self.cycles) for bank in reads]

    @property
    def link_flits(self) -> dict[tuple[str, int, str], int]:
        """The flits sent on each router output, by network, tile and port."""
        ports = (*create_topology(self.config).directions, *LOCAL_PORTS)  # A router may count more.
        return {
            (network, tile, port): self.counters[f"{network}_router{tile}"][port]
            for network in ("request", "response")
            for tile in range(self.config.cores)
            for port in ports
        }

    @property
    def link_load(self) -> dict[tuple[str, int, str], float]:
        """Flits per cycle on each router output."""
        return {link: _divide(flits, self.cycles) for link, flits in self.link_flits.items()}

    @property
    def unit_utilization(self) -> dict[str, float]:
        """The fraction of the active cores' cycles in which each unit issued an instruction."""
        return {
            unit: _divide(self.total(counter), self.active_core_cycles)
            for unit, counter in _UNIT_COUNTERS.items()
        }

    @property
    def ipc(self) -> float:
        """Instructions per cycle of an active core, over the whole run; 2 at most."""
        return sum(self.unit_utilization.values())

    @property
    def dcache_miss_rate(self) -> float:
        """The fraction of the D-cache accesses that missed."""
        return _divide(self.total("misses"), self.total("hits") + self.total("misses"))

    @property
    def l2_miss_rate(self) -> float:
        """The fraction of the L2 accesses that missed."""
        return _divide(self.total("l2_misses"), self.total("l2_hits") + self.total("l2_misses"))

    @property
    def dram_load(self) -> float:
        """The bytes moved to and from DRAM, as a fraction of all channels' peak bandwidth."""
        byte_count = BURST_BYTES * (self.total("dram_reads") + self.total("dram_writes"))
        peak_rate = self.config.dram_channels * self.config.dram_timing.peak_bytes_per_cycle
        return _divide(byte_count, peak_rate * self.cycles)

    @property
    def events(self) -> Events:
        """FP operations, memory and buffer accesses, and flit-hops."""
        return count_events(self.config, self.total, self.link_flits)

    def energy(self, table: EnergyTable | None = None) -> Energy:
        """Estimate the energy of ``events``.

        Args:
            table: The cost of each event; by default, published figures for 45 nm.

        Returns:
            The estimate, with its ``microjoules`` and their ``parts``.
        """
        return Energy(self.events, table or EnergyTable.default())

    def figures(self, energy_table: EnergyTable | None = None) -> dict[str, Any]:
        """Collect the main measurements.

        Args:
            energy_table: The costs for the energy estimate, as in :meth:`energy`.

        Returns:
            Plain values that can be written as JSON.
        """
        return {
            "cycles": self.cycles,
            "breakdown": self.breakdown,
            "regions": self.regions,
            "latency": {message: latency._asdict() for message, latency in self.latency.items()},
            "cache_hits": self.total("hits"),
            "cache_misses": self.total("misses"),
            "python_words": self.python_words,
            "ipc": self.ipc,
            "unit_utilization": self.unit_utilization,
            "dcache_miss_rate": self.dcache_miss_rate,
            "l2_miss_rate": self.l2_miss_rate,
            "dram_load": self.dram_load,
            "busiest_link_load": max(self.link_load.values()),
            "busiest_bank_load": max(self.bank_load),
            **self.energy(energy_table).figures(),
            "wall_seconds": self.wall_seconds,
            "cycles_per_second": self.cycles_per_second,
        }

    def each(self, counter: str) -> dict[str, int]:
        """Return the value of ``counter`` in every block that has it, by block name."""
        return {
            block: values[counter] for block, values in self.counters.items() if counter in values
        }

    def total(self, counter: str) -> int:
        """Return the sum of ``counter`` over all blocks."""
        return sum(self.each(counter).values())

    def summarize(self, *, show_regions: bool = True) -> dict[str, Rows]:
        """Return the regions, the breakdown and the utilization as (name, text) rows by heading."""
        sections = {}
        if show_regions and (regions := self.regions):
            sections["Regions (mean of the working cores)"] = self._format_cycle_rows(regions)
        activities = {ACTIVITY_LABELS[name]: cycles for name, cycles in self.breakdown.items()}
        heading = "Where the cycles went (mean of the working cores)"
        sections[heading] = self._format_cycle_rows(activities)
        sections["Utilization"] = self.describe_utilization()
        return sections

    def describe_utilization(self) -> Rows:
        """Return (name, text) rows about the use of the cores' units, the caches and DRAM."""
        units = (
            f"{_UNIT_LABELS[unit]} {share:.0%}" for unit, share in self.unit_utilization.items()
        )
        return [
            ("IPC", f"{self.ipc:.2f} of 2"),
            ("units", ", ".join(units)),
            ("miss rate", f"D-cache {self.dcache_miss_rate:.1%}, L2 {self.l2_miss_rate:.1%}"),
            ("DRAM load", f"{self.dram_load:.1%} of peak bandwidth"),
        ]

    def format_html(self, title: str, rows: Rows) -> str:
        """Return an HTML table of ``rows`` under ``title``, followed by the summary."""
        energy_row = describe_energy(self.energy())
        return format_html_table({title: [*rows, energy_row], **self.summarize()})

    def _repr_html_(self) -> str:
        """Return the table that Jupyter displays."""
        title = f"{self.cores} of the cores of the {self.config.describe_network()}"
        return self.format_html(title, [("cycles", f"{self.cycles:,}")])

    def __repr__(self) -> str:
        fields = f"cycles={self.cycles}, cores={self.cores}, breakdown={self.breakdown}"
        return f"{type(self).__name__}({fields})"

    def _format_cycle_rows(self, cycles_by_name: Mapping[str, float]) -> Rows:
        """Return a row for each entry, with its cycles and their share of all cycles."""
        return [
            (name, f"{cycles:>10,.0f}  {_divide(cycles, self.cycles):6.1%}")
            for name, cycles in cycles_by_name.items()
        ]


def describe_energy(energy: Energy) -> tuple[str, str]:
    """Return the summary's (name, text) row for ``energy``."""
    total = np.format_float_positional(energy.microjoules, 3, fractional=False, trim="-")
    events = energy.events
    counts = f"{events.fp_adds + events.fp_fmas:,} FP operations, {events.flit_hops:,} flit-hops"
    return "energy estimate", f"{total} uJ at {energy.table.process} ({counts})"


def _divide(numerator: float, denominator: float) -> float:
    """Return the ratio, or 0 if nothing was counted."""
    return numerator / denominator if denominator else 0.0
