"""Copies of a launch's arguments, so that every run starts from the same bytes."""

import copy
from collections.abc import Sequence
from typing import Any

import torch

from .case import Named

_MARGIN = 256 << 10
# Near 1 as a 16-bit float. Each tensor's is another, so that a copy from margin to margin shows.
_FIRST_FILL = 0x3C


def tensors(arguments: Named) -> Named:
    return {name: value for name, value in arguments.items() if torch.is_tensor(value)}


def snapshot(arguments: Named) -> Named:
    """Keeps the views' strides, and which of them share a storage."""
    detached = {name: tensor.detach() for name, tensor in tensors(arguments).items()}
    return arguments | copy.deepcopy(detached)


def zero_floats(arguments: Named) -> None:
    for tensor in tensors(arguments).values():
        if tensor.is_floating_point():
            tensor.zero_()


def _bytes(tensor: Any) -> Any:
    return tensor.view(-1).view(torch.uint8)


class Padded:
    """Copies of contiguous tensors, each between margins that take a stray write."""

    def __init__(self, originals: Named) -> None:
        self._originals = tensors(originals)
        self._blocks: list[Any] = []
        self.arguments = dict(originals)
        for fill, (name, tensor) in enumerate(self._originals.items(), _FIRST_FILL):
            size = (tensor.nbytes + 2 * _MARGIN,)
            block = torch.full(size, fill, dtype=torch.uint8, device=tensor.device)
            middle = block[_MARGIN:-_MARGIN].copy_(_bytes(tensor))
            # Through DLPack its storage ends where it does, as an ordinary tensor's would.
            alone = torch.from_dlpack(torch.utils.dlpack.to_dlpack(middle))
            self._blocks.append(block)
            self.arguments[name] = alone.view(tensor.dtype).view(tensor.shape)

    def changed_only(self, outputs: Sequence[str]) -> bool:
        touched = [
            (margin != fill).any()
            for fill, block in enumerate(self._blocks, _FIRST_FILL)
            for margin in (block[:_MARGIN], block[-_MARGIN:])
        ]
        return not any(touched) and all(
            torch.equal(_bytes(self.arguments[name]), _bytes(tensor))
            for name, tensor in self._originals.items()
            if name not in outputs
        )
