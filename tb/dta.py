"""The DTA, or a user-defined one, against a copy loop. Only its ports are checked."""

from dataclasses import replace

from amaranth.utils import exact_log2

from godsont.hdl import registers
from godsont.hdl.address_map import GLOBAL_BASE, get_core_node, get_spm_base
from godsont.hdl.config.options import is_user_class
from godsont.hdl.dta.dta import SPM_ROW_BITS, get_dta_kind
from godsont.hdl.links import Flit, Kind, RowAccess
from godsont.hdl.registers import DTA_STATUS, DtaStatus, Fault
from godsont.tb.kit import (
    Agent,
    Bench,
    Fields,
    PulseSink,
    PulseSource,
    StreamSink,
    Subject,
    scenario,
)
from godsont.tb.kit.bus import BusPort
from godsont.tb.kit.flits import ROW_BYTES, NetworkModel, ensure_scratchpad
from godsont.tb.kit.transfers import Transfer, TransferChecker, generate_transfer

SUBJECT = Subject(
    get_dta_kind,
    configure=ensure_scratchpad,
    variants={"queued": {"dta_queue_depth": 3, "dta_outstanding": 2}},
    combinational=("spm_write",),
)

REMOTE = range(GLOBAL_BASE, GLOBAL_BASE + 4096)
_MAX_COMPLETION_CYCLES = 8  # Cycles from the last reply to a status that is not busy.


class DtaBench(Agent):
    """Scratchpad and network models around the DTA. Only ``REMOTE`` is mapped in the network."""

    def __init__(self, bench: Bench, rate: float = 0.6) -> None:
        super().__init__(bench, "scratchpad")
        config = bench.config
        self.core = bench.rng.randrange(config.cores)
        spm_start = get_spm_base(config, self.core)
        self.spm = range(spm_start, spm_start + config.spm_bytes)
        self.bus = BusPort(bench, "command", "reply")
        self.responses = PulseSource(bench, "responses", Flit, rate=rate)
        self.network = NetworkModel(bench, self.responses, self._respond)
        self.requests = StreamSink(bench, "requests", Flit, self._handle_request, rate)
        StreamSink(bench, "spm_read", SPM_ROW_BITS, self._read_row, rate).check_stable = False
        PulseSink(bench, "spm_write", RowAccess, self._write_row)
        self.transfers = TransferChecker(bench, self.bus, "done")
        self._row: int | None = None

    async def start(self) -> None:
        """Reset the DTA as that of a random core."""
        await self.bench.reset(node=get_core_node(self.bench.config, self.core))

    def generate_transfer(self) -> Transfer:
        """Return a random transfer between the scratchpad and ``REMOTE``."""
        return generate_transfer(self.bench.rng, self.spm, REMOTE)

    @property
    def outstanding(self) -> int:
        """The number of requests that have no reply yet."""
        return self.requests.count - self.responses.count

    def drive(self) -> None:
        """Drive ``spm_data`` with the row read in the previous cycle, or random bits."""
        if self._row is None:
            self.bench.garble("spm_data")
        else:
            self.bench["spm_data"], self._row = self._row, None

    def sample(self) -> None:
        """Assert that ``done`` is low while a request is outstanding."""
        assert not (self.bench["done_valid"] and self.outstanding), "done before the last reply"

    def _get_row_address(self, row: int) -> int:
        """Return the address of the scratchpad's ``row``, asserting that it exists."""
        address = self.spm.start + row * ROW_BYTES
        assert address in self.spm, f"row {row} is outside the scratchpad"
        return address

    def _read_row(self, row: Fields) -> None:
        """Read a scratchpad row, to be driven on ``spm_data`` in the next cycle."""
        self._row = self.transfers.memory.read(self._get_row_address(row["value"]))

    def _write_row(self, access: Fields) -> None:
        """Apply the DTA's scratchpad write ``access`` to the memory."""
        address = self._get_row_address(access["row"])
        self.transfers.memory.write(address, access["data"], access["write_mask"])

    def _handle_request(self, request: Fields) -> None:
        """Check a request from the DTA, and pass it to the network model."""
        max_outstanding = self.bench.config.dta_outstanding
        assert not max_outstanding or self.outstanding <= max_outstanding, (
            f"more than {max_outstanding} requests are in flight"
        )
        assert request["kind"] in (Kind.READ.value, Kind.WRITE.value), "a DTA only reads and writes"
        assert not request["from_cache"], "the reply to this request would go to the D-cache"
        self.network.accept(request)

    def _respond(self, request: Fields) -> Fields:
        """Execute ``request``, and return the data or fault fields of its reply."""
        if request["address"] not in REMOTE:
            return {"fault": Fault.UNMAPPED, "data": self.bench.rng.getrandbits(128)}
        return self.transfers.memory.serve(request)


@scenario(*TransferChecker.CASES, "replies out of order", rate=[0.3, 1])
async def random_transfers_match_a_copy_loop(bench: Bench, rate: float) -> None:
    dta = DtaBench(bench, rate)
    may_be_serial = bench.config.dta_outstanding == 1 or is_user_class(bench.config.dta)
    bench.excuse("replies out of order", may_be_serial)
    await dta.start()
    for _ in range(60):
        await dta.bus.poll(DTA_STATUS, DtaStatus.FULL, 0)
        await dta.transfers.start(dta.generate_transfer())
    await dta.transfers.wait()
    dta.transfers.check_counters()


@scenario("requests stalled", "spm_read stalled")
async def read_data_is_held_while_the_network_stalls(bench: Bench) -> None:
    dta = DtaBench(bench)
    dta.requests.rate = 0.1
    await dta.start()
    await dta.transfers.start(Transfer(dta.spm.start, REMOTE.start, packets=40, put=True))
    await dta.transfers.wait()


@scenario(put=[False, True])
async def zero_count_completes_immediately(bench: Bench, put: bool) -> None:
    dta = DtaBench(bench)
    await dta.start()
    for packets, blocks in (0, 0), (0, 3), (3, 0):
        empty = Transfer(dta.spm.start, REMOTE.start, packets, blocks, put=put)
        await dta.transfers.start(empty, accepted=False)
        await dta.transfers.check_status(DtaStatus(0))
    await bench.tick(20)
    assert dta.requests.count == 0, "an empty transfer sent a request"


@scenario(put=[False, True])
async def busy_ends_with_the_last_reply(bench: Bench, put: bool) -> None:
    dta = DtaBench(bench, rate=1)
    dta.responses.rate = 0
    await dta.start()
    await dta.transfers.start(Transfer(dta.spm.start, REMOTE.start, packets=1, put=put))
    await bench.tick(50)
    assert await dta.bus.read(DTA_STATUS) & DtaStatus.BUSY, "not busy, but a reply is missing"
    dta.responses.rate = 1
    await bench.tick(_MAX_COMPLETION_CYCLES)
    await dta.transfers.check_status(DtaStatus(0))


@scenario(put=[False, True])
async def start_while_full_is_rejected(bench: Bench, put: bool) -> None:
    dta = DtaBench(bench)
    dta.requests.rate = 0
    await dta.start()
    for _ in range(bench.config.dta_queue_depth):
        await dta.transfers.start(replace(dta.generate_transfer(), put=put))
    await dta.transfers.start(dta.generate_transfer(), accepted=False)
    await dta.transfers.check_status(DtaStatus.BUSY | DtaStatus.FULL, Fault.BUSY)
    dta.requests.rate = 0.2
    while dta.transfers.running and bench.cycle < 5000:
        address = bench.rng.choice(list(dta.generate_transfer().arguments))
        value = bench.rng.getrandbits(32)
        await dta.bus.write(address, value)
        assert await dta.bus.read(address) == value, f"register {address:#x} lost its value"
    await dta.transfers.wait(Fault.BUSY)


@scenario(size=[8, 16])
async def misaligned_start_is_rejected(bench: Bench, size: int) -> None:
    dta = DtaBench(bench)
    await dta.start()
    aligned = Transfer(dta.spm.start, REMOTE.start, 2, 2, 64, 64, size=size)
    for field in "local", "remote", "local_stride", "remote_stride":
        for bit in range(exact_log2(size)):
            misaligned = replace(aligned, **{field: getattr(aligned, field) + (1 << bit)})
            await dta.transfers.start(misaligned, accepted=False)
            await dta.transfers.check_status(DtaStatus(0), Fault.MISALIGNED)
    assert dta.requests.count == 0, "a misaligned transfer sent a request"
    await dta.transfers.start(aligned)
    await dta.transfers.wait()


@scenario(put=[False, True])
async def an_unmapped_address_ends_the_transfer(bench: Bench, put: bool) -> None:
    dta = DtaBench(bench)
    await dta.start()
    spm, transfers = dta.spm, dta.transfers
    for local, remote, mapped_packets in (
        (spm.stop - 32, REMOTE.start, 2),
        (spm.start - 16, REMOTE.start, 0),
        (spm.start ^ 1 << 20, REMOTE.start, 0),
        (spm.start, REMOTE.stop - 32, 2),
    ):
        oversized = Transfer(local, remote, packets=1 << 30, put=put)
        await transfers.start(oversized, completed_part=replace(oversized, packets=mapped_packets))
        await transfers.wait(Fault.UNMAPPED)
        await transfers.start(dta.generate_transfer())
        await transfers.wait()


@scenario()
async def unmapped_register_access_faults(bench: Bench) -> None:
    dta = DtaBench(bench)
    await dta.start()
    for address, value in (DTA_STATUS + 4, None), (DTA_STATUS, 1), (registers.DTA_START, None):
        await dta.bus.expect_fault(Fault.UNMAPPED, address, address, value)
    await dta.transfers.check_status(DtaStatus(0))
