"""Each kind of block, generated, against its Verilated Verilog on random inputs."""

import random

import numpy as np
import pytest
from amaranth import Shape
from amaranth.lib import wiring

from godsont import ChipConfig
from godsont.hdl.chip import build_chip_netlist
from godsont.hdl.netlist import BlockKind, Netlist, Port, format_port_name
from godsont.hdl.noc.serial_link import SerialLink
from godsont.hdl.stream.config import StreamConfig
from godsont.hdl.stream.processor import build_stream_netlist
from godsont.sim.engine.engine import Engine
from godsont.sim.engine.generated import GeneratedGroup
from godsont.sim.engine.probes import LinkMonitor
from godsont.sim.noc.terminal import Terminal

TINY = ChipConfig.preset("tiny")
CYCLE_COUNT, CYCLES_PER_RESET = 600, 100
INSTANCE_COUNT = 3
FIXED_LATENCY_INPUTS = ("spm_data_valid",)  # Their receivers do not wait for `valid`.


def list_blocks():
    for netlist in (build_chip_netlist(TINY), build_stream_netlist(StreamConfig())):
        marks = () if netlist.config is TINY else pytest.mark.slow
        prefix = "chip" if netlist.config is TINY else "stream"
        for kind in netlist.kinds:
            yield pytest.param(kind, netlist.config, id=f"{prefix}-{kind.name}", marks=marks)
    yield pytest.param(BlockKind("terminal", Terminal), TINY, id="terminal")
    yield pytest.param(BlockKind("link", SerialLink), TINY.changed({"link_flight": 3}), id="link")


def draw_payload(rng, width):
    """Return random words, many of them small or sparse, as valid opcodes and addresses are."""
    payload = 0
    for start in range(0, width, 32):
        sparse = rng.getrandbits(32) & rng.getrandbits(32) & rng.getrandbits(32)
        region = rng.getrandbits(4) << 28 | rng.getrandbits(5) << 2
        payload |= rng.choice((0, rng.getrandbits(4), sparse, region, rng.getrandbits(32))) << start
    return payload % (1 << width)


def record_outputs(kind, config, backend):
    """Return every plain output after each cycle, and all that the links sent."""
    component, rng = kind.create(config), random.Random(0)
    ports = list(component.signature.flatten(component))
    widths = {format_port_name(path): Shape.cast(member.shape).width for path, member, _ in ports}
    netlist = Netlist(config)
    for index in range(INSTANCE_COUNT):
        netlist.add(f"block{index}", kind, 0)
    engine = Engine(netlist, backend=backend)
    group = engine.instances["block0"].group
    assert isinstance(group, GeneratedGroup) == (backend == "generated")
    strobes = [*group.layout.inputs, *group.layout.outputs]
    links = {*strobes, *(strobe.replace("_valid", "_payload") for strobe in strobes), "now"}
    plain = {wiring.In: [], wiring.Out: []}
    for path, member, _ in ports:
        if format_port_name(path) not in links:
            plain[member.flow].append(format_port_name(path))
    monitors = [
        LinkMonitor(engine, Port(block, strobe.rpartition("_")[0]))
        for block in netlist.blocks
        for strobe in group.layout.outputs
    ]
    values, traffic = [], []
    for cycle in range(CYCLE_COUNT):
        if cycle % CYCLES_PER_RESET == 0:
            for block in netlist.blocks:
                for port in plain[wiring.In]:
                    engine.poke(block, port, rng.getrandbits(min(widths[port], 3)))
            engine.reset()
            probability = rng.choice((0.03, 0.1, 0.4))
        for block in netlist.blocks:
            for strobe in group.layout.inputs:
                if rng.random() < probability or strobe in FIXED_LATENCY_INPUTS:
                    width = widths[strobe.replace("_valid", "_payload")]
                    engine.inject(block, strobe, draw_payload(rng, width))
            engine.scheduler.engine_wake(engine.handle, engine.instances[block].number)
        engine.advance(engine.now + 1)
        values.append([engine.peek(b, port) for b in netlist.blocks for port in plain[wiring.Out]])
        traffic.append([[row.tobytes() for row in monitor.drain()[1]] for monitor in monitors])
    return values, traffic


@pytest.mark.filterwarnings("ignore:.*created but never used")
@pytest.mark.parametrize(("kind", "config"), list(list_blocks()))
def test_generated_block_matches_its_verilog_in_every_cycle(kind, config):
    expected = record_outputs(kind, config, "verilator")
    actual = record_outputs(kind, config, "generated")
    for cycle in range(CYCLE_COUNT):
        for actual_part, expected_part in zip(actual, expected, strict=True):
            assert actual_part[cycle] == expected_part[cycle], f"cycle {cycle}"
    assert np.count_nonzero([any(sent) for sent in expected[1]]) > 10
