"""Reuse of compiled kernels across processes, through a store that a higher layer installs."""

import hashlib
import pickle
import sys
from dataclasses import fields
from functools import cache, lru_cache
from pathlib import Path
from typing import Protocol

from godsont.errors import KernelError
from godsont.sw.lang.analysis import iter_nodes, walk_scope
from godsont.sw.lang.assembly import Assembly
from godsont.sw.lang.compiler import compile_program
from godsont.sw.lang.ir import Node, Program, Value
from godsont.sw.lang.machine import Machine
from godsont.sw.lang.operations import ProbeOperation
from godsont.sw.lang.rewrite import fuse_multiply_adds


class KernelStore(Protocol):
    """Persistent storage for compiled kernels. Neither method may raise an error."""

    def load(self, key: str) -> bytes | None:
        """Return exactly what was saved under ``key``, or None if that is not available."""

    def save(self, key: str, data: bytes) -> None:
        """Save ``data`` under ``key``, if possible."""


_store: KernelStore | None = None


def set_kernel_store(store: KernelStore | None) -> None:
    """Make the compiler of this process use ``store``; None turns caching off."""
    global _store
    _store = store


def compile_with_cache(program: Program, machine: Machine, *, fuse: bool = False) -> Assembly:
    """Return ``compile_program``'s result or raise its error, from the store if it has either.

    With ``fuse``, multiply-adds are contracted first.
    """
    store, key = _store, _compute_key(program, machine, fuse)
    data = store.load(key) if store else None
    outcome: Assembly | str
    if data is not None:
        outcome = pickle.loads(data)
    else:
        try:
            outcome = compile_program(fuse_multiply_adds(program) if fuse else program, machine)
        except KernelError as error:  # Planners try kernels that do not fit in every run.
            outcome = str(error)
        if store:
            store.save(key, pickle.dumps(outcome))
    if isinstance(outcome, str):
        raise KernelError(outcome)
    return outcome


@lru_cache(maxsize=4)  # The trace cache and the store both ask for it.
def compute_program_digest(program: Program) -> str:
    """Return a hash of everything in ``program`` that affects its code or debug information."""
    indices: dict[Value, int] = {}

    def describe_values(*values: Value) -> list[tuple[str, int | None, int]]:
        """Return the type, constant and index in order of appearance of ``values``."""
        return [(v.type.name, v.constant, indices.setdefault(v, len(indices))) for v in values]

    records: list[object] = [program.name, program.source, describe_values(*program.parameters)]
    for item in walk_scope(program.scope):
        if isinstance(item, Node):
            operation = item.operation
            probe = operation.probe if isinstance(operation, ProbeOperation) else None
            records += [operation.name, operation.space, operation.writes, probe, item.location]
            records += [describe_values(*item.operands), describe_values(*item.results)]
        else:
            records += [item.options, len(item.scope.body)]
            records.append(describe_values(item.trip_count, item.index))
            records += [describe_values(p.initial, p.current, p.next, p.final) for p in item.phis]
        records.append(tuple(item.source))
    records.append(describe_values(*program.results))
    return hashlib.sha256(repr(records).encode()).hexdigest()


def _compute_key(program: Program, machine: Machine, fuse: bool) -> str:
    """Return the store's key, from the IR, the machine and the compiler's source files."""
    # Constant folding runs the operations, so the files that define them are compiler sources too.
    functions = {node.operation.evaluate for node in iter_nodes(program.scope)}
    files = {f.__code__.co_filename for f in functions if hasattr(f, "__code__")}
    directories = sorted({Path(file).parent for file in files})
    parts = (
        compute_program_digest(program),
        fuse,
        _describe_machine(machine),
        _COMPILER_HASH,
        [_hash_sources(directory) for directory in directories],
        sys.version_info[:2],
    )
    return hashlib.sha256(repr(parts).encode()).hexdigest()


@cache
def _describe_machine(machine: Machine) -> str:
    """Return a text that is equal in every process for equal machines."""
    return repr(
        {field.name: getattr(machine, field.name) for field in fields(machine)}
        | {
            "units": [(unit, sorted(names)) for unit, names in machine.units.items()],
            "latencies": sorted(machine.latencies.items()),
            "immediates": sorted(machine.immediates),
            "occupancy": sorted(machine.occupancy.items()),
        }
    )


@cache
def _hash_sources(directory: Path) -> str:
    """Return a hash of the Python files in ``directory``."""
    digest = hashlib.sha256()
    for path in sorted(directory.glob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


_COMPILER_HASH = _hash_sources(Path(__file__).parent)
"""Taken on import, so that a later edit cannot label the old compiler's code as the new one's."""
