"""The interfaces and payloads between blocks.

A *block* is a component that the engine compiles once and instances many times. It obeys these
rules, which let the engine evaluate blocks in any order and skip the idle ones:

- No output depends combinationally on an input.
- It connects to other blocks through :class:`Pulse` and :class:`Link` members alone, and ignores a
  payload whose ``valid`` is low.
- Its ``idle`` output is high only if every ``valid`` and ``credit`` that it drives is low, and
  another clock with those inputs low would change no state. So it holds no free-running counter:
  a block that needs the cycle number has a ``now`` input.
- A block with a timer has a 32-bit ``alarm`` output, and may be ``idle`` while it waits: it is
  clocked again in the cycle in which ``now`` equals ``alarm``. Zero means no alarm.
"""

from typing import Any, Protocol

from amaranth import Signal
from amaranth.hdl import ShapeLike
from amaranth.lib import data, enum, wiring
from amaranth.lib.wiring import In, Out

from godsont.hdl.address_map import NODE_BITS, SPM_OFFSET_BITS
from godsont.hdl.registers import Fault

NOW_BITS = 32
STAMP_BITS = 24


class Pulse(wiring.Signature):
    """A payload without back-pressure: the receiver must accept it in the cycle of ``valid``."""

    def __init__(self, shape: ShapeLike) -> None:
        super().__init__({"valid": Out(1), "payload": Out(shape)})


class Link(wiring.Signature):
    """Credit flow control: each ``credit`` pulse returns one entry of the receiver's buffer."""

    def __init__(self, shape: ShapeLike) -> None:
        super().__init__({"valid": Out(1), "payload": Out(shape), "credit": In(1)})


class SignalBundle(Protocol):
    """The type of a port whose members are all plain signals, such as ``counters``."""

    @property
    def signature(self) -> wiring.Signature:
        """The Amaranth signature that declares this interface's ports."""

    def __getattr__(self, name: str) -> Signal: ...


class PulseInterface(Protocol):
    """The type of a port with a :class:`Pulse` signature, which gives the payload's shape."""

    valid: Signal
    payload: Any

    @property
    def signature(self) -> wiring.Signature:
        """The Amaranth signature that declares this interface's ports."""


class LinkInterface(PulseInterface, Protocol):
    """The type of a port with a :class:`Link` signature."""

    credit: Signal


def counters(*names: str) -> wiring.Signature:
    """Return the signature of a block's ``counters`` port: a 48-bit event count per name."""
    return wiring.Signature({name: Out(48) for name in names})


class Kind(enum.Enum, shape=3):
    """The opcode of a request, which its reply repeats."""

    READ = 0
    WRITE = 1
    BARRIER = 2
    ACQUIRE = 3
    RELEASE = 4


class Endpoint(data.Struct):
    """One of the two local ports of a router."""

    node: NODE_BITS
    bank: 1


class Flit(data.Struct):
    """A whole packet, on either network. Every request gets exactly one reply.

    ``data`` is the aligned 16-byte row that holds ``address``, and ``mask`` selects its words. A
    reply repeats the request, with ``data`` filled in for a read. For the sync kinds, ``address``
    is the number of cores or of the lock. The large fields start on 32-bit boundaries, which keeps
    the compiled model free of shifts.
    """

    data: 128
    address: 32
    tag: SPM_OFFSET_BITS
    """Opaque to the responder; the DTA stores the reply's SPM offset here."""
    mask: 4
    kind: Kind
    from_cache: 1
    fault: Fault
    _pad: 1
    destination: Endpoint
    source: Endpoint
    sent: STAMP_BITS
    """The low bits of the cycle in which the flit entered the network."""


class BusRequest(data.Struct):
    """A program's 32-bit access. At most one is outstanding."""

    address: 32
    data: 32
    write: 1


class BusReply(data.Struct):
    """The reply to a :class:`BusRequest`.

    With a fault, ``data`` is the address, bundle or lock that caused it.
    """

    data: 32
    fault: Fault


class RowAccess(data.Struct):
    """An access to the scratchpad's network port. A read's row comes back in the next cycle."""

    data: 128
    row: SPM_OFFSET_BITS - 4
    write_mask: 4
    """The words to write; zero makes the access a read."""


class CacheAccess(data.Struct):
    """A core's aligned access to anything but its own scratchpad.

    The D-cache takes an access when it has none pending or is replying to the last one, and
    ignores it otherwise. A hit replies in the next cycle. A word is in ``data[:32]``.
    """

    data: 64
    address: 32
    write: 1
    pair: 1
    """Eight bytes instead of four."""
    from_bus: 1
    """A program's access, not a kernel's: it goes to memory itself, and may name a register."""


class CacheReply(data.Struct):
    """The D-cache's reply to a :class:`CacheAccess`."""

    data: 64
    fault: Fault


class SpmAccess(data.Struct):
    """A load or store by the core to its local scratchpad, for monitors."""

    offset: SPM_OFFSET_BITS
    write: 1
    pair: 1
