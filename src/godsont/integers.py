"""Integer arithmetic and argument validation that every layer shares."""

import operator
from typing import Any

from godsont.errors import UsageError


def ceil_div(dividend: int, divisor: int) -> int:
    """Return ``dividend / divisor``, rounded up."""
    return (dividend + divisor - 1) // divisor


def align_up(value: int, alignment: int) -> int:
    """Return the smallest multiple of ``alignment`` that is at least ``value``."""
    return ceil_div(value, alignment) * alignment


def floor_log2(value: int) -> int:
    """Return the index of the most significant set bit of a positive ``value``."""
    return value.bit_length() - 1


def is_power_of_two(value: int) -> bool:
    """Return whether ``value`` is 1, 2, 4, 8 and so on."""
    return value > 0 and value.bit_count() == 1


def validate_int_range(name: str, value: Any, low: int, high: int | None = None) -> int:
    """Return ``value`` as a Python integer, which unlike NumPy's cannot overflow.

    Raises:
        UsageError: The parameter ``name`` is not an integer from ``low`` to ``high``, inclusive.
    """
    try:
        integer = operator.index(value)
    except TypeError:
        raise UsageError(f"{name} is {value!r}; it must be an integer") from None
    if high is None and integer < low:
        raise UsageError(f"{name} is {integer}; it must be at least {low}")
    if high is not None and not low <= integer <= high:
        raise UsageError(f"{name} is {integer}; it must be from {low} to {high}")
    return integer


def validate_power_of_two(name: str, value: Any, low: int, high: int) -> int:
    """Return ``value`` as a Python integer.

    Raises:
        UsageError: The parameter ``name`` is not a power of two from ``low`` to ``high``.
    """
    integer = validate_int_range(name, value, low, high)
    if not is_power_of_two(integer):
        below = 1 << floor_log2(integer)
        raise UsageError(f"{name} is {integer}; use a power of two, such as {below} or {2 * below}")
    return integer
