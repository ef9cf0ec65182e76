"""Conversion of what users' programs return to values that JSON can hold."""

import math
from collections.abc import Mapping, Set
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from godsont.sim.runtime.statistics import RunStatistics


def convert_to_json(value: Any, _ancestors: tuple[int, ...] = ()) -> Any:
    """Return ``value`` as nested lists, dictionaries, numbers and text.

    A complex number becomes ``[real, imaginary]``. NaN, the infinities and objects of other types
    become text, as does a container inside itself.
    """
    if isinstance(value, np.ndarray | np.generic):
        array: Any = np.asarray(value)
        value = array.tolist()
        if np.can_cast(array.dtype, np.float64) and np.isfinite(array).all():
            return value
    if value is None or isinstance(value, bool | int | str):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, complex):
        return [convert_to_json(value.real), convert_to_json(value.imag)]
    if id(value) in _ancestors:
        return "..."
    ancestors = (*_ancestors, id(value))
    if isinstance(value, RunStatistics):
        return value.figures()
    if is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, Mapping):
        return {str(key): convert_to_json(item, ancestors) for key, item in value.items()}
    if isinstance(value, list | tuple | range | Set):
        return [convert_to_json(item, ancestors) for item in value]
    return str(value)
