"""Makes tritune serve the kernels that a program has written for Triton's autotuner.

`triton.autotune` then makes tritune's own object. Every other Autotuner is reached through its
methods: `run` if it is called in the end, and else `_bench`, with which a subclass times a config.
"""

import atexit
import functools
import gc
import inspect
import os
import sys
import time
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from . import _summary, _triton
from ._autotuner import Autotuner, why_not
from ._launching.launcher import Launcher
from ._launching.takeover import Attachment, attachment_of, give_back, launch_of, take_over
from ._library.settings import Value, check_argument_names
from ._triton import redirects
from ._tuner import Tuner

Values = dict[str, Value]

_EXCLUDED = "patch_triton() excludes it"


def _matches(function: Any, pattern: str) -> bool:
    name = function.__name__
    return fnmatchcase(name, pattern) or fnmatchcase(f"{function.__module__}.{name}", pattern)


@dataclass(frozen=True, eq=False)
class Patch:
    """What patch_triton was asked for."""

    autotune: Callable[..., Any]
    settings: Values
    kernels: dict[str, Values]
    exclude: tuple[str, ...]
    jit: bool

    def excludes(self, function: Any) -> bool:
        return any(_matches(function, pattern) for pattern in self.exclude)

    def settings_by_name(self, function: Any) -> Values:
        """Of two patterns that match, the later one wins."""
        found: Values = {}
        for pattern, values in self.kernels.items():
            if _matches(function, pattern):
                found |= values
                if not set(pattern) & set("*?["):
                    params = list(inspect.signature(getattr(function, "fn", function)).parameters)
                    check_argument_names(values, function.__name__, params)
        return found

    def settings_for(self, function: Any) -> Values:
        return self.settings | self.settings_by_name(function)


_patch: Patch | None = None
_restore_decorator: Callable[[], None] | None = None
_decorated: weakref.WeakKeyDictionary[Autotuner, Values] = weakref.WeakKeyDictionary()
"""The kernels that the patched decorator has made, with the settings that they had then."""


# The decorator.


def _place(kernel: Autotuner) -> None:
    """Gives a decorated kernel to tritune or to Triton, as the patch now says."""
    function = kernel.base_fn
    is_left = not _patch or _patch.excludes(function)
    if _patch:
        kernel._settings = _decorated[kernel] | _patch.settings_by_name(function)
        kernel._generals = kernel._deferrer = None  # these keep the settings that they began with
    if is_left and "run" not in vars(kernel):
        kernel.__dict__["run"] = functools.partial(_run_as_triton, kernel)
    elif not is_left and getattr(vars(kernel).get("run"), "func", None) is _run_as_triton:
        del kernel.__dict__["run"]
    kernel._is_left_to_triton = is_left


def _run_as_triton(kernel: Autotuner, /, *args: Any, **kwargs: Any) -> Any:
    return _triton.Autotuner.run(kernel, *args, **kwargs)


def _decorator(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def autotune(*args: Any, **kwargs: Any) -> Any:
        if not (patch := _patch):
            return original(*args, **kwargs)
        decorate = patch.autotune(*args, **kwargs)

        def decorator(fn: Any) -> Any:
            if why_not(fn) or _triton.is_autotuner_altered():
                return original(*args, **{k: v for k, v in kwargs.items() if k in theirs})(fn)
            kernel = decorate(fn)
            _decorated[kernel] = patch.settings | kernel._settings
            _place(kernel)
            return kernel

        return decorator

    theirs = inspect.signature(original).parameters
    return autotune


# The methods of Triton's own objects.


def _why_left(patch: Patch, kernel: Any) -> str | None:
    return _EXCLUDED if patch.excludes(kernel.base_fn) else why_not(kernel.fn)


def _make_tuner(patch: Patch, kernel: Any) -> Tuner | None:
    if reason := _why_left(patch, kernel):
        _summary.note_left(kernel.base_fn, reason)
        return None
    tuner = Tuner()
    tuner._serve(kernel, patch.settings_for(kernel.base_fn))
    return tuner


def tuner_of(kernel: Any) -> Any:
    if not (patch := _patch) or isinstance(kernel, Launcher):
        return None
    found = attachment_of(kernel)
    if not found or found.author != (patch, id(kernel.fn)):
        make = functools.partial(_make_tuner, patch, kernel)
        found = Attachment(kernel, make, (patch, id(kernel.fn)))
    return found.launcher


def _route_run(kernel: Any) -> Callable[..., Any] | None:
    tuner = tuner_of(kernel)
    return tuner._run_own if tuner else None


def _route_bench(kernel: Any) -> Callable[..., Any] | None:
    if tuner := tuner_of(kernel):
        return tuner._bencher.bench  # type: ignore[no-any-return]
    if not _patch or not (reason := _why_left(_patch, kernel)):
        return None

    def bench(*args: Any, **kwargs: Any) -> Any:
        start = time.perf_counter()
        try:
            return redirects.tuner_bench.original(kernel, *args, **kwargs)
        finally:
            _summary.note_left(kernel.base_fn, reason, time.perf_counter() - start)

    return bench


def _take_launches(kernel: Any) -> None:
    """A subclass with a `run` of its own may launch a config that it remembers, without timing."""
    is_subclass = type(kernel).run is not _triton.Autotuner.run and not isinstance(kernel, Launcher)
    if _patch and is_subclass and not _why_left(_patch, kernel):
        take_over(_triton.split_heuristics(kernel.fn)[1], _patch.settings_for(kernel.base_fn))


def _route_init(kernel: Any) -> Callable[..., None]:
    def initialize(*args: Any, **kwargs: Any) -> None:
        redirects.tuner_init.original(kernel, *args, **kwargs)
        _take_launches(kernel)

    return initialize


def _route_jit(function: Any) -> Callable[..., Any] | None:
    if not _patch or isinstance(function, Launcher):
        return None
    if run := launch_of(function):
        return run
    if _patch.excludes(function):
        _summary.note_left(function, _EXCLUDED)
        return None
    take_over(function, _patch.settings_for(function))
    return launch_of(function)


_ROUTES = (
    (redirects.tuner_init, _route_init),
    (redirects.tuner_run, _route_run),
    (redirects.tuner_bench, _route_bench),
)


def _subclasses(kind: Any) -> Iterator[type]:
    for subclass in kind.__subclasses__():
        if subclass is not Autotuner:
            yield subclass
            yield from _subclasses(subclass)


def _print_summary(process: int) -> None:
    if os.getpid() == process and sys.stderr and _summary.has_kernels():
        rank = os.environ.get("RANK")
        # One write, since the ranks share a terminal and end together.
        sys.stderr.write(f"[rank {rank}] " * bool(rank) + f"{_summary.summary()}\n")


def undo() -> None:
    global _patch, _restore_decorator
    _patch = None
    if _restore_decorator:
        _restore_decorator()
        _restore_decorator = None
    for redirect, route in (*_ROUTES, (redirects.function_run, _route_jit)):
        redirect.remove(route)
    give_back()
    for kernel in list(_decorated):
        _place(kernel)


def apply(patch: Patch, prints_summary: bool) -> None:
    """Takes the place of an earlier patch."""
    global _patch, _restore_decorator
    for kernel in list(_decorated):
        patch.settings_by_name(kernel.base_fn)  # a wrong name must leave all as it was
    undo()
    _patch, _restore_decorator = patch, _triton.replace_autotune(_decorator)
    for redirect, route in _ROUTES:
        redirect.add(route)
    if patch.jit:
        redirects.function_run.add(_route_jit)
    for kernel in list(_decorated):
        _place(kernel)
    kinds = tuple(_subclasses(_triton.Autotuner))
    for value in gc.get_referrers(*kinds) if kinds else ():
        if type(value) in kinds and "base_fn" in vars(value):
            _take_launches(value)
    if prints_summary:
        atexit.unregister(_print_summary)
        atexit.register(_print_summary, os.getpid())
