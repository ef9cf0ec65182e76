"""A DRAM controller against a plain array of blocks, and against the devices' timings."""

from collections import defaultdict, deque
from functools import partial
from itertools import count

from godsont.hdl.dram.ports import BURST_WORDS, LINK_CREDITS, Burst, Command, Operation
from godsont.hdl.dram_mapping import channel_of
from godsont.hdl.l2.system import get_controller_kind
from godsont.tb.kit import (
    Bench,
    Fields,
    LinkSink,
    LinkSource,
    PulseSink,
    Scoreboard,
    Subject,
    scenario,
)
from godsont.tb.kit.flits import expand_word_mask
from godsont.tb.models.dram_timing import DramTimingModel

_CLIENTS = 2
_FULL_BURST_MASK = (1 << BURST_WORDS) - 1

SUBJECT = Subject(
    lambda config: get_controller_kind(_CLIENTS),
    configure=lambda config: config.changed({"dram_queue_depth": 16}),
    slow_variants={"ddr4": {"dram_standard": "ddr4-3200", "dram_channels": 1}},
)


class DramBench:
    """Sends requests for consecutive blocks in a few rows of channel 0, and checks the replies."""

    def __init__(self, bench: Bench, credit_rate: float) -> None:
        config, self.bench = bench.config, bench
        self.timing_model, self.memory = (
            DramTimingModel(config.dram_standard),
            defaultdict[int, int](int),
        )
        self.replies = Scoreboard(bench, "replies", key=lambda burst: burst["tag"])
        self.sources = []
        for client in range(_CLIENTS):
            check = partial(self._check_reply, client)
            LinkSink(bench, f"replies{client}", Burst, check, credit_rate, depth=LINK_CREDITS)
            self.sources.append(LinkSource(bench, f"requests{client}", Burst, depth=LINK_CREDITS))
        PulseSink(bench, "commands", Command, self._check_command)
        starts = [bench.rng.randrange(config.memory_bytes // 64 - 64) for _ in range(24)]
        runs = [
            [block for block in range(start, start + 64) if channel_of(config, block) == 0][:3]
            for start in starts
        ]
        self.blocks = sorted({block for run in runs for block in run})
        self._tags = count()
        self._data_ends: deque[int] = deque()

    def request(self, block: int, write: bool, mask: int = _FULL_BURST_MASK) -> None:
        """Queue a read or a random write of ``block``, and expect its reply.

        Each block is assigned to one client, so that the order of its writes is defined.
        """
        client, data = block % _CLIENTS, self.bench.rng.getrandbits(32 * BURST_WORDS)
        header = {"block": block, "write": int(write), "tag": next(self._tags)}
        self.sources[client].send(header | {"data": data, "mask": mask})
        self.replies.expect(
            header | {"client": client} | ({} if write else {"data": self.memory[block]})
        )
        if write:
            bits = expand_word_mask(mask, BURST_WORDS)
            self.memory[block] = self.memory[block] & ~bits | data & bits

    def _check_command(self, command: Fields) -> None:
        """Check a DRAM command against the timing model, and record when its data ends."""
        operation = Operation(command["operation"])
        self.timing_model.check(
            self.bench.cycle, command["phase"], operation, command["bank"], command["row"]
        )
        self.bench.cover(operation.name.lower())
        if operation in (Operation.READ, Operation.WRITE):
            self._data_ends.append(self.timing_model.get_data_end_cycle(operation))

    def _check_reply(self, client: int, reply: Fields) -> None:
        """Check a reply to ``client``, and that it does not precede its DRAM data."""
        assert self.bench.cycle >= self._data_ends.popleft(), "a reply came before its data"
        self.replies.check(reply | {"client": client})


@scenario("precharge", "refresh", "self_refresh_entry", "requests0 stalled", "replies0 stalled")
async def bursts_match_an_array_and_meet_timing(bench: Bench) -> None:
    dram, rng = DramBench(bench, credit_rate=0.08), bench.rng
    await bench.reset()
    for block in dram.blocks:
        dram.request(block, write=True)
    for _ in range(3):
        await bench.drain()
        writes = {block: rng.random() < 0.5 for block in dram.blocks}
        for block in rng.choices(dram.blocks, k=100):
            dram.request(block, writes[block], rng.getrandbits(BURST_WORDS))
    await bench.drain()
    for block in dram.blocks:
        dram.request(block, write=False)
    await bench.until("self-refresh entry", lambda: bench["idle"] and not dram.replies.busy, 25_000)
    for counter, operation in (
        ("dram_reads", Operation.READ),
        ("dram_writes", Operation.WRITE),
        ("activates", Operation.ACTIVATE),
        ("refreshes", Operation.REFRESH),
    ):
        assert bench[f"counters_{counter}"] == dram.timing_model.command_counts[operation], (
            f"the counter {counter} differs from the commands"
        )
