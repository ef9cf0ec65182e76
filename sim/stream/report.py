"""The results, timing and traffic of a stream program, recorded on the RTL's links."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from godsont.hdl.dram.ports import BURST_WORDS
from godsont.hdl.stream import isa
from godsont.hdl.stream.commands import Action
from godsont.hdl.stream.config import CLUSTERS
from godsont.sim.engine.probes import extract_field
from godsont.sw.lang.operations import Words
from godsont.sw.stream import Region, StreamProgram
from godsont.sw.stream.program import DATA, MICROCODE
from godsont.sw.stream.records import from_words


class Span(NamedTuple):
    """The execution of one command, from cycle ``start`` up to but excluding ``end``."""

    engine: str
    action: Action
    label: str
    words: int
    start: int
    end: int


@dataclass(frozen=True, eq=False)
class StreamReport:
    """The result of a run. ``report[region]`` is that region's records after the run."""

    program: StreamProgram
    cycles: int
    spans: list[Span]
    issue_cycles: NDArray[np.int64]
    """The issue cycle of each of ``bundles``."""
    bundles: NDArray[np.uint8]
    dram_bursts: int
    words: dict[Region, Words]

    def __getitem__(self, region: Region) -> NDArray[Any]:
        return from_words(self.words[region], region.dtype)[: len(region)]

    def count_cycles(self, *actions: Action, label: str | None = None) -> int:
        """Return the cycles of the commands with one of ``actions`` and, if given, ``label``."""
        return sum(span.end - span.start for span in self._select_spans(actions, label))

    def count_words(self, *actions: Action, label: str | None = None) -> int:
        """Return the words of the commands with one of ``actions`` and, if given, ``label``."""
        return sum(span.words for span in self._select_spans(actions, label))

    @property
    def kernel_cycles(self) -> int:
        """The cycles spent setting kernel arguments, opening stream buffers and running kernels."""
        return self.count_cycles(Action.SET, Action.OPEN, Action.RUN)

    def decode_opcodes(self, unit: str) -> NDArray[np.int64]:
        """Return the opcode of ``unit`` in each of ``bundles``; 0 is a no-op."""
        return extract_field(self.bundles, isa.BUNDLE, f"{unit}.op")

    @property
    def back_edges(self) -> NDArray[np.intp]:
        """The indices in ``bundles`` of the branches that end a loop iteration."""
        return np.flatnonzero(self.decode_opcodes("branch") == isa.BranchOp.BNE)

    @property
    def trip_cycles(self) -> int | None:
        """The most common number of cycles per loop iteration, or None if no loop repeated."""
        gaps = np.diff(self.issue_cycles[self.back_edges])
        gaps = gaps[gaps == np.diff(self.back_edges)]  # Exclude gaps between kernel calls.
        return int(np.bincount(gaps).argmax()) if len(gaps) else None

    def count_traffic(self) -> dict[str, int]:
        """Return the words transferred at the local registers, SRF, DRAM and host link."""
        register_accesses = {
            row.tobytes(): sum(
                len(slot.results + slot.operands) for slot in slots if slot.unit != "branch"
            )
            for code in self.program.microcodes
            for row, slots in zip(code.words, code.assembly.bundles, strict=True)
        }
        buffer_accesses = sum(
            int(np.count_nonzero(self.decode_opcodes(unit))) for unit in isa.BUFFERS
        )
        return {
            "lrf_words": CLUSTERS
            * sum(register_accesses[bundle.tobytes()] for bundle in self.bundles),
            "srf_words": CLUSTERS * buffer_accesses + self.count_words(*Action),
            "memory_words": BURST_WORDS * self.dram_bursts,
            "host_words": self.count_words(Action.SEND, Action.RECEIVE),
        }

    def figures(self) -> dict[str, Any]:
        """Return the cycle and word counts that ``godsont stream --json`` prints."""
        return {
            "cycles": self.cycles,
            "kernel_cycles": self.kernel_cycles,
            "trip_cycles": self.trip_cycles,
            "vliw_instructions": sum(len(code.words) for code in self.program.microcodes),
            "microcode_load_cycles": self.count_cycles(Action.MICROCODE),
            "microcode_send_cycles": self.count_cycles(Action.SEND, label=MICROCODE),
            "host_in_cycles": self.count_cycles(Action.SEND, label=DATA),
            "host_out_cycles": self.count_cycles(Action.RECEIVE),
            "memory_cycles": self.count_cycles(Action.LOAD, Action.STORE),
            **self.count_traffic(),
        }

    def _select_spans(self, actions: tuple[Action, ...], label: str | None) -> list[Span]:
        """Return the spans with one of ``actions``, and with ``label`` unless that is None."""
        return [
            span for span in self.spans if span.action in actions and label in (None, span.label)
        ]
