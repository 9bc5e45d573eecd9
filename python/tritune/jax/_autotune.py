"""autotune: the choice among the configs of a whole function, which is made when it is traced."""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar, cast

import jax

from .._library.errors import Error, InvalidError, Status
from .._library.settings import Settings
from . import _made_up, _private, _process
from ._contest import Entrant, find_winner
from ._leaves import Leaves
from ._primitive import outlined_equations

Function = TypeVar("Function", bound=Callable[..., Any])


def _type_of(array: Any) -> Any:
    kind = jax.typeof(array)
    if isinstance(kind, jax.ref.AbstractRef):
        raise InvalidError("a tuned function takes no Ref, since it is run many times")
    return jax.ShapeDtypeStruct(kind.shape, kind.dtype, weak_type=kind.weak_type)


def _identify(jaxpr: Any) -> str:
    """Stands for the function's operations and its kernels' code, in every process."""
    from .. import _triton

    kernels = (outline.identify(equation) for outline, equation in outlined_equations(jaxpr))
    return _triton.digest(
        *(re.sub(r" at 0x[0-9a-f]+", "", each) for each in (str(jaxpr), *kernels))
    )


def _trace_all(
    name: str, function: Any, configs: Sequence[Mapping[str, Any]], leaves: Leaves, kinds: Any
) -> list[Entrant]:
    """The configs that can be traced, and that return what the first of those does."""
    from .. import _triton
    from . import _serialize

    entrants: list[Entrant] = []
    failures: list[tuple[str, Exception]] = []
    for config in configs:
        description = _triton.describe_config(dict(config))
        try:
            traced, returned = jax.make_jaxpr(
                leaves.on_arrays(function, **config), return_shape=True
            )(*kinds)
            if any(isinstance(each, jax.core.Tracer | jax.Ref) for each in traced.consts):
                raise InvalidError(f"{name} uses a traced array or a Ref that is not its argument")
            types = jax.tree.map(lambda x: f"{x.dtype}{list(x.shape)}", returned)
            if entrants and types != entrants[0].returned:
                raise InvalidError(f"it returns {types}, and the first {entrants[0].returned}")
        except Exception as error:
            failures.append((description, error))
            continue
        identity = _triton.digest(description, _identify(traced.jaxpr))
        entrants.append(Entrant(config, description, identity, traced, types))
    _serialize.skip_failures(name, failures, len(configs))
    return entrants


def _is_real(array: Any) -> bool:
    """Floats that are all equal, as in a warm-up, would hide a wrong config."""
    if isinstance(array, jax.core.Tracer):
        return False
    if array.size < 2 or not _made_up.is_float(array.dtype):
        return True
    return bool((array != array.ravel()[0]).any() & (array == array).any())


def _make_up(kind: Any, seed: int) -> Any:
    if kind.weak_type:
        return jax.numpy.full(kind.shape, _made_up.values((), kind.dtype, seed).item())
    if _made_up.is_float(kind.dtype):
        return jax.numpy.asarray(_made_up.values(kind.shape, kind.dtype, seed))
    return jax.numpy.zeros(kind.shape, kind.dtype)


def _choose(name: str, entrants: Sequence[Entrant], arrays: Sequence[Any]) -> int:
    """The store has an entry for the choice itself, so that a later process compiles no loser."""
    from .. import _triton
    from . import _entries

    settings, real = _process.current_settings(), list(map(_is_real, arrays))
    (device,) = jax.numpy.zeros(()).devices()
    facts = [settings[each] for each in ("check", "compare", "tolerance")]
    digest = _triton.digest(name, device.device_kind, *facts, *(e.identity for e in entrants))
    keys = [f"jax-choice-1:{inputs}:{digest}" for inputs in ("real", "made up")]
    must_be_stored = settings["require_stored"] == "1"
    takes_first = "1" in (settings["default_config"], settings["first_config"])
    if must_be_stored or takes_first or not Settings.shared_exchange:
        for key in keys if must_be_stored or takes_first or not all(real) else keys[:1]:
            if stored := _entries.find(settings, key):
                return int(stored)
    kinds = list(map(_type_of, arrays))
    types = ", ".join(f"{kind.dtype}{list(kind.shape)}" for kind in kinds)
    if must_be_stored:
        message = f"require_stored is on, and no choice is stored for this code and ({types})"
        raise Error(f"{name}: {message}", Status.NOT_TUNED)
    if takes_first:
        return 0
    inputs = [
        jax.device_put(array, device) if is_real else _make_up(kind, seed)
        for seed, (array, kind, is_real) in enumerate(zip(arrays, kinds, real, strict=True))
    ]
    problem = f"{types} on {device.device_kind}, like {entrants[0].identity[:16]}"
    report = find_winner(name, problem, entrants, inputs, made_up=not all(real))
    assert report.winner_index is not None
    if report.choice != "default" and not report.partial:
        _entries.keep(settings, keys[not all(real)], str(report.winner_index).encode())
    return report.winner_index


def autotune(configs: Sequence[Mapping[str, Any]]) -> Callable[[Function], Function]:
    """Decorates a JAX function, which then gets the fastest of the configs as keywords.

    A config may change anything inside the function, such as its kernels and their shapes. Its
    results must agree with those of the first config that runs. The choice is made for each set of
    array types and other arguments: on the real arrays, or on made-up ones where they are traced.
    """
    if not isinstance(configs, Sequence) or not all(isinstance(c, Mapping) for c in configs):
        raise TypeError(f"configs is a list of dicts of keywords, not {configs!r}")
    if not configs:
        raise InvalidError("configs is empty")
    listed = list(map(dict, configs))

    def decorate(function: Function) -> Function:
        name = getattr(function, "__name__", type(function).__name__)
        chosen: dict[object, Mapping[str, Any]] = {}

        @functools.wraps(function)
        def tuned(*args: Any, **kwargs: Any) -> Any:
            leaves = Leaves(args, kwargs)
            kinds = tuple(map(_type_of, leaves.arrays))
            is_traced = any(isinstance(each, jax.core.Tracer) for each in leaves.arrays)
            if (key := (leaves.rest, kinds, is_traced)) not in chosen:
                with _private.outside_any_trace():
                    entrants = _trace_all(name, function, listed, leaves, kinds)
                    winner = _choose(name, entrants, leaves.arrays) if entrants[1:] else 0
                chosen[key] = entrants[winner].config
            return function(*args, **kwargs, **chosen[key])

        return cast(Function, tuned)

    return decorate
