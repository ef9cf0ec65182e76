"""A cache key that changes with the source of a module, or of any project module it imports."""

import ast
import hashlib
import json
import os
import time
from collections.abc import Iterator
from functools import cache
from importlib.util import resolve_name

import godsont
from godsont.sim.build.cache import compute_digest, load_blob, store_blob

# Paths are strings here: every run checks a hundred files, and pathlib would triple the time.
_PACKAGE_PARENT = os.path.dirname(os.path.dirname(godsont.__file__))
_IMPORT_TIME = time.time()


def is_builtin_module(module: str) -> bool:
    """Return whether ``module`` is part of this project, and not a user's or a library's."""
    return module.partition(".")[0] == godsont.__name__


@cache
def compute_source_key(*modules: str) -> str | None:
    """Return a digest of ``modules`` and of the project modules that they import, transitively.

    Returns None if a file was edited while this process ran, since the loaded code may differ.
    """
    # Parsing is slow, so the last list of files is kept. It holds until one of them changes.
    list_key = compute_digest(modules, _PACKAGE_PARENT, _hash_source(__name__))
    digests = json.loads(load_blob("imports", list_key) or "{}")
    if not digests or any(_hash_source(module) != digests[module] for module in digests):
        digests = {module: _hash_source(module) for module in _collect_imports(modules)}
        store_blob("imports", list_key, json.dumps(digests).encode())
    if None in digests.values():
        return None
    return compute_digest(digests)


def _collect_imports(modules: tuple[str, ...]) -> list[str]:
    """Return the sorted project modules among ``modules`` and their transitive imports."""
    collected, pending = set(), list(modules)
    while pending:
        module = pending.pop()
        if module not in collected and _find_source(module):
            collected.add(module)
            pending += _get_imports(module)
    return sorted(collected)


@cache
def _find_source(module: str) -> str | None:
    """Return the path of the source of ``module``, or None if it is not a project module."""
    if not is_builtin_module(module):
        return None
    stem = os.path.join(_PACKAGE_PARENT, *module.split("."))
    return next(filter(os.path.isfile, (f"{stem}.py", os.path.join(stem, "__init__.py"))), None)


@cache
def _hash_source(module: str) -> str | None:
    """Return the SHA-256 of the source of ``module``; None if missing or modified since import."""
    path = _find_source(module)
    if path is None or _IMPORT_TIME < os.path.getmtime(path) <= time.time():
        return None
    with open(path, "rb") as file:
        return hashlib.sha256(file.read()).hexdigest()


@cache
def _get_imports(module: str) -> list[str]:
    """Return the dotted names that ``module`` may import, its own package included."""
    path, parent = _find_source(module), module.rpartition(".")[0]
    assert path is not None
    names = list(_parse_imports(path, module if path.endswith("__init__.py") else parent))
    return [parent, *names, *(origin for name in names for origin in _find_lazy_origins(name))]


def _parse_imports(path: str, package: str) -> Iterator[str]:
    """Yield every name that the file at ``path`` in ``package`` may import as a module."""
    with open(path, "rb") as file:
        tree = ast.parse(file.read())
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=aliases):
                yield from (alias.name for alias in aliases)
            case ast.ImportFrom(module=module, names=aliases, level=level):
                origin = resolve_name("." * level + (module or ""), package)
                yield origin
                yield from (f"{origin}.{alias.name}" for alias in aliases)
            case ast.Call(args=[ast.Constant(value=str(name)), *_]):  # Such as import_module.
                is_relative = name[:1] == "." and name[1:2].isalpha()
                yield package + name if is_relative else name


@cache
def _find_lazy_origins(name: str) -> list[str]:
    """Return the modules from which a package's ``__init__.pyi`` re-exports the dotted ``name``."""
    package, _, attribute = name.rpartition(".")
    path = _find_source(package)
    if path is None or not os.path.isfile(stub := f"{path}i"):
        return []
    exports = _parse_imports(stub, package)
    return [export.rpartition(".")[0] for export in exports if export.endswith(f".{attribute}")]
