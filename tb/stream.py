"""Stream programs on the whole processor's Verilog. Cycles and bits must equal the engine's."""

import numpy as np

from godsont.hdl.stream.config import StreamConfig
from godsont.hdl.stream.processor import build_stream_netlist
from godsont.sim.export.blocks.stream import derive_stream_config
from godsont.sim.stream import StreamProcessor
from godsont.sw.stream import Organisation, StreamProgram, examples, fft, map_kernel
from godsont.tb.kit import Bench, Subject, scenario
from godsont.tb.kit.bus import BusPort
from godsont.tb.stream_controller import replay_accesses


def _add_records(program: StreamProgram, rng: np.random.Generator) -> None:
    """Add the paper's example 1 on 16 random records, in the organisation 6/2."""
    first, second = rng.integers(1 << 30, size=(2, 16 * 13), dtype=np.uint32).view(examples.COM)
    split = Organisation.from_stream_counts(examples.combine, 6, 2)._replace(pipeline=False)
    map_kernel(program, examples.combine, first, second, organisation=split, on_host=True)


def _add_fft(program: StreamProgram, rng: np.random.Generator) -> None:
    """Add a round trip of random samples through DRAM, and then their FFT."""
    samples = rng.normal(size=2 * fft.MIN_SIZE).astype(np.float32).view(np.complex64)
    stream, in_dram = program.stream(samples.dtype, len(samples)), program.region(samples)
    program.load(stream, program.region(samples, on_host=True))
    program.store(stream, in_dram)
    returned = program.stream(samples.dtype, len(samples))
    program.load(returned, in_dram)
    program.store(returned, program.region(samples, on_host=True))
    fft.add_radix2_fft(program, samples, Organisation((1, 1, 1, 1), pipeline=False))


WORKLOADS = {"records": _add_records, "fft": _add_fft}


def _build_program(config: StreamConfig, workload: str, seed: int) -> StreamProgram:
    """Return the program of ``workload`` with data from ``seed``."""
    program = StreamProgram(config)
    WORKLOADS[workload](program, np.random.default_rng(abs(seed)))
    return program


def run_on_engine(config: StreamConfig, seed: int) -> dict[str, tuple[int, int, list[int]]]:
    """Run each workload on the engine, and return its seed, cycles and received words by name."""
    results = {}
    for workload in WORKLOADS:
        report = StreamProcessor(config).run(_build_program(config, workload, seed))
        parts = (step.received for step in report.program.steps if step.received)
        words = [report.words[region][rows, columns].ravel() for region, rows, columns in parts]
        results[workload] = seed, report.cycles, np.concatenate(words).tolist()
    return results


SUBJECT = Subject(
    build_stream_netlist,
    configure=lambda chip: derive_stream_config(chip).changed(
        {"host_startup_cycles": 5, "host_cycles_per_word": 3, "dram_bytes": 4 << 20}
    ),
    expose_state=False,
    reference=run_on_engine,
)


@scenario(workload=list(WORKLOADS))
async def cycles_and_bits_match_the_engine(bench: Bench, workload: str) -> None:
    seed, cycles, words = bench.reference[workload]
    bus = BusPort(bench, "host_request", "host_reply", timeout_cycles=cycles)
    await bench.reset()
    assert await replay_accesses(bus, _build_program(bench.config, workload, seed)) == [*words, 0]
    assert bench.cycle == cycles, f"took {bench.cycle} cycles, and the engine {cycles}"
