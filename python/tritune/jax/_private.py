"""Every use of JAX's private modules. They are imported on use, after the version is checked, so
that an exported function runs on any JAX."""

import functools
import importlib
import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax

from .._library.errors import Error, Status
from .._library.output import log

_OLDEST, _NEWEST = (0, 10), (0, 12)


@functools.cache
def _check_version() -> None:
    version, name = jax.__version_info__[:2], "{}.{}".format
    if version < _OLDEST:
        message = f"this needs JAX {name(*_OLDEST)} or later, not {jax.__version__}"
        raise Error(message, Status.UNAVAILABLE)
    if version > _NEWEST:
        log.warning(
            "this tritune was tested with JAX %s to %s, and will try JAX %s",
            name(*_OLDEST),
            name(*_NEWEST),
            jax.__version__,
        )


def _module(name: str) -> Any:
    _check_version()
    return importlib.import_module(f"jax._src.{name}")


def side_effect() -> Any:
    """The effect that keeps a custom call whose results are unused."""
    return _module("ffi").FfiEffect()


def is_ref_view(value: object) -> bool:
    """Whether the value is like `ref.at[...]`."""
    return isinstance(value, _module("state.types").TransformedRef)


def distributed_state() -> tuple[Any, int, int]:
    """The key-value service's client or None, this process's number, and the number of them."""
    state = _module("distributed").global_state
    return state.client, state.process_id, state.num_processes


def bundled_ptxas() -> Path | None:
    """The ptxas that jaxlib uses where CUDA came from pip."""
    root = _module("lib").cuda_path
    return path if root and (path := Path(root, "bin", "ptxas")).is_file() else None


def new_cpu_device() -> Any:
    """The device of a new CPU client, which computes on the thread that asks."""
    client = _module("lib").xla_client.make_cpu_client(asynchronous=False, num_devices=1)
    return client.local_devices()[0]


def pallas_function() -> Any:
    """JAX's pallas_call, even in a program that has put ours under the public name."""
    return _module("pallas.pallas_call").pallas_call


def pallas_primitive() -> Any:
    return _module("pallas.pallas_call").pallas_call_p


def replace_pallas_call(traced: Any, primitive: Any, **params: Any) -> Callable[..., list[Any]]:
    """A traced function, with another primitive in the place of its pallas_call."""
    equations = [
        each.replace(primitive=primitive, params=params)
        if each.primitive is pallas_primitive()
        else each
        for each in traced.jaxpr.eqns
    ]
    jaxpr = traced.jaxpr.replace(eqns=equations)
    return functools.partial(_module("core").eval_jaxpr, jaxpr, traced.consts)


def refuse_unsupported(equation: Any) -> None:
    params, mapping = equation.params, equation.params["grid_mapping"]
    refs = [each for each in equation.invars if isinstance(each.aval, jax.ref.AbstractRef)]
    for used, name in (
        (mapping.num_dynamic_grid_bounds, "dynamic grid bounds"),
        (mapping.num_index_operands, "scalar prefetch"),
        (mapping.num_scratch_operands, "scratch_shapes"),
        (params["mesh"] is not None, "a mesh"),
        (refs, "a Ref from outside; use input_output_aliases"),
    ):
        if used:
            raise NotImplementedError(f"a kernel of tritune's pallas_call cannot have {name}")


def kernel_name(params: dict[str, Any]) -> str:
    """The name of a pallas_call equation's kernel, made valid for PTX."""
    name = re.sub(r"\W", "_", params["jaxpr"].debug_info.func_name, flags=re.ASCII)
    return name if re.match(r"[A-Za-z]|_.", name) else f"kernel_{name}"


def ref_names(params: dict[str, Any]) -> list[str]:
    """The name of each Ref of a pallas_call equation's kernel; empty where JAX knows none."""
    jaxpr = params["jaxpr"]
    return list(jaxpr.debug_info.arg_names or [""] * len(jaxpr.invars))


def triton_module(
    context: Any, params: dict[str, Any], platform: str, capability: int
) -> tuple[str, list[int]]:
    """The Triton IR and the grid for a pallas_call equation.

    The text has no source locations, so that it is the same wherever the kernel is called from.
    """
    jaxpr, mapping = params["jaxpr"], params["grid_mapping"]
    origin = f"pallas_call {jaxpr.debug_info.func_src_info}"
    if params["debug"]:
        print(f"\nThe jaxpr of {origin}:\n{jaxpr}\nIts grid mapping:\n{mapping}")
    jaxpr = jaxpr.replace(debug_info=jaxpr.debug_info.replace_func_name(kernel_name(params)))
    lower = _module("pallas.triton.lowering").lower_jaxpr_to_triton_module
    takes_context = "mlir_ctx" in inspect.signature(lower).parameters  # not in JAX 0.10.0
    keywords = {"mlir_ctx": context.module_context} if takes_context else {}
    lowered = lower(jaxpr, mapping, platform, capability or None, **keywords)
    text = lowered.module.operation.get_asm(enable_debug_info=False)
    if params["debug"]:
        print(f"Its Triton module:\n{text}")
    return text, list(lowered.grid)
