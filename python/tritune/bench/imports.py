"""Imports a part of a kernel library."""

import importlib
import importlib.util
import sys
from typing import Any


def import_part(name: str, *, skipping: tuple[str, ...]) -> Any:
    """Does not run the `__init__` of the packages in `skipping`, which import a whole library or
    its compiled extensions."""
    for package in skipping:
        if package not in sys.modules:
            spec = importlib.util.find_spec(package)
            if not spec:
                raise ModuleNotFoundError(f"No module named {package!r}", name=package)
            sys.modules[package] = importlib.util.module_from_spec(spec)
    return importlib.import_module(name)
