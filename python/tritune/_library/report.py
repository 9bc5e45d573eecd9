"""What a tuning found."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any


def printable(text: str) -> str:
    """The text on one line, with control characters escaped so that a terminal shows them."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in " ".join(text.split()))


def aligned(rows: Sequence[Sequence[str]], sides: str) -> list[str]:
    """The lines of a table. `sides` has "<" or ">" for each column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(f"{c:{side}{w}}" for c, side, w in zip(row, sides, widths, strict=True)).rstrip()
        for row in rows
    ]


@dataclass(frozen=True)
class Outcome:
    """One candidate's verdict. Times are in microseconds, and 0 where it was not timed."""

    description: str
    verdict: str
    message: str = ""
    time_us: float = 0
    spread_us: float = 0
    samples: int = 0
    registers: int = 0
    spill_bytes: int = 0
    scratch_bytes: int = 0
    stored: bool = False
    backend: str = "call"


@dataclass(frozen=True, repr=False)
class Report:
    """A tuning's result, which prints as a table. `json` is its line in the log file."""

    name: str
    device: str
    choice: str
    outcomes: tuple[Outcome, ...]
    winner_index: int | None
    notes: tuple[str, ...]
    partial: bool
    compiled: int
    timed_launches: int
    compile_seconds: float
    measure_seconds: float
    json: str = field(compare=False)
    evidence: dict[str, Any] = field(default_factory=dict, compare=False)
    """What the result rests on; empty for a record that does not say."""

    @property
    def winner(self) -> Outcome | None:
        """The outcome of the config that was chosen, or None if there is none."""
        return None if self.winner_index is None else self.outcomes[self.winner_index]

    def _row(self, outcome: Outcome) -> list[str]:
        timed = outcome.samples > 0
        return [
            "*" if outcome is self.winner else "",
            printable(outcome.description),
            outcome.verdict,
            f"{outcome.time_us:.2f}" if timed else "",
            f"{outcome.spread_us:.2f}" if timed else "",
            *(str(n or "") for n in (outcome.samples, outcome.registers, outcome.spill_bytes)),
        ]

    def __repr__(self) -> str:
        order = sorted(
            self.outcomes, key=lambda o: (o is not self.winner, not o.samples, o.time_us)
        )
        rows = [["", "config", "verdict", "time us", "spread", "samples", "registers", "spills"]]
        rows += map(self._row, order)
        title = f"{self.name} on {self.device}: {self.choice}{', partial' if self.partial else ''}"
        lines = [printable(title), *aligned(rows, "<<<>>>>>")]
        lines += (printable(f"{o.description}: {o.message}") for o in order if o.message)
        lines += (printable(f"note: {note}") for note in self.notes)
        return "\n".join(lines)


def parse_report(line: str) -> Report:
    record = json.loads(line)
    known = [each.name for each in fields(Outcome)]
    return Report(
        name=record["name"],
        device=record["device"],
        choice=record["choice"],
        outcomes=tuple(
            Outcome(**{name: candidate[name] for name in known if name in candidate})
            for candidate in record["candidates"]
        ),
        winner_index=record["winner"],
        notes=tuple(record["notes"]),
        partial=record["partial"],
        compiled=record["compiled"],
        timed_launches=record["timed_launches"],
        compile_seconds=record["compile_seconds"],
        measure_seconds=record["measure_seconds"],
        json=line,
        evidence=record.get("evidence") or {},
    )
