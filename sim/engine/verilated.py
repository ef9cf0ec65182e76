"""Verilated models: instances, their shared context, and the writer of their waveforms."""

import ctypes
import os
import re
import weakref
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from godsont.sim.build.emit import MODULE_PREFIX
from godsont.sim.build.layout import get_storage_bytes
from godsont.sim.engine import native
from godsont.sim.engine.group import Group
from godsont.sim.engine.verilator_build import (
    VerilatedModel,
    compile_runtime,
    compile_tracer,
)


class VerilatedContext:
    """Owns the Verilated instances of one engine, and finds their public variables."""

    def __init__(self) -> None:
        self._library = native.load_library(compile_runtime())
        self.handle = self._library.context_create()
        self.models: list[tuple[Any, NDArray[np.uint8]]] = []
        """The library and the group's memory of each instance."""
        weakref.finalize(
            self, _destroy_context, self._library, self.handle, self.models
        ).atexit = False

    def set_thread_count(self, count: int) -> None:
        """Allow models that were built with ``--threads count``. Call it before creating any."""
        self._library.context_set_thread_count(self.handle, count)

    def find_variable(self, scope: str, name: str) -> NDArray[np.uint8]:
        """Return the bytes of a public variable; they are valid while this context lives."""
        size = ctypes.c_uint64()
        address = self._library.context_find_variable(
            self.handle, scope.encode(), name.encode(), ctypes.byref(size)
        )
        if not address:
            raise LookupError(f"no public variable {scope}.{name}")
        return native.view_bytes(address, size.value)

    def find_scopes(self, flag: str) -> list[str]:
        """Return the dotted paths of the submodules in which the public bit ``flag`` is high."""
        scopes = self._library.context_find_scopes(self.handle, flag.encode()).decode().split()
        return [re.sub(rf"\.{MODULE_PREFIX}\w+", "", scope) for scope in scopes]


class VerilatedGroup(Group):
    """One instance of a Verilated model."""

    def __init__(
        self, name: str, model: VerilatedModel, context: VerilatedContext, arena: native.Arena
    ) -> None:
        library = native.load_library(model.directory)
        super().__init__([name], library, model.layout, model.design.user_classes, arena)
        self.model, self.context = model, context
        self.scope = f"{name}.{model.design.module}"
        addresses = (ctypes.c_void_p * len(model.port_widths))()
        library.model_create(self.address, context.handle, name.encode(), addresses)
        context.models.append((library, self.state))
        self._port_addresses = dict(zip(model.port_widths, addresses, strict=True))

    @property
    def output_names(self) -> Collection[str]:
        """The names of the Verilog module's output ports."""
        return self.model.design.outputs

    def read_outputs(self, lane: int, ports: Sequence[str], now: int) -> list[int]:
        """Return the values of ``ports`` from the model's memory, ignoring ``lane`` and ``now``."""
        return [
            int.from_bytes(ctypes.string_at(*self._locate_port(port)), "little") for port in ports
        ]

    def write_input(self, lane: int, port: str, value: int) -> None:
        """Copy ``value``, truncated to the width of ``port``, into the model's memory."""
        address, size = self._locate_port(port)
        value &= (1 << self.model.port_widths[port]) - 1
        ctypes.memmove(address, value.to_bytes(size, "little"), size)

    def get_ram(self, lane: int, path: str) -> NDArray[np.uint8]:
        """Return a byte view of the Verilated array at ``path`` below this instance's scope."""
        scope, _, name = f"{self.scope}.{path}".rpartition(".")
        return self.context.find_variable(scope, name)

    def _set_reset(self, value: int) -> None:
        """Write ``value`` to the model's ``rst`` input."""
        self.write_input(0, "rst", value)

    def _locate_port(self, port: str) -> tuple[int, int]:
        """Return the host address and the size in bytes of the variable of ``port``."""
        return self._port_addresses[port], get_storage_bytes(self.model.port_widths[port])


class FstWriter:
    """Writes the signals of ``groups``, which must be traced and share a context, to ``path``."""

    def __init__(self, path: Path, groups: Sequence[Group]) -> None:
        self._library = native.load_library(compile_tracer())
        self._groups = [group for group in groups if isinstance(group, VerilatedGroup)]
        self._file = self._library.trace_create(self._groups[0].context.handle)
        for group in self._groups:
            group.library.model_trace(group.address, self._file)
        self._library.trace_open(self._file, os.fsencode(path))

    def dump_cycle(self, now: int) -> None:
        """Write the values of cycle ``now``, which is about to run."""
        # Evaluate idle blocks too: their `now` and their deasserted inputs are out of date.
        for group in self._groups:
            group.library.model_evaluate(group.address, now)
        self.extend_to(now)

    def extend_to(self, time: int) -> None:
        """Write the values as they are, at ``time``."""
        self._library.trace_dump(self._file, time)

    def close(self) -> None:
        """Close the FST file."""
        self._library.trace_close(self._file)


def _destroy_context(
    runtime: Any, context: int, models: list[tuple[Any, NDArray[np.uint8]]]
) -> None:
    """Destroy each of ``models``, then the Verilated ``context`` that they belong to."""
    for library, state in models:
        library.model_destroy(state.ctypes.data, context)
    runtime.context_destroy(context)
