"""A kernel's table: the config that each of its keys runs."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from .kernel import File
from .report import aligned, printable


@dataclass(frozen=True)
class Row:
    """One key. `time_us` is 0 where the config was not timed for it."""

    key: str
    sizes: dict[str, tuple[int, int]]
    """The least and the most of each whole number in the key."""
    config: str
    time_us: float
    choice: str


@dataclass(frozen=True, repr=False)
class Table:
    """It prints with a line for each key, in the order of their sizes."""

    name: str
    rows: tuple[Row, ...]

    def to_json(self) -> str:
        """The kernel's name and its rows as JSON, with a line for each row."""
        rows = ",\n".join(f"    {json.dumps(asdict(row))}" for row in self.rows)
        return f'{{\n  "name": {json.dumps(self.name)},\n  "rows": [\n{rows}\n  ]\n}}\n'

    def save(self, file: File) -> None:
        """Writes the JSON, which has a line for each row."""
        Path(file).write_text(self.to_json())

    def __repr__(self) -> str:
        rows = [("key", "config", "time us", "choice")]
        for row in self.rows:
            time = f"{row.time_us:.2f}" if row.time_us else ""
            rows.append((printable(row.key), printable(row.config), time, row.choice))
        return "\n".join([printable(self.name), *aligned(rows, "<<><")])
