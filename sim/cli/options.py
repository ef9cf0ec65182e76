"""Options that several commands share."""

import json
import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Mapping
from pathlib import Path

from godsont.hdl.config import DEFAULT_PRESET, PRESETS, ChipConfig


def add_chip_options(parser: ArgumentParser, default: str = DEFAULT_PRESET) -> None:
    """Add ``--chip``, with the preset ``default``, and ``--set``."""
    group = parser.add_argument_group("chip")
    group.add_argument(
        "--chip",
        default=default,
        metavar="PRESET|FILE.toml",
        help=f"{', '.join(PRESETS)}, or a file (default: {default})",
    )
    group.add_argument(
        "--set",
        action="append",
        default=[],
        dest="settings",
        metavar="KEY=VALUE",
        help="change one field of the chip; may be repeated",
    )


def load_config(args: Namespace) -> ChipConfig:
    """Return the chip that ``--chip`` and ``--set`` describe."""
    is_file = args.chip not in PRESETS and (Path(args.chip).suffix or Path(args.chip).is_file())
    config = ChipConfig.from_toml(args.chip) if is_file else ChipConfig.preset(args.chip)
    return config.with_settings(args.settings)


def parse_cycle_window(text: str) -> tuple[int, int | None]:
    """Return the start and stop cycle in ``text``, ``START:STOP``; either may be empty."""
    if not (match := re.fullmatch(r"(\d*):(\d*)", re.sub(r"[,_]", "", text))):
        raise ArgumentTypeError(f"{text!r} is not a window such as 1000:3000, 1000: or :3000")
    return int(match[1] or 0), int(match[2]) if match[2] else None


def add_json_option(parser: ArgumentParser) -> None:
    """Add ``--json``, which ``print_result`` obeys."""
    parser.add_argument(
        "--json", action="store_true", help="print one JSON object and nothing else"
    )


def print_result(args: Namespace, figures: Mapping[str, object], text: str) -> None:
    """Print ``figures`` as one JSON object under ``--json``, and otherwise ``text``."""
    print(json.dumps(figures, allow_nan=False) if args.json else text)
