"""One-hot and priority encoders, for inputs whose width is a power of two."""

from amaranth import Cat, Const, Module, Signal, Value
from amaranth.utils import exact_log2


def encode_one_hot(one_hot: Value) -> Value:
    """Return the index of the set bit of ``one_hot``, or 0 if no bit is set."""
    width = len(one_hot)
    index_bits = []
    for bit in range(exact_log2(width)):
        mask = sum(1 << index for index in range(width) if index >> bit & 1)
        index_bits.append((one_hot & Const(mask, width)).any())
    return Cat(index_bits)


def find_first_set(m: Module, name: str, bits: Value) -> Value:
    """Return the index of the lowest set bit of ``bits``, or 0 if no bit is set.

    ``name`` is the name of the one-hot signal that isolates that bit.
    """
    one_hot = Signal(len(bits), name=name)
    m.d.comb += one_hot.eq(bits & -bits)
    return encode_one_hot(one_hot)
