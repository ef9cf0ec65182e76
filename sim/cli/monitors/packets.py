"""The ``--packets`` option."""

from argparse import Namespace, _ArgumentGroup
from typing import TYPE_CHECKING

from godsont.hdl.config import ChipConfig
from godsont.sim.util.files import validate_output_path

if TYPE_CHECKING:
    from godsont.sim.runtime.monitor import Monitor


def add_arguments(group: _ArgumentGroup) -> None:
    """Add ``--packets``."""
    group.add_argument("--packets", metavar="FILE.csv", help="log every packet in the networks")


def create(args: Namespace, config: ChipConfig) -> Monitor | None:
    """Return the monitor that writes the ``--packets`` file, or None without that option."""
    if not args.packets:
        return None
    from godsont.sim.monitors.packet_log import PacketLog

    return PacketLog(validate_output_path(args.packets, source=args.input))
