"""The replay's results as Markdown tables, with their columns aligned."""

from ..results import Data, find
from .scores import EFFORTS, SUITES, targets

Table = list[list[str]]


def _share(result: Data) -> float:
    return float(result["thinking_seconds"] / result["seconds"]) if result["seconds"] else 0


def _scores(suite: str, results: Data) -> Table:
    rows = [
        [name, str(result["seeds"]), *(f"{result['scores'][effort]:.3f}" for effort in EFFORTS)]
        for name, result in results.items()
    ]
    return [[SUITES[suite], "seeds", *EFFORTS], *rows]


def _whole_searches(data: Data) -> Table:
    header = ["tritune, to its own end", "score", "evaluations", "simulated s", "thinking, ms"]
    rows = [
        [
            title,
            f"{result['scores']['the end']:.3f}",
            f"{result['evaluations']:.0f}",
            f"{result['seconds']:.1f}",
            f"{1e3 * result['thinking_seconds']:.0f}",
            f"{_share(result):.1%}",
            f"{max(map(_share, result['spaces'])):.1%}",
        ]
        for suite, title in SUITES.items()
        if (result := find(data, suite, "tritune"))
    ]
    return [[*header, "its share", "in the worst space"], *rows]


def _render(table: Table) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    rows = [table[0], ["-" * width for width in widths], *table[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


def markdown(data: Data) -> str:
    tables = [
        *(_scores(suite, data[suite]) for suite in SUITES if suite in data),
        _whole_searches(data),
        [["Target", "figure", "bound", "verdict"], *(target.cells for target in targets(data))],
    ]
    return "\n\n".join(_render(table) for table in tables if len(table) > 1)
