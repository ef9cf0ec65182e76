"""Catalog entries for the stream processor and its blocks."""

from godsont.hdl.config import ChipConfig
from godsont.hdl.fpu.divide import Divider
from godsont.hdl.netlist import BlockKind
from godsont.hdl.stream.config import StreamConfig
from godsont.hdl.stream.processor import CLUSTER, CONTROLLER, build_stream_netlist
from godsont.sim.export.blocks import Block


def derive_stream_config(chip: ChipConfig) -> StreamConfig:
    """Return a ``StreamConfig`` with the FP latency and DRAM settings of ``chip``."""
    return StreamConfig(
        fp_latency=chip.fp_latency, dram_standard=chip.dram_standard, dram_bytes=chip.dram_bytes
    )


def _create_divider(config: object) -> Divider:
    """Return the divide and square root unit, which does not depend on ``config``."""
    return Divider()


DIVIDER = BlockKind("divider", _create_divider)

BLOCKS = {
    "divider": Block(lambda _: DIVIDER),
    "stream": Block(build_stream_netlist, configure=derive_stream_config),
    "stream_cluster": Block(lambda _: CLUSTER, configure=derive_stream_config),
    "stream_controller": Block(lambda _: CONTROLLER, configure=derive_stream_config),
}
