"""The phase that every FFT plan is made of: a local FFT of each column of a strided array."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from godsont.integers import ceil_div
from godsont.sw.dma.phase import Phase, Regions, SpmRequest, Stage, TaskContext, WorkUnit
from godsont.sw.dma.schedule import Call
from godsont.sw.dma.tables import StripedColumns
from godsont.sw.dma.view import (
    POINT_BYTES,
    WHOLE,
    Addresses,
    Buffer,
    ColumnView,
    Task,
    View,
    compute_strides,
    dot,
    list_tasks,
)
from godsont.sw.driver.transfer import Transfer
from godsont.sw.fft.codelets.local import (
    INPUT,
    OUTPUT,
    LocalBuffers,
    LocalFft,
    compute_roots,
    get_buffer_bytes,
)
from godsont.sw.fft.codelets.passes import Factor
from godsont.sw.fft.codelets.pointwise import clear_points
from godsont.sw.fft.codelets.radix2 import Radix2Fft
from godsont.sw.fft.problem import Weights, replace_entry
from godsont.sw.lang import Kernel


@dataclass(frozen=True)
class Twiddles:
    """The roots of ``order`` raised to ``dot(index, strides) * index[axis]``, times ``scale``."""

    order: int
    strides: tuple[int, ...]
    axis: int
    inverse: bool
    scale: float = 1.0
    kind = Factor.FULL

    def evaluate(self, index: Sequence[Any]) -> NDArray[Any]:
        """Return the factors at ``index``, whose entries are broadcastable arrays."""
        powers = dot(index, self.strides) * index[self.axis]
        return self.scale * compute_roots(self.order, powers, self.inverse)


@dataclass(frozen=True)
class Lookup:
    """The ``weights`` at ``dot(index, strides)``, times ``scale``; 0 beyond their end."""

    weights: Weights
    strides: tuple[int, ...]
    scale: float = 1.0

    @property
    def kind(self) -> Factor:
        """The kind of factor that ``weights`` holds."""
        return self.weights.kind

    def evaluate(self, index: Sequence[Any]) -> NDArray[Any]:
        """Return the factors at ``index``, whose entries are broadcastable arrays."""
        values = np.append(self.weights.compute().astype(np.complex128), 0)
        return np.asarray(self.scale * values.take(dot(index, self.strides), mode="clip"))


type Factors = Twiddles | Lookup | ColumnView
"""A factor for each point of a phase. A ``ColumnView`` has them in memory already."""


@dataclass(frozen=True)
class PhaseSpec:
    """What a phase computes, before its kernels and buffers are chosen."""

    shape: tuple[int, ...]
    source: ColumnView
    destination: ColumnView
    inverse: bool = False
    factors: tuple[Factors | None, Factors | None] = (None, None)
    """Those of the INPUT and of the OUTPUT."""
    scale: float = 1.0
    regions: Regions = field(default_factory=Regions)
    compressed: bool = False
    """Store input twiddles as products of two entries."""
    fenced: bool = False
    blocks: tuple[int, ...] = ()
    """The chunks of the phase's segment."""
    dram_cycles: float = 0
    """The estimated time of the phase's DRAM traffic; 0 if its data is in L2."""

    @property
    def axis(self) -> int:
        """The axis along which the columns are transformed."""
        return self.source.axis

    @property
    def group_axis(self) -> int:
        """The axis along which columns are grouped into a task."""
        return self.source.group_axis

    @property
    def is_pipelined(self) -> bool:
        """Whether the phase is split into ``blocks`` or has DRAM traffic."""
        return bool(self.blocks or self.dram_cycles)

    @property
    def chunk_shape(self) -> tuple[int, ...]:
        """The phase's ``shape``, with its leading axes replaced by ``blocks``."""
        return (*self.blocks, *self.shape[len(self.blocks) :])

    @cached_property
    def order(self) -> list[int]:
        """The axes in the order of iteration, so that adjacent tasks write adjacent memory."""
        others = set(range(len(self.shape))) - {self.axis, self.group_axis}
        outer = sorted(others, key=lambda axis: -self.destination.view.strides[axis])
        return [*outer, self.group_axis, self.axis]

    def list_factor_axes(self, operand: int) -> list[int]:
        """Return the axes that the factors of ``operand`` vary along, in the order of iteration."""
        factors = self.factors[operand]
        if factors is None:
            return []
        strides = factors.view.strides if isinstance(factors, ColumnView) else factors.strides
        return [axis for axis in self.order if strides[axis] or axis == self.axis]


@dataclass(frozen=True)
class ColumnPhase(Phase):
    """Runs ``fft`` on groups of the columns of ``spec``, through a ring of ``buffer_count``."""

    spec: PhaseSpec
    fft: LocalFft
    buffer_count: int
    active_cores: int

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the array that ``spec`` transforms."""
        return self.spec.shape

    @property
    def regions(self) -> Regions:
        """The report names that ``spec`` gives to the transfers and calls."""
        return self.spec.regions

    @property
    def worker_count(self) -> int:
        """The active cores, or more if their SPMs must hold the slices of the destination."""
        view = self.spec.destination.view
        if view.ring and view.slice_bytes:
            return max(
                self.active_cores, ceil_div(POINT_BYTES * view.ring.chunk_stride, view.slice_bytes)
            )
        return self.active_cores

    @property
    def fenced(self) -> bool:
        """Whether ``spec`` requires all cores to finish their loads before any store."""
        return self.spec.fenced

    @property
    def shares_blocks(self) -> bool:
        """Whether the source or the destination is interleaved, so that tasks share L2 blocks."""
        return self.spec.source.interleaved or self.spec.destination.interleaved

    @property
    def has_slow_loads(self) -> bool:
        """Whether the source columns are not interleaved, which makes their loads slower."""
        return not self.spec.source.interleaved

    @cached_property
    def request(self) -> SpmRequest:
        """The SPM buffers, operands and table of the local FFT, and any SPM-resident ring."""
        fft, (inputs, outputs) = self.fft, self.fft.operand_layouts
        sizes = get_buffer_bytes(fft), self.buffer_count, fft.work_bytes
        view = self.spec.destination.view
        tables, ring = (fft.table,) if fft.table else (), view.ring if view.slice_bytes else None
        return SpmRequest(*sizes, (inputs.nbytes, outputs.nbytes), tables, ring)

    @property
    def kernels(self) -> list[Kernel]:
        """The local FFT's kernels, and ``clear_points`` if the source needs zero-padding."""
        return (
            [*self.fft.kernels, clear_points]
            if self.spec.source.view.bound
            else [*self.fft.kernels]
        )

    @property
    def code_size(self) -> float:
        """The estimated bundles of the local FFT's kernels."""
        return self.fft.code_size

    @property
    def buffers(self) -> list[Buffer]:
        """The global buffers of the source, the destination and the operands."""
        views = self.spec.source, self.spec.destination, *self._operands.values()
        return [columns.view.buffer for columns in views]

    def list_units(self, ranges: Sequence[range], chunk: int) -> list[WorkUnit]:
        """Return a unit of one task for each group of columns."""
        spec, ranges = self.spec, list(ranges)
        ranges[spec.axis] = range(1)
        columns = ranges[spec.group_axis]
        ranges[spec.group_axis] = range(columns.start, columns.stop, self.fft.destination.width)
        return [(task,) for task in list_tasks(ranges, spec.order, spec.group_axis, chunk)]

    def locate_task(self, addresses: Addresses, task: Task) -> NDArray[np.int64] | None:
        """Return the addresses of a strided column. The paper's kernel ignores the banks."""
        spec, fft = self.spec, self.fft
        if isinstance(fft, Radix2Fft) or not self.shares_blocks:
            return None
        if spec.destination.interleaved:
            return spec.destination.locate_points(addresses, task, fft.destination.points)
        return spec.source.locate_points(addresses, task, fft.source.points)

    def build_stages(self, task: Task, context: TaskContext) -> list[Stage]:
        """Return the calls that zero-pad and transform ``task``, with their transfers."""
        spec, fft, addresses = self.spec, self.fft, context.addresses
        table = context.tables[fft.table] if fft.table else 0
        buffers = LocalBuffers(context.data, context.work, table, context.operands)
        first_column = task.start[spec.group_axis]
        columns = range(first_column, first_column + task.column_count)
        result = context.work if fft.ends_in_work else context.data
        operand_loads = {
            index: self._load_operand(index, task, context) for index in self._operands
        }
        stages = self._build_padding_stages(task, context.data) if spec.source.view.bound else []
        for call in fft.list_calls(
            buffers, columns, context.is_first, context.is_last, context.rank
        ):
            loads, stores = [], []
            if call.reads:
                loads = spec.source.make_transfers(
                    addresses, task, call.reads, context.data, fft.source, put=False
                )
            if call.finishes:
                stores = spec.destination.make_transfers(
                    addresses, task, call.finishes, result, fft.destination, put=True
                )
            region = spec.regions.operand if call.is_pointwise else spec.regions.compute
            operands = [(index, operand_loads[index]) for index in call.operands]
            kernel_call = Call(region, call.kernel, call.arguments)
            stages.append(
                Stage(kernel_call, loads, stores, fft.table if call.uses_table else None, operands)
            )
        stages[-1] = stages[-1]._replace(swaps_buffers=fft.ends_in_work)
        return stages

    def __str__(self) -> str:
        return str(self.fft)

    def _load_operand(self, operand: int, task: Task, context: TaskContext) -> list[Transfer]:
        """Return the gets of the factors of ``task``."""
        layout, local = self.fft.operand_layouts[operand], context.operands[operand]
        task = task._replace(column_count=min(task.column_count, layout.width))
        return self._operands[operand].make_transfers(
            context.addresses, task, WHOLE, local, layout, put=False
        )

    def _build_padding_stages(self, task: Task, data: int) -> list[Stage]:
        """Return the calls that clear the points of ``task`` that are beyond the source's bound."""
        layout, stages = self.fft.source, []
        for columns, count in self.spec.source.list_extents(task, layout.points):
            if count < layout.points:
                offset = columns.start * layout.column_stride + count * layout.point_stride
                extents = len(columns), layout.column_stride, layout.points - count
                arguments = data + POINT_BYTES * offset, *extents, layout.point_stride
                stages.append(Stage(Call(self.regions.compute, clear_points, arguments)))
        return stages

    @cached_property
    def _operands(self) -> dict[int, ColumnView]:
        """The table in global memory of each operand that the phase has."""
        return {
            operand: factors
            if isinstance(factors, ColumnView)
            else self._tabulate(operand, factors)
            for operand, factors in zip((INPUT, OUTPUT), self.spec.factors, strict=True)
            if factors
        }

    def _tabulate(self, operand: int, factors: Twiddles | Lookup) -> ColumnView:
        """Return a constant table with a row for each column that has factors of its own."""
        spec, layout = self.spec, self.fft.operand_layouts[operand]
        axes = spec.list_factor_axes(operand)
        strides, size = compute_strides(
            replace_entry(spec.shape, spec.axis, layout.points), axes, False
        )
        is_striped = (
            spec.group_axis in axes
            and layout.width <= 2
            and not spec.is_pipelined
            and not (spec.shape[spec.group_axis] % 2 or layout.points % 2)
        )

        def compute_table() -> NDArray[np.complex64]:
            """Return the factors over ``axes``, in the layout that the local FFT reads."""
            lengths = [spec.shape[axis] for axis in axes]
            grids = dict(zip(axes, np.indices(lengths, sparse=True), strict=True))
            values = factors.evaluate([grids.get(axis, 0) for axis in range(len(spec.shape))])
            rows = np.broadcast_to(values, lengths).reshape(prod(lengths[:-1]), -1)
            table = self.fft.arrange_factors(operand, rows).astype(np.complex64)
            return StripedColumns.arrange(table) if is_striped else table

        view = View(Buffer(object(), POINT_BYTES * size, compute_table), tuple(strides))
        return (StripedColumns if is_striped else ColumnView)(view, spec.axis, spec.group_axis)
