"""What a kernel knows of the keys that it has met.

A key is a member of the kernel's `cache`. A family is the keys that differ only in bucketed sizes.
"""

import math
import threading
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from . import _native, _triton
from ._library.output import log
from ._library.report import Outcome, Report
from ._library.table import Row, Table

MOST_KEYS = 4096
_HARMFUL = ("execution failed", "timed out", "wrote out of bounds", "wrong result")

Outcomes = Sequence[tuple[Any, Outcome]]
"""Each config with its own."""


def describe(config: Any) -> str:
    return _triton.describe_config(config.all_kwargs())


def ranked(winner: Any, outcomes: Outcomes) -> list[Any]:
    """The winner, and then the other configs that have passed, by their times."""
    timed = [(c, o) for c, o in outcomes if o.verdict == "passed" and o.samples and c is not winner]
    return [winner, *(config for config, _ in sorted(timed, key=lambda pair: pair[1].time_us))]


@dataclass(eq=False)
class Known:
    """One key."""

    key: tuple[object, ...]
    names: Sequence[str]
    """Those of its first members."""
    family: Hashable
    place: tuple[float, ...]
    """The logarithms of its bucketed sizes."""
    ranking: list[Any] = field(default_factory=list)
    """The configs that it may run. It runs the first."""
    choice: str = "none"
    time_us: float = 0
    loan: float = math.inf
    """The distance to the tuned key that it has borrowed from."""
    ran: set[str] = field(default_factory=set)
    """The descriptions of the configs that have run before its tuning ended."""
    unfit: int = 0
    """So many configs in a row have not fitted a launch."""
    has_job: bool = False
    wants_snapshot: bool = False
    next_try: float = 0
    needs_foreground: bool = False

    @property
    def is_interim(self) -> bool:
        return self.choice in ("interim", "borrowed")

    @property
    def is_held_back(self) -> bool:
        """Its next launch is to wait for a tuning."""
        return self.is_interim and self.needs_foreground

    def distance_to(self, other: "Known") -> float:
        return math.dist(self.place, other.place)

    def take(self, report: Report, winner: Any, outcomes: Outcomes) -> None:
        assert report.winner
        self.ranking, self.wants_snapshot = ranked(winner, outcomes), False
        self.choice, self.time_us = report.choice, report.winner.time_us

    def warn_of_harm(self, kernel: str, outcomes: Outcomes) -> None:
        """Once for each config that has run."""
        for config, outcome in outcomes:
            if outcome.verdict in _HARMFUL and describe(config) in self.ran:
                self.ran.discard(describe(config))
                log.warning(
                    '%s: "%s" has already run for the key %s, and is now rejected, so those '
                    "launches may have given wrong results: %s",
                    *(kernel, outcome.description, self.key, outcome.message),
                )


@dataclass
class _Family:
    members: dict[object, Known] = field(default_factory=dict)
    harmful: set[str] = field(default_factory=set)
    """The descriptions of the configs that have done harm for any of them."""


class Keys:
    """It keeps the latest `MOST_KEYS`. Any thread may use it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._all: dict[object, Known] = {}
        self._families: dict[Hashable, _Family] = {}

    def find(self, key: object) -> Known | None:
        return self._all.get(key)

    def add(
        self, key: tuple[Any, ...], names: Sequence[str], buckets: dict[str, bytes]
    ) -> tuple[Known, Known | None]:
        """The key's record, which may be new, and the one that has made room for it."""
        sizes = [i for i, name in enumerate(names) if name in buckets and type(key[i]) is int]
        family = tuple(int if i in sizes else part for i, part in enumerate(key))
        place = tuple(math.log2(abs(key[i]) + 1) for i in sizes)
        with self._lock:
            known = self._all.setdefault(key, Known(key, names, family, place))
            self._families.setdefault(known.family, _Family()).members[key] = known
            if len(self._all) <= MOST_KEYS:
                return known, None
            oldest = self._all.pop(next(iter(self._all)))
            members = self._families[oldest.family].members
            del members[oldest.key]
            if not members:
                del self._families[oldest.family]
            return known, oldest

    def _family_of(self, known: Known) -> _Family:
        return self._families.get(known.family) or _Family()

    def relatives(self, known: Known) -> list[Known]:
        """The rest of its family that has a config."""
        with self._lock:
            return [
                k for k in self._family_of(known).members.values() if k.ranking and k is not known
            ]

    def _lend(self, lender: Known, known: Known) -> bool:
        harmful = self._family_of(known).harmful
        ranking = [c for c in lender.ranking if not harmful or describe(c) not in harmful]
        if ranking:
            known.ranking, known.choice, known.time_us = ranking, "borrowed", 0
            known.loan = math.inf if lender.is_interim else known.distance_to(lender)
        return bool(ranking)

    def borrow(self, known: Known) -> bool:
        """Gives it the configs of the nearest key that is tuned, or else of one that has checked
        some, without those that have done harm in the family."""
        lenders = [other for other in self.relatives(known) if other.choice != "borrowed"]
        lenders = [other for other in lenders if not other.is_interim] or lenders
        return bool(lenders) and self._lend(min(lenders, key=known.distance_to), known)

    def share_result(self, tuned: Known, outcomes: Outcomes) -> list[Known]:
        """Lends its configs to those of its family that run a harmful one or a farther key's, and
        returns them."""
        harmful = {describe(config) for config, o in outcomes if o.verdict in _HARMFUL}
        self._family_of(tuned).harmful |= harmful
        return [
            other
            for other in self.relatives(tuned)
            if other.is_interim
            and (other.distance_to(tuned) < other.loan or (harmful and harmful & other.ran))
            and self._lend(tuned, other)
        ]

    def _rows(self, buckets: dict[str, bytes]) -> Iterator[Row]:
        with self._lock:
            every = [known for known in self._all.values() if known.ranking]
        for known in every:
            sizes, parts = {}, []
            for name, value in zip(known.names, known.key, strict=False):
                if type(value) is int and name in buckets and abs(value) < 2**63:
                    sizes[name] = _native.bucket_of(value, buckets[name])
                    value = "{}..{}".format(*sizes[name])
                elif type(value) is int:
                    sizes[name] = value, value
                parts.append(f"{name}={value}")
            text = ", ".join([*parts, *map(str, known.key[len(known.names) :])])
            yield Row(text, sizes, describe(known.ranking[0]), known.time_us, known.choice)

    def table(self, name: str, buckets: dict[str, bytes]) -> Table:
        rows = sorted(self._rows(buckets), key=lambda row: (list(row.sizes.values()), row.key))
        return Table(name, tuple(rows))
