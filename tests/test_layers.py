"""Imports point down the layers, between the top-level packages and within each of them."""

import ast
from collections import defaultdict
from graphlib import TopologicalSorter
from importlib import import_module

import pytest

from tests.support.paths import ROOT

# Highest layer first. A package may import from its own layer and from those below it.
LAYERS = {
    "godsont": ["tb", "sim", "sw", "hdl", "user_modules integers errors"],
    "godsont.hdl": [
        "chip",
        "core dta tile noc dcache l2 dram axi stream fpu",
        "flow",
        "lib",
        "plugins netlist links address_map dram_mapping registers config",
    ],
    "godsont.sw": ["correlator stream", "fft", "dma", "driver", "lang"],
    "godsont.sim": [
        "cli benchmarks experiments sweep",
        "api",
        "reporting pages noc stream export testbench waves monitors",
        "chip runtime checks",
        "energy",
        "engine codegen build",
        "signals util",
    ],
}


def find_imports(path):
    """Yield the dotted name of everything that the file imports."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def get_public_names(package):
    """Return the names that ``package`` re-exports, which sample programs import as users do."""
    return getattr(import_module(package), "__all__", ())


def build_import_graph(package):
    """Return {importer: {imported: file}} for the direct children of ``package``."""
    depth = package.count(".") + 1
    graph = defaultdict(dict)
    for directory in ("hdl", "sw", "sim", "tb"):
        for path in (ROOT / directory).rglob("*.py"):
            module = ["godsont", *path.relative_to(ROOT).with_suffix("").parts]
            if ".".join(module[:depth]) != package:
                continue
            for name in find_imports(path):
                if not name.startswith(f"{package}."):
                    continue
                imported = name.split(".")[depth]
                if imported != module[depth] and imported not in get_public_names(package):
                    graph[module[depth]][imported] = path
    return graph


@pytest.mark.parametrize("package", LAYERS)
def test_imports_point_down_the_layers(package):
    layer_of = {name: index for index, row in enumerate(LAYERS[package]) for name in row.split()}
    graph = build_import_graph(package)
    assert graph
    upward = [
        f"{path} imports {package}.{imported}"
        for importer, imports in graph.items()
        for imported, path in imports.items()
        if layer_of[imported] < layer_of[importer]
    ]
    assert not upward


@pytest.mark.parametrize("package", LAYERS)
def test_packages_within_a_layer_form_no_import_cycle(package):
    graph = build_import_graph(package)
    assert set(TopologicalSorter(graph).static_order()) >= graph.keys()
