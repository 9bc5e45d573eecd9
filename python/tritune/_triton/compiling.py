"""Triton's compiler, as a child process runs it."""

import importlib
import json
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import triton
from triton._C.libtriton import ir
from triton.backends.nvidia import compiler as nvidia
from triton.compiler import ASTSource, make_backend

from .._errors import Error, Status
from .access import find_accesses
from .identity import Target
from .specialize import Source

_TEXTS = ("ttir", "ttgir", "ptx")
_TENSOR_MEMORY_COLUMNS = {107: 576}


class Binary(NamedTuple):
    cubin: bytes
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
    nvidia.get_ptxas_version(target.capability)


def _accesses(text: str, target: Target, directory: str) -> list[str]:
    context = ir.context()
    ir.load_dialects(context)
    make_backend(target.triton).load_dialects(context)
    path = Path(directory, "kernel.ttir")
    path.write_text(text, "utf-8")
    return find_accesses(ir.parse_mlir_module(str(path), context))


def compile_here(source: Source) -> Binary:
    """Changes Triton's global state, so it is for a child process only."""
    function, target, knobs = source.code.function, source.target, triton.knobs
    kind = ASTSource
    if function.is_gluon():
        kind = importlib.import_module("triton.experimental.gluon._runtime").GluonASTSource
    attributes = {slot.place: [["tt.divisibility", 16]] for slot in source.slots if slot.aligned}
    # The store replaces Triton's cache, so that needs no hash of the installation.
    triton.runtime.cache.triton_key = lambda: triton.__version__
    with tempfile.TemporaryDirectory() as directory:
        knobs.cache.dir, knobs.cache.manager_class = directory, None
        knobs.compilation.store_binary_only, knobs.compilation.listener = False, None
        compiled = triton.compile(
            kind(function, source.signature, source.constants, attributes),
            target=target.triton,
            options=dict(source.options),
        )
        texts = {stage: compiled.asm[stage] for stage in _TEXTS if stage in compiled.asm}
        replaced = source.options.get("ir_override") or knobs.compilation.override
        known = "ttir" in texts and not replaced
        accesses = _accesses(texts["ttir"], target, directory) if known else []
    metadata = json.loads(json.dumps(compiled.metadata._asdict(), default=vars))
    columns, limit = metadata["tmem_size"] or 0, _TENSOR_MEMORY_COLUMNS.get(target.capability, 512)
    if columns > limit:
        message = f"it needs {columns} columns of tensor memory, and the device has {limit}"
        raise Error(message, Status.DOES_NOT_FIT)
    if metadata["profile_scratch_size"] or "gsan" in str(metadata["instrumentation_mode"]):
        raise Error("instrumented kernels need Triton's own launcher", Status.UNAVAILABLE)
    return Binary(compiled.asm["cubin"], metadata, texts, accesses)
