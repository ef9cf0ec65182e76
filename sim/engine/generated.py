"""Generated models: their description in the cache, and groups of their instances."""

import ctypes
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from godsont.integers import ceil_div
from godsont.sim.build.layout import Layout
from godsont.sim.engine import native
from godsont.sim.engine.group import Group

_MAX_DENSE_RAM_BYTES = 200_000  # A larger RAM takes host memory only for the pages in use.


@dataclass(frozen=True, eq=False)
class GeneratedModel:
    """A compiled model. ``program`` has, as JSON, the tables of a ``codegen.program.Program``."""

    directory: Path
    layout: Layout
    program: dict[str, Any]
    user_classes: tuple[str, ...] = ()

    @cached_property
    def initial_state(self) -> tuple[NDArray[np.int64], NDArray[np.uint32], NDArray[np.bool_]]:
        """The indices of a group's words that have initial values, the values, and which reset."""
        layout, words = (
            self.layout,
            np.array(self.program["initial_words"], np.int64).reshape(-1, 4),
        )
        is_in_record, offsets, values, has_reset = words.T
        lane_strides = np.where(is_in_record, layout.record_bytes, 4)
        offsets = offsets + is_in_record * layout.record_offset
        offsets = offsets + np.arange(layout.lane_count)[:, None] * lane_strides
        return offsets // 4, values.astype(np.uint32), has_reset.astype(bool)


class GeneratedGroup(Group):
    """Up to ``model.layout.lane_count`` instances. Unused lanes are never awake."""

    def __init__(self, names: Sequence[str], model: GeneratedModel, arena: native.Arena) -> None:
        library = native.load_library(model.directory)
        super().__init__(names, library, model.layout, model.user_classes, arena)
        self._program, self._words = model.program, self.state.view(np.uint32)
        self._rams = {}
        for path, (pointer_offset, _, _, lane_stride) in model.program["rams"].items():
            allocate = (
                arena.allocate if lane_stride <= _MAX_DENSE_RAM_BYTES else native.allocate_zeroed
            )
            self._rams[path] = ram = allocate(len(names) * lane_stride)
            ctypes.c_void_p.from_address(self.address + pointer_offset).value = ram.ctypes.data
        indices, values, has_reset = model.initial_state
        self._words[indices] = values
        self._reset_indices, self._reset_values = indices[:, has_reset], values[has_reset]
        self._inspected_words = ctypes.create_string_buffer(
            4 * model.program["inspected_word_count"]
        )
        self._settle()

    @property
    def output_names(self) -> Collection[str]:
        """The names of the outputs and probes that the model can inspect."""
        return list(self._program["inspected"])

    def read_outputs(self, lane: int, ports: Sequence[str], now: int) -> list[int]:
        """Evaluate the inspected words of ``lane`` at cycle ``now``; return those of ``ports``."""
        self.library.model_inspect(self.address, lane, now, now & 1, self._inspected_words)
        content, fields = self._inspected_words.raw, self._program["inspected"]
        return [
            int.from_bytes(content[4 * word : 4 * (word + ceil_div(width, 32))], "little")
            for word, width in map(fields.__getitem__, ports)
        ]

    def write_input(self, lane: int, port: str, value: int) -> None:
        """Store ``value``, truncated to its width, in the state words of ``port`` in ``lane``."""
        offset, width = self._program["plain_inputs"][port]
        value &= (1 << width) - 1
        for word in range(ceil_div(width, 32)):
            index = offset // 4 + word * self.layout.lane_count + lane
            self._words[index] = value >> 32 * word & 0xFFFF_FFFF

    def get_ram(self, lane: int, path: str) -> NDArray[np.uint8]:
        """Return a byte view of the part of the RAM at ``path`` that belongs to ``lane``."""
        _, _, byte_count, lane_stride = self._program["rams"][path]
        return self._rams[path][lane * lane_stride :][:byte_count]

    def _set_reset(self, value: int) -> None:
        """Set ``rst`` to ``value`` in every lane, if the model has that input."""
        if "rst" in self._program["plain_inputs"]:
            first = self._program["plain_inputs"]["rst"][0] // 4
            self._words[first : first + self.layout.lane_count] = value

    def _clock_in_reset(self) -> None:
        """The generated code leaves out the registers' reset, which is applied here."""
        super()._clock_in_reset()
        self._words[self._reset_indices] = self._reset_values
        self._settle()

    def _settle(self) -> None:
        """Evaluate the model's outputs without a clock edge, discarding the strobes."""
        self.library.model_settle(self.address, self._discarded_strobes)
