"""Patches Triton in a process whose environment has TRITUNE_PATCH, once the process imports Triton.

Python runs this as it starts: through the wheel's tritune.pth, or through path/sitecustomize.py.
"""

import os
import sys
from types import ModuleType
from typing import Any

from .. import patch_triton
from .._imports import ImportWatcher
from .._library.errors import Error, InvalidError
from .._library.output import log

VARIABLE = "TRITUNE_PATCH"

_OFF, _ON = ("", "0", "off", "false", "no"), ("1", "on", "true", "yes")


def read_options(text: str) -> dict[str, Any] | None:
    """The keywords for patch_triton; None if the variable turns the patch off."""
    if text.strip().lower() in _OFF:
        return None
    words = [word.strip() for word in text.split(",") if word.strip()]
    for word in words:
        if not word.startswith("-") and word.lower() not in (*_ON, "jit", "summary"):
            raise InvalidError(
                f"{VARIABLE} has {word!r}; it takes 1, or a list such as jit,summary,-KERNEL"
            )
    chosen = {word.lower() for word in words}
    exclude = [word[1:] for word in words if word.startswith("-")]
    return {"jit": "jit" in chosen, "summary": "summary" in chosen, "exclude": exclude}


class _AfterImport(ImportWatcher):
    """A finder that acts when Triton has been imported. Where a module of tritune's imports Triton,
    it waits for that module too, since the patch may need it."""

    def __init__(self, options: dict[str, Any]) -> None:
        self._options, self._depth = options, 0

    def wants(self, name: str) -> bool:
        return name == "triton" or name.startswith("tritune.")

    def run(self, loader: Any, module: ModuleType) -> None:
        self._depth += 1
        try:
            loader.exec_module(module)
        finally:
            self._depth -= 1
        if not self._depth and "triton" in sys.modules and self in sys.meta_path:
            sys.meta_path.remove(self)
            _patch(self._options)


def _patch(options: dict[str, Any]) -> None:
    try:
        patch_triton(**options)
    except Error as error:
        log.warning("%s is set, but Triton is left as it is: %s", VARIABLE, error)


def start() -> None:
    try:
        options = read_options(os.environ.get(VARIABLE, ""))
    except InvalidError as error:
        log.warning("%s; Triton is left as it is", error)
        return
    if options is None or any(isinstance(finder, _AfterImport) for finder in sys.meta_path):
        return
    if "triton" in sys.modules:
        _patch(options)
    else:
        sys.meta_path.insert(0, _AfterImport(options))
