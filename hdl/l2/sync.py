"""The chip's barrier and locks."""

from typing import Any, cast

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from godsont.hdl.address_map import NODE_BITS, SPM_OFFSET_BITS
from godsont.hdl.config import ChipConfig
from godsont.hdl.flow import SyncFifo
from godsont.hdl.lib.register_file import add_register_file
from godsont.hdl.links import Flit, Kind
from godsont.hdl.registers import Fault

MAX_NODES = 1 << NODE_BITS


class RequestHeader(data.Struct):
    """The fields of a request that its reply repeats."""

    address: 32
    tag: SPM_OFFSET_BITS
    mask: 4
    kind: Kind


HEADER_FIELDS = [name for name, _ in RequestHeader.as_shape()]


class PendingReply(data.Struct):
    """A queued reply: its destination and its fault."""

    node: NODE_BITS
    fault: Fault


class Lock(data.Struct):
    """A held lock. If ``contended``, its waiters form a linked list from ``head`` to ``tail``."""

    owner: NODE_BITS
    head: NODE_BITS
    tail: NODE_BITS
    contended: 1


class _ReplyQueue:
    """The input side of ``fifo``, which holds all replies but those of a completed barrier.

    It drives ``requests.ready``, and ``accept`` with that stream's handshake.
    """

    def __init__(
        self, m: Module, requests: stream.Interface, accept: Signal, fifo: SyncFifo
    ) -> None:
        self._m, self._input = m, fifo.i
        self._requester = requests.payload.source.node
        # A release that passes its lock on causes two replies; the releaser's is queued second.
        self.handoff_pending = Signal()
        self._releaser = Signal(NODE_BITS, name="releaser", reset_less=True)
        m.d.comb += [
            requests.ready.eq(fifo.i.ready & ~self.handoff_pending),
            accept.eq(requests.valid & requests.ready),
            fifo.i.payload.node.eq(Mux(self.handoff_pending, self._releaser, self._requester)),
            fifo.i.valid.eq(self.handoff_pending),
        ]
        with m.If(fifo.i.ready):
            m.d.sync += self.handoff_pending.eq(0)

    def enqueue(self, fault: Fault = Fault.NONE) -> None:
        """Queue a reply with ``fault`` to the requester."""
        self._m.d.comb += [self._input.valid.eq(1), self._input.payload.fault.eq(fault)]

    def enqueue_handoff(self, new_owner: Value) -> None:
        """Queue a reply to the node ``new_owner``, and then one to the requester."""
        self._m.d.comb += self._input.payload.node.eq(new_owner)
        self._m.d.sync += [self.handoff_pending.eq(1), self._releaser.eq(self._requester)]
        self.enqueue()


class _Barrier:
    """The barrier's counters. ``waiters`` holds its nodes in order of arrival.

    The oldest ``released_count`` nodes have passed the barrier and are due a reply. The
    ``arrived_count`` nodes after them still wait.
    """

    def __init__(
        self, m: Module, request: data.View, reply_queue: _ReplyQueue, waiters: SyncFifo
    ) -> None:
        self._m, self._request, self._reply_queue = m, request, reply_queue
        self._waiters = waiters
        self.released_count = Signal(range(MAX_NODES + 1))
        self.arrived_count = Signal(range(MAX_NODES + 1))
        self.expected_count = Signal(range(MAX_NODES + 1), reset_less=True)
        self.release_count = Signal.like(self.released_count)  # Nodes that pass in this cycle.
        m.d.comb += waiters.i.payload.eq(request.source.node)
        m.d.sync += self.released_count.eq(
            self.released_count + self.release_count - waiters.o.ready
        )

    def enter(self) -> None:
        """Add the requester to the barrier, and release all waiters if it is the last."""
        m, count, arrived_count = self._m, self._request.address, self.arrived_count
        with m.If(
            (count == 0)
            | (count > MAX_NODES)
            | ((arrived_count != 0) & (count != self.expected_count))
        ):
            self._reply_queue.enqueue(Fault.BAD_BARRIER)
        with m.Else():
            m.d.comb += self._waiters.i.valid.eq(1)
            m.d.sync += [self.expected_count.eq(count), arrived_count.eq(arrived_count + 1)]
            with m.If(arrived_count + 1 == count):
                m.d.comb += self.release_count.eq(count)
                m.d.sync += arrived_count.eq(0)


class _LockTable:
    """``lock_count`` locks with their lists of waiters. ``request.address`` selects one."""

    def __init__(
        self, m: Module, request: data.View, reply_queue: _ReplyQueue, lock_count: int
    ) -> None:
        self._m, self._reply_queue, self._requester = m, reply_queue, request.source.node
        locks = add_register_file(m, "locks", Lock, lock_count)
        next_waiters = add_register_file(m, "next_waiters", NODE_BITS, MAX_NODES)
        self.lock_read = locks.read_port(domain="comb")
        self.lock_write = locks.write_port()
        self.waiter_read = next_waiters.read_port(domain="comb")
        self.waiter_write = next_waiters.write_port()
        self._lock = cast(data.View, self.lock_read.data)
        self._updated_lock = cast(data.View, self.lock_write.data)
        held_locks = Signal(lock_count)  # In flip-flops, so that reset frees them all.
        self._held = held_locks.bit_select(self.lock_read.addr, 1)
        self._exists = request.address < lock_count
        self._owned = self._held & (self._lock.owner == self._requester)
        m.d.comb += [
            self.lock_read.addr.eq(request.address),
            self.lock_write.addr.eq(request.address),
            self._updated_lock.eq(self._lock),
            self.waiter_read.addr.eq(self._lock.head),
            self.waiter_write.addr.eq(self._lock.tail),
            self.waiter_write.data.eq(self._requester),
        ]

    def acquire(self) -> None:
        """Grant the lock to the requester, or append the requester to its waiters."""
        m, lock, updated_lock = self._m, self._lock, self._updated_lock
        with m.If(~self._exists | self._owned):
            self._reply_queue.enqueue(Fault.BAD_LOCK)
        with m.Elif(~self._held):
            m.d.comb += [
                self.lock_write.en.eq(1),
                updated_lock.owner.eq(self._requester),
                updated_lock.contended.eq(0),
            ]
            m.d.sync += self._held.eq(1)
            self._reply_queue.enqueue()
        with m.Else():
            m.d.comb += [
                self.lock_write.en.eq(1),
                updated_lock.head.eq(Mux(lock.contended, lock.head, self._requester)),
                updated_lock.tail.eq(self._requester),
                updated_lock.contended.eq(1),
                self.waiter_write.en.eq(lock.contended),
            ]

    def release(self) -> None:
        """Pass the lock to its first waiter, or free it."""
        m, lock, updated_lock = self._m, self._lock, self._updated_lock
        with m.If(~self._exists | ~self._owned):
            self._reply_queue.enqueue(Fault.BAD_LOCK)
        with m.Elif(lock.contended):
            m.d.comb += [
                self.lock_write.en.eq(1),
                updated_lock.owner.eq(lock.head),
                updated_lock.head.eq(self.waiter_read.data),
                updated_lock.contended.eq(lock.head != lock.tail),
            ]
            self._reply_queue.enqueue_handoff(lock.head)
        with m.Else():
            m.d.sync += self._held.eq(0)
            self._reply_queue.enqueue()


class SyncUnit(wiring.Component):
    """One barrier and ``config.locks`` first-come first-served locks, for up to 256 nodes.

    A node has at most one request outstanding, so there is always an entry for a waiter:
    ``requests`` stalls only behind ``replies``, or for a cycle or two. Replies leave ``source`` and
    ``sent`` to the port that sends them.

    Ports:
        requests: ``BARRIER``, ``ACQUIRE`` and ``RELEASE`` flits.
        replies: A flit per request, once it may proceed.
        idle: No reply is pending.

    Latency: a reply is valid two cycles after the request that allows it. A barrier releases one
    core per cycle, in order of arrival, alternating with other replies.
    Combinational paths: none.
    Errors: ``BAD_LOCK`` for a lock that does not exist, a release by any node but the owner and an
    acquire by the owner. ``BAD_BARRIER`` for a count of 0, over 256, or other than that of the
    cores that wait. ``UNMAPPED`` for a read or write. A rejected request changes nothing.
    """

    requests: stream.Interface
    replies: stream.Interface
    idle: Signal

    def __init__(self, config: ChipConfig) -> None:
        self._locks = config.locks
        super().__init__(
            {
                "requests": In(stream.Signature(Flit)),
                "replies": Out(stream.Signature(Flit)),
                "idle": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        request = self.requests.payload
        m.submodules.reply_fifo = reply_fifo = SyncFifo(PendingReply, 2)
        m.submodules.barrier_fifo = barrier_fifo = SyncFifo(NODE_BITS, MAX_NODES)
        accept = Signal()
        reply_queue = _ReplyQueue(m, self.requests, accept, reply_fifo)
        barrier = _Barrier(m, request, reply_queue, barrier_fifo)
        lock_table = _LockTable(m, request, reply_queue, self._locks)

        with m.If(accept), m.Switch(request.kind):
            with m.Case(Kind.BARRIER):
                barrier.enter()
            with m.Case(Kind.ACQUIRE):
                lock_table.acquire()
            with m.Case(Kind.RELEASE):
                lock_table.release()
            with m.Default():
                reply_queue.enqueue(Fault.UNMAPPED)

        self._send_replies(
            m, accept, reply_fifo, barrier_fifo, releasing=barrier.released_count != 0
        )
        reply_pending = self.replies.valid | reply_fifo.o.valid | reply_queue.handoff_pending
        m.d.comb += self.idle.eq(~(reply_pending | (barrier.released_count != 0)))
        return m

    def _send_replies(
        self,
        m: Module,
        accept: Signal,
        reply_fifo: SyncFifo,
        barrier_fifo: SyncFifo,
        *,
        releasing: Value,
    ) -> None:
        """Build a reply flit for each node popped from the reply FIFO or the barrier FIFO."""
        request, reply = self.requests.payload, self.replies.payload
        headers = add_register_file(m, "request_headers", RequestHeader, MAX_NODES)
        header_write = headers.write_port()
        header_read = headers.read_port()
        m.d.comb += [header_write.en.eq(accept), header_write.addr.eq(request.source.node)]
        for name in HEADER_FIELDS:
            m.d.comb += getattr(header_write.data, name).eq(request[name])
            m.d.comb += reply[name].eq(getattr(header_read.data, name))

        barrier_has_priority = Signal()
        from_barrier = releasing & (barrier_has_priority | ~reply_fifo.o.valid)
        next_reply: Any = Signal(PendingReply)
        current_reply: Any = Signal(PendingReply, reset_less=True)
        m.d.comb += [
            next_reply.eq(Mux(from_barrier, barrier_fifo.o.payload, reply_fifo.o.payload)),
            header_read.addr.eq(next_reply.node),
            header_read.en.eq(0),
            reply.destination.node.eq(current_reply.node),
            reply.fault.eq(current_reply.fault),
            reply.from_cache.eq(1),
        ]
        with m.If(~self.replies.valid | self.replies.ready):
            m.d.sync += self.replies.valid.eq(0)
            with m.If(releasing | reply_fifo.o.valid):
                m.d.comb += [
                    header_read.en.eq(1),
                    barrier_fifo.o.ready.eq(from_barrier),
                    reply_fifo.o.ready.eq(~from_barrier),
                ]
                m.d.sync += [
                    self.replies.valid.eq(1),
                    current_reply.eq(next_reply),
                    barrier_has_priority.eq(~from_barrier),
                ]
