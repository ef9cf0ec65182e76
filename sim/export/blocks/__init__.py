"""The blocks that can be exported in addition to the kinds in the chip's netlist.

Every public module here defines ``BLOCKS``, a dictionary from a name to a :class:`Block`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from godsont.hdl.config import ChipConfig
from godsont.hdl.netlist import BlockKind, Netlist


@dataclass(frozen=True)
class Block:
    """An entry in the catalog of ``godsont verilog`` and ``godsont synth``.

    Args:
        make: Called as ``make(config, **options)``; returns one block kind or a netlist.
        options: The names of the keyword options that ``make`` accepts.
        configure: Derives the block's config from the chip's, if the block has a config class.
    """

    make: Callable[..., BlockKind | Netlist]
    options: tuple[str, ...] = ()
    configure: Callable[[ChipConfig], Any] | None = None
