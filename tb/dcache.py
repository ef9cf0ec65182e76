"""The D-cache against a flat memory, with a network model that reorders replies."""

from godsont.hdl import registers
from godsont.hdl.address_map import GLOBAL_BASE, SPM_BASE
from godsont.hdl.chip import DCACHE
from godsont.hdl.dcache.dcache import REQUEST_CREDITS
from godsont.hdl.links import CacheAccess, CacheReply, Flit, Kind
from godsont.hdl.registers import Fault
from godsont.tb.kit import (
    Bench,
    Fields,
    LinkSink,
    PulseSource,
    Subject,
    check_equal,
    random_fields,
    scenario,
    unpack,
)
from godsont.tb.kit.flits import NetworkModel, RowMemory

SUBJECT = Subject(
    lambda config: DCACHE,
    slow_variants={
        "direct": {"dcache_bytes": 1024, "dcache_ways": 1, "dcache_line_bytes": 64},
        "narrow": {"dcache_bytes": 1024, "dcache_ways": 2, "dcache_line_bytes": 16},
    },
)

UNMAPPED = GLOBAL_BASE + 0x800_0000
SYNC_KINDS = {
    registers.BARRIER: Kind.BARRIER,
    registers.LOCK_ACQUIRE: Kind.ACQUIRE,
    registers.LOCK_RELEASE: Kind.RELEASE,
}


class CacheBench:
    """Models of the core and the network around a D-cache.

    ``core_view`` is the data that loads must return; ``memory`` is that behind the network.
    """

    def __init__(self, bench: Bench, rate: float = 0.5) -> None:
        config, seed = bench.config, bench.rng.getrandbits(32)
        self.bench, self.core_view, self.memory = bench, RowMemory(seed), RowMemory(seed)
        self._accesses = PulseSource(bench, "access", CacheAccess)
        self.network = NetworkModel(
            bench, PulseSource(bench, "responses", Flit, rate=rate), self._respond
        )
        self.requests = LinkSink(
            bench, "requests", Flit, self._handle_request, rate, depth=REQUEST_CREDITS
        )
        self.sync_requests: list[tuple[Kind, int]] = []
        self.cached_accesses = self.latency = 0
        # More lines than ways, in each of two sets.
        line, way_bytes = config.dcache_line_bytes, config.dcache_bytes // config.dcache_ways
        self.lines = [
            GLOBAL_BASE + tag * way_bytes + index
            for tag in range(config.dcache_ways + 2)
            for index in (0, way_bytes - line)
        ]

    async def start(self) -> None:
        """Reset, and make the cache's RAMs unknown."""
        await self.bench.reset()
        self.bench.invalidate_rams()

    def choose_address(self, size: int) -> int:
        """Return a random address in ``lines``, aligned to ``size`` bytes."""
        rng = self.bench.rng
        line: int = rng.choice(self.lines)
        return line + rng.randrange(0, self.bench.config.dcache_line_bytes, size)

    async def access(self, address: int, size: int = 4, **fields: int) -> tuple[Fields, Fields]:
        """Issue an access, and return its fields and its reply's in the cycle of the reply.

        As on the core, the next access is then issued in that same cycle.
        """
        bench = self.bench
        fields = {"write": 0, "from_bus": 0, **fields}
        access = random_fields(CacheAccess, bench.rng, address=address, pair=size == 8, **fields)
        self._accesses.send(access)
        start = bench.cycle
        await bench.tick()
        await bench.until("a reply", lambda: bench["reply_valid"])
        self.latency = bench.cycle - start
        return access, unpack(CacheReply, bench["reply_payload"])

    async def check_access(self, address: int, size: int = 4, **fields: int) -> None:
        """Issue a load and check it against ``core_view``, or issue a store and apply it there."""
        access, reply = await self.access(address, size, **fields)
        assert not reply["fault"], f"an access to {address:#x} faulted"
        cached = address >= GLOBAL_BASE and not access["from_bus"]
        if cached:
            self.cached_accesses += 1
        self.bench.cover("hit" if self.latency == 1 else "miss", cached)
        if access["write"]:
            self.core_view.store(address, size, access["data"])
        else:
            actual = reply["data"] & (1 << 8 * size) - 1
            expected = self.core_view.load(address, size)
            assert actual == expected, (
                f"a load from {address:#x} gives {actual:#x}, not {expected:#x}"
            )

    async def check_random_accesses(self, count: int) -> None:
        """Issue ``count`` random checked loads and stores, half of them near the previous one."""
        rng, address = self.bench.rng, self.lines[0]
        for _ in range(count):
            size = rng.choice([4, 8])
            nearby, flipped_bit = address, rng.choice([0, 4, 8])
            if rng.random() < 0.7:
                nearby ^= flipped_bit
            address = nearby & -size if rng.random() < 0.5 else self.choose_address(size)
            await self.check_access(address, size, write=rng.randrange(2))
            await self.bench.tick(rng.choice([0, 0, 0, 1, 6]))

    async def synchronize(self, register: int, value: int = 0) -> None:
        """Write ``value`` to a sync or flush ``register``; check the flush and the request sent."""
        _, reply = await self.access(register, write=1, from_bus=1, data=value)
        assert not reply["fault"], f"a write to {register:#x} faulted"
        self.memory.check_matches(self.core_view, f"after a write to {register:#x}")
        expected = [(SYNC_KINDS[register], value)] if register in SYNC_KINDS else []
        assert self.sync_requests == expected, f"sent {self.sync_requests}, not {expected}"
        self.sync_requests.clear()

    def write_from_another_core(self, address: int) -> None:
        """Change the word at ``address`` in memory, bypassing the cache."""
        value = self.bench.rng.getrandbits(32)
        for memory in self.memory, self.core_view:
            memory.store(address, 4, value)

    def _handle_request(self, request: Fields) -> None:
        """Check a request from the cache, and pass it to the network model."""
        assert request["from_cache"], "the reply to this request would go to the DTA"
        kind = Kind(request["kind"])
        if kind in SYNC_KINDS.values():
            self.memory.check_matches(self.core_view, f"when {kind.name} is sent")
            self.sync_requests.append((kind, request["address"]))
        self.bench.cover("write-back", kind == Kind.WRITE)
        self.network.accept(request)

    def _respond(self, request: Fields) -> Fields:
        """Execute ``request``, and return the data or fault fields of its reply."""
        if Kind(request["kind"]) in SYNC_KINDS.values():
            return {}
        if request["address"] >= UNMAPPED:
            return {"fault": Fault.UNMAPPED}
        return self.memory.serve(request)


@scenario("hit", "miss", "write-back", "replies out of order", delay=[8, 40])
async def loads_see_stores(bench: Bench, delay: int) -> None:
    cache = CacheBench(bench)
    cache.network.max_delay = delay
    await cache.start()
    await cache.check_random_accesses(300)
    await cache.synchronize(registers.CACHE_FLUSH)
    counted = bench["counters_hits"] + bench["counters_misses"]
    assert counted == cache.cached_accesses, f"counted {counted} of {cache.cached_accesses}"


@scenario("requests stalled")
async def sync_registers_flush_and_invalidate(bench: Bench) -> None:
    cache = CacheBench(bench)
    cache.requests.rate = 0.05
    await cache.start()
    for register in [*SYNC_KINDS, registers.CACHE_FLUSH] * 2:
        await cache.check_random_accesses(15)
        await cache.check_access(stale := cache.choose_address(4))
        await cache.synchronize(register, bench.rng.randrange(16))
        if register != registers.LOCK_RELEASE:
            cache.write_from_another_core(stale)
            await cache.check_access(stale)


@scenario("write-back")
async def a_refill_waits_for_its_lines_write_back(bench: Bench) -> None:
    cache = CacheBench(bench)
    cache.network.extra_write_delay = 400
    await cache.start()
    stored, *same_set = cache.lines[::2]
    await cache.check_access(stored, write=1)
    for line in *same_set, stored:
        await cache.check_access(line)


@scenario("write-back")
async def write_back_preserves_other_cores_words(bench: Bench) -> None:
    cache = CacheBench(bench)
    await cache.start()
    for line in cache.lines:
        local_word, remote_word = bench.rng.sample(
            range(line, line + bench.config.dcache_line_bytes, 4), 2
        )
        await cache.check_access(local_word, write=1)
        cache.write_from_another_core(remote_word)
    await cache.synchronize(registers.CACHE_FLUSH)


@scenario("write-back")
async def uncached_accesses_go_to_memory_in_order(bench: Bench) -> None:
    cache, rng = CacheBench(bench), bench.rng
    await cache.start()
    for _ in range(30):
        await cache.check_random_accesses(3)
        await cache.check_access(address := cache.choose_address(4), write=1)
        await cache.check_access(address, from_bus=1, write=rng.randrange(2))
        assert cache.memory.load(address, 4) == cache.core_view.load(address, 4), "memory is stale"
        await cache.check_access(address)
        await cache.check_access(
            SPM_BASE + 8 * rng.randrange(4), rng.choice([4, 8]), write=rng.randrange(2)
        )


@scenario()
async def fault_reports_its_address_and_allocates_no_line(bench: Bench) -> None:
    cache = CacheBench(bench)
    await cache.start()
    for write in 0, 0, 1, 1:
        await cache.check_random_accesses(10)
        for address in [UNMAPPED + 4] * 2:
            _, reply = await cache.access(address, write=write)
            check_equal("a reply", reply, {"fault": Fault.UNMAPPED, "data": address})
    await cache.synchronize(registers.CACHE_FLUSH)
