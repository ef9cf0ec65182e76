"""The L2 banks, gateways and DRAM controllers of the chip's netlist."""

from godsont.hdl.address_map import get_bank_nodes, get_core_index, get_sync_node
from godsont.hdl.config import ChipConfig
from godsont.hdl.dram.controller import DramController
from godsont.hdl.l2.bank import Bank
from godsont.hdl.l2.dram_gateway import Gateway, count_gateways
from godsont.hdl.netlist import BlockKind, Netlist

BANK = BlockKind("bank", Bank)
SYNC_BANK = BlockKind("sync_bank", Bank, (("has_sync", True),))
GATEWAY = BlockKind("gateway", Gateway)


def get_controller_kind(clients: int = 1) -> BlockKind:
    """Return the block kind of a DRAM controller with ``clients`` pairs of links."""
    return BlockKind("dram", DramController, (("clients", clients),))


def add_memory_system(netlist: Netlist) -> None:
    """Add the L2 banks, each linked to its two routers, and the gateways and DRAM controllers."""
    config = netlist.config
    sync_unit_node, gateway_count = get_sync_node(config), count_gateways(config)
    for index, node in enumerate(get_bank_nodes(config)):
        bank, tile = f"bank{index}", get_core_index(config, node)
        port, gateway = divmod(index, gateway_count)
        netlist.add(bank, SYNC_BANK if node == sync_unit_node else BANK, tile, node=node)
        netlist.link(f"request_router{tile}", "bank_out", bank, "requests")
        netlist.link(bank, "responses", f"response_router{tile}", "bank_in")
        netlist.link(bank, "to_dram", f"gateway{gateway}", f"from_bank{port}")
        netlist.link(f"gateway{gateway}", f"to_bank{port}", bank, "from_dram")
    for gateway in range(gateway_count):
        netlist.add(
            f"gateway{gateway}", GATEWAY, gateway * config.cores // gateway_count, index=gateway
        )
    for channel in range(config.dram_channels):
        dram = f"dram{channel}"
        netlist.add(dram, get_controller_kind(gateway_count), _get_channel_tile(config, channel))
        for gateway in range(gateway_count):
            netlist.link(f"gateway{gateway}", f"requests{channel}", dram, f"requests{gateway}")
            netlist.link(dram, f"replies{gateway}", f"gateway{gateway}", f"replies{channel}")


def _get_channel_tile(config: ChipConfig, channel: int) -> int:
    """Return the tile of DRAM ``channel``: on the west and east edge alternately."""
    row = (2 * channel + 1) * config.mesh_height // (2 * config.dram_channels)
    return row * config.mesh_width + channel % 2 * (config.mesh_width - 1)
