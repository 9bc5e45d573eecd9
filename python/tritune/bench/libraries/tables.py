"""The section's results as tables, and remarks that name each miss."""

from collections.abc import Iterator

from ..results import Data, find
from .runs import WORKLOADS
from .scores import MOST_DISTANCE, is_finished, scores, seconds

Table = list[list[str]]


def _first_steps(data: Data) -> Table:
    def cell(workload: str, contender: str) -> str:
        found = seconds(data, workload, contender)
        over = "" if is_finished(data, workload, contender) else "over "
        return "" if found is None else f"{over}{found:.1f}"

    rows = [[name, *(cell(name, c) for c in ("stock", "tritune", "single"))] for name in WORKLOADS]
    header = ["First step, s", "stock", "tritune", "one config each"]
    return [header, *(row for row in rows if any(row[1:]))]


def _checks(data: Data) -> Table:
    rows = [["Library", "tunings", "configs", "not reached", "right configs rejected"]]
    rows[0] += ["distance from Triton's results", "picks, µs", "over uncut"]
    for name, score in scores(data).items():
        tunings = data["libraries"][name]["tritune"]["tunings"].values()
        configs = sum(each["configs"] for each in tunings)
        row = [name, *map(str, (score.tunings, configs, score.missed, len(score.false_alarms)))]
        row.append(f"{score.distance[0]:.2%}" if score.distance else "")
        picks = score.picks_us
        rows.append(
            row + ([f"{picks[0]:.0f}", f"{picks[0] / picks[1] - 1:+.1%}"] if picks else ["", ""])
        )
    return rows


def library_tables(data: Data) -> list[Table]:
    return [_first_steps(data), _checks(data)]


def library_remarks(data: Data) -> Iterator[str]:
    """Of each tuning's false alarms, the first."""
    for name, score in scores(data).items():
        for tuning, config, reason in {a[0]: a for a in reversed(score.false_alarms)}.values():
            yield f"False alarm: {name}, {tuning}, {config}: {reason[:200]}"
        for tuning, configs in (find(data, "libraries", name, "tritune", "wrong") or {}).items():
            yield f"Rightly rejected: {name}, {tuning}: {len(configs)}, such as {configs[0]}"
        if 0 < score.compared < score.tunings:
            yield f"Compared with uncut: {name}, only {score.compared} of {score.tunings} tunings"
        if score.distance and not is_finished(data, name, "stock"):
            yield f"Compared with Triton on tritune's picks, for lack of a stock run: {name}"
        if score.distance and score.distance[0] > MOST_DISTANCE:
            yield f"Results differ: {name}, {score.distance[1]}"
    runs = [run for each in (data.get("libraries") or {}).values() for run in each.values()]
    if any(run.get("overlapped") for run in runs):
        yield "Triton's runs of the libraries shared the machine, with one core each."
    for machine in dict.fromkeys(run["machine"] for run in runs if "machine" in run):
        yield f"Some runs of the libraries were merged from another machine: {machine}."
