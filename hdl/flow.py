"""Flow control: a FIFO, the two ends of a credit link, a delay line and an arbiter."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.hdl import ShapeLike
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from godsont.hdl.lib.register_file import add_register_file
from godsont.hdl.links import Link, LinkInterface

FULL_FLAG = "queue_full"  # Simulators find full FIFOs by this name, to report a deadlock.


class SyncFifo(wiring.Component):
    """A synchronous FIFO of ``depth`` entries with an unregistered output.

    The signal ``level`` is the number of occupied entries.

    Ports:
        i: Pushes.
        o: The oldest entry.

    Latency: one cycle from ``i`` to ``o``.
    Combinational paths: none.
    Errors: none; ``i.ready`` is low when it is full.
    """

    i: stream.Interface
    o: stream.Interface

    def __init__(self, shape: ShapeLike, depth: int) -> None:
        self._shape, self._depth = shape, depth
        super().__init__({"i": In(stream.Signature(shape)), "o": Out(stream.Signature(shape))})
        self.level = Signal(range(depth + 1))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        entries = add_register_file(m, "entries", self._shape, max(self._depth, 2))
        write_port = entries.write_port()
        read_port = entries.read_port(domain="comb")
        read_pointer = Signal.like(read_port.addr)
        write_pointer = Signal.like(write_port.addr)
        push, pop = self.i.valid & self.i.ready, self.o.valid & self.o.ready
        full = Signal(name=FULL_FLAG)
        m.d.comb += [
            full.eq(self.level == self._depth),
            self.i.ready.eq(~full),
            self.o.valid.eq(self.level != 0),
            write_port.addr.eq(write_pointer),
            write_port.en.eq(push),
            write_port.data.eq(self.i.payload),
            read_port.addr.eq(read_pointer),
            self.o.payload.eq(read_port.data),
        ]
        for pointer, increment in ((write_pointer, push), (read_pointer, pop)):
            next_pointer = pointer + increment
            if entries.depth != 1 << len(pointer):
                next_pointer = Mux(next_pointer == entries.depth, 0, next_pointer)
            m.d.sync += pointer.eq(next_pointer)
        m.d.sync += self.level.eq(self.level + push - pop)
        return m


class LinkReceiver(wiring.Component):
    """Buffer a credit link and present it as a stream.

    Ports:
        link: Payloads from a sender with ``depth`` credits.
        o: The oldest buffered payload.
        idle: The buffer is empty and no credit is being returned.

    Latency: one cycle; the credit returns one cycle after the payload is accepted.
    Combinational paths: none.
    Errors: a sender that holds more than ``depth`` credits loses payloads.
    """

    link: LinkInterface
    o: stream.Interface
    idle: Signal

    def __init__(self, shape: ShapeLike, depth: int) -> None:
        self.queue = SyncFifo(shape, depth)
        super().__init__(
            {"link": In(Link(shape)), "o": Out(stream.Signature(shape)), "idle": Out(1)}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.queue = queue = self.queue
        wiring.connect(m, queue.o, wiring.flipped(self.o))
        m.d.comb += [
            queue.i.valid.eq(self.link.valid),
            queue.i.payload.eq(self.link.payload),
            self.idle.eq(~self.o.valid & ~self.link.credit),
        ]
        m.d.sync += self.link.credit.eq(self.o.valid & self.o.ready)
        return m


class LinkSender(wiring.Component):
    """Send a stream over a credit link whose receiver has ``credits`` entries.

    Ports:
        i: Payloads; ready while a credit is available.
        link: The registered output.
        idle: No payload is in the output registers.

    Latency: ``latency`` cycles.
    Combinational paths: none.
    Errors: none.
    """

    i: stream.Interface
    link: LinkInterface
    idle: Signal

    def __init__(self, shape: ShapeLike, credits: int, latency: int = 1) -> None:
        self._latency = latency
        self._credits = Signal(range(credits + 1), init=credits, name="credits")
        super().__init__(
            {"i": In(stream.Signature(shape)), "link": Out(Link(shape)), "idle": Out(1)}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        send = self.i.valid & self.i.ready
        valid, payload, occupied = delay(m, "stage", send, self.i.payload, self._latency)
        m.d.sync += self._credits.eq(self._credits + self.link.credit - send)
        m.d.comb += [
            self.i.ready.eq(self._credits != 0),
            self.link.valid.eq(valid),
            self.link.payload.eq(payload),
            self.idle.eq(~occupied),
        ]
        return m


def delay(
    m: Module, name: str, valid: Value, payload: Any, cycles: int
) -> tuple[Value, Any, Value]:
    """Add ``cycles`` pipeline stages, named ``<name><stage>``, for ``valid`` and ``payload``.

    Returns the delayed ``valid``, the delayed payload, and whether any stage is occupied.
    """
    stages = []
    for stage in range(cycles):
        next_valid = Signal(name=f"{name}{stage}_valid")
        next_payload = Signal(payload.shape(), name=f"{name}{stage}_payload", reset_less=True)
        m.d.sync += next_valid.eq(valid)
        with m.If(valid):
            m.d.sync += next_payload.eq(payload)
        valid, payload = next_valid, next_payload
        stages.append(valid)
    return valid, payload, Cat(stages).any()


def round_robin(m: Module, requests: Value, *, name: str | None = None) -> Value:
    """Add a round-robin arbiter, whose grant has the lowest priority in the next cycle.

    Args:
        m: The module to add it to.
        requests: A bit per requester.
        name: The prefix of the arbiter's signals; by default the name of the signal ``requests``.

    Returns:
        The one-hot grant, which depends combinationally on ``requests``; zero if that is zero.
    """
    if name is None:
        name = requests.name if isinstance(requests, Signal) else "arbiter"
    priority_mask = Signal(len(requests), name=f"{name}_priority_mask")
    candidates = Signal(len(requests), name=f"{name}_candidates")
    grant = Signal(len(requests), name=f"{name}_grant")
    masked_requests = requests & priority_mask
    m.d.comb += [
        candidates.eq(Mux(masked_requests.any(), masked_requests, requests)),
        grant.eq(candidates & (~candidates + 1)),
    ]
    with m.If(requests.any()):
        m.d.sync += priority_mask.eq(~(grant | (grant - 1)))
    return grant


def merge(m: Module, sources: list[stream.Interface], sink: stream.Interface) -> None:
    """Arbitrate ``sources`` onto ``sink``, round-robin. Its ``valid`` depends on ``ready``."""
    requests = Mux(sink.ready, Cat(source.valid for source in sources), 0)
    grant = round_robin(m, requests, name="merge")
    payload = Value.cast(sources[0].payload)
    for index, source in enumerate(sources):
        m.d.comb += source.ready.eq(grant[index])
        if index:
            payload = Mux(grant[index], source.payload, payload)
    m.d.comb += [sink.valid.eq(grant.any()), sink.payload.eq(payload)]
