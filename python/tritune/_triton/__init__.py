"""Everything that depends on Triton's version. No other module imports Triton, and this one imports
no framework."""

import triton

from .._library.errors import Error, Status

if tuple(map(int, triton.__version__.split(".")[:2])) < (3, 6):
    raise Error(f"tritune needs Triton 3.6 or later, not {triton.__version__}", Status.UNAVAILABLE)

from triton.language import constexpr

from .compiler import Binary, compile_here, must_compile, prepare_compiler
from .identity import Code, describe, describe_body, digest
from .lowering import Step, fill_steps, lower, make_kernel
from .specialize import (
    Module,
    Slot,
    Source,
    Specialized,
    element_bytes,
    element_type,
    is_constant,
    is_descriptor,
    parameter_flags,
    specialize,
)
from .target import Target
from .wrappers import (
    Autotuner,
    Config,
    JITFunction,
    apply_heuristics,
    cdiv,
    describe_config,
    interpreting,
    out_of_resources,
    prints_tunings,
    prune,
    replace_autotune,
    split_heuristics,
    triton_jit,
)

__all__ = [
    "Autotuner",
    "Binary",
    "Code",
    "Config",
    "JITFunction",
    "Module",
    "Slot",
    "Source",
    "Specialized",
    "Step",
    "Target",
    "apply_heuristics",
    "cdiv",
    "compile_here",
    "constexpr",
    "describe",
    "describe_body",
    "describe_config",
    "digest",
    "element_bytes",
    "element_type",
    "fill_steps",
    "interpreting",
    "is_constant",
    "is_descriptor",
    "lower",
    "make_kernel",
    "must_compile",
    "out_of_resources",
    "parameter_flags",
    "prepare_compiler",
    "prints_tunings",
    "prune",
    "replace_autotune",
    "specialize",
    "split_heuristics",
    "triton_jit",
]
