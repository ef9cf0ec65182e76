"""The solvers of the FFT planner. ``docs/fft-algorithm.md`` describes them."""

from godsont.sw.fft.plan import Solver
from godsont.sw.fft.solvers.bluestein import solve_bluestein
from godsont.sw.fft.solvers.multi_dim import solve_multi_dim
from godsont.sw.fft.solvers.real_by_packing import solve_real_by_packing
from godsont.sw.fft.solvers.real_by_promotion import solve_real_by_promotion
from godsont.sw.fft.solvers.real_six_step import solve_real_batch, solve_real_six_step
from godsont.sw.fft.solvers.six_step import solve_batch, solve_six_step

SOLVERS: tuple[Solver, ...] = (
    solve_batch,
    solve_six_step,
    solve_bluestein,
    solve_real_batch,
    solve_real_six_step,
    solve_real_by_packing,
    solve_real_by_promotion,
    solve_multi_dim,
)
