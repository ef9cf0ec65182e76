"""The compiler's driver: from IR to the fastest assembly that fits a :class:`Machine`."""

from functools import cache
from typing import NamedTuple

from godsont.errors import KernelError
from godsont.sw.lang.assembly import Assembly, assemble
from godsont.sw.lang.builder import UnrollLimitError
from godsont.sw.lang.dependences import compute_resource_bounds
from godsont.sw.lang.gc_pause import suspend_gc
from godsont.sw.lang.ir import Program
from godsont.sw.lang.layout import schedule_blocks
from godsont.sw.lang.lowering import Code, LoweredLoop, LoweredProgram, lower
from godsont.sw.lang.machine import Instruction, Machine
from godsont.sw.lang.optimizer import optimize

_IN_ORDER_MARGIN = 1 << 16
"""A margin above any register file's size, so that no instruction lengthens a live range."""
_CODE_SIZE_HINT = "turn Python loops into loop()"


class _OptimizationLevel(NamedTuple):
    """The options of one attempt to fit a program into a machine."""

    minimize_registers: bool
    pipeline: bool
    margin: int


_OPTIMIZATION_LEVELS = (
    _OptimizationLevel(minimize_registers=False, pipeline=True, margin=0),
    _OptimizationLevel(minimize_registers=False, pipeline=True, margin=3),
    _OptimizationLevel(minimize_registers=False, pipeline=False, margin=0),
    _OptimizationLevel(minimize_registers=True, pipeline=False, margin=0),
    _OptimizationLevel(minimize_registers=True, pipeline=False, margin=_IN_ORDER_MARGIN),
)
"""From the fastest code to the code that needs the fewest registers and bundles."""


@suspend_gc()
def compile_program(program: Program, machine: Machine) -> Assembly:
    """Return the fastest code for ``program`` that fits ``machine``.

    Raises:
        KernelError: The machine lacks an operation, or even the smallest code does not fit. The
            message gives the excess in registers or bundles.
    """
    min_sizes = []

    @cache
    def lower_if_small(minimize_registers: bool) -> LoweredProgram | None:
        """Return the lowered code, or None if it is too long to be worth scheduling."""
        try:
            optimized = optimize(program, minimize_registers=minimize_registers)
        except UnrollLimitError as error:
            if minimize_registers:
                raise KernelError(f"kernel {program.name}: {error}") from None
            return None
        lowered = lower(optimized, machine, minimize_registers=minimize_registers)
        min_sizes.append(_count_min_bundles(lowered.code, machine))
        return lowered if min_sizes[-1] <= machine.bundles else None

    capacities = {f"{file.name} registers": file.size for file in machine.files.values()}
    capacities["bundles"] = machine.bundles
    overflows: list[dict[str, int]] = []
    for minimize_registers, pipeline, margin in _OPTIMIZATION_LEVELS:
        lowered = lower_if_small(minimize_registers)
        if lowered is None:
            continue
        if margin and overflows[-1].keys() == {"bundles"}:
            continue  # A margin saves registers, and only lengthens the code.
        blocks = schedule_blocks(lowered, machine, pipeline=pipeline, margin=margin)
        assembly = assemble(program.name, lowered, blocks, machine)
        usage = {f"{file} registers": count for file, count in assembly.registers.items()}
        usage["bundles"] = len(assembly.bundles)
        excess = {name: n - capacities[name] for name, n in usage.items() if n > capacities[name]}
        if not excess:
            return assembly
        overflows.append(excess)

    if overflows:
        excess = min(overflows, key=lambda excess: (len(excess), sum(excess.values())))
    else:
        excess = {"bundles": min(min_sizes) - machine.bundles}
    requirements = " and ".join(
        f"{capacities[name] + n} {name}, {n} more than the {capacities[name]} of {machine.name}"
        for name, n in excess.items()
    )
    verb = "needs" if overflows else "needs at least"
    hint = _CODE_SIZE_HINT if "bundles" in excess else "keep fewer values live at once"
    raise KernelError(f"kernel {program.name} {verb} {requirements}; {hint}, or split the kernel")


def _count_min_bundles(code: Code, machine: Machine) -> int:
    """Return a lower bound on the bundles of ``code``, from its resource usage alone."""
    names = [item.name for item in code if isinstance(item, Instruction)]
    loops = [item for item in code if isinstance(item, LoweredLoop)]
    straight_line = max(compute_resource_bounds(names, machine).values())
    return straight_line + sum(_count_min_bundles(loop.body, machine) for loop in loops)
