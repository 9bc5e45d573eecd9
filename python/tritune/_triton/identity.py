"""Names for compiled code that hold from one process to the next.

Triton's own key hashes its whole installation, which takes half a second, and overlooks constants
that are reached through a module or are no tl.constexpr.
"""

import ast
import enum
import functools
import hashlib
import inspect
import types
from collections.abc import Iterator
from typing import Any

import triton.language as tl
from triton.runtime.jit import JITCallable

_PLAIN = (type(None), bool, int, float, complex, str, bytes, tl.dtype, enum.Enum, range)
_COMPILE_TIME = (tl.constexpr, tl.dtype, JITCallable, types.ModuleType)
_VERSIONED = {"triton", "builtins", "typing", "abc", "math", "collections"}
_ABSENT = object()


def digest(*texts: str) -> str:
    return hashlib.sha256(repr(texts).encode()).hexdigest()[:32]


def _is_versioned(module: object) -> bool:
    return str(module).partition(".")[0] in _VERSIONED


@functools.lru_cache(maxsize=1024)
def _names_in(source: str) -> tuple[list[tuple[str, ...]], set[str]]:
    """The dotted names that the source reads, and the names that it binds."""
    read, bound = set(), set()
    for node in ast.walk(ast.parse(source)):
        path: list[str] = []
        while isinstance(node, ast.Attribute):
            path.insert(0, node.attr)
            node = node.value
        if isinstance(node, ast.arg):
            bound.add(node.arg)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            read.add((node.id, *path))
        elif isinstance(node, ast.Name):
            bound.add(node.id)
    return sorted(read), bound


def _code_objects(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _code_objects(constant)


def _cells(function: Any) -> dict[str, Any]:
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return {name: cell.cell_contents for name, cell in cells if cell != types.CellType()}


class _Describer:
    def __init__(self) -> None:
        self.watched: dict[tuple[int, str], tuple[dict[str, Any], str, object]] = {}
        self._seen: dict[int, tuple[int, object]] = {}

    def __call__(self, value: Any) -> str:
        if isinstance(value, _PLAIN):
            return repr(value)
        if isinstance(value, tl.constexpr):
            return f"constexpr({self(value.value)})"
        if isinstance(value, types.ModuleType):
            return value.__name__
        if isinstance(value, tuple):
            return f"{getattr(value, '_fields', '')}({', '.join(map(self, value))})"
        if id(value) in self._seen:
            return f"#{self._seen[id(value)][0]}"
        self._seen[id(value)] = len(self._seen), value
        return self._container(value)

    def _container(self, value: Any) -> str:
        if isinstance(value, list):
            return f"[{', '.join(map(self, value))}]"
        if isinstance(value, set | frozenset):
            return f"{{{', '.join(sorted(map(self, value)))}}}"
        if isinstance(value, dict):
            return f"{{{', '.join(f'{self(k)}: {self(v)}' for k, v in value.items())}}}"
        if isinstance(value, JITCallable | types.FunctionType | type):
            return self._definition(getattr(value, "__func__", value))
        if isinstance(value, functools.partial):
            return f"partial{self((value.func, value.args, value.keywords))}"
        if hasattr(value, "data_ptr"):
            return f"tensor({value.dtype}, {list(getattr(value, 'shape', ()))})"
        if getattr(value, "__dict__", None) and not inspect.isroutine(value):
            return self(type(value)) + self(vars(value))
        return repr(value)

    def _definition(self, value: Any) -> str:
        if _is_versioned(value.__module__) and "<locals>" not in value.__qualname__:
            return f"{value.__module__}.{value.__qualname__}"
        if isinstance(value, type):
            members = getattr(value, "hash_attrs", None) or {
                name: member
                for name, member in vars(value).items()
                if not name.startswith("_") and isinstance(member, (*_PLAIN, *_COMPILE_TIME))
            }
            return f"class {value.__name__}{self(members)}{self(inspect.get_annotations(value))}"
        if isinstance(value, JITCallable):
            options = getattr(value, "noinline", None), getattr(value, "_repr", None)
            return str(value.src) + self(options) + self._uses(value.fn, *_names_in(value.src))
        codes = _code_objects(value.__code__)
        names = sorted({name for code in codes for name in code.co_names + code.co_freevars})
        return describe_body(value) + self._uses(value, [(name,) for name in names], set())

    def _uses(self, function: Any, paths: list[tuple[str, ...]], bound: set[str]) -> str:
        cells, uses = _cells(function), []
        for path in paths:
            value = self._resolve(cells, function.__globals__, path, path[0] in bound)
            if value is not _ABSENT:
                uses.append(f"{'.'.join(path)}={self(value)}")
        return f"{uses}{self((function.__defaults__, function.__kwdefaults__))}"

    def _resolve(
        self, cells: dict[str, Any], scope: dict[str, Any], path: tuple[str, ...], is_local: bool
    ) -> Any:
        scope, name = cells if path[0] in cells else scope, path[0]
        value = scope.get(name, _ABSENT)
        # Triton looks a local up among the globals until it is assigned.
        if value is _ABSENT or (is_local and not isinstance(value, _COMPILE_TIME)):
            return _ABSENT
        for attribute in path[1:]:
            if not isinstance(value, types.ModuleType):
                break
            if _is_versioned(value.__name__):
                return value
            scope, name = vars(value), attribute
            value = getattr(value, attribute, None)
        if scope is not cells and name in scope and not isinstance(value, types.ModuleType):
            self.watched[id(scope), name] = scope, name, value
        return value


def describe(value: object) -> str:
    """Text that is equal for values that compile alike, with the code that they lead to."""
    return _Describer()(value)


def describe_body(function: Any) -> str:
    """A Python callable's own code, without the values that it refers to."""
    if not hasattr(function, "__code__"):
        return type(function).__qualname__
    bodies = [
        (code.co_code, code.co_names, [c for c in code.co_consts if not inspect.iscode(c)])
        for code in _code_objects(function.__code__)
    ]
    return digest(describe(bodies))


class Code:
    """A function with all that it uses, as they are now."""

    def __init__(self, function: Any) -> None:
        describer = _Describer()
        self.function = function
        self.digest = digest(describer(function))
        self.watched = tuple(part for entry in describer.watched.values() for part in entry)
        """A dict, a name and its value, for each global in turn."""
