"""The paper's model of a binary-exchange FFT: its equations 1 to 11."""

from dataclasses import asdict, dataclass
from math import inf, isfinite
from typing import Any

from godsont.errors import UsageError
from godsont.integers import floor_log2, is_power_of_two

TOPOLOGIES = ("mesh", "hypercube")
GBPS = {"electrical": 1.0, "optical": 6.25}
"""The paper's rate of one channel."""
CHANNELS = (2, 4, 8)
PROCESSORS, SIZE, COMPUTE_NS, OVERHEAD_NS = 1024, 16_384, 20.0, 80.0
WORD_BITS = 32
"""The paper gives no word size; this one gives its figure for the electrical mesh."""
_MAX_VALUE = 1 << 62


def compute_word_time(channels: int, gbps: float, word_bits: int = WORD_BITS) -> float:
    """Return t_w: the nanoseconds that one word takes on a link of ``channels`` at ``gbps``."""
    for name, value in (("channels", channels), ("gbps", gbps), ("word_bits", word_bits)):
        if not 0 < value <= _MAX_VALUE:
            raise UsageError(f"`{name}` is {value}; it must be positive, and at most 2**62")
    return word_bits / (channels * gbps)


@dataclass(frozen=True, kw_only=True)
class Model:
    """``size`` points on ``processors`` processors, with times in any one unit.

    ``t_c`` is the work on one point in one of the log2(size) rounds, ``t_e`` the overhead of an
    exchange and ``t_w`` the time of one word on one link. ``rounded`` counts sqrt(P) hops along
    each side of the mesh, as equation 4 ends up doing, where its sum gives sqrt(P) - 1.
    """

    topology: str
    t_w: float
    processors: int = PROCESSORS
    size: int = SIZE
    t_c: float = COMPUTE_NS
    t_e: float = OVERHEAD_NS
    rounded: bool = False

    def __post_init__(self) -> None:
        if self.topology not in TOPOLOGIES:
            raise UsageError(f"topology is {self.topology!r}; it must be mesh or hypercube")
        for name, value, minimum in (("processors", self.processors, 1), ("size", self.size, 2)):
            if not minimum <= value <= _MAX_VALUE or not is_power_of_two(value):
                raise UsageError(
                    f"`{name}` is {value}; a binary exchange needs a power of two, "
                    f"from {minimum} to 2**62"
                )
        if self.size < self.processors:
            raise UsageError(
                f"{self.size} points are too few for {self.processors} processors; "
                "each needs at least one"
            )
        for name, time in (("t_c", self.t_c), ("t_e", self.t_e), ("t_w", self.t_w)):
            if not 0 <= time < inf or (name == "t_c" and not time):
                raise UsageError(f"{name} is {time}; it must be a finite, positive time")
        if not isfinite(self.serial_time + self.parallel_time):
            raise UsageError("these times are too large: their sum overflows; use a larger unit")

    @property
    def rounds(self) -> int:
        """The number of rounds that need an exchange."""
        return floor_log2(self.processors)

    @property
    def hops(self) -> int:
        """The sum of the distances to a processor's partners.

        With an odd number of rounds the mesh is twice as wide as it is high.
        """
        if self.topology == "hypercube":
            return self.rounds
        height = 1 << self.rounds // 2
        sides = (height, self.processors // height)
        return sum(side if self.rounded else side - 1 for side in sides if side > 1)

    @property
    def serial_time(self) -> float:
        """The time on one processor: equation 3."""
        return self.t_c * self.size * floor_log2(self.size)

    @property
    def exchange_time(self) -> float:
        """The communication time: equations 4 and 8."""
        return self.t_e * self.rounds + self.t_w * self.size / self.processors * self.hops

    @property
    def parallel_time(self) -> float:
        """The time on all processors: equations 5 and 9."""
        return self.serial_time / self.processors + self.exchange_time

    @property
    def speedup(self) -> float:
        """The serial time over the parallel time: equations 1, 6 and 10."""
        return self.serial_time / self.parallel_time

    @property
    def efficiency(self) -> float:
        """The speed-up per processor: equations 2, 7 and 11."""
        return self.speedup / self.processors

    def figures(self) -> dict[str, Any]:
        """Return the parameters and results that ``godsont interconnect --json`` prints."""
        results = ("serial_time", "exchange_time", "parallel_time", "speedup", "efficiency")
        return asdict(self) | {name: getattr(self, name) for name in results}
