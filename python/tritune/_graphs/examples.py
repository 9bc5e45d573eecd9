"""What can be learned of a traced launch from its *example*: the sizes that it was traced with."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import torch

from .. import _effects, _triton
from .._compiled import find_or_compile
from .._launching import current_device
from .._launching.first_launch import FirstLaunch
from .._launching.launcher import Args, Kwargs, with_config
from .._library.errors import Error, UnsupportedError
from .._library.settings import Value
from .._library.space import ConfigSpace
from .._tuner import Tuner
from .._tuning import Tuning

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
_MOST_FAILURES = 8
_ANY_SIZE = 16
_ONLY_STORED: dict[str, Value] = {
    "require_stored": True,
    "default_config": False,
    "first_config": False,
    "capture": "",
}


def example_of(value: Any) -> Any:
    """A plain number for a symbolic one, and zeros for a traced tensor. It adds no guard."""
    if isinstance(value, SYMBOLIC):
        hint = value.node.hint  # none, if the number depends on a tensor's contents
        return value.node.pytype(_ANY_SIZE if hint is None else hint)
    if not isinstance(value, torch.Tensor):
        return value
    shape, strides = (list(map(example_of, each)) for each in (value.shape, value.stride()))
    return torch.empty_strided(shape, strides, dtype=value.dtype, device=value.device).zero_()


def _kinds(values: Kwargs) -> set[tuple[str, str]]:
    """A flag, a name or a count of 1 may switch a store on or off. Larger numbers count as one."""
    return {
        (name, "many" if isinstance(value, int) and value > 1 else _triton.describe(value))
        for name, value in values.items()
    }


def _choices(tuner: Tuner, grid: object, args: Args, kwargs: Kwargs) -> Iterator[Kwargs]:
    """The launch's keywords under each config, and then with each heuristic's flag reversed, as it
    may be at other sizes. A space gives its first config with each value of each parameter."""
    found = tuner._list_or_space(grid, args, kwargs)
    configs = found._first_configs() if isinstance(found, ConfigSpace) else found
    choices = [with_config(kwargs, config) for config in configs]
    if isinstance(found, ConfigSpace):
        choices += [choices[0] | {k: v} for k, values in found.parameters.items() for v in values]
    for given in choices:
        whole = _triton.apply_heuristics(tuner._heuristics, grid, args, given)
        yield whole
        flags = (k for k, v in whole.items() if k not in given and isinstance(v, bool))
        yield from (whole | {name: not whole[name]} for name in flags)


def written_tensors(tuner: Tuner, grid: Any, args: Args, kwargs: Kwargs) -> list[Any]:
    """The arguments that a launch may write, by the code of one config of each kind. That code is
    stored, and the tuning needs it anyway."""
    kernel, params = tuner._kernel, tuner._function.arg_names
    code, target = tuner._code_and_target(current_device())
    named = dict(zip(params, args, strict=False)) | kwargs
    written = [named.get(name) for name in kernel.reset_to_zero]
    seen: set[tuple[str, str]] | None = None
    failures: list[Exception] = []
    for choice in _choices(tuner, grid, args, kwargs):
        kinds = _kinds({name: value for name, value in choice.items() if name in params})
        if seen is not None and kinds <= seen:
            continue
        source, meta, leaves = _triton.specialize(code, target, args, choice)
        try:
            compiled = find_or_compile(source, tuner._settings)
        except (Error, _triton.TritonError) as error:
            failures.append(error)
            if len(failures) == _MOST_FAILURES:
                break
            continue
        if callable(grid) and seen is None:
            with _effects.watch() as effects:
                grid(meta)
            if effects:
                raise UnsupportedError("the grid function does more than read")
        seen = kinds | (seen or set())
        for step, param in zip(compiled._steps, compiled.kernel.params, strict=False):
            if step.type == "pointer" and param.access != "read":
                written.append(leaves[step.leaf])
    if seen is None:
        raise UnsupportedError(f"its first configs do not compile: {failures[0]}")
    return written


def stored_winner(tuner: Tuner, args: Args, kwargs: Kwargs) -> Any:
    """The config that the store has for these arguments, or None. Nothing is tuned or launched."""
    tuner._read_settings()
    definition = tuner._definition()._replace(settings=tuner._settings | _ONLY_STORED)
    launch = FirstLaunch(definition, tuner._list_or_space((1,), args, kwargs), (1,), args, kwargs)
    with suppress(Error), Tuning(launch.request()) as tuning:
        result = tuning.run()
        assert result.report.winner_index is not None
        index = result.indices[result.report.winner_index]
        return None if index is None else launch.configs[index]
    return None
