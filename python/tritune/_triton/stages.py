"""What happens between Triton's cheap early stages and its costly late ones, LLVM and ptxas."""

import contextlib
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import triton
from triton._C import libtriton
from triton._C.libtriton import ir
from triton.runtime.errors import OutOfResources

from .._library.errors import Error, Status
from .identity import digest
from .specialize import Module, Source, file_digests

Stage = Callable[[Any, dict[str, Any]], Any]

_ALLOCATION_PASSES = {
    "cuda": ("nvidia", "add_allocate_shared_memory_nv"),
    "hip": ("amd", "add_allocate_shared_memory"),
}


class ResourceError(Error):
    """The code needs more than the device has. Its cause is Triton's exception for that."""

    def __init__(self, required: int, limit: int, name: str) -> None:
        unit = "bytes" if name == "shared memory" else "columns"
        message = f"it needs {required} {unit} of {name}; the limit is {limit}"
        super().__init__(message, Status.DOES_NOT_FIT)
        self.required, self.limit, self.name = required, limit, name
        self.__cause__ = OutOfResources(required, limit, name)


class ClaimedError(Exception):
    """Another compile runs the late stages on equal code."""

    def __init__(self, metadata: dict[str, Any]) -> None:
        super().__init__()
        self.metadata = metadata
        """The part that differs from the other compile's."""


class _AllocatedError(Exception):
    """Leaves the stage once shared memory is allocated."""


@contextlib.contextmanager
def replaced(owner: object, name: str, value: object) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


def _shared_bytes(stage: Stage, module: Any, metadata: dict[str, Any], driver: str) -> int:
    """Runs Triton's own stage as far as its allocation of shared memory. Later passes only add."""
    vendor, name = _ALLOCATION_PASSES[driver]
    passes = getattr(libtriton, vendor).passes.ttgpuir
    add_allocation = getattr(passes, name)

    def add_and_run(manager: Any, *arguments: object) -> None:
        add_allocation(manager, *arguments)
        manager.run(module, "allocate_shared_memory")
        raise _AllocatedError

    with replaced(passes, name, add_and_run), contextlib.suppress(_AllocatedError):
        stage(module, dict(metadata))
    return int(module.get_int_attr("ttg.shared"))


def _own_metadata(metadata: dict[str, Any]) -> dict[str, Any]:
    """What the late stages do not read. AMD's scheduling hints count the pipeline's stages."""
    hinted = str(metadata.get("schedule_hint") or "none").lower() != "none"
    return {name: metadata[name] for name in (("hash",) if hinted else ("hash", "num_stages"))}


def _as_data(value: object) -> object:
    """An option may be NumPy's integer, which a later stage replaces before Triton writes JSON."""
    return vars(value) if hasattr(value, "__dict__") else repr(value)


def _is_plain(source: Source | Module) -> bool:
    """Whether the late stages are Triton's own, and nobody asks to see or replace their output."""
    knobs, options = triton.knobs.compilation, source.options
    return not (
        triton.knobs.runtime.add_stages_inspection_hook
        or knobs.dump_ir
        or knobs.override
        or knobs.use_ir_loc
        or options.get("ir_override")
        or options.get("instrumentation_mode")
    )


class Midpoint:
    """Triton's stages hook. It ends a compile whose code is claimed already, or cannot fit."""

    def __init__(self, source: Source | Module, claim: Callable[[str], bool], path: Path) -> None:
        self._source, self._claim, self._path = source, claim, path

    def installed(self) -> contextlib.AbstractContextManager[None]:
        if not _is_plain(self._source):
            return contextlib.nullcontext()
        return replaced(triton.knobs.runtime, "add_stages_inspection_hook", self)

    def __call__(self, _: object = None, stages: Any = None, *__: object) -> tuple[str, str]:
        if stages:
            stage = stages["llir"]
            stages["llir"] = lambda module, metadata: self._run(stage, module, metadata)
        return "", ""  # the hook's key

    def _check_fit(self, stage: Stage, text: str, context: Any, metadata: dict[str, Any]) -> None:
        """Works on a copy, so the code that is compiled is exactly Triton's."""
        target = self._source.target
        self._path.write_text(text, "utf-8")
        try:
            copy = ir.parse_mlir_module(str(self._path), context)
            copy.context = context
            need = _shared_bytes(stage, copy, metadata, target.driver)
        except Exception:
            return  # the real stage will tell, if the code is at fault
        if need > target.shared_limit:
            raise ResourceError(need, target.shared_limit, "shared memory")

    def _run(self, stage: Stage, module: Any, metadata: dict[str, Any]) -> Any:
        target, text, own = self._source.target, str(module), _own_metadata(metadata)
        read = json.dumps({k: v for k, v in metadata.items() if k not in own}, default=_as_data)
        facts = (
            target.digest,
            str((target.shared_limit, target.has_lines)),
            *file_digests(self._source.options),
        )
        if not self._claim(digest(text, read, *facts)):
            raise ClaimedError(own)
        if target.shared_limit:
            self._check_fit(stage, text, module.context, metadata)
        return stage(module, metadata)
