"""Payloads as dictionaries, which are much faster than Amaranth's constants."""

from functools import cache
from random import Random
from typing import Any

from amaranth import Shape
from amaranth.lib import data

Fields = dict[str, int]
"""A struct's fields. Nested names are joined by ``_``; a scalar shape is the field ``value``."""


@cache
def _get_field_layout(shape: Any) -> dict[str, tuple[int, int]]:
    """Return the bit offset and mask of each leaf field of ``shape``."""
    try:
        layout = data.Layout.cast(shape)
    except TypeError:
        return {"value": (0, (1 << Shape.cast(shape).width) - 1)}
    positions = {}
    for name, field in layout:
        for inner, (offset, mask) in _get_field_layout(field.shape).items():
            key = str(name) if inner == "value" else f"{name}_{inner}"
            positions[key] = field.offset + offset, mask
    return positions


def pack(shape: Any, fields: Fields) -> int:
    """Return the bits of a ``shape`` with ``fields``. Missing fields are 0; negative ones wrap."""
    positions = _get_field_layout(shape)
    return sum((value & positions[name][1]) << positions[name][0] for name, value in fields.items())


def unpack(shape: Any, bits: int) -> Fields:
    """Return the fields of the ``shape`` whose value is ``bits``."""
    return {
        name: bits >> offset & mask for name, (offset, mask) in _get_field_layout(shape).items()
    }


def random_fields(shape: Any, rng: Random, **fixed: int) -> Fields:
    """Return the fields of ``shape`` with values from ``rng``, except those given in ``fixed``."""
    return unpack(shape, rng.getrandbits(Shape.cast(shape).width)) | fixed


def format_fields(fields: Fields) -> str:
    """Return ``fields`` as ``name=0x...`` pairs, for a failure message."""
    return ", ".join(f"{name}={value:#x}" for name, value in fields.items())
