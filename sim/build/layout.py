"""The memory of a group: up to eight instances of one kind of block, one in each lane.

A group starts with its input strobes and its vectors, which hold one word of every lane. Then each
lane has a record, for payloads and whatever else is accessed a row at a time. Inputs are
double-buffered by the parity of the cycle, so a sender can write a receiver's next inputs whether
or not the receiver has run yet.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from godsont.integers import align_up, ceil_div

MAX_LANES = 8
SLOT_BYTES = 32
"""The scheduler copies payloads in units of this size. It also separates a strobe's two buffers."""
CACHE_LINE_BYTES = 64
_STROBES_PER_LINE = SLOT_BYTES // MAX_LANES


class LinkPort(NamedTuple):
    """A ``valid`` with its payload, or a ``credit``, which has none.

    ``position`` is an input's offset in the group, or an output's index among the strobes.
    """

    position: int
    payload_offset: int
    payload_bytes: int

    @property
    def slot_bytes(self) -> int:
        """The distance between the payload's two buffers in a receiver's record."""
        return align_up(max(self.payload_bytes, 1), SLOT_BYTES)


@dataclass(frozen=True)
class Layout:
    """All that the scheduler knows of a model. ``inputs`` and ``outputs`` are keyed by strobe."""

    lane_count: int
    strobe_bytes: int
    alarm_offset: int
    record_offset: int
    record_bytes: int
    inputs: dict[str, LinkPort]
    outputs: dict[str, LinkPort]

    @property
    def group_bytes(self) -> int:
        """The size of a group's memory, up to the end of its last lane's record."""
        return self.record_offset + self.lane_count * self.record_bytes

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Layout:
        """Return the layout whose ``asdict`` form was decoded from JSON as ``fields``."""
        ports: dict[str, Any] = {
            direction: {name: LinkPort(*port) for name, port in fields[direction].items()}
            for direction in ("inputs", "outputs")
        }
        return cls(**(fields | ports))


class Allocator:
    """A bump allocator of aligned byte offsets; ``size`` is the end of the last allocation."""

    def __init__(self) -> None:
        self.size = 0

    def allocate(self, byte_count: int, alignment: int) -> int:
        """Reserve ``byte_count`` bytes and return their offset."""
        offset = align_up(self.size, alignment)
        self.size = offset + byte_count
        return offset


class LayoutBuilder:
    """Allocates the inputs of a block whose ports have the given widths."""

    def __init__(self, inputs: Mapping[str, int], outputs: Mapping[str, int], lane_count: int):
        self.lane_count, self.group, self.record = lane_count, Allocator(), Allocator()
        self.inputs: dict[str, LinkPort] = {}
        self.outputs: dict[str, LinkPort] = {}
        self.input_payloads = find_strobes(inputs, outputs)
        self.output_payloads = find_strobes(outputs, inputs)
        self._output_widths = outputs
        discarded = self.record.allocate(2 * SLOT_BYTES, CACHE_LINE_BYTES)  # A credit's payload.
        for index, (strobe, payload) in enumerate(self.input_payloads.items()):
            line, column = divmod(index, _STROBES_PER_LINE)
            port = LinkPort(line * CACHE_LINE_BYTES + column * MAX_LANES, discarded, 0)
            if payload:
                port = port._replace(payload_bytes=get_storage_bytes(inputs[payload]))
                offset = self.record.allocate(2 * port.slot_bytes, CACHE_LINE_BYTES)
                port = port._replace(payload_offset=offset)
            self.inputs[strobe] = port
        self._strobe_bytes = CACHE_LINE_BYTES * ceil_div(len(self.inputs), _STROBES_PER_LINE)
        self.group.allocate(self._strobe_bytes, CACHE_LINE_BYTES)
        self.alarm_offset = self.allocate_vector()

    def allocate_vector(self) -> int:
        """Reserve a word for each lane, and return their offset in the group."""
        return self.group.allocate(4 * self.lane_count, 4 * self.lane_count)

    def add_output(self, strobe: str, payload_offset: int | None = None) -> LinkPort:
        """Number an output strobe. Its payload gets a slot, unless it is at ``payload_offset``."""
        payload = self.output_payloads[strobe]
        size = get_storage_bytes(self._output_widths[payload]) if payload else 0
        if payload_offset is None:
            payload_offset = self.record.allocate(align_up(size, SLOT_BYTES), SLOT_BYTES)
        self.outputs[strobe] = LinkPort(len(self.outputs), payload_offset, size)
        return self.outputs[strobe]

    def finish(self) -> Layout:
        """Return the layout. A record ends with padding, as slots and rows are read whole."""
        return Layout(
            lane_count=self.lane_count,
            strobe_bytes=self._strobe_bytes,
            alarm_offset=self.alarm_offset,
            record_offset=align_up(self.group.size, CACHE_LINE_BYTES),
            record_bytes=skew_stride(self.record.size + SLOT_BYTES),
            inputs=self.inputs,
            outputs=self.outputs,
        )


def skew_stride(byte_count: int) -> int:
    """Round up to an odd number of cache lines, so that lanes fall into different cache sets."""
    return (ceil_div(byte_count, CACHE_LINE_BYTES) | 1) * CACHE_LINE_BYTES


def get_storage_bytes(width: int) -> int:
    """Return the size of the C++ variable in which Verilator keeps a value of ``width`` bits."""
    return next((size for size in (1, 2, 4, 8) if width <= 8 * size), 4 * ceil_div(width, 32))


def find_strobes(ports: Mapping[str, int], opposite: Mapping[str, int]) -> dict[str, str | None]:
    """Map each ``valid`` among ``ports`` to its payload, and each ``credit`` to None."""
    strobes: dict[str, str | None] = {}
    for name, width in ports.items():
        member, _, suffix = name.rpartition("_")
        if width == 1 and suffix == "valid" and f"{member}_payload" in ports:
            strobes[name] = f"{member}_payload" if ports[f"{member}_payload"] else None
        elif width == 1 and suffix == "credit" and f"{member}_valid" in opposite:
            strobes[name] = None
    return strobes
