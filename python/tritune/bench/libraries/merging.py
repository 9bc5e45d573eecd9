"""Takes the section's runs from the results of other invocations."""

import json
from collections.abc import Sequence
from pathlib import Path

from ... import InvalidError
from ..results import Data

_MACHINE = "{card}, {cores} cores of {processor}"


def merged_runs(data: Data, files: Sequence[Path]) -> Data:
    """The runs of `data`, and those that it lacks from the files, of which a later one wins.

    A comparison of picks is kept only with the run of tritune that it is about, or with none.
    """
    found: Data = {}
    for source in (*(_read(file, data) for file in files), data.get("libraries", {})):
        for workload, runs in source.items():
            kept = found.setdefault(workload, {})
            if "tritune" in runs and kept.get("tritune", runs["tritune"]) != runs["tritune"]:
                kept.pop("uncut", None)
            kept |= {contender: run for contender, run in runs.items() if run}
    return found


def _read(file: Path, data: Data) -> Data:
    content = file.read_bytes()
    try:
        other = json.loads(content)
        machine, is_quick = _MACHINE.format_map(other["machine"]), other["quick"]
        same = machine == _MACHINE.format_map(data["machine"])
        origin = {} if same else {"machine": machine}
        found = {
            workload: {contender: origin | run for contender, run in runs.items() if run}
            for workload, runs in other["libraries"].items()
        }
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InvalidError(f"{file} holds no results of the section libraries") from None
    if is_quick != data["quick"]:
        raise InvalidError(f"{file} cannot be merged, since only one of the two runs is quick")
    return found
