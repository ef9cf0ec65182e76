"""The ``verilog`` command: its files, their lint, and how it treats existing files."""

import errno
import json
import os
import re
import resource
from contextlib import contextmanager
from itertools import count

import pytest

from godsont import ChipConfig
from godsont.errors import ToolError, UsageError
from godsont.hdl.chip import build_chip_netlist
from godsont.hdl.registers import REGISTERS
from godsont.sim.build.toolchain import find_tool
from godsont.sim.cli import main
from godsont.sim.export.catalog import list_block_names
from godsont.sim.export.output_directory import write_generated_files
from godsont.sim.export.registers import generate_manual_page
from godsont.sim.export.verilog import export
from godsont.sim.util.processes import run_tool
from tests.support.configs import generate_config
from tests.support.paths import ROOT

TINY = ChipConfig.preset("tiny")
IN_CHIP = [kind.name for kind in build_chip_netlist(TINY).kinds]


def run_lint(result):
    """Lint the export ``result`` with Verilator, which raises ``ToolError`` on a warning."""
    files = ["--top-module", result.top.module, "-f", result.file_list.name]
    run_tool([find_tool("verilator").path, "--lint-only", *files], cwd=result.directory)


def read_files(directory):
    """Return the contents of the files in ``directory``, by name."""
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.mark.parametrize(
    ("block", "options"),
    # The chip's export covers the blocks in it.
    [(name, {}) for name in list_block_names(TINY) if name not in IN_CHIP]
    + [("dta", {"bus": "axi"}), ("noc", {"payload_bits": 1})],
)
def test_every_block_is_plain_verilog_that_lints_without_a_waiver(block, options, tmp_path):
    result = export(block, TINY, tmp_path / "my rtl", **options)
    run_lint(result)
    files = result.file_list.read_text().split()
    run_tool([find_tool("iverilog").path, "-g2005", "-t", "null", *files], cwd=result.directory)
    text = "".join((result.directory / name).read_text() for name in files)
    assert "lint_off" not in text and "\\" not in text
    modules = re.findall(r"^module (\S+?) ?\(", text, re.MULTILINE)
    assert result.top.module in modules
    assert all(re.fullmatch(r"godsont_\w+", name) for name in modules)


@pytest.mark.slow
@pytest.mark.parametrize(
    "config",
    [TINY.changed({"spm_bytes": 0, "dcache_ways": 1, "fp_latency": 1})]
    + [generate_config(seed) for seed in range(1, 7)],
)
def test_exported_chip_passes_lint_for_varied_configs(config, tmp_path):
    run_lint(export("chip", config, tmp_path))


@pytest.mark.slow
def test_noc_and_chip_with_serial_links_share_a_directory(tmp_path):
    config = TINY.changed({"topology": "hypercube", "link_channels": 16})
    results = [export("chip", config, tmp_path), export("noc", config, tmp_path, payload_bits=600)]
    for result in results:
        run_lint(result)


def test_each_struct_field_is_a_port(tmp_path):
    top = export("bank", TINY, tmp_path).top
    assert top.inputs["requests_payload_data"] == 128
    assert top.outputs["responses_payload_destination_node"] == 8
    assert "requests_payload" not in top.inputs


def test_full_chip_instantiates_each_kind_from_one_file(tmp_path, capsys):
    assert main(["verilog", "chip", "--out", str(tmp_path), "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert sorted(result["files"]) == sorted(read_files(tmp_path))
    assert result["rams"]["godsont_ram_1536x128_2port"] == 64  # 24 KB
    (dram,) = (name for name in result["rams"] if name.endswith("_off_chip"))
    assert result["rams"][dram] == ChipConfig().dram_channels
    top = (tmp_path / "godsont_chip.v").read_text()
    assert top.count("  godsont_core core") == 64
    assert top.count("  godsont_router ") == 128


def test_user_defined_router_is_exported(tmp_path, capsys):
    (tmp_path / "custom.py").write_text(
        "from amaranth import Signal\n"
        "from godsont.hdl.noc.router import Router\n"
        "class Fixed(Router):\n"
        "    def arbitrate(self, m, requests):\n"
        "        lowest_wins = Signal(len(requests))\n"
        "        m.d.comb += lowest_wins.eq(requests & -requests)\n"
        "        return lowest_wins\n"
        "class Broken(Router):\n"
        "    def arbitrate(self, m, requests):\n"
        "        return requests.no_such_method()\n"
    )
    command = ["--chip", "tiny", "--out", str(tmp_path), "--set"]
    for block, file in (("router", "godsont_router.v"), ("noc", "godsont_noc_router.v")):
        assert main(["verilog", block, *command, f"router={tmp_path}/custom.py:Fixed"]) == 0
        assert "lowest_wins" in (tmp_path / file).read_text()
    assert main(["verilog", "router", *command, f"router={tmp_path}/custom.py:Broken"]) == 2
    assert "custom.py, line 10" in capsys.readouterr().err


def test_a_replaced_ram_is_kept_and_used(tmp_path):
    (size,) = export("spm", TINY, tmp_path).rams
    ram = tmp_path / f"{size.module}.v"
    ram.write_text(ram.read_text().replace("endmodule", "my_macro macro();\nendmodule"))
    result = export("spm", TINY, tmp_path)
    assert result.kept == [ram.name]
    with pytest.raises(ToolError, match="my_macro"):
        run_lint(result)


@pytest.mark.parametrize("name", ["godsont_spm.v", "godsont_spm.f", "godsont_registers.h"])
def test_an_edited_file_stops_the_export_and_nothing_changes(name, tmp_path, capsys):
    command = ["verilog", "spm", "--out", str(tmp_path)]
    (tmp_path / "notes.txt").write_text("user")
    assert main(command) == main([*command, "--set", "spm_bytes=2048"]) == 0
    with (tmp_path / name).open("a") as file:
        file.write("// edited\n")
    before = read_files(tmp_path)
    assert before["notes.txt"] == b"user"
    assert main([*command, "--set", "spm_bytes=4096"]) == 2
    assert name in capsys.readouterr().err
    assert read_files(tmp_path) == before


@pytest.mark.parametrize("failing_index", [0, 3])
def test_a_full_disk_leaves_the_old_files(
    failing_index, tmp_path, tmp_path_factory, monkeypatch, capsys
):
    command, smaller = ["verilog", "spm", "--out", str(tmp_path)], ["--set", "spm_bytes=2048"]
    assert main(command) == 0
    before = read_files(tmp_path)
    assert main(["verilog", "spm", "--out", str(tmp_path_factory.mktemp("warm")), *smaller]) == 0
    indices = count()

    def fail_fsync(descriptor):
        if next(indices) == failing_index:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail_fsync)
    assert main([*command, *smaller]) == 2
    assert "No space left on device" in capsys.readouterr().err
    assert read_files(tmp_path) == before


@contextmanager
def limit_resource(kind, limit):
    """Set the soft resource limit ``kind`` to ``limit`` within the ``with`` block."""
    original = resource.getrlimit(kind)
    resource.setrlimit(kind, (limit, original[1]))
    try:
        yield
    finally:
        resource.setrlimit(kind, original)


def test_a_short_write_leaves_the_old_files(tmp_path):
    write_generated_files(tmp_path, {"a.v": "old", "b.v": "old"}, ())
    before = read_files(tmp_path)
    with pytest.raises(UsageError, match="too large"), limit_resource(resource.RLIMIT_FSIZE, 4096):
        write_generated_files(tmp_path, {"a.v": "new", "b.v": "x" * 5000}, ())
    assert read_files(tmp_path) == before


def test_an_export_may_have_more_files_than_descriptors(tmp_path):
    with limit_resource(resource.RLIMIT_NOFILE, 256):
        write_generated_files(tmp_path, {f"{index}.v": "" for index in range(300)}, ())
    assert len(read_files(tmp_path)) == 300


def test_an_export_preserves_permissions(tmp_path):
    write_generated_files(tmp_path, {"a.v": "old"}, ())
    (tmp_path / "a.v").chmod(0o640)
    write_generated_files(tmp_path, {"a.v": "new"}, ())
    assert (tmp_path / "a.v").read_text().endswith("new")
    assert (tmp_path / "a.v").stat().st_mode & 0o777 == 0o640


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write any file")
def test_a_write_protected_file_stops_the_export(tmp_path):
    write_generated_files(tmp_path, {"a.v": "old", "b.v": "old"}, ())
    (tmp_path / "b.v").chmod(0o444)
    before = read_files(tmp_path)
    with pytest.raises(UsageError, match="write-protected"):
        write_generated_files(tmp_path, {"a.v": "new", "b.v": "new"}, ())
    assert read_files(tmp_path) == before


def test_a_named_pipe_stops_the_export_without_blocking(tmp_path):
    os.mkfifo(tmp_path / "a.v")
    with pytest.raises(UsageError, match=r"a\.v"):
        write_generated_files(tmp_path, {"a.v": "new"}, ())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["rooter"], "choose from adder, bank"),
        (["router", "--bus", "axi"], "--bus is for dta"),
        (["noc", "--payload-bits", "0"], "from 1 to"),
        (["dta", "--bus", "axi", "--chip", "paper-cache"], "needs an SRAM"),
        (["spm", "--chip", "paper-cache"], "has no spm"),
        (["adder", "--out", f"{__file__}/rtl"], "is not a directory"),
    ],
)
def test_invalid_input_gets_one_message_and_creates_no_directory(
    arguments, message, tmp_path, capsys
):
    assert main(["verilog", "--out", str(tmp_path / "rtl"), *arguments]) == 2
    error = capsys.readouterr().err
    assert message in error and error.count("\n") == 1
    assert not read_files(tmp_path)


def test_the_header_compiles_as_c_and_holds_every_register(tmp_path):
    export("adder", TINY, tmp_path)
    expected_macros = {register.name: register.address for register in REGISTERS}
    expected_macros |= {"CORES": 4, "DTA_START_PUT": 1, "FAULT_UNMAPPED": 2, "AXI_DTA_STATUS": 0x1C}
    checks = [
        f'_Static_assert(GODSONT_{name} == {value}, "");' for name, value in expected_macros.items()
    ]
    includes = ['#include "godsont_registers.h"'] * 2
    (tmp_path / "driver.c").write_text("\n".join((*includes, *checks, "")))
    flags = ["-x", "c", "-std=c11", "-pedantic", "-Wall", "-Werror", "-fsyntax-only"]
    run_tool([find_tool("c++").path, *flags, "driver.c"], cwd=tmp_path)


def test_the_register_page_is_current():
    page = ROOT / "docs" / "registers.md"
    assert page.read_text() == generate_manual_page(), "run the command at the top of the page"
