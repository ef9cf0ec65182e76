"""The time from an edit of the router to a result, in a fresh process on a copy of the sources."""

import secrets
import shutil
import sys
import time
from pathlib import Path

import godsont
from godsont.sim.benchmarks.workload import Timing, time_fft
from godsont.sim.chip import Chip
from godsont.sim.engine.engine import Engine
from godsont.sim.util.processes import run_tool
from godsont.sim.util.scratch import create_scratch_directory

# It adds logic that no cache has seen, for a flit count that no run reaches.
_EDIT = """

def _elaborate_edited(self, platform, elaborate=Router.elaborate):
    m = elaborate(self, platform)
    with m.If(self.counters.core == {flit_count}):
        m.d.comb += self.idle.eq(0)
    return m


Router.elaborate = _elaborate_edited
"""


def time_router_edit(simulator: str, size: int) -> Timing:
    """Edit the router; time the build and an FFT of ``size`` points, on ``engine`` or ``flat``.

    All other blocks must be in the cache already.
    """
    with create_scratch_directory() as scratch:
        package = shutil.copytree(Path(godsont.__file__).parent, scratch / "godsont")
        with (package / "hdl/noc/router.py").open("a") as router:
            router.write(_EDIT.format(flit_count=1 << 47 | secrets.randbits(47)))
        start = time.perf_counter()
        log = run_tool([sys.executable, "-m", __name__, simulator, str(size)], cwd=scratch)
        return Timing.from_log(log)._replace(seconds=time.perf_counter() - start)


def _create_chip(simulator: str) -> Chip:
    """Return a chip on the engine if ``simulator`` is "engine", else on flat Verilator."""
    if simulator == "engine":
        return Chip(engine=Engine, check_races=False)
    from godsont.sim.benchmarks.reference_simulators.flat_verilator import FlatVerilator

    return Chip(engine=FlatVerilator, check_races=False)


if __name__ == "__main__":
    print(time_fft(_create_chip(sys.argv[1]), int(sys.argv[2])).format_line())
