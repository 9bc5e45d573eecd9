"""The results as text."""

from collections.abc import Iterator
from typing import Any

from .compiling.scores import compile_table
from .evidence.tables import evidence_remarks, evidence_tables
from .judging import excess
from .libraries.tables import library_remarks, library_tables
from .results import CONDITIONS, RUNTIMES, Data, find
from .searching.scores import search_table
from .serving.scores import serving_table
from .targets import judge_picks, targets, total

Table = list[list[str]]

PHASES = (
    ("First call, empty caches", "cold", "seconds"),
    ("Measuring phase", "measuring", "measure"),
    ("New process, warm store", "warm", "seconds"),
)


def figure(value: float | None) -> str:
    return "" if value is None else f"{value:.0f}" if value >= 1000 else f"{value:.3g}"


def caption(data: Data) -> list[str]:
    machine = data["machine"]
    lines = [
        "{card}, {cores} cores of {processor}, {date}.".format_map(machine),
        ", ".join(f"{name} {version}" for name, version in machine["versions"].items()) + ".",
    ]
    if machine["settings"]:
        lines.append(f"Settings from the environment: {machine['settings']}.")
    if data["quick"]:
        lines.append("A quick run: these figures mean nothing.")
    return lines


def latencies(data: Data) -> dict[str, dict[str, float]]:
    """The medians in microseconds, under a title for each group that was measured."""
    groups = {
        "Launch from C, 1 thread": find(data, "c-launch", "1 thread"),
        "Launch from C, 8 threads": find(data, "c-launch", "8 threads"),
        "Launch from Python": find(data, "python-launch"),
        "Chain of 100 calls, command buffers on": find(data, "jax", "chain", "on"),
        "Chain of 100 calls, command buffers off": find(data, "jax", "chain", "off"),
        "Flax training step": find(data, "jax", "step"),
        "Matmul with run-time sizes": find(data, "jax", "beside_pytorch"),
        "RMS norm of 16 members": find(data, "jax", "under_vmap"),
        "Pallas matmul": find(data, "jax", "pallas"),
    }
    return {
        title: {name: times["median"] for name, times in group.items()}
        for title, group in groups.items()
        if group
    }


def _phases(data: Data) -> Iterator[Table]:
    names = data["workloads"]
    for title, section, key in PHASES:
        rows = []
        for runtime in RUNTIMES:
            parts = {runtime: key}
            if runtime.startswith("tritune") and key == "seconds":
                parts |= {f"of that, {part}": part for part in ("compile", "measure", "rest")}
            elif runtime == "tritune.jax":
                parts["the whole first run"] = "first run"
            for label, part in parts.items() if find(data, section, runtime) else ():
                values = [find(data, section, runtime, name, part) for name in names]
                rows.append(
                    [label, *map(figure, [*values, total(data, section, runtime, part, names)])]
                )
        yield [[f"{title}, s", *names, "sum"], *rows]


def _choice(data: Data) -> Table:
    def picks(name: str, condition: str) -> str:
        judged = judge_picks(data, name, condition)
        good = sum(close for _, close in judged)
        return f"{good} of {len(judged)}, +{max(judged)[0]:.1%}" if judged else ""

    def long(name: str, l2: str) -> list[str]:
        found = find(data, "choice", name, "long", l2)
        if not found:
            return ["", ""]
        halves = found["halves"]
        bests = [half.index(min(filter(None, half))) for half in halves]
        apart = max(excess(half, best)[0] for half in halves for best in bests)
        return [figure(min(filter(None, found["time_us"]))), f"+{apart:.1%}" * (len(halves) > 1)]

    def tritons(name: str) -> str:
        times = find(data, "choice", name, "long", "cold", "time_us")
        pick = find(data, "cold", "triton", name, "pick")
        return f"+{excess(times, pick)[0]:.1%}" if times and pick is not None else ""

    names = list(find(data, "choice") or ())
    rows = [[condition, *(picks(name, condition) for name in names)] for condition in CONDITIONS]
    rows.append(["Triton's one pick, cold L2", *map(tritons, names)])
    for l2 in ("cold", "warm"):
        labels = [f"The best, {l2} L2, µs", f"One half's best in the other half, {l2} L2"]
        rows += map(list, zip(labels, *(long(name, l2) for name in names), strict=True))
    return [["Good picks, and the worst over the best", *names], *(r for r in rows if any(r[1:]))]


def _scaling(data: Data) -> Table:
    rows = [["Scaling", "candidates", "a buffer, MiB", "first call, s", "measuring, s"]]
    rows[0] += ["host, MiB", "device, MiB"]
    keys = ("candidates", "buffer bytes", "seconds", "measure", "host bytes", "device bytes")
    for case, found in (find(data, "scaling") or {}).items():
        rows.append([case, *(figure(found[k] / (1 << 20 if "bytes" in k else 1)) for k in keys)])
    return rows


def _first_steps(data: Data) -> Table:
    steps = find(data, "jax", "first step") or {}
    return [["Flax, first step", "s"], *([k, figure(v["seconds"])] for k, v in steps.items())]


def _edges(data: Data) -> Table:
    edges = find(data, "jax", "edges") or {}
    cases = next(iter(edges.values()), ())
    rows = [[case, *(found[case].partition(":")[0] for found in edges.values())] for case in cases]
    return [["Edge case", *edges], *rows]


def _notes(data: Any, where: tuple[str, ...] = ()) -> Iterator[str]:
    """What a tuning did not do as usual, such as running without isolation."""
    for each in data if isinstance(data, list) else ():
        yield from _notes(each, where)
    for key, value in data.items() if isinstance(data, dict) else ():
        if key == "notes":
            yield from (f"{', '.join(where[:3])}: {note[:200]}" for note in value)
        else:
            yield from _notes(value, (*where, key))


def _tables(data: Data) -> list[Table]:
    times = [
        [title if i == 0 else "", name, figure(median)]
        for title, group in latencies(data).items()
        for i, (name, median) in enumerate(group.items())
    ]
    tables = [
        *_phases(data),
        _choice(data),
        [["Median time", "of", "µs"], *times],
        _scaling(data),
        _first_steps(data),
        _edges(data),
        *evidence_tables(data),
        *library_tables(data),
        search_table(data),
        serving_table(data),
        compile_table(data),
        [["Target", "figure", "bound", "verdict"], *(target.cells for target in targets(data))],
    ]
    return [table for table in tables if len(table) > 1]


def _remarks(data: Data) -> list[str]:
    notes = list(dict.fromkeys(_notes(data)))
    lines = [*evidence_remarks(data), *library_remarks(data)]
    lines += (f"Note: {note}" for note in notes[:5])
    if notes[5:]:
        lines.append(f"The JSON has {len(notes) - 5} more notes.")
    for error in data["errors"]:
        lines.append(f"Failed: {error['where']}: {error['traceback'].splitlines()[-1][:200]}")
    return lines


def markdown(data: Data) -> str:
    blocks = ["\n".join(caption(data))]
    *details, verdicts = _tables(data)
    for header, *rows in (verdicts, *details):
        lines = [header, ["---"] * len(header), *rows]
        blocks.append("\n".join(f"| {' | '.join(line)} |" for line in lines))
    return "\n\n".join(blocks + _remarks(data))


def summary(data: Data) -> str:
    """For a terminal, where the targets come last."""
    blocks = []
    for table in _tables(data):
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)
        blocks.append("\n".join(lines))
    return "\n\n".join([*blocks, "\n".join(caption(data) + _remarks(data))])
