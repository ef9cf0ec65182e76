"""`godsont noc`: the bench, synthetic traffic and BookSim's results."""

import csv
import json
from functools import partial

import numpy as np
import pytest

from godsont import ChipConfig, StuckError, UsageError, WrongResultError
from godsont.sim.cli import main
from godsont.sim.engine.engine import Engine
from godsont.sim.noc import measure_load, sweep_load
from godsont.sim.noc.bench import NetworkBench, Packets, get_terminal_index
from godsont.sim.noc.terminal import SCHEDULE_ROWS
from godsont.sim.noc.traffic import PATTERNS, generate_bernoulli_traffic


def make_config(width, height, **fields):
    """Return the config of a ``width`` x ``height`` chip with one L2 bank."""
    return ChipConfig(mesh_width=width, mesh_height=height, l2_banks=1, **fields)


def simulate_arrivals(config, packets, **engine_options):
    """Return the arrival cycle of each of ``packets``."""
    bench = NetworkBench(config, partial(Engine, **engine_options))
    bench.load_packets(packets)
    bench.run()
    return bench.arrived


def make_isolated_packets(config, gap):
    """Return one packet per pair of cores, ``gap`` cycles apart, and their two tile arrays."""
    sources, destinations = np.divmod(np.arange(config.cores**2), config.cores)
    created = gap * np.arange(len(sources))
    return (
        Packets(get_terminal_index(sources), get_terminal_index(destinations), created),
        sources,
        destinations,
    )


def make_random_packets(config, count, cycles, seed):
    """Return ``count`` packets between random terminals, created within ``cycles``."""
    rng = np.random.default_rng(seed)
    return Packets(
        *rng.integers(2 * config.cores, size=(2, count)), rng.integers(cycles, size=count)
    )


@pytest.mark.parametrize(
    "config", [make_config(8, 8), make_config(5, 2), make_config(1, 1)], ids=["8x8", "5x2", "1x1"]
)
def test_zero_load_latency_is_two_cycles_per_router(config):
    packets, sources, destinations = make_isolated_packets(config, gap=50)
    (y, x), (to_y, to_x) = (
        np.divmod(cores, config.mesh_width) for cores in (sources, destinations)
    )
    routers = 1 + abs(x - to_x) + abs(y - to_y)
    assert (simulate_arrivals(config, packets) - packets.created == 2 * routers).all()


@pytest.mark.parametrize("depth", [1, 4])
def test_an_overloaded_network_delivers_each_packet_once_and_in_order(depth):
    config = make_config(3, 4, buffer_depth=depth)
    packets = make_random_packets(config, 20_000, cycles=1000, seed=depth)
    arrived = simulate_arrivals(config, packets)
    assert (arrived > packets.created).all()
    assert len({*zip(packets.destination, arrived, strict=True)}) == len(arrived)
    order = np.lexsort((packets.created, packets.destination, packets.source))
    same_flow = np.diff(packets.source[order] * 100 + packets.destination[order]) == 0
    assert (np.diff(arrived[order])[same_flow] > 0).all()


def test_skipping_idle_terminals_preserves_arrival_cycles():
    config = make_config(2, 2)
    packets = make_random_packets(config, 1500, cycles=1500, seed=3)
    assert (
        simulate_arrivals(config, packets) == simulate_arrivals(config, packets, skip_idle=False)
    ).all()


@pytest.mark.parametrize("gap", [0, 1, 7])
def test_schedule_longer_than_the_ring_buffer_is_refilled_in_time(gap):
    count = 3 * SCHEDULE_ROWS + 5
    packet_ids, zeros = np.arange(count), np.zeros(count, int)
    arrived = simulate_arrivals(make_config(1, 1), Packets(zeros, zeros, gap * packet_ids))
    assert (arrived == max(gap, 1) * packet_ids + 2).all()


FAULTY = """
from amaranth import Const, Mux
from godsont.hdl.noc.topology import Mesh

class Lossy(Mesh):
    def route(self, local_node, destination):
        return Const(0)

class Looping(Mesh):
    def route(self, local_node, destination):
        return Mux(local_node[0], 0, 1)
"""


@pytest.mark.parametrize("routing", ["Lossy", "Looping"])
def test_undelivered_packet_is_identified_in_the_error(tmp_path, routing):
    (tmp_path / "faulty.py").write_text(FAULTY)
    config = make_config(2, 2, routing=f"{tmp_path}/faulty.py:{routing}")
    with pytest.raises(StuckError, match="packet of cycle 5 from core0 for core3"):
        simulate_arrivals(config, Packets(*np.array([[0], [6], [5]])))
    with pytest.raises(StuckError, match="never delivered"):
        measure_load(config, traffic="hotspot", load=0.1)


def test_bench_detects_duplicated_and_misrouted_packets():
    packets = Packets(*np.array([[0, 0], [2, 2], [5, 90]]))
    bench = NetworkBench(make_config(2, 2))
    for column, value, message in ((1, 0, "twice"), (2, 0, "to the wrong port")):
        bench.load_packets(packets)
        bench.run(1)
        bench.engine.get_ram("core0", "ram", "schedule").view(np.uint32)[4 + column] = value
        with pytest.raises(WrongResultError, match=message):
            bench.run()


def test_traffic_patterns_generate_their_documented_flows():
    def collect_flows(traffic):
        packets = generate_bernoulli_traffic(make_config(4, 4), traffic, 0.5, 600, seed=1)
        assert len(packets.created) == pytest.approx(0.5 * 600 * 16, rel=0.05)
        pairs = zip(packets.source // 2, packets.destination // 2, strict=True)
        return {(divmod(source, 4), divmod(target, 4)) for source, target in pairs}

    tiles = [(y, x) for y in range(4) for x in range(4)]
    assert collect_flows("uniform") == {(a, b) for a in tiles for b in tiles}
    assert collect_flows("transpose") == {((y, x), (x, y)) for y, x in tiles}
    assert collect_flows("bitcomp") == {((y, x), (3 - y, 3 - x)) for y, x in tiles}
    assert collect_flows("hotspot") == {(tile, (2, 2)) for tile in tiles}


def test_latency_includes_source_queueing():
    """Eight cores offer twice the hot spot's bandwidth, so the source queues grow linearly."""
    point = measure_load(make_config(4, 2), traffic="hotspot", load=0.25)
    assert point.saturated
    assert point.accepted == pytest.approx(1 / 8, rel=0.01)
    assert point.latency > 1000
    assert point.cycles <= 10_000


@pytest.mark.parametrize("traffic", PATTERNS)
def test_low_load_is_accepted(traffic):
    point = measure_load(make_config(3, 3), traffic=traffic, load=0.02)
    assert not point.saturated
    assert point.accepted == pytest.approx(0.02, rel=0.06)
    assert point == measure_load(make_config(3, 3), traffic=traffic, load=0.02)
    assert point != measure_load(make_config(3, 3), traffic=traffic, load=0.02, seed=2)


def test_a_network_that_never_saturates_has_its_knee_at_full_load():
    assert sweep_load(make_config(2, 1), traffic="bitcomp").knee.load == 1


@pytest.fixture(scope="module")
def booksim(reference_dir):
    """A function that returns the first row of BookSim's results that matches its keywords."""
    with (reference_dir / "booksim_mesh8x8.csv").open() as file:
        rows = list(csv.DictReader(file))
    return lambda **filters: next(
        row for row in rows if all(row[key] == str(value) for key, value in filters.items())
    )


@pytest.mark.parametrize("traffic", ["uniform", "transpose", "bitcomp"])
@pytest.mark.parametrize("buffers", [4, 8])
def test_the_curve_agrees_with_booksim(booksim, traffic, buffers):
    curve = sweep_load(ChipConfig(buffer_depth=buffers), traffic=traffic)
    find_row = partial(booksim, traffic=traffic, buffers=buffers)
    low, high = (float(find_row(hop_cycles=hop, state="knee")["offered"]) for hop in (3, 2))
    assert 0.9 * low <= curve.knee.load <= 1.1 * high
    # BookSim also counts the links into and out of the network.
    zero_load = float(find_row(hop_cycles=2, offered=0.01)["packet_latency"])
    assert curve.zero_load_latency + 2 == pytest.approx(zero_load, abs=0.4)


def test_the_command_measures_one_load(capsys):
    assert main(["noc", "--chip", "tiny", "--traffic", "bitcomp", "--load", "0.1", "--json"]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert figures["latency"] == 6
    assert figures["accepted"] == pytest.approx(0.1, rel=0.06)
    assert main(["noc", "--chip", "tiny", "--traffic", "hotspot", "--load", "1"]) == 0
    assert "saturated" in capsys.readouterr().out


def test_the_command_sweeps_the_load_and_plots_it(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["noc", "--chip", "tiny", "--traffic", "hotspot"]) == 0
    assert "knee at 0.2" in capsys.readouterr().out
    assert (tmp_path / "build/noc-hotspot.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--load 0", "load is 0.0"),
        ("--load 1.5", "load is 1.5"),
        ("--load nan", "load is nan"),
        ("--load 0.1 --seed -1", "seed is -1"),
        ("--load 0.1 --plot a.png", "--plot needs a load sweep"),
        ("--plot a.txt", "must end in"),
        ("--traffic transpose --set mesh_height=16", "needs a square chip"),
        ("--trace a.csv --load 0.1", "omit --traffic"),
        ("--trace missing.csv", "missing.csv cannot be read"),
    ],
)
def test_bad_arguments_are_rejected(capsys, arguments, message):
    assert main(["noc", *arguments.split()]) == 2
    assert message in capsys.readouterr().err


def test_an_unknown_pattern_is_rejected():
    with pytest.raises(UsageError, match="choose from uniform"):
        measure_load(traffic="tornado", load=0.1)
