"""The parts of Triton's CompiledKernel that programs read from what a launch returns."""

from pathlib import Path
from types import SimpleNamespace
from typing import Any

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import make_backend
from triton.compiler.compiler import AsmDict, CompiledKernel

from .compiler import _triton_source
from .specialize import Source

__all__ = ["AsmDict"]


class TritonsKernel(CompiledKernel):  # type: ignore[misc]
    """A base that only gives Triton's type, for which programs test what a launch returns."""

    def __del__(self) -> None:
        """Triton's would load the code in order to unload it."""


class _Target(GPUTarget, dict[str, Any]):  # type: ignore[misc]
    """Programs for Triton read its attributes, and those for release 0.1.0 take it for a dict."""

    def __init__(self, **members: Any) -> None:
        GPUTarget.__init__(self, **members)
        self.update(members)

    def __eq__(self, other: object) -> bool:
        return vars(self) == (vars(other) if isinstance(other, GPUTarget) else other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = GPUTarget.__hash__


class Metadata(SimpleNamespace):
    """Triton's is a named tuple."""

    @property
    def _fields(self) -> tuple[str, ...]:
        return tuple(sorted(vars(self)))

    def _asdict(self) -> dict[str, Any]:
        return dict(sorted(vars(self).items()))

    def _replace(self, **changes: Any) -> "Metadata":
        return Metadata(**vars(self) | changes)


def make_metadata(members: dict[str, Any], target: Any) -> Metadata:
    return Metadata(**members | {"target": _Target(**vars(target))})


def ast_source(source: Source) -> Any:
    return _triton_source(source, Path())


def pack_metadata(metadata: Metadata) -> Any:
    return make_backend(metadata.target).pack_metadata(metadata)


def load_binary(name: str, image: object, shared_bytes: int, device: int) -> tuple[int, ...]:
    """Loads code through Triton's driver: its module, its function and its most threads."""
    loaded = triton.runtime.driver.active.utils.load_binary(name, image, shared_bytes, device)
    return loaded[0], loaded[1], loaded[4]
