"""Options that attach monitors to a run.

Each module here has ``add_arguments(group)`` and ``create(args, config)``, which returns a monitor,
or None if its options are not in use.
"""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from godsont.hdl.config import ChipConfig
from godsont.sim.util.modules import import_public_modules

if TYPE_CHECKING:
    from godsont.sim.runtime.monitor import Monitor


def add_monitor_options(parser: ArgumentParser) -> None:
    """Add the options of every monitor."""
    group = parser.add_argument_group("monitors")
    for module in import_public_modules(__name__).values():
        module.add_arguments(group)


def create_monitors(args: Namespace, config: ChipConfig) -> list[Monitor]:
    """Return the monitors that the command line asks for."""
    created = (module.create(args, config) for module in import_public_modules(__name__).values())
    return [monitor for monitor in created if monitor is not None]
