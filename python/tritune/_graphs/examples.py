"""What can be learned of a traced launch from its *example*: the sizes that it was traced with."""

import functools
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import torch

from .. import _effects, _triton
from .._compiled import find_or_compile
from .._launching import current_device
from .._launching.first_launch import FirstLaunch, map_arguments, own_descriptor
from .._launching.launcher import Args, Kwargs, named_arguments, with_config
from .._library.errors import Error, UnsupportedError
from .._library.settings import Value
from .._library.space import ConfigSpace
from .._tuner import Tuner
from .._tuning import Tuning
from .sites import Site

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
_MOST_FAILURES = 8
_ANY_SIZE = 16
_ONLY_STORED: dict[str, Value] = {
    "require_stored": True,
    "default_config": False,
    "first_config": False,
    "capture": "",
}


def is_dynamic(values: Iterable[Any]) -> bool:
    """Whether the graph also serves other sizes."""
    sizes = (getattr(value, "shape", [value]) for value in values)
    return any(isinstance(size, SYMBOLIC) for each in sizes for size in each)


def example_of(value: Any) -> Any:
    """A plain number for a symbolic one, and zeros for a traced tensor. It adds no guard. A tensor
    for which the device has no room gets no memory."""
    if isinstance(value, SYMBOLIC):
        hint = value.node.hint  # none, if the number depends on a tensor's contents
        return value.node.pytype(_ANY_SIZE if hint is None else hint)
    if not isinstance(value, torch.Tensor):
        return value
    shape, strides = (list(map(example_of, each)) for each in (value.shape, value.stride()))
    try:
        return torch.empty_strided(shape, strides, dtype=value.dtype, device=value.device).zero_()
    except torch.OutOfMemoryError:
        return torch.empty_strided(shape, strides, dtype=value.dtype, device="meta")


def _general_example(value: Any) -> Any:
    """Triton makes a constant of a 1, and drops the stores that other values would reach."""
    example = example_of(value)
    return 2 if isinstance(value, torch.SymInt) and example == 1 else example


def _kinds(values: Kwargs) -> set[tuple[str, str]]:
    """A flag, a name or a count of 1 may switch a store on or off. Larger numbers count as one."""
    return {
        (name, "many" if isinstance(value, int) and value > 1 else _triton.describe(value))
        for name, value in values.items()
    }


def _configs(tuner: Tuner, grid: object, args: Args, kwargs: Kwargs, varies: bool) -> list[Any]:
    """Those that may run. If the sizes vary, so may the pruning. A space gives its first configs,
    and the very first with each value of each parameter."""
    found = tuner._list_or_space(grid, args, kwargs)
    if not isinstance(found, ConfigSpace):
        configs = list(found)
    else:
        configs = found._first_configs()
        first = found._values_at((found._starts or [found._default])[0])
        changes = ({k: v} for k, values in found.parameters.items() for v in values)
        configs += (found._config_at(found._point_of(first | each)) for each in changes)
    if varies:
        configs += tuner._kernel.configs
    return list({id(each): each for each in configs}.values())


class _Reader:
    """Finds the arguments that a launch may write, by the code of one config of each kind. That
    code is stored, and the tuning needs it anyway."""

    def __init__(self, tuner: Tuner, grid: Any, tensors: list[Any]) -> None:
        self._tuner, self._grid, self._tensors = tuner, grid, tensors
        self._code, self._target = tuner._code_and_target(current_device())
        self._seen: set[tuple[str, str]] = set()
        self._tries: Counter[frozenset[tuple[str, str]]] = Counter()
        self.written: list[Any] = []
        self.has_code = False
        self.failure: Exception | None = None

    def _read_hook(self, config: Any, args: Args, kwargs: Kwargs) -> None:
        """The graph has to know all that a hook does to memory."""
        named = named_arguments(self._tuner._function, self._grid, args, kwargs)
        zeroed = _effects.dry_run(functools.partial(config.pre_hook, named))
        if zeroed is None or not zeroed.keys() <= {each.data_ptr() for each in self._tensors}:
            raise UnsupportedError("a config's pre_hook does more than clear arguments")
        self.written += (each for each in self._tensors if each.data_ptr() in zeroed)

    def _read_code(self, args: Args, kwargs: Kwargs, most_tries: int) -> bool:
        """Returns whether code of this kind has been read, now or before."""
        params = self._tuner._function.arg_names
        new = frozenset(_kinds({k: v for k, v in kwargs.items() if k in params}) - self._seen)
        if self.has_code and not new:
            return True
        self._tries[new] += 1
        if self._tries[new] > most_tries:
            return False
        source, meta, leaves = _triton.specialize(self._code, self._target, args, kwargs)
        try:
            compiled = find_or_compile(source, self._tuner._settings)
        except (Error, _triton.TritonError) as error:
            self.failure = self.failure or error
            return False
        if callable(self._grid) and not self.has_code:
            with _effects.watch() as effects:
                self._grid(meta)
            if effects:
                raise UnsupportedError("the grid function does more than read")
        self._seen |= new
        self.has_code = True
        for step, param in zip(compiled._steps, compiled.kernel.params, strict=False):
            if step.type in ("pointer", "descriptor") and param.access != "read":
                self.written.append(leaves[step.leaf])
        return True

    def read(self, config: Any, args: Args, kwargs: Kwargs) -> None:
        """Also with each heuristic's flag reversed, as it may be at other sizes."""
        args, given = map_arguments(args, with_config(kwargs, config), own_descriptor)
        if config.pre_hook:
            self._read_hook(config, args, given)
            given |= config.all_kwargs()  # which the hook may have changed
        whole = _triton.apply_heuristics(self._tuner._heuristics, self._grid, args, given)
        if self._read_code(args, whole, _MOST_FAILURES):
            for name in (k for k, v in whole.items() if k not in given and isinstance(v, bool)):
                self._read_code(args, whole | {name: not whole[name]}, 1)


def written_inputs(tuner: Tuner, site: Site) -> set[int]:
    """The indexes of those that a launch may write."""
    kernel, values = tuner._kernel, site.traced_values
    if kernel.user_defined_pre_hook or kernel.user_defined_post_hook:
        raise UnsupportedError("its autotuner has hooks")
    examples = list(map(_general_example, values))
    args, kwargs = site.arguments(examples)
    grid = kwargs.pop("grid")
    reader = _Reader(tuner, grid, list(filter(torch.is_tensor, examples)))
    for config in _configs(tuner, grid, args, kwargs, is_dynamic(values)):
        reader.read(config, args, kwargs)
    if not reader.has_code:
        raise UnsupportedError(f"its first configs do not compile: {reader.failure}")
    named = named_arguments(tuner._function, grid, args, kwargs)
    targets = set(map(id, [*reader.written, *map(named.get, kernel.reset_to_zero)]))
    return {i for i, each in enumerate(examples) if torch.is_tensor(each) and id(each) in targets}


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
