"""The stream processor as a netlist: a controller, eight clusters and a DRAM channel."""

from godsont.hdl.dram.controller import DramController
from godsont.hdl.netlist import BlockKind, Netlist, Port
from godsont.hdl.stream.cluster import Cluster
from godsont.hdl.stream.commands import ENGINES
from godsont.hdl.stream.config import CLUSTERS, StreamConfig
from godsont.hdl.stream.controller import StreamController

CLUSTER = BlockKind("stream_cluster", Cluster)
CONTROLLER = BlockKind("stream_controller", StreamController)
DRAM = BlockKind("stream_dram", DramController)


def build_stream_netlist(config: StreamConfig) -> Netlist:
    """Return the processor's netlist, which exports ``host_request`` and ``host_reply``."""
    netlist = Netlist(config)
    netlist.add("controller", CONTROLLER, 0)
    netlist.add("dram", DRAM, 0)
    netlist.link("controller", "memory_requests", "dram", "requests0")
    netlist.link("dram", "replies0", "controller", "memory_replies")
    for index in range(CLUSTERS):
        cluster = f"cluster{index}"
        netlist.add(cluster, CLUSTER, 0, index=index)
        netlist.link("controller", "kernel_bundles", cluster, "bundles")
        netlist.link("controller", "kernel_setup", cluster, "setup")
        for engine in ENGINES:
            netlist.link("controller", f"{engine}_access", cluster, f"{engine}_access")
            netlist.link(cluster, f"{engine}_word", "controller", f"{engine}_word{index}")
        for other in range(CLUSTERS):
            netlist.link(cluster, "shared", f"cluster{other}", f"from{index}")
    netlist.exports = {port: Port("controller", port) for port in ("host_request", "host_reply")}
    return netlist
