"""A tile's hub, under concurrent DTA transfers, D-cache traffic and other tiles' requests."""

from cocotb.triggers import gather

from godsont.hdl import address_map, registers
from godsont.hdl.address_map import GLOBAL_BASE, NODE_BITS, SPM_BASE, SPM_OFFSET_BITS
from godsont.hdl.chip import HUB
from godsont.hdl.dcache.dcache import REQUEST_CREDITS
from godsont.hdl.links import BusReply, BusRequest, Flit, Kind, RowAccess
from godsont.hdl.registers import Fault
from godsont.tb.kit import (
    Bench,
    Fields,
    LinkSink,
    LinkSource,
    PulseSink,
    PulseSource,
    Scoreboard,
    Subject,
    check_equal,
    random_fields,
    scenario,
)
from godsont.tb.kit.bus import BusPort
from godsont.tb.kit.flits import (
    FULL_ROW_MASK,
    ROW_BYTES,
    NetworkModel,
    RowMemory,
    build_reply_header,
    ensure_scratchpad,
)
from godsont.tb.kit.transfers import Transfer, TransferChecker, generate_transfer

SUBJECT = Subject(
    lambda config: HUB,
    configure=ensure_scratchpad,
    slow_variants={"shallow": {"buffer_depth": 1, "l2_banks": 3, "bank_hash": True}},
)

_REMOTE_REGION_BYTES = 128  # The start of the scratchpad, reserved for other tiles' requests.


class HubBench:
    """Models of the core's scratchpad, the D-cache and both networks around a hub."""

    def __init__(self, bench: Bench, rate: float = 0.5) -> None:
        config, depth = bench.config, bench.config.buffer_depth
        self.bench, core = bench, bench.rng.randrange(config.cores)
        self.node = address_map.get_core_node(config, core)
        self.spm = address_map.get_spm_base(config, core)
        self.bus = BusPort(bench, "bus_request", "bus_reply")
        self._spm_data = PulseSource(bench, "spm_data", 128)
        PulseSink(bench, "spm_access", RowAccess, self._serve_spm_access)
        self.transfers = TransferChecker(bench, self.bus, "dta_done")
        self.core_commands = PulseSink(bench, "core_command", BusRequest)
        self.core_replies = PulseSource(bench, "core_reply", BusReply)

        responses = LinkSource(bench, "responses_in", Flit, rate=rate, depth=depth)
        self.network = NetworkModel(bench, responses, self._respond)
        self.requests = LinkSink(
            bench, "requests_out", Flit, self._handle_request, rate, depth=depth
        )
        self.cache_replies = Scoreboard(bench, "cache_responses", key=lambda flit: flit["tag"])
        self._cache = LinkSource(bench, "cache_requests", Flit, rate=rate, depth=REQUEST_CREDITS)
        PulseSink(bench, "cache_responses", Flit, self.cache_replies.check)

        self.remote_replies = Scoreboard(bench, "responses_out")
        self._remote_requests = LinkSource(bench, "requests_in", Flit, rate=rate, depth=depth)
        self.responses_out = LinkSink(
            bench, "responses_out", Flit, self.remote_replies.check, rate, depth=depth
        )
        self._remote_memories = [RowMemory(seed := bench.rng.getrandbits(32)), RowMemory(seed)]

    def generate_transfer(self) -> Transfer:
        """Return a random transfer to or from global memory or another tile's scratchpad."""
        config, rng = self.bench.config, self.bench.rng
        local = range(self.spm + _REMOTE_REGION_BYTES, self.spm + config.spm_bytes)
        remote_spms = {address_map.get_spm_base(config, core) for core in range(config.cores)} - {
            self.spm
        }
        remote = rng.choice([GLOBAL_BASE, rng.choice([*sorted(remote_spms), GLOBAL_BASE])])
        return generate_transfer(rng, local, address_map.find_memory_range(config, remote))

    def send_remote_request(self) -> None:
        """Send a random request from another tile to this scratchpad, and expect its reply."""
        rng = self.bench.rng
        kind = rng.randrange(2)
        address = self.spm + rng.randrange(0, _REMOTE_REGION_BYTES, ROW_BYTES)
        request = random_fields(Flit, rng, kind=kind, address=address, fault=0, source_bank=0)
        request["mask"] = rng.randint(1, FULL_ROW_MASK)
        self._remote_requests.send(request)
        expected = self._remote_memories[1].serve(request)
        self.remote_replies.expect(build_reply_header(request, node=self.node, bank=0) | expected)

    def send_cache_request(self, kind: Kind, address: int, fault: Fault = Fault.NONE) -> None:
        """Send a D-cache request of ``kind`` for ``address``, and expect a reply with ``fault``."""
        tag = self._cache.count + len(self._cache.queue)
        fields = {"kind": kind.value, "address": address, "tag": tag, "from_cache": 1}
        self._cache.send(random_fields(Flit, self.bench.rng, fault=0, **fields))
        self.cache_replies.expect({**fields, "fault": fault})

    def _serve_spm_access(self, access: Fields) -> None:
        """Execute the hub's read or write ``access`` on the scratchpad model."""
        offset = access["row"] * ROW_BYTES
        assert offset < self.bench.config.spm_bytes, f"offset {offset:#x} is past the scratchpad"
        memory = (
            self._remote_memories[0] if offset < _REMOTE_REGION_BYTES else self.transfers.memory
        )
        if access["write_mask"]:
            memory.write(self.spm + offset, access["data"], access["write_mask"])
        else:
            self._spm_data.send({"value": memory.read(self.spm + offset)})

    def _handle_request(self, request: Fields) -> None:
        """Check an outgoing request's destination against the address map, and accept it."""
        config, address = self.bench.config, request["address"]
        if request["kind"] not in (Kind.READ.value, Kind.WRITE.value):
            case, node, bank = "to the sync unit", address_map.get_sync_node(config), 1
        elif address >= GLOBAL_BASE:
            case, bank = "to a bank", 1
            node = address_map.get_bank_nodes(config)[address_map.get_bank_index(config, address)]
        else:
            case, node, bank = "to a scratchpad", address - SPM_BASE >> SPM_OFFSET_BITS, 0
        header = {"destination_node": node, "destination_bank": bank, "sent": self.bench.cycle}
        check_equal(f"a request {case}", request, header | {"source_node": self.node})
        self.bench.cover(case)
        self.network.accept(request)

    def _respond(self, request: Fields) -> Fields:
        """Return the reply to an outgoing ``request``, executing it if it is the DTA's."""
        header = build_reply_header(
            request, node=request["destination_node"], bank=request["destination_bank"]
        )
        return header if request["from_cache"] else header | self.transfers.memory.serve(request)


@scenario(
    *("get", "put", "to a bank", "to a scratchpad", "to the sync unit", "replies out of order"),
    rate=[0.3, 1],
)
async def concurrent_traffic_is_routed(bench: Bench, rate: float) -> None:
    hub, config, rng = HubBench(bench, rate), bench.config, bench.rng
    bench.excuse("to a scratchpad", config.cores == 1)
    await bench.reset(node=hub.node)
    last_node = SPM_BASE + ((1 << NODE_BITS) - 1 << SPM_OFFSET_BITS)
    boundaries = [GLOBAL_BASE + config.memory_bytes, hub.spm + config.spm_bytes, last_node]

    async def run_transfers() -> None:
        """Run 20 random transfers, one at a time."""
        for _ in range(20):
            await hub.transfers.start(hub.generate_transfer())
            await hub.transfers.wait()

    async def send_background_traffic() -> None:
        """Send remote, D-cache and sync requests at random intervals."""
        for _ in range(50):
            for _ in range(rng.randrange(6)):
                hub.send_remote_request()
            address = rng.choice([0, rng.choice(boundaries) - rng.choice([0, 4]), GLOBAL_BASE])
            mapped = address_map.find_memory_range(config, address)
            hub.send_cache_request(Kind.READ, address, Fault.NONE if mapped else Fault.UNMAPPED)
            hub.send_cache_request(rng.choice([Kind.BARRIER, Kind.ACQUIRE, Kind.RELEASE]), 1)
            await bench.tick(rng.randrange(30))

    await gather(run_transfers(), send_background_traffic())
    hub.transfers.check_counters()


@scenario("requests_out stalled", put=[False, True])
async def remote_requests_are_served_while_local_requests_are_blocked(
    bench: Bench, put: bool
) -> None:
    """Otherwise two tiles that copy from each other would deadlock."""
    hub = HubBench(bench)
    hub.requests.rate = 0
    bench.excuse("requests_out stalled", bench.config.dta_outstanding)
    await bench.reset(node=hub.node)
    await hub.transfers.start(Transfer(hub.spm + _REMOTE_REGION_BYTES, GLOBAL_BASE, 64, put=put))
    await bench.tick(60)
    for _ in range(20):
        hub.send_remote_request()
    await bench.until("the replies to remote requests", lambda: not hub.remote_replies.busy)
    hub.requests.rate = 1
    await hub.transfers.wait()


@scenario("responses_out stalled", "requests_in stalled", put=[False, True])
async def transfers_complete_while_remote_replies_are_blocked(bench: Bench, put: bool) -> None:
    hub = HubBench(bench)
    hub.responses_out.rate = 0
    await bench.reset(node=hub.node)
    for _ in range(2 * bench.config.buffer_depth + 10):
        hub.send_remote_request()
    await hub.transfers.start(Transfer(hub.spm + _REMOTE_REGION_BYTES, GLOBAL_BASE, 64, put=put))
    await hub.transfers.wait()
    hub.responses_out.rate = 1


@scenario()
async def bus_accesses_are_decoded(bench: Bench) -> None:
    hub, rng = HubBench(bench), bench.rng
    await bench.reset(node=hub.node)

    async def respond_as_core(address: int, reply: Fields) -> None:
        """Check that the core gets a read of ``address``, and send ``reply`` after a delay."""
        check_equal(
            "a command", await hub.core_commands.receive(), {"address": address, "write": 0}
        )
        await bench.tick(rng.randrange(5))
        hub.core_replies.send(reply)

    for address in registers.INT_REGISTERS, registers.KERNEL_RUN, hub.spm, GLOBAL_BASE:
        reply = {"data": rng.getrandbits(32), "fault": rng.choice([Fault.NONE, Fault.UNMAPPED])}
        actual, _ = await gather(hub.bus.access(address), respond_as_core(address, reply))
        assert actual == tuple(reply.values()), f"the core's reply became {actual}"
        await hub.bus.expect_fault(Fault.MISALIGNED, address + 2, address + 2)
    await hub.bus.write(registers.FP_REGISTERS, 7)
    check_equal("a posted write", await hub.core_commands.receive(), {"data": 7, "write": 1})
    unmapped = registers.INT_REGISTERS + 4 * bench.config.int_registers
    await hub.bus.expect_fault(Fault.UNMAPPED, unmapped, unmapped, 1)
    now = bench.cycle
    assert await hub.bus.read(registers.CYCLE) == now, "CYCLE is not the cycle of the access"
    assert not hub.core_commands.received, "a rejected access reached the core"
