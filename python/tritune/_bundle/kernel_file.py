"""What a kernel file would lose of a kernel's decorators.

The file holds code, and nothing of the Python that runs before a launch. A compiled kernel does not
know its decorators, since Triton's own may call it, so they are looked for among the live objects.
"""

import gc
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any

from .. import _effects, _triton
from .._library.errors import InvalidError
from .._library.output import log
from .expressions import Unknown, UnknownError

_ADVICE = "tritune.export_bundle can export that"


class _Argument(Unknown):
    """Of a tensor, only the kind and size of its elements are known."""

    def __init__(self, name: str, kind: str) -> None:
        super().__init__(name, None)
        if kind.startswith("*"):
            element = kind.lstrip("*k")
            size = _triton.element_bytes(element)
            self.dtype = SimpleNamespace(itemsize=size, is_floating_point=element[0] in "fb")
            self.element_size = lambda: size

    __getattr__ = __getitem__ = __setitem__ = Unknown.refuse


def _constants(source: _triton.Source) -> dict[str, Any]:
    names = source.code.function.arg_names
    return source.options | {names[at[0]]: v for at, v in source.constants.items() if len(at) == 1}


def _uses(function: Callable[[Any], object], source: _triton.Source) -> set[str]:
    """The run-time arguments that a heuristic or a hook depends on. It runs until it uses one, and
    then those that its code names count too."""
    names = source.code.function.arg_names
    kinds = {names[slot.place[0]]: slot.type for slot in source.slots + source.ones}
    values = {name: _Argument(name, kind) for name, kind in kinds.items()}
    named = kinds.keys() & getattr(getattr(function, "__code__", None), "co_consts", ())
    try:
        function({"warmup": False, **_constants(source), **values})
    except UnknownError as error:
        return {error.name, *named}
    except Exception:  # it needs more than the stand-ins have
        return named or set(kinds)
    return set()


def _decorators(function: Any) -> Iterator[Any]:
    """Every autotuner and heuristics around this jit function, or around one with the same code."""
    for each in gc.get_objects():
        if issubclass(type(each), _triton.Autotuner | _triton.Heuristics):
            inner = each
            while not isinstance(inner, _triton.JITFunction) and hasattr(inner, "fn"):
                inner = inner.fn
            if isinstance(inner, _triton.JITFunction) and inner.src == function.src:
                yield each


def _check_hook(config: Any, source: _triton.Source, tensors: set[str]) -> None:
    known, used = _constants(source), set[str]()
    if any(known.get(name, value) != value for name, value in config.all_kwargs().items()):
        return  # this code is another config's
    cleared = _effects.dry_run(lambda: used.update(_uses(config.pre_hook, source) & tensors))
    if used or cleared != {}:
        raise InvalidError(
            f"{source.code.function.__name__}: the config's pre_hook works on "
            f"{', '.join(sorted(used)) or 'memory'}, and a kernel file has no hooks; {_ADVICE} if "
            "it only clears arguments"
        )


def check_export(source: _triton.Source, dynamic: Sequence[str]) -> None:
    """Refuses a file that would be wrong, and warns of an assumption that it cannot check."""
    function = source.code.function
    tensors = {function.arg_names[s.place[0]] for s in source.slots if s.type.startswith("*")}
    for decorator in _decorators(function):
        if isinstance(decorator, _triton.Autotuner):
            for config in (getattr(decorator, "best_config", None), *decorator.cache.values()):
                if config and config.pre_hook:
                    _check_hook(config, source, tensors)
            continue
        for name, heuristic in decorator.values.items():
            used = _uses(heuristic, source)
            said = f"{function.__name__}: the heuristic {name} depends on {', '.join(sorted(used))}"
            if dynamic and used & {*dynamic, *tensors}:
                raise InvalidError(f"{said}, and a kernel file keeps its value; {_ADVICE}")
            if used:
                log.warning("%s, and a kernel file does not check that; %s", said, _ADVICE)
