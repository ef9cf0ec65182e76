"""The events that cost energy, from the RTL's counters."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import NamedTuple

from godsont.hdl.address_map import PACKET_BYTES
from godsont.hdl.config import L2_BLOCK_BYTES, ChipConfig
from godsont.hdl.noc.router import LOCAL_PORTS


class Events(NamedTuple):
    """Totals over the whole chip. A row is 16 bytes; a core's own access is 4 or 8."""

    fp_adds: int
    fp_fmas: int
    imem_fetches: int
    spm_accesses: int
    spm_rows: int
    dcache_accesses: int
    dcache_rows: int
    l2_rows: int
    dram_bursts: int
    buffer_accesses: int
    flit_hops: int


def count_events(
    config: ChipConfig, total: Callable[[str], int], link_flits: Mapping[tuple[str, int, str], int]
) -> Events:
    """Return the events of a run from ``total(counter_name)`` and each router output's flits."""
    flits: Counter[tuple[str, str]] = Counter()
    for (network, _, port), sent in link_flits.items():
        flits[network, port] += sent
    line_transfers = total("misses") + total("write_backs")
    burst_count = total("dram_reads") + total("dram_writes")
    return Events(
        fp_adds=total("fp_adds"),
        fp_fmas=total("fp_fmas"),
        imem_fetches=total("bundles"),
        spm_accesses=total("spm_accesses"),
        # A request that leaves the network at a tile is for that tile's scratchpad.
        spm_rows=total("get_packets") + total("put_packets") + flits["request", "core"],
        dcache_accesses=total("hits") + total("misses"),
        dcache_rows=line_transfers * config.dcache_line_bytes // PACKET_BYTES,
        l2_rows=total("l2_hits")
        + total("l2_misses")
        + burst_count * L2_BLOCK_BYTES // PACKET_BYTES,
        dram_bursts=burst_count,
        # Each flit that a router sends was written to an input buffer, and read from it.
        buffer_accesses=2 * flits.total(),
        flit_hops=sum(sent for (_, port), sent in flits.items() if port not in LOCAL_PORTS),
    )
