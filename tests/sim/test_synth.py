"""Synthesis: its figures on circuits with known results, and its checks."""

import json

import pytest

from godsont import ChipConfig
from godsont.errors import WrongResultError
from godsont.hdl.chip import build_chip_netlist
from godsont.hdl.config import MIB
from godsont.sim.cli import main
from godsont.sim.export.catalog import list_block_names
from godsont.sim.export.synth import synthesize
from godsont.sim.export.yosys import Liberty, map_to_gates

TINY = ChipConfig.preset("tiny")
AREAS = {"INV": 1.5, "BUF": 2, "NAND2": 2.25, "NOR2": 2.5, "DFF": 11}
FUNCTIONS = {"INV": "!A", "BUF": "A", "NAND2": "!(A&B)", "NOR2": "!(A|B)"}
SMALL = "module top(input clk, input [7:0] a, b, output reg [7:0] q);{}endmodule"


def generate_liberty(areas):
    """Return a Liberty library with the cells and areas in ``areas``."""
    cells = []
    for name, area in areas.items():
        inputs = {"DFF": "CD", "NAND2": "AB", "NOR2": "AB"}.get(name, "A")
        pins = "".join(f"pin({pin}) {{ direction: input; }}\n" for pin in inputs)
        state = 'ff(IQ, IQN) { clocked_on: "C"; next_state: "D"; }\n' if name == "DFF" else ""
        output = f'pin(Y) {{ direction: output; function: "{FUNCTIONS.get(name, "IQ")}"; }}\n'
        cells.append(f"cell({name}) {{\narea: {area};\n{state}{pins}{output}}}\n")
    return f"library(test) {{\n{''.join(cells)}}}\n"


@pytest.fixture
def liberty(tmp_path):
    """The path of a Liberty file with ``AREAS``, whose name needs quoting in a script."""
    path = tmp_path / "my cells; v2.lib"
    path.write_text(generate_liberty(AREAS))
    return path


def test_registered_nand_maps_to_eight_gates_and_flip_flops(liberty):
    verilog = SMALL.format("always @(posedge clk) q <= ~(a & b);")
    generic = map_to_gates("top", verilog)
    assert generic.cells == {"$_NAND_": 8, "$_DFF_P_": 8}
    assert (generic.area, generic.flip_flops, generic.depth) == (8 * (1 + 4), 8, 1)
    mapped = map_to_gates("top", verilog, liberty=Liberty.load(liberty))
    assert mapped.cells == {"NAND2": 8, "DFF": 8}
    assert (mapped.area, mapped.flip_flops, mapped.depth) == (8 * (2.25 + 11), 8, 1)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("always @* if (a[0]) q = b;", "a latch on q"),
        ("wire [7:0] x = a + q; always @* q = x ^ b;", "combinational loop"),
        ("reg [7:0] m [0:1]; always @(posedge clk) m[b[0]] <= a; always @* q = m[q[0]];", "loop"),
    ],
)
def test_a_latch_or_a_loop_fails(body, message):
    with pytest.raises(WrongResultError, match=message):
        map_to_gates("top", SMALL.format(body))


def test_carry_chain_within_one_vector_is_not_reported_as_a_loop():
    assert map_to_gates("top", SMALL.format("always @* q = a ^ {q[6:0], 1'b0};")).depth >= 3


def test_a_loop_in_a_users_router_fails_the_command(tmp_path, capsys):
    (tmp_path / "custom.py").write_text(
        "from amaranth import Signal\n"
        "from godsont.hdl.noc.router import Router\n"
        "class Looped(Router):\n"
        "    def arbitrate(self, m, requests):\n"
        "        grant = Signal(len(requests))\n"
        "        m.d.comb += grant.eq(requests & ~grant)\n"
        "        return grant\n"
    )
    assert main(["synth", "router", "--set", f"router={tmp_path}/custom.py:Looped"]) == 1
    assert "combinational loop" in capsys.readouterr().err


def test_rams_are_excluded_from_area(liberty, capsys):
    assert main(["synth", "spm", "--json", "--liberty", str(liberty)]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert figures["memory_bits"] == 24 * 1024 * 8
    assert figures["flip_flops"] == figures["cells_by_type"]["DFF"] < 10
    assert figures["area"] == sum(AREAS[cell] * n for cell, n in figures["cells_by_type"].items())
    assert liberty.name in figures["area_unit"]

    liberty.write_text(generate_liberty({cell: 2 * area for cell, area in AREAS.items()}))
    assert synthesize("spm", ChipConfig(), liberty).area == 2 * figures["area"]


def test_a_network_is_the_sum_of_its_parts_and_grows_with_its_buffers(capsys):
    small = synthesize("noc", TINY, payload_bits=4)
    assert synthesize("noc", ChipConfig(), payload_bits=4).parts["noc_router"].instances == 64
    assert small.area == 4 * sum(part.gates.area for part in small.parts.values())
    assert [(m.rows, m.bits) for m in small.parts["noc_router"].gates.memories] == [(4, 21)] * 6
    deep = synthesize("noc", TINY.changed({"buffer_depth": 8}), payload_bits=4)
    assert deep.area > 1.3 * small.area
    assert main(["synth", "noc", "--chip", "tiny", "--payload-bits", "4"]) == 0
    assert f"{small.area:,.0f} NAND2 equivalents" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "cannot read"),
        ("module top; endmodule", "not a Liberty file"),
        ("library(test) { cell(", "cannot map"),
        (generate_liberty({"INV": 1, "BUF": 1, "NAND2": 1}), "cannot map"),
        (generate_liberty({"DFF": 1}), "cannot map"),
    ],
    ids=["missing", "verilog", "truncated", "no flip-flop", "no gates"],
)
def test_a_bad_liberty_file_gets_one_message(text, message, tmp_path, capsys):
    if text:
        (tmp_path / "cells.lib").write_text(text)
    assert main(["synth", "spm", "--liberty", str(tmp_path / "cells.lib")]) == 2
    error = capsys.readouterr().err
    assert message in error and error.count("\n") == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("block", "options"),
    [(name, {}) for name in list_block_names(TINY)] + [("dta", {"bus": "axi"})],
)
def test_no_block_has_a_latch_or_a_loop(block, options):
    result = synthesize(block, ChipConfig(), **options)
    assert result.area > 0 and result.figures()["logic_depth"] > 0
    if block == "chip":
        instances = sum(part.instances for part in result.parts.values())
        assert instances == len(build_chip_netlist(ChipConfig()).blocks)
        assert 2 * MIB < result.memory_bits // 8 < 8 * MIB  # L2 and the tiles, without DRAM.
