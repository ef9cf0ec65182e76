"""Traversals and data-flow analyses of the IR."""

from collections import Counter
from collections.abc import Callable, Iterator

from godsont.sw.lang.ir import Loop, Node, Phi, Program, Scope, Value


def walk_scope(scope: Scope) -> Iterator[Node | Loop]:
    """Yield the nodes and loops of ``scope`` in program order, each loop before its body."""
    for item in scope.body:
        yield item
        if isinstance(item, Loop):
            yield from walk_scope(item.scope)


def iter_nodes(scope: Scope) -> Iterator[Node]:
    """Yield the nodes of ``scope`` and of its nested loops, in program order."""
    return (item for item in walk_scope(scope) if isinstance(item, Node))


def iter_loops(scope: Scope) -> Iterator[Loop]:
    """Yield the loops of ``scope`` at any depth, each before those that it contains."""
    return (item for item in walk_scope(scope) if isinstance(item, Loop))


def iter_uses(item: Node | Loop) -> Iterator[Value]:
    """Yield every use of a value in a node, or anywhere in a loop."""
    if isinstance(item, Node):
        yield from item.operands
        return
    yield item.trip_count
    for phi in item.phis:
        yield phi.initial
        yield phi.next
    for inner in item.scope.body:
        yield from iter_uses(inner)


def count_uses(program: Program) -> Counter[Value]:
    """Return the number of uses of each value in ``program``, including its results."""
    uses = Counter(program.results)
    for item in program.scope.body:
        uses.update(iter_uses(item))
    return uses


def find_tainted_values(program: Program, is_source: Callable[[Node], bool]) -> set[Value]:
    """Return the values that depend on the result of a node for which ``is_source`` holds."""
    tainted: set[Value] = set()
    previous_size = -1
    while previous_size < len(tainted):
        previous_size = len(tainted)
        for item in walk_scope(program.scope):
            if isinstance(item, Loop):
                for phi in item.phis:
                    if phi.initial in tainted or phi.next in tainted:
                        tainted.update((phi.current, phi.final))
            elif is_source(item) or not tainted.isdisjoint(item.operands):
                tainted.update(item.results)
    return tainted


def eliminate_dead_code(program: Program) -> None:
    """Remove the nodes, loops and phis on which no result and no write depends."""
    live = set(program.results)

    def is_live(item: Node | Loop) -> bool:
        """Return whether ``item`` writes, or defines a live value."""
        if isinstance(item, Node):
            return item.operation.writes or not live.isdisjoint(item.results)
        return any(phi.final in live for phi in item.phis) or any(map(is_live, item.scope.body))

    def is_live_phi(phi: Phi) -> bool:
        """Return whether ``phi`` is used in its loop or after it."""
        return phi.final in live or phi.current in live

    def mark(scope: Scope) -> None:
        """Add the inputs of the live items of ``scope`` to ``live``."""
        for item in filter(is_live, reversed(scope.body)):
            if isinstance(item, Node):
                live.update(item.operands)
                continue
            live.add(item.trip_count)
            live.update(phi.next for phi in filter(is_live_phi, item.phis))
            mark(item.scope)
            for phi in filter(is_live_phi, item.phis):
                live.update((phi.initial, phi.next))

    def sweep(scope: Scope) -> None:
        """Remove the dead items and phis of ``scope``."""
        scope.body = list(filter(is_live, scope.body))
        for item in scope.body:
            if isinstance(item, Loop):
                item.phis = list(filter(is_live_phi, item.phis))
                sweep(item.scope)

    # One fixed point for the whole program: one per loop would be exponential in the depth.
    previous_size = -1
    while previous_size < len(live):
        previous_size = len(live)
        mark(program.scope)
    sweep(program.scope)
