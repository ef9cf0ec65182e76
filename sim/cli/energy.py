"""The ``--energy-table`` option."""

from argparse import Namespace, _ActionsContainer
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from godsont.sim.energy import EnergyTable


def add_energy_option(group: _ActionsContainer) -> None:
    """Add ``--energy-table``."""
    group.add_argument(
        "--energy-table",
        type=Path,
        metavar="FILE.toml",
        help="the cost of each event, for the energy estimate (default: published 45 nm figures)",
    )


def load_energy_table(args: Namespace) -> EnergyTable | None:
    """Return the table that ``--energy-table`` names, or None for the default one."""
    from godsont.sim.energy import EnergyTable

    path = getattr(args, "energy_table", None)
    return None if path is None else EnergyTable.from_toml(path)
