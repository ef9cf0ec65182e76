"""The D-cache against a flat memory, behind a network that delays and reorders everything."""

from dataclasses import dataclass, field
from random import Random

import pytest
from amaranth import ClockDomain, EnableInserter, Module, Signal
from amaranth.sim import Simulator

from godsont.hdl.address_map import GLOBAL_BASE, SPM_BASE
from godsont.hdl.config import ChipConfig
from godsont.hdl.dcache.dcache import REQUEST_CREDITS, DataCache
from godsont.hdl.links import Kind
from godsont.hdl.registers import BARRIER, CACHE_FLUSH, LOCK_ACQUIRE, LOCK_RELEASE, Fault

MEMORY_BYTES = 1 << 20
SYNC_KINDS = (Kind.BARRIER, Kind.ACQUIRE, Kind.RELEASE)
INVALID_LOCK = 99


def get_initial_value(address):
    """Return the pseudorandom word that memory initially holds at ``address``."""
    return address * 0x9E3779B1 >> 7 & 0xFFFF_FFFF


def is_mapped(address):
    """Return whether ``address`` is in global memory or in the modelled scratchpad."""
    return any(0 <= address - base < MEMORY_BYTES for base in (GLOBAL_BASE, SPM_BASE))


class SparseMemory(dict):
    """Words by address; a word that was never written has its initial value."""

    def __missing__(self, address):
        return get_initial_value(address)


def load(address, **flags):
    """Return the fields of a ``CacheAccess`` that loads from ``address``."""
    return {"address": address, **flags}


def store(address, value, **flags):
    """Return the fields of a ``CacheAccess`` that stores ``value`` at ``address``."""
    return {"address": address, "data": value, "write": 1, **flags}


def write_register(register, value=0):
    """Return the fields of a program's write of ``value`` to a sync ``register``."""
    return store(register, value, from_bus=1)


@dataclass
class Core:
    """A cache and the generator that drives it, which yields accesses, or None for a pause."""

    cache: DataCache
    program: object
    clocked: Signal = field(default_factory=Signal)
    pending_credits: int = 0
    issued: int | None = None
    done: bool = False
    requests: list = field(default_factory=list)
    latencies: list = field(default_factory=list)
    counters: dict = field(default_factory=dict)
    idle_cycles: int = 0


class System:
    """Caches on one memory. A request takes effect, and its reply arrives, after random delays."""

    def __init__(self, size=1024, line=32, ways=4, *, delay=(1, 12), credit_rate=0.7, skip=True):
        self.config = ChipConfig(dcache_bytes=size, dcache_line_bytes=line, dcache_ways=ways)
        self.delay, self.credit_rate, self.skip = delay, credit_rate, skip
        self.rng, self.memory, self.cycle, self.resetting = Random(1), SparseMemory(), 0, False
        self.max_write_delay = 0
        self.outbound, self.inbound, self.barrier_waiters, self.lock_queue = [], [], [], []

    def get_delivery_cycle(self):
        """Return the cycle in which a flit that is sent now arrives."""
        return self.cycle + self.rng.randint(*self.delay)

    def send_response(self, core, flit, **changes):
        """Queue the response to ``flit`` for ``core``, with the fields in ``changes``."""
        reply = {name: flit[name] for name in ("address", "mask", "tag", "kind")}
        self.inbound.append((self.get_delivery_cycle(), core, reply | changes))

    def serve(self, core, flit):
        """Execute the request ``flit`` of ``core``, and queue the responses that it releases."""
        if flit.kind == Kind.BARRIER:
            self.barrier_waiters.append((core, flit))
            if len(self.barrier_waiters) == flit.address:
                while self.barrier_waiters:
                    self.send_response(*self.barrier_waiters.pop())
        elif flit.kind in SYNC_KINDS and flit.address == INVALID_LOCK:
            self.send_response(core, flit, fault=Fault.BAD_LOCK)
        elif flit.kind == Kind.ACQUIRE:
            self.lock_queue.append((core, flit))
            if len(self.lock_queue) == 1:
                self.send_response(core, flit)
        elif flit.kind == Kind.RELEASE:
            self.lock_queue = self.lock_queue[1:]
            for waiter in [(core, flit), *self.lock_queue[:1]]:
                self.send_response(*waiter)
        elif not is_mapped(flit.address):
            self.send_response(core, flit, fault=Fault.UNMAPPED)
        else:
            row = 0
            for word in (word for word in range(4) if flit.mask >> word & 1):
                address = (flit.address & ~15) + 4 * word
                if flit.kind == Kind.WRITE:
                    self.memory[address] = flit.data >> 32 * word & 0xFFFF_FFFF
                row |= self.memory[address] << 32 * word
            self.send_response(core, flit, data=row)

    def drive(self, ctx, core):
        """Sample the outputs of the cache of ``core``, and set its inputs for this cycle."""
        cache, reply = core.cache, None
        idle, sending, replying = map(
            ctx.get, (cache.idle, cache.requests.valid, cache.reply.valid)
        )
        assert not (idle and (sending or replying))
        credit = core.pending_credits > 0 and self.rng.random() < self.credit_rate
        if sending:
            flit = ctx.get(cache.requests.payload)
            assert flit.from_cache and core.pending_credits < REQUEST_CREDITS
            core.requests.append((self.cycle, flit))
            lag = self.rng.randint(0, self.max_write_delay) if flit.kind == Kind.WRITE else 0
            self.outbound.append((self.get_delivery_cycle() + lag, core, flit))
        core.pending_credits += sending - credit
        if replying:
            reply = ctx.get(cache.reply.payload)
            core.latencies.append(self.cycle - core.issued)
            core.issued = None

        access = None
        if core.issued is None and not core.done:
            try:
                access = core.program.send(reply)
            except StopIteration:
                core.done = True
            core.issued = self.cycle if access else None
        elif core.issued is not None and self.cycle % 7 == 0:
            access = store(GLOBAL_BASE, 0xBAD)  # The cache is busy, and must ignore this.
        if access:
            ctx.set(cache.access.payload, access)
        arrival = next((r for r in self.inbound if r[0] <= self.cycle and r[1] is core), None)
        if arrival:
            self.inbound = [other for other in self.inbound if other is not arrival]
            ctx.set(cache.responses.payload, arrival[2])

        # As in the engine, a cache that claims to be idle is not clocked until an input arrives.
        clocked = bool(not (idle and self.skip) or access or arrival or credit)
        core.idle_cycles += idle
        ctx.set(cache.access.valid, bool(access))
        ctx.set(cache.responses.valid, bool(arrival))
        ctx.set(cache.requests.credit, credit)
        ctx.set(core.clocked, clocked)

    def run(self, *programs):
        """Simulate one cache per program until all programs end; return their ``Core`` objects."""
        m = Module()
        m.domains.sync = domain = ClockDomain()
        cores = [Core(DataCache(self.config), program) for program in programs]
        for core in cores:
            m.submodules += EnableInserter(core.clocked)(core.cache)

        async def run_testbench(ctx):
            while not all(core.done for core in cores):
                assert self.cycle < 20_000, "the programs did not finish"
                for core in cores:
                    self.drive(ctx, core)
                due = [entry for entry in self.outbound if entry[0] <= self.cycle]
                self.outbound = [entry for entry in self.outbound if entry[0] > self.cycle]
                for _, core, flit in self.rng.sample(due, len(due)):
                    self.serve(core, flit)
                ctx.set(domain.rst, self.resetting)
                self.resetting = False
                await ctx.tick()
                self.cycle += 1
            for core in cores:
                for name in ("hits", "misses", "write_backs"):
                    core.counters[name] = ctx.get(getattr(core.cache.counters, name))

        sim = Simulator(m)
        sim.add_clock(1e-9)
        sim.add_testbench(run_testbench)
        sim.run()
        return cores


def generate_accesses(system, rng, steps):
    """Yield random accesses to a few conflicting sets, each checked against a flat memory."""
    config, expected = system.config, SparseMemory()
    line, way_bytes = config.dcache_line_bytes, config.dcache_bytes // config.dcache_ways
    sets = [0, way_bytes - line, rng.randrange(0, way_bytes, line)]
    lines = [start + way_bytes * n for start in sets for n in range(config.dcache_ways + 2)]
    offset = 0
    for step in range(steps, -1, -1):
        if not step or rng.random() < 0.02:
            register = rng.choice([BARRIER, CACHE_FLUSH, LOCK_RELEASE])
            assert (yield write_register(register, 1)).fault == Fault.NONE
            assert all(
                system.memory[word_address] == expected[word_address]
                for word_address in {*expected, *system.memory}
            )
        if rng.random() < 0.1:
            yield None
        if rng.random() < 0.6:
            offset = rng.choice(lines) + rng.randrange(0, line, 8)
        base = rng.choices([GLOBAL_BASE, SPM_BASE, GLOBAL_BASE + MEMORY_BYTES, 0], [40, 2, 1, 1])[0]
        words, from_bus = rng.choice([1, 2]), rng.random() < 0.08
        address = base + offset + (4 * rng.getrandbits(1) if words == 1 else 0)
        if address in (BARRIER, LOCK_ACQUIRE, LOCK_RELEASE, CACHE_FLUSH):
            from_bus = False
        flags, value = {"pair": words == 2, "from_bus": from_bus}, rng.getrandbits(64)
        writes = rng.random() < 0.5
        reply = yield store(address, value, **flags) if writes else load(address, **flags)
        if not is_mapped(address):
            assert (reply.fault, reply.data) == (Fault.UNMAPPED, address)
            continue
        assert reply.fault == Fault.NONE
        for word in range(words):
            word_address = address + 4 * word
            if writes:
                expected[word_address] = value >> 32 * word & 0xFFFF_FFFF
            else:
                assert reply.data >> 32 * word & 0xFFFF_FFFF == expected[word_address]
            if from_bus or base == SPM_BASE:
                assert system.memory[word_address] == expected[word_address]


@pytest.mark.parametrize(
    ("geometry", "network"),
    [
        ((1024, 64, 4), {"delay": (0, 0), "credit_rate": 1}),
        ((1024, 16, 1), {"delay": (0, 25)}),
        ((2048, 32, 2), {"credit_rate": 0.15}),
        ((8192, 32, 4), {}),
        ((4096, 64, 1), {"delay": (0, 3), "credit_rate": 0.3}),
        ((65536, 16, 2), {"delay": (0, 6)}),
    ],
)
def test_one_core_sees_a_flat_memory(geometry, network):
    system = System(*geometry, **network)
    (core,) = system.run(generate_accesses(system, Random(sum(geometry)), 200))
    assert min(core.counters.values()) > 20


def replay_accesses(accesses):
    """Yield ``accesses`` as a program that ignores the replies."""
    for access in accesses:  # noqa: UP028 (a list cannot be sent the replies)
        yield access


def create_fixed_latency_system(*geometry, delay=5):
    """Return a system with a round trip of twice ``delay``, at one request per cycle."""
    return System(*geometry, delay=(delay, delay), credit_rate=1)


@pytest.mark.parametrize(("line", "credit_rate"), [(16, 1), (32, 0.2), (64, 1)])
def test_reads_never_overtake_slow_write_backs(line, credit_rate):
    system, rng = System(1024, line, 1, delay=(0, 1), credit_rate=credit_rate), Random(line)
    system.max_write_delay = 80

    def program():
        expected = SparseMemory()
        for step in range(50):
            address = GLOBAL_BASE + 1024 * rng.randrange(6) + line - 4
            assert (yield load(address)).data == expected[address]
            expected[address] = step
            yield store(address, step)

    system.run(program())


@pytest.mark.parametrize("line", [16, 64])
def test_flush_under_credit_starvation_writes_every_line(line):
    system = System(1024, line, 2, delay=(0, 2), credit_rate=0.15)
    stores = {GLOBAL_BASE + 16 * row: row for row in range(32)}
    system.run(
        replay_accesses([*(store(*pair) for pair in stores.items()), write_register(CACHE_FLUSH)])
    )
    assert system.memory == stores


def test_skipping_idle_cycles_changes_nothing():
    traces = []
    for skip in (True, False):
        system = System(credit_rate=0.2, skip=skip)
        (core,) = system.run(generate_accesses(system, Random(2), 120))
        traces.append((core.requests, core.latencies, core.counters))
        assert core.idle_cycles > system.cycle / 4
    assert traces[0] == traces[1]


def test_a_cache_that_waits_for_the_network_is_idle():
    (core,) = create_fixed_latency_system(delay=100).run(
        replay_accesses([load(GLOBAL_BASE), write_register(BARRIER, 1)])
    )
    assert core.idle_cycles > 390


def test_hits_take_one_cycle_back_to_back():
    def program():
        yield load(GLOBAL_BASE)
        for n in range(8):
            yield store(GLOBAL_BASE + 4 * n, n)
            assert (yield load(GLOBAL_BASE + 4 * n)).data == n
        yield store(GLOBAL_BASE, 7)
        yield store(GLOBAL_BASE + 4, 9)
        assert (yield load(GLOBAL_BASE, pair=1)).data == 9 << 32 | 7

    (core,) = create_fixed_latency_system().run(program())
    assert core.latencies[1:] == [1] * 19
    assert core.counters == {"hits": 19, "misses": 1, "write_backs": 0}


@pytest.mark.parametrize("line", [16, 32, 64])
def test_write_backs_follow_the_fill_without_adding_miss_latency(line):
    rows = line // 16
    accesses = [store(GLOBAL_BASE + 1024 * n + 16 * r, n) for n in range(5) for r in range(rows)]
    (core,) = create_fixed_latency_system(1024, line, 1).run(replay_accesses(accesses))
    assert core.latencies[::rows] == [10 + rows + 2] * 5
    cycles, flits = zip(*core.requests[rows : 3 * rows], strict=True)
    assert [flit.kind for flit in flits] == [Kind.READ] * rows + [Kind.WRITE] * rows
    assert cycles[rows - 1] - cycles[0] == rows - 1


@pytest.mark.parametrize("ways", [2, 4])
def test_replacement_is_tree_pseudo_lru(ways):
    rng = Random(ways)
    uses = [rng.randrange(ways + 2) for _ in range(150)]
    (core,) = create_fixed_latency_system(1024, 16, ways, delay=0).run(
        replay_accesses(load(GLOBAL_BASE + 1024 * n) for n in uses)
    )
    lines, last_use_time, hits = [None] * ways, [-1] * ways, []
    for time, line in enumerate(uses):
        hits.append(line in lines)
        candidates = range(ways)
        while len(candidates) > 1:  # Keep the half that does not hold the latest use.
            halves = candidates[: len(candidates) // 2], candidates[len(candidates) // 2 :]
            candidates = min(halves, key=lambda half: max(last_use_time[way] for way in half))
        way = next((lines.index(n) for n in (line, None) if n in lines), candidates[0])
        lines[way], last_use_time[way] = line, time
    assert [latency == 1 for latency in core.latencies] == hits


@pytest.mark.parametrize("size", [1024, 32768])
def test_sync_takes_time_only_for_dirty_lines(size):
    spread = [GLOBAL_BASE + size // 16 * n + 16 for n in range(16)]
    clean = [*map(load, spread), write_register(BARRIER, 1), write_register(CACHE_FLUSH)]
    dirty = [*(store(address, 1) for address in spread), write_register(CACHE_FLUSH)]
    (core,) = create_fixed_latency_system(size, 32, 4).run(replay_accesses(clean + dirty))
    assert core.latencies[16:18] == [10 + 3, 2]
    assert core.latencies[-1] == 10 + 3 * 16 + 5
    written = [(flit.address, flit.mask) for _, flit in core.requests if flit.kind == Kind.WRITE]
    assert sorted(written) == [(address, 0b0001) for address in spread]
    assert core.counters["write_backs"] == 16


@pytest.mark.parametrize(
    ("register", "invalidates"),
    [(BARRIER, True), (LOCK_ACQUIRE, True), (LOCK_RELEASE, False), (CACHE_FLUSH, True)],
)
def test_sync_registers_write_back_and_invalidate(register, invalidates):
    system, local_word, remote_word = System(), GLOBAL_BASE, GLOBAL_BASE + 4

    def program():
        yield store(local_word, 5)
        system.memory[remote_word] = 6
        assert (yield load(remote_word)).data == get_initial_value(remote_word)
        assert system.memory[local_word] == get_initial_value(local_word)
        yield write_register(register, 1)
        assert (system.memory[local_word], system.memory[remote_word]) == (5, 6)
        assert (yield load(remote_word)).data == (
            6 if invalidates else get_initial_value(remote_word)
        )

    system.run(program())


def test_two_cores_share_lines_between_barriers():
    addresses = [GLOBAL_BASE + 512 * line + 4 * word for line in range(6) for word in range(4)]

    def program(core_index):
        for iteration in range(3):
            for address in addresses[(core_index + iteration) % 2 :: 2]:
                yield store(address, address + iteration)
            yield write_register(BARRIER, 2)
            for address in reversed(addresses):
                assert (yield load(address)).data == address + iteration
            yield write_register(BARRIER, 2)

    System(delay=(0, 20)).run(program(0), program(1))


def test_a_lock_protects_a_counter():
    system = System(delay=(0, 15))
    system.memory[GLOBAL_BASE] = 0

    def program():
        for _ in range(10):
            yield load(GLOBAL_BASE)  # Leave a copy to go stale.
            yield write_register(LOCK_ACQUIRE)
            yield store(GLOBAL_BASE, (yield load(GLOBAL_BASE)).data + 1)
            yield write_register(LOCK_RELEASE)

    system.run(program(), program())
    assert system.memory[GLOBAL_BASE] == 20


def test_faults_report_their_address_and_allocate_no_line():
    outside = GLOBAL_BASE + MEMORY_BYTES + 20
    cases = [
        (load(GLOBAL_BASE + 20), Fault.NONE, get_initial_value(GLOBAL_BASE + 20)),  # The victim.
        (store(outside, 1), Fault.UNMAPPED, outside),
        (load(outside), Fault.UNMAPPED, outside),
        (write_register(LOCK_ACQUIRE, INVALID_LOCK), Fault.BAD_LOCK, INVALID_LOCK),
        (store(BARRIER, 1), Fault.UNMAPPED, BARRIER),
        (load(BARRIER, from_bus=1), Fault.UNMAPPED, BARRIER),
        (load(GLOBAL_BASE), Fault.NONE, get_initial_value(GLOBAL_BASE)),
    ]

    def program():
        for access, fault, data in cases:
            reply = yield access
            assert (reply.fault, reply.data) == (fault, data)

    (core,) = System(ways=1).run(program())
    assert core.counters == {"hits": 0, "misses": 4, "write_backs": 0}


def test_reset_discards_dirty_lines():
    system = create_fixed_latency_system()
    system.skip = False

    def program():
        yield store(GLOBAL_BASE, 1)
        system.resetting = True
        yield None
        assert (yield load(GLOBAL_BASE)).data == get_initial_value(GLOBAL_BASE)
        yield store(GLOBAL_BASE + 4, 2)
        yield write_register(CACHE_FLUSH)

    (core,) = system.run(program())
    assert [flit.mask for _, flit in core.requests if flit.kind == Kind.WRITE] == [0b0010]


def test_uncached_accesses_are_one_request_each():
    accesses = [load(SPM_BASE + 4), store(SPM_BASE + 8, 1, pair=1), load(GLOBAL_BASE, from_bus=1)]
    (core,) = create_fixed_latency_system().run(replay_accesses(accesses))
    assert [flit.mask for _, flit in core.requests] == [0b0010, 0b1100, 0b0001]
    assert core.latencies == [10 + 3, 10 + 3, 10 + 4]
