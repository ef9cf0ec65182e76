"""Discover the benches, and run one on a simulator."""

import os
import pickle
import pkgutil
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from godsont.errors import ToolError, UsageError
from godsont.hdl.config import ChipConfig
from godsont.hdl.netlist import Netlist
from godsont.sim.build.design import get_design
from godsont.sim.export.flat import build_flat_design
from godsont.sim.testbench.simulators import SIMULATORS
from godsont.sim.testbench.subject import JOB_VARIABLE, Job, Subject
from godsont.sim.util.files import open_binary_output
from godsont.sim.util.fst import is_complete_fst
from godsont.sim.util.processes import run_tool
from godsont.sim.util.scratch import create_scratch_directory

BENCH_PACKAGE = "godsont.tb"


@dataclass(frozen=True)
class Target:
    """A bench module with the config of one of its variants."""

    module: str
    variant: str
    config: Any
    slow: bool = False

    @property
    def name(self) -> str:
        """The bench's name, followed by ``-VARIANT`` for a variant."""
        return "-".join(filter(None, (self.module.rpartition(".")[2], self.variant)))


@dataclass(frozen=True)
class BenchResult:
    """The result of one simulator run.

    ``failures`` maps a scenario's name to its message. ``log`` is the simulator's output.
    """

    passed: list[str]
    failures: dict[str, str]
    log: str


def list_bench_names() -> list[str]:
    """Return the names of the public modules in ``godsont.tb``, without importing them."""
    modules = pkgutil.iter_modules(import_module(BENCH_PACKAGE).__path__)
    return [entry.name for entry in modules if not entry.ispkg and not entry.name.startswith("_")]


def iter_targets(bench: str, chip: ChipConfig) -> Iterator[Target]:
    """Yield the target of ``bench`` for ``chip``, then of each variant that differs from it."""
    if bench not in list_bench_names():
        raise UsageError(
            f"no bench is named {bench!r}; choose from {', '.join(list_bench_names())}"
        )
    module = f"{BENCH_PACKAGE}.{bench}"
    subject = _load_subject(module)
    config = subject.configure(chip)
    yield Target(module, "", config)
    for name, settings in {**subject.variants, **subject.slow_variants}.items():
        try:
            variant_config = config.changed(settings)
        except UsageError:  # The variant conflicts with the user's settings.
            continue
        if variant_config != config:
            yield Target(module, name, variant_config, slow=name in subject.slow_variants)


def run_bench(
    target: Target, simulator: str, seed: int, *, waves: Path | None = None, only: str = ""
) -> BenchResult:
    """Build ``target`` for ``simulator`` and run its scenarios.

    Args:
        target: The bench module and its config.
        simulator: ``icarus`` or ``verilator``.
        seed: The seed of all random stimuli.
        waves: An FST file to write, if any scenario runs.
        only: A regular expression; only scenarios whose names contain a match are run.

    Raises:
        UsageError: cocotb is not installed, or ``waves`` cannot be written.
        ToolError: The build or the simulator failed.
    """
    subject = _load_subject(target.module)
    config, kind = target.config, subject.kind(target.config)
    design = build_flat_design(kind) if isinstance(kind, Netlist) else get_design(kind, config)
    reference = subject.reference(config, seed)
    job = Job(config, design, seed, subject.combinational, subject.expose_state, reference)
    with create_scratch_directory() as scratch:
        job_file = scratch / "job"
        results_file = scratch / "results.xml"
        dump = scratch / "waves.fst"
        command = SIMULATORS[simulator](design, subject.expose_state, dump if waves else None)
        job_file.write_bytes(pickle.dumps(job))
        environment = {
            **_build_cocotb_environment(),
            JOB_VARIABLE: str(job_file),
            "COCOTB_TOPLEVEL": design.module,
            "COCOTB_TEST_MODULES": target.module,
            "COCOTB_TEST_FILTER": only,
            "COCOTB_RANDOM_SEED": str(seed),
            "COCOTB_RESULTS_FILE": str(results_file),
            "COCOTB_TRUST_INERTIAL_WRITES": str(int(simulator == "verilator")),
        }
        log = run_tool(command, env=environment)
        if not results_file.exists():
            raise ToolError(f"{simulator} ran no scenario of {target.name}:\n{log[-3000:]}")
        result = _parse_results(results_file, log)
        if waves and (result.passed or result.failures):
            _save_waves(dump, waves)
    return result


def _save_waves(dump: Path, destination: Path) -> None:
    """Copy the FST file ``dump`` to ``destination``, unless the simulator left it incomplete."""
    if not is_complete_fst(dump):
        raise UsageError(
            f"cannot write {destination}: the simulator's waveform is incomplete; "
            f"check the free space in {dump.parent.parent}"
        )
    with dump.open("rb") as source, open_binary_output(destination) as file:
        shutil.copyfileobj(source, file)


def _load_subject(module: str) -> Subject:
    """Import the bench ``module`` and return its ``SUBJECT``. This requires cocotb."""
    if find_spec("cocotb") is None:
        raise UsageError(
            "the benches need cocotb, which supports Python 3.14 but not 3.15; "
            "install godsont on Python 3.14 to run them"
        )
    subject: Subject = import_module(module).SUBJECT
    return subject


def _build_cocotb_environment() -> dict[str, str]:
    """Return the environment variables with which cocotb embeds this Python in a simulator."""
    from cocotb_tools import config as cocotb_config
    from find_libpython import find_libpython

    library = os.environ.get("LIBPYTHON_LOC") or find_libpython()
    if not library:
        raise ToolError(
            "cocotb needs Python's shared library, which this Python lacks; "
            "install it (libpython3 on Debian), or set LIBPYTHON_LOC to its path"
        )
    return {
        "GPI_USERS": f"{library};{cocotb_config.pygpi_entry_point()}",
        "PYGPI_PYTHON_BIN": sys.executable,
        "PYTHONPATH": os.pathsep.join(sys.path),
        "TOPLEVEL_LANG": "verilog",
        "COCOTB_ANSI_OUTPUT": "0",
        "COCOTB_REWRITE_ASSERTION_FILES": "",
        "OPENBLAS_NUM_THREADS": "1",
    }


def _parse_results(results_file: Path, log: str) -> BenchResult:
    """Return the passed and failed scenarios in cocotb's JUnit file ``results_file``."""
    passed, failures = [], {}
    for case in ElementTree.parse(results_file).iter("testcase"):
        name = case.attrib["name"]
        errors = [*case.iter("failure"), *case.iter("error")]
        if errors:
            failures[name] = errors[0].get("message") or errors[0].get("type", "failed")
        elif case.find("skipped") is None:
            passed.append(name)
    return BenchResult(passed, failures, log)
