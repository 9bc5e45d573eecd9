"""The first launch with a new key, described as a request for a tuning.

This applies Triton's rules for hooks, heuristics and keys to PyTorch's tensors. A config's pre_hook
is first run dry, with no access to memory: if it only reads shapes and clears tensors, the library
can do without it. Otherwise the launch is hooked, and Python runs around each trial. So it is where
the grid function writes memory or launches a kernel.
"""

import copy
import functools
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from .. import _effects, _native, _torch, _triton
from .._compiled import compile_one
from .._library.arrays import Buffer
from .._library.errors import Error, InvalidError, Status, UnsupportedError
from .._library.formula import Formula
from .._library.settings import Settings, Value
from .._library.space import ConfigSpace, Point
from .._tuning import Config, Request
from . import current_device, grids, target_of
from .launcher import Args, Kwargs, call_grid, named_arguments, with_config
from .matmul import describe_operands

# What a tuning may take of the device: a context for the worker, and copies of the tensors.
_WORKER_BYTES, _COPIES = 1 << 30, 3
_REFUSALS = (Status.NO_CANDIDATE, Status.COMPILE_FAILED, Status.DOES_NOT_FIT)


class Definition(NamedTuple):
    """What the decorators say about a kernel, under Triton's names where it has them."""

    function: Any
    heuristics: Sequence[Any]
    keys: Sequence[str]
    bucketed: Sequence[str]
    reset_to_zero: Sequence[str]
    restore_value: Sequence[str]
    pre_hook: Callable[..., object]
    post_hook: Callable[..., object]
    own_pre_hook: bool
    """Whether it is the user's, and not Triton's default."""
    own_post_hook: bool
    reference: Callable[..., object] | None
    formula: Formula | None
    settings: dict[str, Value]

    def named(self, grid: object, args: Args, kwargs: Kwargs) -> Kwargs:
        return named_arguments(self.function, grid, args, kwargs)


class _BoundConfig(NamedTuple):
    config: Any
    specialized: _triton.Specialized
    grid: tuple[int, ...]
    memory: list[Any]
    """The value of each pointer and the base of each descriptor."""
    addresses: list[int]
    """Theirs, when the config was specialized."""
    zeroed: dict[int, int] | None
    """What the config's pre_hook clears, by address; None if it has to run before each launch."""
    written: set[range]
    """The storages that the pre_hook and the grid function write."""
    repeats_grid: bool
    """Whether the grid function has to run before each launch."""


def map_leaves(value: Any, change: Callable[[Any], Any]) -> Any:
    if not isinstance(value, tuple):
        return change(value)
    members = [map_leaves(member, change) for member in value]
    return type(value)(*members) if hasattr(value, "_fields") else tuple(members)


def map_arguments(args: Args, kwargs: Kwargs, change: Callable[[Any], Any]) -> tuple[Args, Kwargs]:
    return map_leaves(args, change), {k: map_leaves(v, change) for k, v in kwargs.items()}


def own_descriptor(value: Any) -> Any:
    """A copy of a descriptor, for a config's pre_hook to change."""
    if not _triton.is_descriptor(value):
        return value
    value = copy.copy(value)
    vars(value).update({k: list(v) for k, v in vars(value).items() if isinstance(v, list)})
    return value


def _addresses(memory: list[Any]) -> list[int]:
    return [value.data_ptr() for value in memory if hasattr(value, "data_ptr")]


def _memory_slots(source: _triton.Source) -> list[_triton.Slot]:
    return [slot for slot in source.slots if slot.rank or slot.type.startswith("*")]


class FirstLaunch:
    """A kernel's configs, bound to one launch's arguments. Those of a space are bound as the search
    asks for them, and its first ones decide how the trials run."""

    def __init__(
        self,
        kernel: Definition,
        choices: Sequence[Any] | ConfigSpace,
        grid: Any,
        args: Args,
        kwargs: Kwargs,
    ) -> None:
        start = time.perf_counter()
        self._space = space = choices if isinstance(choices, ConfigSpace) else None
        configs = choices._first_configs() if isinstance(choices, ConfigSpace) else list(choices)
        points = space._starts or [space._default] if space else []
        self._index_at = {point: index for index, point in enumerate(points)}
        self._kernel, self._grid, self._args, self._kwargs = kernel, grid, args, kwargs
        self._name: str = kernel.function.__name__
        if not configs:
            raise InvalidError(f"prune_configs_by leaves {self._name} no config")
        self._is_lone = len(configs) == 1 and not (space or kernel.reference or kernel.formula)
        """Pruning has left one config, and there is nothing to compare it with."""
        self.device = current_device()
        self.stream = _torch.current_stream(self.device.index)
        self._capturing = _torch.is_capturing()
        self._code, self._target = _triton.Code(kernel.function), target_of(self.device)
        self._settings = Settings(kernel.settings)
        self._in_place = self._settings["in_place"] == "1"
        self._bound = self._bind_all(configs)
        self.configs = configs = [each.config for each in self._bound]
        if self._has_moved() and any(each.repeats_grid for each in self._bound):
            # A workspace that has grown to suit every config stays where it is.
            self._bound = [self._bind(config, grid) for config in configs]
        if self._has_moved():
            # The grid function has moved a tensor, and might again if it were called.
            self._bound = [self._bind(each.config, each.grid) for each in self._bound]
        source, _, leaves = self._bound[0].specialized
        for slot in _memory_slots(source):
            if hasattr(leaves[slot.leaf], "data_ptr"):
                _torch.address_of(leaves[slot.leaf], slot.name)
        self._memory = self._bound[0].memory
        if self._has_assigned_hooks():
            self._kernel = kernel._replace(own_pre_hook=True, own_post_hook=True)
        self.is_hooked = any(map(self._needs_hooks, self._bound))
        self.seconds = time.perf_counter() - start

    def _has_assigned_hooks(self) -> bool:
        """Whether the default hooks were replaced after decoration, by ones that do more."""
        kernel, named = self._kernel, self.named(self.configs[0])
        are_default = _triton.is_tritons(kernel.pre_hook) and _triton.is_tritons(kernel.post_hook)
        if are_default or kernel.own_pre_hook or kernel.own_post_hook:
            return False

        def both() -> None:
            _triton.call_hook(kernel.pre_hook, named)
            _triton.call_hook(kernel.post_hook, named, exception=None)

        return not _effects.only_resets(both)

    def _has_moved(self) -> bool:
        return any(each.addresses != _addresses(each.memory) for each in self._bound)

    def named(self, config: Any = None) -> Kwargs:
        return self._kernel.named(self._grid, self._args, with_config(self._kwargs, config))

    def source_of(self, config: Any) -> _triton.Source:
        return next(each.specialized.source for each in self._bound if each.config is config)

    def _own_arguments(self, config: Any) -> tuple[Args, Kwargs]:
        return map_arguments(self._args, with_config(self._kwargs, config), own_descriptor)

    def _bind(self, config: Any, grid: Any) -> _BoundConfig:
        args, kwargs = self._args, with_config(self._kwargs, config)
        zeroed: dict[int, int] | None = {}
        written: set[range] = set()
        if config.pre_hook:
            args, kwargs = self._own_arguments(config)
            hook = functools.partial(config.pre_hook, self._kernel.named(self._grid, args, kwargs))
            zeroed = _effects.dry_run(hook)
            if zeroed is None:
                args, kwargs = self._own_arguments(config)
                with _effects.watch() as effects:
                    config.pre_hook(self._kernel.named(self._grid, args, kwargs))
                written |= effects.written
            kwargs |= config.all_kwargs()  # which the hook may have changed
        kwargs = _triton.apply_heuristics(self._kernel.heuristics, self._grid, args, kwargs)
        specialized = _triton.specialize(self._code, self._target, args, kwargs)
        source, _, leaves = specialized
        slots = _memory_slots(source)
        memory = [leaves[slot.leaf] for slot in slots]
        if zeroed:
            pointers = (leaves[slot.leaf] for slot in slots if slot.type.startswith("*"))
            if not zeroed.keys() <= {_torch.buffer_of(value).address for value in pointers}:
                zeroed = None
        addresses = _addresses(memory)
        repeats_grid = False
        if callable(grid):
            with _effects.watch() as effects:
                function, grid = grid, self._call_grid(grid, specialized)
            written |= effects.written
            repeats_grid = bool(effects) or (self._in_place and not grids.is_arithmetic(function))
        with suppress(ValueError):  # a grid that is out of range costs only its config
            _native.read_grid(grid)
        return _BoundConfig(
            config, specialized, grid, memory, addresses, zeroed, written, repeats_grid
        )

    def _bind_all(self, configs: Sequence[Any]) -> list[_BoundConfig]:
        """As under Triton, a hook, a heuristic or the grid function rules a list's config out by
        raising one of the compiler's refusals."""
        bound: list[_BoundConfig] = []
        for count, config in enumerate(configs, 1):
            try:
                bound.append(self._bind(config, self._grid))
            except _triton.COSTS_ONE_CONFIG:
                if self._space or (count == len(configs) and not bound):
                    raise
        return bound

    def _call_grid(self, grid: Any, specialized: _triton.Specialized) -> Any:
        """Triton compiles first, so the function need not suit a config that does not compile."""
        try:
            return call_grid(self._kernel.function, grid, specialized.named)
        except UnsupportedError:
            raise
        except Exception:
            if self._space or self._compiles(specialized.source):
                raise
        return (1,)

    def _compiles(self, source: _triton.Source) -> bool:
        try:
            compile_one(source, self._kernel.settings)
        except _triton.TritonError:
            return False
        return True

    def _needs_hooks(self, bound: _BoundConfig) -> bool:
        return (
            self._kernel.own_pre_hook
            or self._kernel.own_post_hook
            or bound.zeroed is None
            or list(map(id, bound.memory)) != list(map(id, self._memory))
            or bound.repeats_grid
            or bool(self._in_place and bound.config.pre_hook)
        )

    def _requested(self, bound: _BoundConfig) -> Config:
        return Config(
            description=_triton.describe_config(bound.config.all_kwargs()),
            identity=bound.specialized.source.identity_for_any(self._kernel.bucketed),
            source=bound.specialized.source,
            leaves=bound.specialized.leaves,
            grid=bound.grid,
            zeroed=bound.zeroed or {},
        )

    def _bind_point(self, point: Point) -> tuple[int, Config]:
        """A combination that the kernel's author never tried may raise, which costs only itself."""
        assert self._space
        if point not in self._index_at:
            try:
                bound = self._bind(self._space._config_at(point), self._grid)
            except Exception as error:
                raise Error(repr(error), Status.COMPILE_FAILED) from error
            if self._needs_hooks(bound) and not self.is_hooked:
                message = "its hook or grid function does more than those of the first configs"
                raise Error(message, Status.DOES_NOT_FIT)
            if self._has_moved():
                message = f"{self._name}: a hook or grid function moved a tensor during the search"
                raise InvalidError(f"{message}; allocate it at its largest size beforehand")
            self._index_at[point] = len(self.configs)
            self.configs.append(bound.config)
            self._bound.append(bound)
        return self._index_at[point], self._requested(self._bound[self._index_at[point]])

    def _settings_for(self, buffers: list[Buffer]) -> dict[str, Value]:
        """No config is to blame for a change that restore_value allows, or that a hook makes."""
        spans = {span for each in self._bound for span in each.written}
        allowed: list[str | int] = [*self._kernel.restore_value]
        allowed += (i for i, b in enumerate(buffers) if any(b.address in span for span in spans))
        if not allowed:
            return self._kernel.settings
        given = filter(None, [self._settings["overwritable"]])
        return {**self._kernel.settings, "overwritable": [*given, *allowed]}

    def _key(self) -> str:
        """Triton's key, and the code, which tells apart kernels that share a name."""
        kernel, given = self._kernel, self.named()
        names = [name for name in kernel.function.arg_names if name in given]
        values = [f"{n}={_triton.outline(given[n])}" for n in kernel.keys if n in names]
        typed = {n: given[n].base if _triton.is_descriptor(given[n]) else given[n] for n in names}
        dtypes = [f"{n}: {value.dtype}" for n, value in typed.items() if hasattr(value, "dtype")]
        code = [f"code {self._code.digest[:16]}"]
        if kernel.reference:
            code.append(f"reference {_triton.describe_body(kernel.reference)[:16]}")
        if self._space and self._space._own_conditions:
            code.append(f"conditions {self._space._describe_conditions()}")
        return ", ".join(values + dtypes + code)

    def _buffers_and_matmul(self) -> tuple[list[Buffer], str | None]:
        buffers, formula = list(map(_torch.buffer_of, self._memory)), self._kernel.formula
        if not formula:
            return buffers, None
        names = [slot.name for slot in _memory_slots(self._bound[0].specialized.source)]
        matmul = formula.numbered(names)
        operands = describe_operands(formula, self.named(), self._kernel.reset_to_zero)
        result = formula.names[0]
        cleared = any(operands[result].address in (each.zeroed or ()) for each in self._bound)
        if formula.accumulates and cleared:
            raise InvalidError(
                f"matmul={formula.text!r} adds to {result!r}, but a config's pre_hook clears "
                f"{result!r} and the library runs no hooks: write = for +="
            )
        return list(map(operands.get, names, buffers)), matmul

    def request(self) -> Request:
        """It is not kept here, since a cycle would hold the tensors until the collector ran."""
        buffers, matmul = self._buffers_and_matmul()
        return Request(
            name=self._name,
            key=self._key(),
            configs=list(map(self._requested, self._bound)),
            space=self._space,
            bind_point=self._bind_point,
            device=self.device,
            stream=self.stream,
            settings=self._settings_for(buffers),
            buffers=buffers,
            storages=list(dict.fromkeys(filter(None, map(_torch.storage_of, self._memory)))),
            address_of=lambda value: _torch.buffer_of(value).address,
            prepare=self._prepare,
            make_room=self._make_room,
            matmul=matmul,
            reference=self._run_reference if self._kernel.reference else None,
            run_trial=self._run_trial if self.is_hooked else None,
        )

    def _reset(self, config: Any) -> None:
        """Runs the decorator's pre_hook as Triton does after a tuning."""
        if self._is_lone and not _triton.tunes_a_lone_config():
            return
        if not self._capturing:  # a graph would repeat it at every replay
            _triton.call_hook(self._kernel.pre_hook, self.named(config), reset_only=True)

    def finish(self, winner: Any) -> None:
        if self._kernel.own_pre_hook:
            self._reset(winner)

    def tritons_error(self, error: Error, indices: Sequence[int | None]) -> Exception | None:
        """What Triton would raise where no config passed: its error at launching the first one
        that does not compile or fit. It raises UnsupportedError if Triton could launch that."""
        outcomes = error.report.outcomes if error.report and error.status in _REFUSALS else ()
        for index, outcome in zip(indices, outcomes, strict=False):
            if index is not None and outcome.verdict in (
                "compile failed",
                "does not fit the device",
            ):
                try:
                    compile_one(self.source_of(self.configs[index]), self._kernel.settings)._bind(
                        self.device
                    )
                except _triton.TritonError as theirs:
                    return theirs.with_traceback(None)  # type: ignore[no-any-return]
                except UnsupportedError:
                    raise
                except Exception:
                    break
        return None

    # The request's callables.

    def _prepare(self) -> None:
        """Every trial starts from the same bytes, so reset_to_zero need not run between them."""
        if not self._kernel.own_pre_hook:
            self._reset(self.configs[0])

    def _make_room(self) -> None:
        if not self._capturing:
            tensors = (value for value in self._memory if isinstance(value, _torch.Tensor))
            copies = _COPIES * sum(tensor.numel() * tensor.element_size() for tensor in tensors)
            _torch.release_cached_memory(self.device.index, _WORKER_BYTES + copies)

    def _run_trial(self, index: int, stream: int, launch: Callable[[], None]) -> None:
        kernel, config = self._kernel, self.configs[index]
        named = kernel.named(self._grid, *self._own_arguments(config))
        # Triton's default hooks do no more than the library does between trials.
        own_hooks = kernel.own_pre_hook or kernel.own_post_hook
        with _torch.ordered_with(stream):
            if config.pre_hook:
                config.pre_hook(named)
            if own_hooks:
                _triton.call_hook(kernel.pre_hook, named)
            if self._bound[index].repeats_grid:
                self._grid(dict(self._bound[index].specialized.named))
            failure = None
            try:
                launch()
            except Error as error:
                failure = error
            if own_hooks:
                _triton.call_hook(kernel.post_hook, named, exception=failure)
        if failure:
            raise failure

    def _run_reference(self, stream: int, addresses: list[int]) -> None:
        copies = {
            id(v): _torch.moved(v, at) for v, at in zip(self._memory, addresses, strict=False)
        }

        def to_copy(value: Any) -> Any:
            if _triton.is_descriptor(value):
                value = own_descriptor(value)
                value.base = copies.get(id(value.base), value.base)
            return copies.get(id(value), value)

        args, kwargs = map_arguments(self._args, self._kwargs, to_copy)
        assert self._kernel.reference
        with _torch.ordered_with(stream):
            self._kernel.reference(*args, **kwargs)
