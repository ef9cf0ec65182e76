"""Static analysis of the modules that a user's Python files import."""

import ast
import sys
import sysconfig
import warnings
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import godsont


class Imports(NamedTuple):
    """The files of imported user modules, and the top-level names of imported libraries."""

    files: list[Path]
    libraries: list[str]


def find_imports(scripts: Iterable[Path], user_directories: Sequence[Path]) -> Imports:
    """Return what ``scripts`` import, directly or indirectly, without executing anything.

    A module is searched for beside its script, then in ``user_directories``.
    """
    files: dict[Path, None] = {}
    libraries = set()
    for script in scripts:
        search_path = [script.resolve().parent, *user_directories]
        pending = [script.resolve()]
        while pending:
            file = pending.pop()
            for level, parts in _list_import_statements(file):
                if level:
                    modules = _resolve_module(parts, file.parents[level - 1 : level])
                elif parts[0] == "godsont":
                    continue
                else:
                    modules = _resolve_module(parts, search_path)
                    if not modules and parts[0] not in sys.stdlib_module_names:
                        libraries.add(parts[0])
                pending += [module for module in modules if module not in files]
                files |= dict.fromkeys(modules)
    return Imports(list(files), sorted(libraries))


def list_user_directories() -> list[Path]:
    """Return the entries of ``sys.path`` that do not hold installed code, as absolute paths."""
    return [Path(entry).absolute() for entry in sys.path if not is_installed(Path(entry))]


def is_installed(path: Path) -> bool:
    """Return whether ``path`` is part of godsont, the standard library or an installed library."""
    resolved = path.resolve()
    if "site-packages" in resolved.parts or "dist-packages" in resolved.parts:
        return True
    return any(map(resolved.is_relative_to, _list_installation_directories()))


@cache
def _list_installation_directories() -> list[Path]:
    """Return the directories of the standard library and of godsont, with symlinks resolved."""
    package = Path(godsont.__file__).parent
    directories = [Path(sysconfig.get_path("stdlib")), package, *package.iterdir()]
    return [directory.resolve() for directory in directories]


def _resolve_module(parts: Sequence[str], search_path: Sequence[Path]) -> list[Path]:
    """Return the files that importing the dotted name ``parts`` executes, outermost first."""
    files = []
    for part in parts:
        candidates = (
            directory / name
            for directory in search_path
            for name in (f"{part}/__init__.py", f"{part}.py")
        )
        file = next(filter(Path.is_file, candidates), None)
        if file is None:  # A namespace package, or a name that is not a module.
            search_path = [directory / part for directory in search_path]
            continue
        files.append(file.absolute())
        if file.name != "__init__.py":
            break
        search_path = [file.parent]
    return files


def _list_import_statements(file: Path) -> list[tuple[int, list[str]]]:
    """Return the relative level and the dotted name of everything that ``file`` imports."""
    try:
        return _parse_imports(file.read_bytes())
    except OSError, SyntaxError, ValueError, RecursionError:  # Running the file reports these.
        return []


@lru_cache(maxsize=1024)
def _parse_imports(source: bytes) -> list[tuple[int, list[str]]]:
    """Return the relative level and the dotted name of each import in ``source``."""
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(source)
    statements = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            statements += [(0, alias.name.split(".")) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            package = node.module.split(".") if node.module else []
            statements += [(node.level, [*package, alias.name]) for alias in node.names]
    return statements
