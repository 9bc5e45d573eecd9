"""What tracing and lowering keep in the store, so that a later process need not work it out.

Under the `capture` setting, each entry that is used also goes to a store beside the captures. The
batch that tunes them takes it over, and so leaves all that the program needs.
"""

from pathlib import Path

from .. import _native
from .._compile_service import find_stored
from .._library.settings import Settings


def _send_with_captures(settings: Settings, key: str, entry: bytes) -> None:
    if settings["capture"]:
        directory = Path(settings["capture"], "store")
        beside = Settings({"cache": True, "cache_dir": directory, "cache_limit": 0})
        _native.store_put(beside.handle, key, entry)


def find(settings: Settings, key: str) -> bytes | None:
    if entry := find_stored(settings, key):
        _send_with_captures(settings, key, entry)
    return entry


def keep(settings: Settings, key: str, entry: bytes) -> None:
    _native.store_put(settings.handle, key, entry)
    _send_with_captures(settings, key, entry)
