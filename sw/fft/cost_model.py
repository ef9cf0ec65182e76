"""Estimated cycle counts, by which the planner ranks its options. No estimate is ever reported."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from godsont.hdl.config import ChipConfig
from godsont.integers import ceil_div, is_power_of_two
from godsont.sw.dma.view import POINT_BYTES, ColumnView, Layout
from godsont.sw.fft.codelets.local import LocalFft
from godsont.sw.fft.column_phase import PhaseSpec

CALL_CYCLES = 14
"""The bus accesses that pass a kernel's arguments and launch it."""
START_CYCLES = 10
"""The bus accesses that wait for one transfer and start the next."""
_PART_CYCLES = CALL_CYCLES + START_CYCLES + 20
"""What one more part costs, with the filling and draining of its loop."""
_EXPOSED_TRANSFER_SHARE = 0.05
"""Transfers take uneven times, and the slowest ones outlast their calls."""
_DRAM_EFFICIENCY = 0.85
_EXPOSED_DRAM_SHARE = {1: 1.0, 2: 0.4, 3: 0.15}
"""By the length of the ring: how much of the shorter of DRAM time and core time is not hidden."""


class Workload(NamedTuple):
    """How the tasks of a phase fall on the cores."""

    tasks_per_core: int
    core_count: int
    """The fewest cores that reach ``tasks_per_core``."""
    round_count: int


def distribute_tasks(spec: PhaseSpec, width: int, cores: int) -> Workload:
    """Return the workload of ``spec`` in groups of ``width`` columns on at most ``cores`` cores."""
    chunk = spec.chunk_shape
    groups_per_row = ceil_div(chunk[spec.group_axis], width)
    task_count = prod(chunk) // (chunk[spec.axis] * chunk[spec.group_axis]) * groups_per_row
    chunk_count = prod(map(ceil_div, spec.shape, chunk, strict=True))
    per_chunk = ceil_div(task_count, cores)
    round_count = per_chunk if spec.dram_cycles and not spec.blocks else chunk_count
    return Workload(chunk_count * per_chunk, ceil_div(task_count, per_chunk), round_count)


def estimate_dram_cycles(config: ChipConfig, nbytes: float, footprint_bytes: int) -> float:
    """Return the time to stream ``nbytes`` of a working set of ``footprint_bytes``."""
    miss_rate = min(max(footprint_bytes / config.l2_bytes - 1, 0.4), 1)
    return nbytes * miss_rate / (_DRAM_EFFICIENCY * config.dram_peak_bytes_per_cycle)


@dataclass(frozen=True)
class CostModel:
    """Costs on a chip where ``core_count`` cores do the same work at the same time."""

    config: ChipConfig
    core_count: int
    overlap: bool

    @property
    def barrier_cycles(self) -> float:
        """A round trip to the sync unit, which releases one core per cycle."""
        return self.estimate_transfer(0, near=False) + self.core_count

    def estimate_transfer(self, packet_count: float, *, near: bool) -> float:
        """Return the time of one transfer. Packets queue at the banks and on the links."""
        config = self.config
        hops = (config.mesh_width + config.mesh_height) / (6 if near else 2)
        latency = 2 * (hops + 2) * config.router_latency + config.l2_latency
        links = (4 if near else 2) * min(config.mesh_width, config.mesh_height)
        queueing = self.core_count / config.l2_banks + self.core_count / links
        window = latency / config.dta_outstanding if config.dta_outstanding else 1
        return latency + packet_count * max(1, window, queueing)

    def estimate_group(
        self, spec: PhaseSpec, columns: ColumnView, layout: Layout, part_count: int = 1
    ) -> float:
        """Return the time to move one of ``part_count`` parts of a group."""
        run_length = layout.width if columns.interleaved else layout.points
        packet_count = layout.points * layout.width / part_count
        if part_count > 1 and not columns.interleaved:
            run_length //= part_count
        if columns.padded or (columns.aligned and run_length % 2 == 0):
            packet_count /= 2
        near = columns.interleaved and is_power_of_two(columns.stride) and not spec.is_pipelined
        return self.estimate_transfer(packet_count, near=near)

    def choose_part_count(
        self,
        spec: PhaseSpec,
        columns: ColumnView,
        layout: Layout,
        cycles: float,
        counts: Iterable[int],
    ) -> tuple[float, int]:
        """Return the least exposed time of a transfer during ``cycles``, and its part count."""
        options = []
        for count in (
            counts if self.overlap and not (spec.is_pipelined or columns.view.bound) else [1]
        ):
            each = self.estimate_group(spec, columns, layout, count)
            options.append((each + (count - 1) * max(_PART_CYCLES, each - cycles / count), count))
        return min(options)

    def estimate_phase(
        self,
        spec: PhaseSpec,
        fft: LocalFft,
        workload: Workload,
        buffer_count: int,
        exposed_cycles: float,
        store_count: int = 1,
    ) -> float:
        """Return the time of a phase, with its barriers.

        ``exposed_cycles`` is what the first load and the last store of a core add, and each group
        leaves in ``store_count`` transfers.
        """
        task_count, call_count = workload.tasks_per_core, len(fft.pass_cycles)
        operands = [
            self.estimate_transfer(layout.points * layout.width / 2, near=not spec.is_pipelined)
            for operand, layout in enumerate(fft.operand_layouts)
            if len(spec.list_factor_axes(operand)) > 1
        ]
        transfer_count = 1 + store_count + len(operands)
        computing = sum(fft.pass_cycles) + call_count * CALL_CYCLES + transfer_count * START_CYCLES
        # The core waits for the transfers to other SPMs, of which each reaches one row of the mesh.
        if slice_bytes := spec.source.view.slice_bytes:
            span_bytes = POINT_BYTES * fft.source.points * spec.source.stride
            computing += (ceil_div(span_bytes, slice_bytes) - 1) * 2 * self.barrier_cycles
        if spec.destination.view.slice_bytes:
            computing += self.config.mesh_height * self.barrier_cycles
        computing *= task_count
        moving = (task_count - 1 if self.overlap else task_count) * sum(operands)
        if buffer_count == 1:
            exposed_cycles *= task_count
        else:
            moving += (task_count - 1) * self.estimate_group(spec, spec.source, fft.source)
            moving += (task_count - 1) * self.estimate_group(
                spec, spec.destination, fft.destination
            )
        # With fewer calls than transfers between a core's first and last, some overlap nothing.
        inner_transfer_count = max((task_count - 1) * transfer_count, 1)
        hidden = min(1, task_count * call_count / inner_transfer_count) if self.overlap else 0
        cycles = exposed_cycles + max(computing, hidden * moving) + (1 - hidden) * moving
        cycles += _EXPOSED_TRANSFER_SHARE * moving
        if fft.table:
            table_cycles = self.estimate_transfer(fft.table.nbytes / 16, near=True)
            cycles += max(table_cycles - fft.pass_cycles[0] / 2, 0) / 2
        shorter, longer = sorted((cycles, spec.dram_cycles))
        depth = min(buffer_count, 3)
        if spec.source.view.slice_bytes or spec.destination.view.slice_bytes:
            # Two buffers suffice, if the one task of each phase hides the other's DRAM transfer.
            depth = 3 if buffer_count > 1 and task_count == workload.round_count else 1
        elif spec.blocks and buffer_count * workload.round_count < 4 * task_count:
            depth = min(depth, 2)  # The ring cannot hold two rounds of two phases.
        cycles = longer + shorter * _EXPOSED_DRAM_SHARE[depth]
        return cycles + workload.round_count * self.barrier_cycles
