"""The hypercube and serial links, in the network alone and under the chip's programs."""

from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

import numpy as np
import pytest

from godsont import Chip, ChipConfig, UsageError
from godsont.hdl.chip import build_chip_netlist
from godsont.hdl.config.network import PACKET_BITS
from godsont.hdl.links import Flit
from godsont.sim.engine.probes import LinkMonitor, extract_field
from godsont.sim.noc import measure_load
from godsont.sim.noc.bench import NetworkBench, Packets
from tests.sim.test_noc import (
    make_config,
    make_isolated_packets,
    make_random_packets,
    simulate_arrivals,
)

OPTICAL = {"link_channels": 8, "link_mbps": 6250, "link_flight": 9}
ELECTRICAL = {"link_channels": 2, "link_mbps": 1000}


def record_routes(config):
    """Return the sequence of router outputs that the RTL uses for each pair of cores."""
    bench = NetworkBench(config)
    outputs = [sender for sender, _ in bench.engine.netlist.links if "router" in sender.block]
    monitors = {output: LinkMonitor(bench.engine, output) for output in outputs}
    packets, _, _ = make_isolated_packets(config, gap=40)
    bench.load_packets(packets)
    bench.run()
    hops = defaultdict(list)
    for output, monitor in monitors.items():
        cycles, flits = monitor.drain()
        for cycle, packet_id in zip(cycles, extract_field(flits, Flit, "address"), strict=True):
            hops[packet_id].append((cycle, output))
    assert len(hops) == config.cores**2
    return [[output for _, output in sorted(hops[packet_id])] for packet_id in sorted(hops)]


def sort_channels(config):
    """Sort the channels so that a packet holding one only ever waits for a later one."""
    graph = TopologicalSorter()
    for route in record_routes(config):
        for held, requested in pairwise(route):
            graph.add(requested, held)
    return list(graph.static_order())


@pytest.mark.parametrize(
    ("config", "links"),
    [
        (make_config(8, 8), 4 * 8 * 7),
        (make_config(8, 8, topology="hypercube"), 64 * 6),
        (make_config(5, 3, routing="yx"), 2 * (4 * 3 + 5 * 2)),
        (make_config(4, 2, topology="hypercube", routing="yx"), 8 * 3),
    ],
    ids=["mesh", "hypercube", "mesh-yx", "hypercube-yx"],
)
def test_the_channel_dependency_graph_has_no_cycle(config, links):
    assert len(sort_channels(config)) == links + config.cores


def test_dependency_check_detects_a_routing_that_can_deadlock(tmp_path):
    (tmp_path / "ring.py").write_text(
        "from amaranth import Mux\n"
        "from godsont.hdl.noc.topology import Mesh\n"
        "class Clockwise(Mesh):\n"
        "    def route(self, local_node, destination):\n"
        "        return Mux(local_node[4], Mux(local_node[0], 0, 2), Mux(local_node[0], 3, 1))\n"
    )
    with pytest.raises(CycleError):
        sort_channels(make_config(2, 2, routing=f"{tmp_path}/ring.py:Clockwise"))


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        (make_config(8, 8, topology="hypercube"), ["x0", "x1", "x2", "y0", "y1", "y2", "core"]),
        (make_config(4, 2, topology="hypercube", routing="yx"), ["y0", "x0", "x1", "core"]),
    ],
    ids=["xy", "yx"],
)
def test_a_hypercube_takes_one_hop_for_each_differing_bit_in_order(config, expected):
    routes = record_routes(config)
    pairs = [divmod(index, config.cores) for index in range(len(routes))]
    assert [len(route) - 1 for route in routes] == [(a ^ b).bit_count() for a, b in pairs]
    assert [output.member for output in routes[config.cores - 1]] == [f"{e}_out" for e in expected]


@pytest.mark.parametrize(
    ("links", "cycles_per_packet", "flight"), [(OPTICAL, 256 / 50, 9), (ELECTRICAL, 128, 0)]
)
def test_serial_link_serializes_packets(links, cycles_per_packet, flight):
    zeros = np.zeros(1001, int)
    arrived = simulate_arrivals(make_config(2, 1, **links), Packets(zeros, zeros + 2, zeros))
    assert arrived[0] == 2 + (2 + np.ceil(cycles_per_packet) + flight) + 2
    assert arrived[-1] - arrived[0] == pytest.approx(1000 * cycles_per_packet, abs=1)


@pytest.mark.parametrize("topology", ["mesh", "hypercube"])
def test_skipping_idle_links_preserves_arrival_cycles(topology):
    config = make_config(2, 2, topology=topology, **OPTICAL)
    packets = make_random_packets(config, 2000, cycles=3000, seed=5)
    packets.created[:500] = 0
    assert (
        simulate_arrivals(config, packets) == simulate_arrivals(config, packets, skip_idle=False)
    ).all()


def test_serial_links_saturate_at_their_rate():
    point = measure_load(make_config(2, 1, **ELECTRICAL), traffic="bitcomp", load=1)
    assert point.saturated
    assert point.accepted == pytest.approx(1 / 128, rel=0.01)
    assert not measure_load(
        make_config(2, 1, **ELECTRICAL), traffic="bitcomp", load=0.005
    ).saturated


def test_a_hypercube_carries_a_load_that_saturates_the_mesh():
    assert measure_load(make_config(8, 8), traffic="bitcomp", load=0.5).saturated
    point = measure_load(make_config(8, 8, topology="hypercube"), traffic="bitcomp", load=0.5)
    assert (point.saturated, point.latency) == (False, 2 * 7)


@pytest.mark.parametrize("links", [{}, ELECTRICAL], ids=["wide", "slow"])
def test_a_program_runs_on_a_hypercube(links):
    chip = Chip(ChipConfig.preset("tiny").changed({"topology": "hypercube", **links}))
    values = np.arange(256, dtype=np.uint32)
    shared = chip.alloc(values.nbytes)
    chip.write(shared, values)

    async def program(core):
        await core.copy(dst=core.spm_base, src=shared + 256 * core.id, nbytes=256)
        await core.barrier()
        await core.copy(dst=core.spm_base + 256, src=core.spm_of(3 - core.id), nbytes=256)
        await core.copy(dst=shared + 256 * core.id, src=core.spm_base + 256, nbytes=256)

    chip.run(program)
    assert (chip.read(shared, np.uint32, 256) == values.reshape(4, -1)[::-1].ravel()).all()


@pytest.mark.slow
def test_a_network_that_drains_slowly_is_not_stuck():
    async def program(core):
        if nbytes := {7: 1200, 63: 2400}.get(core.id):
            await core.copy(dst=core.spm_base, src=core.spm_of(0), nbytes=nbytes)

    assert Chip(ChipConfig(link_channels=1)).run(program).cycles > 225 * 256


def test_only_serial_links_are_netlist_blocks():
    def count_link_blocks(**fields):
        blocks = build_chip_netlist(ChipConfig(**fields)).blocks.values()
        return sum(block.kind.name == "link" for block in blocks)

    assert count_link_blocks() == count_link_blocks(link_channels=8, link_mbps=32_000) == 0
    assert count_link_blocks(link_flight=1) == count_link_blocks(link_channels=255) == 2 * 224
    assert Flit.as_shape().size <= PACKET_BITS


def test_a_hypercube_needs_a_power_of_two():
    with pytest.raises(UsageError, match="power of two of routers, but the chip is 6x4"):
        make_config(6, 4, topology="hypercube")
