"""The language's operations, with their bit-exact semantics."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from godsont.sw.lang.debug_info import Probe
from godsont.sw.lang.ir import SIGN_BIT, Operation, Type

Words = NDArray[np.uint32]
Floats = NDArray[np.float32]
QUIET_NAN = 0x7FC0_0000
MEMORY, DEBUG = "memory", "debug"
"""The spaces of loads and stores, and of probes."""


def _define_operation(
    name: str, result: Type, view: type, function: Any, commutative: bool
) -> Operation:
    """Return an operation that applies the NumPy ``function`` to operands of dtype ``view``."""

    def evaluate(*operands: Words) -> Words:
        """Execute the operation on the bits of its operands, and return those of its results."""
        with np.errstate(all="ignore"):
            value = function(*(operand.view(view) for operand in operands))
            if result is Type.INT:
                return np.asarray(value).astype(np.uint32)
            bits = value.astype(np.float32).view(np.uint32)
            return np.where(np.isnan(value), np.uint32(QUIET_NAN), bits)

    return Operation(name, (result,), evaluate, commutative)


def _define_int(name: str, function: Any, *, commutative: bool = False) -> Operation:
    """Return an operation from int32 operands to an int32 result."""
    return _define_operation(name, Type.INT, np.int32, function, commutative)


def _define_float(name: str, function: Any, *, commutative: bool = False) -> Operation:
    """Return an operation from float32 operands to a float32 result, with canonical NaNs."""
    return _define_operation(name, Type.FLOAT, np.float32, function, commutative)


def _make_multiply_add(
    product_sign: int, addend_sign: int
) -> Callable[[Floats, Floats, Floats], Any]:
    """Return a multiply-add whose float64 result rounds to float32 as if rounded once."""

    def multiply_add(a: Floats, b: Floats, c: Floats) -> Any:
        """Return the signed sum of ``a * b`` and ``c``, rounded to odd in float64."""
        # The product is exact in float64. Rounding the sum to odd, with its exact error as the
        # sticky bit, keeps the later rounding to float32 from being a second one.
        product = product_sign * a.astype(np.float64) * b
        addend = addend_sign * c.astype(np.float64)
        total = product + addend
        rounded_addend = total - product
        error = (product - (total - rounded_addend)) + (addend - rounded_addend)
        to_odd = np.isfinite(total) & (error != 0) & (total.view(np.uint64) & 1 == 0)
        return np.where(to_odd, np.nextafter(total, np.copysign(np.inf, error)), total)

    return multiply_add


def _make_min_max(is_minimum: bool) -> Callable[[Floats, Floats], Any]:
    """Return a minimum or maximum that ignores a single NaN and orders -0 below +0."""

    def choose(a: Floats, b: Floats) -> Any:
        """Return the minimum or the maximum of ``a`` and ``b``."""
        prefers_a = np.where(a == b, np.signbit(a), a < b) == is_minimum
        return np.where(np.isnan(b) | (prefers_a & ~np.isnan(a)), a, b)

    return choose


def _truncate(a: Floats) -> Any:
    """Return ``a`` rounded towards zero and saturated to int32. NaN gives 0."""
    return np.clip(np.nan_to_num(a.astype(np.float64)), -SIGN_BIT, SIGN_BIT - 1).astype(np.int32)


ADD = _define_int("add", np.add, commutative=True)
SUB = _define_int("sub", np.subtract)
MUL = _define_int("mul", np.multiply, commutative=True)
AND = _define_int("and", np.bitwise_and, commutative=True)
OR = _define_int("or", np.bitwise_or, commutative=True)
XOR = _define_int("xor", np.bitwise_xor, commutative=True)
SHL = _define_int("shl", lambda a, b: a << (b & 31))
SAR = _define_int("sar", lambda a, b: a >> (b & 31))
SLT = _define_int("slt", np.less)
SEQ = _define_int("seq", np.equal, commutative=True)
MIN = _define_int("min", np.minimum, commutative=True)
MAX = _define_int("max", np.maximum, commutative=True)
SELECT = _define_int("select", np.where)

FADD = _define_float("fadd", np.add, commutative=True)
FSUB = _define_float("fsub", np.subtract)
FMUL = _define_float("fmul", np.multiply, commutative=True)
FDIV = _define_float("fdiv", np.divide)
FSQRT = _define_float("fsqrt", np.sqrt)
FMIN = _define_float("fmin", _make_min_max(is_minimum=True), commutative=True)
FMAX = _define_float("fmax", _make_min_max(is_minimum=False), commutative=True)
FUSED = {
    (1, 1): _define_float("fmadd", _make_multiply_add(1, 1)),
    (1, -1): _define_float("fmsub", _make_multiply_add(1, -1)),
    (-1, 1): _define_float("fnmadd", _make_multiply_add(-1, 1)),
    (-1, -1): _define_float("fnmsub", _make_multiply_add(-1, -1)),
}
"""The multiply-adds, by the signs of the product and of the addend."""

FNEG = Operation("fneg", (Type.FLOAT,), lambda a: a ^ np.uint32(SIGN_BIT))
FABS = Operation("fabs", (Type.FLOAT,), lambda a: a & np.uint32(SIGN_BIT - 1))
FSELECT = Operation("fselect", (Type.FLOAT,), np.where)
FEQ = _define_operation("feq", Type.INT, np.float32, np.equal, True)
FLT = _define_operation("flt", Type.INT, np.float32, np.less, False)
FLE = _define_operation("fle", Type.INT, np.float32, np.less_equal, False)
ITOF = _define_operation("itof", Type.FLOAT, np.int32, np.asarray, False)
FTOI = _define_operation("ftoi", Type.INT, np.float32, _truncate, False)


def _define_load(name: str, *types: Type) -> Operation:
    """Return a load of consecutive words with the given ``types``."""

    def evaluate(memory: Any, address: Words) -> Any:
        """Execute the operation on the bits of its operands, and return those of its results."""
        return memory.load(address, len(types))

    return Operation(name, types, evaluate, space=MEMORY, access_bytes=4 * len(types))


def _define_store(name: str, word_count: int) -> Operation:
    """Return a store of ``word_count`` consecutive words."""

    def evaluate(memory: Any, address: Words, *values: Words) -> tuple[()]:
        """Execute the operation on the bits of its operands, and return those of its results."""
        memory.store(address, values)
        return ()

    return Operation(name, (), evaluate, space=MEMORY, writes=True, access_bytes=4 * word_count)


LOAD, STORE = _define_load("load", Type.INT), _define_store("store", 1)
FLOAD, FSTORE = _define_load("fload", Type.FLOAT), _define_store("fstore", 1)
FLOAD_PAIR, FSTORE_PAIR = (
    _define_load("fload_pair", Type.FLOAT, Type.FLOAT),
    _define_store("fstore_pair", 2),
)


PROBE_NAMES = {Type.INT: "probe", Type.FLOAT: "fprobe"}
"""The name of the probe for each type of operand."""


@dataclass(frozen=True)
class ProbeOperation(Operation):
    """Copies its operand to an unused integer register, where a monitor observes it."""

    probe: Probe | None = None


def _evaluate_probe(_state: object, word: Words) -> Words:
    """Return ``word`` unchanged."""
    return word


def define_probe(type: Type, probe: Probe) -> ProbeOperation:
    """Return the operation that exposes an operand of ``type`` as ``probe``."""
    return ProbeOperation(
        PROBE_NAMES[type], (Type.INT,), _evaluate_probe, space=DEBUG, writes=True, probe=probe
    )
