"""A solver's result, and the state of the search that solvers share."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from heapq import nsmallest
from operator import attrgetter
from typing import NamedTuple

from godsont.hdl.config import ChipConfig
from godsont.sw.dma.phase import Phase, Segment
from godsont.sw.fft.codelets.passes import CodeStyle
from godsont.sw.fft.problem import DftProblem

PLANS_PER_PROBLEM = 5
"""Instruction memory is shared by a whole plan, so each subproblem keeps several."""


class Plan(NamedTuple):
    """Segments that solve a problem, one after another."""

    estimated_cycles: float
    segments: tuple[Segment, ...]
    description: str


class PhaseOption(NamedTuple):
    """One way to run a phase."""

    estimated_cycles: float
    phase: Phase


type Solver = Callable[[DftProblem, Planner], Iterator[Plan]]
"""Yields plans that fit the SPM for a problem, or none if it does not apply."""


@dataclass(frozen=True)
class Planner:
    """The resources and options of one search, and its memo of solved problems."""

    solvers: Sequence[Solver]
    config: ChipConfig
    cores: int
    spm_bytes: int
    l2_bytes: int
    overlap: bool
    in_place: bool
    """Use no scratch buffer in global memory."""
    style: CodeStyle | None
    """None selects the paper's radix-2 kernel."""
    radices: tuple[int, ...]
    _memo: dict[DftProblem, list[Plan]] = field(default_factory=dict, compare=False)

    def is_smooth(self, length: int) -> bool:
        """Return whether ``length`` is a product of the available radices."""
        for radix in self.radices:
            while length % radix == 0:
                length //= radix
        return length == 1

    def solve(self, problem: DftProblem) -> list[Plan]:
        """Return the cheapest plans that any solver has for ``problem``, cheapest first."""
        if len(problem.axes) == 1:
            problem = problem.canonicalize()
        if problem not in self._memo:
            plans = (plan for solver in self.solvers for plan in solver(problem, self))
            cheapest = nsmallest(PLANS_PER_PROBLEM, plans, key=attrgetter("estimated_cycles"))
            self._memo[problem] = cheapest
        return self._memo[problem]

    def assemble_segment(
        self, options: Iterable[Iterable[PhaseOption]], blocks: tuple[int, ...], streaming: bool
    ) -> list[Plan]:
        """Return the plan of the cheapest ``options``, one per phase, that fit the SPM together.

        The list is empty if none fit. A dynamic program keeps the Pareto front of time and space.
        """
        front = [(0.0, Segment((), blocks, streaming))]
        for choices in options:
            extended = [
                (
                    cycles + option.estimated_cycles,
                    Segment((*old.phases, option.phase), blocks, streaming),
                )
                for option in choices
                for cycles, old in front
            ]
            front, limit = [], self.spm_bytes + 1
            for cycles, segment in sorted(extended, key=lambda entry: entry[0]):
                if segment.spm_bytes < limit:
                    front.append((cycles, segment))
                    limit = segment.spm_bytes
        return [Plan(cycles, (s,), " by ".join(map(str, s.phases))) for cycles, s in front[:1]]


def concatenate_plans(
    steps: Sequence[Sequence[Plan]], separator: str, title: str = ""
) -> Iterator[Plan]:
    """Yield plans that run one alternative of each of ``steps``: the first ones, the second..."""
    if not all(steps):
        return
    for rank in range(max(map(len, steps))):
        plans = [step[min(rank, len(step) - 1)] for step in steps]
        yield Plan(
            sum(plan.estimated_cycles for plan in plans),
            tuple(segment for plan in plans for segment in plan.segments),
            title + separator.join(plan.description for plan in plans),
        )
