"""What release 0.1.0 called a call's problem and configs in the store.

That release made other code from the same kernel: it specialized fewer integers, launched each
member of a batch by itself, and let Triton fuse and flush in Pallas kernels. The program carries
the former names, so that the library finds that release's result where it may not tune.
"""

import json
import math
import struct
from collections.abc import Iterator, Sequence
from typing import Any

from .. import _triton
from .._library.call import Call
from . import _made_up
from ._arguments import Arguments, Place, Signature, scalar_type
from ._primitive import Site
from ._serialize import Config

_FLOAT_FORMATS = {"f32": ">f", "f64": ">d"}


class FormerArguments(Arguments):
    """Only a 1 outside a tuple is specialized, whatever its parameter says."""

    def _scalar(self, value: int | float, name: str, place: Place, param: Any) -> str:
        if value != 1 or len(place) > 1:
            return self._slot(name, place, scalar_type(value, name), value)
        self.signature.constants[place] = value
        return "constexpr"


def _describe_buffer(kind: Any) -> str:
    buffer = _made_up.describe(kind, 0, is_result=False)
    return f"{buffer.type}[{','.join(map(str, buffer.shape or [math.prod(kind.shape)]))}]"


def _describe_scalar(kind: str, value: Any) -> str:
    if kind in _FLOAT_FORMATS:
        return f"{kind} {int.from_bytes(struct.pack(_FLOAT_FORMATS[kind], value)):#x}"
    return f"{kind} {int(value)}"


def _scalars(signature: Signature, opaque: bytes) -> Iterator[tuple[str, Any]]:
    """Those that a descriptor adds depend on the compiled code, and are what they were."""
    for slot in signature.slots:
        if slot.rank:
            first = Call.load(opaque).candidates[0]
            for param, value in zip(first.kernel.params, first.args, strict=True):
                if (param.name or "").startswith(f"{slot.name}."):
                    yield param.type, value
        elif not slot.type.startswith("*"):
            yield _triton.TYPES[slot.type], signature.leaves[slot.leaf]


def describe_scalars(former: Signature, now: Signature, opaque: bytes) -> str | None:
    """That part of the key, or None if it has not changed."""
    if [(s.place, s.type) for s in former.slots] == [(s.place, s.type) for s in now.slots]:
        return None
    return ", ".join(_describe_scalar(*each) for each in _scalars(former, opaque))


def may_have_record(site: Site, count: int) -> bool:
    """One config alone needs none, and that release had no references."""
    return (count > 1 or "matmul" in site.attributes) and not site.reference


def attributes(site: Site, configs: Sequence[Config], scalars: str | None = None) -> dict[str, str]:
    """For the custom call. The configs are as that release made them."""
    names: dict[str, object] = {"identities": [config.identity for config in configs]}
    if site.batch:
        names["buffers"] = [_describe_buffer(each.member) for each in site.batch.arrays]
    if scalars is not None:
        names["scalars"] = scalars
    return {"former": json.dumps(names)}
