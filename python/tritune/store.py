"""The store of tuning results and compiled code. Keywords are settings, such as `cache_dir`."""

import json
import os
from typing import Any, NamedTuple

from . import _native
from ._library.kernel import File
from ._library.settings import Settings, Value

__all__ = ["Totals", "clear", "merge", "prune", "records", "totals"]


class Totals(NamedTuple):
    """Counts of tuning results and of compiled images, and their size in bytes."""

    records: int
    images: int
    bytes: int


def records(**settings: Value) -> list[dict[str, Any]]:
    """Every sound record, as the JSON that it is stored in."""
    lines: list[str] = []
    _native.store_list(Settings(settings).handle, lines.append)
    return [json.loads(line) for line in lines]


def totals(**settings: Value) -> Totals:
    """Counts what the store holds."""
    return Totals(*_native.store_list(Settings(settings).handle, None))


def prune(max_age_seconds: float = 0, **settings: Value) -> Totals:
    """Removes files until `cache_limit` holds, and those unused for so long if that is positive."""
    return Totals(*_native.store_prune(Settings(settings).handle, max_age_seconds))


def clear(**settings: Value) -> Totals:
    """Removes the store's own files, and says how much that was."""
    return Totals(*_native.store_clear(Settings(settings).handle))


def merge(directory: File, **settings: Value) -> Totals:
    """Adds the store in `directory`, and says how much was new."""
    return Totals(*_native.store_merge(Settings(settings).handle, os.fsencode(directory)))
