"""Checks a request for a correlation, and gives the best plan that the chip can hold."""

from bisect import bisect_left
from dataclasses import replace

from numpy.typing import ArrayLike

from godsont.hdl.config import ChipConfig
from godsont.integers import align_up, ceil_div, validate_int_range, validate_power_of_two
from godsont.sw.correlator.corner_turn import CornerTurn
from godsont.sw.correlator.plan import CorrelatorPlan
from godsont.sw.correlator.shape import Shape
from godsont.sw.correlator.x_engine import XEngine
from godsont.sw.dma.view import BLOCK_POINTS
from godsont.sw.fft import Options, make_problem, plan_problem
from godsont.sw.fft.fitting import (
    fits_memory,
    make_spm_error,
    measure_code_size,
    validate_core_footprint,
    validate_memory,
)
from godsont.sw.fft.windows import make_window

_MIN_SIZE, _MAX_SIZE = 4, 65_536
_TILE_SIDES = (16, 8, 4, 2)
_TILE_SAMPLES = (256, 128, 64, 32, 16, 8, 4)
_MIN_CHUNK = 16
_MAX_CHUNK = 128
"""A longer sum in registers would save next to nothing, and round worse."""


def plan_correlator(
    config: ChipConfig,
    shape: Shape,
    *,
    cores: int,
    window: str | ArrayLike | None = None,
    short_term: int | None = None,
) -> CorrelatorPlan:
    """Return the plan that correlates ``shape``. The options are those of ``godsont.correlate``."""
    shape = replace(
        shape,
        size=validate_power_of_two("the size", shape.size, _MIN_SIZE, _MAX_SIZE),
        antennas=validate_int_range("the number of antennas", shape.antennas, 1, 1 << 31),
        segments=validate_int_range("the number of segments", shape.segments, 1, 1 << 62),
    )
    cores = validate_int_range("cores", cores, 1, config.cores)
    if short_term is not None:
        short_term = validate_int_range("short_term", short_term, 1, _MAX_CHUNK)
    weights = make_window(window, shape.size)
    job = f"correlating {shape.antennas:,} antennas over {shape.segments:,} segments"

    def make_plan(shape: Shape) -> CorrelatorPlan:
        """Return the plan of all three phases for ``shape``; raise if it does not fit."""
        corner_turn = _choose_corner_turn(config, shape, cores)
        x_engine = replace(_choose_x_engine(config, shape), short_term=short_term)
        if (spm_bytes := max(corner_turn.spm_bytes, x_engine.spm_bytes)) > config.spm_bytes:
            raise make_spm_error(job, spm_bytes, config.spm_bytes)
        code_size = measure_code_size({corner_turn.kernel, *x_engine.kernels}, config)
        options = Options(
            cores,
            l2_bytes=max(config.l2_bytes - shape.matrix_bytes, 0),
            imem_bundles=int(max(config.imem_bundles - code_size, 0)),
        )
        problem = make_problem((shape.size, shape.columns), [0], windows=[weights])
        return CorrelatorPlan(
            config, cores, shape, corner_turn, plan_problem(config, problem, options), x_engine
        )

    def count_data_bytes(shape: Shape) -> int:
        """Return the size of the input, the matrix of worlds and the output."""
        return 2 * shape.matrix_bytes + shape.output_bytes

    def exceeds_memory(segments: int, margin_bytes: int = 0) -> bool:
        """Return whether the data of ``segments`` plus ``margin_bytes`` overflows the memory."""
        return not fits_memory(
            config, count_data_bytes(replace(shape, segments=segments)) + margin_bytes
        )

    def find_max_segments(margin_bytes: int) -> int:
        """Return the largest segment count that leaves ``margin_bytes`` of memory free."""
        return bisect_left(
            range(1, shape.segments + 1), True, key=lambda n: exceeds_memory(n, margin_bytes)
        )

    # The FFT's scratch and tables hardly depend on the length, so one plan gives their size.
    longest = replace(shape, segments=max(find_max_segments(0), 1))
    margin_bytes = 0
    if not exceeds_memory(longest.segments):
        plan = make_plan(longest)
        margin_bytes = plan.memory_bytes - count_data_bytes(longest)
    hint = "use a smaller `size` or fewer antennas"
    if max_segments := find_max_segments(margin_bytes):
        hint = f"correlate at most `segments={max_segments}` at a time"
    validate_memory(config, count_data_bytes(shape) + margin_bytes, job, hint)
    validate_core_footprint(config, plan, job)
    return plan


def _choose_corner_turn(config: ChipConfig, shape: Shape, cores: int) -> CornerTurn:
    """Return the corner turn with the largest tiles that fit and leave no core idle."""
    share = shape.size * shape.columns // (shape.worlds_per_piece * cores)
    options = [CornerTurn(shape, samples) for samples in _TILE_SAMPLES]
    fitting = (o for o in options if o.spm_bytes <= config.spm_bytes and o.samples <= share)
    return next(fitting, options[-1])


def _choose_x_engine(config: ChipConfig, shape: Shape) -> XEngine:
    """Return the X engine with the largest tiles that fit beside chunks of ``_MIN_CHUNK``."""
    lengths = range(_MAX_CHUNK, _MIN_CHUNK - 1, -BLOCK_POINTS)
    options = [
        XEngine(
            shape, min(side, shape.antennas + shape.antennas % 2), _balance_chunk(shape, length)
        )
        for side in _TILE_SIDES
        for length in lengths
    ]
    return next((option for option in options if option.spm_bytes <= config.spm_bytes), options[-1])


def _balance_chunk(shape: Shape, max_chunk: int) -> int:
    """Return the length that splits the worlds into equal chunks of about ``max_chunk`` at most."""
    chunk_count = ceil_div(shape.worlds, max_chunk)
    return align_up(ceil_div(shape.worlds, chunk_count), shape.worlds_per_piece)
