"""The names that a kernel's source uses."""

import ast
import functools
from typing import NamedTuple


class Names(NamedTuple):
    read: list[tuple[str, ...]]
    """The dotted names that it reads, and each one's beginnings."""
    bound: set[str]
    attributes: set[str]
    """Of any object."""


@functools.lru_cache(maxsize=1024)
def names_in(source: str) -> Names:
    read: set[tuple[str, ...]] = set()
    bound: set[str] = set()
    attributes: set[str] = set()
    # This is most of a start from the store, and ast.walk is slower.
    waiting: list[object] = [ast.parse(source)]
    for node in waiting:
        path: tuple[str, ...] = ()
        while type(node) is ast.Attribute:
            path, node = (node.attr, *path), node.value
            attributes.add(path[0])
        if type(node) is ast.Name:
            if type(node.ctx) is not ast.Load:
                bound.add(node.id)
            elif path:
                read.update((node.id, *path[:length]) for length in range(len(path) + 1))
            else:
                read.add((node.id,))
        elif type(node) is list:
            waiting += node
        elif type(node) is not ast.Constant and isinstance(node, ast.AST):
            if type(node) is ast.arg:
                bound.add(node.arg)
            waiting += [getattr(node, field, None) for field in node._fields]
    return Names(sorted(read), bound, attributes)
