# amaranth: UnusedElaboratable=no
"""Every register of every block appears in waveforms by name, and every enum with its labels."""

import pytest
from amaranth import Module, Signal, Value
from amaranth.hdl import Fragment, _ir, _nir
from amaranth.lib import enum, wiring
from amaranth.lib.wiring import Out

from godsont import ChipConfig
from godsont.hdl.axi.dta import AXI_DTA
from godsont.hdl.chip import build_chip_netlist
from godsont.hdl.noc.standalone import build_noc_netlist
from godsont.hdl.stream.config import StreamConfig
from godsont.hdl.stream.processor import build_stream_netlist
from godsont.sim.waves.enums import find_enum

SMALL_MEMORIES = {"dram_bytes": 4 << 20, "dram_channels": 8, "l2_bytes": 16384, "l2_ways": 4}
BASE = ChipConfig.preset("tiny").changed(SMALL_MEMORIES)
NETWORK_VARIANTS = [
    {"topology": topology, **link}
    for topology in ChipConfig.__dataclass_fields__["topology"].metadata["allowed"]
    for link in ({}, {"link_channels": 48, "link_flight": 3, "router_latency": 3})
]


def list_blocks():
    """Return a (kind, config) parameter for every block kind, in each of its variants."""
    stream = StreamConfig(dram_bytes=4 << 20)
    alternative = BASE.changed({"dram_standard": "ddr4-3200", "l2_latency": 6, "dcache_ways": 1})
    blocks = [("tiny", kind, BASE) for kind in (*build_chip_netlist(BASE).kinds, AXI_DTA)]
    blocks += [("stream", kind, stream) for kind in build_stream_netlist(stream).kinds]
    for kind in build_chip_netlist(alternative).kinds:
        if kind.name in ("dram", "bank", "dcache"):
            blocks.append(("alternative", kind, alternative))
    for index, values in enumerate(NETWORK_VARIANTS):
        config = BASE.changed(values)
        blocks += [(f"network{index}", kind, config) for kind in build_noc_netlist(config).kinds]
    return [pytest.param((kind, config), id=f"{tag}-{kind.name}") for tag, kind, config in blocks]


def build_netlist(component, name):
    """Return Amaranth's cell-level netlist of ``component``, as the module ``name``."""
    ports = [Value.cast(value) for _, _, value in component.signature.flatten(component)]
    return _ir.build_netlist(Fragment.get(component, None), ports=ports, name=name)


def find_unnamed_registers(netlist):
    """Return the source location of each flip-flop that no waveform signal shows.

    Amaranth puts a ``$`` in the name of a signal that has no name or the name of another.
    """
    named_nets = {
        (index, net)
        for index, module in enumerate(netlist.modules)
        for signal, name in module.signal_names.items()
        if "$" not in name
        for net in netlist.signals[signal]
    }
    return [
        cell.src_loc
        for index, cell in enumerate(netlist.cells)
        if isinstance(cell, _nir.FlipFlop)
        and any((cell.module_idx, net) not in named_nets for net in cell.output_nets(index))
    ]


def find_unlabelled_enums(netlist):
    """Return the name of each enum signal or field for which a view has no labels or wrong ones."""
    unlabelled = []
    for module in netlist.modules:
        for signal, signal_name in module.signal_names.items():
            for path, field in netlist.signal_fields[signal].items():
                name = ".".join([signal_name, *map(str, path)])
                if not field.enum_variants or "$" in name:
                    continue
                match = find_enum(module.name[-1], name, len(field.value))
                if {member.value: member.name for member in match or ()} != field.enum_variants:
                    unlabelled.append(f"{'.'.join(module.name)}.{name}")
    return unlabelled


@pytest.fixture(scope="module", params=list_blocks())
def netlist(request):
    kind, config = request.param
    return build_netlist(kind.create(config), f"godsont_{kind.name}")


def test_every_register_has_a_unique_name(netlist):
    assert find_unnamed_registers(netlist) == []


def test_every_signal_has_a_name(netlist):
    assert [signal.src_loc for signal in netlist.signals if signal.name.startswith("$")] == []


def test_every_enum_signal_gets_its_labels(netlist):
    assert find_unlabelled_enums(netlist) == []


def test_checks_detect_unnamed_duplicate_and_unlabelled_signals():
    class Colour(enum.Enum, shape=1):
        RED = 0
        GREEN = 1

    class Faulty(wiring.Component):
        o: Out(1)

        def elaborate(self, platform):
            m = Module()
            colour = Signal(Colour)
            registers = [Signal(name="copy"), Signal(name="copy"), Signal(name="$signal")]
            m.d.sync += [register.eq(~register) for register in registers]
            m.d.comb += [colour.eq(sum(registers)), self.o.eq(colour == Colour.GREEN)]
            return m

    netlist = build_netlist(Faulty(), "faulty")
    assert len(find_unnamed_registers(netlist)) == 2
    assert find_unlabelled_enums(netlist) == ["faulty.colour"]
