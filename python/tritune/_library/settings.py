"""The library's settings, given as keywords."""

import atexit
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import ClassVar, NamedTuple, Protocol

from .. import _native
from .errors import InvalidError

Buckets = Mapping[str, str | Sequence[int]]
Value = bool | int | float | str | os.PathLike[str] | Sequence[str | int] | Buckets | None

_ARGUMENT_LISTS = ("outputs", "uncompared", "overwritable")
_RULE = re.compile(r"[^\s,=]+=(pow2|\d+(/\d+)*)")

_native.set_logging(True)
# The library's threads must not call into an interpreter that is shutting down.
atexit.register(_native.set_logging, False)


class Exchange(Protocol):
    rank: int
    ranks: int

    def put(self, key: str, value: str) -> None: ...
    def get(self, key: str, seconds: float) -> bytes: ...


def _rule(name: object, bounds: object) -> str:
    is_list = isinstance(bounds, Iterable) and not isinstance(bounds, str)
    rule = f"{name}={'/'.join(map(str, bounds)) if is_list else bounds}"  # type: ignore[call-overload]
    if not (is_list or bounds == "pow2") or not _RULE.fullmatch(rule):
        raise InvalidError(
            f"buckets gives {name!r}: {bounds!r}, but takes a parameter's name with 'pow2' or a "
            "list of whole numbers that rise"
        )
    return rule


def _text(name: str, value: Value) -> bytes:
    if isinstance(value, Mapping) and name == "buckets":
        value = ",".join(map(_rule, value.keys(), value.values()))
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


def check_bucket_names(values: Mapping[str, Value], kernel: str, keys: Sequence[str]) -> None:
    """Likewise."""
    text = os.fsdecode(_text("buckets", values.get("buckets") or ""))
    for pattern, name, _ in _native.bucket_rules(text):
        if not pattern and name not in keys:
            raise InvalidError(
                f"buckets names {name!r}, which is not in {kernel}'s key, {list(keys)}"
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

    def buckets_of(self, kernel: str) -> dict[str, bytes]:
        """The bounds for each name, in the extension's form."""
        rules = _native.bucket_rules(self["buckets"])
        return {
            name: bounds for pattern, name, bounds in rules if fnmatchcase(kernel, pattern or "*")
        }


class Setting(NamedTuple):
    """One setting, as `tritune.settings` returns it, with its default and its present value."""

    name: str
    kind: str
    default: str
    help: str
    value: str


def settings() -> dict[str, Setting]:
    """Every setting, with the value that it has in this environment."""
    now = Settings({})
    return {row[0]: Setting(*row, now[row[0]]) for row in _native.setting_table()}
