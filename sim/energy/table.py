"""What each event costs."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

from godsont.errors import UsageError
from godsont.hdl.config.options import open_toml
from godsont.sim.energy.events import Events

DEFAULT_TABLE = Path(__file__).with_name("45nm.toml")
_MAX_PICOJOULES = 1e12


@dataclass(frozen=True)
class EnergyTable:
    """The cost of each event.

    Args:
        source: Where the figures come from.
        process: The process node that they are for, such as ``"45 nm"``.
        picojoules: The cost of each field of ``Events``.

    Raises:
        UsageError: An event is missing or unknown, or a cost is not a non-negative number.
    """

    source: str
    process: str
    picojoules: Mapping[str, float]

    def __post_init__(self) -> None:
        for name, text in (("source", self.source), ("process", self.process)):
            if not isinstance(text, str) or not text.strip():
                raise UsageError(f"{name} is {text!r}; it must be a non-empty string")
        if not isinstance(self.picojoules, Mapping):
            raise UsageError("picojoules must be a table, with a line for each event")
        _check_keys(self.picojoules, Events._fields)
        for name, cost in self.picojoules.items():
            if type(cost) is bool or not isinstance(cost, int | float):
                raise UsageError(f"{name} is {cost!r}; it must be a number, with no quotes or unit")
            if not 0 <= cost <= _MAX_PICOJOULES:
                raise UsageError(f"{name} is {cost}; it must be from 0 to {_MAX_PICOJOULES:g}")

    @classmethod
    def from_toml(cls, path: str | PathLike[str]) -> EnergyTable:
        """Read a table.

        Args:
            path: A TOML file with ``source``, ``process`` and a ``[picojoules]`` table.

        Returns:
            The table in the file.

        Raises:
            UsageError: The file cannot be read, or is not a valid table.
        """
        with open_toml(path) as values:
            _check_keys(values, ("source", "process", "picojoules"))
            return cls(**values)

    @staticmethod
    @cache
    def default() -> EnergyTable:
        """Return the built-in table of published figures for 45 nm."""
        return EnergyTable.from_toml(DEFAULT_TABLE)


@dataclass(frozen=True)
class Energy:
    """An estimate, not a measurement: it leaves out leakage, clocks and all that is not counted."""

    events: Events
    table: EnergyTable

    @property
    def parts(self) -> dict[str, float]:
        """Microjoules by event."""
        costs = self.table.picojoules
        return {name: count * costs[name] / 1e6 for name, count in self.events._asdict().items()}

    @property
    def microjoules(self) -> float:
        """The total energy of all events, in microjoules."""
        return sum(self.parts.values())

    def figures(self) -> dict[str, Any]:
        """Return the event counts and the estimate as plain values, for JSON."""
        estimate = {"microjoules": self.microjoules, "parts": self.parts}
        origin = {"process": self.table.process, "source": self.table.source}
        return {"events": self.events._asdict(), "energy_estimate": estimate | origin}


def _check_keys(values: Mapping[str, Any], known: Collection[str]) -> None:
    """Raise a ``UsageError`` unless the keys of ``values`` are exactly ``known``."""
    for key in values:
        if key not in known:
            nearest = get_close_matches(key, known, n=1)
            if key in Events._fields:
                raise UsageError(f"{key} must be below the line [picojoules]")
            hint = f"the nearest is {nearest[0]!r}" if nearest else f"use {', '.join(known)}"
            raise UsageError(f"unknown key {key!r}; {hint}")
    if missing := [key for key in known if key not in values]:
        raise UsageError(f"the table lacks {', '.join(missing)}; {DEFAULT_TABLE} is a complete one")
