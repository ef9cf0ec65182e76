"""Transforms of rank two and up: one 1-D problem for each axis."""

from collections.abc import Iterator
from dataclasses import replace

from godsont.sw.fft.plan import Plan, Planner, concatenate_plans
from godsont.sw.fft.problem import DftProblem, Kind, make_dense_view


def solve_multi_dim(problem: DftProblem, planner: Planner) -> Iterator[Plan]:
    """Yield plans that transform one axis after another. All but one of them work in place."""
    rank = len(problem.axes)
    if rank == 1:
        return
    order, spectrum = list(reversed(range(rank))), problem.destination
    if problem.kind is Kind.C2R:  # The real axis comes last, and the source must be preserved.
        order, spectrum = order[::-1], make_dense_view("spectrum", problem.complex_shape, pad=True)
    steps = []
    for index in order:
        is_real = index == rank - 1
        subproblem = replace(
            problem,
            shape=problem.shape if is_real else problem.complex_shape,
            axes=(problem.axes[index],),
            source=problem.source if index == order[0] else spectrum,
            destination=problem.destination if index == order[-1] else spectrum,
            kind=problem.kind if is_real else Kind.C2C,
            scale=problem.scale if index == 0 else 1.0,
            pre=(problem.pre[index],),
            post=(problem.post[index],),
        )
        steps.append(planner.solve(subproblem))
    yield from concatenate_plans(steps, "; then ")
