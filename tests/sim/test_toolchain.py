"""A first start: no tools on PATH, and an empty cache whose path has a space in it."""

import shutil

import pytest

from godsont import ToolError
from godsont.sim.build.toolchain import find_tool
from godsont.sim.util.processes import run_tool


@pytest.fixture
def bare_machine(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    for program in ("sh", "env", "mktemp", "ln", "rm"):
        (tmp_path / "bin" / program).symlink_to(shutil.which(program))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("GODSONT_CACHE_DIR", str(tmp_path / "my cache"))
    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.delenv("GODSONT_NO_INSTALL", raising=False)
    monkeypatch.chdir(tmp_path)
    find_tool.cache_clear()
    yield tmp_path
    find_tool.cache_clear()
    shutil.rmtree(tmp_path / "my cache", ignore_errors=True)  # A gigabyte, which pytest would keep.


@pytest.mark.parametrize(
    ("name", "title"),
    [("verilator", "Verilator 5.036"), ("c++", "17 compiler"), ("iverilog", "Icarus")],
)
def test_a_tool_that_may_not_be_fetched_is_named(bare_machine, monkeypatch, name, title):
    monkeypatch.setenv("GODSONT_NO_INSTALL", "1")
    with pytest.raises(ToolError, match=f"{title}.* is not on PATH.*install it"):
        find_tool(name)


@pytest.mark.slow
def test_installed_tools_work_from_a_path_with_a_space(bare_machine):
    (bare_machine / "a.v").write_text('module a; initial $display("icarus"); endmodule')
    run_tool([find_tool("verilator").path, "--lint-only", "a.v"])
    run_tool([find_tool("iverilog").path, "-o", "a.vvp", "a.v"])
    assert run_tool([find_tool("iverilog").path.with_name("vvp"), "a.vvp"]) == "icarus\n"
    (bare_machine / "a.cpp").write_text('#include <cstdio>\nint main() { std::puts("c++"); }')
    run_tool([find_tool("c++").path, "a.cpp", "-o", "a"])
    assert run_tool([bare_machine / "a"]) == "c++\n"
