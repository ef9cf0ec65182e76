"""Replaying packet logs."""

import json

import pytest

from godsont import Chip, ChipConfig, UsageError
from godsont.sim.cli import main
from godsont.sim.monitors.packet_log import PacketLog
from godsont.sim.noc import replay_trace
from godsont.sim.noc.trace import read_trace

TINY = ChipConfig.preset("tiny")
LOG = """\
source,source_port,destination,destination_port,type,sent,arrived
0,core,3,bank,read_request,10,16
3,bank,0,core,read_response,20,26
"""


@pytest.fixture
def write_log(tmp_path):
    """A function that writes text or bytes to a packet log and returns its path."""

    def write(text):
        (tmp_path / "log.csv").write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / "log.csv"

    return write


def test_replay_reproduces_logged_response_cycles(tmp_path):
    chip = Chip(TINY, monitors=[PacketLog(tmp_path / "run.csv")])
    shared = chip.alloc(2048)

    async def program(core):
        await core.copy(dst=core.spm_base, src=shared, nbytes=2048)
        await core.copy(dst=core.spm_of(0) + 4096 + 16 * core.id, src=core.spm_base, nbytes=16)

    chip.run(program)
    replay = replay_trace(tmp_path / "run.csv", TINY)
    assert len(replay.arrived) == 2 * 4 * (128 + 1)
    # A busy bank delays requests, and a terminal does not; but responses are always accepted.
    responses = replay.trace.network == 1
    assert replay.latencies[responses].max() > 6
    assert (replay.arrived == replay.trace.arrived)[responses].all()
    assert replay.figures()["latency"] < replay.figures()["logged_latency"]


@pytest.mark.parametrize(
    "text",
    [
        LOG,
        "\ufeff" + LOG.replace("\n", "\r\n"),
        LOG.replace(",", ";"),
        LOG.replace(",10,16", ",10.0,1.6e+01"),
        LOG.replace(",", "\t"),
        LOG.replace("\n", "\r").replace("source_port", "Source Port").rstrip(),
        "sep=;\n" + LOG.replace(",", ";").replace(";10;", ";10,00;"),
        LOG.replace("arrived", "arrived,note").replace(",16", ',16,"two\nlines, quoted"'),
        LOG.replace(",", ", ").upper(),
        "A title\n\n" + LOG.replace("\n", ",\n") + ",,,\n",
    ],
)
def test_log_saved_by_a_spreadsheet_gives_the_same_packets(write_log, text):
    trace = read_trace(write_log(text), TINY)
    assert [column.tolist() for column in trace.packets] == [[0, 7], [7, 0], [10, 20]]
    assert (trace.network.tolist(), trace.arrived.tolist()) == ([0, 1], [16, 26])


def test_three_columns_in_any_order_are_enough(write_log, capsys, tmp_path):
    path = write_log("sent,destination,source\n1000000000,1,0\n0,3,0\n0,3,0\n")
    plot = tmp_path / "replay.svg"
    assert main(["noc", "--chip", "tiny", "--trace", str(path), "--plot", str(plot), "--json"]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert figures["latency"] == pytest.approx((4 + 6 + 7) / 3)
    assert (figures["cycles"], figures["logged_latency"]) == (1_000_000_004, None)
    assert "<svg" in plot.read_text()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header with the columns source"),
        (LOG.splitlines()[0], "holds no packets"),
        (LOG.replace("3,bank,0", "4,bank,0"), "line 3: source is '4'.*2x2 chip"),
        (LOG.replace(",10,", ",-1,"), "line 2: sent is '-1'"),
        (LOG.replace(",10,", ",1.5,"), "line 2: sent is '1.5'"),
        (LOG.replace(",10,", ",1.000,"), "line 2: sent is '1.000'"),
        (LOG.replace(",10,", ",1,000,"), "8 values on line 2"),
        (LOG.replace(",20,26", ""), "line 3: sent is ''"),
        (LOG.replace("0,core,3", "0,dma,3"), "source_port is 'dma'"),
        (LOG.replace("read_request", "read"), "type is 'read'"),
        (LOG.replace("arrived", "sent"), "two columns named 'sent'"),
        (LOG.encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_bad_log_is_rejected_with_its_line_number(write_log, text, message):
    with pytest.raises(UsageError, match=message):
        read_trace(write_log(text), TINY)
