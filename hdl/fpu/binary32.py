"""The binary32 format, and the operations on it that need no rounding."""

from amaranth import Cat, Const, Module, Mux, Value

from godsont.hdl.lib.datapath import add_wire, negate_if

FRACTION_BITS = 23
PRECISION = FRACTION_BITS + 1
BIAS = 127
SIGN = 0x8000_0000
INFINITY = 0x7F80_0000
QUIET_NAN = 0x7FC0_0000


def is_zero(x: Value) -> Value:
    """Return whether ``x`` is +0 or -0."""
    return x[:31] == 0


def is_infinite(x: Value) -> Value:
    """Return whether ``x`` is an infinity of either sign."""
    return x[:31] == INFINITY


def is_nan(x: Value) -> Value:
    """Return whether ``x`` is a quiet or signalling NaN."""
    return x[:31] > INFINITY


def is_finite(x: Value) -> Value:
    """Return whether ``x`` is neither infinite nor a NaN."""
    return x[:31] < INFINITY


def unpack(m: Module, name: str, x: Value) -> tuple[Value, Value]:
    """Return the significand and scale of ``x``: ``|x| = significand * 2**(scale - 149)``.

    The scale is the biased exponent minus one, and 0 for subnormals, which then need no special
    case. ``name`` prefixes the signals.
    """
    exponent = x[FRACTION_BITS:31]
    normal = add_wire(m, f"{name}_normal", exponent != 0)
    significand = add_wire(m, f"{name}_significand", Cat(x[:FRACTION_BITS], normal))
    return significand, add_wire(m, f"{name}_scale", exponent - normal, 8)


def select_min_max(a: Value, b: Value, take_a: Value) -> Value:
    """Return ``a`` if ``take_a``, else ``b``. A single NaN is ignored, as in minimumNumber."""
    return Mux(is_nan(a), Mux(is_nan(b), QUIET_NAN, b), Mux(take_a | is_nan(b), a, b))


def to_integer(x: Value) -> Value:
    """Return ``x`` truncated to a signed 32-bit integer. Large values saturate; a NaN gives 0."""
    exponent = x[FRACTION_BITS:31]
    max_exponent = BIAS + 30
    magnitude = Cat(Const(0, 7), x[:FRACTION_BITS], Const(1, 2)) >> (max_exponent - exponent)[:8]
    in_range = negate_if(x[31], magnitude)
    return Mux(exponent <= max_exponent, in_range, Mux(is_nan(x), 0, Mux(x[31], SIGN, SIGN - 1)))
