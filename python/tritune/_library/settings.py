"""The library's settings, given as keywords."""

import atexit
import os
from collections.abc import Mapping, Sequence
from typing import ClassVar, NamedTuple, Protocol

from .. import _native
from .errors import InvalidError

Value = bool | int | float | str | os.PathLike[str] | Sequence[str | int] | None

_ARGUMENT_LISTS = ("outputs", "uncompared", "overwritable")

_native.set_logging(True)
# The library's threads must not call into an interpreter that is shutting down.
atexit.register(_native.set_logging, False)


class Exchange(Protocol):
    rank: int
    ranks: int

    def put(self, key: str, value: str) -> None: ...
    def get(self, key: str, seconds: float) -> bytes: ...


def _text(name: str, value: Value) -> bytes:
    if isinstance(value, list | tuple) and name in _ARGUMENT_LISTS:
        value = ",".join(map(str, value))
    if isinstance(value, os.PathLike):
        return os.fsencode(value)
    return os.fsencode(str(int(value) if isinstance(value, bool) else value))


def check_argument_names(values: Mapping[str, Value], kernel: str, params: Sequence[str]) -> None:
    """For settings that were written for this one kernel."""
    for setting in _ARGUMENT_LISTS:
        for item in os.fsdecode(_text(setting, values.get(setting) or "")).split(","):
            name = item.partition("[")[0].strip()
            if name and ":" not in item and not name.isdigit() and name not in params:
                raise InvalidError(
                    f"{setting} names {name!r}, which is no parameter of {kernel}; "
                    f"its parameters are {', '.join(params)}"
                )


class Settings:
    """The defaults, then the TRITUNE_* variables as they are now, then the values not None."""

    shared_exchange: ClassVar[Exchange | None] = None

    def __init__(self, values: Mapping[str, Value]) -> None:
        self.handle = _native.settings_create()
        for name, value in values.items():
            if value is not None:
                _native.settings_set(self.handle, name, _text(name, value))
        self._exchange = exchange = Settings.shared_exchange
        if exchange:
            _native.settings_set_exchange(self.handle, exchange, exchange.rank, exchange.ranks)

    def __getitem__(self, name: str) -> str:
        return _native.settings_get(self.handle, name)


class Setting(NamedTuple):
    name: str
    kind: str
    default: str
    help: str
    value: str


def settings() -> dict[str, Setting]:
    """Every setting, with the value that it has in this environment."""
    now = Settings({})
    return {row[0]: Setting(*row, now[row[0]]) for row in _native.setting_table()}
