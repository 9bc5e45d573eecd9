"""Tunes an autotuned kernel's keys in the background.

A new key borrows a config from its family or else checks a few, and its launch leaves a snapshot
for a job. The job's result comes back as news, so only a launching thread changes the kernel. A key
that wants a snapshot is kept out of the kernel's `cache`, so that its next launch comes here.
"""

import dataclasses
import functools
import gc
import logging
import threading
import time
from typing import TYPE_CHECKING, Any

from . import _native, _summary, _torch, _triton
from ._keys import Known, Outcomes, describe, ranked
from ._launching import current_device
from ._launching.first_launch import FirstLaunch
from ._launching.frozen import FrozenLaunch
from ._launching.generals import Generals
from ._launching.later_launch import LaterLaunch
from ._launching.launcher import Args, Kwargs, named_arguments
from ._library import turns
from ._library.background import has_ended, run_soon
from ._library.errors import Error, Status
from ._library.output import log
from ._library.report import parse_report
from ._tuning import Result, Tuning

if TYPE_CHECKING:
    from ._tuner import Tuner

_SECONDS_BETWEEN_TRIES = 0.05
_MOST_REVISITS, _CONFIGS_FOR_CHECKS = 6, 3


class _Job:
    """One key's tuning. The library calls `make` and `done`, on its own thread."""

    def __init__(self, deferrer: "Deferrer", known: Known, frozen: FrozenLaunch) -> None:
        self._deferrer, self._known, self._frozen = deferrer, known, frozen
        self._tuner = deferrer.tuner
        self._tuning: Tuning | None = None

    @turns.turn()
    def make(self, stream: int, addresses: list[int]) -> object:
        self._start = time.perf_counter()
        grid, args, kwargs = self._frozen.thaw(addresses)
        choices = self._tuner._list_or_space(grid, args, kwargs, on_copy=True)
        self._launch = LaterLaunch(self._tuner._definition(), choices, grid, args, kwargs)
        self._tuning = Tuning(self._launch.request_on(stream, addresses))
        return self._tuning.call

    @turns.turn()
    def done(self, status: int, line: str, failure: str) -> None:
        try:
            if not status:
                return self._hand_over(line)
        except Exception as error:
            status, failure = Status.SYSTEM, repr(error)
        finally:
            if self._tuning:
                self._tuning.close()
        is_of_kernel = not self._tuning or status == Status.UNAVAILABLE
        self._tuner._post(lambda: self._deferrer.fail(self._known, status, failure, is_of_kernel))

    def _hand_over(self, line: str) -> None:
        """The winner is swapped in once all of its bucket can run it."""
        assert self._tuning
        result = self._tuning.result(parse_report(line), self._start)
        tuner, known, generals = self._tuner, self._known, self._deferrer.generals
        device, apply = self._launch.device, self._deferrer.apply
        winner, outcomes = tuner._read_result(self._launch, result)
        known.warn_of_harm(tuner._function.__name__, outcomes)
        assert result.compiled
        source, result = result.compiled._source, result._replace(call=None)
        best = [self._launch.source_of(c) for c in ranked(winner, outcomes)[:_CONFIGS_FOR_CHECKS]]
        has_space = bool(self._tuning.space)

        def publish() -> None:
            generals.require(source, device, is_in_background=True)
            tuner._post(lambda: apply(known, result, winner, outcomes, has_space))
            for each in best:
                generals.prepare(each, device)

        run_soon(publish, is_urgent=True)


class Deferrer:
    """For one kernel. Launching threads use it."""

    def __init__(self, tuner: "Tuner", generals: Generals) -> None:
        self.tuner, self.generals = tuner, generals
        self._lock = threading.RLock()
        """So that an interim config is not written over a winner."""
        self._needs_foreground = False
        """For all of its keys, as a kernel with hooks or tables of pointers does."""

    def serve(self, known: Known) -> Any:
        """Makes the kernel's `cache` say what the key is to do."""
        with self._lock:
            config, cache = known.ranking[0], self.tuner._kernel.cache
            if known.is_interim and not known.is_held_back:
                known.ran.add(describe(config))
            is_dropped = self.tuner._keys.find(known.key) is not known
            if known.wants_snapshot or known.is_held_back or is_dropped:
                cache.pop(known.key, None)
            else:
                cache[known.key] = config
            return config

    def _offer(self, known: Known, grid: Any, args: Args, kwargs: Kwargs) -> Any:
        """Starts the key's job if there is room. Returns the config to run, or None if the key is
        to be tuned now."""
        if time.monotonic() < known.next_try or has_ended() or _torch.is_capturing():
            return self.serve(known)
        device, handle = current_device(), self.generals.settings.handle
        known.has_job, known.wants_snapshot = True, False
        turns.note_miss()
        try:
            frozen = FrozenLaunch(self.tuner._function, grid, args, kwargs)
            stream = _torch.current_stream(device.index)
            _native.tune_later(
                _Job(self, known, frozen), device.driver, handle, stream, frozen.buffers
            )
        except Error as error:
            self.fail(known, error.status, str(error), is_of_kernel=error.status == Status.INVALID)
        except BaseException:
            known.has_job, known.wants_snapshot = False, True
            raise
        config = self.serve(known)
        return None if known.is_held_back else config

    def fail(self, known: Known, status: int, failure: str, is_of_kernel: bool) -> None:
        """The cause may be the kernel's, and so hold for its other keys too."""
        known.has_job = False
        known.wants_snapshot = status in (Status.CANCELLED, Status.NO_MEMORY, Status.NOT_TUNED)
        known.next_try = time.monotonic() + _SECONDS_BETWEEN_TRIES
        if known.is_interim and not known.wants_snapshot:
            known.needs_foreground = True
            self._needs_foreground |= is_of_kernel
            log.log(
                logging.INFO if status == Status.INVALID else logging.WARNING,  # that was asked for
                "%s cannot be tuned in the background, so a launch waits: %s",
                self.tuner._function.__name__,
                failure,
            )
        self.serve(known)

    def apply(
        self,
        known: Known,
        result: Result,
        winner: Any,
        outcomes: Outcomes,
        has_space: bool,
    ) -> None:
        """Near searches then try what this one has found."""
        tuner, is_new = self.tuner, known.is_interim and result.report.choice == "tuned"
        known.has_job = False
        _summary.note_tuning(tuner._function, result.report, 0)
        if tuner._keys.find(known.key) is not known:
            return
        with self._lock:
            tuner._apply(known, result, winner, outcomes)
        if is_new and has_space and self.generals.settings["cache"] == "1":
            tuned = [k for k in tuner._keys.relatives(known) if not k.is_interim and not k.has_job]
            for other in sorted(tuned, key=known.distance_to)[:_MOST_REVISITS]:
                other.wants_snapshot = True
                self.serve(other)

    def _reset(self, grid: Any, args: Args, kwargs: Kwargs) -> None:
        """As after any tuning under Triton."""
        kernel = self.tuner._kernel
        if kernel.reset_to_zero and not _torch.is_capturing():
            named = named_arguments(self.tuner._function, grid, args, kwargs)
            _triton.call_hook(kernel.pre_hook, named, reset_only=True)

    def _take_stored(self, known: Known, grid: Any, args: Args, kwargs: Kwargs) -> bool:
        """A graph keeps its config, so it is worth the time to ask the store before a relative."""
        if not (_torch.is_capturing() and self.tuner._keys.relatives(known)):
            return False
        try:
            self._check_a_few(known, grid, args, kwargs)
        except Error as error:
            if error.status != Status.NOT_TUNED:
                raise
            return False
        return True

    def _check_a_few(self, known: Known, grid: Any, args: Args, kwargs: Kwargs) -> None:
        tuner = self.tuner
        choices = tuner._list_or_space(grid, args, kwargs)
        launch = FirstLaunch(tuner._definition(), choices, grid, args, kwargs)
        request = launch.request()
        self._needs_foreground |= launch.is_hooked
        if not launch.is_hooked:
            stand_in = functools.partial(self.generals.stand_in, device=launch.device)
            request = dataclasses.replace(request, stand_in=stand_in)
        with Tuning(request) as tuning:
            winner, outcomes, result = tuner._tune(tuning, launch)
        launch.finish(winner)
        tuner._apply(known, result, winner, outcomes)
        if known.is_interim:
            known.wants_snapshot, known.next_try = True, 0
            self.serve(known)
        self._needs_foreground |= "needs_in_place" in result.report.evidence
        if result.compiled and not self._needs_foreground:
            self.generals.require(result.compiled._source, launch.device, is_in_background=False)
        if known.is_interim and gc.isenabled():
            gc.collect(1)  # of what importing the compiler has left, or a later launch would wait

    def choose(self, known: Known, grid: Any, args: Args, kwargs: Kwargs) -> Any:
        """The config to run, or None if the key is to be tuned now."""
        if known.is_held_back:
            return None
        if known.has_job:
            return self.serve(known)
        if known.wants_snapshot:
            return self._offer(known, grid, args, kwargs)
        if self._needs_foreground or known.needs_foreground:
            return None
        if self._take_stored(known, grid, args, kwargs):
            return known.ranking[0]
        if self.tuner._keys.borrow(known):
            known.wants_snapshot, known.next_try = True, 0
            self._reset(grid, args, kwargs)
        else:
            self._check_a_few(known, grid, args, kwargs)
        return self._offer(known, grid, args, kwargs) if known.is_interim else known.ranking[0]
