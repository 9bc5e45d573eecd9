"""One tuning with no stored verdict, and what it said of each config."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from ... import Error, autotune
from ..results import Data
from .case import Named
from .subjects import Subject


def tune(subject: Subject, configs: Sequence[Any], arguments: Named, store: Path) -> Data:
    """A tuning that ends with no winner is a result too, with no `pick`."""
    kernel = autotune(configs, [], **subject.options, cache_dir=store)(subject.function)
    torch.cuda.synchronize()
    start, trouble = time.perf_counter(), []
    try:
        kernel[subject.grid](**arguments)
    except Error as error:
        if not error.report or not error.report.outcomes:
            raise
        kernel.report, trouble = error.report, [str(error)]
    torch.cuda.synchronize()
    seconds, report = time.perf_counter() - start, kernel.report
    assert report
    if any(o.stored for o in report.outcomes) or (report.choice != "tuned" and not trouble):
        raise AssertionError(f"the configs were to be tuned in this process:\n{report}")
    return {
        "configs": [o.description for o in report.outcomes],
        "verdicts": [o.verdict for o in report.outcomes],
        "messages": [o.message for o in report.outcomes],
        "time_us": [o.time_us for o in report.outcomes],
        "pick": None if trouble else report.winner_index,
        "notes": [*report.notes, *trouble],
        "seconds": seconds,
        "compile": report.compile_seconds,
        "measure": report.measure_seconds,
    }
