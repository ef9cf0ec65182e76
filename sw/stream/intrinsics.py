"""The intrinsics of stream kernels: inter-cluster exchange, packed integers and the scratchpad."""

from typing import Any

import numpy as np

from godsont.errors import KernelError
from godsont.hdl.address_map import WORD_BYTES
from godsont.hdl.stream.config import CLUSTERS
from godsont.sw.lang.arrays import Array
from godsont.sw.lang.ir import MemoryLocation, Operation, Type
from godsont.sw.lang.operations import Words
from godsont.sw.lang.values import Complex, Float, Int, convert, emit, lift, make_complex

DEFINES_INTRINSICS = True


def _evaluate_exchange(values: Words, sources: Words) -> Words:
    """Return, for each cluster, the element of ``values`` at its entry of ``sources``."""
    return np.broadcast_to(values, CLUSTERS)[sources % CLUSTERS]


def _define_packed(name: str, function: Any, bits: int) -> Operation:
    """Return the operation that applies ``function`` to each ``bits``-bit lane of two words."""

    def evaluate(a: Words, b: Words) -> Any:
        """Execute the operation on the bits of its operands, and return those of its results."""
        parts = (np.ascontiguousarray(x).view(f"u{bits // 8}") for x in np.broadcast_arrays(a, b))
        return function(*parts).view(np.uint32)

    return Operation(f"{name}{bits}", (Type.INT,), evaluate)


_CLUSTER = Operation(
    "cluster", (Type.INT,), lambda: np.arange(CLUSTERS, dtype=np.uint32), foldable=False
)
_EXCHANGES = {type: Operation("exchange", (type,), _evaluate_exchange) for type in Type}
PACKED = {
    (name, bits): _define_packed(name, function, bits)
    for name, function in (("add", np.add), ("sub", np.subtract), ("mul", np.multiply))
    for bits in (8, 16)
}


def cluster_index() -> Any:
    """Return the cluster's index, 0 to 7. Cluster ``c`` gets records ``c``, ``c + 8`` and so on."""
    return emit(_CLUSTER)


def exchange(value: Any, source: Any) -> Any:
    """Return the ``value`` of cluster ``source % 8``. ``source`` may differ between clusters."""
    number = lift(value)
    if isinstance(number, Complex):
        return make_complex(exchange(number.real, source), exchange(number.imag, source))
    return emit(_EXCHANGES[number.types[0]], number, convert(source, Int))


def _apply_packed(name: str, a: Any, b: Any, bits: int) -> Any:
    """Emit the packed operation ``name`` on the ``bits``-bit lanes of ``a`` and ``b``."""
    if (name, bits) not in PACKED:
        raise KernelError(f"`bits` is {bits!r}; packed integers have 8 or 16")
    return emit(PACKED[name, bits], convert(a, Int), convert(b, Int))


def packed_add(a: Any, b: Any, bits: int) -> Any:
    """Return the wrapping sums of the ``bits``-bit lanes (8 or 16) of the ints ``a`` and ``b``."""
    return _apply_packed("add", a, b, bits)


def packed_subtract(a: Any, b: Any, bits: int) -> Any:
    """Return the wrapping differences of the ``bits``-bit lanes (8 or 16) of ``a`` and ``b``."""
    return _apply_packed("sub", a, b, bits)


def packed_multiply(a: Any, b: Any, bits: int) -> Any:
    """Return the low halves of the products of the ``bits``-bit lanes of ``a`` and ``b``."""
    return _apply_packed("mul", a, b, bits)


class _ComplexScratchpad(Array[Complex]):
    """An array of complex elements in a memory that transfers one word at a time."""

    @property
    def _words(self) -> Array[Float]:
        """The same memory as an array of floats."""
        return Array(self.address, Float, self.location)

    def __getitem__(self, index: Any) -> Complex:
        return make_complex(self._words[2 * index], self._words[2 * index + 1])

    def __setitem__(self, index: Any, value: Any) -> None:
        number = convert(value, Complex)
        self._words[2 * index], self._words[2 * index + 1] = number.real, number.imag


def scratchpad(element: type, first_word: int = 0) -> Any:
    """Return the cluster's scratchpad as an array. Its contents outlive the kernel.

    Args:
        element: ``int``, ``float`` or ``complex``.
        first_word: The word at which the array starts.

    Returns:
        An array, whose index may differ between clusters.

    Raises:
        KernelError: ``element`` is another type.
    """
    if element not in (int, float, complex):
        raise KernelError(f"a scratchpad holds int, float or complex, not {element!r}")
    address = convert(WORD_BYTES * first_word, Int)
    location = MemoryLocation("scratchpad")
    if element is complex:
        return _ComplexScratchpad(address, Complex, location)
    return Array(address, Int if element is int else Float, location)
