"""The parameters of the networks."""

from dataclasses import dataclass
from fractions import Fraction
from math import ceil

from godsont.errors import UsageError
from godsont.hdl.config.options import Options, option
from godsont.integers import is_power_of_two

PACKET_BITS = 256
"""What a link carries for each packet: 16 bytes of data, and a header padded to as many."""
CLOCK_MHZ = 1000
LINK_STAGES = 2  # A serial link's input queue and output register.


@dataclass(frozen=True, kw_only=True)
class NetworkOptions(Options):
    """The size, topology, routers and links of both networks."""

    mesh_width: int = option(8, range(1, 17), "Tiles in a row", published=True)
    mesh_height: int = option(8, range(1, 17), "Tiles in a column", published=True)
    topology: str = option(
        "mesh", ("mesh", "hypercube"), "How routers are connected", published=True
    )
    routing: str | type = option(
        "xy", ("xy", "yx"), "Order of the dimensions", published=True, accepts_class=True
    )
    router: str | type = option(
        "builtin", ("builtin",), "The router's component", accepts_class=True
    )
    router_latency: int = option(2, range(2, 9), "Cycles per router", published=True)
    buffer_depth: int = option(4, range(1, 33), "Flits in each router input")
    link_channels: int = option(PACKET_BITS, range(1, 257), "Channels in a link between routers")
    link_mbps: int = option(CLOCK_MHZ, range(1000, 256_001), "Mb/s per channel")
    link_flight: int = option(0, range(101), "Propagation delay of a link, in cycles")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.topology == "hypercube" and not is_power_of_two(self.cores):
            raise UsageError(
                f"a hypercube has a power of two of routers, but the chip is {self.mesh_width}x"
                f"{self.mesh_height}; set mesh_width and mesh_height to 1, 2, 4, 8 or 16"
            )

    @property
    def cores(self) -> int:
        """The number of cores, which is also that of tiles."""
        return self.mesh_width * self.mesh_height

    @property
    def packet_time(self) -> Fraction:
        """The serialization time of a packet, in cycles. A router sends at most one per cycle."""
        bits_per_cycle = Fraction(self.link_channels * self.link_mbps, CLOCK_MHZ)
        return max(PACKET_BITS / bits_per_cycle, Fraction(1))

    @property
    def has_serial_links(self) -> bool:
        """Whether links are serial link blocks, not just the sending router's output register."""
        return self.packet_time > 1 or self.link_flight > 0

    @property
    def hop_cycles(self) -> int:
        """The zero-load latency of one router and one link, for sizing runs and timeouts."""
        if not self.has_serial_links:
            return self.router_latency
        return self.router_latency + LINK_STAGES + ceil(self.packet_time) + self.link_flight

    def describe_network(self) -> str:
        """Return a one-line description of the topology and of any serial links."""
        name = f"{self.mesh_width}x{self.mesh_height} {self.topology}"
        if not self.has_serial_links:
            return name
        flight = f" and {self.link_flight} ns" if self.link_flight else ""
        return f"{name} with links of {self.link_channels} x {self.link_mbps / 1000:g} Gb/s{flight}"
