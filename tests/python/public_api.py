"""Lists public names and signatures: `python public_api.py NAME... > api.txt`."""

import dataclasses
import enum
import inspect
import pkgutil
import sys


def _signature(function):
    signature = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return str(inspect.Signature(bare))


def _members(kind):
    """What the class and its bases in this package declare."""
    own = [base for base in kind.__mro__ if base.__module__.startswith("tritune")]
    return sorted({name for base in own for name in (*vars(base), *inspect.get_annotations(base))})


def _describe_class(name, kind):
    if issubclass(kind, enum.Enum):
        yield from (f"{name}.{each.name} = {each.value}" for each in kind)
        return
    # Users get some objects only from the package, so how those are made is not public.
    made_for_users = kind.__name__ in ("Autotuner", "CompiledKernel", "TritonParameter")
    is_record = dataclasses.is_dataclass(kind) or issubclass(kind, tuple)
    bases = ", ".join(b.__name__ for b in kind.__bases__ if issubclass(b, BaseException))
    yield name + ("" if made_for_users else _signature(kind)) + (bases and f": {bases}")
    fields = inspect.signature(kind).parameters if is_record else ()
    for member in _members(kind):
        if not member.startswith("_") and member not in fields:
            yield from describe(f"{name}.{member}", getattr(kind, member, None))


def describe(name, value):
    if inspect.ismodule(value):
        for member in value.__all__:
            yield from describe(f"{name}.{member}", getattr(value, member))
    elif inspect.isclass(value):
        yield from _describe_class(name, value)
    elif inspect.isfunction(value) or inspect.ismethod(value):
        yield name + _signature(value)
    else:
        yield f"{name} = {value!r}" if isinstance(value, str) else name


def listing(*names):
    return [line for name in names for line in describe(name, pkgutil.resolve_name(name))]


if __name__ == "__main__":
    print(*listing(*sys.argv[1:]), sep="\n")
