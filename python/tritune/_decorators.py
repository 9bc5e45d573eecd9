"""The decorators, which import Triton when they are first used."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, overload

from ._library.formula import Formula
from ._library.settings import Settings, Value

if TYPE_CHECKING:
    from ._autotuner import Autotuner
    from ._launching.launcher import JITFunction


def autotune(
    configs: Sequence[Any],
    key: Sequence[str],
    prune_configs_by: dict[str, Any] | None = None,
    reset_to_zero: Iterable[str] | None = None,
    restore_value: Iterable[str] | None = None,
    pre_hook: Callable[..., object] | None = None,
    post_hook: Callable[..., object] | None = None,
    warmup: float | None = None,
    rep: float | None = None,
    use_cuda_graph: bool = False,
    do_bench: Callable[..., object] | None = None,
    cache_results: bool = False,
    *,
    reference: Callable[..., object] | None = None,
    matmul: str | None = None,
    **settings: Value,
) -> Callable[[Any], "Autotuner"]:
    """Stands in for `triton.autotune`, whose arguments keep their meaning.

    `warmup`, `rep`, `use_cuda_graph`, `do_bench` and `cache_results` have no effect: tritune does
    its own timing, and stores results unless `cache=False`. `reference` is called like the kernel,
    on copies of the tensors, and writes the right answer into them. `matmul="c = a @ b"` says that
    the kernel is that product of its parameters, which makes cuBLASLt its reference and its rival.
    The other keywords are settings.
    """
    from ._autotuner import decorate

    Settings(settings)  # a bad one is reported here, not at the first launch
    return functools.partial(
        decorate,
        reference=reference,
        formula=None if matmul is None else Formula(matmul),
        settings=settings,
        configs=configs,
        key=key,
        prune_configs_by=prune_configs_by,
        reset_to_zero=reset_to_zero,
        restore_value=restore_value,
        pre_hook=pre_hook,
        post_hook=post_hook,
    )


@overload
def jit(fn: Callable[..., Any], **options: Any) -> "JITFunction": ...
@overload
def jit(**options: Any) -> Callable[[Callable[..., Any]], "JITFunction"]: ...
def jit(fn: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Stands in for `triton.jit`, with the same options, the store and the fast launch."""
    from ._launching.launcher import decorate

    return functools.partial(decorate, **options) if fn is None else decorate(fn, **options)


def patch_triton(**settings: Value) -> None:
    """Makes `triton.autotune` mean ours, with these settings, in modules imported from now on."""
    from . import _triton

    Settings(settings)

    @functools.wraps(autotune)
    def patched(*args: Any, **kwargs: Any) -> Any:
        return autotune(*args, **{**settings, **kwargs})

    _triton.replace_autotune(patched)
