"""The sync unit against a model of one barrier and first-come first-served locks."""

from collections import defaultdict, deque

from cocotb.triggers import gather

from godsont.hdl.l2.sync import MAX_NODES, SyncUnit
from godsont.hdl.links import Flit, Kind
from godsont.hdl.netlist import BlockKind
from godsont.hdl.registers import Fault
from godsont.tb.kit import (
    Bench,
    Fields,
    Scoreboard,
    StreamSink,
    StreamSource,
    Subject,
    random_fields,
    scenario,
)

SUBJECT = Subject(lambda config: BlockKind("sync", SyncUnit), slow_variants={"odd": {"locks": 3}})


class SyncBench:
    """Drives the sync unit. As each request is accepted, the model predicts the replies now due."""

    def __init__(self, bench: Bench, rate: float = 0.6) -> None:
        self.bench = bench
        self._scoreboard = Scoreboard(bench, "replies", key=lambda flit: flit["destination_node"])
        self._requests = StreamSource(bench, "requests", Flit, self._predict_replies, rate)
        self.replies = StreamSink(bench, "replies", Flit, self._receive, rate)
        self.pending_nodes: set[int] = set()
        self._barrier_waiters: list[Fields] = []
        self._lock_queues: defaultdict[int, deque[Fields]] = defaultdict(deque)

    def send(self, node: int, kind: Kind, argument: int) -> None:
        """Queue a request of ``kind`` from ``node``; ``argument`` is a core count or lock index."""
        fixed = {"kind": kind.value, "address": argument, "source_node": node, "source_bank": 0}
        self._requests.send(random_fields(Flit, self.bench.rng, from_cache=1, **fixed))
        self.pending_nodes.add(node)

    async def request_and_wait(self, node: int, kind: Kind, argument: int) -> None:
        """Send a request from ``node`` and wait for its reply."""
        self.send(node, kind, argument)
        description = f"the reply to node {node}'s {kind.name}"
        await self.bench.until(description, lambda: node not in self.pending_nodes)

    def _receive(self, reply: Fields) -> None:
        """Check ``reply``, and mark its node as no longer pending."""
        self._scoreboard.check(reply)
        self.pending_nodes.remove(reply["destination_node"])

    def _expect_reply(self, request: Fields, fault: Fault = Fault.NONE) -> None:
        """Expect the reply to ``request``, with ``fault``."""
        copied_fields = {
            name: request[name] for name in ("address", "tag", "mask", "kind", "from_cache")
        }
        destination = {"destination_node": request["source_node"], "destination_bank": 0}
        self._scoreboard.expect({**copied_fields, **destination, "fault": fault})
        self.bench.cover(fault.name, fault)

    def _predict_replies(self, request: Fields) -> None:
        """Apply an accepted ``request`` to the model, expecting the replies that it releases."""
        kind = Kind(request["kind"])
        if kind == Kind.BARRIER:
            self._update_barrier(request)
        elif kind in (Kind.ACQUIRE, Kind.RELEASE):
            self._update_lock(request, acquire=kind == Kind.ACQUIRE)
        else:
            self._expect_reply(request, Fault.UNMAPPED)

    def _update_barrier(self, request: Fields) -> None:
        """Record an arrival at the barrier, and expect all replies if it is the last."""
        count, waiters = request["address"], self._barrier_waiters
        if not 0 < count <= MAX_NODES or (waiters and waiters[0]["address"] != count):
            self._expect_reply(request, Fault.BAD_BARRIER)
            return
        self.bench.cover("arrival during a release", not waiters and self._scoreboard.busy)
        waiters.append(request)
        if len(waiters) == count:
            self.bench.cover("barrier passed during a release", self._scoreboard.pending_count > 1)
            while waiters:
                self._expect_reply(waiters.pop())

    def _update_lock(self, request: Fields, acquire: bool) -> None:
        """Record a lock's acquire or release, and expect the replies that it causes."""
        queue = self._lock_queues[request["address"]]  # The owner, then the waiters.
        is_owner = bool(queue) and queue[0]["source_node"] == request["source_node"]
        if request["address"] >= self.bench.config.locks or is_owner == acquire:
            self._expect_reply(request, Fault.BAD_LOCK)
        elif acquire:
            queue.append(request)
            self.bench.cover("three lock waiters", len(queue) > 3)
            if len(queue) == 1:
                self._expect_reply(request)
        else:
            queue.popleft()
            self._expect_reply(request)
            if queue:
                self.bench.cover("lock handed over")
                self._expect_reply(queue[0])


@scenario("arrival during a release", rate=[0.4, 1])
async def back_to_back_barriers_release_every_core(bench: Bench, rate: float) -> None:
    sync, nodes = SyncBench(bench, rate), bench.rng.sample(range(MAX_NODES), 9)
    await bench.reset()

    async def run_core(node: int) -> None:
        """Pass eight barriers as the core at ``node``."""
        for _ in range(8):
            await sync.request_and_wait(node, Kind.BARRIER, len(nodes))

    await gather(*map(run_core, nodes))


@scenario("barrier passed during a release")
async def groups_pass_while_others_are_being_released(bench: Bench) -> None:
    sync = SyncBench(bench, rate=1)
    sync.replies.rate = 0.2
    await bench.reset()
    for node in bench.rng.sample(range(MAX_NODES), 24):
        sync.send(node, Kind.BARRIER, 4)


@scenario("lock handed over", "three lock waiters", "requests stalled", "replies stalled")
async def mixed_locks_and_barriers_match_the_model(bench: Bench) -> None:
    sync, nodes = SyncBench(bench, rate=0.5), bench.rng.sample(range(MAX_NODES), 12)
    await bench.reset()

    async def run_core(node: int) -> None:
        """Acquire and release random locks as the core at ``node``, between barriers."""
        for _ in range(3):
            for lock in bench.rng.choices([0, bench.config.locks - 1], k=3):
                await sync.request_and_wait(node, Kind.ACQUIRE, lock)
                await bench.tick(bench.rng.choice([0, 0, 5]))
                await sync.request_and_wait(node, Kind.RELEASE, lock)
            if node in nodes[:7]:
                await sync.request_and_wait(node, Kind.BARRIER, 7)

    await gather(*map(run_core, nodes))


@scenario()
async def a_barrier_waits_for_its_last_core(bench: Bench) -> None:
    """While the largest barrier waits, the port must stay available for locks."""
    sync = SyncBench(bench, rate=1)
    late, *early = bench.rng.sample(range(MAX_NODES), MAX_NODES)
    await bench.reset()
    for node in early:
        sync.send(node, Kind.BARRIER, MAX_NODES)
    await sync.request_and_wait(late, Kind.ACQUIRE, 0)
    await bench.tick(50)
    assert bench["idle"], (
        "idle must be high while cores only wait, or the watchdog cannot detect a deadlock"
    )
    await sync.request_and_wait(late, Kind.BARRIER, MAX_NODES)


@scenario("BAD_LOCK", "BAD_BARRIER", "UNMAPPED", "lock handed over")
async def rejected_request_has_no_side_effects(bench: Bench) -> None:
    sync, locks = SyncBench(bench), bench.config.locks
    await bench.reset()
    await sync.request_and_wait(1, Kind.RELEASE, 0)
    await sync.request_and_wait(1, Kind.ACQUIRE, 0)
    sync.send(2, Kind.ACQUIRE, 0)
    await sync.request_and_wait(3, Kind.BARRIER, 0)
    await sync.request_and_wait(3, Kind.BARRIER, MAX_NODES + 1)
    sync.send(3, Kind.BARRIER, 2)
    for node, kind, argument in (
        (1, Kind.ACQUIRE, 0),
        (4, Kind.RELEASE, 0),
        (4, Kind.ACQUIRE, locks),
        (1, Kind.RELEASE, 1 << 16),
        (4, Kind.BARRIER, 3),
        (4, Kind.READ, 0),
        (1, Kind.RELEASE, 0),
        (4, Kind.BARRIER, 2),
    ):
        await sync.request_and_wait(node, kind, argument)
