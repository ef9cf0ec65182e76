"""The binary-exchange FFT. ``docs/interconnect.md`` describes it."""

from godsont.sw.fft.papers.binary_exchange.plan import TRANSFORM, Plan
from godsont.sw.fft.papers.binary_exchange.planner import plan_binary_exchange
from godsont.sw.fft.papers.binary_exchange.rounds import BUTTERFLIES, EXCHANGE

__all__ = ["BUTTERFLIES", "EXCHANGE", "TRANSFORM", "Plan", "plan_binary_exchange"]
