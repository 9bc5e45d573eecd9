"""A space with a time and a compile time for each of its configs."""

import csv
import gzip
import math
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ... import ConfigSpace, InvalidError, read_t4
from ..._library.t4 import Result, space_of

Point = tuple[int, ...]
"""For each parameter, the index of one of its values."""

TRITON = Path(__file__).with_name("spaces")
_SUFFIXES = (".csv", ".csv.gz", ".json", ".json.gz")
_MEASURED_COLUMNS = ("time_ms", "compile_ms", "registers", "spills", "shared")
# For each made-up parameter, the percentage that each of its values adds to a time.
_PADDING = ((2, 0, 1, 3), (3, 2, 1, 0), (1, 3, 0, 2), (0, 2, 3, 1), (0, 2, 1, 3))


class Measured(NamedTuple):
    time_us: float | None
    compile_seconds: float


class Recording:
    """Parameters that have one value are left out."""

    def __init__(self, name: str, results: Sequence[Result]) -> None:
        times = [time for _, time, _ in results if time is not None]
        if len(results) < 2 or not times:
            raise InvalidError("a replay needs two configs, and one that has a time")
        if any(config.keys() != results[0][0].keys() for config, _, _ in results):
            raise InvalidError("a replay needs the same parameters in every config")
        varied = [n for n, first in results[0][0].items() if any(r[0][n] != first for r in results)]
        configs = [{name: config[name] for name in varied} for config, _, _ in results]
        self.name, self.best_us, self.size = name, min(times), len(results)
        self._use(space_of(configs))
        self._measured = {
            self.point_of(config): Measured(*result[1:])
            for config, result in zip(configs, results, strict=True)
        }
        if len(self._measured) < len(results):
            raise InvalidError("a config is recorded twice")
        self._points = list(self._measured)

    def _use(self, space: ConfigSpace) -> None:
        self.space, self.parameters = space, space.parameters

    def point_of(self, config: dict[str, Any]) -> Point:
        return self.space._point_of(config)

    def config_at(self, point: Point) -> dict[str, Any]:
        return self.space._values_at(point)

    def point_numbered(self, number: int) -> Point:
        """The numbers are those below `size`."""
        return self._points[number]

    def find(self, point: Point) -> Measured | None:
        """None for a combination that is not in the space."""
        return self._measured.get(point)


class Padded(Recording):
    """A recording with five made-up parameters of four values, and so 1,024 times the points."""

    def __init__(self, base: Recording) -> None:
        self._base, self._added = base, len(_PADDING)
        self.name, self.best_us, self.size = base.name, base.best_us, base.size * 4**self._added
        assert not base.space.conditions, "only a space that has every combination is padded"
        self._use(ConfigSpace(base.parameters | {f"pad{i}": range(4) for i in range(self._added)}))

    def point_numbered(self, number: int) -> Point:
        number, rest = divmod(number, 4**self._added)
        return self._base.point_numbered(number) + tuple(
            rest // 4**i % 4 for i in range(self._added)
        )

    def find(self, point: Point) -> Measured | None:
        found = self._base.find(point[: -self._added])
        if not found or found.time_us is None:
            return found
        pairs = zip(_PADDING, point[-self._added :], strict=True)
        factor = math.prod(1 + costs[index] / 100 for costs, index in pairs)
        return found._replace(time_us=found.time_us * factor)


def _read_row(row: dict[str, str]) -> Result:
    config = {name: int(value) for name, value in row.items() if name not in _MEASURED_COLUMNS}
    time_us = 1e3 * float(row["time_ms"]) if row["time_ms"] else None
    compile_seconds = float(row["compile_ms"]) / 1e3
    if not (0 <= compile_seconds < math.inf and (time_us is None or 0 < time_us < math.inf)):
        raise ValueError("a time is not a positive number")
    return config, time_us, compile_seconds


def _read_csv(path: Path) -> list[Result]:
    try:
        with gzip.open(path, "rt") if path.suffix == ".gz" else path.open() as file:
            return list(map(_read_row, csv.DictReader(file)))
    except (
        KeyError,
        TypeError,
        ValueError,
        EOFError,
        csv.Error,
        zlib.error,
        gzip.BadGzipFile,
    ) as e:
        columns = "columns of integers, time_ms and compile_ms"
        raise InvalidError(f"{path} is no table with {columns} ({e!r})") from None


def read_recording(path: Path) -> Recording:
    results = _read_csv(path) if path.name.endswith(_SUFFIXES[:2]) else read_t4(path)[1]
    try:
        return Recording(Path(path.name.removesuffix(".gz")).stem, results)
    except InvalidError as error:
        raise InvalidError(f"{path}: {error}") from None


def read_folder(folder: Path) -> list[Recording]:
    paths = sorted(path for path in folder.iterdir() if path.name.endswith(_SUFFIXES))
    if not paths:
        raise InvalidError(f"{folder} has no file whose name ends in {', '.join(_SUFFIXES)}")
    return list(map(read_recording, paths))
