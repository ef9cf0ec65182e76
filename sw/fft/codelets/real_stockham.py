"""The local FFT of real columns: half the butterflies of a complex one, and no pass after them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from godsont.hdl.address_map import WORD_BYTES
from godsont.hdl.core.isa import SLOTS
from godsont.integers import ceil_div
from godsont.sw.dma.view import POINT_BYTES, WHOLE, Buffer, Layout, Part
from godsont.sw.fft.codelets.butterfly import count_real_operations
from godsont.sw.fft.codelets.local import (
    INPUT,
    LocalBuffers,
    LocalCall,
    compute_roots,
    describe_passes,
    get_buffer_bytes,
)
from godsont.sw.fft.codelets.passes import CodeStyle, Factor, count_instructions
from godsont.sw.fft.codelets.real_passes import (
    RealPass,
    make_edge_kernel,
    make_first_pass_kernel,
    make_hermitian_kernel,
)
from godsont.sw.lang import Kernel


@dataclass(frozen=True)
class RealFft:
    """Transforms ``width`` interleaved real columns into the lower halves of their spectra."""

    radices: tuple[int, ...]
    style: CodeStyle
    lanes: int = 1
    """How many adjacent butterflies the first pass does in one iteration."""
    width: int = 1
    is_whole_signal: bool = False
    """There is one column, whose samples are contiguous and whose last bin is unpacked."""
    after_radix2: bool = False
    """The column arrives after a pass of radix 2, as pairs of a sum and a difference."""
    shuffled: bool = False
    windowed: bool = False
    """The INPUT operand holds a weight for each sample, in the layout of the samples."""
    load_parts: int = 1
    store_parts: int = 1
    """The last group leaves in this many parts: half of it, then a quarter, and so on."""
    always_parted: bool = False

    @cached_property
    def size(self) -> int:
        """The number of real samples in a column."""
        return prod(self.radices) * (2 if self.after_radix2 else 1)

    @cached_property
    def source(self) -> Layout:
        """In points, which hold two samples. A single column is loaded with the adjacent one."""
        if self.is_whole_signal:
            return Layout(self.size // 2, 1, interleaved=False)
        return Layout(self.size, ceil_div(self.width, 2), interleaved=True)

    @cached_property
    def destination(self) -> Layout:
        """The layout of the half spectra, with the last bin unpacked if ``is_whole_signal``."""
        points = self.size // 2 + 1 if self.is_whole_signal else self.size // 2
        return Layout(points, self.width, interleaved=True)

    @cached_property
    def passes(self) -> tuple[RealPass, ...]:
        """The description of each pass, one per entry of ``radices``."""
        passes: list[RealPass] = []
        sub_length = 2 if self.after_radix2 else 1
        for radix in self.radices:
            stride = self.size // (sub_length * radix)
            flags = self.is_whole_signal and stride == 1, self.shuffled and not passes
            passes.append(RealPass(radix, sub_length, stride * self.width, *flags, self.style))
            sub_length *= radix
        return tuple(passes)

    @property
    def ends_in_work(self) -> bool:
        """Whether the result is in the work buffer, after an odd number of out-of-place passes."""
        return len(self.radices) % 2 == 1 and not self._starts_in_place

    @property
    def work_bytes(self) -> int:
        """The size of the work buffer, or 0 if the only pass runs in place."""
        if self.ends_in_work:
            return get_buffer_bytes(self)
        return WORD_BYTES * self.size * self.width if len(self.radices) > 1 else 0

    @cached_property
    def table(self) -> Buffer | None:
        """The constant table of the twiddles of all passes, or None if they have none."""
        nbytes = POINT_BYTES * sum(shape.table_entries for shape in self.passes)
        name = "real", self.radices, self.after_radix2
        return Buffer(name, nbytes, self._compute_table) if nbytes else None

    @property
    def operand_layouts(self) -> tuple[Layout, Layout]:
        """The layouts of the input weights, empty unless ``windowed``, and of no output factors."""
        empty = Layout(0, 1, False)
        return self.source if self.windowed else empty, empty

    @cached_property
    def pass_cycles(self) -> list[float]:
        """The estimated cycles of each kernel's loop."""
        return [cycles for cycles, _ in self._loop_costs]

    @property
    def code_size(self) -> float:
        """The sum of the estimated bundles of the passes' loops."""
        return sum(code_size for _, code_size in self._loop_costs)

    @cached_property
    def kernels(self) -> list[Kernel]:
        """The distinct kernels that :meth:``list_calls`` calls."""
        calls = self.list_calls(LocalBuffers(0, 0, 0, (0, 0)), range(self.width), True, True, 0)
        return list(dict.fromkeys(call.kernel for call in calls))

    def arrange_factors(self, operand: int, factors: NDArray[Any]) -> NDArray[Any]:
        """Return ``factors``, which need no arrangement."""
        return factors

    def list_calls(
        self, buffers: LocalBuffers, columns: range, is_first: bool, is_last: bool, rank: int
    ) -> list[LocalCall]:
        """Return the calls of each pass, part by part."""
        calls: list[LocalCall] = []
        is_first, is_last = is_first or self.always_parted, is_last or self.always_parted
        source, spare, table = buffers.data, buffers.work, buffers.table
        for index, shape in enumerate(self.passes):
            destination = source if index == 0 and self._starts_in_place else spare
            if shape.sub_length == 1:
                skew = 0 if self.is_whole_signal else WORD_BYTES * (columns.start % 2)
                inputs = source + skew, buffers.operands[INPUT] + skew
                calls += self._iter_first_pass(*inputs, destination, is_first, rank)
            else:
                calls += self._iter_later_pass(shape, source, destination, table, is_last)
            if destination != source:
                source, spare = destination, source
            table += POINT_BYTES * shape.table_entries
        calls[0] = calls[0]._replace(reads=calls[0].reads or WHOLE)
        calls[-1] = calls[-1]._replace(finishes=calls[-1].finishes or WHOLE)
        return calls

    def __str__(self) -> str:
        return f"{self.size} real ({describe_passes(self.radices, self.width)})"

    @property
    def _starts_in_place(self) -> bool:
        """Passes alternate between two buffers, but a first one may write only what it read."""
        return len(self.radices) % 2 == 1 and (self.after_radix2 or self.passes[0].span == 1)

    @cached_property
    def _loop_costs(self) -> list[tuple[float, float]]:
        """The cycles for a group, and the code size, of each kernel."""
        costs = []
        for shape in self.passes:
            radix, estimate_loop = shape.radix, self.style.estimate_loop
            if shape.sub_length == 1:
                instructions = self.lanes * (count_real_operations(radix) + radix // 2) + radix
                instructions += 2 * radix if self.windowed else 0
                costs.append(estimate_loop(instructions / SLOTS, shape.span / self.lanes))
                continue
            if count := shape.span * len(shape.complex_frequencies):
                costs.append(
                    estimate_loop(count_instructions(radix, Factor.ROOTS)[0] / SLOTS, count)
                )
            costs.append(estimate_loop(count_real_operations(2 * radix) / SLOTS, shape.span))
        return costs

    def _compute_table(self) -> NDArray[np.complex64]:
        """Return the roots of the complex frequencies of all passes."""
        tables = []
        for shape in self.passes:
            powers = np.outer(shape.complex_frequencies, range(1, shape.radix)).ravel()
            tables.append(compute_roots(shape.sub_length * shape.radix, powers, inverse=False))
        return np.concatenate(tables).astype(np.complex64)

    def _iter_first_pass(
        self, samples: int, weights: int, destination: int, is_first: bool, rank: int
    ) -> Iterator[LocalCall]:
        """Yield a call for each part of the first pass, beginning with part ``rank``."""
        shape, lanes = self.passes[0], self.lanes
        pitch = 1 if self.is_whole_signal else 2 * self.source.width // self.width
        run_length = self.width if self.load_parts > 1 else lanes
        part_count, run_count = self.load_parts if is_first else 1, shape.span // run_length
        counts = run_count // part_count, part_count * run_length // lanes
        fixed = counts if self.always_parted or self.load_parts == 1 else None
        kernel = make_first_pass_kernel(shape, lanes, pitch, run_length, self.windowed, fixed)
        for index in (n % part_count for n in range(rank, rank + part_count)):
            offset = index * run_length
            starts = (base + WORD_BYTES * pitch * offset for base in (samples, weights))
            pointers = [n for start in starts for n in ((0, start) if lanes == 2 else (start, 0))]
            yield LocalCall(
                kernel,
                (*pointers, destination + POINT_BYTES * offset, *counts),
                reads=Part(range(index, part_count, part_count), part_count),
                operands=(INPUT,) if self.windowed else (),
            )

    def _iter_later_pass(
        self, shape: RealPass, source: int, destination: int, table: int, is_last: bool
    ) -> Iterator[LocalCall]:
        """Yield the calls of a pass after the first.

        A butterfly writes the points congruent to k and to -k, so parts go by powers of two.
        """
        has_parts = shape == self.passes[-1] and self.store_parts > 1
        periods = [2 << n for n in range(self.store_parts - 1)] if has_parts and is_last else []
        parts = [Part(range(period // 2, period, period), period) for period in periods]
        final = Part(range(1), max(periods, default=1))
        for part in (*parts, final):
            k = part.residues.start or part.period
            if frequencies := range(k, shape.sub_length // 2, part.period):
                counts = len(frequencies), frequencies.step
                pointers = (
                    source + POINT_BYTES * k * shape.radix * shape.span,
                    destination + POINT_BYTES * k * shape.span,
                    destination + POINT_BYTES * (shape.sub_length - k) * shape.span,
                    table + POINT_BYTES * (k - 1) * (shape.radix - 1),
                )
                kernel = make_hermitian_kernel(shape, None if has_parts else counts)
                finishes = None if part is final else part
                yield LocalCall(kernel, (*pointers, *counts), finishes=finishes, uses_table=True)
        finishes = final if periods else None
        yield LocalCall(make_edge_kernel(shape), (source, destination), finishes=finishes)
