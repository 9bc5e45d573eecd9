"""One launch of an autotuned kernel, put to the library as a call whose backend is Triton."""

import copy
import functools
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from . import _native, _torch, _triton
from ._arrays import Buffer
from ._call import tune_call
from ._compiled import CompiledKernel, keep, launched
from ._compiler import Compiler
from ._errors import Error, InvalidError, Status
from ._launching import Args, Kwargs, current_device, target_of, with_config
from ._matmul import LibraryWinner, describe_operands
from ._output import log
from ._report import Outcome, Report
from ._settings import Settings

if TYPE_CHECKING:
    from ._autotuner import Autotuner


class _Trial(NamedTuple):
    config: Any
    bound: _triton.Specialized
    grid: tuple[int, ...]
    memory: list[Any]
    """The value of each pointer and the base of each descriptor."""
    addresses: list[int]
    """Theirs, when the config was specialized."""
    zeroed: dict[int, int] | None
    """What the config's pre_hook clears, by address; None if it has to run before each launch."""


def _map_leaves(value: Any, change: Callable[[Any], Any]) -> Any:
    if not isinstance(value, tuple):
        return change(value)
    members = [_map_leaves(member, change) for member in value]
    return type(value)(*members) if hasattr(value, "_fields") else tuple(members)


def _map_arguments(args: Args, kwargs: Kwargs, change: Callable[[Any], Any]) -> tuple[Args, Kwargs]:
    return _map_leaves(args, change), {k: _map_leaves(v, change) for k, v in kwargs.items()}


def _own_descriptor(value: Any) -> Any:
    """A copy of a descriptor, for a config's pre_hook to change."""
    if not _triton.is_descriptor(value):
        return value
    value = copy.copy(value)
    vars(value).update({k: list(v) for k, v in vars(value).items() if isinstance(v, list)})
    return value


def _addresses(memory: list[Any]) -> list[int]:
    return [value.data_ptr() for value in memory if hasattr(value, "data_ptr")]


def _describe_config(config: Any) -> str:
    shown = {k: v for k, v in config.all_kwargs().items() if (k, v) != ("num_ctas", 1)}
    return ", ".join(f"{name}={getattr(v, '__name__', v)}" for name, v in shown.items())


def _quantiles(outcome: Outcome) -> list[float]:
    """As in Triton's configs_timings: the median and both ends of its spread, in milliseconds."""
    median = outcome.time_us if outcome.samples else float("inf")
    return [(median + side * outcome.spread_us) / 1000 for side in (0, -1, 1)]


class Problem:
    """The library calls `list_configs`, `compile`, `interrupt` and `launch`. Leaving the `with`
    block ends the compiler's processes."""

    def __init__(self, tuner: "Autotuner", grid: Any, args: Args, kwargs: Kwargs) -> None:
        self._tuner, self._grid, self._args, self._kwargs = tuner, grid, args, kwargs
        self.name: str = tuner._function.__name__
        self._device = current_device()
        self.stream = _torch.current_stream(self._device.index)
        self._capturing = _torch.is_capturing()
        self._code, self._target = _triton.Code(tuner._function), target_of(self._device)
        configs = _triton.prune(tuner, grid, args, kwargs)
        if not configs:
            raise InvalidError(f"prune_configs_by leaves {self.name} no config")
        self._trials = [self._make_trial(config, grid) for config in configs]
        if any(trial.addresses != _addresses(trial.memory) for trial in self._trials):
            # The grid function has moved a tensor, and might again if it were called.
            self._trials = [self._make_trial(trial.config, trial.grid) for trial in self._trials]
        for slot in self._trials[0].bound.source.slots:
            if hasattr(value := self._trials[0].bound.leaves[slot.leaf], "data_ptr"):
                _torch.address_of(value, slot.name)
        self._memory = self._trials[0].memory
        self.buffers = [_torch.buffer_of(value) for value in self._memory]
        self._settings = Settings(tuner._settings)
        self._hooked = self._needs_hooks()
        if self._hooked:
            self._settings = Settings({**tuner._settings, "in_place": True})
        self._compiler = Compiler([trial.bound.source for trial in self._trials], self._settings)
        self._compiled: dict[int, CompiledKernel] = {}
        self._reference = self._run_reference
        self.call = self._make_call()

    def _make_trial(self, config: Any, grid: Any) -> _Trial:
        args, kwargs = self._args, with_config(self._kwargs, config)
        zeroed: dict[int, int] | None = {}
        if config.pre_hook:
            args, kwargs = _map_arguments(args, kwargs, _own_descriptor)
            hook = functools.partial(config.pre_hook, self._tuner._named(self._grid, args, kwargs))
            zeroed = _torch.dry_run(hook)
            if zeroed is None:
                args, kwargs = _map_arguments(
                    self._args, with_config(self._kwargs, config), _own_descriptor
                )
                config.pre_hook(self._tuner._named(self._grid, args, kwargs))
        kwargs = _triton.apply_heuristics(self._tuner._heuristics, self._grid, args, kwargs)
        bound = _triton.specialize(self._code, self._target, args, kwargs)
        slots = bound.source.slots
        memory = [bound.leaves[s.leaf] for s in slots if s.rank or s.type.startswith("*")]
        if zeroed:
            pointers = (bound.leaves[slot.leaf] for slot in slots if slot.type.startswith("*"))
            if not zeroed.keys() <= {_torch.buffer_of(value).address for value in pointers}:
                zeroed = None
        addresses = _addresses(memory)
        grid = grid(dict(bound.named)) if callable(grid) else grid
        with suppress(ValueError):  # a grid that is out of range costs only its config
            _native.read_grid(grid)
        return _Trial(config, bound, grid, memory, addresses, zeroed)

    def _needs_hooks(self) -> bool:
        """Whether Python has to run around each trial, which then runs in this process."""
        tuner, first = self._tuner, list(map(id, self._memory))
        return (
            tuner.user_defined_pre_hook
            or tuner.user_defined_post_hook
            or any(t.zeroed is None or list(map(id, t.memory)) != first for t in self._trials)
            or (self._settings["in_place"] == "1" and any(t.config.pre_hook for t in self._trials))
        )

    def _key(self) -> str:
        """Triton's key, and the code, which tells apart kernels that share a name."""
        given = self._tuner._named(self._grid, self._args, self._kwargs)
        names = [name for name in self._tuner.arg_names if name in given]
        values = [f"{n}={_triton.describe(given[n])}" for n in self._tuner.keys if n in names]
        typed = {n: given[n].base if _triton.is_descriptor(given[n]) else given[n] for n in names}
        dtypes = [f"{n}: {value.dtype}" for n, value in typed.items() if hasattr(value, "dtype")]
        code = [f"code {self._code.digest[:16]}"]
        if self._tuner.reference:
            code.append(f"reference {_triton.describe_body(self._tuner.reference)[:16]}")
        return ", ".join(values + dtypes + code)

    def _make_call(self) -> object:
        call = _native.call_create(self._device.driver, self.name, self._key(), b"")
        _native.call_configure(call, self._settings.handle)
        _native.call_add_backend(call, "triton", self, self._hooked)
        if self._tuner.reference:
            _native.call_set_reference(call, self._reference)
        if formula := self._tuner._formula:
            slots = self._trials[0].bound.source.slots
            names = [s.name for s in slots if s.rank or s.type.startswith("*")]
            _native.call_add_matmul(call, formula.numbered(names))
            named = self._tuner._named(self._grid, self._args, self._kwargs)
            operands = describe_operands(formula, named, self._tuner.reset_to_zero)
            result = formula.names[0]
            cleared = any(operands[result].address in (t.zeroed or ()) for t in self._trials)
            if formula.accumulates and cleared:
                raise InvalidError(
                    f"matmul={formula.text!r} adds to {result!r}, but a config's pre_hook clears "
                    f"{result!r} and the library runs no hooks: write = for +="
                )
            self.buffers = list(map(operands.get, names, self.buffers))
        return call

    # The backend.

    def list_configs(self) -> list[tuple[object, ...]]:
        return [
            (_describe_config(trial.config), None, (1,), [], trial.bound.source.identity, tag)
            for tag, trial in enumerate(self._trials)
        ]

    def _launch_args(self, tag: int, pointer: Callable[[int], int]) -> list[tuple[str, object]]:
        """`pointer` gives the argument for the memory at an address."""
        leaves, args = self._trials[tag].bound.leaves, []
        for kind, leaf, fixed in self._compiled[tag]._steps:
            value = fixed if leaf < 0 else leaves[leaf]
            if kind == "pointer":
                value = pointer(_torch.buffer_of(value).address)
            elif kind == "descriptor":
                rank = len(fixed.block)
                extents = tuple(leaves[leaf + 1 : leaf + 1 + 2 * rank])
                value = fixed._replace(
                    shape=extents[:rank], strides=extents[rank:], base=value.data_ptr()
                )
            args.append((kind, value))
        return args

    def compile(self, tag: int) -> list[tuple[object, ...]]:
        trial = self._trials[tag]
        try:
            _native.read_grid(trial.grid)
        except ValueError as error:
            raise Error(str(error), Status.DOES_NOT_FIT) from None
        source, binary = trial.bound.source, self._compiler.binary(tag)
        compiled = launched(source) or CompiledKernel(source, binary, self._tuner._settings)
        self._compiled[tag] = compiled
        if self._hooked:
            compiled.kernel._bind(self._device, self._tuner._settings)
            return []
        args = self._launch_args(tag, lambda address: (trial.zeroed or {}).get(address, 0))
        description, identity = _describe_config(trial.config), source.identity
        return [(description, compiled.kernel._handle, trial.grid, args, identity, tag)]

    def interrupt(self) -> None:
        self._compiler.interrupt()

    def launch(self, tag: int, stream: int) -> None:
        tuner, trial = self._tuner, self._trials[tag]
        args, kwargs = _map_arguments(self._args, self._kwargs, _own_descriptor)
        named = tuner._named(self._grid, args, with_config(kwargs, trial.config))
        # Triton's default hooks do no more than the library does between trials.
        own_hooks = tuner.user_defined_pre_hook or tuner.user_defined_post_hook
        with _torch.ordered_with(stream):
            if trial.config.pre_hook:
                trial.config.pre_hook(named)
            if own_hooks:
                tuner.pre_hook(named)
            failure = None
            try:
                launcher = self._compiled[tag].kernel._bind(self._device, tuner._settings)
                values = self._launch_args(tag, lambda address: address)
                _native.launcher_launch(launcher, self.stream, trial.grid, values)
            except Error as error:
                failure = error
            if own_hooks:
                tuner.post_hook(named, exception=failure)
        if failure:
            raise failure

    def _run_reference(self, stream: int, addresses: list[int]) -> None:
        copies = {
            id(v): _torch.moved(v, at) for v, at in zip(self._memory, addresses, strict=False)
        }

        def to_copy(value: Any) -> Any:
            if _triton.is_descriptor(value):
                value = _own_descriptor(value)
                value.base = copies.get(id(value.base), value.base)
            return copies.get(id(value), value)

        args, kwargs = _map_arguments(self._args, self._kwargs, to_copy)
        assert self._tuner.reference
        with _torch.ordered_with(stream):
            self._tuner.reference(*args, **kwargs)

    # The tuning.

    def __enter__(self) -> Self:
        """Every trial starts from the same bytes, so reset_to_zero is needed only once."""
        if not self._tuner.user_defined_pre_hook:
            self._reset(self._trials[0].config)
        return self

    def __exit__(self, *_: object) -> None:
        self._compiler.close()
        # The arguments and the losers' modules must not wait for the cycle collector.
        del self.call, self._reference
        self._compiled.clear()

    def _reset(self, config: Any) -> None:
        if not self._capturing:  # a graph would repeat it at every replay
            named = self._tuner._named(self._grid, self._args, with_config(self._kwargs, config))
            self._tuner.pre_hook(named, reset_only=True)

    def _storages(self, error: Error) -> list[Buffer]:
        """The storages behind views, if every config may have failed by reaching beyond a view."""
        verdicts = {outcome.verdict for outcome in error.report.outcomes} if error.report else set()
        reached = verdicts & {"wrote out of bounds", "execution failed"}
        if error.status != Status.NO_CANDIDATE or not reached:
            return []
        return list(dict.fromkeys(filter(None, map(_torch.storage_of, self._memory))))

    def _tune(self) -> Report:
        try:
            return tune_call(self.call, self.stream, self.buffers)
        except Error as error:
            storages = self._storages(error)
            if not storages:
                raise
        log.warning(
            "%s: no config stays within its tensors' views; trying their whole storages",
            self.name,
        )
        return tune_call(self.call, self.stream, self.buffers + storages)

    def _library_config(self, outcomes: Sequence[Outcome]) -> Any:
        tuner = self._tuner
        assert tuner._formula
        passed = [i for i, outcome in enumerate(outcomes) if outcome.verdict == "passed"]
        best = min(passed, key=lambda i: _quantiles(outcomes[i]), default=None)
        fallback = None if best is None else self._trials[best].config
        named = tuner._named(self._grid, self._args, self._kwargs)
        return tuner._add_library_winner(
            LibraryWinner(tuner._formula, self.call, self.stream, named, tuner._settings, fallback)
        )

    def solve(self) -> Any:
        """Finds the winner, leaves the tuner as Triton's would be, and returns the config."""
        tuner, start = self._tuner, time.perf_counter()
        try:
            tuner.report = report = self._tune()
        except Error as error:
            tuner.report = error.report or tuner.report
            raise
        assert report.winner_index is not None
        own = report.outcomes[: len(self._trials)]
        if report.winner_index < len(own):
            config = self._trials[report.winner_index].config
        else:
            config = self._library_config(own)
        if report.winner_index in self._compiled:
            # Binding while the call still holds the module saves loading it again.
            keep(self._compiled[report.winner_index])._bind(self._device)
        if tuner.user_defined_pre_hook:
            self._reset(config)
        tuner.bench_time = time.perf_counter() - start
        outcomes = zip(self._trials, own, strict=True)
        tuner.configs_timings = {trial.config: _quantiles(outcome) for trial, outcome in outcomes}
        tuner.cache[tuner._find_key(*self._args, **self._kwargs)] = config
        if _triton.prints_tunings():
            print(report)
        return config
