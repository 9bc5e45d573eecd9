"""A Triton kernel's configs for one call."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from .. import _triton
from .._library.errors import InvalidError
from .._library.space import ConfigSpace, Point, span
from ._buckets import Key, read_key
from ._process import current_settings

_NO_HOOKS = "a config's pre_hook cannot run in a JAX program"


class Variant(NamedTuple):
    """One config, with all that the caller's functions say about it."""

    description: str
    constants: dict[str, Any]
    options: dict[str, Any]
    grid: tuple[int, ...]
    zeroed: dict[int, int]


class Searched(NamedTuple):
    """A space of configs, which become variants only when the search asks for them."""

    space: ConfigSpace
    variant_at: Callable[[Point], Variant]
    key: str
    """Stands for that function."""


class Decorated:
    """A kernel taken apart: triton.autotune and triton.heuristics around a triton.jit function."""

    def __init__(self, kernel: Any) -> None:
        self._outer, inner = _triton.split_heuristics(kernel)
        self._tuner = inner if isinstance(inner, _triton.Autotuner) else None
        self._inner, self.function = _triton.split_heuristics(inner.fn if self._tuner else inner)
        if not isinstance(self.function, _triton.JITFunction):
            raise TypeError(f"the kernel is a triton.jit function, not {self.function!r}")
        constexprs = (p for p in self.function.params if p.is_constexpr and p.has_default)
        self._defaults = {p.name: p.default for p in constexprs}

    def _prune(self, named: dict[str, Any], meta: Mapping[str, Any]) -> list[Any]:
        """Unlike Triton, jax-triton lets a call give a config's value, to select among them."""
        tuner: Any = _triton.Autotuner.__new__(_triton.Autotuner)
        vars(tuner).update(vars(self._tuner))
        if any(config.pre_hook for config in tuner.configs):
            raise NotImplementedError(_NO_HOOKS)
        configs = [
            config
            for config in tuner.configs
            if all(config.kwargs.get(name, value) == value for name, value in meta.items())
        ]
        if tuner.early_config_prune:
            configs = list(tuner.early_config_prune(configs, named))
        if not configs:
            raise InvalidError(f"{self.function.__name__} has no config left for {dict(meta)}")
        tuned = {name for config in configs for name in config.all_kwargs()}
        tuner.configs, tuner.early_config_prune = configs, None
        tuner.nargs = {name: value for name, value in named.items() if name not in tuned}
        return list(tuner.prune_configs({}))

    def _derive(
        self, layers: Sequence[Any], operands: Mapping[str, Any], values: Mapping[str, Any]
    ) -> dict[str, Any]:
        derived = dict(values)
        for layer in layers:
            for name, heuristic in layer.values.items():
                derived[name] = heuristic({**operands, **self._defaults, **derived})
        return derived

    def _space(self, named: dict[str, Any], meta: Mapping[str, Any]) -> ConfigSpace | list[Any]:
        """The kernel's space, or the one around its list if that is wanted, or else its list."""
        tuner: Any = self._tuner
        own = getattr(tuner, "_space_of_kernel", lambda: None)()
        if own and any(config.pre_hook for config in tuner.configs):
            raise NotImplementedError(_NO_HOOKS)
        configs = [] if own else self._prune(named, meta)
        space: ConfigSpace | None = own
        if not own and current_settings()["search_around"] == "1":
            space = span(configs)
        if not space:
            return configs
        whole = space

        def is_kept(values: dict[str, Any]) -> bool:
            if any(values.get(name, value) != value for name, value in meta.items()):
                return False
            prune = tuner.early_config_prune
            return not prune or bool(prune([whole._config_at(whole._point_of(values))], named))

        return space._narrowed(is_kept, keeps_starts=not own)

    def key(
        self, name: str, operands: Mapping[str, Any], given: Mapping[str, Any]
    ) -> tuple[Key | None, dict[str, str]]:
        meta = self._derive(self._outer, operands, given)
        return read_key(self._tuner, name, {**operands, **self._defaults, **meta})

    def variants(
        self,
        operands: Mapping[str, Any],
        given: Mapping[str, Any],
        make: Callable[[dict[str, Any], dict[str, Any]], Variant],
        bucketed: Sequence[str],
    ) -> list[Variant] | Searched:
        """`make` takes a config's own values and options, and all of its metaparameters."""
        meta = self._derive(self._outer, operands, given)
        if not self._tuner:
            return [make({}, self._defaults | meta)]

        def variant(config: Any) -> Variant:
            derived = self._derive(self._inner, operands, meta | config.kwargs)
            return make(config.all_kwargs(), self._defaults | derived)

        found = self._space({**operands, **self._defaults, **meta}, meta)
        if not isinstance(found, ConfigSpace):
            return list(map(variant, found))
        heuristics = [each for layer in self._inner for each in layer.values.values()]
        functions = map(_triton.describe_body, [*heuristics, self._tuner.early_config_prune])
        fixed = {name: value for name, value in meta.items() if name not in bucketed}
        key = _triton.describe((fixed, *functions))
        return Searched(found, lambda point: variant(found._config_at(point)), key)
