"""Whether the installed Triton can take a module of JAX's lowering, which is written for XLA's copy
of Triton. A kernel for which it cannot gets tritune's lowering."""

import re

from ..._triton import VERSION

_BROADCAST = r"(%\w+) = tt\.broadcast \S+ : tensor<{}x[a-z]"
_PRODUCT = r"(%\w+) = arith\.mulf (%\w+), (%\w+) : tensor<(\d+)x(\d+)x(\d+)x([a-z]\w+)>"
_SUM = r'"tt\.reduce"\({}\) <\{{axis = (\d).*\n.*\n.*arith\.addf'


def _has_false_product(module: str) -> bool:
    """Triton takes any sum of `a[:, :, None] * b[None]` for `a @ b`, if that has at least 16 rows
    and columns. That is right only for float32 and the middle axis, if that is not short."""
    lefts = re.findall(_BROADCAST.format(r"\d+x\d+x1"), module)
    rights = re.findall(_BROADCAST.format(r"1x\d+x\d+"), module)
    for name, left, right, rows, inner, columns, kind in re.findall(_PRODUCT, module):
        if left in lefts and right in rights and min(int(rows), int(columns)) >= 16:
            right_axis = "1" if kind == "f32" and int(inner) >= 8 else None
            if any(axis != right_axis for axis in re.findall(_SUM.format(name), module)):
                return True
    return False


def suits_triton(module: str) -> bool:
    if VERSION >= (3, 9):  # which writes the hints for the caches in another way
        return not re.search(r"\b(evictionPolicy|cacheModifier) = ", module)
    return VERSION >= (3, 8) or not _has_false_product(module)
