"""Integer expressions of named values, and an integer that records what is done to it.

A function that is given `Traced` integers runs as it would for one point. Its results come out as
expressions, and each comparison that it makes is noted as a condition. The results hold wherever
those conditions have the same answers.
"""

import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn, TypeAlias

from .._library.errors import InvalidError


class Operation(NamedTuple):
    symbol: str
    left: "Expression"
    right: "Expression"


Expression: TypeAlias = int | str | Operation
"""A string is a name."""
Point: TypeAlias = Mapping[str, int]


class InexpressibleError(InvalidError):
    """A bundle cannot do what the kernel's Python code does."""


# An expression is also evaluated at points where its function took another branch, so these are
# defined for all operands.
_FUNCTIONS: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": lambda a, b: b and a // b,
    "%": lambda a, b: b and a % b,
    "cdiv": lambda a, b: b and -(-a // b),
    "==": operator.eq,
    "<": operator.lt,
    "<=": operator.le,
    "|": operator.or_,
    "&": operator.and_,
    "^": operator.xor,
    "<<": lambda a, b: a << min(abs(b), 64),
    ">>": lambda a, b: a >> abs(b),
    "bit_length": lambda a, _: a.bit_length(),
}
# A bundle has these operations, and cdiv. It lacks those on bits.
_PRECEDENCE = {"==": 0, "<": 0, "<=": 0, "+": 1, "-": 1, "*": 2, "//": 2, "%": 2}
_OPPOSITES = {"==": "!=", "<": ">=", "<=": ">"}


def evaluate_all(expression: Expression, columns: Mapping[str, Sequence[int]]) -> Iterable[int]:
    """The values at several points, for which each name has a column. A number repeats for ever."""
    known: dict[int, list[int]] = {}

    def column(part: Expression) -> Iterable[int]:
        if isinstance(part, int):
            return itertools.repeat(part)
        if isinstance(part, str):
            return columns[part]
        if id(part) not in known:
            function = _FUNCTIONS[part.symbol]
            known[id(part)] = list(map(function, column(part.left), column(part.right)))
        return known[id(part)]

    return column(expression)


def evaluate(expression: Expression, point: Point) -> int:
    return next(iter(evaluate_all(expression, {name: [value] for name, value in point.items()})))


def combine(symbol: str, left: Expression, right: Expression) -> Expression:
    """The operation in its simplest form, which is never one of two numbers."""
    match symbol, left, right:
        case _, int(a), int(b):
            return int(_FUNCTIONS[symbol](a, b))
        case "+" | "*", int(), _:
            return combine(symbol, right, left)
        case ("+", _, 0) | ("*" | "//", _, 1):
            return left
        case "-", _, int(b):
            return combine("+", left, -b)
        case ("+", Operation("+", x, int(a)), int(b)) | ("*", Operation("*", x, int(a)), int(b)):
            return combine(symbol, x, combine(symbol, a, b))
        case "//", Operation("+", x, int(a)), int(b) if a == b - 1:
            return Operation("cdiv", x, b)
        case (("<<" | ">>"), _, int(b)) if 0 <= b < 63:
            return combine("*" if symbol == "<<" else "//", left, 1 << b)
        case "&", _, int(b) if b > 0 and not b & (b + 1):
            return Operation("%", left, b + 1)
    return Operation(symbol, left, right)


def product_of(factors: Iterable[Expression]) -> Expression:
    return functools.reduce(functools.partial(combine, "*"), factors)


def is_expressible(expression: Expression) -> bool:
    """Whether a bundle can compute it."""
    if not isinstance(expression, Operation):
        return True
    is_known = expression.symbol in _PRECEDENCE or expression.symbol == "cdiv"
    return is_known and is_expressible(expression.left) and is_expressible(expression.right)


def text(expression: Expression, least_precedence: int = 0) -> str:
    """As a bundle's row has it."""
    if not isinstance(expression, Operation):
        return str(int(expression) if isinstance(expression, int) else expression)
    symbol, left, right = expression
    if symbol == "cdiv":
        return f"cdiv({text(left)}, {text(right)})"
    if symbol == "+" and isinstance(right, int) and right < 0:
        symbol, right = "-", -right
    own = _PRECEDENCE[symbol]
    joined = f"{text(left, own)} {symbol} {text(right, own + 1)}"
    return joined if own >= least_precedence else f"({joined})"


def condition_text(condition: Operation, holds: bool) -> str:
    symbol, left, right = condition
    return f"{text(left)} {symbol if holds else _OPPOSITES[symbol]} {text(right)}"


class UnknownError(InexpressibleError):
    name = ""


class Unknown:
    """Stands for a value that is known only at a launch. It can only be passed on."""

    def __init__(self, name: str, example: Any) -> None:
        self.name, self.example = name, example

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """For `isinstance`, on which a function may branch."""
        return type(self if self.example is None else self.example)

    def refuse(self, *_: object) -> NoReturn:
        error = UnknownError(f"it reads {self.name!r}, which is known only at a launch")
        error.name = self.name
        raise error

    __bool__ = __index__ = __float__ = __eq__ = __lt__ = __le__ = __gt__ = __ge__ = refuse
    __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __neg__ = refuse
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rmod__ = refuse


class Trace:
    """One run of some functions at one point. A plain one gives them ordinary integers."""

    def __init__(self, point: Point, is_plain: bool = False) -> None:
        self.point, self._is_plain = point, is_plain
        self.conditions: dict[Operation, bool] = {}

    def integer(self, expression: Expression) -> "int | Traced":
        if self._is_plain or isinstance(expression, int):
            return evaluate(expression, self.point)
        return Traced(expression, self)

    def decide(self, symbol: str, left: Expression, right: Expression) -> bool:
        """Compares, and notes the condition."""
        condition = combine(symbol, left, right)
        holds = bool(evaluate(condition, self.point))
        if isinstance(condition, Operation):
            self.conditions[condition] = holds
        return holds

    def fix(self, expression: Expression) -> int:
        """The value, on the condition that it is this one."""
        value = evaluate(expression, self.point)
        self.decide("==", expression, value)
        return value

    def express(self, value: Any) -> Expression:
        """An integer as a bundle can compute it: by its expression, or else as a number."""
        if not isinstance(value, Traced):
            return operator.index(value)
        return value.expression if is_expressible(value.expression) else self.fix(value.expression)


def _arithmetic(symbol: str, swapped: bool = False) -> Callable[["Traced", Any], "int | Traced"]:
    def method(self: "Traced", other: Any) -> "int | Traced":
        own, given = self.expression, self._expression_of(other)
        left, right = (given, own) if swapped else (own, given)
        if symbol in ("//", "%") and not self._trace.decide("<", 0, right):
            raise InexpressibleError("it divides by a number that is not positive")
        return self._trace.integer(combine(symbol, left, right))

    return method


class Traced:
    """It is no subclass of int, so that nothing can read its value unnoticed."""

    def __init__(self, expression: Expression, trace: Trace) -> None:
        self.expression, self._trace = expression, trace

    def _refuse(self, *_: object) -> NoReturn:
        raise InexpressibleError(
            "it computes with a size and numbers that are no integers; use // or triton.cdiv"
        )

    def _expression_of(self, other: Any) -> Expression:
        if isinstance(other, Traced):
            return other.expression
        return operator.index(other) if hasattr(other, "__index__") else self._refuse()

    __add__, __radd__ = _arithmetic("+"), _arithmetic("+", swapped=True)
    __sub__, __rsub__ = _arithmetic("-"), _arithmetic("-", swapped=True)
    __mul__, __rmul__ = _arithmetic("*"), _arithmetic("*", swapped=True)
    __floordiv__, __rfloordiv__ = _arithmetic("//"), _arithmetic("//", swapped=True)
    __mod__, __rmod__ = _arithmetic("%"), _arithmetic("%", swapped=True)
    __lshift__, __rlshift__ = _arithmetic("<<"), _arithmetic("<<", swapped=True)
    __rshift__, __rrshift__ = _arithmetic(">>"), _arithmetic(">>", swapped=True)
    __or__ = __ror__ = _arithmetic("|")
    __and__ = __rand__ = _arithmetic("&")
    __xor__ = __rxor__ = _arithmetic("^")
    __truediv__ = __rtruediv__ = __float__ = _refuse

    def __neg__(self) -> "int | Traced":
        return 0 - self

    def bit_length(self) -> "Traced":
        return Traced(Operation("bit_length", self.expression, 0), self._trace)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Traced | float) and not hasattr(other, "__index__"):
            return False
        return self._trace.decide("==", self.expression, self._expression_of(other))

    def __lt__(self, other: Any) -> bool:
        return self._trace.decide("<", self.expression, self._expression_of(other))

    def __le__(self, other: Any) -> bool:
        return self._trace.decide("<=", self.expression, self._expression_of(other))

    def __gt__(self, other: Any) -> bool:
        return not self <= other

    def __ge__(self, other: Any) -> bool:
        return not self < other

    def __bool__(self) -> bool:
        return self != 0

    def __index__(self) -> int:
        return self._trace.fix(self.expression)

    def __hash__(self) -> int:
        return hash(operator.index(self))

    def __str__(self) -> str:
        return str(operator.index(self))
