"""The object that tritune.autotune makes of a kernel."""

from collections.abc import Callable, Sequence
from typing import Any

from . import _summary, _triton
from ._benching import take_over_bench
from ._launching.launcher import Args, Kwargs
from ._launching.takeover import attachment_of
from ._library.formula import Formula
from ._library.output import log
from ._library.report import Report
from ._library.settings import Value
from ._library.space import ConfigSpace
from ._tuner import Tuner
from ._tuning import Tuning


class Autotuner(Tuner, _triton.Autotuner):  # type: ignore[misc]
    """A triton.runtime.Autotuner, which is how torch.compile and other tools recognize it."""

    _redirect = _triton.redirects.tuner_run

    best_config: Any
    """The config of the latest launch."""
    report: Report | None = None
    """The latest tuning's verdicts and times, whether or not it found a winner."""

    def __init__(
        self,
        fn: Any,
        *args: Any,
        reference: Callable[..., object] | None = None,
        formula: Formula | None = None,
        settings: dict[str, Value] | None = None,
        space: ConfigSpace | None = None,
        **kwargs: Any,
    ) -> None:
        """It takes Triton's arguments, since programs make another kernel with `type(kernel)`."""
        _triton.Autotuner.__init__(self, fn, *args, **kwargs)
        self._space, self._space_configs = space, list(self.configs)
        self.reference, self.nargs = reference, None
        if formula:
            formula.numbered(fn.arg_names)
        self._serve(self, settings or {}, reference, formula)

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name == "fn" and "_kernel" in vars(self):
            self._serve_again()

    def _space_of_kernel(self) -> ConfigSpace | None:
        """A program that puts other configs in `configs` gets those."""
        return self._space if self._space and self.configs == self._space_configs else None

    def _reference(self) -> Callable[..., object] | None:
        return self.reference

    def _serve_again(self) -> None:
        winners = self._library_winners
        self._serve(self, self._settings, self.reference, self._formula)
        self._library_winners = winners  # `cache` has their configs

    def __getstate__(self) -> Kwargs:
        return {
            k: v
            for k, v in super().__getstate__().items()
            if k not in ("_kernel", "_arguments_lock", "_keys", "_deferrer", "_bencher")
        }

    def __setstate__(self, state: Kwargs) -> None:
        self.__dict__.update(state)
        self._serve_again()

    def _run_replaced(self, args: Args, kwargs: Kwargs) -> Any:
        take_over_bench()
        return super()._run_replaced(args, kwargs)

    def __repr__(self) -> str:
        return f"<tritune.autotune {self._function.__name__}>"


def why_not(fn: Any) -> str | None:
    """Why an autotuner above `fn` has to be Triton's own."""
    _, inner = _triton.split_heuristics(fn)
    if isinstance(inner, _triton.JITFunction):
        return None
    return f"it wraps a {type(inner).__name__}, which is no triton.jit function"


def _check_definition(
    name: str, params: Sequence[str], configs: Sequence[Any] | None, key: Sequence[str]
) -> None:
    """Triton 3.6 passes over a key that is no parameter, so that is only worth a warning."""
    if any(isinstance(config, dict) for config in configs or ()):
        raise TypeError(f"a config of {name} is a dict; give triton.Config(that_dict)")
    if unknown := [each for each in key if each not in params]:
        log.warning(
            "%s: the key has %s, which is no parameter and has no effect; the parameters are %s",
            *(name, ", ".join(map(repr, unknown)), ", ".join(params)),
        )


def decorate(
    fn: Any,
    reference: Callable[..., object] | None,
    formula: Formula | None,
    settings: dict[str, Value],
    timing: Kwargs,
    **arguments: Any,
) -> Any:
    """`timing` has the arguments that Triton warns of, and that torch.compile refuses."""
    if not hasattr(fn, "arg_names"):
        raise TypeError(f"tritune.autotune goes above triton.jit, and cannot take {fn!r}")
    name = getattr(_triton.split_heuristics(fn)[1], "__name__", "the kernel")
    space = arguments["configs"] if isinstance(arguments["configs"], ConfigSpace) else None
    if space:
        space._check_names(name, fn.arg_names)
        arguments["configs"] = space._first_configs()
    _check_definition(name, fn.arg_names, arguments["configs"], arguments["key"] or ())
    # A program's wrapper around the constructor gets these by position, as from Triton.
    listed = [arguments.pop(each) for each in ("configs", "key", "reset_to_zero", "restore_value")]
    if not (reason := why_not(fn)):
        own: Kwargs = {"reference": reference, "formula": formula, "settings": settings}
        return Autotuner(fn, fn.arg_names, *listed, **arguments, **own, space=space)
    kernel = _triton.Autotuner(fn, fn.arg_names, *listed, **arguments, **timing)
    if not _triton.interpreting():
        log.warning("Triton's own autotuner is used for %s: %s", kernel.base_fn.__name__, reason)
        _summary.note_left(kernel.base_fn, reason)
    return kernel


def tuner_behind(kernel: Any) -> Tuner:
    _, inner = _triton.split_heuristics(kernel)
    attachment = attachment_of(inner) if isinstance(inner, _triton.Autotuner) else None
    tuner = attachment.launcher if attachment else inner
    if not isinstance(tuner, Tuner):
        raise TypeError(f"tritune has tuned nothing for {kernel!r}")
    return tuner


def make_tuning(kernel: Any, args: Args, kwargs: Kwargs) -> tuple[Tuning, Callable[[], Any]]:
    """The tuning that `kernel.run(*args, **kwargs)` would ask for, and what finishes it."""
    layers, tuner = _triton.split_heuristics(kernel)
    if not isinstance(tuner, Autotuner):
        raise TypeError(f"a batch takes a Call or a kernel under tritune.autotune, not {kernel!r}")
    if "grid" not in kwargs:
        raise TypeError("a kernel in a batch needs the keyword grid")
    grid = kwargs.pop("grid")
    return tuner._make_tuning(grid, args, _triton.apply_heuristics(layers, grid, args, kwargs))
