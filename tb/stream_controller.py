"""The stream controller between a host, a model of the SRF and a DRAM that reorders its replies."""

from collections.abc import Iterable

import numpy as np

from godsont.hdl.dram.ports import BURST_WORDS, LINK_CREDITS, Burst
from godsont.hdl.registers import Fault
from godsont.hdl.stream.commands import ENGINES, Finished, HostRegister, SrfAccess
from godsont.hdl.stream.config import CLUSTERS
from godsont.hdl.stream.processor import CONTROLLER
from godsont.sim.export.blocks.stream import derive_stream_config
from godsont.sim.stream.host_model import build_host_accesses
from godsont.sw.stream import StreamProgram
from godsont.tb.kit import (
    Agent,
    Bench,
    Fields,
    LinkSink,
    LinkSource,
    PulseSink,
    PulseSource,
    Subject,
    scenario,
)
from godsont.tb.kit.bus import BusPort
from godsont.tb.kit.flits import expand_word_mask

SUBJECT = Subject(
    lambda config: CONTROLLER,
    configure=lambda chip: derive_stream_config(chip).changed(
        {"host_startup_cycles": 20, "command_queue_depth": 2}
    ),
)


class SrfPortModel:
    """Serves one engine's SRF port from ``words``, which is keyed by (cluster, row)."""

    def __init__(self, bench: Bench, engine: str, words: dict[tuple[int, int], int]) -> None:
        self._words = words
        self._replies = [
            PulseSource(bench, f"{engine}_word{cluster}", 32) for cluster in range(CLUSTERS)
        ]
        PulseSink(bench, f"{engine}_access", SrfAccess, self._serve)

    def _serve(self, access: Fields) -> None:
        """Execute one SRF read or write."""
        location = access["cluster"], access["row"]
        if access["write"]:
            self._words[location] = access["data"]
        else:
            self._replies[access["cluster"]].send({"value": self._words[location]})


class DramModel(Agent):
    """Executes pending bursts in random order; each takes effect when its reply is sent."""

    def __init__(self, bench: Bench) -> None:
        super().__init__(bench, "DRAM")
        self.blocks: dict[int, int] = {}
        self._pending: list[Fields] = []
        LinkSink(bench, "memory_requests", Burst, self._pending.append, 0.03, depth=LINK_CREDITS)
        self._replies = LinkSource(bench, "memory_replies", Burst, depth=LINK_CREDITS)

    @property
    def busy(self) -> bool:
        """Whether any burst is still to be executed."""
        return bool(self._pending)

    def drive(self) -> None:
        """Occasionally execute one random pending burst and queue its reply."""
        if self._pending and self.bench.chance(0.03):
            position = self.bench.rng.randrange(len(self._pending))
            burst = self._pending.pop(position)
            self.bench.cover("replies reordered", position)
            old = self.blocks.get(burst["block"], 0)
            if burst["write"]:
                self.bench.cover("partial burst", burst["mask"].bit_count() < BURST_WORDS)
                mask = expand_word_mask(burst["mask"], BURST_WORDS)
                self.blocks[burst["block"]] = old & ~mask | burst["data"] & mask
            self._replies.send(burst | {"data": old})


async def replay_accesses(bus: BusPort, program: StreamProgram) -> list[int]:
    """Perform the host accesses of ``program`` on ``bus``, and return the words read."""
    read_words = []
    for address, word, is_write in build_host_accesses(program).tolist():
        if is_write:
            await bus.write(address, word)
        else:
            read_words.append(await bus.read(address))
    return read_words


def _create_record_dtype(words: int) -> np.dtype[np.void]:
    """Return a record dtype of ``words`` 32-bit words."""
    return np.dtype([("words", np.uint32, (words,))])


def _compute_srf_layout(
    records: Iterable[Iterable[int]], row: int, width: int
) -> dict[tuple[int, int], int]:
    """Return the word at each (cluster, row) when ``records`` are stored from ``row`` on."""
    return {
        (record_index % CLUSTERS, row + record_index // CLUSTERS * width + position): word
        for record_index, record in enumerate(records)
        for position, word in enumerate(record)
    }


@scenario(
    "replies reordered", "partial burst", "memory_requests stalled", shape=[(24, 7), (168, 1)]
)
async def records_match_after_a_dram_round_trip(bench: Bench, shape: tuple[int, int]) -> None:
    (length, width), config = shape, bench.config
    srf: dict[tuple[int, int], int] = {}
    for engine in ENGINES:
        SrfPortModel(bench, engine, srf)
    DramModel(bench)
    transfers = PulseSink(bench, "host_finished", Finished)
    bus = BusPort(bench, "host_request", "host_reply")
    words = np.random.default_rng(bench.rng.getrandbits(32)).integers(1 << 32, size=shape)
    records = words.astype(np.uint32).reshape(-1).view(_create_record_dtype(width))
    program = StreamProgram(config)
    outbound, inbound = (program.stream(records.dtype, length) for _ in range(2))
    in_dram = program.region(np.zeros_like(records))
    program.load(outbound, program.region(records, on_host=True))
    for _ in range(3):  # More commands than the queue holds.
        program.store(outbound, in_dram)
        program.load(inbound, in_dram)
    program.store(inbound, program.region(np.zeros_like(records), on_host=True))
    await bench.reset()
    assert await replay_accesses(bus, program) == [*words.reshape(-1).tolist(), 0]
    rows = words.tolist()
    assert srf == _compute_srf_layout(rows, outbound.starts[0], width) | _compute_srf_layout(
        rows, inbound.starts[0], width
    )
    min_cycles = config.host_startup_cycles + config.host_cycles_per_word * (words.size - 1)
    assert transfers.count == 2
    assert all(
        min_cycles <= transfer["cycles"] <= min_cycles + 8 for transfer in transfers.received
    )


@scenario()
async def invalid_accesses_fault(bench: Bench) -> None:
    bus = BusPort(bench, "host_request", "host_reply")
    await bench.reset()
    for address, word in (
        (HostRegister.DATA, 1),
        (HostRegister.DATA, None),
        (HostRegister.COMMAND, None),
        (HostRegister.STATUS, 1),
        (1 << 20, None),
    ):
        await bus.expect_fault(Fault.UNMAPPED, address, address, word)
    assert await bus.read(HostRegister.STATUS) == 0
