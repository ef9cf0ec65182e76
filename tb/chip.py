"""Unmodified programs on the flat chip's Verilog. Cycles and bits must equal the engine's."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from cocotb.triggers import gather
from numpy.typing import NDArray

from godsont.hdl.chip import build_chip_netlist
from godsont.hdl.config import ChipConfig
from godsont.hdl.lib.ram import ARRAY_SUFFIX
from godsont.sim.api.schemes import plan_transform
from godsont.sim.chip import Chip
from godsont.sim.runtime.host_memory import HostMemory
from godsont.sim.util.accuracy import check_relative_error
from godsont.sw.driver.core import Core, Program
from godsont.tb.kit import Bench, Subject, scenario
from godsont.tb.kit.bus import BusPort
from godsont.tb.kit.state import RamImage, get_handle


class Workload(NamedTuple):
    """A loaded program. ``check`` verifies the ``words`` words that it writes at ``output``."""

    program: Program
    cores: int
    output: int
    words: int
    check: Callable[[NDArray[np.uint32]], object]


def _load_fft(size: int, scheme: str | None, memory: HostMemory, seed: int) -> Workload:
    """Load a ``size``-point FFT of a random signal into ``memory``."""
    signal = np.random.default_rng(abs(seed)).normal(size=2 * size).astype(np.float32)
    samples, config = signal.view(np.complex64), memory.config
    job = plan_transform(config, size, cores=config.cores, scheme=scheme).load(memory, samples)
    spectrum = np.fft.fft(samples.astype(np.complex128))

    def check(words: NDArray[np.uint32]) -> None:
        """Raise ``WrongResultError`` unless ``words`` match NumPy's spectrum."""
        check_relative_error(words.view(np.complex64), spectrum)

    return Workload(job.program, job.cores, job.output, 2 * size, check)


def _load_exchange(memory: HostMemory, seed: int) -> Workload:
    """Load a program in which all cores copy to and from a partner, then sum under a lock."""
    config, words = memory.config, 64
    size, total = 4 * words, memory.alloc(4)
    rows = np.random.default_rng(abs(seed)).integers(1 << 20, size=(config.cores, words))
    memory.write(total, np.zeros(1, np.uint32))
    for core, row in enumerate(rows if config.spm_bytes else ()):
        memory.write(memory.spm_base(core), row.astype(np.uint32))

    async def program(core: Core) -> None:
        """Copy a row from and to the partner core, then add a row's last word to ``total``."""
        word = int(rows[core.id, -1])
        if config.spm_bytes:
            local, partner = core.spm_base, core.spm_of(core.cores - 1 - core.id)
            await core.copy(dst=local + size, src=partner, nbytes=size)
            await core.copy(dst=partner + 2 * size, src=local + size, nbytes=size)
            await core.barrier()
            word = await core.read(local + 3 * size - 4)
        async with core.lock():
            await core.write(total, await core.read(total) + word)

    def check(result: NDArray[np.uint32]) -> None:
        """Assert that ``result`` is the sum of the last word of each core's row."""
        assert result[0] == rows[:, -1].sum(), f"the sum is {result[0]}, not {rows[:, -1].sum()}"

    return Workload(program, config.cores, total, 1, check)


WORKLOADS: dict[str, Callable[[HostMemory, int], Workload]] = {
    "fft": partial(_load_fft, 1024, None),
    "cached_fft": partial(_load_fft, 64, "traditional"),
    "exchange": _load_exchange,
}


def run_on_engine(config: ChipConfig, seed: int) -> dict[str, tuple[int, int, NDArray[np.uint32]]]:
    """Run each workload on the engine, and return its seed, cycles and output words by name."""
    results = {}
    for name, load in WORKLOADS.items():
        chip = Chip(config)
        loaded = load(chip, seed)
        cycles = chip.run(loaded.program, loaded.cores).cycles
        results[name] = seed, cycles, chip.read(loaded.output, np.uint32, loaded.words)
    return results


SUBJECT = Subject(build_chip_netlist, expose_state=False, reference=run_on_engine)


class SimulatorMemory(HostMemory):
    """Host memory on NumPy images of the simulator's RAMs, copied by ``store`` and ``fetch``."""

    def __init__(self, bench: Bench) -> None:
        super().__init__(bench.config, self._get_ram_bytes)
        self._dut, self._fetched = bench.dut, False
        self._images: dict[tuple[str, ...], RamImage] = {}
        self._stored: dict[tuple[str, ...], NDArray[np.uint8]] = {}

    def store(self) -> None:
        """Copy the images into the simulator, after the reset.

        Later calls copy only changed rows.
        """
        if not self._stored:
            self.prepare_run()
        for path, image in self._images.items():
            stored_rows = self._stored.get(path)
            image.store(
                None if stored_rows is None else np.flatnonzero((image.rows != stored_rows).any(1))
            )
            self._stored[path] = image.rows.copy()

    def fetch(self) -> None:
        """Copy the RAMs from the simulator.

        An image that is created later is fetched on creation.
        """
        self._fetched = True
        for image in self._images.values():
            image.fetch()

    def load_code(self, core: int, bundle: int, words: NDArray[np.uint32]) -> None:
        """Write ``words`` at ``bundle`` of the core's instruction memory in the simulator."""
        super().load_code(core, bundle, words)
        self.store()

    def _get_ram_bytes(self, block: str, path: str, name: str) -> NDArray[np.uint8]:
        """Return the bytes of the image of the RAM ``name`` at ``path`` in ``block``."""
        key = block, *path.split("."), name + ARRAY_SUFFIX
        if key not in self._images:
            self._images[key] = RamImage(get_handle(self._dut, key))
            if self._fetched:
                self._images[key].fetch()
        return self._images[key].bytes


@scenario(workload=list(WORKLOADS))
async def cycles_and_bits_match_the_engine(bench: Bench, workload: str) -> None:
    seed, expected_cycles, expected_words = bench.reference[workload]
    memory = SimulatorMemory(bench)
    loaded = WORKLOADS[workload](memory, seed)
    cores = []
    for index in range(loaded.cores):
        bus = BusPort(
            bench, f"bus{index}_request", f"bus{index}_reply", timeout_cycles=expected_cycles
        )
        cores.append(Core(bench.config, index, loaded.cores, bus, partial(memory.load_code, index)))
    await bench.reset()
    memory.store()
    await gather(*(core.execute(loaded.program) for core in cores))
    assert bench.cycle == expected_cycles, (
        f"took {bench.cycle} cycles, and the engine {expected_cycles}"
    )
    memory.fetch()
    output = memory.read(loaded.output, np.uint32, loaded.words)
    loaded.check(output)
    assert np.array_equal(output, expected_words), "the bits differ from the engine's"
