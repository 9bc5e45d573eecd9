"""What the children that tune a workload share, whichever framework they use."""

import dataclasses
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from .._library.report import Report
from .results import Data
from .workloads import WORKLOADS, Workload


def load_workload(name: str, quick: bool) -> Workload:
    workload = WORKLOADS[name]
    return dataclasses.replace(workload, configs=workload.configs[:2]) if quick else workload


class ImagesOnly:
    """A copy of the store without its verdicts: a tuning there compiles nothing, and does all the
    rest. The store itself stays as the first call left it."""

    def __init__(self) -> None:
        store = Path(os.environ["TRITUNE_CACHE_DIR"])
        self._path = Path(tempfile.mkdtemp(dir=store.parent))
        shutil.copytree(store, self._path, dirs_exist_ok=True)

    def reset(self) -> Path:
        with suppress(FileNotFoundError):
            shutil.rmtree(self._path / "v1" / "verdicts")
        return self._path


def profile(report: Report, choice: str, seconds: float) -> Data:
    """Where the seconds went. Raises unless the winner was chosen as `choice` says."""
    if report.choice != choice or (choice == "tuned" and any(o.stored for o in report.outcomes)):
        raise AssertionError(f"the winner was to be {choice} in this process:\n{report}")
    wrong = [o for o in report.outcomes if o.verdict not in ("passed", "does not fit the device")]
    return {
        "seconds": seconds,
        "compile": report.compile_seconds,
        "measure": report.measure_seconds,
        "rest": seconds - report.compile_seconds - report.measure_seconds,
        "timed launches": report.timed_launches,
        "pick": report.winner_index,
        "notes": [*report.notes, *(f"{o.description}: {o.verdict}: {o.message}" for o in wrong)],
    }
