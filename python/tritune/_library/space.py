"""A set of configs that is described by its parameters' values, and never listed whole."""

import copy
import functools
import math
import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

from .. import _native
from .errors import InvalidError
from .settings import Settings

Point = tuple[int, ...]
"""For each parameter, the index of one of its values."""
Condition = Callable[[dict[str, Any]], object]

OPTIONS = ("num_warps", "num_stages", "num_ctas", "maxnreg")
"""The parameters that a triton.Config takes apart from its constexprs."""
_ABSENT = ...
"""A value that leaves its parameter out, as some configs of a list may do."""
_MOST_PARAMETERS, _MOST_VALUES, _MOST_TEXT, _DRAWS_FOR_A_DEFAULT = 32, 4096, 60, 256
_MOST_STARTS = 1024


def _text(value: object) -> str:
    """What stands for a value in descriptions and in the store, alike in every process."""
    if value is _ABSENT:
        return ""
    text = str(getattr(value, "__name__", value))
    is_plain = text.isprintable() and text and " at 0x" not in text
    return text[:_MOST_TEXT] if is_plain else type(value).__name__


def _is_same(a: object, b: object) -> bool:
    """True and 1 are equal, and compile to different code."""
    return a is b or (type(a) is type(b) and bool(a == b))


class _Axis:
    """One parameter's distinct values."""

    def __init__(self, name: object, given: Any) -> None:
        if not isinstance(name, str) or not name.isidentifier():
            raise InvalidError(f"a parameter's name must be an identifier, and {name!r} is not")
        is_one = isinstance(given, str | bytes) or not isinstance(given, Iterable)
        self.name = name
        self.values: list[Any] = []
        self.texts: list[str] = []
        self._by_text: dict[str, list[int]] = {}
        for count, value in enumerate([given] if is_one else given):
            if count == _MOST_VALUES:
                raise InvalidError(f"{name} has more values than the limit of {_MOST_VALUES}")
            self._add(value.item() if type(value).__module__ == "numpy" else value)
        if not self.values:
            raise InvalidError(f"the space is empty, since {name} has no values")

    def _add(self, value: object) -> None:
        if self.find(value) is not None:
            return
        namesakes = self._by_text.setdefault(text := _text(value), [])
        namesakes.append(len(self.values))
        self.values.append(value)
        self.texts.append(text if len(namesakes) == 1 else f"{text}#{len(namesakes)}")

    def find(self, value: object) -> int | None:
        namesakes = self._by_text.get(_text(value), ())
        return next((i for i in namesakes if _is_same(self.values[i], value)), None)


def _values_of(config: Any) -> dict[str, Any]:
    if isinstance(config, Mapping):
        return dict(config)
    if not hasattr(config, "all_kwargs"):
        raise TypeError(f"a config is a dict or a triton.Config, not {config!r}")
    return dict(config.all_kwargs())


class ConfigSpace:
    """All combinations of the parameters' values for which every condition is true.

    `parameters` maps a constexpr's name to its values. The options `num_warps`, `num_stages`,
    `num_ctas` and `maxnreg` take values too. A condition is given a dict of all of them.
    `pre_hook` is that of every config, as in a `triton.Config`.
    """

    def __init__(
        self,
        parameters: Mapping[str, Any] | None = None,
        *,
        conditions: Iterable[Condition] | Condition = (),
        pre_hook: Callable[..., object] | None = None,
        **options: Any,
    ) -> None:
        if not isinstance(parameters, Mapping | None):
            raise TypeError(f"parameters is a dict of names and values, not {parameters!r}")
        given = dict(parameters or {})
        for name, values in options.items():
            if name not in OPTIONS or name in given:
                advice = f"the options are {', '.join(OPTIONS)}, and a constexpr goes in the dict"
                raise InvalidError(f"{name} is given twice or is no option: {advice}")
            if values is not None:
                given[name] = values
        self._set_up(given, conditions, pre_hook, [])

    @classmethod
    def around(
        cls, configs: Iterable[Any], *, conditions: Iterable[Condition] | Condition = ()
    ) -> Self:
        """Spans the values that a list of configs uses. A search starts from the list, whatever the
        conditions say of it, and the list decides what the right output is."""
        listed = list(configs)
        rows = list(map(_values_of, listed))
        names = dict.fromkeys(name for row in rows for name in row)
        space = cls.__new__(cls)
        given = {name: [row.get(name, _ABSENT) for row in rows] for name in names}
        space._set_up(given, conditions, None, listed)
        return space

    def _set_up(
        self,
        given: Mapping[str, Any],
        conditions: Iterable[Condition] | Condition,
        pre_hook: Callable[..., object] | None,
        listed: Sequence[Any],
    ) -> None:
        self._axes = [_Axis(name, values) for name, values in given.items()]
        if not given:
            raise InvalidError("the space is empty, since it has no parameters")
        if len(given) > _MOST_PARAMETERS:
            raise InvalidError(
                f"the space has more parameters than the limit of {_MOST_PARAMETERS}"
            )
        self._size = math.prod(len(axis.values) for axis in self._axes)
        self._parameters = [(axis.name, axis.texts) for axis in self._axes]
        self.conditions: tuple[Condition, ...] = (
            (conditions,) if callable(conditions) else tuple(conditions)
        )
        for condition in self.conditions:
            if not callable(condition):
                raise TypeError(f"a condition is a function of a dict, not {condition!r}")
        self._own_conditions, self._pre_hook = self.conditions, pre_hook
        self._listed: dict[Point, Any] = {}
        for config in listed:
            self._listed.setdefault(self._point_of(_values_of(config)), config)
        self._starts = list(self._listed)
        self._default = self._starts[0] if listed else self._find_default()

    def _find_default(self) -> Point:
        """A point near the middle. Where none is soon found, a search finds one or says why not."""
        point = tuple((len(axis.values) - 1) // 2 for axis in self._axes)
        draws = random.Random(0)
        for _ in range(_DRAWS_FOR_A_DEFAULT):
            if self._allows(point):
                return point
            point = tuple(draws.randrange(len(axis.values)) for axis in self._axes)
        return _native.search_ask(_native.search_create(self, Settings({}).handle, 0), self)

    @property
    def parameters(self) -> dict[str, list[Any]]:
        """Each parameter's values, with the options'."""
        return {axis.name: [v for v in axis.values if v is not _ABSENT] for axis in self._axes}

    def _values_at(self, point: Point) -> dict[str, Any]:
        pairs = zip(self._axes, point, strict=True)
        return {axis.name: axis.values[i] for axis, i in pairs if axis.values[i] is not _ABSENT}

    def _describe(self, point: Point) -> str:
        """As the library does."""
        pairs = zip(self._axes, point, strict=True)
        return ", ".join(f"{axis.name}={axis.texts[i]}" for axis, i in pairs if axis.texts[i])

    def _describe_conditions(self) -> str:
        from .. import _triton

        return _triton.digest(_triton.describe(self._own_conditions))[:16]

    def _point_numbered(self, number: int) -> Point:
        """From its number in a record."""
        indices = []
        for axis in reversed(self._axes):
            number, index = divmod(number, len(axis.values))
            indices.append(index)
        return tuple(reversed(indices))

    def _point_of(self, values: Mapping[str, Any]) -> Point:
        for name in values.keys() - {axis.name for axis in self._axes}:
            raise InvalidError(f"{name!r} is no parameter of the space, which has {self._names}")
        point = []
        for axis in self._axes:
            value = values.get(axis.name, _ABSENT)
            if (index := axis.find(value)) is None:
                what = "no value" if value is _ABSENT else f"{value!r}, which the space lacks"
                raise InvalidError(f"the config gives {axis.name} {what}")
            point.append(index)
        return tuple(point)

    @functools.cached_property
    def _names(self) -> str:
        return ", ".join(axis.name for axis in self._axes)

    def _allows(self, point: Point) -> bool:
        values = self._values_at(point)
        try:
            return all(condition(dict(values)) for condition in self.conditions)
        except Exception as error:
            if isinstance(error, KeyError) and error.args and error.args[0] not in values:
                cause = f"read {error}, which is no parameter of the space; it has {self._names}"
            else:
                cause = f"raised {error!r} on {values}"
            raise InvalidError(f"a condition {cause}") from error

    def _config_at(self, point: Point) -> Any:
        """A triton.Config. One that a list lacks has the hook of the list's most similar."""
        import triton

        if hasattr(self._listed.get(point), "all_kwargs"):
            return self._listed[point]
        values, hook = self._values_at(point), self._pre_hook
        if self._listed:
            nearest = max(self._listed, key=lambda start: sum(map(int.__eq__, start, point)))
            hook = getattr(self._listed[nearest], "pre_hook", None)
        options = {name: values.pop(name) for name in OPTIONS if name in values}
        return triton.Config(values, **options, pre_hook=hook)

    def _narrowed(self, condition: Condition, keeps_starts: bool = False) -> Self:
        """For one launch. The condition must follow from that launch's key."""
        narrowed = copy.copy(self)
        narrowed.conditions = (*self.conditions, condition)
        if keeps_starts:
            return narrowed
        narrowed._starts = [point for point in self._starts if condition(self._values_at(point))]
        if not condition(self._values_at(self._default)):
            narrowed._default = (
                narrowed._starts[0] if narrowed._starts else narrowed._find_default()
            )
        return narrowed

    def _first_configs(self) -> list[Any]:
        return [self._config_at(point) for point in self._starts or [self._default]]

    def _check_names(self, kernel: str, params: Sequence[str]) -> None:
        from .. import _triton

        for name in (axis.name for axis in self._axes if axis.name not in (*params, *OPTIONS)):
            if not any(name in _triton.Target(arch).option_names for arch in (90, "gfx942")):
                raise InvalidError(
                    f"the space has {name!r}, which is no option of Triton and no parameter of "
                    f"{kernel}; its parameters are {', '.join(params)}"
                )

    def __repr__(self) -> str:
        return (
            f"<tritune.ConfigSpace of {self._size:,} points before its conditions: {self._names}>"
        )


def span(configs: Sequence[Any]) -> ConfigSpace | None:
    """The space around a list, unless it adds nothing to the list or is past a limit."""
    if not 1 < len(configs) <= _MOST_STARTS:
        return None
    try:
        space = ConfigSpace.around(configs)
    except InvalidError:
        return None
    return space if space._size > len(space._starts) == len(configs) else None
