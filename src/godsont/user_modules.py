"""Run a user's Python file with private copies of the modules that it imports."""

import builtins
import importlib
import runpy
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.machinery import ExtensionFileLoader, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

_import_lock = threading.RLock()  # Blocks may be elaborated in several threads.


class UserModules:
    """The modules that one user's file has imported, apart from installed libraries.

    They are in ``sys.modules`` only inside :meth:`activate`. Another instance imports its own
    copies, as a new process would, so it sees neither stale code nor leftover state.
    """

    def __init__(self, file: Path) -> None:
        self._file = file
        self._directory = file.resolve().parent
        self._search_path = [str(self._directory), *sys.path]
        self._modules: dict[str, ModuleType] = {}
        self._sources: dict[Path, bytes | None] = {}
        self._is_active = False

    def is_current(self) -> bool:
        """Return whether the file and the modules that it has imported are unchanged since."""
        return all(_read_source(path) == source for path, source in self._sources.items())

    def run_file(self, run_name: str | None = None) -> dict[str, Any]:
        """Execute the file, inside :meth:`activate`, and return its global names."""
        return runpy.run_path(str(self._file), run_name=run_name)

    def load_file(self) -> dict[str, Any]:
        """Execute the file, and return global names that are usable outside :meth:`activate`.

        An ``import`` statement in one of its functions still finds the modules beside the file.
        """
        namespace = {"__builtins__": vars(builtins) | {"__import__": self._import_module}}
        with self.activate():
            return runpy.run_path(str(self._file), namespace)

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Let code in the block import from the file's directory."""
        importlib.invalidate_caches()
        shadowed = _remove_packages([name for name in _list_packages() if self._shadows(name)])
        existing_packages, original_path = _list_packages(), sys.path[:]
        sys.path[:] = self._search_path
        sys.modules.update(self._modules)
        self._is_active = True
        try:
            yield
        finally:
            self._is_active = False
            imported = _list_packages() - existing_packages
            self._modules = _remove_packages(list(filter(self._is_user_package, imported)))
            self._search_path = sys.path[:]
            sys.path[:] = original_path
            sys.modules.update(shadowed)
            self._remove_bytecode()
            self._record_sources()

    def _import_module(self, name: str, *args: Any, **kwargs: Any) -> ModuleType:
        """Call ``__import__``; inside :meth:`activate` if ``name`` is beside the file."""
        with _import_lock:
            if self._is_active or not self._is_local(name.partition(".")[0]):
                return __import__(name, *args, **kwargs)
            with self.activate():
                return __import__(name, *args, **kwargs)

    def _record_sources(self) -> None:
        """Store the contents of the file and of each newly imported module."""
        names = [getattr(module, "__file__", None) for module in self._modules.values()]
        for path in (self._file, *(Path(name) for name in names if name)):
            if path not in self._sources:
                self._sources[path] = _read_source(path)

    def _is_local(self, name: str) -> bool:
        """Return whether the file has imported the package ``name``, or has it in its directory."""
        return name in self._modules or bool(PathFinder.find_spec(name, [str(self._directory)]))

    def _shadows(self, name: str) -> bool:
        """Return whether the file has its own module in place of the loaded package ``name``."""
        return self._is_local(name) and self._is_user_package(name)

    def _is_user_package(self, name: str) -> bool:
        """Return whether the loaded package ``name`` is users' code that can be imported again."""
        spec = getattr(sys.modules.get(name), "__spec__", None)
        if spec is None or name in ("godsont", "__main__"):
            return False
        locations = list(spec.submodule_search_locations or ())
        if not locations and spec.has_location:
            locations = [spec.origin]
        parents = {Path(location).parent for location in locations}
        if self._directory not in parents:
            if not parents or name in sys.stdlib_module_names:
                return False
            if any(map(_holds_libraries, parents)):
                return False
        return not any(map(_is_native, _find_modules(name).values()))

    def _remove_bytecode(self) -> None:
        """Delete cached bytecode, which hides an edit of equal length within the same second."""
        for module in self._modules.values():
            spec = module.__spec__
            if spec and spec.cached and spec.cached != spec.origin:
                with suppress(OSError):
                    Path(spec.cached).unlink()


def _read_source(path: Path) -> bytes | None:
    """Return the contents of ``path``, or None if it is not a file."""
    return path.read_bytes() if path.is_file() else None


def _list_packages() -> set[str]:
    """Return the names of the loaded top-level modules."""
    return {name for name in list(sys.modules) if "." not in name}


def _find_modules(package: str) -> dict[str, ModuleType]:
    """Return the loaded module ``package`` and its submodules, by name."""
    loaded = list(sys.modules.items())
    return {name: module for name, module in loaded if name.partition(".")[0] == package}


def _remove_packages(packages: list[str]) -> dict[str, ModuleType]:
    """Remove ``packages`` and their submodules from ``sys.modules``, and return them by name."""
    return {name: sys.modules.pop(name) for package in packages for name in _find_modules(package)}


def _is_native(module: ModuleType) -> bool:
    """Return whether ``module`` is an extension module, which cannot be loaded twice."""
    return isinstance(getattr(module, "__loader__", None), ExtensionFileLoader)


@cache
def _holds_libraries(directory: Path) -> bool:
    """Return whether distributions are installed in ``directory``, as in ``site-packages``."""
    return any(directory.glob("*.dist-info"))
