"""The emitted Verilog has the same initial state in every simulator."""

import pytest
from amaranth import Fragment, Module, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from godsont import ChipConfig
from godsont.hdl.chip import build_chip_netlist
from godsont.hdl.lib.ram import Ram
from godsont.hdl.netlist import FlatTop
from godsont.sim.build import emit
from godsont.sim.build.design import describe_design, get_design
from godsont.sim.build.toolchain import find_tool
from godsont.sim.export.flat import build_flat_design
from godsont.sim.util.processes import run_tool

STANDARDS = ("-g2005", "-g2012")


class UnknownAtStart(wiring.Component):
    """One of each construct whose Verilog from Yosys would be X at the start."""

    never: In(1)
    fields: Out(data.StructLayout({"a": 4, "b": 4, "c": 4}))
    overridden: Out(4)
    empty_is_zero: Out(1)
    row: Out(32)

    def elaborate(self, platform):
        m = Module()
        m.d.comb += [self.fields.a.eq(5), self.fields.c.eq(7)]
        with m.If(self.never):
            m.d.comb += [self.fields.b.eq(3), self.overridden.eq(1)]
        m.d.comb += self.overridden.eq(9)
        m.d.comb += self.empty_is_zero.eq(Signal(0, name="empty") == 0)
        m.submodules.ram = ram = Ram("test", rows=4, words=1)
        m.d.comb += [ram.ports[0].read.eq(self.never), self.row.eq(ram.ports[0].read_data)]
        return m


def simulate_outputs_after_reset(design, verilog, standard, directory):
    """Reset ``design`` on Icarus with all inputs 0, and return each output's bits."""
    declarations = [f"reg [{width - 1}:0] {name} = 0;" for name, width in design.inputs.items()]
    ports = ", ".join(f".{name}({name})" for name in ("clk", "rst", *design.inputs))
    displays = [f'$display("{name} %b", dut.{name});' for name in design.outputs]
    (directory / "bench.v").write_text(
        f"""module bench; reg clk = 0, rst = 1; {" ".join(declarations)}
        {design.module} dut({ports});
        initial begin
          repeat (4) #1 clk = !clk;
          rst = 0;
          repeat (4) #1 clk = !clk;
          {" ".join(displays)}
        end
        endmodule"""
    )
    icarus = find_tool("iverilog").path
    run_tool([icarus, standard, "-o", "bench", verilog, "bench.v"], cwd=directory)
    lines = run_tool([icarus.with_name("vvp"), "bench"], cwd=directory).splitlines()
    return dict(line.split() for line in lines)


@pytest.mark.parametrize("standard", STANDARDS)
def test_logic_with_constant_inputs_is_not_unknown_after_reset(standard, tmp_path):
    component, path = UnknownAtStart(), tmp_path / "awkward.v"
    rtlil = emit.to_rtlil(component, "awkward")
    emit.write_verilog(rtlil, path)
    outputs = simulate_outputs_after_reset(
        describe_design(component, "awkward", rtlil), path, standard, tmp_path
    )
    values = {name: int(bits, 2) for name, bits in outputs.items()}
    assert values == {"fields": 0x705, "overridden": 9, "empty_is_zero": 1, "row": 0}
    assert "[-1:0]" not in path.read_text()
    lint = [
        find_tool("verilator").path,
        "--lint-only",
        "-Wno-lint",
        "-Wno-fatal",
        "-Wwarn-ALWNEVER",
    ]
    assert "ALWNEVER" not in run_tool([*lint, path])


@pytest.mark.parametrize("standard", STANDARDS)
@pytest.mark.parametrize("settings", [{}, {"dcache_ways": 1}])
def test_no_block_has_an_unknown_output_after_reset(standard, settings, tmp_path):
    config = ChipConfig.preset("tiny").changed(settings)
    for kind in build_chip_netlist(config).kinds:
        design = get_design(kind, config)
        outputs = simulate_outputs_after_reset(design, design.verilog, standard, tmp_path)
        assert outputs.keys() == design.outputs.keys()
        assert [name for name, bits in outputs.items() if set(bits) - {"0", "1"}] == [], kind.name
        assert "[-1:0]" not in design.verilog.read_text()


def test_the_flat_chip_has_the_ports_of_the_amaranth_top(tmp_path):
    netlist = build_chip_netlist(ChipConfig.preset("tiny"))
    design = build_flat_design(netlist)
    top = FlatTop(netlist)
    Fragment.get(top, None)
    expected = describe_design(top, design.module, "")
    assert (design.inputs, design.outputs) == (expected.inputs, expected.outputs)
    outputs = simulate_outputs_after_reset(design, design.verilog, "-g2012", tmp_path)
    assert {bit for bits in outputs.values() for bit in bits} == {"0"}
