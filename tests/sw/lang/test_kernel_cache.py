"""Compiled kernels on disk: a hit compiles nothing, and anything else only costs a compilation."""

import os
import subprocess
import sys

import pytest

from godsont import ChipConfig
from godsont.errors import KernelError
from godsont.sim.build.kernel_cache import DiskKernelStore
from godsont.sw.lang import Array, Kernel, cache, kernel_print, loop

CHIP = ChipConfig.preset("tiny")


@pytest.fixture
def compilations(tmp_path, monkeypatch):
    """Use an empty cache, and list the name of each program that is really compiled."""
    names, compile_program = [], cache.compile_program

    def record_compilation(program, machine):
        names.append(program.name)
        return compile_program(program, machine)

    monkeypatch.setenv("GODSONT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "compile_program", record_compilation)
    monkeypatch.setattr(cache, "_store", DiskKernelStore())
    return names


def compile_scale(config=CHIP, gain=2.0, unroll=1, label="x", no_alias=False):
    def scale(y: Array[float], x: Array[float], n: int):
        kernel_print(label)
        for i in loop(n, unroll=unroll):
            y[i] = x[i] / gain

    return Kernel(scale, no_alias=no_alias).compile(config)


def test_a_hit_gives_the_same_code_without_compiling(compilations):
    cold, warm = compile_scale(), compile_scale()
    assert compilations == ["scale"]
    assert warm.words.tolist() == cold.words.tolist()
    assert (warm.listing(), warm.probes) == (cold.listing(), cold.probes)


@pytest.mark.parametrize(
    "change",
    [
        {"gain": 4.0},
        {"unroll": 2},
        {"label": "y"},
        {"no_alias": True},
        {"config": CHIP.changed({"fp_latency": 7})},
        {"config": CHIP.changed({"int_registers": 16})},
    ],
)
def test_a_change_of_the_ir_or_the_machine_misses(compilations, change):
    compile_scale()
    compile_scale(**change)
    assert len(compilations) == 2


def test_a_change_of_the_compilers_sources_misses(compilations, monkeypatch):
    compile_scale()
    monkeypatch.setattr(cache, "_hash_sources", lambda directory: "edited")
    compile_scale()
    assert len(compilations) == 2


def test_a_compile_error_is_cached_too(compilations):
    for _ in range(2):
        with pytest.raises(KernelError, match="no fdiv"):
            compile_scale(gain=3.0)
    assert len(compilations) == 1


def test_a_corrupt_entry_is_replaced(compilations, tmp_path):
    expected = compile_scale().listing()
    (entry,) = tmp_path.glob("cache/builds/kernels/*")
    entry.write_bytes(entry.read_bytes()[:-9])
    assert compile_scale().listing() == compile_scale().listing() == expected
    assert len(compilations) == 2


def test_an_unwritable_cache_only_costs_compilations(compilations, tmp_path):
    (tmp_path / "cache").write_text("a file, so no directory can be made here")
    assert compile_scale().listing() == compile_scale().listing()
    assert len(compilations) == 2


def test_keys_do_not_depend_on_the_process(tmp_path):
    script = (
        "from godsont import ChipConfig, kernel\n"
        "from godsont.sim.build.kernel_cache import install_kernel_cache\n"
        "install_kernel_cache()\n"
        "@kernel\n"
        "def square(x: float): return x * x\n"
        "square.compile(ChipConfig())"
    )
    for seed in "12":
        environment = os.environ | {"GODSONT_CACHE_DIR": str(tmp_path), "PYTHONHASHSEED": seed}
        subprocess.run([sys.executable, "-c", script], env=environment, check=True)
    assert len(list(tmp_path.glob("builds/kernels/*"))) == 1
