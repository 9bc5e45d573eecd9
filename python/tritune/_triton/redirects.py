"""Sends calls of some of Triton's methods to tritune.

A method's function is changed in place, and not replaced in its class. So a subclass, or a wrapper
that a program has put around the method before or after, stays in the path of every call.
"""

import functools
import gc
import sys
import threading
from collections.abc import Callable
from types import FunctionType
from typing import Any

from triton.runtime import autotuner
from triton.runtime.jit import JITCallable, JITFunction

from .. import _native

Autotuner: Any = next(
    kind for kind in autotuner.KernelInterface.__subclasses__() if kind.__name__ == "Autotuner"
)
"""Triton's own, even where a program has given that name to a class of its own."""

Route = Callable[[Any], Callable[..., Any] | None]
"""Takes the object, and gives what to call with the other arguments, or None to pass."""


def _forward(self: Any, /, *args: Any, _tritune_redirect: "Redirect", **kwargs: Any) -> Any:
    # This code runs with the globals of Triton's module.
    return _tritune_redirect.untraced(_tritune_redirect.call, (self, args, kwargs))


def _find(kind: type, name: str) -> FunctionType | None:
    """Triton's own function, wherever a program has moved it."""
    scope = vars(sys.modules[kind.__module__])

    def is_it(value: object) -> bool:
        return (
            type(value) is FunctionType
            and value.__globals__ is scope
            and value.__code__.co_qualname == f"{kind.__name__}.{name}"
        )

    method = getattr(kind, name)
    return method if is_it(method) else next(filter(is_it, gc.get_referrers(scope)), None)


class Redirect:
    """One method. With no routes it is exactly Triton's."""

    def __init__(self, kind: type, name: str) -> None:
        self.kind, self.routes, self._lock = kind, tuple[Route, ...](), threading.Lock()
        self.untraced = _native.call_untraced
        """After a graph break, torch.compile would trace a whole tuning."""
        self.function = found = _find(kind, name)
        self.members: dict[str, Any] = gc.get_referents(vars(kind))[0]
        """The class's own dict, which the extension reads."""
        self.original: Any = getattr(kind, name)
        """Does what Triton's method does, whatever the routes."""
        if found:
            self.original = FunctionType(
                found.__code__, found.__globals__, name, found.__defaults__, found.__closure__
            )
            self.original.__kwdefaults__ = found.__kwdefaults__
            functools.update_wrapper(self.original, found, updated=())
            del self.original.__wrapped__

    def call(self, owner: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        for route in self.routes:
            if target := route(owner):
                return target(*args, **kwargs)
        return self.original(owner, *args, **kwargs)

    def add(self, route: Route) -> None:
        if route not in self.routes:
            with self._lock:
                self._set((*(each for each in self.routes if each != route), route))

    def remove(self, route: Route) -> None:
        with self._lock:
            self._set(tuple(each for each in self.routes if each != route))

    def _set(self, routes: tuple[Route, ...]) -> None:
        self.routes, function = routes, self.function
        # A closure, which only a later Triton could have, would not fit the other code.
        if not function or function.__closure__:
            return
        defaults = self.original.__kwdefaults__
        if routes:
            function.__kwdefaults__ = {**(defaults or {}), "_tritune_redirect": self}
            function.__code__ = _forward.__code__
            vars(function)["__wrapped__"] = self.original
        else:
            function.__code__ = self.original.__code__
            function.__kwdefaults__ = defaults
            vars(function).pop("__wrapped__", None)


tuner_init = Redirect(Autotuner, "__init__")
tuner_run = Redirect(Autotuner, "run")
tuner_bench = Redirect(Autotuner, "_bench")
function_run = Redirect(JITFunction, "run")
source_update = Redirect(JITCallable, "_unsafe_update_src")
