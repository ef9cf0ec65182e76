"""The interpreter's memory, and the mapping of NumPy arguments into it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import ArrayLike, DTypeLike, NDArray

from godsont.errors import ChipFaultError, KernelError
from godsont.integers import align_up
from godsont.sw.lang.operations import Words
from godsont.sw.lang.signature import Kind

_GUARD_BYTES = 1 << 26
"""The unmapped gap between unrelated arrays, in which a stray index faults."""


class Memory:
    """Byte-addressed memory for the interpreter. An access to an unmapped address is a fault."""

    def __init__(self) -> None:
        self._regions: dict[int, NDArray[np.uint8]] = {}
        self._views: list[tuple[int, NDArray[np.uint8]]] = []

    def map(self, address: int, array: ArrayLike) -> None:
        """Put a copy of ``array`` at the byte ``address``."""
        self._regions[address] = np.array(array, order="C").reshape(-1).view(np.uint8)

    def map_view(self, address: int, array: NDArray[Any]) -> None:
        """Put the C-contiguous ``array`` itself at ``address``, so that stores change it."""
        self._views.append((address, array.reshape(-1).view(np.uint8)))

    def _find_bytes(self, address: int, nbytes: int, *, for_store: bool) -> NDArray[np.uint8]:
        """Return a view of the ``nbytes`` at ``address``, or raise a fault if no array has them."""
        problem = "lie outside every array"
        for start, region in (*self._regions.items(), *self._views):
            if start <= address <= start + len(region) - nbytes:
                if region.flags.writeable or not for_store:
                    return region[address - start :][:nbytes]
                problem = "belong to a read-only array"
        raise ChipFaultError(f"the {nbytes} bytes at {address:#x} {problem}")

    def _find_words(self, address: Words, count: int, *, for_store: bool) -> Words:
        """Return a view of ``count`` words at ``address``, which must be aligned to their size."""
        start = int(address.item())
        if start % (4 * count):
            raise ChipFaultError(f"the address {start:#x} is not a multiple of {4 * count}")
        return self._find_bytes(start, 4 * count, for_store=for_store).view(np.uint32)

    def read(self, address: int, dtype: DTypeLike, count: int) -> NDArray[Any]:
        """Return a copy of ``count`` elements of ``dtype`` at ``address``.

        Raises:
            ChipFaultError: They do not lie within one mapped array.
        """
        nbytes = np.dtype(dtype).itemsize * count
        return self._find_bytes(address, nbytes, for_store=False).copy().view(dtype)

    def load(self, address: Words, count: int) -> Words | tuple[Words, ...]:
        """Execute a load of ``count`` words, and return its results."""
        words = self._find_words(address, count, for_store=False).copy()
        return words if count == 1 else tuple(words.reshape(count, 1))

    def store(self, address: Words, values: Sequence[Words]) -> None:
        """Execute a store of the consecutive words ``values``."""
        self._find_words(address, len(values), for_store=True)[:] = np.concatenate(values)


class ArrayBinding:
    """The NumPy ``arguments`` of the kernel ``name``, mapped into a :class:`Memory`.

    Overlapping views overlap in the same way there. A strided view is mapped as a contiguous copy,
    which is read-only if the view's own elements overlap.

    Attributes:
        memory: Holds the arrays.
        arguments: The given ones, with each array replaced by its address.
    """

    def __init__(self, name: str, kinds: dict[str, Kind], arguments: Sequence[Any]) -> None:
        self.memory = Memory()
        self._copies: list[tuple[NDArray[Any], NDArray[Any]]] = []
        arrays: dict[str, NDArray[Any]] = {}
        for (parameter, kind), argument in zip(kinds.items(), arguments, strict=True):
            if not kind.element:
                continue
            if not isinstance(argument, np.ndarray) or argument.dtype != kind.element:
                raise KernelError(
                    f"argument {parameter!r} of kernel {name} must be a NumPy array of "
                    f"{kind.element.__name__}, or an address with memory=..."
                )
            arrays[parameter] = np.asarray(argument)
        _reject_strided_overlaps(name, arrays)
        addresses = self._map_arrays({key: self._make_contiguous(a) for key, a in arrays.items()})
        self.arguments = tuple(map(addresses.get, kinds, arguments, strict=True))

    def _make_contiguous(self, array: NDArray[Any]) -> NDArray[Any]:
        """Return ``array`` if it is C-contiguous, otherwise a copy that equal views share."""
        if array.flags.c_contiguous:
            return array
        for original, copy in self._copies:
            if _is_same_view(original, array):
                return copy
        copy = array.copy(order="C")
        copy.flags.writeable = array.flags.writeable and not _may_overlap_itself(array)
        self._copies.append((array, copy))
        return copy

    def _map_arrays(self, arrays: dict[str, NDArray[Any]]) -> dict[str, int]:
        """Map contiguous ``arrays``, keeping the offsets of overlapping ones; return addresses."""
        groups: list[list[str]] = []
        group_end = 0
        for key in sorted(arrays, key=lambda key: byte_bounds(arrays[key])):
            start, end = byte_bounds(arrays[key])
            if start >= group_end:
                groups.append([])
            groups[-1].append(key)
            group_end = max(group_end, end)
        addresses, next_address = {}, 0
        # In parameter order, so that pointer comparisons do not depend on the host's allocator.
        for group in sorted(groups, key=lambda group: min(map(list(arrays).index, group))):
            starts = {key: byte_bounds(arrays[key])[0] for key in group}
            widest = max(group, key=lambda key: arrays[key].itemsize)
            displacement = align_up(next_address + _GUARD_BYTES, _GUARD_BYTES) - starts[group[0]]
            displacement += -(starts[widest] + displacement) % arrays[widest].itemsize
            for key in group:
                addresses[key] = starts[key] + displacement
                self.memory.map_view(addresses[key], arrays[key])
                next_address = max(next_address, addresses[key] + arrays[key].nbytes)
        return addresses

    def copy_back(self) -> None:
        """Write the copy of each strided view back to that view."""
        for original, copy in self._copies:
            if copy.flags.writeable:
                original[...] = copy


def _is_same_view(a: NDArray[Any], b: NDArray[Any]) -> bool:
    """Return whether ``a`` and ``b`` have the same elements in the same order."""
    return bool(a.__array_interface__ == b.__array_interface__)


def _may_overlap_itself(array: NDArray[Any]) -> bool:
    """Return whether two indices of ``array`` may address the same bytes, as sliding windows do."""
    extent = array.itemsize
    for stride, length in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if length > 1 and stride < extent:
            return True
        extent += stride * (length - 1)
    return False


def _reject_strided_overlaps(name: str, arrays: dict[str, NDArray[Any]]) -> None:
    """Raise an error if a strided view overlaps another array, which no pointers can express."""
    for key, array in arrays.items():
        if array.flags.c_contiguous:
            continue
        for other_key, other in arrays.items():
            if not _is_same_view(array, other) and np.shares_memory(array, other):
                raise KernelError(
                    f"argument {key!r} of kernel {name} is a strided view that overlaps "
                    f"{other_key!r}; pass contiguous arrays, or a copy of one of them"
                )
