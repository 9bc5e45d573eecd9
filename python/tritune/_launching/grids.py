"""Translates a grid function that only does arithmetic into steps for dispatch/grid.c.

One call of triton.cdiv costs more than the rest of a launch outside the driver. Such a function has
no effect but its result, so the extension may compute that in its place, and may give up at any
step and call the function after all.
"""

import dis
from enum import IntEnum, auto
from types import CodeType, FunctionType

MAX_STEPS = 64  # TT_MAX_GRID_STEPS
# What a program has put in the place of a builtin may compute something else.
MIN = min if repr(min) == "<built-in function min>" else object()
MAX = max if repr(max) == "<built-in function max>" else object()


class Op(IntEnum):
    """As in dispatch/grid.c. The steps work on a stack, and leave the axes on it."""

    CONSTANT = auto()
    ARGUMENT = auto()
    CLOSURE = auto()
    GLOBAL = auto()
    ATTRIBUTE = auto()
    SHAPE = auto()
    SIZE = auto()
    NUMEL = auto()
    NEGATE = auto()
    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    REMAINDER = auto()
    CALL = auto()


Step = tuple[Op, object]
Instruction = tuple[str, object]

_IGNORED = {"COPY_FREE_VARS", "EXTENDED_ARG", "NOP", "PRECALL", "PUSH_NULL", "RESUME"}
_SYNONYMS = {
    "BINARY_SUBSCR": "[]",
    "LOAD_COMMON_CONSTANT": "LOAD_CONST",
    "LOAD_FAST_BORROW": "LOAD_FAST",
    "LOAD_METHOD": "LOAD_ATTR",
    "LOAD_SMALL_INT": "LOAD_CONST",
}
_BINARY = {"+": Op.ADD, "-": Op.SUBTRACT, "*": Op.MULTIPLY, "//": Op.DIVIDE, "%": Op.REMAINDER}
_POPS = dict.fromkeys([Op.ATTRIBUTE, Op.SHAPE, Op.SIZE, Op.NUMEL, Op.NEGATE], 1)
_POPS |= dict.fromkeys(_BINARY.values(), 2) | {Op.CALL: 3}


def _instructions(code: CodeType) -> list[Instruction]:
    """The same for every version of Python. A binary operation is named by its symbol."""
    return [
        (it.argrepr if it.opname == "BINARY_OP" else _SYNONYMS.get(it.opname, it.opname), it.argval)
        for it in dis.get_instructions(code)
        if it.opname not in _IGNORED
    ]


def _first_step(body: list[Instruction], code: CodeType) -> tuple[Step, list[Instruction]] | None:
    """The step that the instructions start with, and the rest of them."""
    match body:
        case [("LOAD_FAST", meta), ("LOAD_CONST", str(name)), ("[]", _), *rest]:
            return ((Op.ARGUMENT, name), rest) if meta == code.co_varnames[0] else None
        case [("LOAD_ATTR", "shape"), ("LOAD_CONST", int(axis)), ("[]", _), *rest]:
            return (Op.SHAPE, axis), rest
        case [("LOAD_ATTR", "size"), ("LOAD_CONST", int(axis)), ("CALL", 1), *rest]:
            return (Op.SIZE, axis), rest
        case [("LOAD_ATTR", "numel"), ("CALL", 0), *rest]:
            return (Op.NUMEL, None), rest
        case [("LOAD_ATTR", name), *rest]:
            return (Op.ATTRIBUTE, name), rest
        case [("LOAD_CONST", constant), *rest]:
            return (Op.CONSTANT, constant), rest
        case [("LOAD_DEREF", name), *rest] if name in code.co_freevars:
            return (Op.CLOSURE, code.co_freevars.index(name)), rest
        case [("LOAD_GLOBAL", name), *rest]:
            return (Op.GLOBAL, name), rest
        case [("UNARY_NEGATIVE", _), *rest]:
            return (Op.NEGATE, None), rest
        case [("CALL", 2), *rest]:
            return (Op.CALL, None), rest
        case [(symbol, _), *rest] if symbol in _BINARY:
            return (_BINARY[symbol], None), rest
    return None


def _steps(code: CodeType) -> list[Step]:
    steps: list[Step] = []
    body, depth = _instructions(code), 0
    match body:
        case [("LOAD_CONST", tuple(axes)), ("RETURN_VALUE", _)] | [("RETURN_CONST", tuple(axes))]:
            return [(Op.CONSTANT, axis) for axis in axes] if len(axes) <= 3 else []
    while len(steps) < MAX_STEPS and (found := _first_step(body, code)):
        step, body = found
        pops = _POPS.get(step[0], 0)
        if depth < pops:
            return []
        depth += 1 - pops
        steps.append(step)
    return steps if depth <= 3 and body == [("BUILD_TUPLE", depth), ("RETURN_VALUE", None)] else []


def translate(code: CodeType) -> tuple[bytes, tuple[object, ...], CodeType]:
    """The operations, of which there are none if the function must be called; their operands; and
    the code, whose address the extension finds them by."""
    steps = _steps(code) if (code.co_argcount, code.co_kwonlyargcount) == (1, 0) else []
    return bytes(op for op, _ in steps), tuple(operand for _, operand in steps), code


def is_arithmetic(function: object) -> bool:
    return isinstance(function, FunctionType) and bool(translate(function.__code__)[0])
