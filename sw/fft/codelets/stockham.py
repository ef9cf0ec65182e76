"""The fast local FFT: a few generated high-radix passes, with the factors fused into them."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from godsont.integers import ceil_div
from godsont.sw.dma.view import POINT_BYTES, WHOLE, Buffer, Layout, Part
from godsont.sw.fft.codelets.local import (
    INPUT,
    OUTPUT,
    LocalBuffers,
    LocalCall,
    compute_roots,
    describe_passes,
    get_buffer_bytes,
)
from godsont.sw.fft.codelets.passes import (
    NO_FACTORS,
    CallCounts,
    CodeStyle,
    Factor,
    LoopNest,
    Operand,
    Pass,
    choose_loop_nest,
    make_pass_kernel,
)
from godsont.sw.lang import Kernel


@dataclass(frozen=True)
class StockhamFft:
    """Transforms a group of columns in one pass for each of ``radices``."""

    source: Layout
    destination: Layout
    inverse: bool
    radices: tuple[int, ...]
    style: CodeStyle
    input_factors: Operand = NO_FACTORS
    output_factors: Operand = NO_FACTORS
    scale: float = 1.0
    is_full: bool = True
    """Every group has ``source.width`` columns."""
    load_parts: int = 1
    """A core's first group arrives in this many parts, and work starts on the first of them."""
    store_parts: int = 1
    """A core's last group leaves in this many parts, each as soon as it is finished."""
    always_parted: bool = False
    """Every group is cut into parts, so all calls of a pass have the same counts."""
    split_count: int = 1
    """The calls of a first or last pass that has no parts. A transfer can start before each."""

    @cached_property
    def passes(self) -> tuple[Pass, ...]:
        """The description of each pass, with the factors fused into the first and the last."""
        count = len(self.radices)
        work = Layout(self.source.points, self.source.width, interleaved=False)
        inner = [work if self._is_in_work(done) else self.source for done in range(1, count)]
        passes = [
            Pass(
                radix,
                prod(self.radices[:n]),
                *ends,
                self.inverse,
                self.style,
                Operand(Factor.ROOTS),
            )
            for n, (radix, ends) in enumerate(
                zip(self.radices, pairwise([self.source, *inner, self.destination]), strict=True)
            )
        ]
        passes[0] = passes[0]._replace(
            input_factors=self.input_factors, scale=self.scale, in_place=not self._is_in_work(1)
        )
        passes[-1] = passes[-1]._replace(output_factors=self.output_factors)
        return tuple(passes)

    @property
    def ends_in_work(self) -> bool:
        """A single pass can change the layout only out of place."""
        changes_layout = self.source.width > 1 and self.source != self.destination
        return len(self.radices) == 1 and changes_layout

    @property
    def work_bytes(self) -> int:
        """The size of the work buffer, or 0 if the only pass runs in place."""
        return get_buffer_bytes(self) if len(self.radices) > 1 or self.ends_in_work else 0

    @cached_property
    def table(self) -> Buffer | None:
        """The constant table of the twiddles of all passes, or None if they have none."""
        nbytes = self._get_table_offset(len(self.radices))
        return Buffer((self.radices, self.inverse), nbytes, self._compute_table) if nbytes else None

    @cached_property
    def operand_layouts(self) -> tuple[Layout, Layout]:
        """The layouts of the input factors of the first pass and of the output factors."""

        def make_layout(entry_count: int, operand: Operand) -> Layout:
            """Return ``entry_count`` entries per column, or one column if ``operand`` is shared."""
            return Layout(entry_count, 1 if operand.shared else self.source.width, False)

        output_count = 0 if self.output_factors.kind is Factor.NONE else self.source.points
        inputs = make_layout(self.passes[0].entry_count, self.input_factors)
        return inputs, make_layout(output_count, self.output_factors)

    @cached_property
    def pass_cycles(self) -> list[float]:
        """The estimated cycles of each call, from the loop nest of its pass."""
        return [nest.cycles for count, nest in self._nests for _ in range(count)]

    @property
    def code_size(self) -> float:
        """The sum of the estimated bundles of the passes' loops."""
        return sum(nest.code_size for _, nest in self._nests)

    @cached_property
    def kernels(self) -> list[Kernel]:
        """The kernel of each pass, specialized for the counts that all its calls share."""
        kernels = []
        for index, shape in enumerate(self.passes):
            part_counts = {self._count_parts(index, flag, flag) for flag in (False, True)}
            calls = [
                (len(columns), len(butterflies), butterflies.step)
                for part_count in part_counts
                for part in self._list_parts(index, part_count, 0)
                for width in {self.source.width, self.source.width if self.is_full else 1}
                for butterflies, columns in self._split_part(index, part, width)
            ]
            values = map(set, zip(*calls, strict=True))
            fixed = CallCounts(*(some.pop() if len(some) == 1 else None for some in values))
            nest = self._nests[index][1]
            kernels.append(make_pass_kernel(shape, *nest[2:], fixed))
        return kernels

    def arrange_factors(self, operand: int, factors: NDArray[Any]) -> NDArray[Any]:
        """Return the entries that the kind of factors calls for; see :class:`Factor`."""
        first = self.passes[0]
        if operand == INPUT and self.input_factors.kind is Factor.COMPRESSED:
            ratios = factors[:, :: first.stride] / factors[:, :1]
            return np.hstack([factors[:, : first.stride], ratios])
        if operand == INPUT and self.input_factors.kind is Factor.REAL:
            padding = 2 * first.entry_count - self.source.points
            low, high = np.hsplit(np.pad(factors.real, ((0, 0), (0, padding))), 2)
            return np.asarray(low + 1j * high)
        return factors

    def list_calls(
        self, buffers: LocalBuffers, columns: range, is_first: bool, is_last: bool, rank: int
    ) -> list[LocalCall]:
        """Return the calls of each pass, part by part."""
        calls, last_point = [], buffers.data + get_buffer_bytes(self) - POINT_BYTES
        for index, shape in enumerate(self.passes):
            is_first_pass, is_last_pass = index == 0, index == len(self.radices) - 1
            source, destination = (
                buffers.work if self._is_in_work(done) else buffers.data
                for done in (index, index + 1)
            )
            table = buffers.table + self._get_table_offset(index)
            operands = []
            if shape.entry_count:
                table = buffers.operands[INPUT]
                operands.append(INPUT)
            if shape.output_factors.kind is not Factor.NONE:
                operands.append(OUTPUT)
            column_table = table + POINT_BYTES * shape.stride
            bases = source, destination, table, column_table, last_point, buffers.operands[OUTPUT]
            for part in self._list_parts(index, self._count_parts(index, is_first, is_last), rank):
                splits = self._split_part(index, part, len(columns))
                for position, (butterflies, some) in enumerate(splits):
                    k, b = (0, butterflies.start) if is_first_pass else (butterflies.start, 0)
                    offsets = shape.locate(some.start, k, b)
                    pointers = (p + POINT_BYTES * n for p, n in zip(bases, offsets, strict=True))
                    call = LocalCall(
                        self.kernels[index],
                        (*pointers, len(some), len(butterflies), butterflies.step),
                        reads=part if is_first_pass and position == 0 else None,
                        finishes=part if is_last_pass and position == len(splits) - 1 else None,
                        uses_table=not is_first_pass,
                        operands=tuple(operands),
                    )
                    calls.append(call)
        return calls

    def __str__(self) -> str:
        passes = describe_passes(self.radices, self.source.width)
        if self.input_factors.kind is Factor.COMPRESSED:
            passes += ", compressed twiddles"
        return f"{self.source.points} ({passes})"

    @cached_property
    def _nests(self) -> list[tuple[int, LoopNest]]:
        """For each pass, the number of calls for a typical group, and the loops of one call."""
        nests = []
        for index, shape in enumerate(self.passes):
            parts = self._list_parts(index, self._count_parts(index, False, False), 0)
            splits = self._split_part(index, parts[0], self.source.width)
            butterflies, columns = splits[0]
            nest = choose_loop_nest(shape, len(columns), len(butterflies), self.is_full)
            nests.append((len(parts) * len(splits), nest))
        return nests

    def _is_in_work(self, passes_done: int) -> bool:
        """Return whether the data is in the work buffer after ``passes_done`` passes.

        Passes alternate between the two buffers. Of an odd number, the first is in place.
        """
        if self.ends_in_work:
            return passes_done == 1
        return passes_done > 0 and (len(self.radices) - passes_done) % 2 == 1

    def _get_table_offset(self, index: int) -> int:
        """Return the byte offset of the roots of pass ``index`` in the table."""
        # A pass has sub_length * (radix - 1) entries, and these sums telescope.
        return POINT_BYTES * max(prod(self.radices[:index]) - self.radices[0], 0)

    def _compute_table(self) -> NDArray[np.complex64]:
        """Return the roots of all passes but the first."""
        tables = []
        for shape in self.passes[1:]:
            powers = np.outer(np.arange(shape.sub_length), np.arange(1, shape.radix)).ravel()
            tables.append(compute_roots(shape.sub_length * shape.radix, powers, self.inverse))
        return np.concatenate(tables).astype(np.complex64)

    def _count_parts(self, index: int, is_first: bool, is_last: bool) -> int:
        """Return the number of parts of pass ``index``, for a group with these flags."""
        if index == 0:
            return self.load_parts if is_first or self.always_parted else 1
        is_parted = (is_last or self.always_parted) and index == len(self.radices) - 1
        return self.store_parts if is_parted else 1

    def _list_parts(self, index: int, part_count: int, rank: int) -> list[Part]:
        """Return equal parts of a pass's butterflies, each of which one transfer can reach.

        Parts lie in different banks, so cores of consecutive ranks begin with different ones.
        """
        if part_count == 1:
            return [WHOLE]
        total = self.passes[index].butterfly_count
        length, layout = total // part_count, self.destination if index else self.source
        parts = [
            range(n, total, part_count)
            if layout.interleaved
            else range(n * length, (n + 1) * length)
            for n in range(part_count)
        ]
        return [Part(parts[(rank + n) % part_count], total) for n in range(part_count)]

    def _split_part(self, index: int, part: Part, column_count: int) -> list[tuple[range, range]]:
        """Return the butterflies and the columns of each call in ``part`` of pass ``index``."""
        total, columns = self.passes[index].butterfly_count, range(column_count)
        if part != WHOLE:
            return [(part.residues, columns)]
        is_middle = 0 < index < len(self.radices) - 1
        length = total if is_middle else ceil_div(total, self.split_count)
        return [
            (range(total)[start : start + length], columns) for start in range(0, total, length)
        ]
