"""Discovery of the modules in a package, such as its commands."""

import pkgutil
from importlib import import_module
from types import ModuleType


def import_public_modules(package: str) -> dict[str, ModuleType]:
    """Import the modules of ``package`` whose names start with no underscore; key them by name."""
    names = [module.name for module in pkgutil.iter_modules(import_module(package).__path__)]
    return {name: import_module(f"{package}.{name}") for name in names if not name.startswith("_")}
