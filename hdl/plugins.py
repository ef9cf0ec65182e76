"""User-defined components in place of the built-in ones."""

import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from amaranth import Shape
from amaranth.lib import wiring

from godsont.errors import UsageError
from godsont.hdl.config.options import is_user_class
from godsont.hdl.netlist import BlockKind, format_port_name
from godsont.user_modules import UserModules

_MAX_REPORTED_PORTS = 3


@dataclass(frozen=True)
class _LoadedFile:
    """The global names of a user's file, and the modules that it has imported."""

    names: dict[str, Any]
    modules: UserModules


_loaded_files: dict[Path, _LoadedFile] = {}


def load_class(field: str, value: Any) -> Any:
    """Return the class that the config ``field`` holds, as itself or as ``FILE.py:Class``."""
    if isinstance(value, type):
        return value
    file, _, name = value.rpartition(":")
    path = Path(file).resolve()
    if not path.is_file():
        raise UsageError(f"{field} is {value!r}, but there is no file {file}")
    if path not in _loaded_files or not _loaded_files[path].modules.is_current():
        _loaded_files[path] = _load_file(path)
    user_class = _loaded_files[path].names.get(name)
    if not isinstance(user_class, type):
        raise UsageError(f"{field} is {value!r}, but {file} defines no class {name}")
    return user_class


def clear_loaded_files() -> None:
    """Make ``load_class`` execute every file again, which discards its module-level state."""
    _loaded_files.clear()


def _load_file(path: Path) -> _LoadedFile:
    """Execute ``path``, which may import the modules beside it."""
    modules = UserModules(path)
    try:
        return _LoadedFile(modules.load_file(), modules)
    except Exception as error:
        raise UsageError(f"cannot load {path}: {describe_exception(error)}") from error


def describe_exception(error: Exception) -> str:
    """Return ``error`` as one line, with its innermost source location in the user's code."""
    description = f"{type(error).__name__}: {error}"
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        is_internal = frame.filename.startswith(("<", str(Path(__file__).parents[1])))
        if not is_internal and "site-packages" not in frame.filename:
            return f"{description} ({frame.filename}, line {frame.lineno})"
    return description


def select_block_kind(builtin: BlockKind, config: Any) -> BlockKind:
    """Return the user's class in the config field ``builtin.name`` if any, or else ``builtin``.

    Raises:
        UsageError: The class is not a component with the ports of ``builtin``.
    """
    value = getattr(config, builtin.name)
    if not is_user_class(value):
        return builtin
    kind = BlockKind(builtin.name, load_class(builtin.name, value), builtin.options)
    title = f"the {builtin.name} {kind.component.__qualname__}"
    try:
        component = kind.create(config)
    except Exception as error:
        raise UsageError(
            f"{title} cannot be made from a config: {describe_exception(error)}"
        ) from error
    if not isinstance(component, wiring.Component):
        raise UsageError(f"{title} is not an Amaranth wiring.Component")
    _check_ports(title, _describe_ports(component), _describe_ports(builtin.create(config)))
    return kind


def _check_ports(title: str, actual: dict[str, str], expected: dict[str, str]) -> None:
    """Raise a ``UsageError`` unless ``actual`` equals ``expected``, apart from extra counters."""
    mismatches = [
        f"{name} is {actual.get(name, 'missing')} but must be {expected.get(name, 'left out')}"
        for name in {**expected, **actual}
        if actual.get(name) != expected.get(name)
        and (name in expected or not name.startswith("counters_"))
    ]
    if len(mismatches) > _MAX_REPORTED_PORTS:
        omitted_count = len(mismatches) - _MAX_REPORTED_PORTS
        mismatches[_MAX_REPORTED_PORTS:] = [f"and {omitted_count} more"]
    if mismatches:
        raise UsageError(f"{title} has the wrong signature: {'; '.join(mismatches)}")


def _describe_ports(component: wiring.Component) -> dict[str, str]:
    """Return the direction and width of each port, as in ``In(8)``, by Verilog name."""
    return {
        format_port_name(path): f"{member.flow.name}({Shape.cast(member.shape).width})"
        for path, member, _ in component.signature.flatten(component)
    }
