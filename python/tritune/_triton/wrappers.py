"""Triton's kernel objects and the decorators around them."""

from collections.abc import Callable, Sequence
from typing import Any

import triton
from triton.runtime.autotuner import Autotuner, Config, Heuristics
from triton.runtime.errors import OutOfResources
from triton.runtime.jit import JITFunction

__all__ = ["Autotuner", "Config", "JITFunction"]

triton_jit: Callable[..., Any] = triton.jit
out_of_resources: Callable[[int, int, str], Exception] = OutOfResources
# What a program has put in the place of Triton's own may compute something else.
cdiv: object = triton.cdiv if getattr(triton.cdiv, "__globals__", 0) is vars(triton) else object()


def interpreting() -> bool:
    return bool(triton.knobs.runtime.interpret)


def prints_tunings() -> bool:
    return bool(triton.knobs.autotuning.print)


def replace_autotune(decorator: Callable[..., Any]) -> None:
    for module in (triton, triton.runtime, triton.runtime.autotuner):
        module.autotune = decorator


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


def prune(tuner: Any, grid: object, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
    """The configs that prune_configs_by keeps, by Triton's own rules."""
    # Triton's method reads the arguments from its object, which threads must not share.
    private = Autotuner.__new__(Autotuner)
    vars(private).update(vars(tuner), nargs=dict(zip(tuner.arg_names, args, strict=False)))
    return list(private.prune_configs({"grid": grid, "warmup": False, **kwargs}))
