"""Expansion of ``KEY=A,B,C`` axes into the points of a sweep."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from difflib import get_close_matches
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from godsont.errors import UsageError
from godsont.hdl.config import ChipConfig
from godsont.hdl.config.options import Options, is_user_class
from godsont.sim.sweep.point import Point
from godsont.sim.sweep.workloads import CHIP, Workload

Axis = list[dict[str, str]]
"""One dimension of a grid: for each step, the text of each key's value."""

MAX_POINTS = 100_000


def parse_axis(text: str) -> Axis:
    """Parse ``KEY=A,B,C``, or ``KEY+KEY=A+A,B+B`` for keys that change together."""
    keys, separator, values = text.partition("=")
    steps = [step.strip() for step in values.split(",")]
    if not separator or not all(steps):
        raise UsageError(f"{text!r} must have the form KEY=VALUE or KEY=VALUE,VALUE,...")
    return [_parse_step(keys, step) for step in steps]


def parse_setting(text: str) -> Axis:
    """Parse ``KEY=VALUE`` as an axis of one step. The value may be empty or contain commas."""
    keys, separator, value = text.partition("=")
    if not separator:
        raise UsageError(f"{text!r} must have the form KEY=VALUE")
    return [_parse_step(keys, value)]


def expand_grid(
    workload: Workload, axes: Sequence[Axis], load_chip: Callable[[str], ChipConfig]
) -> list[Point]:
    """Return a point for each combination of steps. An invalid one becomes a point that fails.

    A key is ``chip``, a config field or an option of ``workload``.

    Raises:
        UsageError: A key is unknown or repeated, or the grid is too large or has no valid point.
    """
    config_fields = [entry.name for entry in fields(ChipConfig)]
    keys = [key for axis in axes for key in axis[0]]
    _validate_keys(keys, [CHIP, *config_fields, *workload.options])
    if (point_count := prod(map(len, axes))) > MAX_POINTS:
        raise UsageError(f"the grid has {point_count:,} points; the maximum is {MAX_POINTS:,}")
    parsed_axes = [
        [{key: workload.parse_value(key, text) for key, text in step.items()} for step in axis]
        for axis in axes
    ]
    chips = {
        step[CHIP]: load_chip(step[CHIP]) for axis in parsed_axes for step in axis if CHIP in step
    }
    points = []
    for steps in product(*parsed_axes):
        values = {key: value for step in steps for key, value in step.items()}
        settings = {key: values[key] for key in values if key not in (CHIP, *workload.options)}
        try:
            config = _make_paths_absolute(chips[values[CHIP]].changed(settings))
            points.append(workload.create_point(config, values))
        except UsageError as error:
            options = {"error": str(error)}
            points.append(_InvalidPoint(reject, Options(), options, workload.build_labels(values)))
    if all(_find_error(workload, point) for point in points):
        raise UsageError(_find_error(workload, points[0]))
    return points


class _InvalidPoint(Point):
    """A combination that is no valid chip. Its one option is the error, and is not an input."""

    @property
    def inputs(self) -> dict[str, Any]:
        """The columns of the labels."""
        return Point(self.measure, self.config, labels=self.labels).inputs


def reject(config: Options, *, error: str) -> Mapping[str, Any]:
    """Raise ``error`` as a ``UsageError``; this is the measure function of an invalid point."""
    raise UsageError(error)


def _parse_step(keys_text: str, values_text: str) -> dict[str, str]:
    """Pair the keys of ``KEY+KEY`` with the values of ``A+B``. A single key takes all the text."""
    keys = [key.strip().replace("-", "_") for key in keys_text.split("+")]
    if len(keys) == 1:
        return {keys[0]: values_text}
    if len(set(keys)) < len(keys):
        raise UsageError(f"a key is given twice in {keys_text!r}")
    values = [value.strip() for value in values_text.split("+")]
    if len(values) != len(keys):
        raise UsageError(f"{values_text!r} for {keys_text} must be {len(keys)} values joined by +")
    return dict(zip(keys, values, strict=True))


def _find_error(workload: Workload, point: Point) -> str | None:
    """Return why ``point`` is invalid, or None if no error is known before it is measured."""
    if isinstance(point, _InvalidPoint):
        return str(point.options["error"])
    try:
        workload.validate_point(point)
    except UsageError as error:
        return str(error)
    return None


def _validate_keys(keys: Sequence[str], known_keys: Sequence[str]) -> None:
    """Raise ``UsageError`` if one of ``keys`` is repeated or is not in ``known_keys``."""
    for key in keys:
        if key not in known_keys:
            nearest = get_close_matches(key, known_keys, n=1, cutoff=0)[0]
            raise UsageError(f"unknown setting {key!r}; the nearest is {nearest!r}")
        if keys.count(key) > 1:
            raise UsageError(f"{key} is given twice; put all its values in one list")


def _make_paths_absolute(config: ChipConfig) -> ChipConfig:
    """Return ``config`` with absolute paths to user blocks, for workers in other directories."""
    blocks = {name: value for name, value in vars(config).items() if is_user_class(value)}
    return config.changed({name: str(Path(value).absolute()) for name, value in blocks.items()})
