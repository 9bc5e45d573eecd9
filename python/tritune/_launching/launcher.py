"""The slow half of a launch: what the extension asks for when it meets something new."""

import functools
import inspect
import logging
import time
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

from .. import _native, _summary, _triton
from .._compiled import CompiledKernel, find_or_compile
from .._library.background import announce_news
from .._library.devices import Device
from .._library.errors import UnsupportedError
from .._library.output import log
from .._library.settings import Settings, Value
from . import current_device, target_of
from .generals import Generals

Args = tuple[Any, ...]
Kwargs = dict[str, Any]

_MOST_ENTRIES = 1024
_INSTRUMENTED = "a tool instruments its code"


class ConfigEntry(NamedTuple):
    """What is kept for one config's launches. The extension reads the first five members."""

    presets: Kwargs
    """The values of the parameters that a launch leaves out."""
    template: Kwargs
    """The same with every parameter in order, for a grid function."""
    variants: dict[bytes, object]
    """What `_make_variant` gave, by the arguments' fingerprint."""
    hooked: bool
    """Whether each launch goes through `_run_hooked`."""
    snapshot: object
    """Of the config's attributes and keywords, which a program may change."""
    config: Any


def with_config(kwargs: Kwargs, config: Any) -> Kwargs:
    chosen: Kwargs = config.all_kwargs() if config else {}
    if conflicts := sorted(kwargs.keys() & chosen.keys()):
        raise ValueError(f"both the launch and the config give {', '.join(conflicts)}")
    return {**kwargs, **chosen}


def named_arguments(function: Any, grid: object, args: Args, kwargs: Kwargs) -> Kwargs:
    """The arguments as Triton gives them to a hook."""
    return dict(zip(function.arg_names, args, strict=False), grid=grid, warmup=False) | kwargs


def call_grid(function: Any, grid: Callable[[Kwargs], Any], named: Kwargs) -> Any:
    """Triton launches with the values that the grid function leaves in its dict."""
    axes = grid(given := dict(named))
    for param in function.params:
        if not param.is_constexpr and given.get(param.name) is not named[param.name]:
            raise UnsupportedError(f"its grid function replaces the argument {param.name!r}")
    return axes


def refuse_altered_compiles(function: Any) -> None:
    """A sanitizer, unlike a profiler, sets no launch hook that would show it at each launch."""
    if _triton.instrumenting():
        raise UnsupportedError(_INSTRUMENTED)
    if step := _triton.own_compile_step(function):
        raise UnsupportedError(f"its jit function has a {step} of its own")


class Launcher(_native.Dispatcher):
    """It is either a kernel object itself, or stands beside one of Triton's."""

    _redirect: ClassVar[_triton.redirects.Redirect | None] = None
    """For a kernel object, the `run` of its base class in Triton."""
    _is_left_to_triton = False
    """By the patch, for the time being."""
    _is_unsupported = False

    def _set_up(
        self, function: Any, settings: dict[str, Value], owner: Any = None, checks_one: bool = False
    ) -> None:
        """`owner` has the configs, if there are any."""
        self._function, self._settings = function, settings
        self._news: deque[Callable[[], None]] = deque()
        self._buckets: dict[str, bytes] = {}
        self._generals: Generals | None = None
        """There are some under the background setting."""
        self._codes: dict[int, tuple[_triton.Code, _triton.Target]] = {}
        self._entries: dict[int, ConfigEntry] = {}
        self._variants: dict[str, dict[bytes, object]] = {}
        indexes = {name: index for index, name in enumerate(function.arg_names)}
        kinds = [param.kind for param in function.signature.parameters.values()]
        redirect = self._redirect
        state = (
            tuple(indexes),
            indexes,
            bytes(map(_triton.parameter_flags, function.params)),
            owner,
            self._entries,
            self._make_entry(None, hooked=False),
            function.pre_run_hooks,
            redirect and redirect.members,
            redirect and redirect.function,
            vars(function),
            _triton.redirects.function_run.members,
            _triton.redirects.function_run.function,
        )
        positional = sum(kind < inspect.Parameter.VAR_POSITIONAL for kind in kinds)
        self._prepare(state, positional, inspect.Parameter.VAR_POSITIONAL in kinds, checks_one)
        _launchers[id(self)] = self
        _triton.redirects.source_update.add(_updater)

    def __getstate__(self) -> Kwargs:
        """A copy sets itself up anew."""
        state = super().__getstate__()
        assert isinstance(state, dict)
        own = ("_function", "_entries", "_variants", "_news", "_generals", "_codes")
        return {k: v for k, v in state.items() if k not in own}

    def _key_names(self) -> Sequence[str]:
        return ()

    def _read_settings(self) -> Settings:
        """Like all settings, the buckets are read whenever the kernel meets something new. A launch
        in the background mode has no time for that, and keeps to the first reading."""
        if self._generals:
            return self._generals.settings
        settings, keys = Settings(self._settings), self._key_names()
        rules, params = settings.buckets_of(self._function.__name__), self._function.arg_names
        buckets = {name: rules[name] for name in keys if name in rules and name in params}
        if buckets != self._buckets:
            self._buckets = buckets
            self._set_buckets(tuple(map(buckets.get, params)) if buckets else None)
        if settings["background"] == "1":
            self._generals = Generals(self._settings, settings, buckets, keys)
        return settings

    def _post(self, action: Callable[[], None]) -> None:
        """Has the next launch do something first. Any thread may call this."""
        self._news.append(action)
        self._ask_at_each_launch(True)
        announce_news(self)

    def _take_news(self) -> None:
        self._ask_at_each_launch(self._is_unsupported)
        while True:
            try:
                action = self._news.popleft()
            except IndexError:
                return
            action()

    def _make_entry(self, config: Any, hooked: bool) -> ConfigEntry:
        watched = (vars(config), config.kwargs) if config else ()
        snapshot = _native.snapshot_create(*(each for each in watched if isinstance(each, dict)))
        chosen, params = with_config({}, config), self._function.signature.parameters
        presets = {name: p.default for name, p in params.items() if p.default is not p.empty}
        presets.update(chosen)
        template = {name: presets.get(name) for name in params}
        variants = self._variants.setdefault(_triton.describe(chosen), {})
        return ConfigEntry(presets, template, variants, hooked, snapshot, config)

    def _keep_entry(self, config: Any, hooked: bool) -> ConfigEntry:
        """Equal configs share their variants, so a new entry costs no compile."""
        entry = self._make_entry(config, hooked)
        if len(self._entries) >= _MOST_ENTRIES:  # a program makes a config for each launch
            self._entries.clear()
        if isinstance(config.kwargs, dict):  # a change to anything else would go unnoticed
            self._entries[id(config)] = entry
        return entry

    def _forget_variants(self) -> None:
        for variants in list(self._variants.values()):
            variants.clear()
        self._forget_last()

    def _code_and_target(self, device: Device) -> tuple[_triton.Code, _triton.Target]:
        """In the background mode, they are kept for as long as a variant of theirs would be."""
        found = self._codes.get(device.index)
        if not (found and found[0].is_current()):
            found = _triton.Code(self._function), target_of(device)
        if self._generals:
            self._codes[device.index] = found
        return found

    def _make_variant(
        self, entry: ConfigEntry, grid: object, args: Args, kwargs: Kwargs
    ) -> tuple[object, CompiledKernel, tuple[object, ...]]:
        refuse_altered_compiles(self._function)
        start, device = time.perf_counter(), current_device()
        self._read_settings()
        code, target = self._code_and_target(device)
        source = _triton.specialize(code, target, args, with_config(kwargs, entry.config)).source
        if generals := self._generals:
            compiled = generals.find(source, device, lambda: self._post(self._forget_variants))
        else:
            compiled = find_or_compile(source, self._settings)
        argument_map = compiled._map(device)
        _summary.note_variant(self._function, time.perf_counter() - start)
        return argument_map, compiled, code.watched

    def _run_hooked(
        self, entry: ConfigEntry, grid: object, args: Args, kwargs: Kwargs
    ) -> CompiledKernel:
        for hook in self._function.pre_run_hooks:
            hook(*args, **kwargs)
        return self._run_plain(*args, grid=grid, **kwargs)

    def _warm_up(self, _: None, grid: object, args: Args, kwargs: Kwargs) -> Any:
        """A program that warms up one of Triton's own functions counts on a launch using that very
        code, and may have changed it."""
        if self._function is not self and not self._is_unsupported:
            self._leave("it was warmed up, so Triton has its code", logging.INFO)
        return self._run_in_triton(grid, True, args, kwargs)

    def _run_in_triton(self, grid: object, warmup: bool, args: Args, kwargs: Kwargs) -> Any:
        run = _triton.redirects.function_run.original
        return run(self._function, *args, grid=grid, warmup=warmup, **kwargs)

    # For a kernel that needs Triton's own launcher.

    def _leave(self, reason: str, level: int = logging.WARNING) -> None:
        log.log(level, "%s is left to Triton: %s", self._function.__name__, reason)
        _summary.note_left(self._function, reason)
        self._is_unsupported = True
        self._ask_at_each_launch(True)

    def _leave_and_run(self, error: Exception, grid: object, args: Args, kwargs: Kwargs) -> Any:
        self._leave(str(error))
        return self._run_in_triton(grid, False, args, kwargs)

    def _needs_triton(self) -> bool:
        if _triton.instrumenting():
            _summary.note_left(self._function, _INSTRUMENTED)
            return True
        return self._is_unsupported

    def _before_launch(self, _: None, grid: object, args: Args, kwargs: Kwargs) -> Any:
        self._take_news()
        if not self._needs_triton():
            return NotImplemented
        return self._run_in_triton(grid, False, args, kwargs)

    # While Triton has a launch hook.

    def _launch_observed(
        self, chosen: tuple[ConfigEntry, CompiledKernel], grid: Any, args: Args, kwargs: Kwargs
    ) -> CompiledKernel:
        (entry, compiled), signature = chosen, self._function.signature
        given = {k: v for k, v in with_config(kwargs, entry.config).items() if k in entry.template}
        bound = signature.bind(*args, **given)
        bound.apply_defaults()
        axes = call_grid(self._function, grid, bound.arguments) if callable(grid) else grid
        compiled._launch_as(self._function, axes, *bound.arguments.values())
        return compiled

    # Where a program has put something in the place of `run`, on the object or in Triton's class.

    def _through_run(self, grid: object) -> Callable[..., CompiledKernel]:
        return functools.partial(self.run, grid=grid, warmup=False)

    def _run_replaced(self, args: Args, kwargs: Kwargs) -> Any:
        """A wrapper ends by calling Triton's method, and so comes back to this object."""
        assert self._redirect
        self._redirect.add(_own_run)
        return self._redirect.members["run"](self, *args, **kwargs)


_launchers: weakref.WeakValueDictionary[int, Launcher] = weakref.WeakValueDictionary()


def _own_run(kernel: Any) -> Callable[..., Any] | None:
    return (
        kernel._run_own if isinstance(kernel, Launcher) and not kernel._is_left_to_triton else None
    )


def _updater(function: Any) -> Callable[[str], None]:
    def update(new_src: str) -> None:
        """Any kernel may call the function. Those that do not will find their code still loaded."""
        _triton.redirects.source_update.original(function, new_src)
        for reference in _launchers.valuerefs():
            if (launcher := reference()) is not None:
                launcher._codes.clear()
                launcher._forget_variants()

    return update


class JITFunction(Launcher, _triton.JITFunction):  # type: ignore[misc]
    """A `triton.jit` function, which other kernels can call, with tritune's launch."""

    _redirect = _triton.redirects.function_run

    def __init__(self, fn: Callable[..., Any], **options: Any) -> None:
        _triton.JITFunction.__init__(self, fn, **options)
        self._set_up(self, {})

    def __setstate__(self, state: Kwargs) -> None:
        self.__dict__.update(state)
        self._set_up(self, self._settings)


def decorate(fn: Callable[..., Any], **options: Any) -> Any:
    if not inspect.isfunction(fn):
        raise TypeError(f"tritune.jit replaces triton.jit and takes a plain function, not {fn!r}")
    return (_triton.triton_jit if _triton.interpreting() else JITFunction)(fn, **options)
