"""Decode a core's ``flow_trace`` port into the bundles and addresses of its kernels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from amaranth.lib import data
from numpy.typing import NDArray

from godsont.hdl.core.isa import Unit
from godsont.hdl.core.trace import FlowRecord
from godsont.hdl.netlist import Port
from godsont.sim.engine.engine import Engine
from godsont.sim.engine.probes import LinkMonitor
from godsont.sw.lang import CompiledKernel

type Integers = NDArray[np.int64]

CORE_CYCLES_PER_DRAIN = 1 << 19
"""This bounds the memory of the taps, which hold at most one record per core and cycle."""

_FIELDS = {
    name: (field.offset, (1 << field.width) - 1) for name, field in data.Layout.cast(FlowRecord)
}


def extract_flow_field(records: Any, name: str) -> Any:
    """Return the field ``name`` of a ``FlowRecord``, or of each in an array."""
    offset, mask = _FIELDS[name]
    return records >> offset & mask


def describe_memory_instruction(kernel: CompiledKernel, bundle: int) -> str:
    """Return the kind, array, source line and bundle of the load or store in ``bundle``."""
    access = kernel.accesses.get(bundle)
    if access is None:
        return f"bundle {bundle}"
    kind, preposition = ("store", "to") if access.is_write else ("load", "from")
    array = f" {preposition} {access.array}" if access.array else ""
    return f"the {kind}{array} at {access.source}, bundle {bundle}"


class FlowTap:
    """Records the ``flow_trace`` port of one core."""

    def __init__(self, engine: Engine, core: int) -> None:
        self._tap = LinkMonitor(engine, Port(f"core{core}", "flow_trace"))

    def drain(self) -> tuple[Integers, Integers]:
        """Return the issue cycle and the bits of each record since the last call."""
        cycles, payloads = self._tap.drain()
        return cycles - 1, payloads.view("<i8")[:, 0]


class ControlFlowTable:
    """The branch targets of ``kernels``, which lie back to back from bundle 0."""

    def __init__(self, kernels: Sequence[CompiledKernel]) -> None:
        entries: list[int] = []
        targets: list[int] = []
        for kernel in kernels:
            entries += [len(entries)] * len(kernel.instructions)
            for bundle in kernel.instructions:
                target = len(targets)
                for info in bundle:
                    if info.instruction.op.unit is Unit.INT and not info.instruction.op.results:
                        target += info.instruction.immediate
                targets.append(target)
        self.bundle_count = len(targets)
        self._entries, self._targets = np.array(entries, np.int64), np.array(targets, np.int64)

    def find_run_starts(self, pcs: Integers, records: Integers) -> Integers:
        """Return the first bundle of the straight-line run that ends at each of ``pcs``.

        ``records`` are the flow records of those bundles. The first starts a call.
        """
        successors = np.where(
            extract_flow_field(records, "branch_taken"), self._targets[pcs], pcs + 1
        )
        starts = self._entries[pcs]
        continues = extract_flow_field(records[:-1], "halt") == 0
        starts[1:][continues] = successors[:-1][continues]
        return starts

    def list_issued_bundles(self, pcs: Integers, records: Integers) -> Integers:
        """Return every bundle that issued, given the flow ``records`` at ``pcs`` of a call."""
        lengths = pcs - self.find_run_starts(pcs, records) + 1
        ends = np.cumsum(lengths)
        return np.arange(lengths.sum()) + np.repeat(pcs + 1 - ends, lengths)
