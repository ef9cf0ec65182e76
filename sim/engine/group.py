"""What the scheduler clocks at once: instances of one model, generated or Verilated."""

import ctypes
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from godsont.sim.build.layout import SLOT_BYTES, Layout
from godsont.sim.engine import native


class Sender(NamedTuple):
    """An output: the scheduler's number of its instance, its index there, and its payload."""

    instance: int
    output_index: int
    payload_address: int
    payload_bytes: int


class Receiver(NamedTuple):
    """An input. The addresses are those of the buffers for even cycles."""

    instance: int
    strobe_address: int
    payload_address: int
    slot_bytes: int
    payload_bytes: int


class Group(ABC):
    """The blocks ``names``, one in each lane. ``user_classes`` names the user's classes in them."""

    def __init__(
        self,
        names: Sequence[str],
        library: Any,
        layout: Layout,
        user_classes: Sequence[str],
        arena: native.Arena,
    ) -> None:
        self.names, self.library, self.layout, self.user_classes = (
            names,
            library,
            layout,
            user_classes,
        )
        self.state = arena.allocate(layout.group_bytes)
        self.address = self.state.ctypes.data
        self._discarded_strobes = (ctypes.c_uint64 * (len(layout.outputs) // 8 + 1))()

    def reset(self) -> None:
        """Apply the synchronous reset for two cycles.

        The first clears the strobes, and the second whatever they were still driving.
        """
        self.state[: self.layout.strobe_bytes] = 0
        self._set_reset(1)
        for _ in range(2):
            self._clock_in_reset()
        self._set_reset(0)

    def _clock_in_reset(self) -> None:
        """Step every lane by one cycle, discarding the output strobes."""
        self.library.model_step(
            self.address, (1 << len(self.names)) - 1, 0, self._discarded_strobes
        )

    @abstractmethod
    def _set_reset(self, value: int) -> None:
        """Drive the reset input of every lane with ``value``."""

    @property
    @abstractmethod
    def output_names(self) -> Collection[str]:
        """The names of the outputs that :meth:``read_outputs`` accepts."""

    @abstractmethod
    def read_outputs(self, lane: int, ports: Sequence[str], now: int) -> list[int]:
        """Return the values of outputs that are not part of a link."""

    @abstractmethod
    def write_input(self, lane: int, port: str, value: int) -> None:
        """Set an input that is not part of a link."""

    @abstractmethod
    def get_ram(self, lane: int, path: str) -> NDArray[np.uint8]:
        """Return the bytes of the memory at the dotted ``path``; raise LookupError if none is."""


class Instance(NamedTuple):
    """A block in the engine. ``number`` identifies it to the scheduler."""

    group: Group
    lane: int
    number: int

    def get_sender(self, strobe: str) -> Sender:
        """Return the scheduler's endpoint for the output ``strobe`` and its payload."""
        port = self.group.layout.outputs[strobe]
        address = self._locate_record() + port.payload_offset
        return Sender(self.number, port.position, address, port.payload_bytes)

    def get_receiver(self, strobe: str) -> Receiver:
        """Return the scheduler's endpoint for the input ``strobe`` and its payload."""
        port = self.group.layout.inputs[strobe]
        addresses = (
            self.group.address + port.position + self.lane,
            self._locate_record() + port.payload_offset,
        )
        return Receiver(self.number, *addresses, port.slot_bytes, port.payload_bytes)

    def inject(self, strobe: str, payload: int, cycle: int) -> None:
        """Assert the input ``strobe`` in ``cycle``, which must be the next to run."""
        _, strobe_address, payload_address, slot_bytes, _ = self.get_receiver(strobe)
        ctypes.memset(strobe_address + SLOT_BYTES * (cycle & 1), 0xFF, 1)
        content = payload.to_bytes(slot_bytes, "little")
        ctypes.memmove(payload_address + slot_bytes * (cycle & 1), content, slot_bytes)

    def _locate_record(self) -> int:
        """Return the host address of this instance's record in its group's memory."""
        layout = self.group.layout
        return self.group.address + layout.record_offset + self.lane * layout.record_bytes
