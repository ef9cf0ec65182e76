"""Look up an exportable block by name."""

from dataclasses import dataclass
from typing import Any

from godsont.errors import UsageError
from godsont.hdl.chip import build_chip_netlist
from godsont.hdl.config import ChipConfig
from godsont.hdl.netlist import BlockKind, Netlist
from godsont.sim.export import blocks
from godsont.sim.export.blocks import Block
from godsont.sim.util.modules import import_public_modules


@dataclass(frozen=True)
class ResolvedBlock:
    """A block resolved for one config. ``kinds`` maps each block kind to its instance count."""

    name: str
    config: Any
    kinds: dict[BlockKind, int]
    netlist: Netlist | None


def collect_registered_blocks() -> dict[str, Block]:
    """Return the merged ``BLOCKS`` of all modules in ``export.blocks``."""
    modules = import_public_modules(blocks.__name__).values()
    return {name: block for module in modules for name, block in module.BLOCKS.items()}


def list_block_names(config: ChipConfig) -> list[str]:
    """Return the sorted names of the registered blocks and of the kinds in the chip."""
    return sorted(
        {*collect_registered_blocks(), *(kind.name for kind in build_chip_netlist(config).kinds)}
    )


def resolve_block(name: str, config: Any, **options: Any) -> ResolvedBlock:
    """Resolve the block ``name`` to its kinds, and to its netlist if it has one.

    ``config`` is a ``ChipConfig`` or an instance of the block's config class.

    Raises:
        UsageError: There is no such block, or it does not accept one of ``options``.
    """
    block = collect_registered_blocks().get(name) or _find_kind_in_chip(name, config)
    for option in options.keys() - block.options:
        accepting_blocks = [
            other for other, entry in collect_registered_blocks().items() if option in entry.options
        ]
        raise UsageError(
            f"`{option}` is for {', '.join(accepting_blocks) or 'no block'}, not for {name}"
        )
    if block.configure and isinstance(config, ChipConfig):
        config = block.configure(config)
    product = block.make(config, **options)
    if isinstance(product, BlockKind):
        return ResolvedBlock(product.name, config, {product: 1}, None)
    instances = [instance.kind for instance in product.blocks.values()]
    return ResolvedBlock(
        name, product.config, {kind: instances.count(kind) for kind in product.kinds}, product
    )


def _find_kind_in_chip(name: str, config: ChipConfig) -> Block:
    """Return a catalog entry for the kind ``name`` in the chip's netlist."""
    kinds = {kind.name: kind for kind in build_chip_netlist(config).kinds}
    if name not in kinds:
        raise UsageError(
            f"this chip has no block {name!r}; choose from {', '.join(list_block_names(config))}"
        )
    return Block(lambda _: kinds[name])
