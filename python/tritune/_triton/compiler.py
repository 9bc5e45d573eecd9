"""Triton's compiler, as a child process runs it."""

import importlib
import json
import struct
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import triton
from triton._C.libtriton import ir
from triton.compiler import ASTSource, make_backend

from .._library.errors import Error, Status
from .access import find_accesses
from .specialize import Module, Slot, Source
from .target import Target

_TEXTS = ("ttir", "ttgir", "ptx", "amdgcn")
_ELF_HEADER = struct.Struct("<32xQQ6xHHHH2x")
_TENSOR_MEMORY_COLUMNS = {107: 576}


class Binary(NamedTuple):
    image: bytes
    metadata: dict[str, Any]
    texts: dict[str, str]
    accesses: list[str]
    """For each parameter of the Triton IR; empty where they are not known."""


def must_compile() -> bool:
    """Whether one of Triton's debugging knobs asks for the compiler to run."""
    knobs = triton.knobs.compilation
    return bool(knobs.always_compile or knobs.dump_ir or knobs.override)


def prepare_compiler(target: Target) -> None:
    """Does once, before the forks, what each child would otherwise do."""
    importlib.import_module("triton.compiler.code_generator")
    if target.driver == "cuda":
        nvidia = importlib.import_module("triton.backends.nvidia.compiler")
        try:
            nvidia.get_ptxas_version(target.capability)
        except RuntimeError:
            triton.knobs.NvidiaTool.from_path.cache_clear()  # it would stay missing for good
            raise


def _parse(text: str, target: Target, path: Path) -> Any:
    context = ir.context()
    ir.load_dialects(context)
    make_backend(target.triton).load_dialects(context)
    path.write_text(text, "utf-8")
    module = ir.parse_mlir_module(str(path), context)
    module.context = context
    return module


def _attributes(slot: Slot) -> list[list[object]]:
    return [["tt.divisibility", 16]] * slot.aligned + [["tt.pointer_range", 32]] * slot.small


def _triton_source(source: Source | Module, path: Path) -> Any:
    """What triton.compile takes. It skips the first stage's passes on a file, so they run here."""
    target = source.target
    if isinstance(source, Module):
        backend, module = make_backend(target.triton), _parse(source.text, target, path)
        more = [target.capability] if target.driver == "cuda" else []
        backend.make_ttir(module, {}, backend.parse_options(source.options), *more)
        path.write_text(str(module), "utf-8")
        return str(path)
    function, kind = source.code.function, ASTSource
    if function.is_gluon():
        kind = importlib.import_module("triton.experimental.gluon._runtime").GluonASTSource
    attributes = {slot.place: each for slot in source.slots if (each := _attributes(slot))}
    return kind(function, source.signature, source.constants, attributes)


def _is_whole(image: bytes) -> bool:
    """Whether an ELF file has the tables that end it. On a full disk, ptxas reports success."""
    if len(image) < _ELF_HEADER.size:
        return False
    segments_at, sections_at, segment, segments, section, sections = _ELF_HEADER.unpack_from(image)
    return bool(
        len(image) >= max(segments_at + segment * segments, sections_at + section * sections)
    )


class _Driver:
    """Answers `tl.target_info`. The real driver cannot be used after a fork, and may be missing."""

    def __init__(self, target: Target) -> None:
        self._target = target.triton

    def get_current_target(self) -> Any:
        return self._target


def compile_here(source: Source | Module) -> Binary:
    """Changes Triton's global state, so it is for a child process only."""
    target, knobs = source.target, triton.knobs
    triton.runtime.driver.set_active(_Driver(target))
    # The store replaces Triton's cache, so that needs no hash of the installation.
    triton.runtime.cache.triton_key = lambda: triton.__version__
    with tempfile.TemporaryDirectory() as directory:
        knobs.cache.dir, knobs.cache.manager_class = directory, None
        knobs.compilation.store_binary_only, knobs.compilation.listener = False, None
        path = Path(directory, "kernel.ttir")
        compiled = triton.compile(
            _triton_source(source, path), target=target.triton, options=dict(source.options)
        )
        texts = {stage: compiled.asm[stage] for stage in _TEXTS if stage in compiled.asm}
        replaced = source.options.get("ir_override") or knobs.compilation.override
        known = "ttir" in texts and not replaced
        accesses = find_accesses(_parse(texts["ttir"], target, path)) if known else []
    if not _is_whole(compiled.asm[target.image_name]):
        message = f"the compiler's output was cut short; is {tempfile.gettempdir()} full?"
        raise Error(message, Status.SYSTEM)
    metadata = json.loads(json.dumps(compiled.metadata._asdict(), default=vars))
    columns = metadata.get("tmem_size") or 0
    limit = _TENSOR_MEMORY_COLUMNS.get(target.capability, 512)
    if columns > limit:
        message = f"it needs {columns} columns of tensor memory, and the device has {limit}"
        cause = triton.OutOfResources(columns, limit, "tensor memory")
        raise Error(message, Status.DOES_NOT_FIT) from cause
    if metadata["profile_scratch_size"] or "gsan" in str(metadata["instrumentation_mode"]):
        raise Error("instrumented kernels need Triton's own launcher", Status.UNAVAILABLE)
    return Binary(compiled.asm[target.image_name], metadata, texts, accesses)
