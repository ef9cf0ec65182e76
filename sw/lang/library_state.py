"""Access to the state that iterators, random number generators and streams keep out of sight."""

import gc
import io
import itertools
import queue
import random
from collections.abc import Iterator
from functools import partial
from operator import length_hint
from types import GeneratorType
from typing import Any

import numpy as np

from godsont.sw.lang.state_cells import ATOM_TYPES, PositionCell

_ITERATOR_MODULES = ("builtins", "itertools", "collections", "numpy")


def is_builtin_iterator(target: Any) -> bool:
    """Return whether ``target`` yields each item once, and keeps no position in its attributes."""
    if isinstance(target, io.BytesIO | io.StringIO | queue.SimpleQueue):
        return True
    cls = type(target)
    is_native = cls.__module__ in _ITERATOR_MODULES and not cls.__dictoffset__
    return is_native and isinstance(target, Iterator)


def get_iterator_position(iterator: Any) -> Any:
    """Return a picklable value that changes when the built-in ``iterator`` advances."""
    if isinstance(iterator, itertools.count):
        return repr(iterator)
    if isinstance(iterator, itertools.cycle):
        return _list_cycle_item_ids(iterator)
    if isinstance(iterator, GeneratorType):
        frame = iterator.gi_frame
        if frame is None:
            return None
        return frame.f_lasti, [v for v in frame.f_locals.values() if type(v) in ATOM_TYPES]
    if isinstance(iterator, np.flatiter):
        return iterator.index
    if isinstance(iterator, np.nditer):
        return None if iterator.finished else iterator.iterindex
    if isinstance(iterator, queue.SimpleQueue):
        return iterator.qsize()
    if isinstance(iterator, io.BytesIO | io.StringIO):
        # The unread length, so that a log which is only appended to does not count as state.
        return 0 if iterator.closed else len(iterator.getvalue()) - iterator.tell()
    return length_hint(iterator)


def _list_cycle_item_ids(cycle: Iterator[Any]) -> list[int]:
    """Return the ``id`` of each item in the next period of ``cycle``, which ends where it began.

    Returns an empty list during the first period, when the underlying iterator has the position.
    """
    referents = gc.get_referents(cycle)
    if any(isinstance(referent, Iterator) for referent in referents):
        return []
    items = next(referent for referent in referents if isinstance(referent, list))
    return [id(next(cycle)) for _ in items]


def create_random_cell(path: str, target: Any) -> PositionCell | None:
    """Return a cell for the state of ``target`` if it is a seeded random number generator."""
    if isinstance(target, random.Random) and not isinstance(target, random.SystemRandom):
        return PositionCell(path, target.getstate, target.setstate)
    if not type(target).__module__.startswith("numpy.random"):
        return None
    if isinstance(target, np.random.RandomState):
        return PositionCell(path, partial(target.get_state, legacy=False), target.set_state)
    source = target.bit_generator if isinstance(target, np.random.Generator) else target
    if isinstance(source, np.random.BitGenerator):
        return PositionCell(path, lambda: source.state, partial(setattr, source, "state"))
    return None
