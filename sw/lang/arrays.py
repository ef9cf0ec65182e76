"""Typed pointers, through which a kernel loads and stores."""

from collections.abc import Callable, Hashable
from numbers import Complex as ComplexNumber
from operator import eq, ge, gt, le, lt, ne
from typing import Any, NoReturn, Self

from godsont.errors import KernelError
from godsont.sw.lang import operations as ops
from godsont.sw.lang.ir import SIGN_BIT, MemoryLocation
from godsont.sw.lang.tracing import TracedObject
from godsont.sw.lang.values import Complex, Float, Int, Number, convert, emit, get_constant

_LOADS = {Int: ops.LOAD, Float: ops.FLOAD, Complex: ops.FLOAD_PAIR}
_STORES = {Int: ops.STORE, Float: ops.FSTORE, Complex: ops.FSTORE_PAIR}


def _make_address_comparison(compare: Callable[[Any, Any], Any]) -> Any:
    """Return an operator method that applies ``compare`` to the addresses of two arrays."""

    def compare_addresses(self: Array[Any], other: Any) -> Any:
        """Return the comparison of the addresses of two arrays."""
        if isinstance(other, Array):
            return compare(self.address, other.address)
        if isinstance(other, Number | ComplexNumber):
            raise KernelError("a pointer compares only with a pointer; its first element is x[0]")
        return NotImplemented

    return compare_addresses


class Array[Element](TracedObject):
    """A pointer to int32, float32 or complex64 elements, as in the annotation ``Array[float]``.

    ``x[i]`` loads or stores an element, and ``x + n`` points ``n`` elements further.
    """

    def __init__(self, address: Int, element: type[Number], location: MemoryLocation) -> None:
        self.address, self.element, self.location = address, element, location

    def get_state_key(self) -> Hashable:
        """Return the address's key with the element type, or None if the address is dead."""
        key = self.address.get_state_key()
        return None if key is None else (key, self.element.__name__, self.location)

    def __add__(self, offset: Any) -> Self:
        index, element_bytes = convert(offset, Int), 4 * len(self.element.types)
        constant = get_constant(index) or 0
        if not -SIGN_BIT <= constant * element_bytes < SIGN_BIT:
            raise KernelError(f"the byte offset of the index {constant} does not fit in int32")
        return type(self)(self.address + index * element_bytes, self.element, self.location)

    __radd__ = __add__

    def __sub__(self, offset: Any) -> Self:
        return self.__add__(-offset if isinstance(offset, int) else -convert(offset, Int))

    __eq__, __ne__, __lt__, __le__, __gt__, __ge__ = map(
        _make_address_comparison, (eq, ne, lt, le, gt, ge)
    )
    __hash__ = object.__hash__

    def __getitem__(self, index: Any) -> Element:
        address = (self + index).address
        element: Element = emit(_LOADS[self.element], address, location=self.location)
        return element

    def __setitem__(self, index: Any, value: Any) -> None:
        address = (self + index).address
        emit(_STORES[self.element], address, convert(value, self.element), location=self.location)

    def __len__(self) -> NoReturn:
        raise KernelError("an Array has no length; pass a count and index it in a loop()")

    __iter__ = __len__
