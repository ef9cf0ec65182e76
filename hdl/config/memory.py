"""The parameters of global memory."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from godsont.errors import UsageError
from godsont.hdl.config.dram import DramOptions
from godsont.hdl.config.network import NetworkOptions
from godsont.hdl.config.options import KIB, MIB, list_powers_of_two, option
from godsont.integers import ceil_div

L2_BLOCK_BYTES = 64


@dataclass(frozen=True, kw_only=True)
class MemoryOptions(DramOptions, NetworkOptions):
    """The fields of the L2 cache. Banks sit on routers, so these extend the network's options."""

    l2_bytes: int = option(2 * MIB, range(4 * KIB, 16 * MIB + 1, KIB), "All of L2", published=True)
    l2_banks: int = option(
        0, range(257), "L2 banks; 0 for one on each router that can take one", published=True
    )
    l2_latency: int = option(
        4, range(4, 17), "Cycles from a bank's input to its reply", published=True
    )
    bank_placement: str = option(
        "spread", ("spread", "rim"), "Banks on all routers, or on edge routers", published=True
    )
    bank_hash: bool = option(False, (False, True), "Mix high address bits into the bank number")
    l2_ways: int = option(4, (1, 2, 4, 8), "L2 associativity")
    l2_waiting: int = option(64, list_powers_of_two(2, 256), "Entries in a bank's miss queue")

    def __post_init__(self) -> None:
        super().__post_init__()
        interior_routers = max(self.mesh_width - 2, 0) * max(self.mesh_height - 2, 0)
        max_banks = self.cores - interior_routers if self.bank_placement == "rim" else self.cores
        object.__setattr__(self, "l2_banks", self.l2_banks or max_banks)
        if self.l2_banks > max_banks:
            raise UsageError(
                f"l2_banks is {self.l2_banks}, but a router holds one bank and a "
                f"{self.mesh_width}x{self.mesh_height} mesh has {max_banks} routers for "
                f"{self.bank_placement!r} placement; set l2_banks to at most {max_banks}"
            )
        if self.l2_bytes < 2 * L2_BLOCK_BYTES * self.l2_banks:
            raise UsageError(
                f"l2_bytes is {self.l2_bytes}, too small for {self.l2_banks} banks; "
                f"it must be at least {2 * L2_BLOCK_BYTES * self.l2_banks}"
            )

    def changed(self, values: Mapping[str, Any]) -> Self:
        """Return a copy with the fields in ``values`` replaced.

        A chip with a bank on every router keeps one on each when its mesh size changes.
        """
        if "l2_banks" not in values and self.l2_banks == self.cores:
            values = {**values, "l2_banks": 0}
        return super().changed(values)

    @property
    def l2_sets(self) -> int:
        """The number of sets in one bank, rounded up to cover ``l2_bytes``."""
        return ceil_div(self.l2_bytes, L2_BLOCK_BYTES * self.l2_banks * self.l2_ways)

    @property
    def l2_blocks(self) -> int:
        """The 64-byte blocks that all banks hold."""
        return self.l2_sets * self.l2_ways * self.l2_banks

    @property
    def memory_bytes(self) -> int:
        """The size of global memory."""
        return self.dram_bytes
