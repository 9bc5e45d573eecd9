"""Times a subject's configs with a cold L2 cache. It uses none of the tuner's timing."""

import functools
import random
import statistics
import time
from collections.abc import Sequence

import torch

from ..results import Data
from .subjects import Subject

_SURVEY_ROUNDS, _ROUNDS, _CLOSE_CALL_ROUNDS = 8, 50, 300
_CONTENDER, _CLOSE_CALL = 1.1, (1.01, 1.05)
# Above any card's clock, so that a wait is at least as long as was meant.
_CYCLES_A_SECOND = 3e9


def central_mean(samples: Sequence[float]) -> float:
    """The mean of the middle half, which unlike a median can lie between the clock's ticks."""
    quarter = len(samples) // 4
    return statistics.fmean(sorted(samples)[quarter : len(samples) - quarter])


class _Sampler:
    def __init__(self, subject: Subject, indexes: Sequence[int]) -> None:
        arguments = subject.copy_arguments()
        self._launches = {
            i: functools.partial(subject.alone(subject.configs[i])[subject.grid], **arguments)
            for i in indexes
        }
        self._events = {i: [torch.cuda.Event(enable_timing=True) for _ in "ab"] for i in indexes}
        options = subject.options
        updated = [*options.get("reset_to_zero", ()), *options.get("restore_value", ())]
        self._restored = [(arguments[name], subject.arguments[name]) for name in updated]
        l2_bytes = torch.cuda.get_device_properties(0).L2_cache_size
        self._flush = torch.empty(l2_bytes, dtype=torch.int32, device="cuda")  # four times as large
        self._random, self._host_seconds = random.Random(0), 0.0
        self._run_round(indexes)  # loads the kernels
        self._host_seconds = 0.0
        self._run_round(indexes)  # learns the host's time

    def _run_round(self, indexes: Sequence[int]) -> dict[int, float]:
        """The device first waits for as long as the host took to queue the last round."""
        torch.cuda._sleep(int(self._host_seconds * len(indexes) * _CYCLES_A_SECOND))
        began = time.perf_counter()
        for index in self._random.sample(indexes, len(indexes)):
            for tensor, original in self._restored:
                tensor.copy_(original)
            self._flush.zero_()
            start, end = self._events[index]
            start.record()
            self._launches[index]()
            end.record()
        self._host_seconds = (time.perf_counter() - began) / len(indexes)
        torch.cuda.synchronize()
        return {i: self._events[i][0].elapsed_time(self._events[i][1]) * 1e3 for i in indexes}

    def measure(self, indexes: Sequence[int], rounds: int) -> dict[int, float]:
        samples = [self._run_round(indexes) for _ in range(rounds)]
        return {i: central_mean([each[i] for each in samples]) for i in indexes}


def time_configs(subject: Subject, indexes: Sequence[int], pick: int | None) -> Data:
    """`survey_us` has all of `indexes`. `time_us` has the pick and those that may be the fastest,
    from the last and longest series of rounds alone."""
    sampler = _Sampler(subject, indexes)
    survey = sampler.measure(indexes, _SURVEY_ROUNDS)
    near = _CONTENDER * min(survey.values())
    contenders = [i for i in indexes if survey[i] <= near or i == pick]
    rounds = _ROUNDS
    times = sampler.measure(contenders, rounds)
    if pick in times and _CLOSE_CALL[0] < times[pick] / min(times.values()) < _CLOSE_CALL[1]:
        rounds = _CLOSE_CALL_ROUNDS
        times = sampler.measure(contenders, rounds)

    def listed(found: dict[int, float]) -> list[float | None]:
        return [round(found[i], 3) if i in found else None for i in range(len(subject.configs))]

    return {"survey_us": listed(survey), "time_us": listed(times), "samples": rounds}
