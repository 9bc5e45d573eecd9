"""pallas_call. JAX traces and batches the kernel once for each config, and one equation of ours
stands for all of its equations."""

import functools
import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax

from .._library.errors import InvalidError
from .._library.formula import Formula
from .._library.kernel import Kernel, Param
from .._library.space import ConfigSpace, Point
from . import _naming, _private, _reference
from ._primitive import (
    Arch,
    Site,
    define,
    emit,
    first_device,
    gpu_platforms,
    require_fixed_shapes,
    require_platform,
)

_OPTIONS: tuple[str, ...] = ("num_warps", "num_stages", "num_ctas", "maxnreg")
_OPTIONS += ("waves_per_eu", "matrix_instr_nonkdim", "kpack")  # AMD's
_PER_CONFIG = ("grid", "in_specs", "out_specs", "grid_spec", "cost_estimate")


class _Matmul(NamedTuple):
    formula: str
    refs: int
    """The kernel's positional parameters, which its numbers count."""


class _Searched(NamedTuple):
    """A space of configs, each of which is traced only when the search asks for it."""

    space: ConfigSpace
    config_at: Callable[[Point], dict[str, Any]]
    trace: Callable[[dict[str, Any]], dict[str, Any]]
    """Gives the parameters of a config's pallas_call."""


@dataclass(frozen=True, eq=False, repr=False)
class _Variants:
    configs: Sequence[dict[str, Any]]
    equations: Sequence[dict[str, Any]]
    """The parameters of each config's pallas_call."""
    arch: Arch
    matmul: _Matmul | None
    names: Sequence[str]
    """The Refs'."""
    selections: _naming.Selections
    reference: _reference.Functional | None
    searched: _Searched | None
    """With it, the only config so far is the space's default."""

    def __repr__(self) -> str:
        return f"<{_private.kernel_name(self.equations[0])} with {len(self.configs)} configs>"


def _equation(traced: Any) -> dict[str, Any]:
    (equation,) = (e for e in traced.jaxpr.eqns if e.primitive is _private.pallas_primitive())
    _private.refuse_unsupported(equation)
    return equation.params  # type: ignore[no-any-return]


def _tracing_later(
    args: Sequence[Any], make: Callable[[dict[str, Any]], Callable[..., Any]]
) -> Callable[[dict[str, Any]], dict[str, Any]]:
    """`make` gives a config's function of such arguments. Only their types are kept."""
    kinds = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct(jax.typeof(x).shape, jax.typeof(x).dtype), args
    )
    return lambda config: _equation(jax.make_jaxpr(make(config))(*kinds))


def _bind_all(
    functions: Sequence[Callable[..., Any]],
    args: Sequence[Any],
    make_variants: Callable[[list[dict[str, Any]]], _Variants],
) -> Any:
    """Runs functions that differ only in the one pallas_call that each makes."""
    equations: list[dict[str, Any]] = []
    for function in reversed(functions):
        traced, shapes = jax.make_jaxpr(function, return_shape=True)(*args)
        equations.insert(0, _equation(traced))
    first = _private.replace_pallas_call(traced, _pallas_p, variants=make_variants(equations))
    return jax.tree.structure(shapes).unflatten(first(*jax.tree.leaves(args)))


def _evaluate(*operands: Any, variants: _Variants) -> Any:
    return _private.pallas_primitive().abstract_eval(*operands, **variants.equations[0])


def _batch(operands: Sequence[Any], axes: Sequence[int | None], variants: _Variants) -> Any:
    if variants.reference:
        ranks = [x.ndim - (axis is not None) for x, axis in zip(operands, axes, strict=True)]
        variants = replace(variants, reference=variants.reference.batched(ranks))
    if variants.matmul or variants.reference:  # whose batch axes lead
        operands = [
            x if axis is None else jax.numpy.moveaxis(x, axis, 0)
            for x, axis in zip(operands, axes, strict=True)
        ]
        axes = [None if axis is None else 0 for axis in axes]

    def mapped(params: dict[str, Any]) -> Any:
        return jax.vmap(functools.partial(_private.pallas_primitive().bind, **params), tuple(axes))

    if searched := variants.searched:
        unbatched = searched.trace
        trace = _tracing_later(operands, lambda config: mapped(unbatched(config)))
        variants = replace(variants, searched=searched._replace(trace=trace))
    functions = list(map(mapped, variants.equations))
    results = _bind_all(functions, operands, lambda found: replace(variants, equations=found))
    return results, [0] * len(results)


def _kernel(names: Sequence[str], target: Any, binary: Any) -> tuple[Kernel, list[None]]:
    from .. import _triton

    accesses = binary.accesses or ["unknown"] * len(names)
    pairs = zip(names, accesses, strict=True)
    params = [Param("pointer", name or None, access, 16) for name, access in pairs]
    return _triton.make_kernel(binary, params, target, None), [None] * len(names)


def _lower(context: Any, *operands: Any, variants: _Variants) -> Any:
    from .. import _triton
    from . import _search, _serialize

    first = variants.equations[0]
    name, arrays = _private.kernel_name(first), [*context.avals_in, *context.avals_out]
    allowed = gpu_platforms(variants.arch)
    platform = require_platform(context, f"{name}, without interpret=True,", allowed)
    require_fixed_shapes(arrays)
    if variants.matmul and variants.matmul.refs != len(arrays):
        raise InvalidError(
            f"for matmul, {name} needs a parameter for each of its {len(arrays)} Refs"
        )
    attributes: dict[str, Any] = {"matmul": variants.matmul.formula} if variants.matmul else {}
    target = _serialize.find_target(variants.arch, platform)
    lower = functools.partial(_kernel, variants.names, target)
    aliases = first["input_output_aliases"]
    attributes |= _naming.attributes(variants.selections, len(operands), aliases)

    def config_of(config: dict[str, Any]) -> _serialize.Config:
        if config in variants.configs:
            params = variants.equations[variants.configs.index(config)]
        else:
            assert variants.searched
            params = variants.searched.trace(config)
        text, grid = _private.triton_module(context, params, platform, target.capability)
        options = {k: v for k, v in config.items() if k in _OPTIONS and k in target.option_names}
        module = _triton.Module(text, target, options | target.options)
        description, axes = _triton.describe_config(config), _serialize.read_grid(grid)
        return _serialize.Config(description, module, axes, (), lower, variants.names)

    chosen = variants.configs
    if variants.searched:
        space, config_at, _ = variants.searched
        problem = _search.Problem(name, space, lambda point: config_of(config_at(point)), "")
        kinds = context.avals_in, context.avals_out
        site = Site(platform, *kinds, tuple(aliases), attributes, variants.reference)
        chosen = list(map(config_at, _search.choose(problem, site)))
    configs, failures = [], []
    for config in chosen:
        try:
            configs.append(config_of(config))
        except Exception as error:
            failures.append((_triton.describe_config(config), error))
    _serialize.skip_failures(name, failures, len(chosen))
    metadata = b"" if first["metadata"] is None else json.dumps(dict(first["metadata"])).encode()
    opaque = _serialize.serialize(name, metadata, configs)
    attributes |= _reference.register(variants.reference, opaque, context)
    return emit(context, operands, aliases, opaque=opaque, **attributes)


_pallas_p = define("tritune_pallas_call", _evaluate, _lower, _batch)


def _read_configs(
    configs: Sequence[Any] | None, compiler_params: Any, platform: str
) -> list[dict[str, Any]]:
    from jax.experimental.pallas import triton as pallas_triton

    defaults = {"num_warps": 4, "num_stages": 1 if platform == "rocm" else 3}
    if compiler_params is not None and not isinstance(
        compiler_params, pallas_triton.CompilerParams
    ):
        raise TypeError(f"compiler_params are those of Pallas's Triton, not {compiler_params!r}")
    for name in defaults:
        if (value := getattr(compiler_params, name, None)) is not None:
            defaults[name] = value
    read = []
    for config in [{}] if configs is None else configs:
        if not isinstance(config, Mapping) and not hasattr(config, "all_kwargs"):
            raise TypeError(f"a config is a dict or a triton.Config, not {config!r}")
        own = dict(config if isinstance(config, Mapping) else config.all_kwargs())
        read.append(own | {name: value for name, value in defaults.items() if name not in own})
    if not read:
        raise InvalidError("configs is empty")
    return read


def _with_config(kernel: Callable[..., None], config: dict[str, Any]) -> Callable[..., None]:
    declared = inspect.signature(kernel).parameters
    takes_any = any(param.kind is param.VAR_KEYWORD for param in declared.values())
    values = {
        name: value
        for name, value in config.items()
        if name in declared or (takes_any and name not in _OPTIONS)
    }
    return functools.partial(kernel, **values) if values else kernel


def _read_matmul(
    text: str, kernel: Callable[..., None], configs: Sequence[dict[str, Any]]
) -> _Matmul:
    params = inspect.signature(kernel).parameters.values()
    refs = [
        p.name
        for p in params
        if p.kind < p.VAR_POSITIONAL and p.default is p.empty and p.name not in configs[0]
    ]
    return _Matmul(Formula(text).numbered(refs), len(refs))


def _as_reference(
    function: Callable[..., Any], args: Sequence[Any], refs: int
) -> _reference.Functional:
    tree = jax.tree.structure(args)
    numbers = tuple(range(refs))
    inputs, outputs = numbers[: tree.num_leaves], numbers[tree.num_leaves :]
    return _reference.Functional(function, tree, inputs, outputs)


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
    original = _private.pallas_function()
    space = configs if isinstance(configs, ConfigSpace) else None
    listed = [configs._values_at(configs._default)] if isinstance(configs, ConfigSpace) else configs

    def make(config: dict[str, Any]) -> Any:
        own = {
            name: value(dict(config)) if name in _PER_CONFIG and callable(value) else value
            for name, value in arguments.items()
        }
        body = kernel if configs is None else _with_config(kernel, config)
        return original(body, out_shape, **own)

    def make_all(platform: str) -> tuple[list[Any], list[dict[str, Any]]]:
        read = _read_configs(listed, compiler_params, platform)
        return [make(config) for config in read], read

    made = make_all(gpu_platforms(compute_capability)[0])
    product = None if matmul is None else _read_matmul(matmul, kernel, made[1])
    if arguments.get("interpret"):
        return made[0][0]  # type: ignore[no-any-return]

    def tuned(*args: Any) -> Any:
        # Looking for a device starts JAX's backends, which must wait until the kernel is used.
        found_rocm = compute_capability is None and first_device("rocm")
        functions, read = make_all("rocm") if found_rocm else made
        searched = None
        if space:
            defaults = {k: v for k, v in read[0].items() if k not in space.parameters}
            searched = _Searched(
                space, lambda point: space._values_at(point) | defaults, _tracing_later(args, make)
            )

        def make_variants(equations: list[dict[str, Any]]) -> _Variants:
            name, refs = _private.kernel_name(equations[0]), _private.ref_names(equations[0])
            selections = _naming.select(name, refs, outputs=outputs, uncompared=uncompared)
            right = None if reference is None else _as_reference(reference, args, len(refs))
            return _Variants(
                read, equations, compute_capability, product, refs, selections, right, searched
            )

        return _bind_all(functions, args, make_variants)

    return jax.jit(tuned, inline=True)  # type: ignore[no-any-return]
