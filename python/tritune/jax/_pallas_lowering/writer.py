"""Walks a jaxpr, and collects the statements that the rules write for its equations."""

import ast
import contextlib
import linecache
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal

from .._pallas import private
from .values import RefusalError, Value, broadcast, cast, check_shape, constant, type_name

Rule = Callable[..., Any]
"""Takes the writer, an equation and its operands, which are Values and, for Refs, Views. Returns a
Value, or a list of them for a primitive with several results. The writer then casts and broadcasts
each to the type that the equation has for it."""

RULES: dict[str, Rule] = {}
"""By the name of the primitive."""


def rule(*primitives: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(primitives, function))
        return function

    return register


class Line(NamedTuple):
    depth: int
    text: str
    origin: private.Origin
    defines: str
    """A name, if defining it is all that the statement does."""


def _literal(value: Any, dtype: Any) -> Value:
    array = np.asarray(value)
    if array.size != 1:
        raise RefusalError("the kernel holds a constant array; pass that as an input")
    return constant(array.reshape(()), dtype, array.shape)


_MOST: dict[str, Callable[[list[int]], int]] = {
    "add": sum,
    "mul": math.prod,
    **dict.fromkeys(("div", "rem", "min", "max", "convert_element_type"), max),
    **dict.fromkeys(("broadcast_in_dim", "reshape", "squeeze", "transpose"), max),
}
"""A bound on a primitive's result, from those of its operands, if none of them is negative."""


def _with_bound(value: Value, equation: Any, operands: Sequence[Any]) -> Value:
    name = equation.primitive.name
    if name == "iota":
        most = value.shape[equation.params["dimension"]] - 1
    elif name in _MOST and all(each.most is not None for each in operands):
        most = _MOST[name]([each.most for each in operands])
    else:
        return value
    fits = jnp.issubdtype(value.dtype, jnp.integer) and most <= jnp.iinfo(value.dtype).max
    return replace(value, most=most) if fits else value


class Writer:
    def __init__(self, arch: int | str, origin: private.Origin) -> None:
        self.arch = arch
        """NVIDIA's compute capability, or AMD's name."""
        self.program_ids: list[Value] = []
        """For each axis of the grid that the kernel knows of."""
        self.named_ids: dict[Any, Value] = {}
        self.helpers: dict[str, str] = {}
        """What each function of `a` and `b` that the kernel calls is to return."""
        self._lines: list[Line] = []
        self._names = self._depth = 0
        self._origin, self._follows_origins = origin, True

    def new_name(self) -> str:
        self._names += 1
        return f"v{self._names}"

    def write(self, statement: str, defines: str = "") -> None:
        """Unparsing removes the parentheses that are not needed."""
        text = ast.unparse(ast.parse(statement))
        self._lines.append(Line(self._depth, text, self._origin, defines))

    def let(self, value: Value, has_effect: bool = False) -> Value:
        """Computes the value here, and gives it a name. A constant needs none."""
        if value.known is not None or value.text.isidentifier():
            return value
        check_shape(value.shape)
        name = self.new_name()
        self.write(f"{name} = {value}", "" if has_effect else name)
        return replace(value, text=name)

    def assign(self, variables: Sequence[Value], values: Sequence[Value]) -> None:
        """Assigns them all at once, so a value may be one of the variables."""
        pairs = [pair for pair in zip(variables, values, strict=True) if pair[0] != pair[1]]
        if pairs:
            self.write(" = ".join(", ".join(map(str, side)) for side in zip(*pairs, strict=True)))

    @contextlib.contextmanager
    def block(self, header: str) -> Iterator[None]:
        self._lines.append(Line(self._depth, f"{header}:", self._origin, ""))
        self._depth += 1
        yield
        self._depth -= 1

    def lines(self) -> list[Line]:
        """Leaves out each definition that nothing uses, and fills each empty block."""
        kept: list[Line] = []
        used: set[str] = set()
        for line in reversed(self._lines):
            if line.defines and line.defines not in used:
                continue
            if line.text.endswith(":") and (not kept or kept[-1].depth <= line.depth):
                kept.append(line._replace(depth=line.depth + 1, text="pass"))
            used.update(re.findall(r"\bv\d+\b", line.text))
            kept.append(line)
        return kept[::-1]

    @contextlib.contextmanager
    def explaining(self, subject: str) -> Iterator[None]:
        """Turns a refusal into the error that the user sees."""
        try:
            yield
        except RefusalError as refusal:
            path, number = self._origin
            source = linecache.getline(path, number).strip()
            message = f"tritune cannot lower {subject} to Triton: {refusal}"
            raise NotImplementedError(f"{message}\n  {path}:{number}: {source}") from None

    @contextlib.contextmanager
    def keeping_origin(self) -> Iterator[None]:
        """For a function of JAX's. Its jaxpr is cached, so its lines may be another caller's."""
        before, self._follows_origins = self._follows_origins, False
        yield
        self._follows_origins = before

    def run(self, traced: Any, operands: Sequence[Any]) -> list[Any]:
        """Writes a jaxpr's statements, and returns its results."""
        jaxpr, consts = private.open_jaxpr(traced)
        known: dict[Any, Any] = dict(zip(jaxpr.invars, operands, strict=True))
        for variable, value in zip(jaxpr.constvars, consts, strict=True):
            known[variable] = _literal(value, variable.aval.dtype)

        def read(atom: Any) -> Any:
            return _literal(atom.val, atom.aval.dtype) if isinstance(atom, Literal) else known[atom]

        outer = self._origin
        for equation in jaxpr.eqns:
            self._origin = (self._follows_origins and private.origin_of(equation)) or outer
            with self.explaining(f"the primitive {equation.primitive.name!r}"):
                results = self._apply(equation, list(map(read, equation.invars)))
            known.update(zip(equation.outvars, results, strict=True))
        self._origin = outer
        return list(map(read, jaxpr.outvars))

    def _apply(self, equation: Any, operands: list[Any]) -> list[Value]:
        if equation.primitive.name not in RULES:
            raise RefusalError("it has no rule for that primitive")
        kinds = [variable.aval for variable in equation.outvars]
        for kind in kinds:
            type_name(kind.dtype)
            check_shape(kind.shape)
        results = RULES[equation.primitive.name](self, equation, *operands)
        pairs = zip(
            results if equation.primitive.multiple_results else [results], kinds, strict=True
        )
        typed = (broadcast(cast(value, kind.dtype), kind.shape) for value, kind in pairs)
        return [self.let(_with_bound(value, equation, operands)) for value in typed]
