"""Rules that read and write Refs."""

from dataclasses import replace
from typing import Any

from .values import (
    UINT8,
    RefusalError,
    Value,
    bits_of,
    broadcast,
    cast,
    reshape,
    where,
)
from .views import View
from .writer import Writer, rule


def _locate(view: View, mask: Value | None) -> tuple[str, Value | None]:
    """The pointers, and the mask of those that may be used."""
    first, rest, inside = view.addresses()
    terms = [str(each) for each in (first, rest) if each.known != 0 or each.shape]
    if inside is not None:
        mask = inside if mask is None else mask & inside
    return " + ".join([view.pointer, *terms]), mask and broadcast(mask, view.shape)


def _arguments(*operands: object, **options: Any) -> str:
    """An option that is a string is the user's text, and is quoted."""
    given = {k: repr(v) if isinstance(v, str) else v for k, v in options.items() if v}
    return ", ".join([*map(str, operands), *(f"{k}={v}" for k, v in given.items())])


def _as_bytes(view: View) -> View | None:
    """The bytes that hold a view of 4-bit elements, if each row is a run of whole bytes."""
    if bits_of(view.dtype) != 4 or not view.dimensions:
        return None
    row, last = view.dimensions[-1], view.axes[-1]
    is_run = (row.axis, row.step) == (len(view.axes) - 1, 1) and not last.overruns
    if (
        not is_run
        or last.underruns
        or any(n % 2 for n in (row.size, last.size, last.start.multiple))
    ):
        return None
    axes = [axis._replace(stride=axis.stride // 2) for axis in view.axes[:-1]]
    axes.append(last._replace(size=last.size // 2, start=last.start.infix("//", 2)))
    dimensions = (*view.dimensions[:-1], row._replace(size=row.size // 2))
    return replace(view, dtype=UINT8, axes=tuple(axes), dimensions=dimensions)


def _load_packed(writer: Writer, view: View, mask: Value | None, **options: Any) -> Value:
    """Elements of fewer than 8 bits fill a byte from its lowest bit."""
    bits, effect = bits_of(view.dtype), bool(options.get("volatile"))
    if mask is None and (whole := _as_bytes(view)):
        pairs = _load(writer, whole, **options)
        joined = Value(f"tl.join({pairs}, {pairs >> bits})", UINT8, (*pairs.shape, 2))
        return cast(reshape(joined, view.shape), view.dtype)
    first, rest, _ = view.addresses()
    offsets, mask = writer.let(first + cast(rest, first.dtype)), _locate(view, mask)[1]
    pointers = f"{view.pointer} + {offsets.infix('//', 8 // bits)}"
    text = f"tl.load({_arguments(pointers, mask=mask, **options)})"
    loaded = writer.let(Value(text, UINT8, view.shape), effect)
    return cast(loaded >> cast(offsets & 8 // bits - 1, UINT8) * bits, view.dtype)


def _load(
    writer: Writer,
    view: View,
    mask: Value | None = None,
    other: Value | None = None,
    **options: Any,
) -> Value:
    other = mask and other and broadcast(cast(other, view.dtype), view.shape)
    if bits_of(view.dtype) < 8:
        loaded = _load_packed(writer, view, mask, **options)
        return where(mask, loaded, other) if mask and other else loaded
    pointers, mask = _locate(view, mask)
    text = f"tl.load({_arguments(pointers, mask=mask, other=other, **options)})"
    return writer.let(Value(text, view.dtype, view.shape), bool(options.get("volatile")))


def _locate_writable(view: View, mask: Value | None) -> tuple[str, Value | None]:
    if bits_of(view.dtype) < 8:
        raise RefusalError(f"a Ref of {view.dtype} can only be read")
    return _locate(view, mask)


def _swap(writer: Writer, view: View, value: Value, mask: Value | None, **options: Any) -> Value:
    """The load goes away unless its result is used."""
    pointers, usable = _locate_writable(view, mask)
    before = _load(writer, view, mask, value)
    writer.write(f"tl.store({_arguments(pointers, value, mask=usable, **options)})")
    return before


def _atomic(writer: Writer, kind: str, view: View, value: Value, mask: Value | None) -> Value:
    pointers, mask = _locate_writable(view, mask)
    text = f"tl.atomic_{kind}({_arguments(pointers, broadcast(value, view.shape), mask=mask)})"
    return writer.let(Value(text, view.dtype, view.shape), has_effect=True)


def _indexed(equation: Any, ref: View, indices: tuple[Any, ...]) -> View:
    return ref.transformed(equation.params["tree"].unflatten(indices))


def _unpack(equation: Any, operands: tuple[Any, ...]) -> tuple[View, Any, Any]:
    """Pallas's own primitives take a Ref, its transforms and two more operands, as one tree."""
    ref, transforms, third, fourth = equation.params["args_tree"].unflatten(operands)
    return ref.transformed(transforms), third, fourth


@rule("get")
def _get(writer: Writer, equation: Any, ref: View, *indices: Any) -> Value:
    return _load(writer, _indexed(equation, ref, indices))


@rule("swap")
def _set(writer: Writer, equation: Any, ref: View, value: Value, *indices: Any) -> Value:
    return _swap(writer, _indexed(equation, ref, indices), value, None)


@rule("addupdate")
def _add_update(writer: Writer, equation: Any, ref: View, value: Value, *indices: Any) -> list[Any]:
    _atomic(writer, "add", _indexed(equation, ref, indices), value, None)
    return []


@rule("masked_load")
def _masked_load(writer: Writer, equation: Any, *operands: Any) -> Value:
    params = equation.params
    options = {name: params[name] for name in ("cache_modifier", "eviction_policy")}
    return _load(writer, *_unpack(equation, operands), **options, volatile=params["is_volatile"])


@rule("masked_swap")
def _masked_swap(writer: Writer, equation: Any, *operands: Any) -> Value:
    policy = equation.params["eviction_policy"]
    return _swap(writer, *_unpack(equation, operands), eviction_policy=policy)


@rule("atomic_rmw")
def _atomic_update(writer: Writer, equation: Any, *operands: Any) -> Value:
    return _atomic(writer, equation.params["atomic_type"].value, *_unpack(equation, operands))


@rule("atomic_cas")
def _compare_and_swap(writer: Writer, _: Any, ref: View, expected: Value, value: Value) -> Value:
    text = f"tl.atomic_cas({_arguments(_locate_writable(ref, None)[0], expected, value)})"
    return writer.let(Value(text, ref.dtype), has_effect=True)
