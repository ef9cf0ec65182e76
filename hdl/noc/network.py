"""One network: a router on every tile, connected to its neighbours."""

from godsont.hdl.address_map import get_core_index, get_core_node
from godsont.hdl.config import ChipConfig
from godsont.hdl.netlist import BlockKind, Netlist, Port
from godsont.hdl.noc.router import Router
from godsont.hdl.noc.serial_link import SerialLink
from godsont.hdl.noc.topology import create_topology
from godsont.hdl.plugins import select_block_kind


def get_router_kind(config: ChipConfig) -> BlockKind:
    """Return the block kind of the router that ``config.router`` selects."""
    return select_block_kind(BlockKind("router", Router), config)


def add_network(netlist: Netlist, name: str, router: BlockKind | None = None) -> None:
    """Add the routers ``<name><tile>``, with their local ports unconnected.

    Serial links are blocks too, ``<name><tile>_<direction>``, and carry the router's type of flit.
    """
    config = netlist.config
    topology, router = create_topology(config), router or get_router_kind(config)
    flit = tuple(option for option in router.options if option[0] == "flit")
    link_kind = BlockKind("link", SerialLink, flit)
    for tile in range(config.cores):
        node = get_core_node(config, tile)
        netlist.add(f"{name}{tile}", router, tile, node=node)
        for index, direction in enumerate(topology.directions):
            if neighbour := topology.get_neighbour(node, index):
                neighbour_node, input_index = neighbour
                sender = Port(f"{name}{tile}", f"{direction}_out")
                if config.has_serial_links:
                    link = f"{name}{tile}_{direction}"
                    netlist.add(link, link_kind, tile)
                    netlist.link(*sender, link, "i")
                    sender = Port(link, "o")
                receiver = f"{name}{get_core_index(config, neighbour_node)}"
                netlist.link(*sender, receiver, f"{topology.directions[input_index]}_in")
