"""The bench framework: drivers, monitors and scoreboards. See docs/benches.md."""

from godsont.sim.testbench.subject import Subject
from godsont.tb.kit.agents import (
    LinkSink,
    LinkSource,
    PulseSink,
    PulseSource,
    StreamSink,
    StreamSource,
)
from godsont.tb.kit.bench import Agent, Bench, scenario
from godsont.tb.kit.fields import Fields, pack, random_fields, unpack
from godsont.tb.kit.scoreboard import Scoreboard, check_equal

__all__ = [
    "Agent",
    "Bench",
    "Fields",
    "LinkSink",
    "LinkSource",
    "PulseSink",
    "PulseSource",
    "Scoreboard",
    "StreamSink",
    "StreamSource",
    "Subject",
    "check_equal",
    "pack",
    "random_fields",
    "scenario",
    "unpack",
]
