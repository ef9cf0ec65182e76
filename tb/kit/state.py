"""Access the registers and memories of a running design, which are found in its Verilog."""

import re
from collections.abc import Iterator
from random import Random
from typing import Any

import cocotb
import numpy as np
from cocotb.handle import ArrayObject, Immediate
from numpy.typing import NDArray

from godsont.hdl.lib.ram import ARRAY_SUFFIX
from godsont.sim.build.design import Design

_NAME = r"(\\\S+|[A-Za-z_][\w$]*)"
_MODULE = re.compile(rf"^module {_NAME}(.*?)^endmodule", re.MULTILINE | re.DOTALL)
_INSTANCE = re.compile(rf"^ +{_NAME} +{_NAME} +\($", re.MULTILINE)
_CLOCKED = re.compile(rf"^ +(?:if \(.*\) |else )?{_NAME} ?(?:\[.*\])? <= ", re.MULTILINE)
_MAX_WATCHED_ROWS = 64


def find_state_paths(design: Design) -> list[tuple[str, ...]]:
    """Return the hierarchical path of every register and memory in ``design``."""
    bodies = dict(_MODULE.findall(design.verilog.read_text()))

    def iter_module_state(module: str, path: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
        """Yield the paths of the state in the instance of ``module`` at ``path``, recursively."""
        for name in dict.fromkeys(_CLOCKED.findall(bodies[module])):
            yield (*path, name.lstrip("\\"))
        for submodule, instance in _INSTANCE.findall(bodies[module]):
            if submodule in bodies:
                yield from iter_module_state(submodule, (*path, instance.lstrip("\\")))

    return list(iter_module_state(design.module, ()))


def get_handle(scope: Any, path: tuple[str, ...]) -> Any:
    """Return the cocotb handle at the hierarchical ``path`` below ``scope``."""
    for name in path:
        # Verilator keeps the backslash of an escaped name, and Icarus drops it.
        handle = scope._get(name)
        scope = scope[f"\\{name} "] if handle is None else handle
    return scope


class DesignState:
    """Handles of every register, of every row of the small memories, and of the RAMs."""

    def __init__(self, dut: Any, design: Design) -> None:
        self._registers: list[Any] = []
        self._rams: list[Any] = []
        self._watched: dict[str, Any] = {}
        for path in find_state_paths(design):
            handle, name = get_handle(dut, path), ".".join(path)
            if name.endswith(ARRAY_SUFFIX):
                self._rams.append(handle)
                continue
            cells = {name: handle}
            if isinstance(handle, ArrayObject):
                cells = {f"{name}[{row}]": handle[row] for row in handle.range}
            self._registers += cells.values()
            if len(cells) <= _MAX_WATCHED_ROWS:
                self._watched |= cells

    def randomize(self, rng: Random) -> None:
        """Set all state but the RAMs to random values, as at power-up, to test the reset."""
        for handle in self._registers:
            handle.value = Immediate(rng.getrandbits(len(handle)))

    def invalidate_rams(self, rng: Random) -> None:
        """Fill every RAM with X on Icarus, or with random bits on Verilator."""
        four_state = "icarus" in cocotb.SIM_NAME.lower()
        for ram in self._rams:
            width = len(ram[0])
            for row in ram:
                row.value = Immediate("X" * width if four_state else rng.getrandbits(width))

    def take_snapshot(self) -> dict[str, str]:
        """Return the bits of every register and of every memory of up to 64 rows, by name."""
        return {name: str(handle.value) for name, handle in self._watched.items()}


class RamImage:
    """The bytes of one :class:`Ram` as a NumPy array, copied in and out on request."""

    def __init__(self, array: Any) -> None:
        self._array = array
        self.rows = np.zeros((len(array), len(array[0]) // 8), np.uint8)
        self.bytes: NDArray[np.uint8] = self.rows.reshape(-1)

    def store(self, rows: Any = None) -> None:
        """Copy the rows with the indices ``rows``, or all rows, into the simulator."""
        for row in range(len(self.rows)) if rows is None else rows:
            value = int.from_bytes(self.rows[row].tobytes(), "little")
            self._array[int(row)].value = Immediate(value)

    def fetch(self) -> None:
        """Copy every row from the simulator. Raises ``ValueError`` if a bit is X."""
        size = self.rows.shape[1]
        for row in range(len(self.rows)):
            value = int(str(self._array[row].value), 2)
            self.rows[row] = np.frombuffer(value.to_bytes(size, "little"), np.uint8)
