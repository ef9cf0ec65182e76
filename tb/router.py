"""The router, or a user-defined one. Only its ports are checked, and any fair arbiter passes."""

from collections import Counter
from functools import partial

from godsont.hdl.address_map import get_core_node, unpack_node
from godsont.hdl.config import ChipConfig
from godsont.hdl.config.options import is_user_class
from godsont.hdl.links import Flit
from godsont.hdl.noc.network import get_router_kind
from godsont.hdl.noc.topology import Mesh, create_topology
from godsont.tb.kit import (
    Bench,
    Fields,
    LinkSink,
    LinkSource,
    Scoreboard,
    Subject,
    random_fields,
    scenario,
)

LOCAL_PORTS = ("core", "bank")
_MIN_SHARE = 1 / 4  # The fraction of an equal share below which an input is starved.


def _ensure_interior_node(config: ChipConfig) -> ChipConfig:
    """Return ``config`` with a mesh of at least 4 x 4, so that a router has all neighbours."""
    sides = {"mesh_width": max(config.mesh_width, 4), "mesh_height": max(config.mesh_height, 4)}
    return config.changed(sides)


SUBJECT = Subject(
    get_router_kind,
    configure=_ensure_interior_node,
    variants={"shallow": {"buffer_depth": 1, "router_latency": 3}},
    slow_variants={"yx": {"routing": "yx", "buffer_depth": 3, "router_latency": 4}},
)


class RoutingModel:
    """The legal output ports of a flit, derived from the topology's adjacency alone."""

    def __init__(self, config: ChipConfig) -> None:
        self._routing, self._topology = config.routing, create_topology(config)
        self.nodes = [get_core_node(config, core) for core in range(config.cores)]

    def get_neighbours(self, node: int) -> dict[str, tuple[int, str]]:
        """Return the neighbour and its input port for each connected port of ``node``."""
        names = self._topology.directions
        links = {
            name: self._topology.get_neighbour(node, index) for index, name in enumerate(names)
        }
        return {name: (entry[0], names[entry[1]]) for name, entry in links.items() if entry}

    def find_output_ports(self, current: int, destination: int, bank: int) -> set[str]:
        """Return the ports of ``current`` that are legal for ``destination`` and ``bank``."""
        if current == destination:
            return {LOCAL_PORTS[bank]}
        if is_user_class(self._routing):
            return set(self.get_neighbours(current))
        if type(self._topology) is Mesh:
            (x, y), (to_x, to_y) = unpack_node(current), unpack_node(destination)
            directions = {"west": to_x < x, "east": to_x > x, "north": to_y < y, "south": to_y > y}
            needed = [name for name, is_needed in directions.items() if is_needed]
            return {needed[0 if self._routing == "xy" else -1]}
        visited = {destination}  # Any other topology must take a shortest path.
        while not (
            ports := {
                name for name, (node, _) in self.get_neighbours(current).items() if node in visited
            }
        ):
            visited |= {
                node
                for frontier_node in visited
                for node, _ in self.get_neighbours(frontier_node).values()
            }
        return ports


class RouterBench:
    """Sources and sinks on every port. Each flit's ``tag`` is the index of its input.

    Flits with the same input and destination must stay in order.
    """

    def __init__(self, bench: Bench, send_rate: float = 1, credit_rate: float = 1) -> None:
        config, depth = bench.config, bench.config.buffer_depth
        self.bench, self._routes = bench, RoutingModel(config)
        routes = self._routes
        max_degree = max(len(routes.get_neighbours(node)) for node in routes.nodes)
        self.node = bench.rng.choice(
            [node for node in routes.nodes if len(routes.get_neighbours(node)) == max_degree]
        )
        self.ports = [*routes.get_neighbours(self.node), *LOCAL_PORTS]
        self.scoreboard = Scoreboard(
            bench,
            "flits",
            lambda flit: (flit["tag"], flit["destination_node"], flit["destination_bank"]),
        )
        self.inputs = {
            port: LinkSource(
                bench, f"{port}_in", Flit, self.scoreboard.expect, send_rate, depth=depth
            )
            for port in self.ports
        }
        self.outputs = {
            port: LinkSink(
                bench,
                f"{port}_out",
                Flit,
                partial(self._check_flit, port),
                credit_rate,
                depth=depth,
            )
            for port in self.ports
        }
        self.destinations = {port: self._list_destinations_via(port) for port in self.ports}
        self.served: Counter[str] = Counter()

    def send(self, port: str, destination: tuple[int, int] | None = None) -> None:
        """Queue a random flit on ``port`` for the (node, bank) ``destination``, or a random one."""
        node, bank = destination or self._choose_destination(port)
        fixed = {"tag": self.ports.index(port), "destination_node": node, "destination_bank": bank}
        self.inputs[port].send(random_fields(Flit, self.bench.rng, **fixed))

    async def wait_for_flit(self) -> None:
        """Wait until one more flit has left the router."""
        served = self.served.total()
        await self.bench.until("any flit to leave", lambda: self.served.total() > served)

    def _choose_destination(self, port: str) -> tuple[int, int]:
        """Return a random (node, bank) for which a flit can arrive on ``port``."""
        rng = self.bench.rng
        return rng.choice([self.node, *rng.choices(self.destinations[port], k=3)]), rng.randrange(2)

    def _list_destinations_via(self, port: str) -> list[int]:
        """Return the destination nodes for which a flit can arrive on ``port``.

        A router need not support the turns that its neighbours' routing excludes.
        """
        if port in LOCAL_PORTS:
            return self._routes.nodes
        neighbour, neighbour_port = self._routes.get_neighbours(self.node)[port]
        return [
            node
            for node in self._routes.nodes
            if neighbour_port in self._routes.find_output_ports(neighbour, node, 0)
        ]

    def _check_flit(self, port: str, flit: Fields) -> None:
        """Check ``flit`` against the scoreboard, and that ``port`` is a legal output for it."""
        self.scoreboard.check(flit)
        destination = flit["destination_node"]
        legal_ports = self._routes.find_output_ports(
            self.node, destination, flit["destination_bank"]
        )
        assert port in legal_ports, (
            f"at node {self.node:#x}, a flit for {destination:#x} left by {port}"
        )
        self.served[self.ports[flit["tag"]]] += 1


@scenario("every output used", "inputs stalled", "outputs stalled", send_rate=[0.15, 1])
async def no_flit_is_lost_or_duplicated(bench: Bench, send_rate: float) -> None:
    router = RouterBench(bench, send_rate)
    depth = bench.config.buffer_depth
    await bench.reset(node=router.node)
    for rates, flits in ([1.0], 20), ([0.05, 0.5, 1], 20), ([0.02], 3 * depth):
        for sink in router.outputs.values():
            sink.rate = bench.rng.choice(rates)
        for port in router.ports * flits:
            router.send(port)
        while any(source.queue for source in router.inputs.values()):
            await router.wait_for_flit()
    for sink in router.outputs.values():
        sink.rate = 0.5
    await bench.drain()
    for port, sink in router.outputs.items():
        counted = bench[f"counters_{port}"]
        assert counted == sink.count, f"counted {counted} of the {sink.count} flits for {port}"
    bench.cover("every output used", all(sink.count for sink in router.outputs.values()))
    bench.cover("inputs stalled", any(bench.covered[f"{name}_in stalled"] for name in router.ports))
    bench.cover(
        "outputs stalled", any(bench.covered[f"{name}_out stalled"] for name in router.ports)
    )


@scenario(credit_rate=[0.4, 1])
async def no_input_starves(bench: Bench, credit_rate: float) -> None:
    """Every input saturates one output, and no input queue empties while shares are counted."""
    router, share = RouterBench(bench, credit_rate=credit_rate), 24
    await bench.reset(node=router.node)
    destination = router.node, bench.rng.randrange(2)
    while router.served.total() < share * len(router.ports):
        for port, source in router.inputs.items():
            while len(source.queue) < bench.config.buffer_depth + bench.config.router_latency:
                router.send(port, destination)
        await router.wait_for_flit()
    starved = [port for port in router.ports if router.served[port] < share * _MIN_SHARE]
    assert not starved, f"starved: {', '.join(starved)}; flits served: {dict(router.served)}"


@scenario("core_out stalled")
async def blocked_output_stalls_no_other_input(bench: Bench) -> None:
    router = RouterBench(bench)
    await bench.reset(node=router.node)
    blocked, free = router.ports[:2]
    router.outputs["core"].rate = 0
    for _ in range(3 * bench.config.buffer_depth):
        router.send(blocked, (router.node, 0))
    await bench.tick(100)
    for _ in range(10):
        router.send(free, (router.node, 1))
    await bench.until("the flits for the free output", lambda: router.served[free] == 10)
    router.outputs["core"].rate = 1


@scenario()
async def uncontended_flits_take_router_latency(bench: Bench) -> None:
    """A user-defined router may have any latency: it only has to deliver the flits."""
    router, config = RouterBench(bench), bench.config
    await bench.reset(node=router.node)
    for port in router.ports:
        router.send(port)
        start = bench.cycle
        await bench.until(
            "a flit", lambda: any(bench[f"{name}_out_valid"] for name in router.ports)
        )
        latency = bench.cycle - start
        assert latency == config.router_latency or is_user_class(config.router), (
            f"a flit from {port} took {latency} cycles"
        )
        await bench.drain()
