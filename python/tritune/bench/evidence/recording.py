"""Turns the autotuned launches of a library's call into subjects."""

import dataclasses
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any
from unittest import mock

from triton.runtime.autotuner import Autotuner
from triton.runtime.errors import OutOfResources

from .case import Named
from .subjects import Subject

MOST_CONFIGS = 6


def _spread(configs: Sequence[Any], most: int) -> list[Any]:
    """The first, the last, and others at even distances between them."""
    if len(configs) <= most:
        return list(configs)
    return [configs[round(i * (len(configs) - 1) / (most - 1))] for i in range(most)]


def _subject(tuner: Any, grid: Any, args: tuple[Any, ...], kwargs: Named) -> Subject:
    tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
    configs = _spread(tuner.prune_configs({"grid": grid, "warmup": False, **kwargs}), MOST_CONFIGS)
    arguments = tuner.nargs | kwargs
    options: Named = {
        option: [name for name in getattr(tuner, option) if arguments.get(name) is not None]
        for option in ("reset_to_zero", "restore_value")
    }
    for hook in ("pre_hook", "post_hook"):
        if getattr(tuner, f"user_defined_{hook}"):
            options[hook] = getattr(tuner, hook)
    return Subject("library", tuner.fn, configs, grid, arguments, options)


def _launch_first_that_fits(subject: Subject) -> Any:
    for config in subject.configs:
        with suppress(OutOfResources):
            subject.alone(config)[subject.grid](**subject.arguments)
            return config
    raise AssertionError(f"no config of {subject.function} fits the device")


def record(call: Callable[[], None], launch: bool) -> dict[str, Subject]:
    """The first launch of each kernel, by name, with the arguments as they were just before it.

    Without `launch` no autotuned kernel runs, so the arguments serve only for compiling.
    """
    subjects: dict[str, Subject] = {}
    own_run = Autotuner.run

    def run(tuner: Any, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> None:
        subject, name = _subject(tuner, grid, args, kwargs), tuner.base_fn.__name__
        if name not in subjects:
            arguments = subject.copy_arguments() if launch else subject.arguments
            subjects[name] = dataclasses.replace(subject, arguments=arguments)
        # Libraries read this to learn the shape of their partial results.
        with mock.patch.object(Autotuner, "run", own_run):
            tuner.best_config = _launch_first_that_fits(subject) if launch else subject.configs[0]

    with mock.patch.object(Autotuner, "run", run):
        call()
    return subjects
