"""A kernel's arguments as functions of the sizes.

The user's function gives them at one point. A *number* is an integer among them, or one that
describes an array, such as `x.shape[0]`. Each gets an expression that is fitted to a few points,
and is checked against the function wherever the kernel is tuned. Members of a tuple are named
`x_0`, `x_1` and so on.
"""

import functools
import math
import numbers
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

from .. import _triton
from .._library.arrays import Arrays, is_dense, is_torch
from .._library.errors import InvalidError
from .expressions import Expression, InexpressibleError, Point, Trace, Traced, Unknown, evaluate
from .selection import describe
from .sizes import Sizes


def map_members(value: Any, name: str, change: Callable[[Any, str], Any]) -> Any:
    """Applies `change` to a value and its name, or to each member of a tuple."""
    if not isinstance(value, tuple):
        return change(value, name)
    members = [map_members(each, f"{name}_{i}", change) for i, each in enumerate(value)]
    return type(value)(*members) if hasattr(value, "_fields") else tuple(members)


def is_descriptor(value: object) -> bool:
    """Triton's or JAX's."""
    return hasattr(value, "block_shape") and hasattr(value, "base")


class Array:
    """Stands for an array of PyTorch or JAX. It answers about its layout, and notes `zero_`."""

    # These hide PyTorch's own properties from a subclass that is also a tensor.
    name, ndim, itemsize = "", 0, 0
    dtype: Any = None
    device: Any = None

    def __init__(self, name: str, example: Any, number: Callable[[str], "int | Traced"]) -> None:
        self.name, self._number, self._kind = name, number, type(example)
        self.dtype, self.device, self.ndim = example.dtype, example.device, len(example.shape)
        self.itemsize = example.dtype.itemsize
        self._size_is_method = callable(example.size)
        self.is_zeroed = False

    def _extents(self, kind: str, axis: int | None) -> Any:
        if axis is None:
            return tuple(self._extents(kind, each) for each in range(self.ndim))
        return self._number(f"{self.name}.{kind}[{range(self.ndim)[axis]}]")

    @property
    def shape(self) -> Any:
        return self._extents("shape", None)

    @property
    def size(self) -> Any:
        if self._size_is_method:
            return lambda axis=None: self._extents("shape", axis)
        return self.numel()

    @property
    def nbytes(self) -> Any:
        return self.numel() * self.itemsize

    def stride(self, axis: int | None = None) -> Any:
        return self._extents("strides", axis)

    def numel(self) -> Any:
        return math.prod(self.shape)

    def dim(self) -> int:
        return self.ndim

    def element_size(self) -> int:
        return int(self.itemsize)

    def is_contiguous(self) -> bool:
        return bool(self._number(f"{self.name}.is_contiguous()"))

    def zero_(self) -> "Array":
        if not self.is_contiguous():
            raise InexpressibleError(f"it clears {self.name!r}, which is not contiguous")
        self.is_zeroed = True
        return self

    def __getattr__(self, attribute: str) -> NoReturn:
        if not hasattr(self._kind, attribute):
            raise AttributeError(f"a {self._kind.__name__} has no attribute {attribute!r}")
        raise InexpressibleError(f"it uses {self.name}.{attribute}")

    def __getitem__(self, *_: object) -> NoReturn:
        raise InexpressibleError(f"it takes a part of {self.name!r}")

    __setitem__ = __getitem__

    def __bool__(self) -> NoReturn:
        raise InexpressibleError(f"it reads the contents of {self.name!r}")

    def __eq__(self, other: object) -> bool:
        return other is not None and bool(self)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = object.__hash__


class _OtherArray(Array):
    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """For `isinstance`."""
        return self._kind


@functools.cache
def _tensor_class() -> type[Array]:
    """PyTorch's C++ takes for a tensor whatever claims to be one, so this really is one."""
    import torch

    class TensorArray(Array, torch.Tensor):  # type: ignore[misc]
        def __new__(cls, *_: object) -> Any:
            return torch.Tensor._make_subclass(cls, torch.empty(0, device="meta"))

        @classmethod
        def __torch_function__(
            cls, func: Any, types: object, args: tuple[Any, ...] = (), kwargs: Any = None
        ) -> NoReturn:
            used = func.__self__ if func.__name__ == "__get__" else func
            name = next((each.name for each in args if isinstance(each, Array)), "Tensor")
            raise InexpressibleError(f"it uses {name}.{used.__name__}")

    return TensorArray


def _array(name: str, example: Any, number: Callable[[str], "int | Traced"]) -> Array:
    """It passes a test for the example's type, on which a function may branch."""
    return (_tensor_class() if is_torch(example) else _OtherArray)(name, example, number)


class Example(NamedTuple):
    """What the user's function gave for one point."""

    named: dict[str, Any]
    is_positional: bool
    members: dict[str, Any]
    """The values with their tuples taken apart. A descriptor is represented by its array."""
    numbers: dict[str, int]
    aligned: set[str]
    """The arrays whose address is a multiple of 16."""
    others: dict[str, str]
    """A description of all that must be the same at every point."""

    @property
    def arrays(self) -> list[Any]:
        return [each for each in self.members.values() if hasattr(each, "__dlpack__")]


class Arguments:
    def __init__(
        self,
        function: Any,
        make: Callable[..., Mapping[str, Any] | Sequence[Any]],
        sizes: Sizes,
        dynamic: Sequence[str],
        driver: str,
    ) -> None:
        self._function, self._make, self._sizes, self._driver = function, make, sizes, driver
        self._constexprs = {param.name for param in function.params if param.is_constexpr}
        self.dynamic = set(dynamic)
        self._expressions: dict[str, Expression] = {}
        self._corner_numbers: dict[str, dict[str, int]] = {}
        self.example = self._read(sizes.first(sizes.everywhere))
        for name in sorted(self.dynamic - (self.run_time_names() - sizes.axes.keys())):
            raise InvalidError(f"dynamic names {name!r}, which is a size or no run-time argument")
        for corner in sizes.corners():
            self._corner_numbers[describe(corner)] = self.at(corner).numbers

    def run_time_names(self) -> set[str]:
        """Of the members that are not given for a tl.constexpr or an option of the compiler."""
        names: set[str] = set()
        for name in set(self._function.arg_names) - self._constexprs & self.example.named.keys():
            map_members(self.example.named[name], name, lambda _, member: names.add(member))
        return names

    def _array_numbers(self, name: str, value: Any, into: Example) -> Iterator[tuple[str, int]]:
        array = into.members[name]
        (buffer,) = Arrays(self._driver, [array], None).buffers
        shape = tuple(array.shape)
        dense = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        # PyTorch's DLPack may change the stride of an axis that has one element.
        strides = array.stride() if is_torch(array) else buffer.strides or dense
        extents = {f"{name}.shape": shape, f"{name}.strides": strides}
        if is_descriptor(value):
            extents[f"{name}'s descriptor shape"] = value.shape
            extents[f"{name}'s descriptor strides"] = value.strides
        for kind, values in extents.items():
            yield from ((f"{kind}[{axis}]", int(each)) for axis, each in enumerate(values))
        yield f"{name}.is_contiguous()", is_dense(buffer)
        if buffer.address % 16 == 0:
            into.aligned.add(name)

    def _note(self, into: Example, value: Any, name: str, is_constexpr: bool) -> None:
        member = into.members[name] = value.base if is_descriptor(value) else value
        if hasattr(member, "__dlpack__"):
            into.numbers.update(self._array_numbers(name, value, into))
            block = getattr(value, "block_shape", None)
            into.others[name] = f"{member.dtype} of rank {len(member.shape)}, block {block}"
        elif isinstance(value, numbers.Integral):
            into.numbers[name] = int(value)
            into.others[name] = "a bool" if isinstance(value, bool) else "an integer"
        else:
            is_float = isinstance(value, numbers.Real) and not is_constexpr
            into.others[name] = "a float" if is_float else _triton.describe(value)

    def _read(self, point: Point) -> Example:
        given, names = self._make(**point), self._function.arg_names
        is_positional = not isinstance(given, Mapping)
        if not isinstance(given, Mapping):
            if not isinstance(given, Sequence) or len(given) > len(names):
                raise TypeError(
                    f"arguments must return a dict, or a tuple of at most {len(names)} values"
                )
            given = dict(zip(names, given, strict=False))
        example = Example(dict(given), is_positional, {}, {}, set(), {})
        for name, value in given.items():
            note = functools.partial(self._note, example, is_constexpr=name in self._constexprs)
            map_members(value, name, note)
        for name, size in point.items():
            if name in names and name in given and example.numbers.get(name) != size:
                raise InvalidError(f"arguments({describe(point)}) gives {name} another value")
        return example

    def at(self, point: Point) -> Example:
        """Real arguments, which have been checked against all that is assumed of them."""
        example, first = self._read(point), self.example
        for name in sorted(example.others.keys() | first.others.keys()):
            if example.others.get(name) != first.others.get(name):
                raise InexpressibleError(
                    f"argument {name!r} changes with the sizes, from {first.others.get(name)} to "
                    f"{example.others.get(name)} at {describe(point)}"
                )
        for name in sorted(first.aligned - example.aligned - self.dynamic):
            raise InexpressibleError(
                f"argument {name!r} is aligned to 16 bytes, but not at {describe(point)}: name it "
                "in dynamic"
            )
        for name in self._expressions:
            self._check(name, point, example)
        return example

    def _check(self, name: str, point: Point, example: Example) -> None:
        if evaluate(self._expressions[name], point) != example.numbers[name]:
            advice = "; let a heuristic compute it, or name it in dynamic"
            raise InexpressibleError(
                f"{name} is {example.numbers[name]} at {describe(point)}, so it is no sum of "
                f"products of the sizes{advice if name in example.members else ''}"
            )

    def expression(self, number: str) -> Expression:
        """From now on, `at` checks it."""
        if number not in self._expressions:
            corners, sizes = self._corner_numbers, self._sizes
            self._expressions[number] = sizes.fit(lambda point: corners[describe(point)][number])
            self._check(number, sizes.first(sizes.everywhere), self.example)
        return self._expressions[number]

    def _stand_in(self, trace: Trace, value: Any, name: str, is_run_time: bool) -> Any:
        def number(name: str) -> int | Traced:
            return trace.integer(self.expression(name))

        if is_descriptor(value):
            rank = range(len(value.shape))
            return _triton.descriptor_like(
                value,
                base=_array(name, value.base, number),
                shape=[number(f"{name}'s descriptor shape[{axis}]") for axis in rank],
                strides=[number(f"{name}'s descriptor strides[{axis}]") for axis in rank],
            )
        if hasattr(value, "__dlpack__"):
            return _array(name, value, number)
        if isinstance(value, numbers.Integral) and name not in self.dynamic:
            return bool(number(name)) if isinstance(value, bool) else number(name)
        return Unknown(name, value) if is_run_time and isinstance(value, numbers.Real) else value

    def stand_ins(self, trace: Trace) -> dict[str, Any]:
        """By the parameters' names."""
        return {
            name: map_members(
                value,
                name,
                functools.partial(self._stand_in, trace, is_run_time=name not in self._constexprs),
            )
            for name, value in self.example.named.items()
        }
