"""A matmul's formula, from the names of a kernel's parameters to the numbers of its buffers."""

import re
from collections.abc import Sequence

from .. import _native
from .errors import InvalidError

_OPERAND = re.compile(r"(?<![.\w])\w+")


class Formula:
    """Such as "c = a @ b.T, tf32". The library alone knows the grammar."""

    def __init__(self, text: str) -> None:
        if not isinstance(text, str):
            raise TypeError(f"matmul is a formula such as 'c = a @ b', not {text!r}")
        self.text = text
        self._product, comma, options = text.partition(",")
        self._options = comma + options
        self.names: list[str] = _OPERAND.findall(self._product)
        """The result, then the factors."""
        self.accumulates = "+=" in self._product
        try:
            call = _native.call_create("cuda", "", None, b"")
            _native.call_add_matmul(call, self.numbered(self.names))
        except InvalidError:
            raise InvalidError(
                f"matmul={text!r} is not like 'c = a @ b' or 'c += a @ b.T, tf32', with a result "
                "that is no factor"
            ) from None

    def numbered(self, buffers: Sequence[str]) -> str:
        """The formula for a call whose buffers have these names."""
        for name in self.names:
            if name not in buffers:
                raise InvalidError(
                    f"matmul={self.text!r} names {name!r}, which is none of {', '.join(buffers)}"
                )
        return _OPERAND.sub(lambda m: str(buffers.index(m[0])), self._product) + self._options
