"""Compiles the kernels of a whole module at once.

JAX lowers one call at a time, and a call's few configs leave most cores idle. So the first call
that has to compile also starts the compiles of all the others, which they find under way or done.
"""

import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from .._compile_service import CompileClient
from .._library.errors import Error
from .._library.settings import Settings
from . import _private
from ._primitive import outlined_equations


def _find_sources(jaxpr: Any, context: Any) -> list[Any]:
    """Each call's are in reverse, since the large configs take longest and come last."""
    calls = {
        (each.primitive, *each.params.values()): (outline, each)
        for outline, each in outlined_equations(jaxpr)
    }
    sources: dict[str, Any] = {}
    for outline, equation in calls.values() if len(calls) > 1 else ():
        with suppress(Exception):  # it comes again when that call is lowered
            sources |= {each.code_key: each for each in outline.sources(equation, context)[::-1]}
    return list(sources.values())


class _Ahead(threading.local):
    def __init__(self) -> None:
        self._jaxpr: Callable[[], object] = lambda: None
        self._client: CompileClient | None = None
        self._releases: dict[str, Callable[[], None]] = {}

    @contextmanager
    def running(self, settings: Settings, was_cut: Callable[[Any], object]) -> Iterator[None]:
        """For one call's own compiles. The others go on after it, unless it is interrupted."""
        try:
            self._begin(settings, was_cut)
            yield
        except KeyboardInterrupt:
            self._end()
            raise

    def _begin(self, settings: Settings, was_cut: Callable[[Any], object]) -> None:
        module = _private.module_being_lowered()
        if not module or module[0] is self._jaxpr() or settings["require_stored"] == "1":
            return
        self._jaxpr = weakref.ref(module[0])
        if sources := [each for each in _find_sources(*module) if not was_cut(each)]:
            self._end()
            self._client = CompileClient(settings, sources)
            for source in sources:
                with suppress(Error):
                    self._releases[source.code_key] = self._client.begin(source)

    def let_go(self, source: Any) -> None:
        """Its call has the result, or has given the compile up."""
        if release := self._releases.pop(source.code_key, None):
            release()
        if not self._releases:
            self._end()

    def _end(self) -> None:
        if self._client:
            self._client.close()
        self._client, self._releases = None, {}


ahead = _Ahead()
