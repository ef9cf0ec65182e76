"""A serial link against a timing model in exact fractions of a cycle."""

from fractions import Fraction
from math import ceil

from godsont.hdl.links import Flit
from godsont.hdl.netlist import BlockKind
from godsont.hdl.noc.serial_link import SerialLink
from godsont.tb.kit import (
    Bench,
    Fields,
    LinkSink,
    LinkSource,
    Scoreboard,
    Subject,
    random_fields,
    scenario,
)

_OPTICAL = {"link_channels": 8, "link_mbps": 6250, "link_flight": 9}

SUBJECT = Subject(
    lambda config: BlockKind("link", SerialLink),
    configure=lambda config: config if config.has_serial_links else config.changed(_OPTICAL),
    slow_variants={
        "wide": {"link_channels": 256, "link_flight": 20},
        "nearly_wide": {"link_channels": 200, "link_mbps": 1000, "link_flight": 0},
        "shallow": {"link_channels": 32, "link_mbps": 1000, "link_flight": 0, "buffer_depth": 1},
    },
)


class LinkBench:
    """A source and a sink that record the cycle in which each packet enters and leaves."""

    def __init__(self, bench: Bench, send_rate: float, credit_rate: float) -> None:
        config, depth = bench.config, bench.config.buffer_depth
        self.bench, self.scoreboard = bench, Scoreboard(bench, "packets")
        self.period = max(Fraction(256_000, config.link_channels * config.link_mbps), Fraction(1))
        self.arrival_cycles: list[int] = []
        self.departure_cycles: list[int] = []
        self.source = LinkSource(bench, "i", Flit, self._record_arrival, send_rate, depth=depth)
        self.sink = LinkSink(bench, "o", Flit, self._record_departure, credit_rate, depth=depth)

    def send(self, count: int) -> None:
        """Queue ``count`` random packets."""
        self.source.send(*(random_fields(Flit, self.bench.rng) for _ in range(count)))

    async def drain(self) -> None:
        """Wait until all packets have left, with a timeout that scales with the link's period."""
        await self.bench.drain(timeout_cycles=5000 + 100 * ceil(self.period))

    def _record_arrival(self, packet: Fields) -> None:
        """Expect ``packet`` at the output, and record the cycle in which it entered."""
        self.scoreboard.expect(packet)
        self.arrival_cycles.append(self.bench.cycle)

    def _record_departure(self, packet: Fields) -> None:
        """Check ``packet`` against the scoreboard, and record the cycle in which it left."""
        self.scoreboard.check(packet)
        self.departure_cycles.append(self.bench.cycle)

    def predict_departures(self) -> list[int]:
        """Return the cycle in which each packet leaves if the receiver never stalls."""
        cycles, finish = [], Fraction(0)
        for arrival in self.arrival_cycles:
            is_queued = arrival + 1 <= ceil(finish)
            self.bench.cover("channels busy" if is_queued else "channels free")
            start = finish if is_queued else Fraction(arrival + 1)
            finish = start + self.period
            cycles.append(ceil(finish) + self.bench.config.link_flight + 1)
        return cycles


@scenario("channels busy", "channels free")
async def packets_match_the_rate_and_flight_time(bench: Bench) -> None:
    link = LinkBench(bench, send_rate=1, credit_rate=1)
    await bench.reset()
    for burst in (1, 40, 2, 3):
        link.send(burst)
        await link.drain()
    link.source.rate = 0.7 / link.period
    link.send(30)
    await link.drain()
    assert link.departure_cycles == link.predict_departures()


@scenario("i stalled", "o stalled")
async def packets_arrive_under_back_pressure(bench: Bench) -> None:
    link = LinkBench(bench, send_rate=0.9, credit_rate=0)
    await bench.reset()
    link.send(60)
    await bench.tick(20 * ceil(link.period) + 2 * bench.config.link_flight + 40)
    link.sink.rate = 0.8 / link.period
    await link.drain()
    departures = zip(link.departure_cycles, link.predict_departures(), strict=True)
    early = [actual for actual, earliest in departures if actual < earliest]
    assert not early, f"packets left too early, in cycles {early}"
