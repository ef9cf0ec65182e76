"""The scheduler's own endpoints: a driver that issues bus accesses, and a monitor of a link."""

import ctypes
import struct
from collections.abc import Sequence
from itertools import starmap
from typing import Any

import numpy as np
from amaranth import Shape
from amaranth.lib import data
from numpy.typing import NDArray

from godsont.hdl.netlist import Port
from godsont.sim.build.layout import SLOT_BYTES
from godsont.sim.engine import native
from godsont.sim.engine.engine import Engine
from godsont.sim.engine.group import Receiver, Sender

Access = tuple[int, int, int, int, int]
"""Three words of request, then a mask and a value: it repeats until ``reply & mask == value``."""
_PACK_ACCESS = struct.Struct("=5I").pack
_REQUEST_BYTES, _REPLY_BYTES, _CYCLE_BYTES = 12, 8, 4


class BusDriver:
    """Presents queued accesses on one bus. A reply with a bit of ``fault_mask`` stops it."""

    def __init__(self, engine: Engine, request: Port, reply: Port, fault_mask: int) -> None:
        self._engine = engine
        (server, request_name), (replier, reply_name) = engine.locate(request), engine.locate(reply)
        memory = engine.arena.allocate(native.DRIVER_GROUP_BYTES).ctypes.data
        self._handle = engine.scheduler.engine_add_driver(
            engine.handle, server.number, fault_mask, memory
        )
        self._state = state = native.Driver.from_address(self._handle)
        self._completion_cycles = np.empty(0, np.uint32)
        requests = Sender(
            state.instance, 0, self._handle + native.Driver.request.offset, _REQUEST_BYTES
        )
        replies = Receiver(
            state.instance, state.reply_strobe, self._handle, SLOT_BYTES, _REPLY_BYTES
        )
        engine.connect(
            [
                (requests, server.get_receiver(f"{request_name}_valid")),
                (replier.get_sender(f"{reply_name}_valid"), replies),
            ]
        )

    def submit(self, accesses: Sequence[Access]) -> NDArray[np.uint32]:
        """Replace the queue by ``accesses``, and return them as an array."""
        count = len(accesses)
        self._queue = b"".join(starmap(_PACK_ACCESS, accesses))  # The scheduler points into these.
        cycles = (ctypes.c_uint32 * (1 << count.bit_length()))()
        self._completion_cycles = np.frombuffer(cycles, np.uint32)
        self._engine.scheduler.driver_submit(self._handle, self._queue, cycles, count)
        return np.ndarray((count, 5), np.uint32, self._queue)

    @property
    def reply(self) -> int:
        """The payload of the last reply."""
        return int(self._state.reply)

    @property
    def completed(self) -> NDArray[np.uint32]:
        """The cycle that follows each completed access of the current queue."""
        return self._completion_cycles[: self._state.completed_count]


def collect_stopped_drivers(engine: Engine, driver_count: int) -> list[int]:
    """Return the drivers, by order of creation, that have stopped since the last call."""
    indices = (ctypes.c_uint32 * driver_count)()
    return sorted(
        indices[: engine.scheduler.engine_collect_stopped_drivers(engine.handle, indices)]
    )


class LinkMonitor:
    """Records what a block sends on a port: payloads, or credits for an input ``Link``.

    It changes nothing in the simulation.
    """

    def __init__(self, engine: Engine, output: Port) -> None:
        self._engine = engine
        instance, member = engine.locate(output)
        is_forward = f"{member}_valid" in instance.group.layout.outputs
        sender = instance.get_sender(f"{member}_{'valid' if is_forward else 'credit'}")
        self._log = native.Log.from_address(engine.scheduler.engine_add_log(engine.handle, *sender))
        self._record_bytes = _CYCLE_BYTES + sender.payload_bytes
        self._no_records = np.empty(0, np.int64), np.empty((0, sender.payload_bytes), np.uint8)

    def drain(self) -> tuple[NDArray[np.int64], NDArray[np.uint8]]:
        """Return the cycles and the payloads, one row of bytes each, since the last call."""
        log, size = self._log, self._record_bytes
        if not log.size:
            return self._no_records
        content = bytearray(log.size)
        ctypes.memmove((ctypes.c_char * 1).from_buffer(content), log.data, log.size)
        count, log.size = log.size // size, 0
        cycles = np.ndarray(count, "<u4", content, strides=(size,)).astype(np.int64)
        if cycles[-1] == self._engine.now:  # It has been sent, but that cycle has not run yet.
            count, log.size = count - 1, size
            ctypes.memmove(log.data, log.data + count * size, size)
        return cycles[:count], np.ndarray((count, size), np.uint8, content)[:, _CYCLE_BYTES:]


def extract_field(payloads: NDArray[np.uint8], layout: Any, path: str) -> NDArray[np.int64]:
    """Return a field of at most 56 bits from ``payloads``. ``path`` is dotted: ``source.node``."""
    offset, width = _locate_field(layout, path)
    chunk = payloads[:, offset // 8 : offset // 8 + 8]
    padded = np.zeros((len(payloads), 8), np.uint8)
    padded[:, : chunk.shape[1]] = chunk
    return np.asarray(padded.view("<i8")[:, 0] >> offset % 8 & (1 << width) - 1)


def _locate_field(layout: Any, path: str) -> tuple[int, int]:
    """Return the bit offset and width of the field at the dotted ``path`` in ``layout``."""
    offset = 0
    for name in path.split("."):
        member = data.Layout.cast(layout)[name]
        offset, layout = offset + member.offset, member.shape
    return offset, Shape.cast(layout).width
