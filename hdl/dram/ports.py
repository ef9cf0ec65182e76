"""A DRAM controller's interfaces to its clients and to its devices."""

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.hdl import ShapeLike
from amaranth.lib import data, enum, stream, wiring

from godsont.hdl.config.dram_timing import BURST_BYTES
from godsont.hdl.dram_mapping import BLOCK_BITS, COLUMN_BITS
from godsont.hdl.flow import LinkReceiver, delay, round_robin
from godsont.hdl.links import LinkInterface

BURST_WORDS = BURST_BYTES // 4
LINK_CREDITS = 4
"""The buffer entries in the receiver of every link to or from a controller."""


class Burst(data.Struct):
    """A request for one 64-byte block, or its reply.

    A reply repeats ``block``, ``write`` and ``tag``; its ``data`` is valid only for a read.
    """

    data: 8 * BURST_BYTES
    mask: BURST_WORDS
    """The 32-bit words to write."""
    tag: 16
    """Opaque to the controller."""
    block: BLOCK_BITS
    """The byte address in all of DRAM, divided by 64."""
    write: 1


class Operation(enum.Enum, shape=3):
    """A JEDEC command."""

    ACTIVATE = 0
    READ = 1
    WRITE = 2
    PRECHARGE = 3
    PRECHARGE_ALL = 4
    REFRESH = 5
    SELF_REFRESH_ENTRY = 6
    SELF_REFRESH_EXIT = 7


class Command(data.Struct):
    """A command to the devices. Bank ``b`` is in group ``b % groups``.

    With ``r`` DRAM clocks per cycle, chip cycle ``n`` has the clocks from ``floor(n * r)`` up to
    ``floor((n + 1) * r)``. ``phase`` says which of them carries the command.
    """

    row: 16
    column: COLUMN_BITS
    """In bursts."""
    bank: 4
    operation: Operation
    phase: 1


def gather(
    m: Module, name: str, links: list[LinkInterface], shape: ShapeLike
) -> tuple[stream.Interface, Value, Value]:
    """Buffer the incoming ``links`` and arbitrate them onto one stream, round-robin.

    Returns the stream, the index of the granted link, and whether all buffers are idle. ``name``
    prefixes the signals and submodules.
    """
    merged = stream.Signature(shape).create(path=(name,))
    source = Signal(range(max(len(links), 2)), name=f"{name}_source")
    receivers = [LinkReceiver(shape, LINK_CREDITS) for _ in links]
    stalled = Signal(len(links), name=f"{name}_stalled")
    requests = Cat(receiver.o.valid for receiver in receivers)
    grant = round_robin(m, Mux(stalled.any(), stalled, requests), name=name)
    m.d.sync += stalled.eq(Mux(merged.ready, 0, grant))
    m.d.comb += merged.valid.eq(grant.any())
    for index, (link, receiver) in enumerate(zip(links, receivers, strict=True)):
        m.submodules[f"{name}{index}"] = receiver
        wiring.connect(m, wiring.flipped(link), receiver.link)
        m.d.comb += receiver.o.ready.eq(grant[index] & merged.ready)
        with m.If(grant[index]):
            m.d.comb += [source.eq(index), merged.payload.eq(receiver.o.payload)]
    return merged, source, Cat(receiver.idle for receiver in receivers).all()


def scatter(
    m: Module, name: str, links: list[LinkInterface], shape: ShapeLike, link_index: Value
) -> tuple[stream.Interface, Value]:
    """Add a demultiplexer that sends each payload, one cycle later, on ``links[link_index]``.

    Returns its input stream and whether it is idle. ``name`` prefixes the signals.
    """
    source = stream.Signature(shape).create(path=(name,))
    send = source.valid & source.ready
    output_valid, payload, _ = delay(m, f"{name}_stage", send, source.payload, 1)
    for index, link in enumerate(links):
        credits = Signal(range(LINK_CREDITS + 1), init=LINK_CREDITS, name=f"{name}{index}_credits")
        selected = send & (link_index == index)
        m.d.sync += [credits.eq(credits + link.credit - selected), link.valid.eq(selected)]
        m.d.comb += link.payload.eq(payload)
        with m.If(link_index == index):
            m.d.comb += source.ready.eq(credits != 0)
    return source, ~output_valid
