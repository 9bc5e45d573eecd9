"""The custom call, as a JAX primitive."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from .. import gpu_triton
from .._library.call import Call
from .._library.errors import InvalidError
from . import _naming, _private, _reference

((TARGET, _stages),) = gpu_triton.registrations().items()
for _platform in ("cpu", "CUDA", "ROCM"):
    jax.ffi.register_ffi_target(TARGET, _stages, platform=_platform)

Aliases = tuple[tuple[int, int], ...]
Arch = int | str | None
"""A `compute_capability`: NVIDIA's number, AMD's name, or None for that of JAX's GPU."""

_PLATFORMS = {"host": "cpu", "cuda": "cuda", "hip": "rocm"}


class Site(NamedTuple):
    """A custom call that is being lowered."""

    platform: str
    operands: Sequence[Any]
    results: Sequence[Any]
    aliases: Aliases
    attributes: Mapping[str, str]
    reference: _reference.Reference | None


@dataclass(frozen=True)
class Program:
    """What a custom call runs. Its bytes are made when it is lowered, so that tracing compiles
    nothing. Programs with equal keys share one lowering."""

    name: str
    platforms: tuple[str, ...]
    key: object = field(repr=False)
    serialize: Callable[[Site], bytes] = field(compare=False, repr=False)


def define(name: str, evaluate: Any, lower: Any, batch: Any) -> Any:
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


def _evaluate(*_: Any, results: Sequence[Any], has_side_effect: bool, **__: Any) -> Any:
    types = [jax.core.ShapedArray(result.shape, result.dtype) for result in results]
    return types, {_private.side_effect()} if has_side_effect else set()


def _lower(
    context: Any,
    *operands: Any,
    program: Program,
    aliases: Aliases,
    has_side_effect: bool,
    attributes: Sequence[tuple[str, str]],
    reference: _reference.Reference | None,
    **_: Any,
) -> Any:
    platform = require_platform(context, program.name, program.platforms)
    require_fixed_shapes([*context.avals_in, *context.avals_out])
    site = Site(platform, context.avals_in, context.avals_out, aliases, dict(attributes), reference)
    opaque = program.serialize(site)
    texts = dict(attributes) | _reference.register(reference, opaque, context)
    return emit(context, operands, aliases, has_side_effect, opaque=opaque, **texts)


def _batch(operands: Sequence[Any], axes: Sequence[int | None], **params: Any) -> Any:
    """Launches once for each member of the batch."""
    mapped = {
        i: jax.numpy.moveaxis(operands[i], axis, 0)
        for i, axis in enumerate(axes)
        if axis is not None
    }

    def launch(members: dict[int, Any]) -> Any:
        return _call_p.bind(*(members.get(i, x) for i, x in enumerate(operands)), **params)

    results = jax.lax.map(launch, mapped)
    return results, [0] * len(results)


_call_p = define(TARGET, _evaluate, _lower, _batch)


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
    program = Program(call.name, (_PLATFORMS[call.driver],), call, lambda _: call.to_bytes())
    names = _buffer_names(call, len(arrays) + len(results))
    selections = _naming.select(call.name, names, outputs=outputs, uncompared=uncompared)
    reference = _reference.InPlace(call) if call._reference else None
    values = bind(program, arrays, results, aliases, has_side_effect, {}, selections, reference)
    return tree.unflatten(values)
