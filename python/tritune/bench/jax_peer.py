"""jax-triton 0.4, which asks for Triton 3.7, made to run under 3.6 and under JAX 0.12.2."""

from typing import Any

from jax.interpreters import partial_eval
from triton import _utils
from triton.backends.nvidia import driver


def _keep_call(*arguments: Any) -> tuple[list[bool], Any]:
    equation = arguments[-1]
    return [True] * len(equation.invars), equation


def import_jax_triton() -> Any:
    if not hasattr(driver, "TMA_TF32"):
        driver.TMA_TF32 = 11
    _utils.type_canonicalisation_dict.setdefault("B", "u1")
    import jax_triton

    jax_triton.triton_lib.CompilationResult.__post_init__ = lambda _: None
    # Its rule keeps every call, and lacks a parameter that JAX 0.12.2 has added.
    partial_eval.dce_rules[jax_triton.triton_lib.triton_kernel_call_p] = _keep_call
    return jax_triton
