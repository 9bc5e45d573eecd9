"""A *site* is one launch in a traced function. Its *inputs* are the tensors and symbolic numbers
that the graph computes for it. All else is constant, and a generated function joins the two.

Dynamo, the tracer of torch.compile, holds each value in a *variable*.
"""

import dis
import functools
import itertools
from collections.abc import Callable, Sequence
from types import CellType, CodeType, FunctionType, SimpleNamespace
from typing import Any

import torch
from torch._dynamo import variables
from triton.tools.tensor_descriptor import TensorDescriptor

from .. import _triton
from .._launching.launcher import Args, Kwargs
from .._library.errors import UnsupportedError

Path = tuple[str, ...]
_MADE_FROM = "tritune_made_from"


def note_descriptor(variable: Any, args: Sequence[Any], kwargs: Kwargs) -> None:
    """Keeps the arguments of `from_tensor`, since Dynamo's variable forgets the padding."""
    setattr(variable, _MADE_FROM, (tuple(args), dict(kwargs)))


def _attribute_paths(code: CodeType, name: str) -> set[Path]:
    """The chains of attributes that the code reads from a closure variable. An empty one is a use
    of the value itself."""
    found: set[Path] = set()
    steps = list(dis.get_instructions(code))
    for at, step in enumerate(steps):
        if step.opcode in dis.hasfree + dis.haslocal and step.argval == name:
            chain = itertools.takewhile(
                lambda each: each.opname in ("LOAD_ATTR", "LOAD_METHOD"), steps[at + 1 :]
            )
            found.add(tuple(each.argval for each in chain))
    return found


def _with_keywords(constant: object, keywords: dict[str, str]) -> object:
    """Code holds a call's keywords among its constants, each alone or all in a tuple."""
    if isinstance(constant, tuple):
        return tuple(_with_keywords(each, keywords) for each in constant)
    return keywords[constant] if isinstance(constant, str) and constant in keywords else constant


def _collect(*args: Any, **kwargs: Any) -> tuple[Args, Kwargs]:
    return args, kwargs


def _count_defaults(function: Any) -> int:
    if isinstance(function, variables.UserFunctionVariable):
        return len(function.fn.__defaults__ or ())
    return len(function.defaults.items) if function.defaults else 0


def _assigns_outside(code: CodeType) -> bool:
    return any(
        step.opname in ("STORE_GLOBAL", "STORE_ATTR", "STORE_SUBSCR")
        or (step.opname == "STORE_DEREF" and step.argval in code.co_freevars)
        for each in _triton.code_objects(code)
        for step in dis.get_instructions(each)
    )


class Site:
    """The generated text holds only names of its own: `a0` is an input, `c0` a constant, and `k0`
    a keyword. It runs at every launch, so it calls no Python function that it can do without."""

    def __init__(self, tx: Any, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        """`tx` is Dynamo's state, and the arguments are its variables."""
        self._tx = tx
        self.inputs: list[Any] = []
        """As the graph's proxies."""
        self._input_names: dict[object, str] = {}
        self._constants: list[object] = []
        self._identities: list[object] = []
        fixed = {param.name for param in function.params if param.is_constexpr}

        def argument(name: str, variable: Any) -> str:
            variable = variable.realize()
            is_fixed = name in fixed or name not in function.arg_names
            if is_fixed and isinstance(variable, variables.SymNodeVariable):
                return self._constant(variable.evaluate_expr())  # it may decide what is written
            if isinstance(variable, variables.functions.TMADescriptorStableVariable):
                return self._descriptor(variable, f"argument {name!r}")
            return self._value(variable, f"argument {name!r}")

        if len(args) > len(function.arg_names):
            raise UnsupportedError("it has more arguments than named parameters")
        self._keywords = {f"k{index}": name for index, name in enumerate(kwargs)}
        self._arguments = [
            *map(argument, function.arg_names, args),
            *(f"{own}={argument(name, kwargs[name])}" for own, name in self._keywords.items()),
        ]

    def _constant(self, value: object) -> str:
        """Equal identities mean that one operator serves two sites."""
        is_plain = value is None or type(value) in (bool, int, float, str)
        self._constants.append(value)
        self._identities.append(repr(value) if is_plain else id(value))
        return f"c{len(self._constants) - 1}"

    def _input(self, proxy: Any) -> str:
        """Equal numbers share one, since an operator has at most 64 parameters."""
        value = proxy.node.meta["example_value"]
        key = (type(value), value.node.expr) if isinstance(value, torch.SymInt) else proxy.node
        if key not in self._input_names:
            self._input_names[key] = f"a{len(self.inputs)}"
            self.inputs.append(proxy)
        return self._input_names[key]

    def _value(self, variable: Any, what: str, paths: set[Path] | None = None) -> str:
        """An expression for the value. `paths` are all that is read of it, if that is known."""
        variable = variable.realize()
        if isinstance(getattr(variable, "sym_num", None), torch.SymBool):
            return self._constant(variable.evaluate_expr())  # Inductor cannot pass one
        if isinstance(variable, variables.TensorVariable | variables.SymNodeVariable):
            return self._input(variable.as_proxy())
        if isinstance(variable, variables.TupleVariable | variables.ListVariable):
            kind = variable.python_type()
            items = "".join(f"{self._value(each, what)}, " for each in variable.items)
            if kind is tuple:
                return f"({items})"
            return f"{self._constant(getattr(kind, '_make', kind))}(({items}))"
        if isinstance(variable, variables.ConstDictVariable) and variable.python_type() is dict:
            variable.install_dict_keys_match_guard()
            pairs = ((key.vt, each) for key, each in variable.items.items())
            members = (f"{self._value(k, what)}: {self._value(v, what)}" for k, v in pairs)
            return f"{{{', '.join(members)}}}"
        if isinstance(variable, variables.FunctoolsPartialVariable):
            args = variable.func, *variable.args
            return self._call(functools.partial, args, variable.keywords, what)
        if isinstance(
            variable, variables.NestedUserFunctionVariable | variables.UserFunctionVariable
        ):
            return self._function(variable, what)
        if isinstance(variable, variables.functions.TritonKernelVariable):
            return self._constant(variable.kernel)
        is_object = isinstance(variable, variables.UserDefinedObjectVariable)
        if is_object and _triton.is_constant(variable.value):
            return self._constant(variable.guard_as_python_constant())
        if is_object and paths and () not in paths:
            return self._attributes(variable, what, paths)
        if variable.is_python_constant():
            return self._constant(variable.as_python_constant())
        raise UnsupportedError(f"{what} holds a {variable.python_type_name()}")

    def _descriptor(self, variable: Any, what: str) -> str:
        """The descriptor is made again at each launch, with the arguments that were traced."""
        args, kwargs = getattr(variable, _MADE_FROM)
        return self._call(TensorDescriptor.from_tensor, args, kwargs, what)

    def _call(self, function: object, args: Sequence[Any], kwargs: Kwargs, what: str) -> str:
        parts = [self._value(each, what) for each in args]
        parts += (f"**{{{self._constant(k)}: {self._value(v, what)}}}" for k, v in kwargs.items())
        return f"{self._constant(function)}({', '.join(parts)})"

    def _attributes(self, variable: Any, what: str, paths: set[Path]) -> str:
        """In place of an object, such as a module, stands one with the attributes that are read."""
        members = []
        for name in sorted({path[0] for path in paths}):
            rest = {path[1:] for path in paths if path[0] == name}
            value = self._value(variable.var_getattr(self._tx, name), what, rest)
            members.append(f"{self._constant(name)}: {value}")
        return f"{self._constant(SimpleNamespace)}(**{{{', '.join(members)}}})"

    def _function(self, variable: Any, what: str) -> str:
        """The function is made again at each launch, around that launch's values. So it can be
        called for any config, also for one that a search or a pruning function comes up with."""
        if isinstance(variable, variables.UserMethodVariable):
            raise UnsupportedError(f"{what} holds a method")
        code, scope, effects = (
            variable.get_code(),
            variable.get_globals(),
            self._tx.output.side_effects,
        )
        names = {name for each in _triton.code_objects(code) for name in each.co_names}
        if changed := names & self._tx.symbolic_globals.keys():
            raise UnsupportedError(f"{what} reads {min(changed)}, which the graph's function sets")
        if _assigns_outside(code):
            raise UnsupportedError(f"{what} assigns to more than its own variables")
        if code.co_kwonlyargcount:
            raise UnsupportedError(f"{what} holds a function that does not take plain arguments")
        required = code.co_argcount - _count_defaults(variable)
        bound = variable.bind_args(
            self._tx, [variables.ConstantVariable.create(None)] * required, {}
        )
        defaults = "".join(
            f"{self._value(bound[name], what)}, "
            for name in code.co_varnames[required : code.co_argcount]
        )
        closure = (
            self._value(effects.load_cell(bound[name]), what, _attribute_paths(code, name))
            for name in code.co_freevars
        )
        parts = [
            self._constant(code),
            self._constant(scope),
            "None",
            f"({defaults})" if defaults else "None",
            f"({''.join(f'{self._constant(CellType)}({each}), ' for each in closure)})",
        ]
        return f"{self._constant(FunctionType)}({', '.join(parts)})"

    def _generate(self, statement: str) -> Callable[..., Any]:
        scope: dict[str, Any] = {f"c{index}": value for index, value in enumerate(self._constants)}
        params = ", ".join(f"a{index}" for index in range(len(self.inputs)))
        exec(f"def site({params}): {statement}", scope)
        made: FunctionType = scope["site"]
        constants = tuple(_with_keywords(each, self._keywords) for each in made.__code__.co_consts)
        made.__code__ = made.__code__.replace(co_consts=constants)
        return made

    @property
    def traced_values(self) -> list[Any]:
        """Each input as a tensor with no memory, or as a symbolic number."""
        return [proxy.node.meta["example_value"] for proxy in self.inputs]

    def add_grid(self, grid: Any) -> None:
        """Makes it the keyword `grid`. It may add inputs."""
        self._arguments.append(f"grid={self._value(grid, 'the grid')}")

    def arguments(self, inputs: Sequence[Any]) -> tuple[Args, Kwargs]:
        """The launch's positional arguments and keywords."""
        statement = f"return {self._constant(_collect)}({', '.join(self._arguments)})"
        args, kwargs = self._generate(statement)(*inputs)
        return args, kwargs

    def launcher(self, kernel: Any) -> tuple[Callable[..., None], object]:
        """A function of the inputs that launches, and a key that is equal where that is."""
        statement = f"{self._constant(kernel)}.run({', '.join(self._arguments)}, warmup=False)"
        return self._generate(statement), (statement, *self._keywords.values(), *self._identities)
