"""pallas_call. JAX traces the kernel once for each config, and one equation of ours stands for all
of its equations."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from .._library.formula import Formula
from .._library.output import log
from .._library.space import ConfigSpace
from . import _naming, _reference
from ._pallas import configs as _configs
from ._pallas import devices, private, sharing
from ._pallas.configs import Config
from ._pallas.primitive import Traced, tracing_later
from ._pallas.variants import Matmul, Searched, Variants
from ._primitive import Arch, first_device, gpu_platforms


def _read_matmul(text: str, kernel: Callable[..., None], config: Config) -> Matmul:
    params = inspect.signature(kernel).parameters.values()
    refs = [
        p.name
        for p in params
        if p.kind < p.VAR_POSITIONAL and p.default is p.empty and p.name not in config
    ]
    return Matmul(Formula(text).numbered(refs), len(refs))


def _as_reference(
    function: Callable[..., Any], args: Sequence[Any], refs: int
) -> _reference.Functional:
    tree = jax.tree.structure(args)
    numbers = tuple(range(refs))
    inputs, outputs = numbers[: tree.num_leaves], numbers[tree.num_leaves :]
    return _reference.Functional(function, tree, inputs, outputs)


def _trace_all(
    name: str, configs: Sequence[Config], functions: Sequence[Any], args: Sequence[Any]
) -> tuple[list[Config], list[Traced]]:
    """Those that can be traced."""
    from .. import _triton
    from . import _serialize

    kept, traced, failures = [], [], []
    for config, function in zip(configs, functions, strict=True):
        try:
            traced.append(Traced(function, args))
            kept.append(config)
        except Exception as error:
            failures.append((_triton.describe_config(config), error))
    _serialize.skip_failures(
        private.kernel_name(traced[0].params) if traced else name, failures, len(configs)
    )
    return kept, traced


def _type_of(leaf: Any) -> Any:
    return jax.typeof(leaf) if isinstance(leaf, jax.Array | np.ndarray) else leaf


def pallas_call(
    kernel: Callable[..., None],
    out_shape: Any,
    *,
    configs: Sequence[Any] | ConfigSpace | None = None,
    compute_capability: Arch = None,
    compiler_params: Any = None,
    matmul: str | None = None,
    reference: Callable[..., Any] | None = None,
    outputs: _naming.Names = None,
    uncompared: _naming.Names = None,
    **arguments: Any,
) -> Callable[..., Any]:
    """Stands in for `jax.experimental.pallas.pallas_call` on its Triton backend, and tunes.

    `configs` is a list or a ConfigSpace.
    A config is a dict or a triton.Config. Its `num_warps` and `num_stages` go to the compiler, and
    the kernel gets the values that it has keywords for. `grid`, `in_specs`, `out_specs`,
    `grid_spec` and `cost_estimate` may each be a function of the config, as a dict.
    `matmul="c = a @ b"` says that the whole call is that product of the arrays behind the kernel's
    parameters, which makes cuBLASLt its reference and its rival.

    `reference` computes the call's results from its arguments, on the CPU, when the call is tuned.
    Only the Refs named in `outputs` are compared, and those in `uncompared` are not.
    """
    original = private.pallas_function()
    space = configs if isinstance(configs, ConfigSpace) else None
    listed = [configs._values_at(configs._default)] if isinstance(configs, ConfigSpace) else configs
    used = set(_configs.OPTIONS)

    def apply(config: Config) -> tuple[Callable[..., None], dict[str, Any]]:
        body = kernel if configs is None else _configs.with_config(kernel, config, used)
        return body, _configs.arguments_for(arguments, config, used)

    def make(body: Callable[..., None], own: dict[str, Any]) -> Callable[..., Any]:
        return original(body, out_shape, **own)  # type: ignore[no-any-return]

    default = _configs.read(listed, compiler_params, gpu_platforms(compute_capability)[0])[0]
    product = None if matmul is None else _read_matmul(matmul, kernel, default)
    first = make(*apply(default))  # which also checks the keywords
    if arguments.get("interpret"):
        return first

    def tuned(*args: Any) -> Any:
        # Looking for a device starts JAX's backends, which must wait until the kernel is used.
        arch = devices.abstract_arch() if compute_capability is None else compute_capability
        platform = "rocm" if arch is None and first_device("rocm") else gpu_platforms(arch)[0]
        read = _configs.read(listed, compiler_params, platform)
        applied = list(map(apply, read))

        def bind(*args: Any) -> Any:
            functions = [make(*each) for each in applied]
            kept, traced = _trace_all(
                getattr(kernel, "__name__", "the kernel"), read, functions, args
            )
            equations = [each.params for each in traced]
            name, refs = private.kernel_name(equations[0]), private.ref_names(equations[0])
            if unused := sorted({key for config in kept for key in config} - used):
                log.warning("%s: nothing uses the configs' %s", name, ", ".join(map(repr, unused)))
            selections = _naming.select(name, refs, outputs=outputs, uncompared=uncompared)
            right = None if reference is None else _as_reference(reference, args, len(refs))
            searched = None
            if space:
                defaults = {k: v for k, v in read[0].items() if k not in space.parameters}
                trace = tracing_later(args, lambda config: make(*apply(config)))
                searched = Searched(space, lambda point: space._values_at(point) | defaults, trace)
            variants = Variants(kept, equations, arch, refs, selections, product, right, searched)
            return traced[0].run(args, variants)

        checks = product, reference, outputs, uncompared
        made_from = applied, jax.tree.map(_type_of, out_shape), read, space, arch, checks
        return sharing.run(bind, made_from, args)

    return jax.jit(tuned, inline=True)  # type: ignore[no-any-return]
