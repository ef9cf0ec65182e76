"""Small memories with asynchronous read ports."""

from typing import Any

from amaranth import Module, Value
from amaranth.hdl import ShapeLike, ValueLike
from amaranth.lib import memory


def add_register_file(m: Module, name: str, shape: ShapeLike, depth: int) -> memory.Memory:
    """Add a memory as submodule ``name`` and return it. Reset does not clear it."""
    register_file: memory.Memory = memory.Memory(shape=shape, depth=depth, init=[])
    m.submodules[name] = register_file
    return register_file


def add_read_port(m: Module, register_file: memory.Memory, address: ValueLike) -> Any:
    """Add an asynchronous read port at ``address``; return its data, in the memory's shape."""
    port = register_file.read_port(domain="comb")
    m.d.comb += port.addr.eq(address)
    return port.data


def add_write_port(
    m: Module, register_file: memory.Memory, address: ValueLike, value: ValueLike, enable: Value
) -> None:
    """Add a port that writes ``value`` to ``address`` in each cycle with ``enable`` high."""
    port = register_file.write_port()
    m.d.comb += [port.addr.eq(address), port.data.eq(value), port.en.eq(enable)]
