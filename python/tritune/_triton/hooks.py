"""Triton's launch hooks, through which profilers see every launch."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import triton
from triton.compiler.compiler import LazyDict

__all__ = ["LazyDict"]

_knobs = triton.knobs.runtime
# What the extension reads at each launch. A program adds to the default chains, or assigns a knob.
assigned_knobs: dict[str, Any] = vars(_knobs)
enter_calls: list[Any] = type(_knobs).launch_enter_hook.calls
exit_calls: list[Any] = type(_knobs).launch_exit_hook.calls


def launch_hooks() -> tuple[Any, Any]:
    """What runs before a launch, and after it. Either may be None."""
    return _knobs.launch_enter_hook, _knobs.launch_exit_hook


def instrumenting() -> bool:
    """Whether a tool adds code to kernels, which then need Triton's own launcher."""
    return bool(triton.knobs.compilation.instrumentation_mode)


class _Watchers(threading.local):
    def __init__(self) -> None:
        self.calls: list[Callable[[], object]] = []


class _WatchingHook:
    """Stands in the place of the enter hook while any thread watches its own launches."""

    def __init__(self) -> None:
        self.lock, self.users, self.watchers = threading.Lock(), 0, _Watchers()
        self.replaced: Any = None

    def __call__(self, metadata: object) -> None:
        for call in self.watchers.calls:
            call()
        if self.replaced:
            self.replaced(metadata)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.replaced, name)


_hook = _WatchingHook()


@contextmanager
def before_launches(call: Callable[[], object]) -> Iterator[None]:
    """Calls it before each launch that this thread makes in the block, Triton's or tritune's."""
    with _hook.lock:
        if _knobs.launch_enter_hook is not _hook:
            _hook.replaced, _knobs.launch_enter_hook = _knobs.launch_enter_hook, _hook
        _hook.users += 1
    _hook.watchers.calls.append(call)
    try:
        yield
    finally:
        _hook.watchers.calls.pop()
        with _hook.lock:
            _hook.users -= 1
            if not _hook.users and _knobs.launch_enter_hook is _hook:
                _knobs.launch_enter_hook = _hook.replaced
                if _hook.replaced is type(_knobs).launch_enter_hook:
                    del _knobs.launch_enter_hook
