"""The ``--wave`` options."""

import re
from argparse import Namespace, _ArgumentGroup
from typing import TYPE_CHECKING

from godsont.errors import UsageError
from godsont.hdl.config import ChipConfig
from godsont.sim.cli.options import parse_cycle_window
from godsont.sim.util.files import validate_output_path

if TYPE_CHECKING:
    from godsont.sim.runtime.monitor import Monitor


def add_arguments(group: _ArgumentGroup) -> None:
    """Add the waveform options to ``group``."""
    group.add_argument("--wave", metavar="FILE.fst", help="record signals, with a GTKWave view")
    group.add_argument(
        "--wave-cycles",
        type=parse_cycle_window,
        metavar="START:STOP",
        help="the cycles to record (default: from 0, and 50,000 of them for four tiles)",
    )
    group.add_argument(
        "--wave-tiles",
        metavar="0,1,8-10|all",
        help="the tiles to record (default: the first four)",
    )
    group.add_argument("--open", action="store_true", help="show the recording in GTKWave")


def create(args: Namespace, config: ChipConfig) -> Monitor | None:
    """Return the waveform recorder that ``args`` asks for, or None without ``--wave``."""
    if args.wave is None:
        for option in ("wave_cycles", "wave_tiles", "open"):
            if getattr(args, option) not in (None, False):
                raise UsageError(f"--{option.replace('_', '-')} needs --wave FILE.fst")
        return None
    from godsont.sim.cli.wave_summary import SummarizingWaves

    start, stop = args.wave_cycles or (0, None)
    tiles = None if args.wave_tiles is None else _parse_tiles(args.wave_tiles, config.cores)
    path = validate_output_path(args.wave, source=getattr(args, "input", None))
    waves = SummarizingWaves(path, start=start, stop=stop, tiles=tiles)
    waves.opens_viewer = args.open
    return waves


def _parse_tiles(text: str, count: int) -> list[int]:
    """Return the tile indices in ``text``, a list of ranges or ``all``, for a chip of ``count``
    tiles.
    """
    if text == "all":
        return list(range(count))
    tiles: list[int] = []
    for part in text.split(","):
        if not (match := re.fullmatch(r"(\d+)(?:-(\d+))?", part.strip())):
            raise UsageError(f"--wave-tiles is {text!r}; give a list such as 0,1,8-10, or all")
        first, last = int(match[1]), int(match[2] or match[1])
        if not first <= last < count:
            raise UsageError(f"--wave-tiles has {part}; this chip's tiles go from 0 to {count - 1}")
        tiles += range(first, last + 1)
    return tiles
