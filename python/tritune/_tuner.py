"""The tuner behind an autotuned kernel, be that tritune's object or Triton's own. It asks for a
tuning at a new key, and applies the result."""

import copy
import dataclasses
import functools
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from . import _summary, _triton
from ._benching import Bencher, quantiles, timings_of
from ._compiled import keep
from ._keys import Keys, Known, Outcomes, describe
from ._launching.launcher import (
    Args,
    ConfigEntry,
    Kwargs,
    Launcher,
    named_arguments,
    refuse_altered_compiles,
    with_config,
)
from ._launching.takeover import take_over
from ._library.errors import Error, Status
from ._library.formula import Formula
from ._library.report import Report
from ._library.settings import Settings, Value
from ._library.space import ConfigSpace, span
from ._library.table import Table
from ._tuning import Result, Tuning, one_thread

if TYPE_CHECKING:  # these import PyTorch
    from ._deferring import Deferrer
    from ._launching.first_launch import Definition, FirstLaunch
    from ._launching.matmul import LibraryWinner


def _without_tensors(key: tuple[object, ...]) -> tuple[object, ...]:
    """Triton's key has the tensor itself, and so keeps it alive and is new for each one."""
    if not any(hasattr(part, "data_ptr") for part in key):
        return key
    return tuple(_triton.describe(part) if hasattr(part, "data_ptr") else part for part in key)


def _as_stored(report: Report) -> Report:
    outcomes = tuple(dataclasses.replace(outcome, stored=True) for outcome in report.outcomes)
    costs = {"compiled": 0, "timed_launches": 0, "compile_seconds": 0, "measure_seconds": 0}
    return dataclasses.replace(report, choice="stored", outcomes=outcomes, **costs)  # type: ignore[arg-type]


class Tuner(Launcher):
    """Tunes and launches for a `triton.runtime.Autotuner`, whose attributes and methods it uses."""

    def _serve(
        self,
        kernel: Any,
        settings: dict[str, Value],
        reference: Callable[..., object] | None = None,
        formula: Formula | None = None,
    ) -> None:
        self._kernel, self._formula = kernel, formula
        self._heuristics, function = _triton.split_heuristics(kernel.fn)
        self._library_winners: dict[int, tuple[Any, LibraryWinner]] = {}
        self._reports_for_tensors: dict[object, Report] = {}
        self._bencher = Bencher(self)
        self._arguments_lock = threading.Lock()
        self._keys, self._has_reference = Keys(), bool(reference or formula)
        self._deferrer: Deferrer | None = None
        checks_one = bool(reference or formula or self._space_of_kernel())
        self._set_up(function, settings, kernel, checks_one=checks_one)

    def _space_of_kernel(self) -> ConfigSpace | None:
        return None

    def _key_names(self) -> Sequence[str]:
        return list(self._kernel.keys or ())

    def _table(self) -> Table:
        return self._keys.table(self._function.__name__, self._buckets)

    @contextmanager
    def _given(self, args: Args, on_copy: bool = False) -> Iterator[Any]:
        """The kernel with the arguments in `nargs`, where Triton's methods read them. While
        another launch has it so, a copy serves, since waiting could deadlock."""
        is_free = not on_copy and self._arguments_lock.acquire(blocking=False)
        try:
            kernel = self._kernel if is_free else copy.copy(self._kernel)
            with _triton.arguments_set(kernel, args):
                yield kernel
        finally:
            if is_free:
                self._arguments_lock.release()

    # Launching.

    def _add_entry(self, config: Any, *_: object) -> ConfigEntry:
        hooked = config.pre_hook or self._heuristics or id(config) in self._library_winners
        return self._keep_entry(config, bool(hooked) or _triton.has_own_run(self._function))

    def _run_hooked(self, entry: ConfigEntry, grid: object, args: Args, kwargs: Kwargs) -> Any:
        config, function = entry.config, self._function
        _, winner = self._library_winners.get(id(config), (None, None))
        if winner and winner.launch(named_arguments(function, grid, args, kwargs)):
            return None
        if config.pre_hook:
            config.pre_hook(named_arguments(function, grid, args, with_config(kwargs, config)))
        kwargs = _triton.apply_heuristics(self._heuristics, grid, args, with_config(kwargs, config))
        if _triton.has_own_run(function):
            take_over(function, self._settings)
            return function.run(*args, grid=grid, warmup=False, **kwargs)
        return super()._run_hooked(entry, grid, args, kwargs)

    def _run_in_triton(self, grid: object, warmup: bool, args: Args, kwargs: Kwargs) -> Any:
        run = _triton.redirects.tuner_run.original
        return run(self._kernel, *args, grid=grid, warmup=warmup, **kwargs)

    def _warm_up(self, _: None, grid: object, args: Args, kwargs: Kwargs) -> Any:
        """It chooses nothing, since it times nothing."""
        kernel, configs = self._kernel, self._kernel.configs
        if len(configs) > 1:
            key = _without_tensors(self._find_key(*args, **kwargs))
            is_tuned = key in kernel.cache
            configs = [kernel.cache[key]] if is_tuned else self._prune(grid, args, kwargs)
        return _triton.warm_up(kernel, configs, grid, args, kwargs)

    # Choosing.

    def _choose(self, key: Any, grid: object, args: Args, kwargs: Kwargs) -> Any:
        kernel, buckets = self._kernel, self._buckets
        self._read_settings()
        if _triton.has_wrapped_run(kernel):  # the wrapper may launch the winner by itself
            take_over(self._function, self._settings)
        key = _without_tensors(key if self._buckets is buckets else self._find_key(*args, **kwargs))
        with one_thread((id(self), key)):
            if (config := kernel.cache.get(key)) is not None:
                if report := self._reports_for_tensors.get(key):
                    self._set_report(report)
                return config
            if _triton.has_own_bench(kernel):
                self._bencher.choose(key, grid, args, kwargs)
                return kernel.cache[key]
            if config := self._defer(key, grid, args, kwargs):
                return config
            tuning, finish = self._make_tuning(grid, args, kwargs)
            with tuning:
                return finish()

    def _know(self, key: tuple[object, ...], args: Args, kwargs: Kwargs) -> Known:
        """Under buckets or in the background, `cache` too keeps only the latest keys."""
        params = self._function.arg_names
        given = {*params[: len(args)], *(name for name in kwargs if name in params)}
        names = [name for name in self._kernel.keys if name in given]
        known, dropped = self._keys.add(key, names, self._buckets)
        if dropped and (self._buckets or self._generals):
            self._kernel.cache.pop(dropped.key, None)
            self._reports_for_tensors.pop(dropped.key, None)
        return known

    def _defer(self, key: Any, grid: object, args: Args, kwargs: Kwargs) -> Any:
        """The config to run while the key is tuned in the background, or None."""
        if not self._generals or self._has_reference:
            return None
        if not self._deferrer:
            from ._deferring import Deferrer

            self._deferrer = Deferrer(self, self._generals)
        return self._deferrer.choose(self._know(key, args, kwargs), grid, args, kwargs)

    def _give_way(self, error: BaseException, grid: object, args: Args, kwargs: Kwargs) -> Any:
        """A bucket's config that does not fit a launch goes behind the others."""
        is_ours = isinstance(error, Error) and error.status == Status.DOES_NOT_FIT
        if not (is_ours or isinstance(error, _triton.TritonError)):
            return NotImplemented
        key, cache = _without_tensors(self._find_key(*args, **kwargs)), self._kernel.cache
        known = self._keys.find(key)
        if (
            not known
            or not known.ranking
            or getattr(self._kernel, "best_config", None) is not known.ranking[0]
        ):
            return NotImplemented
        known.ranking = [*known.ranking[1:], known.ranking[0]]
        if key in cache:
            cache[key] = known.ranking[0]
        if known.unfit + 1 >= len(known.ranking):
            if not (self._deferrer and known.is_interim) or known.needs_foreground:
                return NotImplemented
            known.needs_foreground = True  # it has had only some of the configs
            self._deferrer.serve(known)
        known.unfit, known.time_us = known.unfit + 1, 0
        try:
            result = self._run_own(*args, grid=grid, **kwargs)
        finally:
            known.unfit -= 1
        if known.is_interim:
            known.ran.add(describe(known.ranking[0]))
        return result

    def _prune(self, grid: object, args: Args, kwargs: Kwargs, on_copy: bool = False) -> list[Any]:
        with self._given(args, on_copy) as kernel:
            return _triton.prune(kernel, grid, kwargs)

    def _list_or_space(
        self, grid: object, args: Args, kwargs: Kwargs, on_copy: bool = False
    ) -> Sequence[Any] | ConfigSpace:
        """What to choose among. The kernel's early_config_prune judges each point of a space."""
        space, kernel = self._space_of_kernel(), self._kernel
        if is_around := not space:
            configs = self._prune(grid, args, kwargs, on_copy)
            is_wanted = Settings(self._settings)["search_around"] == "1"
            if not (is_wanted and (space := span(configs))):
                return configs
        if not kernel.early_config_prune:
            return space
        whole, named = space, dict(zip(kernel.arg_names, args, strict=False))

        def is_kept(values: dict[str, Any]) -> bool:
            config = whole._config_at(whole._point_of(values))
            try:
                kept = kernel.early_config_prune([config], named, grid=grid, warmup=False, **kwargs)
                return any(each.all_kwargs() == config.all_kwargs() for each in kept)
            except Exception:
                if not is_around:
                    raise
                return config in configs  # the function was written for its list alone

        return space._narrowed(is_kept, keeps_starts=is_around)

    def _reference(self) -> Callable[..., object] | None:
        return None

    def _definition(self) -> "Definition":
        from ._launching.first_launch import Definition

        refuse_altered_compiles(self._function)
        kernel = self._kernel
        return Definition(
            function=self._function,
            heuristics=self._heuristics,
            keys=kernel.keys,
            bucketed=list(self._buckets),
            reset_to_zero=kernel.reset_to_zero,
            restore_value=kernel.restore_value,
            pre_hook=kernel.pre_hook,
            post_hook=kernel.post_hook,
            own_pre_hook=kernel.user_defined_pre_hook,
            own_post_hook=kernel.user_defined_post_hook,
            reference=self._reference(),
            formula=self._formula,
            settings=self._settings,
        )

    def _begin(
        self, configs: Sequence[Any] | ConfigSpace, grid: object, args: Args, kwargs: Kwargs
    ) -> tuple[Tuning, "FirstLaunch"]:
        from ._launching.first_launch import FirstLaunch

        launch = FirstLaunch(self._definition(), configs, grid, args, kwargs)
        return Tuning(launch.request()), launch

    def _make_tuning(
        self, grid: object, args: Args, kwargs: Kwargs
    ) -> tuple[Tuning, Callable[[], Any]]:
        """The tuning for a launch, and a function that runs it, applies it and gives the config."""
        self._read_settings()
        tuning, launch = self._begin(self._list_or_space(grid, args, kwargs), grid, args, kwargs)
        return tuning, functools.partial(self._finish, tuning, launch, args, kwargs)

    def _set_report(self, report: Report) -> None:
        if isinstance(getattr(self._kernel, "report", None), Report | None):  # not a subclass's own
            self._kernel.report = report

    def _tune(self, tuning: Tuning, launch: "FirstLaunch") -> tuple[Any, Outcomes, Result]:
        """The winner comes first."""
        start = time.perf_counter() - launch.seconds
        try:
            result = tuning.run()
        except Error as error:
            _summary.note_tuning(self._function, error.report, time.perf_counter() - start)
            if error.report:
                self._set_report(error.report)
            if theirs := launch.tritons_error(
                error, tuning.indices(error.report) if error.report else []
            ):
                raise _triton.as_both(error, theirs) from None
            raise
        self._set_report(result.report)
        winner, outcomes = self._read_result(launch, result)
        _summary.note_tuning(self._function, result.report, time.perf_counter() - start)
        return winner, outcomes, result

    def _read_result(self, launch: "FirstLaunch", result: Result) -> tuple[Any, Outcomes]:
        report = result.report
        assert report.winner_index is not None
        pairs = zip(result.indices, report.outcomes, strict=True)
        outcomes = [(launch.configs[i], outcome) for i, outcome in pairs if i is not None]
        if result.compiled:
            # Binding while the call still holds the module saves loading it again.
            keep(result.compiled)._bind(launch.device)
        if (index := result.indices[report.winner_index]) is None:
            return self._add_library_winner(launch, result, outcomes), outcomes
        return launch.configs[index], outcomes

    def _apply(self, known: Known, result: Result, winner: Any, outcomes: Outcomes) -> None:
        """Leaves the kernel as Triton's would be after a tuning."""
        kernel, report = self._kernel, result.report
        known.take(report, winner, outcomes)
        known.warn_of_harm(self._function.__name__, outcomes)
        self._set_report(report)
        kernel.configs_timings, kernel.bench_time = timings_of(outcomes), result.seconds
        kernel.cache[known.key] = winner
        if known.is_interim:
            return
        if self._deferrer:
            for borrower in self._keys.share_result(known, outcomes):
                self._deferrer.serve(borrower)
        _triton.announce_tuning(kernel, known.key, winner, report, report.choice != "tuned")

    def _finish(self, tuning: Tuning, launch: "FirstLaunch", args: Args, kwargs: Kwargs) -> Any:
        given = self._find_key(*args, **kwargs)
        key = _without_tensors(given)
        winner, outcomes, result = self._tune(tuning, launch)
        launch.finish(winner)
        if key is not given:  # to Triton each tensor is a new key, which this result then answers
            self._reports_for_tensors[key] = _as_stored(result.report)
        self._apply(self._know(key, args, kwargs), result, winner, outcomes)
        return winner

    def _add_library_winner(self, launch: "FirstLaunch", result: Result, outcomes: Outcomes) -> Any:
        """Returns a config to stand for it in `cache`."""
        from ._launching.matmul import LibraryWinner

        assert self._formula
        passed = [pair for pair in outcomes if pair[1].verdict == "passed"]
        fallback = min(passed, key=lambda pair: quantiles(pair[1]))[0] if passed else None
        config = copy.copy(fallback) if fallback else _triton.Config({})
        winner = LibraryWinner(
            self._formula, result.call, launch.stream, launch.named(), self._settings, fallback
        )
        self._library_winners[id(config)] = config, winner
        return config
