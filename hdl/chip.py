"""The Godson-T chip."""

from godsont.hdl.address_map import get_core_node
from godsont.hdl.config import ChipConfig
from godsont.hdl.core.core import Processor
from godsont.hdl.dcache.dcache import DataCache
from godsont.hdl.l2.system import add_memory_system
from godsont.hdl.netlist import BlockKind, Netlist, Port
from godsont.hdl.noc.network import add_network
from godsont.hdl.tile.hub import Hub

CORE = BlockKind("core", Processor)
DCACHE = BlockKind("dcache", DataCache)
HUB = BlockKind("hub", Hub)


def build_chip_netlist(config: ChipConfig) -> Netlist:
    """Return the chip's netlist, which exports ``bus<core>_request`` and ``bus<core>_reply``."""
    netlist = Netlist(config)
    add_network(netlist, "request_router")
    add_network(netlist, "response_router")
    for tile in range(config.cores):
        _add_tile(netlist, tile)
    add_memory_system(netlist)
    return netlist


def _add_tile(netlist: Netlist, tile: int) -> None:
    """Add the core, D-cache and hub of ``tile``, and link them to its routers."""
    core, dcache, hub = f"core{tile}", f"dcache{tile}", f"hub{tile}"
    requests, responses = f"request_router{tile}", f"response_router{tile}"
    node = get_core_node(netlist.config, tile)
    netlist.add(core, CORE, tile, node=node)
    netlist.add(dcache, DCACHE, tile)
    netlist.add(hub, HUB, tile, node=node)
    for link in (
        (hub, "core_command", core, "command"),
        (core, "reply", hub, "core_reply"),
        (hub, "spm_access", core, "spm_access"),
        (core, "spm_data", hub, "spm_data"),
        (core, "cache_access", dcache, "access"),
        (dcache, "reply", core, "cache_reply"),
        (dcache, "requests", hub, "cache_requests"),
        (hub, "cache_responses", dcache, "responses"),
        (hub, "requests_out", requests, "core_in"),
        (requests, "core_out", hub, "requests_in"),
        (hub, "responses_out", responses, "core_in"),
        (responses, "core_out", hub, "responses_in"),
    ):
        netlist.link(*link)
    netlist.exports[f"bus{tile}_request"] = Port(hub, "bus_request")
    netlist.exports[f"bus{tile}_reply"] = Port(hub, "bus_reply")
