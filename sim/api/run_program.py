"""Run a user's program file: ``def main(chip, ...)``, or just ``async def program(core)``."""

import inspect
import reprlib
from annotationlib import Format
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Union, get_args, get_origin

import numpy as np
from numpy.typing import ArrayLike

from godsont.errors import UsageError
from godsont.hdl.config import ChipConfig
from godsont.integers import validate_int_range
from godsont.sim.api.user_errors import reject_unawaited_coroutines, translate_errors
from godsont.sim.checks.races import RaceMonitor
from godsont.sim.chip import Chip, validate_config
from godsont.sim.energy import EnergyTable
from godsont.sim.engine.engine import MAX_CYCLES
from godsont.sim.monitors.writer import defer_writes
from godsont.sim.runtime.monitor import Monitor
from godsont.sim.runtime.report import CombinedReport, RunReport
from godsont.sim.runtime.statistics import Rows
from godsont.sw.driver.core import Program
from godsont.user_modules import UserModules

_RESERVED_PARAMETERS = ("signal", "cores")
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_ARGUMENT_TYPES: dict[str, type] = {
    kind.__name__: kind for kind in (bool, int, float, complex, str)
}


@dataclass(frozen=True)
class ProgramResult:
    """What a program file's ``main`` returned, and a report for each of its ``chip.run`` calls."""

    output: Any
    reports: list[RunReport]

    @cached_property
    def report(self) -> CombinedReport:
        """All runs together: counts are summed, and means and loads are taken over all cycles."""
        return CombinedReport.from_runs(self.reports)

    @property
    def cycles(self) -> int:
        """The sum over all runs."""
        return self.report.cycles

    def figures(self, energy_table: EnergyTable | None = None) -> dict[str, Any]:
        """Collect the main measurements, over all runs.

        Args:
            energy_table: The costs for the energy estimate; by default, figures for 45 nm.

        Returns:
            Plain values that can be written as JSON.
        """
        report = self.report
        return {"cores": report.cores, **report.figures(energy_table), "runs": len(self.reports)}

    def summarize(self) -> Rows:
        """Return (name, text) rows with the cycles and a short form of the output."""
        runs = f" in {len(self.reports):,} runs" if len(self.reports) > 1 else ""
        rows = [("cycles", f"{self.cycles:,}{runs}")]
        if output := _describe_output(self.output):
            rows.append(("output", output))
        rows.append(("through Python", f"{self.report.python_words:,} data words"))
        return rows

    def _repr_html_(self) -> str:
        """Return the table that Jupyter displays."""
        return self.report.format_html(f"A program on {self.report.cores} cores", self.summarize())

    def listings(self) -> list[str]:
        """Return the schedule of each kernel that was called, as text."""
        traces = (trace for report in self.reports for trace in report.traces)
        kernels = dict.fromkeys(kernel for trace in traces for kernel in trace.event_log.kernels)
        return list(dict.fromkeys(kernel.listing() for kernel in kernels))


class _ScriptChip(Chip):
    """Takes the defaults of ``run`` from the command line, and keeps the reports."""

    def __init__(
        self, config: ChipConfig, monitors: Sequence[Monitor], cores: int, max_cycles: int | None
    ) -> None:
        super().__init__(config, monitors=monitors, check_races=False)  # `monitors` has the checks.
        self._default_cores, self._max_cycles = cores, max_cycles
        self.reports: list[RunReport] = []

    def run(
        self, program: Program, cores: int | None = None, *, max_cycles: int | None = None
    ) -> RunReport:
        """Run ``program`` as ``Chip.run`` does, and add its report to ``reports``."""
        cores = self._default_cores if cores is None else cores
        with reject_unawaited_coroutines():
            report = super().run(program, cores, max_cycles=self._max_cycles or max_cycles)
        self.reports.append(report)
        return report


class ProgramFile:
    """A loaded program file. ``arguments`` names the parameters of ``main`` that a user may set."""

    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path)
        if self.path.suffix != ".py" or not self.path.is_file():
            problem = "is not a .py file" if self.path.exists() else "does not exist"
            raise UsageError(f"the program {self.path} {problem}")
        self._modules = UserModules(self.path)
        with self._modules.activate(), translate_errors(self.path):
            names = self._modules.run_file("__program__")
        self._main = self._find_main(names)
        _, *parameters = _get_parameters(self._main)
        variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
        self._parameters = {
            parameter.name: parameter for parameter in parameters if parameter.kind not in variadic
        }
        self.arguments = tuple(
            name for name in self._parameters if name not in _RESERVED_PARAMETERS
        )

    def run(
        self,
        config: ChipConfig | None = None,
        arguments: Mapping[str, Any] | None = None,
        *,
        signal: ArrayLike | None = None,
        cores: int | None = None,
        max_cycles: int | None = None,
        check_races: bool = True,
        monitors: Sequence[Monitor] = (),
    ) -> ProgramResult:
        """Call ``main`` with a fresh chip. An argument given as text takes its parameter's type."""
        config = validate_config(config)
        cores = (
            config.cores if cores is None else validate_int_range("cores", cores, 1, config.cores)
        )
        if max_cycles is not None:
            validate_int_range("max_cycles", max_cycles, 1, MAX_CYCLES)
        values = self._bind_arguments(arguments or {}, signal, cores)
        if check_races:  # First, so that the others see what it adds to an error.
            monitors = [RaceMonitor(), *monitors]
        chip = _ScriptChip(config, monitors, cores, max_cycles)
        with (
            defer_writes(monitors, self.path.name),
            self._modules.activate(),
            translate_errors(self.path),
        ):
            output = self._main(chip, **values)
        if not chip.reports:
            raise UsageError(
                f"main in {self.path} ran nothing on the chip that it was given; "
                "it must call chip.run(program)"
            )
        return ProgramResult(output, chip.reports)

    def _find_main(self, names: Mapping[str, Any]) -> Callable[..., Any]:
        """Return the file's ``main``, or a function that runs its ``program``."""
        main, program = names.get("main"), names.get("program")
        if main is None and _has_parameters(program, is_async=True):
            return lambda chip: chip.run(program).results
        if main is None or not _has_parameters(main, is_async=False):
            raise UsageError(
                f"{self.path} must define `def main(chip)`, which calls chip.run(program), "
                "or else `async def program(core)` and no main"
            )
        return main  # type: ignore[no-any-return]

    def _bind_arguments(
        self, arguments: Mapping[str, Any], signal: ArrayLike | None, cores: int
    ) -> dict[str, Any]:
        """Return the keyword arguments for ``main``, and check that none is missing."""
        values = {name: self.convert_argument(name, value) for name, value in arguments.items()}
        if "cores" in self._parameters:
            values["cores"] = cores
        if signal is not None:
            if "signal" not in self._parameters:
                raise UsageError(
                    f"{self.path} takes no input signal; that needs `def main(chip, signal)`"
                )
            values["signal"] = np.asarray(signal)
        for name, parameter in self._parameters.items():
            if name in values or parameter.default is not parameter.empty:
                continue
            if name == "signal":
                raise UsageError(f"{self.path} needs an input signal")
            raise UsageError(f"{self.path} needs a value for {name}; set it with `arguments`")
        return values

    def convert_argument(self, name: str, value: Any) -> Any:
        """Return ``value``, with text converted to the type of parameter ``name`` of ``main``."""
        if name not in self.arguments:
            known = ", ".join(self.arguments) or "none"
            raise UsageError(f"{self.path} has no argument {name!r}; it has {known}")
        if not isinstance(value, str):
            return value
        candidates = _find_argument_types(self._parameters[name])
        for candidate in candidates:
            try:
                return _BOOLEANS[value.lower()] if candidate is bool else candidate(value)
            except KeyError, ValueError:
                continue
        expected = " or ".join(candidate.__name__ for candidate in candidates)
        raise UsageError(f"argument {name} is {value!r}; {self.path} expects {expected}")


def run_program(
    path: str | PathLike[str],
    config: ChipConfig | None = None,
    arguments: Mapping[str, Any] | None = None,
    **options: Any,
) -> ProgramResult:
    """Load a program file and run it on a fresh chip, as ``godsont run`` does.

    The file and the modules of your own that it imports are loaded afresh by each call.

    Args:
        path: A Python file that defines ``main(chip, ...)`` or ``async def program(core)``.
        config: The chip; by default ``paper-64``.
        arguments: Values for the parameters of ``main``. Text takes the parameter's type.
        **options: ``signal``, ``cores``, ``max_cycles``, ``check_races`` and ``monitors``.

    Returns:
        What ``main`` returned, and the report of each run.

    Raises:
        UsageError: The file or an argument is invalid.
        WrongResultError: An assertion in the file failed.
        ChipFaultError: The program raised an exception, made the chip fault or deadlocked.
    """
    return ProgramFile(path).run(config, arguments, **options)


def _get_parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    """Return the parameters of ``function``, even if an annotation has an undefined name."""
    signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
    return list(signature.parameters.values())


def _has_parameters(function: Any, *, is_async: bool) -> bool:
    """Return whether ``function`` has a parameter, and is ``async`` exactly if ``is_async``."""
    if not callable(function) or inspect.iscoroutinefunction(function) != is_async:
        return False
    return bool(_get_parameters(function))


def _find_argument_types(parameter: inspect.Parameter) -> list[type]:
    """Return the types to try for text: those annotated, or the default's, or else any."""
    annotation = parameter.annotation
    if isinstance(annotation, str):
        names = [name.strip() for name in annotation.split("|")]
    elif get_origin(annotation) is Literal:
        names = [type(choice).__name__ for choice in get_args(annotation)]
    elif get_origin(annotation) is Union:
        names = [getattr(member, "__name__", "") for member in get_args(annotation)]
    else:
        names = [getattr(annotation, "__name__", "")]
    for type_names in (names, [type(parameter.default).__name__]):
        if types := [kind for name, kind in _ARGUMENT_TYPES.items() if name in type_names]:
            return types
    return [int, float, str]


def _describe_output(output: Any) -> str:
    """Return a short form of what ``main`` returned, or an empty string if that is only None."""
    if output is None or (isinstance(output, list) and all(item is None for item in output)):
        return ""
    if isinstance(output, np.ndarray) and output.ndim:
        return f"{' x '.join(f'{length:,}' for length in output.shape)} {output.dtype} values"
    return str(output) if isinstance(output, np.generic) else reprlib.repr(output)
