"""The section's results as tables, which name each miss."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import product

from ..results import Data, find
from .bugs import ASSUMPTION, KINDS
from .scores import INPUTS, UNUSABLE, FalseAlarm, false_alarms, judge_pick, kernels, planted, plants

Table = list[list[str]]


def _kernels(data: Data) -> Table:
    alarms = Counter((a.kernel, "planted" if a.beside else a.inputs) for a in false_alarms(data))
    header = ["Kernel", "kind", "right configs", "false alarms: random", "zeros", "beside a bug"]
    rows = [[*header, "fastest, µs", "pick over it"]]
    for name, kernel in kernels(data).items():
        counts = [len(kernel["right"]), *(alarms[name, each] for each in (*INPUTS, "planted"))]
        fastest = min(filter(None, kernel["timing"]["time_us"]))
        over = judge_pick(kernel)[0]
        pick = "no right pick" if over is None else f"+{over:.1%}"
        rows.append([name, kernel["kind"], *map(str, counts), f"{fastest:.1f}", pick])
    return rows


def _bugs(data: Data) -> Table:
    columns, tunings = list(product(INPUTS, ("own", "shared"))), list(planted(data))

    def cell(*place: str) -> str:
        found = [t.rejected for t in tunings if (t.bug, t.inputs, t.tile) == place]
        return f"{sum(found)} of {len(found)}" if found else ""

    rows = [[bug, *(cell(bug, *column) for column in columns)] for bug in (*KINDS, ASSUMPTION)]
    header = ["Rejected", *(f"{inputs}, {tile} tile" for inputs, tile in columns)]
    return [header, *(row for row in rows if any(row[1:]))]


def _escapes(data: Data) -> Table:
    tiles = defaultdict(list)
    for t in planted(data):
        if not t.rejected:
            tiles[t.bug, t.kernel, t.inputs].append(t.tile + " (won)" * t.won)
    rows = [
        [bug, kernel, *(", ".join(tiles[bug, kernel, inputs]) for inputs in INPUTS)]
        for bug, kernel in sorted({key[:2] for key in tiles})
    ]
    return [["Escaped", "kernel", *(f"tile, on {inputs}" for inputs in INPUTS)], *rows]


def _big_cache(data: Data) -> Table:
    rows = [["Big cache", "cache, MiB", "free, MiB", "tuning, s", "device, MiB", "host, MiB"]]
    for condition, found in (find(data, "evidence", "big cache") or {}).items():
        mib = [str(found[f"{key} bytes"] >> 20) for key in ("cache", "free", "device", "host")]
        rows.append([condition, *mib[:2], f"{found['seconds']:.3f}", *mib[2:]])
    return rows


def evidence_tables(data: Data) -> list[Table]:
    return [_kernels(data), _bugs(data), _escapes(data), _big_cache(data)]


def evidence_remarks(data: Data) -> Iterator[str]:
    """What the counts leave out, and each kernel's first false alarm."""
    for name, kernel in kernels(data).items():
        tuning = kernel["tunings"]["random"]
        for i, verdict in enumerate(tuning["verdicts"]):
            if i in kernel["not right"] or verdict in UNUSABLE:
                reason = verdict if verdict in UNUSABLE else "it fails PyTorch's check"
                yield f"Left out: {name}, {tuning['configs'][i]}: {reason}"
    for name, plant in plants(data):
        if not plant["wrong"]:
            yield f"Left out: {name}, {plant['bug']}, {plant['tile']} tile: its result is right"
    firsts: dict[str, FalseAlarm] = {}
    for alarm in false_alarms(data):
        firsts.setdefault(alarm.kernel, alarm)
    for name, inputs, bug, config, message in firsts.values():
        beside = f" beside a {bug}" if bug else ""
        yield f"False alarm: {name}, on {inputs}{beside}, {config}: {message[:200]}"
