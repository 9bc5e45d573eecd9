"""Reads tuning results in T4, the format that Kernel Tuner and other tuners exchange."""

import gzip
import json
import math
import os
import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

from .errors import InvalidError
from .kernel import File
from .space import _ABSENT, _MOST_STARTS, ConfigSpace

Result = tuple[dict[str, Any], float | None, float]
"""A config, its time in microseconds or None if it failed, and its compile time in seconds."""

_MOST_BYTES = 1 << 30
_MICROSECONDS = {
    name: factor
    for factor, names in (
        (1e-3, "ns nanosecond"),
        (1.0, "us \u00b5s \u03bcs microsecond"),
        (1e3, "ms millisecond milisecond"),  # published files have both spellings
        (1e6, "s sec second"),
    )
    for each in names.split()
    for name in (each, f"{each}s")
}
# Older versions of Kernel Tuner mark a failure with a time of 1e20.
_FAILURE_MARK = 1e20


def _load(path: File) -> Any:
    with open(path, "rb") as file:
        try:
            source = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
            content = bytearray()
            while len(content) <= _MOST_BYTES and (part := source.read(1 << 24)):
                content += part
            if len(content) <= _MOST_BYTES:
                return json.loads(content)
        except (ValueError, EOFError, RecursionError, zlib.error, gzip.BadGzipFile) as error:
            raise InvalidError(f"it is not whole JSON, plain or gzipped ({error})") from None
    raise InvalidError("it holds more than the limit of 1 GiB")


def _member(holder: object, name: str, kind: type) -> Any:
    """An empty one stands for a member that is missing, or of another type."""
    value = holder.get(name) if isinstance(holder, dict) else None
    return value if isinstance(value, kind) else kind()


def _number(value: Any) -> float | None:
    """A time is a number, a number as text, or a list of runs. Other text names a failure."""
    runs = value if isinstance(value, list) else [value]
    with suppress(TypeError, ValueError, OverflowError, ZeroDivisionError):
        mean = math.fsum(map(float, runs)) / len(runs)
        if 0 < mean < _FAILURE_MARK:
            return mean
    return None


def _in_microseconds(unit: str) -> float:
    if unit.lower() not in _MICROSECONDS:
        raise InvalidError(f"{unit!r} is no unit of time; the units are s, ms, us and ns")
    return _MICROSECONDS[unit.lower()]


def _time_us(entry: dict[str, Any], unit: str) -> float | None:
    if entry.get("invalidity", "correct") != "correct" or entry.get("correctness") == 0:
        return None
    objectives = [str(name) for name in _member(entry, "objectives", list)]
    measured = {_member(m, "name", str): m for m in _member(entry, "measurements", list)}
    # An objective such as a rate is passed over, if a time was measured too.
    names = [
        name for name in (*objectives, *measured) if name.lower() in ("time", "runtime", "duration")
    ]
    names += (n for n in objectives if _member(measured.get(n), "unit", str) in _MICROSECONDS)
    if measurement := next((measured[name] for name in names if name in measured), None):
        value, unit = measurement.get("value"), _member(measurement, "unit", str) or unit
    elif objectives and not names:
        raise InvalidError(f"its objective is {', '.join(objectives)}, and it measures no time")
    else:
        value = _member(entry.get("times"), "runtimes", list)
    time = _number(value)
    return time and time * _in_microseconds(unit)


def _value(name: str, value: Any) -> Any:
    parts = value if isinstance(value, list) else [value]
    if any(isinstance(part, dict | list) or part != part for part in parts):
        raise InvalidError(f"its value of {name!r} is no number, text or flat list of those")
    return tuple(value) if isinstance(value, list) else value


def _read_result(entry: Any, unit: str) -> Result:
    config = {name: _value(name, v) for name, v in _member(entry, "configuration", dict).items()}
    if not config:
        raise InvalidError("it has no configuration")
    # The schema has the first name, and Kernel Tuner writes the second.
    times = _member(entry, "times", dict)
    compiling = _number(times.get("compilation_time", times.get("compilation"))) or 0
    return config, _time_us(entry, unit), compiling * _in_microseconds(unit) / 1e6


def _read_results(document: Any) -> list[Result]:
    if not (entries := _member(document, "results", list)):
        is_cache = _member(document, "cache", dict)
        hint = "; convert a cache of Kernel Tuner's to T4 first" if is_cache else ""
        raise InvalidError(f"it has no results{hint}")
    version = _member(document, "schema_version", str)
    if version.partition(".")[0] not in ("", "1"):
        raise InvalidError(f"its schema's version is {version!r}, and only version 1 is known")
    unit = _member(document.get("metadata"), "timeunit", str) or "ms"
    results = []
    for index, entry in enumerate(entries):
        try:
            if _member(entry, "invalidity", str) != "constraints":
                results.append(_read_result(entry, unit))
        except InvalidError as error:
            raise InvalidError(f"result {index}: {error}") from None
    if not results:
        raise InvalidError("all of its results break its constraints")
    return results


def _key(config: dict[str, Any]) -> str:
    """It tells True from 1, as a space does."""
    return repr(sorted(config.items()))


def _in_order(values: Iterable[Any]) -> list[Any]:
    distinct = list({repr(value): value for value in values}.values())
    are_numbers = all(isinstance(value, int | float) for value in distinct)
    return sorted(distinct) if are_numbers else distinct


def _is_among(configs: Sequence[dict[str, Any]]) -> Callable[[dict[str, Any]], bool]:
    keys = frozenset(map(_key, configs))
    return lambda config: _key(config) in keys


def space_of(configs: Sequence[dict[str, Any]]) -> ConfigSpace:
    """The space that has these distinct configs, and no others."""
    names = dict.fromkeys(name for config in configs for name in config)
    parameters = {name: _in_order(c.get(name, _ABSENT) for c in configs) for name in names}
    size = math.prod(map(len, parameters.values()))
    conditions = [_is_among(configs)] if len(configs) < size else []
    # Random draws would not find a few configs in a large space, so a search is given their list.
    if len(configs) <= _MOST_STARTS and size > 2000 * len(configs):
        return ConfigSpace.around(configs, conditions=conditions)
    return ConfigSpace(parameters, conditions=conditions)


def read_t4(path: File) -> tuple[ConfigSpace, list[Result]]:
    """The space of the configs in a T4 file, and for each the arguments of `Search.tell`: the
    config, its time in microseconds or None if it failed, and its compile time in seconds."""
    try:
        fastest: dict[str, Result] = {}
        for result in _read_results(_load(path)):
            known = fastest.setdefault(key := _key(result[0]), result)
            if (result[1] or math.inf) < (known[1] or math.inf):
                fastest[key] = result
        results = list(fastest.values())
        return space_of([config for config, _, _ in results]), results
    except InvalidError as error:
        raise InvalidError(f"cannot read {os.fsdecode(path)} as T4: {error}") from None
