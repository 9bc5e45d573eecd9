"""The section's runs, each of which is a workload under a contender, and the choice among them."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import product
from typing import NamedTuple

WORKLOADS = (
    "gated_delta_rule",
    "mamba2",
    "model",
    "random_matmul",
    "gla",
    "kda",
    "liger_dyt",
    "liger_mlp",
    "flag_gems",
)
CONTENDERS = {
    "tritune": "with patch_triton()",
    "stock": "Triton alone",
    "single": "Triton alone, given tritune's pick for each kernel",
    "uncut": "every tuning again with effort='exhaustive', whose picks are timed beside tritune's",
}


class Run(NamedTuple):
    workload: str
    contender: str


def matching(pattern: str) -> list[Run]:
    """The pattern is WORKLOAD or WORKLOAD:CONTENDER, and each part is a list of shell patterns."""

    def among(names: Sequence[str], part: str, kind: str) -> list[str]:
        found = [[n for n in names if fnmatchcase(n, each)] for each in part.split(",")]
        if not all(found):
            missing = part.split(",")[found.index([])]
            raise ValueError(f"there is no {kind} {missing!r}; choose from {', '.join(names)}")
        return [name for each in found for name in each]

    workloads, _, contenders = pattern.partition(":")
    axes = (
        among(WORKLOADS, workloads, "workload"),
        among(list(CONTENDERS), contenders or "*", "contender"),
    )
    return [Run(*pair) for pair in product(*axes)]


def select(patterns: Sequence[str]) -> list[Run]:
    """In the order of the tables above."""
    chosen = {run for pattern in patterns for run in matching(pattern)}
    return [run for run in matching("*") if run in chosen]
