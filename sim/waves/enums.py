"""Infer which enum a signal carries from its name and width, since Verilog has no enums."""

import pkgutil
import re
from dataclasses import dataclass
from enum import Enum, Flag
from functools import cache
from importlib import import_module

from amaranth import Shape

from godsont import hdl


@dataclass(frozen=True)
class _EnumPattern:
    """An enum, the lower-case words of its class name, and its width."""

    enum: type[Enum]
    words: list[str]
    width: int


def find_enum(scope: str, name: str, width: int) -> type[Enum] | None:
    """Return the enum of the ``width``-bit signal ``name`` in the module ``scope``, or None.

    The signal's name must end in the last word of the enum's class name, and the other words must
    occur in ``scope`` or ``name``: ``DtaState`` matches ``dta.state``. The longest name wins.
    """
    if name.endswith("done__payload"):  # The DTA's port, whose whole payload is an enum.
        name = "dta_state"
    words = re.findall(r"[a-z]+", f"{scope} {name}")
    last_word = re.split(r"[._]", name)[-1]
    matches = [
        pattern
        for pattern in _discover_enums()
        if (pattern.words[-1], pattern.width) == (last_word, width)
        and all(word in words for word in pattern.words)
    ]
    if not matches:
        return None
    return max(matches, key=lambda pattern: len(pattern.words)).enum


@cache
def _discover_enums() -> list[_EnumPattern]:
    """Return a pattern for each integer enum that a module of ``godsont.hdl`` defines."""
    patterns = []
    for module in pkgutil.walk_packages(hdl.__path__, f"{hdl.__name__}."):
        for value in vars(import_module(module.name)).values():
            if not isinstance(value, type) or value.__module__ != module.name:
                continue
            if not issubclass(value, Enum) or issubclass(value, Flag):
                continue
            if all(isinstance(member.value, int) for member in value):
                words = [word.lower() for word in re.findall(r"[A-Z][a-z]*", value.__name__)]
                patterns.append(_EnumPattern(value, words, Shape.cast(value).width))
    return patterns
