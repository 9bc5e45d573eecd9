"""References. A program holds only a name, under which the XLA handler finds the function."""

import atexit
import functools
import hashlib
import inspect
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol

import jax
import numpy

from .. import _native
from .._library.errors import InvalidError
from . import _private
from ._trial import Trial


class Reference(Protocol):
    @property
    def function(self) -> Callable[..., Any]:
        """The user's."""

    def run(self, trial: Trial) -> None:
        """Leaves the right answer in the trial's buffers."""


@dataclass(frozen=True)
class InPlace:
    """A tritune.Call's own reference, which takes the stream and all the buffers."""

    call: Any = field(repr=False)

    @property
    def function(self) -> Callable[..., Any]:
        function: Callable[..., Any] = self.call._reference
        return function

    def run(self, trial: Trial) -> None:
        self.function(trial.stream, *map(trial.lend, range(len(trial.types))))


@dataclass(frozen=True)
class Functional:
    """A function from arrays to arrays. Only the same function object is equal to it."""

    function: Callable[..., Any] = field(compare=False, repr=False)
    tree: Any
    """The structure of its positional arguments."""
    inputs: tuple[int, ...]
    """The buffer of each leaf of that tree."""
    outputs: tuple[int, ...]
    """The buffer of each leaf that it returns."""
    ranks: tuple[int, ...] | None = None
    """Of the inputs that it takes. A buffer with more axes is a batch of them, along the first."""
    inner: "Functional | None" = None
    """What computes one member of that batch."""
    _function_id: int = field(init=False, repr=False)

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise TypeError(f"reference is a function, not {self.function!r}")
        object.__setattr__(self, "_function_id", id(self.function))

    def batched(self, ranks: Sequence[int]) -> "Functional":
        return Functional(self.function, self.tree, self.inputs, self.outputs, tuple(ranks), self)

    def run(self, trial: Trial) -> None:
        arrays = [trial.read(number) for number in self.inputs]
        shapes = [trial.types[number].shape for number in self.outputs]
        for number, result in zip(self.outputs, self._compute(arrays, shapes), strict=True):
            if result is not None:
                trial.write(number, result)

    def _compute(self, arrays: Sequence[Any], shapes: Sequence[tuple[int, ...]]) -> list[Any]:
        if self.inner is None or self.ranks is None:
            return self._call(arrays, shapes)
        mapped = [array.ndim > rank for array, rank in zip(arrays, self.ranks, strict=True)]
        if not any(mapped):  # Pallas drops a batch axis of size 1
            return self.inner._compute(arrays, shapes)
        members = []
        for index in range(len(arrays[mapped.index(True)])):
            own = [x[index, ...] if along else x for x, along in zip(arrays, mapped, strict=True)]
            members.append(self.inner._compute(own, [shape[1:] for shape in shapes]))
        if not members:
            return [None] * len(shapes)
        columns = zip(*members, strict=True)
        return [None if each[0] is None else numpy.stack(each) for each in columns]

    def _call(self, arrays: Sequence[Any], shapes: Sequence[tuple[int, ...]]) -> list[Any]:
        returned = self.function(*self.tree.unflatten(jax.device_put(arrays, _cpu())))
        leaves = jax.tree.leaves(returned)
        if not leaves:
            raise InvalidError("it returned no array: it must return the call's outputs")
        if len(leaves) != len(shapes):
            leaves = jax.tree.leaves(returned, is_leaf=lambda leaf: leaf is None)
        if len(leaves) != len(shapes):
            raise InvalidError(f"it returned {len(leaves)} outputs, but the call has {len(shapes)}")
        results = [None if leaf is None else numpy.asarray(leaf) for leaf in leaves]
        for index, (result, shape) in enumerate(zip(results, shapes, strict=True)):
            if result is not None and result.shape != shape:
                raise InvalidError(
                    f"its output {index} has the shape {result.shape}, but the call's has {shape}"
                )
        return results


@functools.cache
def _cpu() -> Any:
    """A device that only references use. On one of JAX's own, their work would be queued behind
    the program that waits for them."""
    return _private.new_cpu_device()


@contextmanager
def _computing_on_the_cpu(types: Sequence[Any]) -> Iterator[None]:
    """XLA's thread may have the program's mesh, and may lack its 64-bit mode."""
    is_wide = any(kind.dtype.name in ("int64", "uint64", "float64", "complex128") for kind in types)
    with (
        jax.core.eval_context(),
        jax.set_mesh(None),
        jax.default_device(_cpu()),
        jax.transfer_guard("allow"),
        jax.enable_x64(is_wide or jax.config.jax_enable_x64),
    ):
        yield


class Runner:
    """What the handler calls for one name."""

    def __init__(self, reference: Reference, types: Sequence[Any]) -> None:
        self.reference = reference
        self._types = types

    def __call__(self, device: object, addresses: list[int]) -> None:
        with _computing_on_the_cpu(self._types):
            self.reference.run(Trial(device, addresses, self._types))


# The handler holds their addresses. JAX may keep or export a program, so they stay until the exit.
_runners: dict[str, Runner] = {}
_lock = threading.Lock()

call_settings: dict[str, str] = {}
"""Settings of their own, for the calls with a reference that are lowered now."""


@atexit.register
def _remove_all() -> None:
    """XLA's threads may outlive the interpreter."""
    for name in list(_runners):
        _native.xla_set_reference(name, None)


def identify(function: Any) -> str:
    """The function's own code, without its wrappers and the values that it refers to."""
    from .. import _triton

    function = inspect.unwrap(function)
    if isinstance(function, functools.partial):
        return identify(function.func)
    if hasattr(function, "__code__"):
        return _triton.describe_body(function)[:16]
    if hasattr(function, "__name__"):  # such as numpy.add
        return str(function.__name__)
    return _triton.describe_body(type(function).__call__)[:16]


def register(reference: Reference | None, opaque: bytes, context: Any) -> dict[str, str]:
    """Gives the handler the reference of the call that is being lowered. Returns the attributes
    that name it, which are the same in every process."""
    if reference is None:
        return {}
    arrays = [*context.avals_in, *context.avals_out]
    types = [jax.ShapeDtypeStruct(array.shape, array.dtype) for array in arrays]
    key = identify(reference.function)
    facts = repr((key, reference, [(kind.shape, kind.dtype.name) for kind in types]))
    name = hashlib.sha256(facts.encode() + opaque).hexdigest()[:32]
    with _lock:
        runner = _runners.setdefault(name, Runner(reference, types))
        runner.reference = reference
        _native.xla_set_reference(name, runner)
    return {"reference": name, "reference_key": key, **call_settings}


def attach(call: object, attributes: Mapping[str, str]) -> None:
    """Gives a call the reference that a custom call names, if this process has it."""
    if attributes.get("reference") in _runners:
        _native.xla_attach_reference(call, attributes["reference"], attributes["reference_key"])
