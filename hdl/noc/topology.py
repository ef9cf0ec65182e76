"""Network topologies: the connections between routers, and their routing functions."""

from abc import ABC, abstractmethod
from typing import cast

from amaranth import Const, Mux, Value
from amaranth.utils import exact_log2

from godsont.errors import UsageError
from godsont.hdl.address_map import COORDINATE_BITS, pack_node, unpack_node
from godsont.hdl.config import ChipConfig
from godsont.hdl.config.options import is_user_class
from godsont.hdl.plugins import load_class


class Topology(ABC):
    """A topology with its routing function. ``directions`` names a router's non-local ports."""

    directions: tuple[str, ...]

    def __init__(self, config: ChipConfig) -> None:
        self._config = config

    @abstractmethod
    def route(self, local_node: Value, destination_node: Value) -> Value:
        """Return the index in ``directions`` of the next hop. The two nodes differ."""

    @abstractmethod
    def get_neighbour(self, node: int, direction: int) -> tuple[int, int] | None:
        """Return the node in ``direction`` and the index of its input port; None at an edge."""


class Mesh(Topology):
    """A 2-D mesh with dimension-order routing. North is towards row 0."""

    directions = ("west", "east", "north", "south")

    def route(self, local_node: Value, destination_node: Value) -> Value:
        """Return the direction that corrects x before y, or y before x for ``yx`` routing."""
        x, y = local_node[:COORDINATE_BITS], local_node[COORDINATE_BITS:]
        destination_x = destination_node[:COORDINATE_BITS]
        destination_y = destination_node[COORDINATE_BITS:]
        x_direction, y_direction = destination_x > x, Const(2) | (destination_y > y)
        if self._config.routing == "yx":
            return Mux(destination_y != y, y_direction, x_direction)
        return Mux(destination_x != x, x_direction, y_direction)

    def get_neighbour(self, node: int, direction: int) -> tuple[int, int] | None:
        """Return the adjacent node in ``direction`` and its opposite port; None at an edge."""
        x, y = unpack_node(node)
        x, y = ((x - 1, y), (x + 1, y), (x, y - 1), (x, y + 1))[direction]
        if 0 <= x < self._config.mesh_width and 0 <= y < self._config.mesh_height:
            return pack_node(x, y), direction ^ 1
        return None


class Hypercube(Topology):
    """Each tile is connected to those whose ``x`` or ``y`` differs from its own in one bit.

    Direction ``x1`` flips bit 1 of ``x``. Routing is e-cube: it corrects the bits from the
    lowest up, one coordinate after the other.
    """

    def __init__(self, config: ChipConfig) -> None:
        super().__init__(config)
        sides = (("x", config.mesh_width, 0), ("y", config.mesh_height, COORDINATE_BITS))
        bits = {
            f"{axis}{bit}": offset + bit
            for axis, length, offset in sides
            for bit in range(exact_log2(length))
        }
        self.directions, self._bits = tuple(bits), tuple(bits.values())

    def route(self, local_node: Value, destination_node: Value) -> Value:
        """Return the direction that corrects the first differing bit, in ``routing`` order."""
        order = list(range(len(self._bits)))
        if self._config.routing == "yx":
            order.sort(key=lambda direction: self._bits[direction] < COORDINATE_BITS)
        differing_bits = local_node ^ destination_node
        next_hop: Value = Const(0)
        for direction in reversed(order):
            next_hop = Mux(differing_bits[self._bits[direction]], direction, next_hop)
        return next_hop

    def get_neighbour(self, node: int, direction: int) -> tuple[int, int]:
        """Return ``node`` with the bit of ``direction`` flipped, and that same direction."""
        return node ^ 1 << self._bits[direction], direction


def create_topology(config: ChipConfig) -> Topology:
    """Return the topology of ``config``. A user-defined ``routing`` is a subclass of it."""
    builtin = Hypercube if config.topology == "hypercube" else Mesh
    if not is_user_class(config.routing):
        return builtin(config)
    user_defined = load_class("routing", config.routing)
    if not issubclass(user_defined, builtin):
        raise UsageError(
            f"the routing {user_defined.__qualname__} must be a subclass of "
            f"{__name__}.{builtin.__name__}"
        )
    return cast(Topology, user_defined(config))
