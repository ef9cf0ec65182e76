"""Plots of the network's measurements."""

from pathlib import Path

import numpy as np

from godsont.sim.noc.load import KNEE_RATIO, LoadCurve
from godsont.sim.noc.replay import Replay
from godsont.sim.pages.figure import open_figure

_LOAD_LABEL = "Offered load (packets per core per cycle)"
_TIME_BINS = 200


def plot_curve(path: Path, curve: LoadCurve, title: str) -> None:
    """Plot mean latency and accepted load against offered load, and save it to ``path``."""
    stable = [point for point in curve.points if not point.saturated]
    loads = [point.load for point in curve.points]
    with open_figure(path, width=9) as figure:
        figure.suptitle(title)
        latency, accepted = figure.subplots(1, 2, sharex=True)
        latency.plot([point.load for point in stable], [point.latency for point in stable], ".-")
        latency.set(xlabel=_LOAD_LABEL, ylabel="Mean latency (cycles)", xlim=(0, 1.02 * loads[-1]))
        latency.set_ylim(0, 2 * KNEE_RATIO * curve.zero_load_latency)
        accepted.plot(loads, [point.accepted for point in curve.points], ".-")
        accepted.set(xlabel=_LOAD_LABEL, ylabel="Accepted load", ylim=(0, None))
        for axes in (latency, accepted):
            axes.axvline(curve.knee.load, color="C1", ls="--", label=f"knee, {curve.knee.load:g}")
            axes.locator_params(axis="x", nbins=6)
        latency.legend(loc="upper left")


def plot_replay(path: Path, replay: Replay, title: str) -> None:
    """Plot replayed and logged mean latency against injection cycle, and save it to ``path``."""
    sent = replay.trace.packets.created
    counts, edges = np.histogram(sent, _TIME_BINS)
    arrivals = {"replayed": replay.arrived, "logged": replay.trace.arrived}
    with open_figure(path) as figure:
        axes = figure.subplots()
        for (label, arrived), style in zip(arrivals.items(), (".-", "x"), strict=True):
            if arrived is not None:
                totals, _ = np.histogram(sent, edges, weights=arrived - sent)
                means = np.where(counts, totals / np.maximum(counts, 1), np.nan)
                axes.plot(edges[:-1], means, style, label=label, markersize=4)
        axes.set(title=title, xlabel="Cycle sent", ylabel="Mean latency (cycles)", ylim=(0, None))
        axes.legend()
