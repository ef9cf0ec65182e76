"""The targets that ``godsont sweep`` can measure: the FFT, the network and a user's program."""

import os
import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from dataclasses import fields
from numbers import Number
from pathlib import Path
from typing import Any

import numpy as np

from godsont.errors import UsageError
from godsont.hdl.config import ChipConfig
from godsont.hdl.config.options import parse_value
from godsont.sim.api.fft_request import FftRequest
from godsont.sim.api.run_program import ProgramFile
from godsont.sim.chip import Chip
from godsont.sim.energy import EnergyTable
from godsont.sim.export.catalog import resolve_block
from godsont.sim.export.synth import synthesize
from godsont.sim.export.yosys import Liberty
from godsont.sim.noc import measure_load
from godsont.sim.signals import list_signal_files, open_signal, read_signal
from godsont.sim.sweep.columns import AREA_RESULTS, ARGUMENT_PREFIX, PROGRAM_RESULTS
from godsont.sim.sweep.point import Point

CHIP = "chip"
_INPUT = "input"
# The dot keeps these distinct from any parameter of a user's program.
_TARGET = "sweep.target"
_AREA_BLOCK = "area.block"
_LIBERTY = "area.liberty"
_ENERGY_TABLE = "energy.table"

_BUILTIN_OPTIONS = {
    "fft": (_INPUT, *(entry.name for entry in fields(FftRequest) if entry.name != "file")),
    "noc": ("load", "traffic", "seed"),
}
_RUN_OPTIONS = ("cores", "max_cycles", _INPUT)
_DEFAULT_LOAD = 0.1


class Workload:
    """The target ``fft``, ``noc`` or a program file, plus the area of the block ``area`` if set.

    Attributes:
        options: The keys that a grid may set, in addition to the chip and its fields.
    """

    def __init__(
        self,
        target: str,
        *,
        area: str | None = None,
        liberty: Path | None = None,
        energy_table: Path | None = None,
    ) -> None:
        self._files: list[Path] = []
        self._arguments: tuple[str, ...] = ()
        if target in _BUILTIN_OPTIONS:
            self.options = _BUILTIN_OPTIONS[target]
        elif Path(target).suffix == ".py":
            self._files.append(Path(target).absolute())
            directory = Path.cwd()
            with redirect_stdout(sys.stderr):
                self._program = ProgramFile(target)
            os.chdir(directory)  # In case loading the program changed it.
            self._arguments = tuple(name for name in self._program.arguments if name != CHIP)
            self.options = (*_RUN_OPTIONS, *self._arguments)
            target = str(self._files[0])
        else:
            raise UsageError(f"cannot sweep {target!r}; name fft, noc, a .py file or a .csv file")
        self._fixed_options = {_TARGET: target, _AREA_BLOCK: area}
        if liberty:
            self._files.append(Liberty.load(liberty).path)
            self._fixed_options[_LIBERTY] = str(self._files[-1])
        if energy_table:
            if target == "noc":
                raise UsageError("noc has no energy estimate; omit `energy_table`")
            EnergyTable.from_toml(energy_table)
            self._files.append(energy_table.absolute())
            self._fixed_options[_ENERGY_TABLE] = str(self._files[-1])

    def parse_value(self, key: str, text: str) -> Any:
        """Return the value of ``key`` that ``text`` spells: a bool, a number or text.

        A program's argument takes the type of its parameter, as in ``godsont run``.
        """
        if key in self._arguments:
            try:
                value = self._program.convert_argument(key, text)
            except UsageError:  # The point reports it when it is measured.
                return text
            return value if isinstance(value, int | float) else text
        value = parse_value(text)
        if key in (CHIP, _INPUT):
            return value if isinstance(value, str) else text.strip()
        return value if isinstance(value, int | float | str) else text.strip()

    def build_labels(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return ``values`` by column name: ``arg.NAME`` for an argument whose name is taken."""
        labels = {}
        for key, value in values.items():
            if key in self._arguments and key in (*PROGRAM_RESULTS, *_RUN_OPTIONS):
                labels[ARGUMENT_PREFIX + key] = value
            else:
                labels[key] = value
        return labels

    def create_point(self, config: ChipConfig, values: Mapping[str, Any]) -> Point:
        """Return the point for ``config`` and for ``values``, which has every key of the grid."""
        options = self.build_labels({key: values[key] for key in values if key in self.options})
        files = list(self._files)
        if _INPUT in options:
            options[_INPUT] = Path(options[_INPUT]).expanduser().absolute()
            files += list_signal_files(options[_INPUT])
        labels = self.build_labels(values)
        return Point(measure, config, options | self._fixed_options, labels, tuple(files))

    def validate_point(self, point: Point) -> None:
        """Raise ``UsageError`` for any error in ``point`` that is known without building a chip."""
        config, options = point.config, point.options
        assert isinstance(config, ChipConfig)
        if options[_AREA_BLOCK]:
            resolve_block(options[_AREA_BLOCK], config)
        if options[_TARGET] == "fft":
            fft_options = {name: options[name] for name in self.options if name in options}
            _create_fft_request(fft_options).prepare(config)
        for name, value in _extract_arguments(options).items():
            if name in self._arguments:
                self._program.convert_argument(name, value)


def measure(config: ChipConfig, /, **options: Any) -> dict[str, Any]:
    """Return the results of a ``Workload``'s point. Sweep files store this function's name."""
    target = options.pop(_TARGET)
    area_block = options.pop(_AREA_BLOCK, None)
    liberty = options.pop(_LIBERTY, None)
    energy_table = None
    if _ENERGY_TABLE in options:
        energy_table = EnergyTable.from_toml(options.pop(_ENERGY_TABLE))
    if target == "fft":
        request = _create_fft_request(options)
        result = request.prepare(config).run(
            request.read_samples(), Chip(config, check_races=False)
        )
        figures = result.figures() | result.report.energy(energy_table).figures()
    elif target == "noc":
        figures = measure_load(config, **{"load": _DEFAULT_LOAD, **options}).figures()
    else:
        figures = _measure_program(target, config, options, energy_table)
    if area_block:
        synthesis = synthesize(area_block, config, liberty).figures()
        figures |= {name: synthesis[name] for name in AREA_RESULTS}
    # A result that only repeats its option, such as `size`, needs no second column.
    return {name: value for name, value in figures.items() if options.get(name) != value}


def _create_fft_request(options: Mapping[str, Any]) -> FftRequest:
    """Return the request for the ``options`` of the target ``fft``, with ``input`` opened."""
    file = open_signal(options[_INPUT]) if _INPUT in options else None
    return FftRequest(file=file, **{name: options[name] for name in options if name != _INPUT})


def _extract_arguments(options: Mapping[str, Any]) -> dict[str, str]:
    """Return the arguments of ``main`` in ``options``, as text that takes the parameter's type."""
    return {
        name.removeprefix(ARGUMENT_PREFIX): str(value)
        for name, value in options.items()
        if name not in _RUN_OPTIONS
    }


def _measure_program(
    path: str, config: ChipConfig, options: Mapping[str, Any], energy_table: EnergyTable | None
) -> dict[str, Any]:
    """Run the program file ``path``, and return its figures and any scalar or dict it returned."""
    signal = read_signal(options[_INPUT]).samples if _INPUT in options else None
    result = ProgramFile(path).run(
        config,
        _extract_arguments(options),
        signal=signal,
        cores=options.get("cores"),
        max_cycles=options.get("max_cycles"),
    )
    figures = result.figures(energy_table)
    if isinstance(result.output, Mapping | Number | np.bool | str):
        figures["result"] = result.output
    return figures
