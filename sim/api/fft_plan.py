"""An FFT that a user's program executes, on data that is already on the chip."""

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

from godsont.errors import UsageError
from godsont.hdl.address_map import GLOBAL_BASE, find_memory_range
from godsont.integers import validate_int_range
from godsont.sim.api.transform import describe_transform
from godsont.sim.chip import Chip
from godsont.sw.dma.flag_barrier import FlagBarrier
from godsont.sw.dma.program import BoundProgram
from godsont.sw.dma.view import POINT_BYTES
from godsont.sw.driver.core import Core
from godsont.sw.fft import DftProblem, FftProgram, Kind, Options, plan_problem
from godsont.sw.fft.fitting import measure_code_size
from godsont.sw.fft.problem import DESTINATION, SOURCE
from godsont.sw.fft.windows import Window
from godsont.sw.lang import Kernel

_BARRIERS_PER_RUN = 1 << 20
_planned_kernels: WeakKeyDictionary[Chip, set[Kernel]] = WeakKeyDictionary()


class FftPlan:
    """A planned transform, with its tables and scratch buffers in the global memory of ``chip``.

    Create it before ``chip.run``. Arrays are dense, in C order: complex64, or float32 on the real
    side of a real transform, whose complex side has ``n // 2 + 1`` points along ``axes[-1]``.

    Args:
        chip: The chip that will run the program.
        shape: The shape of the array; of the real one, if there is one.
        axes: The axes to transform.
        inverse: Compute the inverse transform.
        real: The input is real or, with ``inverse``, the output is.
        window: A window for each of ``axes``, as for ``godsont.fft``.
        cores: The number of cores, from core 0 on, or a range of core ids; by default all.
        norm: NumPy's scaling: ``"backward"``, ``"ortho"`` or ``"forward"``.
        spm_bytes: The most SPM to use, at its top; by default all.
        imem_bundles: The most instruction memory to use. By default a plan takes at most half of
            what the earlier plans of ``chip`` leave, if it can, so that several fit one program.

    Attributes:
        cores: The range of ids of the cores that must call :meth:`execute`.
        src_bytes: The size of the input array.
        dst_bytes: The size of the output array.
        spm_bytes: The SPM that :meth:`execute` uses.
        kernels: The kernels that :meth:`execute` calls.

    Raises:
        UsageError: An argument is invalid, or no plan fits the chip.
    """

    def __init__(
        self,
        chip: Chip,
        shape: int | Sequence[int],
        axes: int | Sequence[int] = (-1,),
        inverse: bool = False,
        real: bool = False,
        window: Window = None,
        cores: int | range | None = None,
        *,
        norm: str | None = None,
        spm_bytes: int | None = None,
        imem_bundles: int | None = None,
    ) -> None:
        if not isinstance(chip, Chip):
            raise UsageError(f"`chip` is {chip!r}; pass the Chip that will run the program")
        self.cores = _validate_cores(cores, chip.config.cores)
        problem = describe_transform(shape, axes, inverse, real, norm, window, packed=True)
        options = Options(len(self.cores), spm_bytes=spm_bytes, imem_bundles=imem_bundles)
        self._chip, self._plan = chip, _plan_beside_others(chip, problem, options)
        self.src_bytes, self.dst_bytes = (
            problem.source.buffer.nbytes,
            problem.destination.buffer.nbytes,
        )
        self.spm_bytes, self.kernels = self._plan.spm_bytes, self._plan.kernels
        self._flags = chip.alloc(FlagBarrier.BYTES_PER_CORE * len(self.cores))
        self._addresses = self._plan.program.allocate(chip, external=(SOURCE, DESTINATION))
        self._spill = chip.alloc(self.spm_bytes * len(self.cores), in_dram=True)
        self._bound: dict[tuple[int, int], BoundProgram] = {}
        self._barriers: WeakKeyDictionary[Core, FlagBarrier] = WeakKeyDictionary()

    def describe(self) -> str:
        """Return a one-line summary of the algorithm."""
        return self._plan.describe()

    async def execute(self, core: Core, *, dst: int, src: int) -> None:
        """Transform the array at ``src`` into the one at ``dst``.

        Every core of the plan must call this with the same addresses. It begins by waiting for the
        transfers and stores of all of them, and ``dst`` is complete when it returns on any. Buffers
        from ``core.alloc`` that reach into the plan's SPM are saved to DRAM and restored.

        Args:
            core: The calling core.
            dst: The output's address in global memory. A complex transform may have ``dst == src``.
            src: The input's address in global memory. The input is preserved.

        Raises:
            UsageError: An address is invalid, or ``core`` or the run does not match the plan.
        """
        if core.id not in self.cores or self.cores[-1] >= core.cores:
            raise UsageError(
                f"the plan is for `cores={self.cores}`, but core {core.id} executes it in a run on "
                f"{core.cores} cores; all of the plan's cores, and only they, must call execute"
            )
        program = self._bind(*self._validate_addresses(dst, src))
        barrier: Any = core.barrier
        if len(self.cores) < core.cores:
            if core not in self._barriers:
                epoch = self._chip.run_count * _BARRIERS_PER_RUN
                self._barriers[core] = FlagBarrier(core, self.cores, self._flags, epoch)
            barrier = self._barriers[core].wait
        spill = self._spill + self.spm_bytes * self.cores.index(core.id)
        spill_bytes = max(self.spm_bytes - core.spm_free, 0)
        await core.dta_wait()
        await barrier()
        with core.borrow_spm(self.spm_bytes) as spm:
            if spill_bytes:
                await core.copy(dst=spill, src=spm, nbytes=spill_bytes)
            await program.run(core, spm, barrier)
            if spill_bytes:
                await core.copy(dst=spm, src=spill, nbytes=spill_bytes)
        await barrier()

    def _bind(self, dst: int, src: int) -> BoundProgram:
        """Return the program for these addresses. All cores share it."""
        if (dst, src) not in self._bound:
            addresses = {**self._addresses, SOURCE: src, DESTINATION: dst}
            self._bound[dst, src] = BoundProgram(self._plan.program, addresses, self.cores)
        return self._bound[dst, src]

    def _validate_addresses(self, dst: int, src: int) -> tuple[int, int]:
        """Return ``dst`` and ``src`` as integers, or raise ``UsageError``."""
        dst, src = validate_int_range("dst", dst, 0), validate_int_range("src", src, 0)
        for name, address, nbytes in (("dst", dst, self.dst_bytes), ("src", src, self.src_bytes)):
            is_mapped = address + nbytes - 1 in find_memory_range(self._chip.config, address)
            if address < GLOBAL_BASE or address % POINT_BYTES or not is_mapped:
                raise UsageError(
                    f"`{name}` is {address:#x}; it must be a multiple of {POINT_BYTES}, and the "
                    f"address of {nbytes:,} bytes of global memory"
                )
        overlaps = dst < src + self.src_bytes and src < dst + self.dst_bytes
        if overlaps and not (dst == src and self._plan.problem.kind is Kind.C2C):
            raise UsageError(
                f"the arrays at `dst` ({dst:#x}) and `src` ({src:#x}) overlap; they must be "
                "disjoint or, for a complex transform, the same"
            )
        return dst, src


def _plan_beside_others(chip: Chip, problem: DftProblem, options: Options) -> FftProgram:
    """Return a plan for ``problem`` that leaves instruction memory for other kernels."""
    config, kernels = chip.config, _planned_kernels.setdefault(chip, set())
    budget = options.imem_bundles
    if budget is None:
        free_bundles = config.imem_bundles - int(measure_code_size(kernels, config))
        budget = max(free_bundles // 2, config.imem_bundles // 8)
    while True:
        try:
            plan = plan_problem(config, problem, options._replace(imem_bundles=budget))
        except UsageError:
            if options.imem_bundles is not None or budget == config.imem_bundles:
                raise
            budget = min(2 * budget, config.imem_bundles)
        else:
            kernels.update(plan.kernels)
            return plan


def _validate_cores(cores: int | range | None, core_count: int) -> range:
    """Return ``cores`` as an ascending range of core ids, or raise ``UsageError``."""
    if not isinstance(cores, range):
        return range(
            core_count if cores is None else validate_int_range("cores", cores, 1, core_count)
        )
    if not cores or cores.step < 0 or cores[0] < 0 or cores[-1] >= core_count:
        raise UsageError(
            f"`cores` is {cores}; it must be a non-empty, ascending part of range({core_count})"
        )
    return cores
