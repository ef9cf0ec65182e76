"""The bus interface between the driver and a simulator."""

from abc import abstractmethod
from collections.abc import Iterable
from typing import Protocol


class Bus(Protocol):
    """32-bit accesses on one core's port, in order, with one outstanding at a time.

    A write or poll may be posted: it returns before the access completes. Python takes no
    simulated time.
    """

    async def write(self, address: int, value: int) -> None:
        """Write the word ``value`` to ``address``."""

    async def write_many(self, writes: Iterable[tuple[int, int]]) -> None:
        """Write each (address, value) pair in order."""
        for address, value in writes:
            await self.write(address, value)

    async def read(self, address: int) -> int:
        """Return the word at ``address``, after all earlier accesses have completed."""

    async def poll(self, address: int, mask: int, value: int) -> None:
        """Read ``address`` until ``word & mask == value``."""

    async def drain(self) -> None:
        """Return when every posted access has completed. This is not an access itself."""
        return  # A bus that posts nothing has nothing to wait for.


class PollingBus(Bus):
    """A ``Bus`` for a simulator that makes one access at a time from Python."""

    @abstractmethod
    async def execute_access(self, address: int, value: int | None) -> int:
        """Write ``value`` to ``address``, or read if it is None; return the response's word."""

    async def write(self, address: int, value: int) -> None:
        """Write ``value`` to ``address`` with one bus access."""
        await self.execute_access(address, value)

    async def read(self, address: int) -> int:
        """Return the word at ``address``, read with one bus access."""
        return await self.execute_access(address, None)

    async def poll(self, address: int, mask: int, value: int) -> None:
        """Read ``address`` repeatedly until its bits under ``mask`` equal ``value``."""
        while await self.read(address) & mask != value:
            pass
