"""Triton's kernel objects and the decorators around them."""

import copy
import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import triton
from triton.runtime.autotuner import Config, Heuristics
from triton.runtime.jit import JITFunction

from .errors import COSTS_ONE_CONFIG
from .identity import is_programs_own
from .redirects import Autotuner, function_run, tuner_bench, tuner_run

__all__ = ["Autotuner", "Config", "Heuristics", "JITFunction"]

triton_jit: Callable[..., Any] = triton.jit
# What a program has put in the place of Triton's own may compute something else.
cdiv: object = triton.cdiv if getattr(triton.cdiv, "__globals__", 0) is vars(triton) else object()


def interpreting() -> bool:
    return bool(triton.knobs.runtime.interpret)


def announce_tuning(tuner: Any, key: object, config: Any, report: object, stored: bool) -> None:
    """Prints a tuning and tells the listener, as far as Triton's knobs ask for it."""
    knobs = triton.knobs.autotuning
    if knobs.print:
        print(
            f"Triton autotuning for function {tuner.base_fn.__name__},\nwith key as {key},\n"
            f"finished after {tuner.bench_time:.2f}s,\nbest config selected: {config};\n{report}"
        )
    if listener := getattr(knobs, "listener", None):
        listener(
            fn=split_heuristics(tuner.fn)[1],
            key=key,
            best_config=config,
            configs_timings=tuner.configs_timings,
            duration=None if stored else tuner.bench_time,
            cache_hit=stored,
        )


def is_tritons(function: object) -> bool:
    """Whether Triton's autotuner module defined it, as it does the decorator and default hooks."""
    scope = getattr(getattr(function, "__func__", function), "__globals__", None)
    return scope is vars(triton.runtime.autotuner)


class _NoTensor:
    def _ignore(self, *_: object) -> "_NoTensor":
        return self

    zero_ = clone = copy_ = _ignore


class _Optional(dict[str, Any]):
    def __missing__(self, name: str) -> _NoTensor:
        return _NoTensor()


def call_hook(hook: Callable[..., object], named: dict[str, Any], **more: object) -> None:
    """Calls a decorator's hook. Triton 3.6's default ones fail where a tensor is None."""
    if is_tritons(hook):
        named = _Optional({name: value for name, value in named.items() if value is not None})
    hook(named, **more)


def replace_autotune(decorator: Callable[[Any], Callable[..., Any]]) -> Callable[[], None]:
    """Puts `decorator(triton.autotune)` in its place, unless a program has put its own there.
    Returns what takes it out again."""
    modules = (triton, triton.runtime, triton.runtime.autotuner)
    places = {module: module.autotune for module in modules if is_tritons(module.autotune)}
    replacement = decorator(next(iter(places.values()))) if places else None
    for module in places:
        module.autotune = replacement

    def undo() -> None:
        for module, original in places.items():
            if module.autotune is replacement:
                module.autotune = original

    return undo


def is_autotuner_altered() -> bool:
    """Whether a program has replaced the class that triton.autotune makes, or its subscript."""
    scope = getattr(Autotuner.__getitem__, "__globals__", {})
    is_replaced = triton.runtime.autotuner.Autotuner is not Autotuner
    return is_replaced or scope.get("__name__") != JITFunction.__module__


def has_own_run(function: Any) -> bool:
    """Whether a jit function's launches go through a program's code: a subclass's or a wrapper."""
    kind = JITFunction if hasattr(function, "_run_own") else type(function)
    return "run" in vars(function) or kind.run is not function_run.function


def own_compile_step(function: Any) -> str | None:
    """A method by which a program changes what Triton compiles for this jit function."""
    holders = [function, *filter(is_programs_own, type(function).__mro__)]
    steps = ("create_binder", "_pack_args", "_do_compile")
    return next((name for name in steps for each in holders if name in vars(each)), None)


def has_wrapped_run(tuner: Any) -> bool:
    """Whether a program's code stands in front of the autotuner's `run`."""
    return "run" in vars(tuner) or Autotuner.run is not tuner_run.function


@functools.cache
def tunes_a_lone_config() -> bool:
    """Triton 3.6 runs its hooks even where pruning leaves one config. Later versions do not."""
    try:
        return "len(pruned_configs) == 1" not in inspect.getsource(tuner_run.original)
    except OSError:
        return True


def warm_up(
    tuner: Any, configs: Sequence[Any], grid: object, args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    """Has Triton compile the first of the configs that its tuning would not pass over."""
    for index, config in enumerate(configs, 1):
        given = {"grid": grid, "warmup": True, **kwargs, **config.all_kwargs()}
        if config.pre_hook:
            config.pre_hook(dict(zip(tuner.arg_names, args, strict=False)) | given)
        try:
            compiled = tuner.fn.run(*args, **given)
        except COSTS_ONE_CONFIG:
            if index == len(configs):
                raise
        else:
            tuner.best_config = config
            return compiled
    return None


def has_own_bench(tuner: Any) -> bool:
    """Whether a program's code is to see each config timed, or keeps results in its own way."""
    keeps = tuner.cache_results and not is_tritons(tuner.check_disk_cache)
    return bool(keeps) or getattr(tuner._bench, "__func__", None) is not tuner_bench.function


def describe_config(values: dict[str, Any]) -> str:
    shown = {k: v for k, v in values.items() if (k, v) != ("num_ctas", 1)}
    return ", ".join(f"{name}={getattr(v, '__name__', v)}" for name, v in shown.items())


def split_heuristics(kernel: Any) -> tuple[list[Any], Any]:
    """The triton.heuristics around a kernel, outermost first, and what they wrap."""
    layers = []
    while type(kernel) is Heuristics:
        layers.append(kernel)
        kernel = kernel.fn
    return layers, kernel


def apply_heuristics(
    layers: Sequence[Any], grid: object, args: Sequence[Any], kwargs: dict[str, Any]
) -> dict[str, Any]:
    """The keywords with each heuristic's value added. As under Triton, they see the grid too."""
    kwargs = dict(kwargs)
    for layer in layers:
        given = dict(zip(layer.arg_names, args, strict=False), grid=grid, warmup=False)
        for name, heuristic in layer.values.items():
            kwargs[name] = heuristic({**given, **kwargs})
    return kwargs


@contextmanager
def arguments_set(tuner: Any, args: Sequence[Any]) -> Iterator[None]:
    """Triton's methods read the positional arguments from their object."""
    outer = getattr(tuner, "nargs", None)
    tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
    try:
        yield
    finally:
        tuner.nargs = outer


def prune(tuner: Any, grid: object, kwargs: dict[str, Any]) -> list[Any]:
    """The configs that the tuner's own `prune_configs` keeps, once its arguments are set."""
    kwargs = {"grid": grid, "warmup": False, **kwargs}
    configs = list(tuner.prune_configs(kwargs))
    if configs or not isinstance(tuner.configs_top_k, float):
        return configs
    tuner = copy.copy(tuner)
    tuner.configs_top_k = 1  # Triton 3.6 rounds a small fraction down to none
    return list(tuner.prune_configs(kwargs))
