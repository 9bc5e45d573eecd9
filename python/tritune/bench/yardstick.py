"""The long measurement that the tuner's choice is held against. It uses none of the tuner's timing:
PyTorch's events, its own flush of the L2 cache, and CUDA graphs."""

import random
import statistics
import time
from collections.abc import Callable, Mapping

import torch

from .results import Data

Launch = Callable[[], object]

_SURVEY_ROUNDS = 5
_GRAPH_MICROSECONDS, _MOST_IN_GRAPH = 1000, 200


class Yardstick:
    """`launches` has the configs that can run, by their index among `count`."""

    def __init__(self, launches: Mapping[int, Launch], count: int) -> None:
        self._launches, self._count, self._random = launches, count, random.Random(0)
        self._events = [[torch.cuda.Event(enable_timing=True) for _ in "ab"] for _ in launches]
        l2_bytes = torch.cuda.get_device_properties(0).L2_cache_size
        self._flush = torch.empty(l2_bytes, dtype=torch.int32, device="cuda")  # four times as large
        self._survey = {"cold": self._take_survey("cold")}
        fastest = min(map(statistics.median, self._survey["cold"].values()))
        self._repeats = max(1, min(round(_GRAPH_MICROSECONDS / fastest), _MOST_IN_GRAPH))
        self._graphs = {index: self._capture(launch) for index, launch in launches.items()}
        self._survey["warm"] = self._take_survey("warm")
        self._samples: dict[str, list[dict[int, list[float]]]] = {"cold": [], "warm": []}

    def _capture(self, launch: Launch) -> Launch:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            for _ in range(self._repeats):
                launch()
        replay: Launch = graph.replay
        return replay

    def _run_round(self, l2: str, samples: dict[int, list[float]]) -> None:
        """What comes before a sample sets the cache's state, and lets the host run ahead."""
        order = self._random.sample(list(samples), len(samples))
        for index, (start, end) in zip(order, self._events, strict=False):
            timed = self._launches[index] if l2 == "cold" else self._graphs[index]
            (self._flush.zero_ if l2 == "cold" else timed)()
            start.record()
            timed()
            end.record()
        torch.cuda.synchronize()
        for index, (start, end) in zip(order, self._events, strict=False):
            samples[index].append(
                start.elapsed_time(end) * 1e3 / (1 if l2 == "cold" else self._repeats)
            )

    def _take_survey(self, l2: str) -> dict[int, list[float]]:
        samples: dict[int, list[float]] = {index: [] for index in self._launches}
        for _ in range(_SURVEY_ROUNDS):
            self._run_round(l2, samples)
        return samples

    def _medians(self, samples: dict[int, list[float]]) -> list[float | None]:
        return [
            round(statistics.median(samples[index]), 4) if index in samples else None
            for index in range(self._count)
        ]

    def measure(self, l2: str, seconds: float) -> Data:
        """Adds a part, on the configs that may be the best, and returns all that is known."""
        survey, parts = self._survey[l2], self._samples[l2]
        near = 1.25 * min(map(statistics.median, survey.values())) + 0.5
        part: dict[int, list[float]] = {i: [] for i, times in survey.items() if min(times) <= near}
        end = time.perf_counter() + seconds
        while not all(part.values()) or time.perf_counter() < end:
            self._run_round(l2, part)
        parts.append(part)
        pooled = survey | {index: [t for each in parts for t in each[index]] for index in part}
        return {
            "time_us": self._medians(pooled),
            "samples": [len(pooled.get(index, ())) for index in range(self._count)],
            "halves": list(map(self._medians, parts)),
            "launches in a sample": 1 if l2 == "cold" else self._repeats,
        }
