"""The whole chip as one Verilated model, under the engine's own bus drivers."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from godsont.hdl.lib.ram import ARRAY_SUFFIX
from godsont.hdl.netlist import Block, Netlist, Port
from godsont.sim.build.design import Design, get_design
from godsont.sim.engine.engine import Engine
from godsont.sim.engine.group import Instance
from godsont.sim.engine.verilator_build import VerilatedModel
from godsont.sim.export.flat import build_flat_design

_TOP = "top"
# These two passes number their temporaries by instance, after which no two instances share code.
_SHARING_FLAGS = ("-fno-dfg", "-fno-table")


class FlatVerilator(Engine):
    """An engine for ``Chip(config, engine=FlatVerilator)`` that evaluates everything, always.

    It gets each Verilator flag of the block-wise models. If ``is_tuned``, blocks are not inlined
    and their ports are public, so that all instances of a kind share one copy of their code.
    Otherwise only the counters are public. ``threads`` is Verilator's ``--threads``.
    """

    def __init__(
        self,
        netlist: Netlist,
        *,
        is_tuned: bool = True,
        threads: int = 1,
        traced: Collection[str] = (),
    ) -> None:
        self._designs = {kind: get_design(kind, netlist.config) for kind in netlist.kinds}
        rules = [
            rule for design in self._designs.values() for rule in _list_rules(design, is_tuned)
        ]
        flags: tuple[str, ...] = _SHARING_FLAGS if is_tuned else ()
        if threads > 1:
            flags += ("--threads", str(threads))
        model = VerilatedModel(
            build_flat_design(netlist), flags=flags, rules=tuple(rules)
        ).compile()
        self._scope = f"{_TOP}.{model.design.module}"
        self._exported = {port: name for name, port in netlist.exports.items()}
        self.verilated_context.set_thread_count(threads)
        blocks = {_TOP: Block(_TOP, netlist.kinds[0], 0)}
        whole = Netlist(netlist.config, blocks, exports=netlist.exports)
        super().__init__(whole, threads=1, models={_TOP: model})
        self.netlist = netlist

    def locate(self, port: Port) -> tuple[Instance, str]:
        """Return the top-level instance and the name under which it exports ``port``."""
        return self.instances[_TOP], self._exported[port]

    def get_ram(self, block: str, path: str, name: str) -> NDArray[np.uint8]:
        """Return a byte view of the RAM ``name`` at ``path`` in ``block`` of the flat model."""
        return self.instances[_TOP].group.get_ram(0, f"{block}.{path}.{name}{ARRAY_SUFFIX}")

    def _list_outputs(self, block: str) -> Collection[str]:
        """Return the names of the output ports of ``block``, from the design of its kind."""
        return self._designs[self.netlist.blocks[block].kind].outputs

    def _read_outputs(self, block: str, ports: list[str]) -> list[int]:
        """Return the values of the ``ports`` of ``block``, read from its Verilated scope."""
        scope, find_variable = f"{self._scope}.{block}", self.verilated_context.find_variable
        return [int.from_bytes(find_variable(scope, port).tobytes(), "little") for port in ports]


def _list_rules(design: Design, is_tuned: bool) -> list[str]:
    """Return the lines of Verilator's configuration file for one kind of block."""
    module = f'-module "{design.module}"'
    if not is_tuned:
        return [f'public_flat_rd {module} -var "counters_*"']
    return [
        f"no_inline {module}",
        *(f'public_flat_rw {module} -var "{port}"' for port in design.inputs),
        *(f'public_flat_rd {module} -var "{port}"' for port in design.outputs),
    ]
