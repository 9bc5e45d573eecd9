"""The custom call, as a JAX primitive."""

import functools
import hashlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

import jax
from jax.extend.core import Primitive, jaxprs_in_params
from jax.interpreters import ad, batching, mlir

from .. import gpu_triton
from .._library.call import Call
from .._library.errors import InvalidError
from .._library.formula import Formula
from . import _naming, _private, _reference, _vmap

((TARGET, _stages),) = gpu_triton.registrations().items()
"""The name of the custom call in a lowered program."""
for _platform in ("cpu", "CUDA", "ROCM"):
    jax.ffi.register_ffi_target(TARGET, _stages, platform=_platform)

Aliases = tuple[tuple[int, int], ...]
Arch = int | str | None
"""A `compute_capability`: NVIDIA's number, AMD's name, or None for that of JAX's GPU."""

PLATFORMS = {"host": "cpu", "cuda": "cuda", "hip": "rocm"}


class Site(NamedTuple):
    """A custom call that is being lowered."""

    platform: str
    operands: Sequence[Any]
    results: Sequence[Any]
    aliases: Aliases
    attributes: Mapping[str, str]
    reference: _reference.Reference | None
    batch: _vmap.Batch | None = None
    """With it, the operands and results are those of all its members."""


class Contents(Protocol):
    def serialize(self, site: Site) -> bytes:
        """Raises OneByOne where the site has a batch that one launch cannot run."""

    def former_names(self, site: Site, opaque: bytes) -> dict[str, str]:
        """The attributes that lead to an earlier release's stored result, if it had other names."""

    def sources(self, site: Site) -> Sequence[Any]:
        """What `serialize` would give to Triton's compiler, as far as that is known beforehand."""

    def identify(self) -> str:
        """Stands for the code and the scalars, in every process."""


@dataclass(frozen=True)
class Program:
    """What a custom call runs. Its bytes are made when it is lowered, so that tracing compiles
    nothing. Programs with equal keys share one lowering."""

    name: str
    platforms: tuple[str, ...]
    key: object = field(repr=False)
    contents: Contents = field(compare=False, repr=False)


class Outline(NamedTuple):
    """What can be told of one of our primitive's equations without lowering it."""

    sources: Callable[[Any, Any], Sequence[Any]]
    """As in Contents. It takes the equation and the module's context."""
    identify: Callable[[Any], str]
    """As in Contents. It takes the equation."""


_outlines: dict[Any, Outline] = {}


def outlined_equations(jaxpr: Any) -> Iterator[tuple[Outline, Any]]:
    """Those of our primitives, also in the functions, loops and branches within."""
    seen = set()

    def visit(jaxpr: Any) -> Iterator[tuple[Outline, Any]]:
        if id(jaxpr) in seen:
            return
        seen.add(id(jaxpr))
        for equation in jaxpr.eqns:
            if equation.primitive in _outlines:
                yield _outlines[equation.primitive], equation
            for inner in jaxprs_in_params(equation.params):
                yield from visit(inner)

    return visit(jaxpr)


def define(name: str, evaluate: Any, lower: Any, batch: Any, outline: Outline) -> Any:
    """A primitive with several results, which runs eagerly too and has no derivative."""
    primitive = Primitive(name)
    primitive.multiple_results = True

    @functools.lru_cache(maxsize=256)
    def jitted(**params: Any) -> Any:
        return jax.jit(functools.partial(primitive.bind, **params))

    def run(*operands: Any, **params: Any) -> Any:
        with jax.disable_jit(False):
            return jitted(**params)(*operands)

    def differentiate(*_: Any, **__: Any) -> None:
        raise NotImplementedError(
            "a kernel that tritune runs has no derivative: give it one with jax.custom_vjp or "
            "jax.custom_jvp"
        )

    primitive.def_impl(run)
    primitive.def_effectful_abstract_eval(evaluate)
    mlir.register_lowering(primitive, lower)
    batching.primitive_batchers[primitive] = batch
    ad.primitive_jvps[primitive] = differentiate
    _outlines[primitive] = outline
    return primitive


def gpu_platforms(arch: Arch) -> tuple[str, ...]:
    if arch is None:
        return "cuda", "rocm"
    if isinstance(arch, str) and not arch.startswith("gfx"):
        raise InvalidError(f"compute_capability is like 90 or 'gfx942', not {arch!r}")
    return ("rocm",) if isinstance(arch, str) else ("cuda",)


def first_device(platform: str) -> Any:
    """None where JAX has no such platform."""
    try:
        return jax.local_devices(backend=platform)[0]
    except RuntimeError:
        return None


def require_platform(context: Any, name: str, allowed: Sequence[str]) -> str:
    """The one platform that is being lowered for."""
    platforms: Sequence[str] = context.platforms or context.module_context.platforms
    if len(platforms) > 1 or platforms[0] not in allowed:
        wanted, given = " or ".join(allowed), " and ".join(platforms)
        raise InvalidError(f"{name} runs on the {wanted} platform, and is lowered for {given}")
    return platforms[0]


def require_fixed_shapes(arrays: Sequence[Any]) -> None:
    for array in arrays:
        if any(map(jax.export.is_symbolic_dim, array.shape)):
            raise InvalidError(f"a kernel is tuned for fixed shapes, not for {array.shape}")


def emit(
    context: Any,
    operands: Sequence[Any],
    aliases: Aliases,
    has_side_effect: bool = False,
    **attributes: Any,
) -> Any:
    rule = jax.ffi.ffi_lowering(
        TARGET, operand_output_aliases=dict(aliases), has_side_effect=has_side_effect
    )
    return rule(context, *operands, **attributes)


def _evaluate(
    *_: Any, results: Sequence[Any], levels: Sequence[_vmap.Level], has_side_effect: bool, **__: Any
) -> Any:
    sizes = tuple(level.size for level in levels)
    types = [jax.core.ShapedArray(sizes + result.shape, result.dtype) for result in results]
    return types, {_private.side_effect()} if has_side_effect else set()


def _site(platform: str, operands: Any, results: Any, params: Mapping[str, Any]) -> Site:
    """Under vmap, it is that of one launch for all members."""
    attributes, reference, batch = dict(params["attributes"]), params["reference"], None
    require_fixed_shapes([*operands, *results])
    if params["levels"]:
        batch = _vmap.Batch(params["levels"], operands, results)
        matrices = Formula(attributes["matmul"]).names if "matmul" in attributes else []
        if (
            params["has_side_effect"]
            or math.prod(batch.sizes) < 2
            or not batch.suits_matmul(matrices)
        ):
            raise _vmap.OneByOne
        operands, results = ([x.type for x in each] for each in (batch.operands, batch.results))
        reference = reference and batch.reference(reference)
    return Site(platform, operands, results, params["aliases"], attributes, reference, batch)


def _lower(context: Any, *operands: Any, **params: Any) -> Any:
    program, alone = params["program"], params | {"levels": ()}
    platform = require_platform(context, program.name, program.platforms)
    try:
        site = _site(platform, context.avals_in, context.avals_out, params)
        opaque = program.contents.serialize(site)
    except _vmap.OneByOne:
        launch = functools.partial(_call_p.bind, **alone)
        loop = functools.partial(_vmap.one_by_one, launch, params["levels"])
        return mlir.lower_fun(loop)(context, *operands)
    texts = {**site.attributes, **program.contents.former_names(site, opaque)}
    if site.batch:
        made = replace(program, key=opaque, contents=_Serialized(lambda: opaque))
        whole = {"program": made, "results": tuple(site.results), "reference": site.reference}
        launch = functools.partial(
            _call_p.bind, **alone | whole | {"attributes": (*texts.items(),)}
        )
        return mlir.lower_fun(functools.partial(site.batch.launch, launch))(context, *operands)
    texts |= _reference.register(site.reference, opaque, context)
    return emit(context, operands, site.aliases, params["has_side_effect"], opaque=opaque, **texts)


def _batch(operands: Sequence[Any], axes: Sequence[int | None], **params: Any) -> Any:
    def bind(level: _vmap.Level, operands: Sequence[Any]) -> Any:
        return _call_p.bind(*operands, **params | {"levels": (level, *params["levels"])})

    results = _vmap.add_level(bind, operands, axes, [source for source, _ in params["aliases"]])
    return results, [0] * len(results)


def _sources(equation: Any, module_context: Any) -> Sequence[Any]:
    (platform,) = module_context.platforms
    operands, results = ([x.aval for x in each] for each in (equation.invars, equation.outvars))
    contents: Contents = equation.params["program"].contents
    return contents.sources(_site(platform, operands, results, equation.params))


def _identify(equation: Any) -> str:
    contents: Contents = equation.params["program"].contents
    return contents.identify()


_call_p = define(TARGET, _evaluate, _lower, _batch, Outline(_sources, _identify))


class _Serialized(NamedTuple):
    """The contents of a call that is complete already."""

    to_bytes: Callable[[], bytes]

    def serialize(self, site: Site) -> bytes:
        if site.batch:
            raise _vmap.OneByOne
        return self.to_bytes()

    def former_names(self, site: Site, opaque: bytes) -> dict[str, str]:
        return {}

    def sources(self, site: Site) -> Sequence[Any]:
        return ()

    def identify(self) -> str:
        return hashlib.sha256(self.to_bytes()).hexdigest()


def flatten_types(out_type: Any) -> tuple[list[Any], Any]:
    leaves, tree = jax.tree.flatten(out_type)
    for leaf in leaves:
        if not (hasattr(leaf, "shape") and hasattr(leaf, "dtype")):
            raise TypeError(f"out_type holds {leaf!r}, which has no shape and dtype")
    canonical = jax.dtypes.canonicalize_dtype
    return [jax.ShapeDtypeStruct(leaf.shape, canonical(leaf.dtype)) for leaf in leaves], tree


def check_aliases(
    aliases: Mapping[int, int], operands: Sequence[Any], results: Sequence[Any]
) -> None:
    """An operand that is no array is None."""
    if len(set(aliases.values())) != len(aliases):
        raise InvalidError(f"input_output_aliases gives one output several inputs: {aliases}")
    for source, result in aliases.items():
        pair = f"input_output_aliases has {source}: {result}, but"
        if source not in range(len(operands)) or result not in range(len(results)):
            raise InvalidError(f"{pair} there are {len(operands)} inputs, {len(results)} outputs")
        if operands[source] is None:
            raise InvalidError(f"{pair} that input is no array")
        one, other = (
            f"{each.dtype}{list(each.shape)}"
            for each in (jax.typeof(operands[source]), results[result])
        )
        if one != other:
            raise InvalidError(f"{pair} the input is {one} and the output is {other}")


def bind(
    program: Program,
    operands: Sequence[Any],
    results: Sequence[Any],
    aliases: Mapping[int, int],
    has_side_effect: bool,
    attributes: Mapping[str, str],
    selections: _naming.Selections,
    reference: _reference.Reference | None,
) -> list[Any]:
    texts = {**attributes, **_naming.attributes(selections, len(operands), aliases.items())}
    values: list[Any] = _call_p.bind(
        *operands,
        program=program,
        results=tuple(results),
        aliases=tuple(aliases.items()),
        has_side_effect=has_side_effect,
        attributes=tuple(texts.items()),
        reference=reference,
        levels=(),
    )
    # Under shard_map, a result varies over every axis that an operand varies over.
    axes = {axis for each in operands for axis in jax.typeof(each).manual_axis_type.varying}
    return jax.lax.pcast(values, tuple(sorted(axes, key=str)), to="varying") if axes else values


def _buffer_names(call: Call, count: int) -> list[str]:
    """As the first candidate's kernel has them."""
    params = call.candidates[0].kernel.params if call.candidates else ()
    names = [param.name or "" for param in params if param.type in ("pointer", "descriptor")]
    return (names + [""] * count)[:count]


def call(
    call: Call,
    /,
    *arrays: Any,
    out_type: Any,
    input_output_aliases: Mapping[int, int] | None = None,
    has_side_effect: bool = False,
    outputs: _naming.Names = None,
    uncompared: _naming.Names = None,
) -> Any:
    """Runs a tritune.Call, whose buffers are the arrays and then the leaves of `out_type`.

    A host call runs on the CPU platform. Its settings are those of `configure`, not its own.
    Only the arrays named in `outputs` are compared, and those in `uncompared` are not.
    """
    if not isinstance(call, Call):
        raise TypeError(f"the first argument is a tritune.Call, not {call!r}")
    results, tree = flatten_types(out_type)
    aliases = input_output_aliases or {}
    check_aliases(aliases, arrays, results)
    program = Program(call.name, (PLATFORMS[call.driver],), call, _Serialized(call.to_bytes))
    names = _buffer_names(call, len(arrays) + len(results))
    selections = _naming.select(call.name, names, outputs=outputs, uncompared=uncompared)
    reference = _reference.InPlace(call) if call._reference else None
    values = bind(program, arrays, results, aliases, has_side_effect, {}, selections, reference)
    return tree.unflatten(values)
