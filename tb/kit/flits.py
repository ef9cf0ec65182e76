"""Models of the networks' endpoints: a sparse memory, and a network that reorders replies."""

from collections.abc import Callable
from random import Random

from godsont.hdl.config import ChipConfig
from godsont.hdl.links import Kind
from godsont.tb.kit.agents import PulseSource
from godsont.tb.kit.bench import Agent, Bench
from godsont.tb.kit.fields import Fields

FULL_ROW_MASK = 0b1111
ROW_BYTES = 16


def ensure_scratchpad(config: ChipConfig) -> ChipConfig:
    """Return ``config`` with a scratchpad of at least 2 KB."""
    return config.changed({"spm_bytes": max(config.spm_bytes, 2048)})


def expand_word_mask(mask: int, word_count: int = 4) -> int:
    """Return the bit mask for ``mask``, which has one bit for each of ``word_count`` words."""
    return sum(0xFFFF_FFFF << 32 * word for word in range(word_count) if mask >> word & 1)


def build_reply_header(request: Fields, *, node: int, bank: int) -> Fields:
    """Return the header of the reply to ``request`` from the endpoint ``node``, ``bank``."""
    copied_fields = ("address", "tag", "mask", "kind", "from_cache")
    return {name: request[name] for name in copied_fields} | {
        "fault": 0,
        "destination_node": request["source_node"],
        "destination_bank": request["source_bank"],
        "source_node": node,
        "source_bank": bank,
    }


class RowMemory:
    """A sparse, byte-addressed memory of 16-byte rows.

    With a ``seed``, unwritten rows hold pseudorandom data; without one, zeros.
    """

    def __init__(self, seed: int | None = None) -> None:
        self._seed = seed
        self.rows: dict[int, int] = {}

    def read(self, address: int) -> int:
        """Return the row that contains ``address``."""
        row = address // ROW_BYTES
        if row not in self.rows and self._seed is not None:
            self.rows[row] = Random(self._seed << 32 | row).getrandbits(128)
        return self.rows.get(row, 0)

    def write(self, address: int, data: int, mask: int = FULL_ROW_MASK) -> None:
        """Write the words of ``data`` that ``mask`` selects to the row at ``address``."""
        bits = expand_word_mask(mask)
        self.rows[address // ROW_BYTES] = self.read(address) & ~bits | data & bits

    def load(self, address: int, size: int) -> int:
        """Return the aligned value of ``size`` bytes at ``address``."""
        return self.read(address) >> 8 * (address % ROW_BYTES) & (1 << 8 * size) - 1

    def store(self, address: int, size: int, value: int) -> None:
        """Write the aligned ``value`` of ``size`` bytes, a multiple of 4, at ``address``."""
        offset = address % ROW_BYTES
        self.write(address, value << 8 * offset, (1 << size // 4) - 1 << offset // 4)

    def serve(self, request: Fields) -> Fields:
        """Execute the read or write ``request``, and return the data fields of its reply."""
        if request["kind"] == Kind.READ.value:
            return {"data": self.read(request["address"])}
        self.write(request["address"], request["data"], request["mask"])
        return {}

    def check_matches(self, expected: RowMemory, description: str) -> None:
        """Assert that every row equals that of ``expected``; ``description`` prefixes a failure."""
        for address in sorted(row * ROW_BYTES for row in {*self.rows, *expected.rows}):
            row, expected_row = self.read(address), expected.read(address)
            assert row == expected_row, (
                f"{description}: {address:#x} holds {row:#x}, not {expected_row:#x}"
            )


class NetworkModel(Agent):
    """Models the rest of the chip: requests complete after random delays, and so out of order.

    ``respond`` is called, and a write takes effect, only when the reply is queued on ``replies``.
    """

    def __init__(
        self, bench: Bench, replies: PulseSource, respond: Callable[[Fields], Fields]
    ) -> None:
        super().__init__(bench, "network")
        self._replies, self._respond = replies, respond
        self.max_delay = 12
        self.extra_write_delay = 0
        self.in_flight: list[tuple[int, Fields]] = []

    def accept(self, request: Fields) -> None:
        """Schedule the reply to ``request`` after a random delay."""
        due = self.bench.cycle + self.bench.rng.randint(0, self.max_delay)
        if request["kind"] == Kind.WRITE.value:
            due += self.extra_write_delay
        self.in_flight.append((due, request))

    def sample(self) -> None:
        """Complete one random request that is due, if the reply queue is empty."""
        due = [entry for entry in self.in_flight if entry[0] <= self.bench.cycle]
        if due and not self._replies.queue:
            entry = self.bench.rng.choice(due)
            self.bench.cover("replies out of order", entry is not self.in_flight[0])
            self.in_flight.remove(entry)
            self._replies.send(entry[1] | self._respond(entry[1]))

    @property
    def busy(self) -> bool:
        """Whether any request is still without a reply."""
        return bool(self.in_flight)
