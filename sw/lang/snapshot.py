"""Deep snapshots of the Python state that a kernel's code can reach.

The traversal follows containers, closures and locals in full. Of modules, classes and instances it
follows the attributes that the reachable user code names, so that a kernel which captures a large
object does not depend on all of it. It does not enter a library's functions.
"""

import array
import builtins
import gc
import marshal
import sys
import threading
from collections import deque
from collections.abc import Buffer, Iterable, Sequence
from contextvars import ContextVar
from enum import Enum
from functools import cached_property, partial, partialmethod
from importlib import import_module
from types import (
    BuiltinMethodType,
    CodeType,
    FrameType,
    FunctionType,
    GeneratorType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
)
from typing import Any

import numpy as np

from godsont.sw.lang.library_state import (
    create_random_cell,
    get_iterator_position,
    is_builtin_iterator,
)
from godsont.sw.lang.state_cells import (
    ATOM_TYPES,
    MISSING,
    AttributesCell,
    BufferCell,
    Cell,
    CollectionCell,
    ContextVariableCell,
    DescriptorCell,
    DictCell,
    NamespaceCell,
    ObjectArrayCell,
    PositionCell,
)
from godsont.sw.lang.tracing import TracedObject
from godsont.sw.lang.user_code import (
    is_user_class,
    is_user_module,
    list_code_names,
    list_global_names,
)

_WRAPPERS: tuple[type[Any], ...] = (
    *(MethodType, BuiltinMethodType, MethodWrapperType, partial, partialmethod),
    *(property, cached_property, staticmethod, classmethod, MappingProxyType),
    *(type({}.keys()), type({}.values()), type({}.items())),
    getattr(builtins, "frozendict", MappingProxyType),  # New in Python 3.15.
)
"""Immutable objects that only refer to others."""
_CONTAINER_PACKAGES = ("collections", "queue", "numpy", "scipy", "pandas")
"""Libraries whose classes keep the user's data in private attributes."""
_RECORD_MODULES = ("types", "argparse")
"""Library modules whose classes keep the user's data in attributes of the user's choice."""
_REFLECTION_NAMES = frozenset({"getattr", "vars", "__dict__", "asdict", "astuple", "attrgetter"})
_BYTES_PER_REFERENCE = 1024
"""Comparing this much of an array takes about as long as following one reference."""
_MAX_FLAT_LENGTH = 16
"""A longer tuple is visited once, however many references to it there are."""
_CONSTRUCTORS = ("__new__", "__init__", "__post_init__")


class _Identity:
    """Makes any object hashable by identity, and keeps its ``id`` from being reused."""

    def __init__(self, target: Any) -> None:
        self.target = target

    def __hash__(self) -> int:
        return id(self.target)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.target is self.target


class Snapshot:
    """The state that is reachable from ``objects`` and from the given locals of ``frames``.

    Args:
        objects: Roots, such as a kernel's function.
        frames: Running frames, each with the names of the locals to include.
        track_generators: Whether the position of iterators and random number generators counts.

    Attributes:
        cells: The saved contents of each mutable object.
        reference_count: The references that the traversal followed, as a measure of its cost.
        key: Equal for two snapshots of structurally equal state.
    """

    def __init__(
        self,
        objects: Sequence[Any] = (),
        frames: Sequence[tuple[FrameType, Sequence[str]]] = (),
        *,
        track_generators: bool = True,
    ) -> None:
        self._track_generators = track_generators
        self._names = {"__wrapped__"}
        self.reference_count = 0
        is_complete = False
        while not is_complete:
            self.cells: list[Cell] = []
            self._tokens: list[object] = []
            self._visited: dict[int, tuple[int, Any]] = {}
            self._visited_classes: set[type] = set()
            self._pending: deque[tuple[str, Any]] = deque()
            self._filtered_name_count: int | None = None
            for frame, local_names in frames:
                self._add_cell(NamespaceCell("", frame.f_locals, local_names))
                self._visit_code(frame.f_code, frame.f_globals)
            self._add_references("", objects)
            while self._pending:
                self._visit(*self._pending.popleft())
            # Code that was found late may name attributes of objects that were visited early.
            is_complete = self._filtered_name_count in (None, len(self._names))
        self.key = tuple(self._tokens)

    def is_current(self) -> bool:
        """Return whether no saved object has been modified or rebound."""
        return all(cell.is_current() for cell in self.cells)

    def restore(self) -> None:
        """Give every saved object its saved contents again. Iterators cannot be rewound."""
        for cell in self.cells:
            if not cell.is_current():
                cell.write(cell.saved)

    def _add_cell(self, cell: Cell) -> None:
        """Keep ``cell``, and queue the objects that it refers to."""
        self.cells.append(cell)
        self._add_references(cell, cell.saved)

    def _add_references(self, parent: Cell | str, targets: Sequence[Any]) -> None:
        """Add a token for each of ``targets`` to the key, and queue those not yet visited."""
        self.reference_count += len(targets)
        if ATOM_TYPES.issuperset(map(type, targets)):
            self._tokens.append(marshal.dumps(list(targets), 2))  # Tells 1 from 1.0, and 0 from -0.
            return
        tokens: list[object] = []
        for index, target in enumerate(targets):
            if target is MISSING:
                tokens.append(...)
            elif type(target) in ATOM_TYPES or _is_flat_tuple(target):
                tokens.append(marshal.dumps(target, 2))
            elif isinstance(target, TracedObject):
                tokens.append((target.get_state_key(),))
            elif isinstance(target, np.generic) and not isinstance(target, np.void):
                tokens.append((target.dtype, target.tobytes()))
            else:
                if id(target) not in self._visited:
                    self._visited[id(target)] = len(self._visited), target
                    path = parent if isinstance(parent, str) else parent.get_path(index)
                    self._pending.append((path, target))
                tokens.append(self._visited[id(target)][0])
        self._tokens.append(tuple(tokens))

    def _visit(self, path: str, target: Any) -> None:
        """Save the state of one object, which the expression ``path`` refers to."""
        if isinstance(target, FunctionType):
            self._visit_function(path, target)
        elif isinstance(target, CodeType):
            self._tokens.append(_Identity(target))
        elif isinstance(target, ModuleType):
            self._tokens.append(target)
            namespace = vars(target)
            if target is np and "random" in self._names:
                import_module("numpy.random")  # NumPy imports it, and its generator, on first use.
            if is_user_module(namespace):
                names = self._select_names(namespace)
            else:
                names = [name for name in self._select_names(()) if name in namespace]
            self._add_cell(NamespaceCell(f"{path}.", namespace, names))
        elif isinstance(target, type):
            if is_user_class(target):
                self._names.update(_CONSTRUCTORS)
            self._visit_class(target)
        elif isinstance(target, BuiltinMethodType) and isinstance(target.__self__, ModuleType):
            self._tokens.append(target)
        elif isinstance(target, _WRAPPERS):
            self._tokens.append((type(target), getattr(target, "__name__", None)))
            self._add_references(path, gc.get_referents(target))
        else:
            self._visit_contents(path, target)
            self._visit_attributes(path, target)

    def _visit_function(self, path: str, function: FunctionType) -> None:
        """Save the closure, defaults and attributes of ``function``, and the globals it names."""
        code = function.__code__
        self._tokens.append(_Identity(code))
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            self._add_cell(DescriptorCell(name, cell))
        if is_user_module(function.__globals__):
            self._visit_code(code, function.__globals__)
            for name in ("__code__", "__defaults__", "__kwdefaults__"):
                self._add_cell(DescriptorCell(f"{path}.{name}", function, vars(FunctionType)[name]))
            self._add_cell(AttributesCell(path, vars(function)))
        elif vars(function):
            self._visit_attributes(path, function)

    def _visit_code(self, code: CodeType, namespace: dict[str, Any]) -> None:
        """If ``code`` is the user's, save the globals and the user's modules that it names."""
        if is_user_module(namespace):
            names = list_code_names(code)
            self._names.update(names)
            self._add_cell(NamespaceCell("", namespace, list_global_names(code)))
            for name in names:  # The code may import a module by itself.
                module = sys.modules.get(name)
                if isinstance(module, ModuleType) and is_user_module(vars(module)):
                    self._add_references(name, [module])

    def _visit_class(self, cls: type) -> None:
        """Save the named attributes and special methods of the user's classes in the MRO."""
        self._tokens.append(_Identity(cls))
        for base in filter(is_user_class, cls.__mro__):
            if base in self._visited_classes:
                continue
            self._visited_classes.add(base)
            namespace = vars(base)
            special_methods = [
                name
                for name, member in namespace.items()
                if name.startswith("__") and name not in _CONSTRUCTORS and callable(member)
            ]
            names = self._select_names(namespace) + special_methods
            self._add_cell(NamespaceCell(f"{base.__name__}.", namespace, names, base))

    def _visit_contents(self, path: str, target: Any) -> None:
        """Save the state that ``target`` keeps outside its attributes."""
        if isinstance(target, tuple | frozenset):
            self._add_references(path, list(target))
        elif isinstance(target, list | deque | set | bytearray | array.array):
            self._add_cell(CollectionCell(path, target))
        elif isinstance(target, dict):
            self._add_cell(DictCell(path, target))
        elif isinstance(target, np.ndarray | np.void | memoryview):
            self._visit_array(path, np.asarray(target))
        elif is_builtin_iterator(target):
            self._visit_iterator(path, target)
        elif isinstance(target, ContextVar):
            self._add_cell(ContextVariableCell(path, target))
        elif isinstance(target, Buffer) and type(target).__mro__[-2].__module__ == "_ctypes":
            self._visit_array(path, np.frombuffer(memoryview(target), np.uint8))
        elif isinstance(target, int | float | complex | str | Enum):
            self._tokens.append(target)
        elif not is_user_class(type(target)):
            self._tokens.append(target if _is_hashable(target) else _Identity(target))
        if self._track_generators and (cell := create_random_cell(path, target)):
            self._add_cell(cell)

    def _visit_array(self, path: str, target: np.ndarray[Any, Any]) -> None:
        """Save the elements of a NumPy array."""
        self._tokens.append((target.dtype, target.shape))
        if target.dtype == object:
            self._add_cell(ObjectArrayCell(path, target))
        else:
            self.cells.append(cell := BufferCell(path, target))
            self._tokens.append(hash(cell.saved[0]))
            self.reference_count += target.nbytes // _BYTES_PER_REFERENCE

    def _visit_iterator(self, path: str, iterator: Any) -> None:
        """Save the visible position of a built-in iterator, and visit what it iterates over."""
        is_running = isinstance(iterator, GeneratorType) and iterator.gi_running
        if is_running or not self._track_generators:
            self._tokens.append(_Identity(iterator))
            return
        self._add_cell(PositionCell(path, partial(get_iterator_position, iterator), None))
        self._add_references(path, gc.get_referents(iterator))

    def _visit_attributes(self, path: str, target: Any) -> None:
        """Save the class of ``target``, and the attributes that the user's code can read."""
        cls = type(target)
        self._visit_class(cls)
        if isinstance(target, Enum):
            return
        has_dict = cls.__dictoffset__ or isinstance(target, threading.local)
        namespace = getattr(target, "__dict__", None) if has_dict else None
        if isinstance(namespace, dict):
            names = self._select_names(())
            # Reflection does not open a library's objects: a Kernel holds its own snapshots.
            is_record = is_user_class(cls) or cls.__module__ in _RECORD_MODULES
            if _is_container_class(cls) or (is_record and self._uses_reflection()):
                self._add_cell(AttributesCell(path, namespace))
            else:
                self._add_cell(NamespaceCell(f"{path}.", namespace, names))
        for base in filter(is_user_class, cls.__mro__):
            for name, member in vars(base).items():
                if isinstance(member, MemberDescriptorType):
                    self._add_cell(DescriptorCell(f"{path}.{name}", target, member))

    def _uses_reflection(self) -> bool:
        """Return whether the code found so far may read attributes that it does not name."""
        return not self._names.isdisjoint(_REFLECTION_NAMES)

    def _select_names(self, defined_names: Iterable[str]) -> list[str]:
        """Return the attribute names to save: those in the code, and with reflection all others."""
        if self._filtered_name_count is None:
            self._filtered_name_count = len(self._names)
        if not self._uses_reflection():
            return sorted(self._names)
        return sorted(self._names.union(n for n in defined_names if not n.startswith("__")))


def _is_flat_tuple(target: Any) -> bool:
    """Return whether ``target`` is a plain tuple of numbers and strings, such as a table's row."""
    return (
        type(target) is tuple
        and len(target) <= _MAX_FLAT_LENGTH
        and ATOM_TYPES.issuperset(map(type, target))
    )


def _is_container_class(cls: type) -> bool:
    """Return whether ``cls`` keeps the user's data in a library's private attributes."""
    return any(
        base.__module__.partition(".")[0] in _CONTAINER_PACKAGES
        and (base.__module__ != "collections.abc" or not is_user_class(cls))
        for base in cls.__mro__
    )


def _is_hashable(target: Any) -> bool:
    """Return whether ``hash(target)`` succeeds."""
    try:
        hash(target)
    except Exception:
        return False
    return True
