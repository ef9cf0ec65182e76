"""The language's built-in functions on numbers. Each accepts Python numbers too."""

from typing import Any

from godsont.sw.lang import operations as ops
from godsont.sw.lang.values import (
    Complex,
    Float,
    Int,
    convert,
    emit,
    lift,
    make_complex,
    merge_roles,
    promote,
    require_signed,
)


def select(condition: Any, if_true: Any, if_false: Any) -> Any:
    """Choose between two numbers without a branch. Both are computed.

    Args:
        condition: An int, usually a comparison.
        if_true: The result if ``condition`` is not 0.
        if_false: The result if it is 0.

    Returns:
        The chosen number, promoted to the wider of the two types.

    Raises:
        KernelError: ``condition`` is a float or a complex number.
    """
    a, b = promote(if_true, if_false)
    if isinstance(a, Complex):
        return make_complex(select(condition, a.real, b.real), select(condition, a.imag, b.imag))
    result = emit(ops.SELECT if isinstance(a, Int) else ops.FSELECT, convert(condition, Int), a, b)
    result.role = merge_roles(a.role, b.role)
    return result


def minimum(a: Any, b: Any) -> Any:
    """Return the smaller of the ints or floats ``a`` and ``b``. A single NaN is ignored."""
    a, b = promote(a, b)
    return a.apply("minimum", b)


def maximum(a: Any, b: Any) -> Any:
    """Return the larger of the ints or floats ``a`` and ``b``. A single NaN is ignored."""
    a, b = promote(a, b)
    return a.apply("maximum", b)


def fma(a: Any, b: Any, c: Any) -> Any:
    """Return the float ``a * b + c``, rounded once."""
    return emit(ops.FUSED[1, 1], *(convert(number, Float) for number in (a, b, c)))


def sqrt(number: Any) -> Any:
    """Return the correctly rounded square root of ``number``, on a machine with a divider."""
    return emit(ops.FSQRT, convert(number, Float))


def to_float(number: Any) -> Any:
    """Return the int or float ``number`` as a float, rounded to nearest even."""
    return convert(number, Float)


def to_int(number: Any) -> Any:
    """Return ``number`` as an int, rounded towards zero and saturated. NaN gives 0."""
    value = lift(number)
    if isinstance(value, Int):
        return require_signed(value, "the argument of to_int()")
    return emit(ops.FTOI, convert(value, Float))
