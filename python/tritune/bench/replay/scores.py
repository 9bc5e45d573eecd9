"""A strategy's scores on a suite of recordings, and the targets for tritune's."""

import statistics
import zlib
from collections.abc import Sequence

from ..judging import Target
from ..results import Data, find
from .recordings import Recording
from .strategies import replay

SEEDS = 20
SUITES = {"triton": "Triton", "further": "Further spaces", "million": "A million points"}
EFFORTS: dict[str, Data] = {
    "64 evaluations": {"evaluations": 64},
    "128 evaluations": {"evaluations": 128},
    "256 evaluations": {"evaluations": 256},
    "5 s": {"seconds": 5},
}
_BOUNDS = (
    ("triton", "64 evaluations", 1.02),
    ("triton", "128 evaluations", 1.005),
    ("triton", "5 s", 1.02),
    ("further", "256 evaluations", 1.01),
    ("million", "256 evaluations", 1.02),
)


def _score_space(strategy: str, recording: Recording, seeds: int) -> Data:
    # The spaces of one kernel do not share seeds, so that their runs are independent.
    runs = [
        replay(strategy, recording, zlib.crc32(f"{recording.name}/{seed}".encode()))
        for seed in range(seeds)
    ]
    efforts: dict[str, Data] = {**EFFORTS, "the end": {}}
    scores = {
        name: statistics.geometric_mean(run.score(**effort) for run, _ in runs)
        for name, effort in efforts.items()
    }
    return {
        "name": recording.name,
        "scores": scores,
        "evaluations": statistics.fmean(len(run.evaluations) for run, _ in runs),
        "seconds": statistics.fmean(run.seconds for run, _ in runs),
        "thinking_seconds": statistics.fmean(thinking for _, thinking in runs),
    }


def score_suite(strategy: str, recordings: Sequence[Recording], seeds: int) -> Data:
    spaces = [_score_space(strategy, recording, seeds) for recording in recordings]
    scores = {
        name: statistics.geometric_mean(space["scores"][name] for space in spaces)
        for name in spaces[0]["scores"]
    }
    means = {
        key: statistics.fmean(space[key] for space in spaces)
        for key in ("evaluations", "seconds", "thinking_seconds")
    }
    return {"seeds": seeds, "scores": scores, **means, "spaces": spaces}


def targets(data: Data) -> list[Target]:
    return [
        Target(
            "replay",
            f"{SUITES[suite]}, after {effort}",
            find(data, suite, "tritune", "scores", effort),
            bound,
            False,
            "",
            (find(data, suite, "tritune", "seeds") or 0) >= SEEDS,
        )
        for suite, effort, bound in _BOUNDS
    ]
