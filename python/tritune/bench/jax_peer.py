"""jax-triton 0.4, which asks for Triton 3.7, made to run under 3.6 as well."""

from typing import Any

from triton import _utils
from triton.backends.nvidia import driver


def import_jax_triton() -> Any:
    if not hasattr(driver, "TMA_TF32"):
        driver.TMA_TF32 = 11
    _utils.type_canonicalisation_dict.setdefault("B", "u1")
    import jax_triton

    jax_triton.triton_lib.CompilationResult.__post_init__ = lambda _: None
    return jax_triton
