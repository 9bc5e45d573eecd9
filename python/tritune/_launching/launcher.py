"""The slow half of a launch: what the extension asks for when it meets something new."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .. import _native, _triton
from .._compiled import CompiledKernel, find_or_compile
from .._library.settings import Value
from . import current_device, target_of

Args = tuple[Any, ...]
Kwargs = dict[str, Any]


class ConfigEntry(NamedTuple):
    """What is kept for one config's launches. The extension reads the first four members."""

    presets: Kwargs
    """The values of the parameters that a launch leaves out."""
    template: Kwargs
    """The same with every parameter in order, for a grid function."""
    variants: dict[bytes, object]
    """What `_make_variant` gave, by the arguments' fingerprint."""
    hooked: bool
    """Whether each launch goes through `_run_hooked`."""
    config: Any


def with_config(kwargs: Kwargs, config: Any) -> Kwargs:
    chosen: Kwargs = config.all_kwargs() if config else {}
    if conflicts := sorted(kwargs.keys() & chosen.keys()):
        raise ValueError(f"both the launch and the config give {', '.join(conflicts)}")
    return {**kwargs, **chosen}


def named_arguments(function: Any, grid: object, args: Args, kwargs: Kwargs) -> Kwargs:
    """The arguments as Triton gives them to a hook."""
    return dict(zip(function.arg_names, args, strict=False), grid=grid, warmup=False) | kwargs


class Launcher(_native.Dispatcher):
    def _set_up(
        self,
        function: Any,
        settings: dict[str, Value],
        keys: Sequence[str] | None = None,
        checks_one: bool = False,
    ) -> None:
        """`keys` is None for a kernel without configs."""
        self._function, self._settings = function, settings
        self._entries: dict[int, ConfigEntry] = {}
        indexes = {name: index for index, name in enumerate(function.arg_names)}
        kinds = [param.kind for param in function.signature.parameters.values()]
        state = (
            tuple(indexes),
            indexes,
            bytes(map(_triton.parameter_flags, function.params)),
            None if keys is None else tuple(indexes[key] for key in keys if key in indexes),
            self._entries,
            self._make_entry(None, hooked=False),
            function.pre_run_hooks,
        )
        positional = sum(kind < inspect.Parameter.VAR_POSITIONAL for kind in kinds)
        self._prepare(state, positional, inspect.Parameter.VAR_POSITIONAL in kinds, checks_one)

    def _make_entry(self, config: Any, hooked: bool) -> ConfigEntry:
        params = self._function.signature.parameters
        presets = {name: p.default for name, p in params.items() if p.default is not p.empty}
        presets.update(with_config({}, config))
        return ConfigEntry(
            presets, {name: presets.get(name) for name in params}, {}, hooked, config
        )

    def _make_variant(
        self, entry: ConfigEntry, grid: object, args: Args, kwargs: Kwargs
    ) -> tuple[object, CompiledKernel, tuple[object, ...]]:
        device, code = current_device(), _triton.Code(self._function)
        kwargs = with_config(kwargs, entry.config)
        source = _triton.specialize(code, target_of(device), args, kwargs).source
        compiled = find_or_compile(source, self._settings)
        argument_map = _native.argument_map_create(compiled._bind(device), compiled._steps)
        return argument_map, compiled, code.watched

    def _run_hooked(
        self, entry: ConfigEntry, grid: object, args: Args, kwargs: Kwargs
    ) -> CompiledKernel:
        for hook in self._function.pre_run_hooks:
            hook(*args, **kwargs)
        return self._run_plain(*args, grid=grid, **kwargs)


class JITFunction(Launcher, _triton.JITFunction):  # type: ignore[misc]
    """A `triton.jit` function, which other kernels can call, with tritune's launch."""

    def __init__(self, fn: Callable[..., Any], **options: Any) -> None:
        _triton.JITFunction.__init__(self, fn, **options)
        self._set_up(self, {})

    def _warm_up(self, _: None, grid: object, args: Args, kwargs: Kwargs) -> Any:
        return _triton.JITFunction.run(self, *args, grid=grid, warmup=True, **kwargs)


def decorate(fn: Callable[..., Any], **options: Any) -> Any:
    if not inspect.isfunction(fn):
        raise TypeError(f"tritune.jit replaces triton.jit and takes a plain function, not {fn!r}")
    return (_triton.triton_jit if _triton.interpreting() else JITFunction)(fn, **options)
