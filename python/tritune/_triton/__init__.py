"""Everything that depends on Triton's version. No other module imports Triton, and this one imports
no framework."""

import triton

from .._library.errors import Error, Status

if (VERSION := tuple(map(int, triton.__version__.split(".")[:2]))) < (3, 6):
    raise Error(f"tritune needs Triton 3.6 or later, not {triton.__version__}", Status.UNAVAILABLE)

from triton.language import constexpr

from . import redirects
from .compiler import (
    Binary,
    compile_here,
    import_compiler,
    is_overridden,
    must_compile,
    prepare_compiler,
)
from .errors import COSTS_ONE_CONFIG, OutOfResources, TritonError, as_both
from .handles import AsmDict, TritonsKernel, ast_source, load_binary, make_metadata, pack_metadata
from .hooks import (
    LazyDict,
    assigned_knobs,
    before_launches,
    enter_calls,
    exit_calls,
    instrumenting,
    launch_hooks,
)
from .identity import (
    Code,
    cells_of,
    code_objects,
    describe,
    describe_body,
    digest,
    is_programs_own,
    outline,
)
from .lowering import Step, fill_steps, lower, make_kernel
from .members import are_independent, place_members
from .parcels import conditions, pack
from .scripts import Script
from .specialize import (
    TYPES,
    Module,
    Slot,
    Source,
    Specialized,
    descriptor_like,
    element_bytes,
    element_type,
    is_constant,
    is_descriptor,
    parameter_flags,
    refuse_unsupported,
    specialize,
)
from .stages import ResourceError
from .target import Target
from .wrappers import (
    Autotuner,
    Config,
    Heuristics,
    JITFunction,
    announce_tuning,
    apply_heuristics,
    arguments_set,
    call_hook,
    cdiv,
    describe_config,
    has_own_bench,
    has_own_run,
    has_wrapped_run,
    interpreting,
    is_autotuner_altered,
    is_tritons,
    own_compile_step,
    prune,
    replace_autotune,
    split_heuristics,
    triton_jit,
    tunes_a_lone_config,
    warm_up,
)

__all__ = [
    "COSTS_ONE_CONFIG",
    "TYPES",
    "VERSION",
    "AsmDict",
    "Autotuner",
    "Binary",
    "Code",
    "Config",
    "Heuristics",
    "JITFunction",
    "LazyDict",
    "Module",
    "OutOfResources",
    "ResourceError",
    "Script",
    "Slot",
    "Source",
    "Specialized",
    "Step",
    "Target",
    "TritonError",
    "TritonsKernel",
    "announce_tuning",
    "apply_heuristics",
    "are_independent",
    "arguments_set",
    "as_both",
    "assigned_knobs",
    "ast_source",
    "before_launches",
    "call_hook",
    "cdiv",
    "cells_of",
    "code_objects",
    "compile_here",
    "conditions",
    "constexpr",
    "describe",
    "describe_body",
    "describe_config",
    "descriptor_like",
    "digest",
    "element_bytes",
    "element_type",
    "enter_calls",
    "exit_calls",
    "fill_steps",
    "has_own_bench",
    "has_own_run",
    "has_wrapped_run",
    "import_compiler",
    "instrumenting",
    "interpreting",
    "is_autotuner_altered",
    "is_constant",
    "is_descriptor",
    "is_overridden",
    "is_programs_own",
    "is_tritons",
    "launch_hooks",
    "load_binary",
    "lower",
    "make_kernel",
    "make_metadata",
    "must_compile",
    "outline",
    "own_compile_step",
    "pack",
    "pack_metadata",
    "parameter_flags",
    "place_members",
    "prepare_compiler",
    "prune",
    "redirects",
    "refuse_unsupported",
    "replace_autotune",
    "specialize",
    "split_heuristics",
    "triton_jit",
    "tunes_a_lone_config",
    "warm_up",
]
