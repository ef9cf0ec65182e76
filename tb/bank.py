"""An L2 bank, with a DRAM model that reorders bursts, against a flat memory."""

from itertools import count

import numpy as np

from godsont.hdl.address_map import GLOBAL_BASE, UNCACHED_BASE, get_bank_nodes, get_block_from_bank
from godsont.hdl.config import KIB, L2_BLOCK_BYTES
from godsont.hdl.dram.ports import LINK_CREDITS
from godsont.hdl.l2.layout import LINE_ROWS, Beat, join_block_index
from godsont.hdl.l2.system import BANK
from godsont.hdl.links import Flit, Kind
from godsont.tb.kit import (
    Agent,
    Bench,
    Fields,
    LinkSink,
    LinkSource,
    Scoreboard,
    Subject,
    random_fields,
    scenario,
)
from godsont.tb.kit.flits import FULL_ROW_MASK, ROW_BYTES, RowMemory, build_reply_header

SUBJECT = Subject(
    lambda config: BANK,
    configure=lambda config: config.changed({"l2_bytes": 4 * KIB * config.l2_banks}),
    slow_variants={
        "shallow": {"buffer_depth": 1, "l2_latency": 7, "l2_ways": 1, "l2_waiting": 2},
        "uneven": {"l2_banks": 3, "l2_ways": 8},
    },
)


def compute_line_offset(bench: Bench, tag: int, set_index: int) -> int:
    """Return the memory offset of bank 0's line with ``tag`` in the set ``set_index``."""
    line_index = join_block_index(bench.config, tag, set_index)
    return int(get_block_from_bank(bench.config, 0, line_index)) * L2_BLOCK_BYTES


class DramModel(Agent):
    """Executes each burst after a random delay, and so in any order."""

    def __init__(self, bench: Bench, seed: int, rate: float) -> None:
        super().__init__(bench, "dram")
        self.memory, self.fetch_count = RowMemory(seed), 0
        LinkSink(bench, "to_dram", Beat, self._receive_beat, rate, depth=LINK_CREDITS)
        self._replies = LinkSource(bench, "from_dram", Beat, rate=rate, depth=LINK_CREDITS)
        self._rows: list[int] = []
        self._bursts: dict[int, tuple[int, Fields, list[int]]] = {}

    @property
    def busy(self) -> bool:
        """Whether any burst is still to be executed."""
        return bool(self._bursts)

    def _receive_beat(self, beat: Fields) -> None:
        """Collect one beat from the bank, and schedule its burst after the last row."""
        if beat["write"]:
            assert beat["row"] == len(self._rows), "a write-back's rows are out of order"
            self._rows.append(beat["data"])
        if beat["row"] == LINE_ROWS - 1:
            address = compute_line_offset(self.bench, beat["line_tag"], beat["line_set"])
            assert address not in self._bursts, "two bursts for one block could be reordered"
            due = self.bench.cycle + self.bench.rng.randint(5, 60)
            self._bursts[address] = due, beat, self._rows
            self.bench.cover("several misses", len(self._bursts) > 1)
            if beat["write"]:
                self._rows = []
                self.bench.cover("partial write-back", beat["mask"] != 0xFFFF)
            else:
                self.fetch_count += 1

    def sample(self) -> None:
        """Execute the bursts that are due, and queue their replies."""
        for address, (due, beat, rows) in list(self._bursts.items()):
            if due > self.bench.cycle:
                continue
            del self._bursts[address]
            for row in range(LINE_ROWS):
                row_address = address + ROW_BYTES * row
                if beat["write"]:
                    self.memory.write(
                        row_address, rows[row], beat["mask"] >> 4 * row & FULL_ROW_MASK
                    )
                if not beat["write"] or row == LINE_ROWS - 1:
                    self._replies.send(beat | {"row": row, "data": self.memory.read(row_address)})


class BankBench:
    """Sends requests for a few blocks that conflict in two sets of bank 0, and checks replies."""

    def __init__(self, bench: Bench, request_rate: float = 1, credit_rate: float = 1) -> None:
        config, depth, seed = bench.config, bench.config.buffer_depth, bench.rng.getrandbits(16)
        self.bench, self.node = bench, get_bank_nodes(config)[0]
        self.memory, self.dram = RowMemory(seed), DramModel(bench, seed, max(credit_rate, 0.5))
        self.replies = Scoreboard(bench, "replies", key=lambda flit: flit["tag"])
        self.requests = LinkSource(
            bench, "requests", Flit, self._predict_reply, request_rate, depth=depth
        )
        LinkSink(bench, "responses", Flit, self._check_reply, credit_rate, depth=depth)
        last_tag = config.memory_bytes // (L2_BLOCK_BYTES * config.l2_banks * config.l2_sets) - 1
        tags = [*range(config.l2_ways + 2), last_tag]
        self.blocks = [
            compute_line_offset(bench, tag, set_index)
            for tag in tags
            for set_index in (0, config.l2_sets - 1)
        ]
        self._tags, self._last_write_offset = count(), -1
        self._pending_reads: dict[int, tuple[int, list[int]]] = {}

    async def start(self) -> None:
        """Fill the tag array with random bits, which the bank must ignore, and reset."""
        lines = self.bench.ram("l2_lines")
        lines.bytes[:] = np.frombuffer(self.bench.rng.randbytes(lines.bytes.size), np.uint8)
        lines.store()
        await self.bench.reset(node=self.node)

    def request(self, kind: Kind, address: int, mask: int = FULL_ROW_MASK) -> None:
        """Queue a request of ``kind`` for ``address``, with random data and a unique tag."""
        fixed = {"kind": kind.value, "address": address, "mask": mask, "tag": next(self._tags)}
        self.requests.send(random_fields(Flit, self.bench.rng, fault=0, **fixed))

    def _predict_reply(self, request: Fields) -> None:
        """Apply ``request`` to the model and expect its reply.

        A pending read may return the data of any write that is sent before its reply.
        """
        self.replies.expect(build_reply_header(request, node=self.node, bank=1))
        offset, is_write = _get_memory_offset(request), request["kind"] == Kind.WRITE.value
        if is_write:
            self.memory.write(offset, request["data"], request["mask"])
        else:
            self._pending_reads[request["tag"]] = offset, []
        for read_offset, values in self._pending_reads.values():
            if read_offset == offset:
                values.append(self.memory.read(offset))
        self.bench.cover("partial write", is_write and request["mask"] != FULL_ROW_MASK)
        self.bench.cover("read after write", not is_write and self._last_write_offset == offset)
        self._last_write_offset = offset if is_write else -1

    def _check_reply(self, reply: Fields) -> None:
        """Check the header of ``reply``, and that a read returns one of its permitted values."""
        self.replies.check(reply)
        if reply["kind"] == Kind.READ.value:
            offset, values = self._pending_reads.pop(reply["tag"])
            assert reply["data"] in values, f"read {reply['data']:#x} at offset {offset:#x}"


def _get_memory_offset(flit: Fields) -> int:
    """Return the offset in memory of the flit's cached or uncached address."""
    return flit["address"] % (UNCACHED_BASE - GLOBAL_BASE)


@scenario(
    "partial write",
    "read after write",
    "several misses",
    "partial write-back",
    "requests stalled",
    "responses stalled",
    request_rate=[0.4, 1],
)
async def reads_see_writes_under_back_pressure(bench: Bench, request_rate: float) -> None:
    bank, rng = BankBench(bench, request_rate, credit_rate=0.3), bench.rng
    await bank.start()
    for _ in range(50):
        block = rng.choice(bank.blocks) + rng.choice([GLOBAL_BASE] * 3 + [UNCACHED_BASE])
        rows, kind = range(block, block + L2_BLOCK_BYTES, ROW_BYTES), rng.choice(list(Kind)[:2])
        for row in rng.choice([rows, [rng.choice(rows)]]):
            bank.request(
                kind, row, rng.choice([FULL_ROW_MASK] * 3 + [rng.randint(1, FULL_ROW_MASK)])
            )
        bank.request(Kind.READ, rng.choice([row, rng.choice(rows)]))
    for block in bank.blocks:
        for row in range(block, block + L2_BLOCK_BYTES, ROW_BYTES):
            bank.request(Kind.READ, GLOBAL_BASE + row)
    await bench.drain(timeout_cycles=30_000)
    for pair in (("read_requests", "write_requests"), ("l2_hits", "l2_misses")):
        counted = sum(bench[f"counters_{name}"] for name in pair)
        assert counted == bank.requests.count, f"counted {counted} of {bank.requests.count}"


@scenario()
async def written_row_hits_in_l2_latency_without_fetch(bench: Bench) -> None:
    bank = BankBench(bench)
    await bank.start()
    bank.request(Kind.WRITE, GLOBAL_BASE + bank.blocks[-1])
    await bench.drain()
    await bench.tick(2)
    bank.request(Kind.READ, GLOBAL_BASE + bank.blocks[-1])
    start = bench.cycle
    await bench.until("the reply", lambda: bench["responses_valid"])
    latency = bench.cycle - start
    assert latency == bench.config.l2_latency, f"the reply took {latency} cycles"
    assert bank.dram.fetch_count == 0, "the write fetched its block"


@scenario()
async def every_uncached_access_reaches_dram(bench: Bench) -> None:
    bank = BankBench(bench)
    await bank.start()
    offset = bank.blocks[0]
    for fetch_count in range(1, 4):
        bank.request(Kind.WRITE, UNCACHED_BASE + offset)
        await bench.until("the reply", lambda: bench["responses_valid"])
        assert bank.dram.memory.read(offset) == bank.memory.read(offset), (
            "the reply preceded the DRAM write"
        )
        for row in range(min(LINE_ROWS, bench.config.l2_waiting)):
            bank.request(Kind.READ, UNCACHED_BASE + offset + ROW_BYTES * row)
        await bench.drain()
        assert bank.dram.fetch_count == fetch_count, "a block's reads must share exactly one fetch"
