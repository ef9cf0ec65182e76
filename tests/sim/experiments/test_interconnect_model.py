"""The paper's formulas, against its own figures and against a round-by-round sum."""

import json
from math import log2, sqrt
from random import Random

import pytest

from godsont.sim.cli import main
from godsont.sim.experiments.interconnect.model import Model


@pytest.mark.parametrize(
    ("gbps", "speedup", "efficiency"), [(1, 496.1, 0.48), (6.25, 775.6, 0.76), (6.5, 778.8, 0.76)]
)
def test_command_reproduces_the_papers_example(capsys, gbps, speedup, efficiency):
    arguments = f"--topology mesh --processors 1024 --size 16384 --channels 8 --gbps {gbps} --json"
    assert main(["interconnect", *arguments.split()]) == 0
    figures = json.loads(capsys.readouterr().out)
    assert (round(figures["speedup"], 1), round(figures["efficiency"], 2)) == (speedup, efficiency)


@pytest.mark.parametrize("topology", ["mesh", "hypercube"])
@pytest.mark.parametrize("rounds", range(12))
def test_parallel_time_is_the_sum_over_the_exchange_rounds(topology, rounds):
    rng = Random(rounds)
    processors, size = 2**rounds, 2 ** rng.randint(rounds + 1, 20)
    t_c, t_e, t_w = (rng.uniform(0.1, 100) for _ in range(3))
    points_per_processor, width = size // processors, 2 ** ((rounds + 1) // 2)
    time = t_c * points_per_processor * log2(size)
    for bit in range(rounds):
        distance = sum(divmod(1 << bit, width)) if topology == "mesh" else 1
        time += t_e + t_w * points_per_processor * distance
    model = Model(topology=topology, processors=processors, size=size, t_c=t_c, t_e=t_e, t_w=t_w)
    assert model.speedup == pytest.approx(t_c * size * log2(size) / time)
    assert model.efficiency == pytest.approx(model.speedup / processors)


def test_rounded_model_matches_equation_7():
    n, p, work = 4096, 256, 20 * 4096 * 12
    model = Model(topology="mesh", processors=p, size=n, t_w=4, rounded=True)
    assert model.efficiency == pytest.approx(work / (work + 80 * p * log2(p) + 2 * 4 * n * sqrt(p)))


def test_word_time_depends_on_word_size_and_channel_count(capsys):
    assert main(["interconnect", "--word-bits", "64", "--channels", "2", "--gbps", "4"]) == 0
    assert "20, 80 and 8 ns" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--processors 1000", "needs a power of two"),
        ("--processors 0", "needs a power of two"),
        ("--size 1 --processors 1", "size is 1"),
        ("--size 512", "too few for 1024 processors"),
        ("--channels 0", "channels is 0"),
        ("--gbps nan", "gbps is nan"),
        ("--gbps 1e-320", "t_w is inf"),
        ("--word-bits -8", "--word-bits is -8"),
        ("--compute-ns 0", "t_c is 0"),
        ("--compute-ns 1e308", "too large"),
        ("--overhead-ns -1", "t_e is -1"),
    ],
)
def test_invalid_arguments_are_rejected(capsys, arguments, message):
    assert main(["interconnect", *arguments.split()]) == 2
    assert message in capsys.readouterr().err
