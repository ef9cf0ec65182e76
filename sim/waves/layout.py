"""Choose and arrange the signals of a view: by tile for a chip, by interface for one module."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import filter as filter_names

from godsont.sim.build.emit import MODULE_PREFIX
from godsont.sim.waves.hierarchy import Scope, WaveSignal


@dataclass(frozen=True)
class Trace:
    """A row of a view that shows one signal."""

    label: str
    signal: WaveSignal


@dataclass(frozen=True)
class Group:
    """A collapsible group of rows."""

    label: str
    rows: Sequence[Trace | Group]
    closed: bool = False


Row = Trace | Group

HEADLINES = {
    "dta": ("state", "outstanding", "requests__valid", "responses__valid"),
    "core": ("running", "issuing", "pc", "add__valid", "fma__valid", "mem__valid"),
    "dcache": ("state", "access__valid", "requests__valid"),
    "hub": ("bus_request__valid", "bus_request__payload.address"),
    "router": ("*_out__valid",),
    "bank": ("requests__valid", "requests__payload.kind", "responses__valid"),
}
"""By the last word of a block's name: the signals shown while its interfaces are collapsed.
Blocks come in this order within a tile."""

_DEFAULT_HEADLINES = ("state", "idle")
_OVERVIEW = ("dta", "core")
_HANDSHAKE = ("valid", "ready", "credit")
_CLOCKING = ("clk", "rst", "now")
_NUMBERED = re.compile(r"(\D+)(\d+)")


def arrange_view(root: Scope, tiles: Mapping[str, int] | None) -> list[Row]:
    """Return the rows of a view of the waveform whose root scope is ``root``.

    ``tiles`` maps each top-level block to its tile; if it is None, that is inferred from the names.
    """
    if tiles is not None:
        return _arrange_chip(root, tiles)
    for scope in root.walk():
        blocks = [name for name in scope.children if _NUMBERED.fullmatch(name)]
        if len(blocks) > 1 and (
            scope is root or any(_get_block_kind(name) == "router" for name in blocks)
        ):
            return _arrange_chip(scope, _infer_tiles(scope, blocks))
    builtin_modules = (scope for scope in root.walk() if scope.name.startswith(MODULE_PREFIX))
    outer_scopes = (
        scope for scope in root.walk() if scope.signals and scope.name not in ("TOP", "$rootio")
    )
    return _arrange_module(next(builtin_modules, None) or next(outer_scopes, root), closed=False)


def _get_block_kind(name: str) -> str:
    """Return the last word of the block name ``name``, without its index."""
    return name.rstrip("0123456789").rpartition("_")[2]


def _infer_tiles(chip: Scope, names: Sequence[str]) -> dict[str, int]:
    """Return the tile of each block in ``names``.

    That is its index, except for a bank, which is on the tile of the router with the same ``node``.
    """
    tiles = {name: int(_NUMBERED.sub(r"\2", name)) for name in names}
    nodes = {
        name: signal.changes[-1][1]
        for name in names
        if (signal := chip.children[name].signals.get("node")) and signal.changes
    }
    routers = {
        node: tiles[name] for name, node in nodes.items() if _get_block_kind(name) == "router"
    }
    return tiles | {name: routers[node] for name, node in nodes.items() if node in routers}


def _arrange_chip(chip: Scope, tiles: Mapping[str, int]) -> list[Row]:
    """Return a group per tile with a group per block, after an overview of all tiles."""
    by_tile: dict[int, dict[str, Scope]] = defaultdict(dict)
    for name, tile in tiles.items():
        block = chip.children[name]
        # The engine's blocks are models of their own, each with its module inside.
        inner = [child for child in block.children.values() if child.name.startswith(MODULE_PREFIX)]
        by_tile[tile][name] = block = inner[0] if inner else block
        if "dta" in block.children:
            by_tile[tile][f"dta{tile}"] = block.children["dta"]

    ranks = {kind: rank for rank, kind in enumerate(HEADLINES)}
    clocking: dict[str, WaveSignal] = {}
    overview: list[Row] = []
    groups: list[Row] = []
    for tile, blocks in sorted(by_tile.items()):
        rows = []
        for name in sorted(
            blocks, key=lambda name: (ranks.get(_get_block_kind(name), len(ranks)), name)
        ):
            signals = blocks[name].signals
            patterns = HEADLINES.get(_get_block_kind(name), _DEFAULT_HEADLINES)
            headlines = _make_traces(
                signals[match] for pattern in patterns for match in filter_names(signals, pattern)
            )
            collapsed = [
                *_group_interfaces(blocks[name], closed=True)[0],
                *_group_counters(blocks[name]),
            ]
            rows.append(Group(name, [*headlines, *_make_collapsed_group("interfaces", collapsed)]))
            if "now" not in clocking:
                clocking = signals | clocking
            if _get_block_kind(name) in _OVERVIEW:
                overview += [Trace(f"{name} {row.label}", row.signal) for row in headlines[:1]]
        groups.append(Group(f"tile {tile}", rows, closed=bool(groups)))
    clocking |= chip.signals
    top = _make_traces(clocking[name] for name in _CLOCKING if name in clocking and name != "rst")
    if len(groups) > 1 and overview:
        groups.insert(0, Group("all tiles", overview))
    return [*top, *groups]


def _arrange_module(module: Scope, *, closed: bool) -> list[Row]:
    """Return rows for all signals and submodules of ``module``; ``closed`` marks a submodule."""
    signals = module.signals
    interfaces, shown = _group_interfaces(module, closed=closed)
    clocking = [] if closed else [signals[name] for name in _CLOCKING if name in signals]
    # Names with a double underscore are members of interfaces: this module's or a submodule's.
    others = [
        signal
        for name, signal in signals.items()
        if name not in (*shown, *_CLOCKING) and "__" not in name and not name.startswith("counters")
    ]
    others = _remove_expanded_structs(others)
    states = [signal for signal in others if signal.name == "state"]
    others = [signal for signal in others if signal.name != "state"]
    rows: list[Row] = [*_make_traces([*clocking, *states]), *interfaces]
    rows += (
        _make_collapsed_group("signals", _make_traces(others))
        if interfaces
        else _make_traces(others)
    )
    rows += _group_counters(module)
    for name, child in module.children.items():
        rows += _make_collapsed_group(name, _arrange_module(child, closed=True))
    return rows


def _group_interfaces(module: Scope, *, closed: bool) -> tuple[list[Group], set[str]]:
    """Return a group per interface that has a ``valid``, and the port names that they cover."""
    signals = module.signals
    stems = [name.removesuffix("__valid") for name in filter_names(signals, "*__valid")]
    # Submodules' interfaces are here too. A top module's own are again ports, with one underscore.
    port_stems = [stem for stem in stems if f"{stem}_valid" in signals]
    groups, covered = [], set()
    for stem in port_stems or stems:
        members = {
            name.removeprefix(f"{stem}__"): signals[name]
            for name in filter_names(signals, f"{stem}__*")
        }
        handshake = [members.pop(name) for name in _HANDSHAKE if name in members]
        if port_stems:
            handshake = [
                signal for signal in handshake if signal.name.replace("__", "_") in signals
            ]
        fields = _remove_expanded_structs(list(members.values()))
        fields.sort(
            key=lambda signal: (not signal.name.endswith("kind"), signal.name.endswith("data"))
        )
        groups.append(Group(stem, _make_traces([*handshake, *fields], f"{stem} "), closed))
        covered |= {f"{stem}_{name}" for name in (*_HANDSHAKE, *members)}
    return groups, covered


def _group_counters(module: Scope) -> list[Group]:
    """Return a collapsed group of the counters of ``module``, if it has any."""
    signals = module.signals
    return _make_collapsed_group(
        "counters",
        _make_traces((signals[name] for name in filter_names(signals, "counters__*")), "counters "),
    )


def _remove_expanded_structs(signals: Sequence[WaveSignal]) -> list[WaveSignal]:
    """Return ``signals`` without each struct whose fields are listed separately."""
    expanded_structs = {signal.name.rpartition(".")[0] for signal in signals}
    return [signal for signal in signals if signal.name not in expanded_structs]


def _make_collapsed_group(label: str, rows: Sequence[Row]) -> list[Group]:
    """Return ``rows`` as one collapsed group named ``label``, or nothing if there are no rows."""
    return [Group(label, rows, closed=True)] if rows else []


def _make_traces(signals: Iterable[WaveSignal], prefix: str = "") -> list[Trace]:
    """Return a trace per signal, labelled without ``prefix``.

    ``requests__payload.kind`` gets the label ``requests kind``.
    """
    return [
        Trace(re.sub(r"__(payload\.)?|\.", " ", signal.name).removeprefix(prefix), signal)
        for signal in signals
    ]
