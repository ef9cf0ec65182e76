"""The sync unit against a model made of Python lists."""

from collections import defaultdict
from random import Random

import pytest
from amaranth import EnableInserter, Signal
from amaranth.sim import Simulator

from godsont.hdl.config import ChipConfig
from godsont.hdl.l2.sync import SyncUnit
from godsont.hdl.links import Kind
from godsont.hdl.registers import Fault


class Model:
    """The nodes that each request releases, and their faults."""

    def __init__(self, locks):
        self.locks, self.queues, self.waiting, self.count = locks, defaultdict(list), [], 0

    def apply_request(self, node, kind, argument):
        """Apply a request, and return the fault of each node that is now due a reply."""
        if kind == Kind.BARRIER:
            if not 1 <= argument <= 256 or (self.waiting and argument != self.count):
                return {node: Fault.BAD_BARRIER}
            self.waiting, self.count = [*self.waiting, node], argument
            if len(self.waiting) < argument:
                return {}
            passed, self.waiting = self.waiting, []
            return dict.fromkeys(passed, Fault.NONE)
        if kind not in (Kind.ACQUIRE, Kind.RELEASE):
            return {node: Fault.UNMAPPED}
        queue = self.queues[argument]
        if argument >= self.locks or (queue[:1] == [node]) != (kind == Kind.RELEASE):
            return {node: Fault.BAD_LOCK}
        if kind == Kind.ACQUIRE:
            queue.append(node)
            return {node: Fault.NONE} if queue == [node] else {}
        queue.pop(0)
        return dict.fromkeys([node, *queue[:1]], Fault.NONE)


def run(scripts, *, locks=16, ready_rate=1.0):
    """Send each node's (kind, argument) requests; return accepts, replies and longest stall."""
    unit, rng, model = SyncUnit(ChipConfig(locks=locks)), Random(1), Model(locks)
    clocked = Signal()
    scripts = {node: list(script) for node, script in scripts.items()}
    pending, allowed, accepted, replies, stalls = {}, {}, [], [], [0]

    async def run_testbench(ctx):
        offering_node = None
        for cycle in range(10_000):
            free = [node for node, script in scripts.items() if script and node not in pending]
            if offering_node is None and free:
                offering_node = rng.choice(free)
                kind, argument = scripts[offering_node].pop(0)
                header = {"tag": rng.getrandbits(20), "mask": rng.getrandbits(4)}
                pending[offering_node] = {"kind": kind, "address": argument, **header}
                ctx.set(
                    unit.requests.payload,
                    {**pending[offering_node], "source": {"node": offering_node}},
                )
            idle, ready = ctx.get(unit.idle), rng.random() < ready_rate
            assert idle == (not allowed)
            if not pending:
                return
            ctx.set(unit.requests.valid, offering_node is not None)
            ctx.set(unit.replies.ready, ready)
            ctx.set(clocked, offering_node is not None or not idle)
            if ready and ctx.get(unit.replies.valid):
                reply = ctx.get(unit.replies.payload)
                node = reply.destination.node
                assert reply.fault == allowed.pop(node)
                assert (reply.from_cache, reply.destination.bank) == (1, 0)
                assert all(reply[name] == value for name, value in pending.pop(node).items())
                replies.append((cycle, node, Fault(reply.fault)))
            if offering_node is not None and ctx.get(unit.requests.ready):
                allowed.update(
                    model.apply_request(
                        offering_node,
                        pending[offering_node]["kind"],
                        pending[offering_node]["address"],
                    )
                )
                accepted.append((cycle, offering_node))
                stalls.append(0)
                offering_node = None
            if offering_node is not None:
                stalls[-1] += 1
            await ctx.tick()
        pytest.fail(f"nodes {sorted(pending)} got no reply")

    sim = Simulator(EnableInserter(clocked)(unit))
    sim.add_clock(1e-9)
    sim.add_testbench(run_testbench)
    sim.run()
    return accepted, replies, max(stalls)


def test_barrier_releases_one_core_per_cycle_in_order_of_arrival():
    accepted, replies, stall = run({node: [(Kind.BARRIER, 64)] for node in range(64)})
    first = accepted[-1][0] + 2
    assert replies == [(first + n, node, Fault.NONE) for n, (_, node) in enumerate(accepted)]
    assert stall == 0


@pytest.mark.parametrize(("nodes", "ready_rate"), [(1, 1), (3, 0.3), (256, 1), (256, 0.7)])
def test_barriers_back_to_back_never_stall_requests(nodes, ready_rate):
    scripts = {255 - node: [(Kind.BARRIER, nodes)] * 3 for node in range(nodes)}
    _, replies, stall = run(scripts, ready_rate=ready_rate)
    assert [fault for *_, fault in replies] == [Fault.NONE] * 3 * nodes
    assert stall == 0


def test_a_lock_serves_every_node_in_order_of_arrival():
    script = [(Kind.ACQUIRE, 5), (Kind.RELEASE, 5)]
    accepted, replies, stall = run(dict.fromkeys(range(256), script))
    assert list(dict.fromkeys(r[1] for r in replies)) == list(dict.fromkeys(t[1] for t in accepted))
    assert stall <= 2


@pytest.mark.parametrize(("locks", "ready_rate"), [(1, 1), (5, 0.4), (16, 1), (256, 0.8)])
def test_nested_locks_barriers_and_invalid_requests_match_the_model(locks, ready_rate):
    rng = Random(locks)
    nodes = rng.sample(range(256), 14)
    lock_indices = sorted({0, locks // 2, locks - 1})
    invalid_requests = [(Kind.BARRIER, count) for count in (0, 257, 512 + 8, 1 << 31)]
    invalid_requests += [(Kind.ACQUIRE, locks), (Kind.ACQUIRE, 1 << 16), (Kind.RELEASE, 1 << 16)]
    invalid_requests += [(Kind.READ, 0), *((Kind.RELEASE, lock) for lock in lock_indices)]
    scripts = defaultdict(list)
    for index, node in [*enumerate(nodes)] * 5:
        held = sorted(rng.sample(lock_indices, rng.randint(1, len(lock_indices))))
        scripts[node] += [(Kind.ACQUIRE, lock) for lock in [*held, held[0]]]
        scripts[node] += [(Kind.RELEASE, lock) for lock in rng.sample(held, len(held))]
        scripts[node] += [rng.choice(invalid_requests)]
        if index < 8:
            scripts[node].append((Kind.BARRIER, 8))
    _, replies, stall = run(scripts, locks=locks, ready_rate=ready_rate)
    assert {Fault.NONE, Fault.BAD_LOCK, Fault.BAD_BARRIER} <= {fault for *_, fault in replies}
    assert stall <= 3 or ready_rate < 1


def test_mismatched_barrier_count_is_rejected_and_keeps_the_waiters():
    invalid_request, arrive = (Kind.RELEASE, 0), (Kind.BARRIER, 2)
    _, replies, _ = run({1: [arrive], 2: [invalid_request, (Kind.BARRIER, 3), arrive]})
    assert [reply[1:] for reply in replies] == [
        (2, Fault.BAD_LOCK),
        (2, Fault.BAD_BARRIER),
        (1, Fault.NONE),
        (2, Fault.NONE),
    ]
