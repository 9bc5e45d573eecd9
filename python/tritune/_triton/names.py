"""The names that a kernel's source uses.

Building and walking a syntax tree would be half of a start from the store. Python's symbol table
tells which names are read and bound at a fraction of that, and the text tells their attributes.
"""

import ast
import functools
import re
import symtable
import sys
from typing import NamedTuple

_NOT_CODE = re.compile(
    r"#.*"
    r'|"""(?s:\\.|[^\\])*?"""'
    r"|'''(?s:\\.|[^\\])*?'''"
    r'|"(?s:\\.|[^"\\])*"'
    r"|'(?s:\\.|[^'\\])*'"
)
_NONLOCAL = re.compile(r"\bnonlocal\b")
_FIELD = re.compile(r"\{[^{}]*\}")
_BRACKETED = re.compile(r"\((?<![\w)\]]\()([^\W\d][\w.]*+)\)\.")
# A number such as `1.` and an ellipsis match with no name, so that their dots join nothing.
_DOTTED = re.compile(r"\b\d\w*+\.|\.\.\.|(\b\w++|[)\]])((?:[\s\\]*+\.[\s\\]*+[^\W\d]\w*+)+)")


class Names(NamedTuple):
    read: list[tuple[str, ...]]
    """The dotted names that it reads, and each one's beginnings."""
    bound: set[str]
    attributes: set[str]
    """Of any object."""


def _code_in(match: re.Match[str]) -> str:
    """What stands for a comment or a string. The fields of an f-string are code."""
    if match[0][0] == "#":
        return ""
    is_formatted = match.string[: match.start()][-2:].lower().endswith(("f", "fr"))
    return f"({','.join(_FIELD.findall(match[0]))})" if is_formatted else "()"


def _read_by_annotated_locals(source: str) -> set[tuple[str, ...]]:
    """Triton evaluates their annotations. Python does not, and from 3.14 on lists no such names."""
    statements = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.AnnAssign))
    nodes = (node for each in statements for node in ast.walk(each.annotation))
    return {(node.id,) for node in nodes if isinstance(node, ast.Name)}


@functools.lru_cache(maxsize=1024)
def names_in(source: str) -> Names:
    read = _read_by_annotated_locals(source) if sys.version_info >= (3, 14) else set()
    bound: set[str] = set()
    attributes: set[str] = set()
    # The source lacks the enclosing function, where a nonlocal would be bound.
    tables = [symtable.symtable(_NONLOCAL.sub("global", source), "<kernel>", "exec")]
    for table in tables:
        tables += table.get_children()
        for symbol in table.get_symbols():
            if symbol.get_name().startswith("."):  # Python's own, which differ between versions
                continue
            if symbol.is_referenced():
                read.add((symbol.get_name(),))
            if symbol.is_parameter() or (symbol.is_assigned() and not symbol.is_namespace()):
                bound.add(symbol.get_name())
    code = _BRACKETED.sub(r" \1.", _NOT_CODE.sub(_code_in, source))
    for first, rest in set(_DOTTED.findall(code)):
        path = (first, *(part.strip("\\ \t\r\n") for part in rest.split(".")[1:]))
        attributes.update(path[1:])
        if path[:1] in read:
            read.update(path[:length] for length in range(2, len(path) + 1))
    return Names(sorted(read), bound, attributes)
