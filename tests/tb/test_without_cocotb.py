"""Everything but the benches works where cocotb is not installed."""

import subprocess
import sys

BLOCK_COCOTB = """
import sys
sys.modules.update(dict.fromkeys(["cocotb", "cocotb_tools", "cocotbext", "find_libpython"]))
"""


def run_without_cocotb(code):
    """Run ``code`` in a new Python that cannot import cocotb; return the finished process."""
    command = [sys.executable, "-c", BLOCK_COCOTB + code]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def test_tb_reports_the_missing_dependency_in_one_line():
    result = run_without_cocotb("from godsont.sim.cli import main; sys.exit(main(['tb']))")
    assert (result.returncode, result.stdout) == (2, "")
    assert "need cocotb" in result.stderr and result.stderr.count("\n") == 1


def test_every_module_of_sim_can_be_imported():
    result = run_without_cocotb(
        "import importlib, pkgutil, godsont.sim\n"
        "for module in pkgutil.walk_packages(godsont.sim.__path__, 'godsont.sim.'):\n"
        "    importlib.import_module(module.name)\n"
    )
    assert result.returncode == 0, result.stderr
