"""The description of one measurement."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from godsont.errors import UsageError
from godsont.hdl.config.options import Options, is_user_class
from godsont.sim.build.cache import compute_digest
from godsont.sim.sweep.columns import (
    ARGUMENT_PREFIX,
    CONFIG_PREFIX,
    Row,
    flatten_values,
    get_qualified_name,
    rename_collisions,
)


@dataclass(frozen=True)
class Point:
    """A call of ``measure(config, **options)``, which gives one row of a sweep.

    Args:
        measure: Returns a mapping of results. It must be a module-level function, because a worker
            process imports it by name.
        config: The chip or other configuration to measure.
        options: The keyword arguments of ``measure``.
        labels: Extra columns, which ``measure`` does not receive.
        files: Input files whose change makes the stored row stale. Those that Python code opens
            during the call are found automatically.

    Raises:
        UsageError: ``measure`` is a lambda or a nested function.
    """

    measure: Callable[..., Mapping[str, Any]]
    config: Options
    options: Mapping[str, Any] = field(default_factory=dict)
    labels: Mapping[str, Any] = field(default_factory=dict)
    files: tuple[Path, ...] = ()

    def __post_init__(self) -> None:
        if "<" in getattr(self.measure, "__qualname__", "<"):
            raise UsageError(f"{self.measure!r} must be a function at the top level of a module")

    @property
    def inputs(self) -> Row:
        """The columns of the labels and options. A label overrides the option of the same name."""
        labels = flatten_values(self.labels)
        inputs = labels | flatten_values(self.options) | labels
        return rename_collisions(inputs, {}, ARGUMENT_PREFIX)

    @property
    def settings(self) -> Row:
        """The column ``config.NAME`` of each config field."""
        values = {entry.name: getattr(self.config, entry.name) for entry in fields(self.config)}
        return flatten_values(values, CONFIG_PREFIX)

    @property
    def key(self) -> str:
        """A hash of the call. The leading letter keeps a spreadsheet from reading a number."""
        parts = (self.settings, flatten_values(self.options), flatten_values(self.labels))
        name = get_qualified_name(self.measure)
        return "p" + compute_digest(name, *(sorted(part.items()) for part in parts))

    @property
    def dependencies(self) -> tuple[str, ...]:
        """The absolute paths of ``files``, and of the user's measure function and blocks."""
        values = [getattr(self.config, entry.name) for entry in fields(self.config)]
        sources = map(_find_source_file, (self.measure, *filter(is_user_class, values)))
        return tuple(str(Path(file).absolute()) for file in (*self.files, *sources) if file)


def is_user_defined(definition: object) -> bool:
    """Return whether the function or class ``definition`` is defined outside godsont."""
    return not definition.__module__.startswith("godsont.")


def _find_source_file(definition: Any) -> str | None:
    """Return the file of a function, a class or ``FILE.py:Class``; None if it is built in."""
    if isinstance(definition, str):
        return definition.rpartition(":")[0]
    if not is_user_defined(definition):
        return None
    try:
        return inspect.getfile(inspect.unwrap(definition))
    except TypeError, OSError:
        raise UsageError(
            f"{definition!r} has no source file; a sweep's workers must be able to import it"
        ) from None
