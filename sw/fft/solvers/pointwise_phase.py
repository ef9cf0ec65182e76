"""What the phases that convert between real and complex data have in common."""

from abc import abstractmethod
from functools import cached_property

from godsont.integers import ceil_div
from godsont.sw.dma.phase import Phase
from godsont.sw.dma.program import merge_buffers
from godsont.sw.dma.view import POINT_BYTES
from godsont.sw.fft.cost_model import CALL_CYCLES, START_CYCLES, CostModel, estimate_dram_cycles
from godsont.sw.fft.plan import PhaseOption, Plan, Planner

_MIN_TILE_POINTS, _MAX_TILE_POINTS = 32, 512
_TRANSFERS_PER_TASK = 4


def choose_tile_points(point_count: int, tiles_per_spm: int, planner: Planner) -> int:
    """Return an even tile size that shares ``point_count`` among the cores and fits the SPM."""
    points = max(ceil_div(point_count, planner.cores), _MIN_TILE_POINTS)
    capacity = min(planner.spm_bytes // (POINT_BYTES * tiles_per_spm), _MAX_TILE_POINTS)
    return max(min(points + 1, capacity) // 2 * 2, 2)


class PointwisePhase(Phase):
    """A phase whose time is that of its transfers, of ``packets_per_point`` packets per point."""

    cores: int
    packets_per_point: float
    code_size = 60

    @property
    @abstractmethod
    def tile_points(self) -> int:
        """The number of points that one task processes."""

    @cached_property
    def task_count(self) -> int:
        """The number of tasks that cover ``shape``."""
        return len(self.list_units([range(length) for length in self.shape], 0))

    @property
    def worker_count(self) -> int:
        """The fewest cores that need no more tasks per core than all ``cores`` would."""
        return ceil_div(self.task_count, ceil_div(self.task_count, self.cores))

    def plan_alone(self, planner: Planner) -> list[Plan]:
        """Return the plan, if it fits, with this phase as its only segment."""
        model = CostModel(planner.config, self.worker_count, planner.overlap)
        packet_count = self.tile_points * self.packets_per_point / _TRANSFERS_PER_TASK
        transfer = model.estimate_transfer(packet_count, near=False) + START_CYCLES
        task_cycles = _TRANSFERS_PER_TASK * transfer + CALL_CYCLES + 4 * self.tile_points
        cycles = ceil_div(self.task_count, self.cores) * task_cycles + model.barrier_cycles
        footprint = sum(buffer.nbytes for buffer in merge_buffers(self.buffers))
        if is_streaming := footprint > planner.l2_bytes:
            cycles = max(cycles, estimate_dram_cycles(planner.config, 2 * footprint, footprint))
        return planner.assemble_segment([[PhaseOption(cycles, self)]], (), is_streaming)
