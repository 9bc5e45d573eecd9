"""A Triton kernel's configs for one call, and the sources that they compile from."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from .. import _triton
from .._library.errors import InvalidError
from .._library.kernel import Kernel
from . import _serialize
from ._arguments import Signature
from ._primitive import Arch


class Variant(NamedTuple):
    """One config, with all that the caller's functions say about it."""

    description: str
    constants: dict[str, Any]
    options: dict[str, Any]
    grid: tuple[int, ...]
    zeroed: dict[int, int]


class Decorated:
    """A kernel taken apart: triton.autotune and triton.heuristics around a triton.jit function."""

    def __init__(self, kernel: Any) -> None:
        self._outer, inner = _triton.split_heuristics(kernel)
        self._tuner = inner if isinstance(inner, _triton.Autotuner) else None
        self._inner, self.function = _triton.split_heuristics(inner.fn if self._tuner else inner)
        if not isinstance(self.function, _triton.JITFunction):
            raise TypeError(f"the kernel is a triton.jit function, not {self.function!r}")

    def _prune(self, named: dict[str, Any], meta: Mapping[str, Any]) -> list[Any]:
        """Unlike Triton, jax-triton lets a call give a config's value, to select among them."""
        tuner: Any = _triton.Autotuner.__new__(_triton.Autotuner)
        vars(tuner).update(vars(self._tuner))
        if any(config.pre_hook for config in tuner.configs):
            raise NotImplementedError("a config's pre_hook cannot run in a JAX program")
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

    def configs(
        self, operands: Mapping[str, Any], meta: Mapping[str, Any]
    ) -> list[tuple[dict[str, Any], dict[str, Any]]]:
        """For each config, its own values and options, and all of its metaparameters."""
        params = self.function.params
        defaults = {p.name: p.default for p in params if p.is_constexpr and p.has_default}

        def derive(layers: Sequence[Any], values: dict[str, Any]) -> dict[str, Any]:
            for layer in layers:
                for name, heuristic in layer.values.items():
                    values[name] = heuristic({**operands, **defaults, **values})
            return values

        meta = derive(self._outer, dict(meta))
        if not self._tuner:
            return [({}, defaults | meta)]
        return [
            (config.all_kwargs(), defaults | derive(self._inner, meta | config.kwargs))
            for config in self._prune({**operands, **defaults, **meta}, meta)
        ]


def _lower(
    source: _triton.Source, leaves: Sequence[Any], zeroed: dict[int, int], binary: _triton.Binary
) -> tuple[Kernel, list[Any]]:
    kernel, steps = _triton.lower(source, binary)
    args = _triton.fill_steps(steps, leaves, pointer=zeroed.get, base=lambda _: 0)
    return kernel, [value for _, value in args]


def serialize(
    function: Any,
    signature: Signature,
    variants: Sequence[Variant],
    name: str,
    metadata: bytes,
    arch: Arch,
    debug: bool,
    platform: str,
) -> bytes:
    code, target = _triton.Code(function), _serialize.find_target(arch, platform)
    types = {p.name: signature.types.get(p.name, "constexpr") for p in function.params}
    configs = []
    for description, constants, given, grid, zeroed in variants:
        options = {k: v for k, v in given.items() if k in target.option_names} | target.options
        places = {(p.num,): constants[p.name] for p in function.params if p.is_constexpr}
        source = _triton.Source(
            code, target, options, types, signature.constants | places, signature.slots
        )
        lower = functools.partial(_lower, source, signature.leaves, zeroed)
        values = signature.leaves, signature.slots, zeroed
        configs.append(_serialize.Config(description, source, grid, values, lower))
    return _serialize.serialize(name, metadata, configs, debug)
