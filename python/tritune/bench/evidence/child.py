"""The section's processes. All of them compile, and then one at a time measures.

A source is one of our cases, which has one kernel, or a library's call, which has several, named
"call/kernel".
"""

import functools
from contextlib import suppress

import torch

from ..results import Data
from ..tunings import ImagesOnly
from . import big_cache
from .case import Inputs
from .copies import zero_floats
from .kernels import CASES
from .libraries import CALLS
from .recording import record
from .scores import INPUTS, UNUSABLE
from .subjects import Subject, subject_of
from .timing import time_configs
from .tuning import tune

# A race need not show in every run.
_TRIES_TO_SHOW_A_BUG = 3


class Kernels:
    def __init__(self, small: bool) -> None:
        self._small = small
        self._loaded: tuple[str, bool] | None = None
        self._subjects: dict[str, Subject] = {}
        self.check_device()

    def _inputs(self) -> Inputs:
        return Inputs("cuda", self._small)

    def _load(self, source: str, launch: bool) -> dict[str, Subject]:
        """Keeps the latest source's arguments only."""
        if self._loaded != (source, launch):
            self._loaded, self._subjects, data = None, {}, self._inputs()
            if source in CASES:
                self._subjects = {source: subject_of(CASES[source], data)}
            else:
                found = record(functools.partial(CALLS[source], data), launch)
                self._subjects = {f"{source}/{name}": each for name, each in found.items()}
            self._loaded = source, launch
        return self._subjects

    def _find(self, name: str, launch: bool = True) -> Subject:
        return self._load(name.partition("/")[0], launch)[name]

    @functools.cached_property
    def _images(self) -> ImagesOnly:
        return ImagesOnly()

    def check_device(self) -> None:
        """Raises after a fault, which ruins the context."""
        torch.cuda.synchronize()

    def sources(self) -> list[str]:
        """Those that take the longest to compile are first."""
        return [*CALLS, *CASES]

    def describe(self, source: str) -> Data:
        return {
            name: {"configs": len(subject.configs), "plants": len(subject.plants)}
            for name, subject in self._load(source, launch=False).items()
        }

    def compile(self, name: str, index: int) -> None:
        """Leaves a config's code in the store. The plants are numbered after the right configs."""
        subject = self._find(name, launch=False)
        config = [*subject.configs, *(plant.config for plant in subject.plants)][index]
        with suppress(Exception):  # measuring meets it again, and records it
            subject.alone(config)[subject.grid](**subject.copy_arguments())
        self.check_device()

    def _tune_on_each_input(self, subject: Subject, configs: list[object]) -> Data:
        tunings = {}
        for inputs in INPUTS:
            arguments = subject.copy_arguments()
            if inputs == "zeros":
                zero_floats(arguments)
            tunings[inputs] = tune(subject, configs, arguments, self._images.reset())
        return tunings

    def measure(self, name: str) -> Data:
        """Tunes the right configs, checks them, and times them independently."""
        subject = self._find(name)
        tunings = self._tune_on_each_input(subject, list(subject.configs))
        verdicts, pick = tunings["random"]["verdicts"], tunings["random"]["pick"]
        usable = [i for i, verdict in enumerate(verdicts) if verdict not in UNUSABLE]
        right = [i for i in usable if subject.is_right(subject.configs[i])]
        if not right:
            raise AssertionError(f"no config is usable and passes PyTorch's check: {tunings}")
        return {
            "kind": subject.kind,
            "right": right,
            "not right": [i for i in usable if i not in right],
            "tunings": tunings,
            "timing": time_configs(subject, right, pick),
        }

    def plant(self, name: str, index: int, position: int) -> Data:
        """Tunes the right configs with a planted one at that position among them."""
        subject = self._find(name)
        bug, tile, config = subject.plants[index]
        wrong = not all(subject.is_right(config) for _ in range(_TRIES_TO_SHOW_A_BUG))
        configs = [*subject.configs[:position], config, *subject.configs[position:]]
        tunings = self._tune_on_each_input(subject, configs) if wrong else {}
        return {"bug": bug, "tile": tile, "position": position, "wrong": wrong, "tunings": tunings}

    def big_cache(self, little_free: bool) -> Data:
        return big_cache.measure(self._inputs(), self._images.reset, little_free)
