"""Names for compiled code that hold from one process to the next.

Triton's own key hashes its whole installation, which takes half a second, and overlooks constants
that are reached through a module or are no tl.constexpr.

Stored results are found by these names, so the text for a value must never change. A description
has two parts. The outline gives a class by its name and its public constants. The details follow,
with whatever else of a class, a module or a method can reach the code; most kernels have none.
"""

import dataclasses
import enum
import functools
import hashlib
import inspect
import sys
import types
from collections.abc import Iterator
from typing import Any

import triton
import triton.language as tl
from triton.runtime.jit import JITCallable

from .names import Names, names_in

_PLAIN = (type(None), bool, int, float, complex, str, bytes, tl.dtype, enum.Enum, range)
_COMMON = {type(None), bool, int, float, str}
COMPILE_TIME = (tl.constexpr, tl.dtype, JITCallable, types.ModuleType)
_VERSIONED = {"triton", "builtins", "typing", "abc", "math", "collections"}
_FRAMEWORKS = {"torch", "numpy", "jax", "jaxlib"}
"""A kernel may name their classes, as in `x: torch.Tensor`, but the compiler runs no method of
those. The methods lead to much of the framework's state, which differs between processes."""
_ASKS_FOR_TARGET = {"target_info", "get_current_target"}
_READS_ANY_MEMBER = {"getattr", "hasattr", "vars", "dir", "format", "__dict__"}
_READS_ANY_MEMBER |= {"attrgetter", "methodcaller", "getmembers", "eval"}
_FINDS_CLASS = {"type", "isinstance", "issubclass", "str", "repr", "replace", "__class__"}
_FINDS_CLASS |= {"__name__", "__qualname__", "__module__", "__bases__", "__mro__"}
_CONSTRUCTORS = {"__new__", "__init__", "__post_init__"}
_RUN_AT_DEFINITION = {"__init_subclass__", "__annotate__", "__annotate_func__"}
_STANDARD_LIBRARY = dataclasses.__file__.rpartition("/")[0]
_ABSENT = object()


def digest(*texts: str) -> str:
    return hashlib.sha256(repr(texts).encode()).hexdigest()[:32]


def _is_versioned(module: object) -> bool:
    return str(module).partition(".")[0] in _VERSIONED


def is_programs_own(value: object) -> bool:
    """Whether a class, a function or a module is the program's own."""
    is_module = isinstance(value, types.ModuleType)
    module = str(getattr(value, "__name__" if is_module else "__module__", ""))
    package = module.partition(".")[0]
    if package not in sys.stdlib_module_names:
        return package not in ("triton", "tritune")
    # A program's module may have the name of one of Python's.
    path = getattr(sys.modules.get(module), "__file__", None)
    return not (path is None or path.startswith(_STANDARD_LIBRARY))


def _is_outlined(name: str, member: object) -> bool:
    return not name.startswith("_") and isinstance(member, (*_PLAIN, *COMPILE_TIME))


def functions_of(member: Any) -> list[Any]:
    """Those behind a method of any kind."""
    if isinstance(member, property):
        return [member.fget]
    if isinstance(member, functools.cached_property):
        return [member.func]
    if isinstance(member, staticmethod | classmethod):
        return [member.__func__]
    return [member] if isinstance(member, JITCallable | types.FunctionType) else []


def _class_members(kind: type, outlined: bool) -> Iterator[tuple[str, str, object]]:
    """The label, name and value of each member that the class's outline leaves out."""
    listed = list(map(id, getattr(kind, "hash_attrs", ())))
    for depth, owner in enumerate(kind.__mro__):
        for name, member in list(vars(owner).items()) if is_programs_own(owner) else ():
            functions = functions_of(member)
            if listed:
                left_out = id(member) not in listed and name != "hash_attrs"
            else:
                left_out = depth > 0 or not outlined or not _is_outlined(name, member)
            if functions:
                matters = any(map(is_programs_own, functions)) and name not in _RUN_AT_DEFINITION
            else:
                is_bookkeeping = name.startswith("__") or name == "_abc_impl"
                matters = not is_bookkeeping and not issubclass(kind, enum.Enum)
            if left_out and matters:
                yield f"{depth}.{name}", name, member


def _module_members(module: types.ModuleType) -> Iterator[tuple[str, str, object]]:
    for name, member in list(vars(module).items()):
        is_constant = isinstance(member, (*_PLAIN, tl.constexpr, JITCallable))
        if is_constant and not name.startswith("__"):
            yield name, name, member


def _is_generated(kind: type, member: Any) -> bool:
    """Whether Python made the member from the fields of a dataclass or a named tuple."""
    if type(member).__name__ == "_tuplegetter":
        return True
    if isinstance(member, types.MemberDescriptorType):
        return dataclasses.is_dataclass(kind) and not kind.__dictoffset__
    function = inspect.unwrap(getattr(member, "__func__", member))
    return isinstance(function, types.FunctionType) and (
        function.__code__.co_qualname.startswith("__create_fn__.")
        or function.__globals__.get("__name__", "").startswith("namedtuple_")
    )


def _has_outlined_fields(kind: type) -> bool:
    """Whether the class's outline has its constructor's parameters, in order and with defaults."""
    params, members = inspect.signature(kind).parameters, vars(kind)
    return list(params) == list(inspect.get_annotations(kind)) and all(
        each.default is each.empty or _is_outlined(name, members.get(name, _ABSENT))
        for name, each in params.items()
    )


def _shows_its_fields(value: Any, fields: dict[str, object]) -> bool:
    shown = ", ".join(f"{k}={v!r}" for k, v in fields.items())
    are_common = all(type(each) in _COMMON for each in fields.values())
    return are_common and repr(value) == f"{type(value).__qualname__}({shown})"


@dataclasses.dataclass
class _Namespace:
    """A class or a module that the outline came to."""

    value: Any
    is_outlined: bool
    is_argument: bool = False
    """It was given to the kernel."""
    is_in_code: bool = False
    """A function names it or one of its objects."""
    done: set[str] = dataclasses.field(default_factory=set)


def code_objects(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from code_objects(constant)


def cells_of(function: Any) -> dict[str, Any]:
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return {name: cell.cell_contents for name, cell in cells if cell != types.CellType()}


class _Describer:
    def __init__(self, knows_the_code: bool = False) -> None:
        self.watched: dict[tuple[int, str], tuple[dict[str, Any], str, object]] = {}
        self._knows_the_code = knows_the_code
        """Whether it meets all the code that will get the values, and so sees what is used."""
        self._seen: dict[int, tuple[int, object]] = {}
        self._namespaces: dict[int, _Namespace] = {}
        self._held_classes: set[int] = set()
        """Those that code can call, since it has more than their objects."""
        self._receivers: list[object] = []
        self._attributes: set[str] = set()
        self._names: set[str] = set()
        """What code reads, as a variable or as an attribute."""
        self._takes_modules = True
        """False for the start of a dotted name, whose end is described by itself."""
        self._depth = 0
        """Of the functions whose uses are being described."""

    def for_arguments(self) -> "_Describer":
        """One for the values that are given to the code that this one has described."""
        other = _Describer(knows_the_code=True)
        other._attributes, other._names = set(self._attributes), set(self._names)
        other._namespaces = {
            key: dataclasses.replace(space, done=set(space.done))
            for key, space in self._namespaces.items()
        }
        return other

    def in_full(self, value: Any) -> str:
        outline, details = self(value), []
        while more := self._new_details():
            details += more
        if not _ASKS_FOR_TARGET.isdisjoint(self._attributes):
            details.append("asks for its target")
        return f"{outline} with {details}" if details else outline

    def _note(self, value: Any, is_outlined: bool = False) -> None:
        is_class = isinstance(value, type)
        origin = str(value.__module__).partition(".")[0] if is_class else value.__name__
        if origin not in _FRAMEWORKS and is_programs_own(value):
            space = self._namespaces.setdefault(id(value), _Namespace(value, is_outlined))
            space.is_argument |= not self._depth
            space.is_in_code |= bool(self._depth)

    def _note_origin(self, module: str) -> None:
        if module == "triton.language.target_info":
            self._attributes.add("target_info")

    def _is_used_whole(self, space: _Namespace) -> bool:
        """Triton's compiler calls the methods of its own classes, which a subclass may replace."""
        origins = {str(each.__module__) for each in getattr(space.value, "__mro__", ())}
        return "getattr" in self._attributes or (
            space.is_argument
            and (
                not self._knows_the_code
                or not _READS_ANY_MEMBER.isdisjoint(self._names)
                or any(origin.partition(".")[0] == "triton" for origin in origins)
            )
        )

    def _is_told_apart(self, space: _Namespace) -> bool:
        """Whether code can tell an argument's class from another with the same outline."""
        kind = space.value
        if not (space.is_argument and isinstance(kind, type)) or issubclass(kind, enum.Enum):
            return False
        in_code = (each.value for each in self._namespaces.values() if each.is_in_code)
        is_compared = not issubclass(kind, tuple) or id(kind) in self._held_classes
        return (
            self._is_used_whole(space)
            or not _FINDS_CLASS.isdisjoint(self._names)
            or (is_compared and any(each.__name__ == kind.__name__ for each in in_code))
        )

    def _is_used(self, space: _Namespace, name: str, member: object) -> bool:
        kind = space.value
        if name not in self._attributes and not name.startswith("__"):
            return False
        if not isinstance(kind, type):
            return True
        # An object's outline has its fields, so how it was made matters only if code makes another.
        may_be_made = (
            id(kind) in self._held_classes
            or bool(space.done)
            or not _FINDS_CLASS.isdisjoint(self._names)
        )
        if _is_generated(kind, member):
            return may_be_made and not (space.is_outlined and _has_outlined_fields(kind))
        return may_be_made or name not in _CONSTRUCTORS or issubclass(kind, enum.Enum | tuple)

    def _new_details(self) -> list[str]:
        """A detail may lead to more code, which may use more members."""
        receivers, self._receivers = self._receivers, []
        details = [f"bound to {self(each)}" for each in receivers]
        for index, space in enumerate(list(self._namespaces.values())):
            value, is_class = space.value, isinstance(space.value, type)
            if "" not in space.done and self._is_told_apart(space):
                space.done.add("")
                names = [f"{each.__module__}.{each.__qualname__}" for each in value.__mro__]
                details.append(f"{index} is {names}")
            members = (
                _class_members(value, space.is_outlined) if is_class else _module_members(value)
            )
            is_whole = self._is_used_whole(space)
            for label, name, member in members:
                if label not in space.done and (is_whole or self._is_used(space, name, member)):
                    space.done.add(label)
                    if is_class:
                        member = type(member).__name__, functions_of(member) or member
                    self._depth += not space.is_argument
                    details.append(f"{index}.{label}={self(member)}")
                    self._depth -= not space.is_argument
        return details

    def __call__(self, value: Any) -> str:
        if type(value) in _COMMON:
            return repr(value)
        if type(value) is tuple:
            return f"({', '.join(map(self, value))})"
        if isinstance(value, _PLAIN):
            if isinstance(value, enum.Enum):
                self._note(type(value))
            return repr(value)
        if isinstance(value, tl.constexpr):
            return f"constexpr({self(value.value)})"
        if isinstance(value, types.ModuleType):
            if self._takes_modules:
                self._note(value)
            self._note_origin(value.__name__)
            return value.__name__
        if isinstance(value, tuple):
            if hasattr(value, "_fields"):
                self._note(type(value))
            return f"{getattr(value, '_fields', '')}({', '.join(map(self, value))})"
        if isinstance(value, type):
            self._held_classes.add(id(value))
        return self._once(value)

    def _once(self, value: Any) -> str:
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
        if isinstance(value, type):
            return self._definition(value)
        if isinstance(value, JITCallable | types.FunctionType):
            if hasattr(value, "__self__"):
                self._receivers.append(value.__self__)
            return self._definition(getattr(value, "__func__", value))
        if isinstance(value, functools.partial):
            return f"partial{self((value.func, value.args, value.keywords))}"
        if hasattr(value, "data_ptr"):
            return f"tensor({value.dtype}, {list(getattr(value, 'shape', ()))})"
        if getattr(value, "__dict__", None) and not inspect.isroutine(value):
            return self._once(type(value)) + self(vars(value))
        if isinstance(value, types.MethodType):
            self._receivers.append((value.__func__, value.__self__))
        elif dataclasses.is_dataclass(value):
            self._note(type(value))
            fields = {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
            if not _shows_its_fields(value, fields):
                self._receivers.append(list(fields.values()))
        return repr(value)

    def _definition(self, value: Any) -> str:
        if _is_versioned(value.__module__) and "<locals>" not in value.__qualname__:
            self._note_origin(value.__module__)
            return f"{value.__module__}.{value.__qualname__}"
        if isinstance(value, type):
            self._note(value, is_outlined=True)
            members = getattr(value, "hash_attrs", None) or {
                name: member for name, member in vars(value).items() if _is_outlined(name, member)
            }
            return f"class {value.__name__}{self(members)}{self(inspect.get_annotations(value))}"
        if isinstance(value, JITCallable):
            options = getattr(value, "noinline", None), getattr(value, "_repr", None)
            return str(value.src) + self(options) + self._uses(value.fn, names_in(value.src))
        codes = code_objects(value.__code__)
        names = sorted({name for code in codes for name in code.co_names + code.co_freevars})
        used = Names([(name,) for name in names], set(), set(names))
        return describe_body(value) + self._uses(value, used)

    def _uses(self, function: Any, names: Names) -> str:
        cells, uses = cells_of(function), []
        self._attributes |= names.attributes
        # A tensor's `type` is not Python's function.
        self._names.update(names.attributes - {"type"}, (path[0] for path in names.read))
        if ("getattr",) in names.read:
            self._attributes.add("getattr")
        self._depth += 1
        starts, takes_modules = {path[:-1] for path in names.read}, self._takes_modules
        for path in names.read:
            self._takes_modules = path not in starts or ("getattr",) in names.read
            value = self._resolve(cells, function.__globals__, path, path[0] in names.bound)
            if value is not _ABSENT:
                uses.append(f"{'.'.join(path)}={self(value)}")
        self._takes_modules = takes_modules
        defaults = self((function.__defaults__, function.__kwdefaults__))
        self._depth -= 1
        return f"{uses}{defaults}"

    def _resolve(
        self, cells: dict[str, Any], scope: dict[str, Any], path: tuple[str, ...], is_local: bool
    ) -> Any:
        scope, name = cells if path[0] in cells else scope, path[0]
        value = scope.get(name, _ABSENT)
        # Triton looks a local up among the globals until it is assigned.
        if value is _ABSENT or (is_local and not isinstance(value, COMPILE_TIME)):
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
    return _Describer().in_full(value)


def outline(value: object) -> str:
    """For a value of whose classes the compiler sees no more than the fields."""
    return _Describer()(value)


def describe_body(function: Any) -> str:
    """A Python callable's own code, without the values that it refers to."""
    if not hasattr(function, "__code__"):
        return type(function).__qualname__
    bodies = [
        (code.co_code, code.co_names, [c for c in code.co_consts if not inspect.iscode(c)])
        for code in code_objects(function.__code__)
    ]
    return digest(describe(bodies))


class Code:
    """A function with all that it uses, as they are now."""

    def __init__(self, function: Any) -> None:
        self._describer = describer = _Describer(knows_the_code=True)
        self.function = function
        self.digest = digest(describer.in_full(function))
        # Triton reads these at each launch. Until they are set, they are members of the class.
        runtime = vars(triton.knobs.runtime)
        for name in ("debug", "add_stages_inspection_hook"):
            value = runtime.setdefault(name, getattr(triton.knobs.runtime, name))
            describer.watched[id(runtime), name] = runtime, name, value
        self.watched: tuple[Any, ...] = tuple(
            part for entry in describer.watched.values() for part in entry
        )
        """A dict, a name and its value, for each global in turn."""

    def describe(self, arguments: object) -> str:
        """Like `describe`, without what this code cannot use of the arguments' classes."""
        return self._describer.for_arguments().in_full(arguments)

    def is_current(self) -> bool:
        """Whether those globals still name the same objects."""
        each = iter(self.watched)
        return all(
            scope.get(name) is value for scope, name, value in zip(each, each, each, strict=True)
        )
