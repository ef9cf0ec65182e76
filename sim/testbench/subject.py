"""The design under test of a bench, and the job that the launcher passes to the simulator."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from godsont.hdl.config import ChipConfig
from godsont.hdl.netlist import BlockKind, Netlist
from godsont.sim.build.design import Design

JOB_VARIABLE = "GODSONT_BENCH_JOB"

Settings = Mapping[str, Any]


@dataclass(frozen=True)
class Subject:
    """The design under test: the ``SUBJECT`` of a bench module.

    Args:
        kind: Returns the block kind or netlist for a config.
        configure: Derives that config from the selected chip's.
        variants: Named sets of config fields to change. The bench also runs with each applied.
        slow_variants: Variants that run only with ``--slow``.
        combinational: The name prefixes of outputs that may depend combinationally on an input.
        expose_state: If false, only ports and RAMs are visible, which suits a large design.
        reference: Called as ``reference(config, seed)`` outside the simulator; its result is
            ``bench.reference``.
    """

    kind: Callable[[Any], BlockKind | Netlist]
    configure: Callable[[ChipConfig], Any] = lambda config: config
    variants: Mapping[str, Settings] = field(default_factory=dict)
    slow_variants: Mapping[str, Settings] = field(default_factory=dict)
    combinational: tuple[str, ...] = ()
    expose_state: bool = True
    reference: Callable[[Any, int], Any] = lambda config, seed: None


@dataclass(frozen=True)
class Job:
    """The parameters of one simulator run, pickled in the file that ``JOB_VARIABLE`` names."""

    config: Any
    design: Design
    seed: int
    combinational: tuple[str, ...]
    expose_state: bool
    reference: Any
