"""The run-time numbers of a kernel. Python's operators on them emit operations."""

import math
import operator
import struct
from collections.abc import Callable, Hashable
from enum import Enum, auto
from numbers import Complex as ComplexNumber
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np

from godsont.errors import KernelError
from godsont.integers import floor_log2, is_power_of_two
from godsont.sw.lang import operations as ops
from godsont.sw.lang.ir import (
    SIGN_BIT,
    WORD_MASK,
    MemoryLocation,
    Operation,
    Type,
    Value,
    to_signed,
)
from godsont.sw.lang.tracing import TracedObject, get_tracer, get_value_key

RUN_TIME_REPR = "<run-time "
"""How the ``repr`` of a run-time number begins."""
_PYTHON_INTEGERS = (int, np.integer, np.bool_, Integral)


def encode_int(number: Any) -> int:
    """Return the 32 bits of a signed or unsigned integer, or raise an error if it needs more."""
    if not -SIGN_BIT <= int(number) <= WORD_MASK:
        raise KernelError(f"{number} does not fit in 32 bits")
    return int(number) & WORD_MASK


def encode_float(number: Any) -> int:
    """Return the bits of ``number`` rounded to float32, or raise an error if it overflows."""
    try:
        return int.from_bytes(struct.pack("<f", float(number)), "little")
    except OverflowError:
        raise KernelError(f"{number} is too large for a float32") from None


def decode_float(bits: int) -> float:
    """Return the float32 number with the given ``bits``."""
    return float(struct.unpack("<f", bits.to_bytes(4, "little"))[0])


def _make_operator_pair(function: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    """Return an operator method and its reflection, which apply ``function`` after promotion."""
    return (
        lambda self, other: function(*promote(self, other)),
        lambda self, other: function(*promote(other, self)),
    )


class Role(Enum):
    """What the source says about an int beyond its bits. Constant folding does not affect it."""

    PLAIN = auto()
    BOOLEAN = auto()
    """A comparison, or logic on comparisons: ``~`` negates it."""
    BIT_LITERAL = auto()
    """The literal 0 or 1, which counts as a boolean when it is combined with one."""
    UNSIGNED_LITERAL = auto()
    """A literal of 2**31 or more: a bit pattern, whose signed value is not the one written."""


def merge_roles(a: Role, b: Role) -> Role:
    """Return the role of a value that may be either of two with the roles ``a`` and ``b``."""
    if Role.UNSIGNED_LITERAL in (a, b):
        return Role.UNSIGNED_LITERAL
    if Role.PLAIN in (a, b):
        return Role.PLAIN
    return Role.BOOLEAN if Role.BOOLEAN in (a, b) else Role.BIT_LITERAL


class Number(TracedObject):
    """A run-time number. Mixed operands are promoted from int to float to complex."""

    types: ClassVar[tuple[Type, ...]]
    operations: ClassVar[dict[str, Operation]] = {}
    __array_ufunc__ = None  # Makes NumPy's scalars defer to the reflected operators.

    def __init__(self, *parts: Value, role: Role = Role.PLAIN) -> None:
        self.parts, self.role = parts, role

    def __repr__(self) -> str:
        return f"{RUN_TIME_REPR}{type(self).__name__.lower()}>"

    def get_state_key(self) -> Hashable:
        """Return the keys of the parts with the role, or None if every part is dead."""
        keys = tuple(map(get_value_key, self.parts))
        return None if keys.count(None) == len(keys) else (keys, self.role)

    def get_value(self) -> Number:
        """Return the immutable value at this point of the kernel."""
        return self

    def apply(self, name: str, *others: Number) -> Any:
        """Emit the operator ``name`` on this number and ``others``, which have its type."""
        if name not in self.operations:
            raise KernelError(f"{type(self).__name__.lower()} values have no {name}")
        result = emit(self.operations[name], self, *others)
        if name in ("<", "<=", "=="):
            result.role = Role.BOOLEAN
        return result

    __add__, __radd__ = _make_operator_pair(lambda a, b: a.apply("+", b))
    __sub__, __rsub__ = _make_operator_pair(lambda a, b: a.apply("-", b))
    __and__, __rand__ = _make_operator_pair(lambda a, b: a.apply("&", b))
    __or__, __ror__ = _make_operator_pair(lambda a, b: a.apply("|", b))
    __xor__, __rxor__ = _make_operator_pair(lambda a, b: a.apply("^", b))
    __lshift__, __rlshift__ = _make_operator_pair(lambda a, b: a.apply("<<", b))
    __rshift__, __rrshift__ = _make_operator_pair(lambda a, b: a.apply(">>", b))
    __floordiv__, __rfloordiv__ = _make_operator_pair(lambda a, b: a.apply("//", b))
    __mod__, __rmod__ = _make_operator_pair(lambda a, b: a.apply("%", b))
    __lt__, __gt__ = _make_operator_pair(lambda a, b: a.apply("<", b))
    __le__, __ge__ = _make_operator_pair(lambda a, b: a.apply("<=", b))
    __eq__ = _make_operator_pair(lambda a, b: a.apply("==", b))[0]
    __ne__ = _make_operator_pair(lambda a, b: a.apply("==", b) ^ 1)[0]

    def __mul__(self, other: Any) -> Any:
        value = self.get_value()
        if isinstance(other, int | np.integer) and not isinstance(value, Int):
            return _multiply(value, convert(other, Float))  # As an Int, 2**31 would wrap around.
        return _multiply(value, lift(other))

    __rmul__ = __mul__

    def __truediv__(self, other: Any) -> Any:
        return _divide(self.get_value(), other)

    def __rtruediv__(self, other: Any) -> Any:
        return _divide(promote(other, 0.0)[0], self)

    def __pow__(self, exponent: int | Int) -> Any:
        count = get_constant(exponent) if isinstance(exponent, Number) else exponent
        if not isinstance(count, Integral) or count < 1:
            raise KernelError("an exponent must be a positive Python integer")
        power = base = self.get_value()
        for _ in range(int(count) - 1):
            get_tracer().count_operation()
            power = power * base
        return power

    def __neg__(self) -> Any:
        return self.get_value().apply("negation")

    def __abs__(self) -> Any:
        return self.get_value().apply("abs")

    def __invert__(self) -> Any:
        value = self.get_value()
        return value ^ (1 if value.role is Role.BOOLEAN else -1)

    @property
    def real(self) -> Any:
        """The real part."""
        value = self.get_value()
        return Float(value.parts[0]) if isinstance(value, Complex) else value

    @property
    def imag(self) -> Any:
        """The imaginary part, which is 0.0 for an int or a float."""
        return Float(convert(self, Complex).parts[1])

    def conjugate(self) -> Any:
        """Return the complex conjugate."""
        value = self.get_value()
        return make_complex(value.real, -value.imag) if isinstance(value, Complex) else value

    def _require_constant(self, use: str, hint: str) -> Any:
        """Return the value as a Python number, or raise an error if it is not a constant."""
        constant = get_constant(self)
        if constant is None:
            raise KernelError(f"a run-time value cannot {use}; {hint}")
        return constant

    def __bool__(self) -> bool:
        use = "control Python's if, while, and, or, min, max or assert"
        hint = "use select(), when(), & and |, minimum(), maximum() or kernel_assert()"
        return bool(self._require_constant(use, hint))

    def __index__(self) -> int:
        hint = "use loop() for range(), to_int() for int(), an Array for a list"
        return operator.index(self._require_constant("be a Python integer", hint))

    def __int__(self) -> int:
        return int(self._require_constant("be a Python integer", "use to_int() for int()"))

    def __float__(self) -> float:
        return float(self._require_constant("be a Python number", "use to_float() for float()"))

    def __complex__(self) -> complex:
        return complex(self._require_constant("be a Python number", "use make_complex()"))


class Int(Number):
    """A signed 32-bit integer that wraps around. Comparisons give 1 or 0 of this type."""

    types = (Type.INT,)
    operations: ClassVar = {
        **{"+": ops.ADD, "-": ops.SUB, "*": ops.MUL, "&": ops.AND, "|": ops.OR, "^": ops.XOR},
        **{"<<": ops.SHL, ">>": ops.SAR, "<": ops.SLT, "==": ops.SEQ},
        **{"minimum": ops.MIN, "maximum": ops.MAX},
    }

    def apply(self, name: str, *others: Number) -> Any:
        """Emit the operator ``name``, after rejecting constants that int32 would misread."""
        if name == "negation":
            return 0 - self
        if name in ("<", "<=", ">>", "//", "%", "abs", "minimum", "maximum"):
            for operand in (self, *others):
                require_signed(operand, f"an operand of {name}")
        if name == "abs":
            return self.apply("maximum", -self)
        (other,) = others
        if name == "<=":
            return (other < self) ^ 1
        if name in ("//", "%"):
            return self._divide_by_constant(name, other)
        if name in ("<<", ">>") and not 0 <= (shift := get_constant(other) or 0) <= 31:
            raise KernelError(f"the shift count is {shift}; it must be from 0 to 31")
        if name == "==" and not (_is_bit_pattern(self) and _is_bit_pattern(other)):
            for operand in (self, other):
                require_signed(operand, "an operand of == or !=")
        result = super().apply(name, other)
        is_logic = name in ("&", "|", "^", "minimum", "maximum")
        if is_logic and merge_roles(self.role, other.role) is Role.BOOLEAN:
            result.role = Role.BOOLEAN
        return result

    def _divide_by_constant(self, name: str, other: Number) -> Any:
        """Return ``self // other`` or ``self % other``, as ``name`` says, without a divider."""
        dividend, divisor = get_constant(self), get_constant(other)
        if dividend is not None and divisor:
            return lift(dividend // divisor if name == "//" else dividend % divisor)
        if divisor is None or not is_power_of_two(divisor):
            raise KernelError(f"{name} needs a constant power of two on its right")
        return self >> floor_log2(divisor) if name == "//" else self & divisor - 1


class Float(Number):
    """An IEEE 754 binary32 number."""

    types = (Type.FLOAT,)
    operations: ClassVar = {
        **{"+": ops.FADD, "-": ops.FSUB, "*": ops.FMUL, "negation": ops.FNEG, "abs": ops.FABS},
        **{"<": ops.FLT, "<=": ops.FLE, "==": ops.FEQ, "minimum": ops.FMIN, "maximum": ops.FMAX},
    }


class Complex(Number):
    """A complex number, as a pair of floats."""

    types = (Type.FLOAT, Type.FLOAT)

    def apply(self, name: str, *others: Number) -> Any:
        """Emit the operator ``name`` as operations on the real and imaginary parts."""
        if name in ("+", "-", "negation"):
            real = self.real.apply(name, *(other.real for other in others))
            return make_complex(real, self.imag.apply(name, *(other.imag for other in others)))
        if name == "==":
            return (self.real == others[0].real) & (self.imag == others[0].imag)
        if name == "abs":
            return emit(ops.FSQRT, self.real * self.real + self.imag * self.imag)
        return super().apply(name, *others)


DTYPES: dict[type[Number], type] = {Int: np.int32, Float: np.float32, Complex: np.complex64}
"""The NumPy type of each kind of number."""
_PROMOTION_ORDER = tuple(DTYPES)
_KINDS_BY_TYPES = {kind.types: kind for kind in DTYPES}


def emit(operation: Operation, *operands: Number, location: MemoryLocation | None = None) -> Any:
    """Trace ``operation``, which a target may have defined, on the words of ``operands``.

    Returns:
        An Int, a Float or a Complex, as ``operation.results`` says, or None for no result.
    """
    parts = [part for operand in operands for part in operand.get_value().parts]
    results = get_tracer().emit(operation, *parts, location=location)
    kind = _KINDS_BY_TYPES.get(operation.results)
    return kind(*results) if kind else None


def lift(number: Any) -> Number:
    """Return a Python number, or the current value of a Variable, as a run-time value."""
    if isinstance(number, Number):
        return number.get_value()
    if type(number) is not float and isinstance(number, _PYTHON_INTEGERS):
        role = Role.PLAIN
        if isinstance(number, bool | np.bool_):
            role = Role.BOOLEAN
        elif int(number) in (0, 1):
            role = Role.BIT_LITERAL
        elif int(number) >= SIGN_BIT:
            role = Role.UNSIGNED_LITERAL
        return Int(get_tracer().get_integer(encode_int(number)), role=role)
    if isinstance(number, float | Real):
        return Float(get_tracer().get_constant(Type.FLOAT, encode_float(number)))
    if isinstance(number, ComplexNumber):
        return make_complex(number.real, number.imag)
    raise KernelError(f"a kernel computes with numbers, not with {type(number).__name__}")


def decode_number(kind: type[Number], words: list[int]) -> int | float | complex:
    """Return the Python number that ``words`` encode as a value of ``kind``."""
    if kind is Int:
        return to_signed(words[0])
    return decode_float(words[0]) if kind is Float else complex(*map(decode_float, words))


def get_constant(number: Number) -> Any:
    """Return ``number`` as a Python number if it is known at compile time, otherwise None."""
    value = number.get_value()
    if value.parts[0].constant is None:
        return None
    words = [part.constant for part in value.parts if part.constant is not None]
    if len(words) < len(value.parts):
        return None
    return words[0] if value.role is Role.UNSIGNED_LITERAL else decode_number(type(value), words)


def require_signed[AnyNumber: Number](number: AnyNumber, use: str) -> AnyNumber:
    """Return ``number``, or raise an error if int32 would read it as negative in this ``use``."""
    if number.role is not Role.UNSIGNED_LITERAL:
        return number
    constant = get_constant(number)
    if constant is None:
        problem = "may be a constant of 2**31 or more, which int32 reads as negative"
    else:
        problem = f"is {constant}, which int32 reads as {to_signed(constant)}"
    raise KernelError(f"{use} {problem}; use a constant from -2**31 to 2**31 - 1")


def convert(number: Any, kind: type[Number]) -> Any:
    """Return ``number`` promoted to ``kind``, or raise an error if that would narrow it."""
    if type(number) is kind:
        return number
    is_literal = not isinstance(number, Number | float) and isinstance(number, _PYTHON_INTEGERS)
    value = lift(float(number) if is_literal and kind is not Int else number)
    if type(value) is kind:
        return value
    if _PROMOTION_ORDER.index(type(value)) > _PROMOTION_ORDER.index(kind):
        hint = "take .real or .imag" if isinstance(value, Complex) else "use to_int()"
        actual, expected = type(value).__name__.lower(), kind.__name__.lower()
        raise KernelError(f"expected {expected}, but this value is {actual}; {hint}")
    if kind is Complex:
        return make_complex(value, 0.0)
    return emit(ops.ITOF, require_signed(value, "an int converted to float"))


def promote(*numbers: Any) -> list[Any]:
    """Return ``numbers`` converted to the widest of their types."""
    kind = max(map(_get_kind, numbers), key=_PROMOTION_ORDER.index)
    return [convert(number, kind) for number in numbers]


def _get_kind(number: Any) -> type[Number]:
    """Return the type of ``lift(number)``, even for an integer that fits only in a float."""
    if type(number) in DTYPES:
        return type(number)
    return Int if isinstance(number, int | np.integer) else type(lift(number))


def make_complex(real: Any, imag: Any) -> Complex:
    """Return the complex number with the parts ``real`` and ``imag``. It costs no instruction."""
    return Complex(*convert(real, Float).parts, *convert(imag, Float).parts)


def _is_bit_pattern(number: Number) -> bool:
    """Return whether ``number`` is an unsigned literal or the result of masking with ``&``."""
    return number.role is Role.UNSIGNED_LITERAL or bool(number.parts[0].match_operands(ops.AND))


def _multiply(a: Number, b: Number) -> Any:
    """Return ``a * b``, dropping float factors of 1 or -1 and complex parts of 0."""
    if not isinstance(a, Complex) and not isinstance(b, Complex):
        a, b = promote(a, b)
        for factor, other in ((a, b), (b, a)):
            if isinstance(factor, Float) and (constant := get_constant(factor)) in (1, -1):
                get_tracer().count_operation()
                return other if constant == 1 else -other
        return a.apply("*", b)
    for factor, other in ((a, b), (b, a)):
        if isinstance(other, Complex) and get_constant(factor.imag) == 0:
            return make_complex(other.real * factor.real, other.imag * factor.real)
        if isinstance(other, Complex) and get_constant(factor.real) == 0:
            return make_complex(other.imag * -factor.imag, other.real * factor.imag)
    return make_complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


def _divide(dividend: Number, divisor: Any) -> Any:
    """Return ``dividend / divisor``, as a product if ``divisor`` is a constant power of two."""
    divisor = convert(divisor, Float)
    constant = get_constant(divisor) or 0.0
    if abs(math.frexp(constant)[0]) == 0.5:
        return dividend * (1 / constant)
    if isinstance(dividend, Complex):
        return make_complex(dividend.real / divisor, dividend.imag / divisor)
    return emit(ops.FDIV, convert(dividend, Float), divisor)
