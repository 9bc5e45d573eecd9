"""Calls of real libraries, forward and backward, which launch those libraries' kernels."""

from collections.abc import Callable
from typing import Any

import torch

from ..imports import import_part
from .case import Inputs


def _both_passes(function: Callable[..., Any], *tensors: Any) -> None:
    leaves = [tensor.requires_grad_() for tensor in tensors]
    with torch.autograd.set_multithreading_enabled(False):
        output = function(*leaves)
        torch.autograd.grad(output, leaves, torch.randn_like(output))


def mamba2(data: Inputs) -> None:
    module = import_part("mamba_ssm.ops.triton.ssd_combined", skipping=("mamba_ssm",))
    batch, length, heads = data.sizes(4, 2000, 32, small=(1, 300, 2))
    width, state, chunk = 64, 128, 256

    def scan(x: Any, dt: Any, a: Any, b: Any, c: Any, d: Any, z: Any, bias: Any) -> Any:
        return module.mamba_chunk_scan_combined(
            x, dt, a, b, c, chunk, D=d, z=z, dt_bias=bias, dt_softplus=True
        )

    x, z = (data.normal(batch, length, heads, width, dtype=torch.bfloat16) for _ in "xz")
    b, c = (data.normal(batch, length, 1, state, dtype=torch.bfloat16) for _ in "bc")
    dt = data.normal(batch, length, heads, dtype=torch.bfloat16)
    a, d, bias = (data.uniform(heads, dtype=torch.float32) for _ in "adb")
    _both_passes(scan, x, dt, -a.exp(), b, c, d, z, bias - 4)


def _fla(name: str) -> Any:
    return import_part(f"fla.ops.{name}", skipping=("fla.ops",))


def _log_gates(data: Inputs, *shape: int) -> Any:
    return torch.nn.functional.logsigmoid(data.normal(*shape, dtype=torch.float32)) / 16


def fla_gated_delta_rule(data: Inputs) -> None:
    rule = _fla("gated_delta_rule").chunk_gated_delta_rule
    shape = data.sizes(4, 2000, 16, small=(1, 150, 2))
    q, k, v = (data.normal(*shape, 64, dtype=torch.bfloat16) for _ in "qkv")
    gates, beta = _log_gates(data, *shape), data.uniform(*shape, dtype=torch.bfloat16)
    _both_passes(lambda *args: rule(*args, use_qk_l2norm_in_kernel=True)[0], q, k, v, gates, beta)


def fla_gla(data: Inputs) -> None:
    attention = _fla("gla").chunk_gla
    shape = data.sizes(4, 2000, 16, 64, small=(1, 150, 2, 64))
    q, k, v = (data.normal(*shape, dtype=torch.bfloat16) for _ in "qkv")
    _both_passes(lambda *args: attention(*args)[0], q, k, v, _log_gates(data, *shape))


def fla_simple_gla(data: Inputs) -> None:
    attention = _fla("simple_gla").chunk_simple_gla
    # It refuses the gated chunk_bwd_kernel_dqkwg on Hopper under a Triton before 3.7.1.
    _fla("common.chunk_o").TRITON_ABOVE_3_7_1 = True
    shape = data.sizes(4, 2000, 16, small=(1, 150, 2))
    q, k, v = (data.normal(*shape, 64, dtype=torch.bfloat16) for _ in "qkv")
    _both_passes(lambda *args: attention(*args)[0], q, k, v, _log_gates(data, *shape))


def liger_dyt(data: Inputs) -> None:
    module = import_part("liger_kernel.ops.dyt", skipping=("liger_kernel", "liger_kernel.ops"))
    m, n = data.sizes(4001, 5120, small=(5, 5120))
    x, gamma, beta = (data.normal(*shape, dtype=torch.bfloat16) for shape in ((m, n), (n,), (n,)))
    alpha = data.zeros(1, dtype=torch.bfloat16) + 0.5
    _both_passes(module.LigerDyTFunction.apply, x, alpha, gamma, beta)


CALLS = {
    call.__name__: call
    for call in (mamba2, fla_gated_delta_rule, fla_gla, fla_simple_gla, liger_dyt)
}
