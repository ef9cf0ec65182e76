"""Tells a user's Python code from libraries, and lists the names that the code mentions."""

import dis
import sys
import sysconfig
from functools import lru_cache
from pathlib import PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

_PACKAGE = __name__.partition(".")[0]
_STDLIB_DIRECTORY = sysconfig.get_path("stdlib")
_IMMUTABLE_TYPE_FLAG = 1 << 8
_GLOBAL_OPCODES = ("LOAD_GLOBAL", "STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_NAME")
_verdicts: dict[tuple[str, str | None], bool] = {}


def is_user_module(namespace: dict[str, Any]) -> bool:
    """Return whether the module with the globals ``namespace`` is the user's, not a library.

    Libraries are the standard library, this package, and installed modules that do not import it.
    """
    name, file = key = str(namespace.get("__name__")), namespace.get("__file__")
    if key not in _verdicts:
        package = name.partition(".")[0]
        if package == _PACKAGE:
            _verdicts[key] = False
        elif file is None:
            _verdicts[key] = package not in sys.stdlib_module_names
        elif {"site-packages", "dist-packages"} & set(PurePath(file).parts):
            _verdicts[key] = any(map(_is_from_this_package, list(namespace.values())))
        else:
            _verdicts[key] = not PurePath(file).is_relative_to(_STDLIB_DIRECTORY)
    return _verdicts[key]


def _is_from_this_package(value: Any) -> bool:
    """Return whether ``value`` is a module, class or function of this package."""
    if isinstance(value, ModuleType):
        return value.__name__.partition(".")[0] == _PACKAGE
    if isinstance(value, type | FunctionType):
        return str(value.__module__).partition(".")[0] == _PACKAGE
    return False


def is_user_class(cls: type) -> bool:
    """Return whether ``cls`` is defined in one of the user's modules."""
    if cls.__flags__ & _IMMUTABLE_TYPE_FLAG:
        return False
    module = sys.modules.get(cls.__module__)
    # A class that exec() defines without a __name__ claims to be a builtin.
    return module is None or cls.__module__ == "builtins" or is_user_module(vars(module))


@lru_cache(maxsize=4096)
def list_code_names(code: CodeType) -> tuple[str, ...]:
    """Return the global names, attribute names and identifier strings in ``code``, at any depth."""
    names = dict.fromkeys(code.co_names)
    pending = list(code.co_consts)
    while pending:
        constant = pending.pop()
        if isinstance(constant, CodeType):
            names.update(dict.fromkeys(list_code_names(constant)))
        elif isinstance(constant, tuple):
            pending += constant
        elif isinstance(constant, str) and constant.isidentifier():
            names[constant] = None
    return tuple(names)


@lru_cache(maxsize=4096)
def list_global_names(code: CodeType) -> tuple[str, ...]:
    """Return the names of the globals that ``code`` can read or write, at any depth."""
    if "globals" in code.co_names:
        return list_code_names(code)
    names = [step.argval for step in dis.get_instructions(code) if step.opname in _GLOBAL_OPCODES]
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            names += list_global_names(constant)
    return tuple(dict.fromkeys(names))
