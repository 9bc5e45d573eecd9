"""The functions for use inside a kernel that JAX 0.12 removed with its Triton backend.

Each primitive has the name and the parameters that JAX's had, so one rule lowers both.
"""

import enum
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import mlir

from . import private


def load(
    ref: Any,
    *,
    mask: Any = None,
    other: Any = None,
    cache_modifier: str | None = None,
    eviction_policy: str | None = None,
    volatile: bool = False,
) -> Any:
    """Reads `ref[...]`. Where the mask is false it reads nothing, and gives `other`. The last three
    arguments are those of `triton.language.load`."""
    hints = {"cache_modifier": cache_modifier, "eviction_policy": eviction_policy}
    read = private.pallas_primitives().load
    return read(ref, None, mask=mask, other=other, volatile=volatile, **hints)


def store(ref: Any, val: Any, *, mask: Any = None, eviction_policy: str | None = None) -> None:
    """Writes `ref[...]` where the mask is true."""
    private.pallas_primitives().store(ref, None, val, mask=mask, eviction_policy=eviction_policy)


def dot(
    a: Any,
    b: Any,
    trans_a: bool = False,
    trans_b: bool = False,
    allow_tf32: bool | None = None,
    precision: Any = None,
) -> Any:
    """The product of two matrices, as int32, float32 or float64."""
    if (a.ndim, b.ndim) != (2, 2):
        raise ValueError(f"dot takes 2D arrays, not those of shapes {a.shape} and {b.shape}")
    if allow_tf32 is not None:
        if precision is not None:
            raise ValueError("dot takes either allow_tf32 or precision")
        precision = jax.lax.Precision.HIGH if allow_tf32 else jax.lax.Precision.HIGHEST
    result = jnp.float64 if jnp.float64 in (a.dtype, b.dtype) else jnp.float32
    if all(jnp.issubdtype(each.dtype, jnp.integer) for each in (a, b)):
        result = jnp.int32
    axes = ((0 if trans_a else 1,), (1 if trans_b else 0,)), ((), ())
    return jax.lax.dot_general(a, b, axes, precision, preferred_element_type=result)


class _Update(enum.Enum):
    XCHG, ADD, MAX, MIN, AND, OR, XOR = "xchg", "add", "max", "min", "and", "or", "xor"


_NEW_VALUES: dict[_Update, Callable[[Any, Any], Any]] = {
    _Update.XCHG: lambda _, value: value,
    _Update.ADD: jnp.add,
    _Update.MAX: jnp.maximum,
    _Update.MIN: jnp.minimum,
    _Update.AND: jnp.bitwise_and,
    _Update.OR: jnp.bitwise_or,
    _Update.XOR: jnp.bitwise_xor,
}


def _atomic_type(*operands: Any, args_tree: Any, atomic_type: _Update) -> Any:
    ref, transforms, value, _ = args_tree.unflatten(operands)
    name, view = f"atomic_{atomic_type.value}", private.transformed_type(ref, transforms)
    adds_halves = atomic_type is _Update.ADD and view.dtype in (jnp.float16, jnp.bfloat16)
    if view.dtype.itemsize < 4 and not adds_halves:
        raise ValueError(f"{name} does not support {view.dtype}")
    if (view.shape, view.dtype) != (value.shape, value.dtype):
        wanted = f"{view.dtype}{list(view.shape)}"
        raise ValueError(f"{name} updates {wanted}, and was given {value.str_short()}")
    return jax.core.ShapedArray(view.shape, view.dtype), {private.first_operand_is_written()}


def _atomic_on_values(_: Any, *operands: Any, args_tree: Any, atomic_type: _Update) -> Any:
    """Updates one element after another, since an index may repeat."""
    array, transforms, values, mask = args_tree.unflatten(map(jnp.asarray, operands))
    positions = jnp.arange(array.size).reshape(array.shape)
    positions = private.apply_transforms(positions, transforms[:-1])
    if mask is not None and positions.shape and transforms:
        # JAX would shift a slice that runs past the end, as a masked one may.
        positions = jnp.pad(positions, (0, max(values.shape, default=0)))
    positions = private.apply_transforms(positions, transforms[-1:])
    positions = positions if mask is None else jnp.where(mask, positions, array.size)

    def update(flat: Any, element: Any) -> Any:
        at, value = element
        return flat.at[at].set(_NEW_VALUES[atomic_type](flat[at], value), mode="drop"), flat[at]

    flat, before = jax.lax.scan(update, array.ravel(), (positions.ravel(), values.ravel()))
    return [flat.reshape(array.shape), *[None] * (len(operands) - 1)], before.reshape(values.shape)


_atomic_p = Primitive("atomic_rmw")
_atomic_p.def_effectful_abstract_eval(_atomic_type)
private.define_on_values(_atomic_p, _atomic_on_values)


def _atomic_function(update: _Update) -> Callable[..., Any]:
    name = f"atomic_{update.value}"

    def function(x_ref_or_view: Any, idx: Any, val: Any, *, mask: Any = None) -> Any:
        """Atomically updates `x_ref_or_view[idx]` with `val` where the mask is true, and returns
        what was there before."""
        ref, transforms = private.ref_and_transforms(x_ref_or_view, idx, name)
        operands, tree = jax.tree.flatten((ref, transforms, val, mask))
        return _atomic_p.bind(*operands, args_tree=tree, atomic_type=update)

    function.__name__ = function.__qualname__ = name
    return function


atomic_xchg, atomic_add, atomic_max, atomic_min, atomic_and, atomic_or, atomic_xor = map(
    _atomic_function, _Update
)
"""Updates elements of a Ref atomically, as its name says, and returns what they held."""


def _swap_type(ref: Any, expected: Any, value: Any) -> Any:
    if any((each.shape, each.dtype) != ((), ref.dtype) for each in (ref, expected, value)):
        raise ValueError("atomic_cas takes the Ref of a scalar, and two scalars of its type")
    return jax.core.ShapedArray((), ref.dtype), {private.first_operand_is_written()}


def _swap_on_values(_: Any, before: Any, expected: Any, value: Any) -> Any:
    return [jnp.where(before == expected, value, before), None, None], before


_swap_p = Primitive("atomic_cas")
_swap_p.def_effectful_abstract_eval(_swap_type)
private.define_on_values(_swap_p, _swap_on_values)


def atomic_cas(ref: Any, cmp: Any, val: Any) -> Any:
    """Atomically writes `val` if the Ref holds `cmp`, and returns what it held."""
    return _swap_p.bind(ref, cmp, val)


_barrier_p, _barrier_effect = Primitive("debug_barrier_p"), private.new_kernel_effect()
_barrier_p.multiple_results = True
_barrier_p.def_effectful_abstract_eval(lambda: ((), {_barrier_effect}))
mlir.register_lowering(_barrier_p, lambda _: [])  # Pallas's interpreter has one thread


def debug_barrier() -> None:
    """Waits for the other threads of this program."""
    _barrier_p.bind()


_contiguous_p = Primitive("max_contiguous")
_contiguous_p.def_abstract_eval(lambda x, values: x)
_contiguous_p.def_impl(lambda x, values: x)
mlir.register_lowering(_contiguous_p, lambda _, x, values: [x])


def max_contiguous(x: Any, values: int | Sequence[int]) -> Any:
    """Promises that `x` counts upwards in runs of this many elements, along each axis."""
    return _contiguous_p.bind(x, values=(values,) if isinstance(values, int) else tuple(values))


def _assembly_types(*operands: Any, result_shape_dtypes: Sequence[Any], **_: Any) -> list[Any]:
    if len({each.shape for each in operands}) > 1:
        raise ValueError("the arguments of elementwise_inline_asm must have the same shape")
    return [jax.core.ShapedArray(each.shape, each.dtype) for each in result_shape_dtypes]


_assembly_p = Primitive("elementwise_inline_asm_p")
_assembly_p.multiple_results = True
_assembly_p.def_abstract_eval(_assembly_types)


def elementwise_inline_asm(
    asm: str,
    *,
    args: Sequence[Any],
    constraints: str,
    pack: int,
    result_shape_dtypes: Sequence[Any],
) -> Any:
    """Applies assembly, which has no side effects, to `pack` elements of each argument at a time.
    The constraints are LLVM's. Returns a list of arrays."""
    bind = functools.partial(_assembly_p.bind, asm=asm, constraints=constraints, pack=pack)
    return bind(*args, result_shape_dtypes=tuple(result_shape_dtypes))


_TANH_TYPES = {"float16": "f16", "bfloat16": "bf16", "float32": "f32", "float64": "f64"}
_REGISTERS = {2: "h", 4: "f", 8: "d"}


def approx_tanh(x: Any) -> Any:
    """The GPU's fast and less accurate tanh."""
    if x.dtype.name not in _TANH_TYPES:
        raise TypeError(f"approx_tanh takes floats of 16 bits or more, not {x.dtype}")
    register = _REGISTERS[x.dtype.itemsize]
    (result,) = elementwise_inline_asm(
        f"tanh.approx.{_TANH_TYPES[x.dtype.name]} $0, $1;",
        args=[x],
        constraints=f"={register},{register}",
        pack=1,
        result_shape_dtypes=[jax.ShapeDtypeStruct(x.shape, x.dtype)],
    )
    return result
