"""The standalone network: every packet arrives once, and in order between any two tiles."""

from functools import partial

from godsont.hdl.noc.standalone import (
    Position,
    build_noc_netlist,
    make_received_layout,
    make_sent_layout,
)
from godsont.tb.kit import (
    Bench,
    Fields,
    PulseSink,
    Scoreboard,
    StreamSink,
    StreamSource,
    Subject,
    scenario,
)

PAYLOAD_BITS = 37

SUBJECT = Subject(
    partial(build_noc_netlist, payload_bits=PAYLOAD_BITS),
    slow_variants={
        "shallow": {"mesh_width": 3, "buffer_depth": 1},
        "column": {"mesh_width": 1, "mesh_height": 4, "routing": "yx", "router_latency": 3},
        "cube": {"mesh_width": 4, "topology": "hypercube"},
        "serial": {"link_channels": 64, "link_flight": 2},
    },
)


class NocBench:
    """A source, a sink and scoreboards of arrivals and drops at every tile."""

    def __init__(self, bench: Bench, send_rate: float = 1, receive_rate: float = 1) -> None:
        self.bench, config = bench, bench.config
        self.positions = [
            (x, y) for y in range(config.mesh_height) for x in range(config.mesh_width)
        ]
        self.sources, self.arrivals, self.drops = [], {}, []
        for tile, position in enumerate(self.positions):
            arrivals = Scoreboard(
                bench, f"tile {tile}", lambda packet: (packet["source_x"], packet["source_y"])
            )
            drops = Scoreboard(bench, f"drops of tile {tile}")
            StreamSink(
                bench,
                f"out{tile}",
                make_received_layout(PAYLOAD_BITS),
                arrivals.check,
                receive_rate,
            )
            PulseSink(bench, f"dropped{tile}", Position, drops.check)
            expect = partial(self._expect_delivery, tile)
            self.sources.append(
                StreamSource(bench, f"in{tile}", make_sent_layout(PAYLOAD_BITS), expect, send_rate)
            )
            self.arrivals[position] = arrivals
            self.drops.append(drops)

    def send(self, tile: int, position: tuple[int, int]) -> None:
        """Queue a packet of random data from ``tile`` to the (x, y) ``position``."""
        data = self.bench.rng.getrandbits(PAYLOAD_BITS)
        self.sources[tile].send(
            {"data": data, "destination_x": position[0], "destination_y": position[1]}
        )

    def _expect_delivery(self, tile: int, packet: Fields) -> None:
        """Expect ``packet`` at its destination, or a drop at ``tile`` if there is no such tile."""
        x, y = self.positions[tile]
        destination = (packet["destination_x"], packet["destination_y"])
        self.bench.cover("to itself", destination == (x, y))
        self.bench.cover("off the mesh", destination not in self.arrivals)
        if destination in self.arrivals:
            self.arrivals[destination].expect(
                {"data": packet["data"], "source_x": x, "source_y": y}
            )
        else:
            self.drops[tile].expect({"x": destination[0], "y": destination[1]})


@scenario("to itself", "off the mesh", "in0 stalled", "out0 stalled", send_rate=[0.6, 1])
async def packets_arrive_under_back_pressure(bench: Bench, send_rate: float) -> None:
    noc, config = NocBench(bench, send_rate, receive_rate=0.2), bench.config
    await bench.reset()
    # A mesh 16 wide has no column outside it.
    outside = [(min(config.mesh_width, 15), 0), (0, min(config.mesh_height, 15))]
    for tile in range(config.cores):
        for _ in range(100):
            noc.send(tile, bench.rng.choice(outside if bench.rng.random() < 0.1 else noc.positions))
    await bench.drain(timeout_cycles=20_000)


@scenario()
async def single_stream_has_the_documented_latency_and_rate(bench: Bench) -> None:
    noc, config, packets = NocBench(bench), bench.config, 40
    await bench.reset()
    for _ in range(packets):
        noc.send(0, noc.positions[-1])
    await bench.until("the first packet to leave", lambda: noc.sources[0].count)
    start = bench.cycle - 1
    await bench.until("the first packet to arrive", lambda: bench[f"out{config.cores - 1}_valid"])
    latency = bench.cycle - start
    hops = sum(
        distance if config.topology == "mesh" else distance.bit_count()
        for distance in noc.positions[-1]
    )
    expected = 2 + config.router_latency + hops * config.hop_cycles
    assert latency == expected, f"it took {latency} cycles, not {expected}"
    await bench.drain()
    covers_credit_loop = config.buffer_depth >= config.router_latency + 2
    if covers_credit_loop and not config.has_serial_links:
        cycles = bench.cycle - start - latency
        assert cycles == packets, f"{packets} packets took {cycles} cycles"
