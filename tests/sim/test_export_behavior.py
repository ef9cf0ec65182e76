"""Exported Verilog does what the Amaranth source does."""

import operator
from itertools import product

import pytest
from amaranth import Cat, EnableInserter, Fragment, Module, Shape
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.sim import Simulator

from godsont import ChipConfig
from godsont.hdl.lib.ram import Ram
from godsont.hdl.netlist import BlockKind, FlatTop, format_port_name
from godsont.integers import floor_log2
from godsont.sim.build.cache import compute_digest
from godsont.sim.build.design import Design
from godsont.sim.build.toolchain import find_tool
from godsont.sim.export.modules import generate_kind_source
from godsont.sim.export.verilog import export
from godsont.sim.testbench import launcher
from godsont.sim.util.processes import run_tool

pytest.importorskip("cocotb")

from godsont.tb import noc
from godsont.tb.kit import pack, unpack

TINY = ChipConfig.preset("tiny")
BINARY = ("add", "sub", "mul", "floordiv", "mod", "eq", "ne", "lt", "le", "gt", "ge", "and_")


class Operators(wiring.Component):
    """Every operator, on operands that differ in width and sign."""

    def __init__(self, config=None):
        super().__init__({"i": In(7), "o": Out(4096)})

    def elaborate(self, platform):
        a, b = self.i[:4], self.i[4:]
        results = []
        for left, right in product((a, a.as_signed()), (b, b.as_signed(), 0, 15, -3)):
            for name in BINARY:
                if name not in ("floordiv", "mod") or not isinstance(right, int) or right:
                    results.append(getattr(operator, name)(left, right))
        for left in (a, a.as_signed()):
            results += [-left, left << b, left >> b, left.bit_select(b, 2)]
        results.append(a.word_select(b, 6))
        m = Module()
        m.d.comb += self.o.eq(Cat(results))
        return m


def test_operand_extension_preserves_every_operator(tmp_path):
    (tmp_path / "block.v").write_text(
        generate_kind_source(BlockKind("operators", Operators), None).text
    )
    (tmp_path / "bench.v").write_text(
        """module bench; integer i; godsont_operators dut(.i(i[6:0]), .o());
        initial for (i = 0; i < 128; i = i + 1) #1 $display("%h", dut.o); endmodule"""
    )
    icarus = find_tool("iverilog").path
    run_tool([icarus, "-o", "bench", "block.v", "bench.v"], cwd=tmp_path)
    lines = run_tool([icarus.with_name("vvp"), "bench"], cwd=tmp_path).split()
    dut, expected = Operators(), []

    async def record_outputs(ctx):
        for value in range(128):
            ctx.set(dut.i, value)
            expected.append(ctx.get(dut.o))

    simulator = Simulator(dut)
    simulator.add_testbench(record_outputs)
    simulator.run()
    assert [int(line, 16) for line in lines] == expected


class GatedRam(wiring.Component):
    """Two RAMs, one of which is under an ``EnableInserter``."""

    enable: In(1)
    row: Out(32)

    def elaborate(self, platform):
        m = Module()
        gated = Ram("a", rows=4, words=1)
        plain = Ram("b", rows=8, words=1)
        m.submodules += [EnableInserter(self.enable)(gated), plain]
        m.d.comb += self.row.eq(gated.ports[0].read_data ^ plain.ports[0].read_data)
        return m


def test_a_ram_under_a_clock_enable_stays_in_its_block():
    source = generate_kind_source(BlockKind("gated", lambda config: GatedRam()), None)
    assert [size.rows for size in source.rams] == [8]
    assert "a_array" in source.text


def wrap_with_packed_ports(result, component, directory):
    """Return a design that wraps the export ``result`` in the packed ports that benches drive."""
    Fragment.get(component, None)
    ports, pins = {In: {}, Out: {}}, {"clk": "clk", "rst": "rst"}
    for path, member, _ in component.signature.flatten(component):
        name = format_port_name(path)
        ports[member.flow][name] = Shape.cast(member.shape).width
        for field in unpack(member.shape, 0):
            bits = pack(member.shape, {field: -1})
            pin = name if field == "value" else f"{name}_{field}".replace("__", "_")
            pins[pin] = f"{name}[{floor_log2(bits)} -: {bits.bit_count()}]"
    declarations = [
        f"{direction} [{width - 1}:0] {name}"
        for flow, direction in ((In, "input"), (Out, "output"))
        for name, width in ports[flow].items()
    ]
    text = f"module repacked(input clk, input rst, {', '.join(declarations)});\n"
    text += f"  {result.top.module} block (\n"
    text += ", ".join(f".{pin}({net})" for pin, net in pins.items()) + ");\nendmodule\n"
    text += "".join((directory / name).read_text() for name in result.file_list.read_text().split())
    design = Design("repacked", directory / compute_digest(text), ports[In], ports[Out])
    design.directory.mkdir()
    design.verilog.write_text(text)
    return design


@pytest.mark.parametrize(
    ("bench", "block", "options"),
    [("spm", "spm", {}), ("noc", "noc", {"payload_bits": noc.PAYLOAD_BITS})]
    + [
        pytest.param(*case, marks=pytest.mark.slow)
        for case in [("axi_dta", "dta", {"bus": "axi"})]
        + [(name, name, {}) for name in ("dta", "router", "hub", "sync")]
    ],
)
def test_a_bench_passes_on_the_exported_files(bench, block, options, tmp_path, monkeypatch):
    target = next(launcher.iter_targets(bench, TINY))
    result = export(block, target.config, tmp_path, **options)
    monkeypatch.setattr(
        launcher,
        "get_design",
        lambda kind, config: wrap_with_packed_ports(result, kind.create(config), tmp_path),
    )
    monkeypatch.setattr(
        launcher,
        "build_flat_design",
        lambda netlist: wrap_with_packed_ports(result, FlatTop(netlist), tmp_path),
    )
    outcome = launcher.run_bench(target, "icarus", seed=2)
    assert outcome.passed and not outcome.failures
    assert "repacked" in {path.stem for path in tmp_path.rglob("*.v")}
