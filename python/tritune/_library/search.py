"""The tuner's search, for a program that compiles and measures by itself."""

import math
import threading
from collections.abc import Mapping
from typing import Any

from .. import _native
from .errors import Error, InvalidError, Status
from .settings import Settings
from .space import ConfigSpace


class Search:
    """Proposes the configs of a space to try. Equal seeds and equal answers give equal proposals.

    `effort` is the setting: "quick", "full" or "exhaustive". Several threads may share a search.
    """

    def __init__(self, space: ConfigSpace, seed: int = 0, *, effort: str | None = None) -> None:
        if not isinstance(space, ConfigSpace):
            raise TypeError(f"a search takes a tritune.ConfigSpace, not {space!r}")
        self._space, self._lock = space, threading.Lock()
        settings = Settings({"effort": effort})
        self._handle = _native.search_create(space, settings.handle, int(seed) % 2**64)

    def ask(self) -> dict[str, Any] | None:
        """The next config, as a dict of every parameter, or None when the effort is spent. Many may
        be outstanding, and a good time for one of them can make the search go on after a None."""
        try:
            with self._lock:
                return self._space._values_at(_native.search_ask(self._handle, self._space))
        except Error as error:
            if error.status != Status.NOT_FOUND:
                raise
        return None

    def tell(
        self, config: Mapping[str, Any], time_us: float | None, compile_seconds: float = 0.0
    ) -> None:
        """Gives a config's time, or None if it failed. It need not have been asked for."""
        if not isinstance(config, Mapping):
            raise InvalidError(f"a config is a dict of every parameter, not {config!r}")
        point, time = self._space._point_of(config), math.inf if time_us is None else time_us
        with self._lock:
            _native.search_tell(self._handle, point, time, compile_seconds or 0.0)

    @property
    def compile_limit(self) -> float:
        """The seconds after which a compile is best ended and told as failed; infinite at first."""
        with self._lock:
            return _native.search_compile_limit(self._handle)
