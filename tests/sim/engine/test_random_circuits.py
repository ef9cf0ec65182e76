"""Generated models against Amaranth's simulator, on random circuits and random inputs."""

import random
from dataclasses import dataclass

import pytest
from amaranth import ClockDomain, Module
from amaranth.sim import Simulator

from godsont.hdl.netlist import BlockKind, Netlist, Port
from godsont.sim.engine.compiler import PORTABLE
from godsont.sim.engine.engine import Engine
from godsont.sim.engine.generated import GeneratedGroup
from godsont.sim.engine.probes import LinkMonitor
from tests.support.random_circuits import INPUT_COUNT, OUTPUT_COUNT, RandomBlock, draw_value

CYCLE_COUNT, RESET_CYCLE = 24, 16
INSTANCE_COUNT = 9  # Full vectors, and one instance that runs the scalar code.
INPUTS = [f"in{index}" for index in range(INPUT_COUNT)]
OUTPUTS = [f"out{index}" for index in range(OUTPUT_COUNT)]


@dataclass(frozen=True)
class NoOptions:
    pass


def draw_stimulus(rng, block):
    """Return, for each cycle, the plain inputs and the link's payload or None."""
    return [
        (
            {name: draw_value(rng, len(getattr(block, name))) for name in INPUTS},
            draw_value(rng, len(block.i.payload)) if rng.random() < 0.6 else None,
        )
        for _ in range(CYCLE_COUNT)
    ]


def simulate_in_amaranth(block, stimuli):
    """Return, for each stimulus, the outputs after each cycle and the payloads sent."""
    top = Module()
    top.domains.sync = domain = ClockDomain()
    top.submodules.block = block
    results = []

    async def run_stimulus(context):
        outputs, payloads = [], []
        for cycle, (inputs, payload) in enumerate(stimuli[len(results)]):
            for name, value in inputs.items():
                context.set(getattr(block, name), value)
            is_first_cycle = cycle in (0, RESET_CYCLE)
            if is_first_cycle:
                context.set(block.i.valid, 0)
                context.set(domain.rst, 1)
                await context.tick()
                await context.tick()
                context.set(domain.rst, 0)
            context.set(block.i.valid, payload is not None)
            context.set(block.i.payload, payload or 0)
            if context.get(block.o.valid) and not is_first_cycle:
                payloads.append((cycle, context.get(block.o.payload)))
            await context.tick()
            outputs.append([context.get(getattr(block, name)) for name in OUTPUTS])
        results.append((outputs, payloads))

    simulator = Simulator(top)
    simulator.add_clock(1e-9)
    simulator.add_testbench(run_stimulus)
    for _ in stimuli:
        simulator.reset()
        simulator.run()
    return results


def simulate_in_engine(kind, stimuli, target):
    netlist, names = Netlist(NoOptions()), [f"block{index}" for index in range(len(stimuli))]
    for name in names:
        netlist.add(name, kind, 0)
    engine = Engine(netlist, backend="generated", target=target)
    assert isinstance(engine.instances[names[0]].group, GeneratedGroup)
    monitors = [LinkMonitor(engine, Port(name, "o")) for name in names]
    results = [([], []) for _ in names]
    for cycle in range(CYCLE_COUNT):
        for name, stimulus in zip(names, stimuli, strict=True):
            for port, value in stimulus[cycle][0].items():
                engine.poke(name, port, value)
        if cycle in (0, RESET_CYCLE):
            engine.reset()
        for name, stimulus in zip(names, stimuli, strict=True):
            if stimulus[cycle][1] is not None:
                engine.inject(name, "i_valid", stimulus[cycle][1])
        engine.advance(engine.now + 1)
        for name, monitor, (outputs, payloads) in zip(names, monitors, results, strict=True):
            outputs.append([engine.peek(name, port) for port in OUTPUTS])
            payloads += [(cycle, int.from_bytes(row, "little")) for row in monitor.drain()[1]]
    return results


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(4, 60))]
)
def test_random_circuit_matches_amaranths_simulator(seed):
    kind, rng = BlockKind("random", RandomBlock, (("seed", seed),)), random.Random(seed)
    block = kind.create(None)
    stimuli = [draw_stimulus(rng, block) for _ in range(INSTANCE_COUNT)]
    expected = simulate_in_amaranth(block, stimuli)
    actual = simulate_in_engine(kind, stimuli, PORTABLE if seed % 4 == 3 else None)
    for instance, (actual_run, expected_run) in enumerate(zip(actual, expected, strict=True)):
        for cycle, rows in enumerate(zip(actual_run[0], expected_run[0], strict=True)):
            differing = [name for name, a, b in zip(OUTPUTS, *rows, strict=True) if a != b]
            assert not differing, f"instance {instance}, cycle {cycle}"
        assert actual_run[1] == expected_run[1], f"instance {instance}"
