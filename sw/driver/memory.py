"""The host's interface to global memory, which programs use before a run starts."""

from typing import Protocol

from numpy.typing import ArrayLike


class GlobalMemory(Protocol):
    """Allocation and loading of global memory, outside simulated time."""

    def alloc(self, nbytes: int, align: int = 64, *, in_dram: bool = False) -> int:
        """Reserve ``nbytes`` of global memory and return the address."""

    def alloc_uncached(self, nbytes: int, align: int = 64) -> int:
        """Reserve ``nbytes`` of DRAM and return the address in the uncached window."""

    def write(self, address: int, array: ArrayLike) -> None:
        """Store the bytes of ``array`` at ``address``."""
