"""The workloads. Each imports its library, makes its inputs, and returns one step: a function that
runs forward and backward, and returns the results by name."""

import importlib
import random
from collections.abc import Callable
from itertools import product
from typing import Any

import torch
import triton
import triton.language as tl
from torch.nn import functional

from ..evidence.case import Inputs, Named, config
from ..imports import import_part

Step = Callable[[], Named]

_HALF, _FULL = torch.bfloat16, torch.float32


def _both_passes(data: Inputs, function: Callable[..., Any], like: Any, **leaves: Any) -> Step:
    """`like` has the output's shape and type."""
    incoming = data.normal(*like.shape, dtype=like.dtype)
    tensors = [leaf.requires_grad_() for leaf in leaves.values()]

    def step() -> Named:
        output = function(*tensors)
        gradients = torch.autograd.grad(output, tensors, incoming.clone())
        return {"output": output, **dict(zip(map("d{}".format, leaves), gradients, strict=True))}

    return step


def _lift_fla_version_check() -> None:
    """It refuses the gated chunk_bwd_kernel_dqkwg on Hopper under a Triton before 3.7.1."""
    vars(importlib.import_module("fla.ops.common.chunk_o"))["TRITON_ABOVE_3_7_1"] = True


def _linear_attention(data: Inputs, name: str, gates_by_channel: bool, has_beta: bool) -> Step:
    function = getattr(importlib.import_module(f"fla.ops.{name}"), f"chunk_{name}")
    _lift_fla_version_check()
    shape = data.sizes(2, 2048, 16, 128, small=(1, 128, 2, 32))
    leaves = {each: data.normal(*shape, dtype=_HALF) for each in "qkv"}
    gates = data.normal(*(shape if gates_by_channel else shape[:3]), dtype=_FULL)
    leaves["g"] = functional.logsigmoid(gates) / 16
    options = {}
    if has_beta:
        leaves["beta"] = data.uniform(*shape[:3], dtype=_HALF)
        options["use_qk_l2norm_in_kernel"] = True
    return _both_passes(data, lambda *args: function(*args, **options)[0], leaves["v"], **leaves)


def gated_delta_rule(data: Inputs) -> Step:
    return _linear_attention(data, "gated_delta_rule", gates_by_channel=False, has_beta=True)


def gla(data: Inputs) -> Step:
    return _linear_attention(data, "gla", gates_by_channel=True, has_beta=False)


def kda(data: Inputs) -> Step:
    return _linear_attention(data, "kda", gates_by_channel=True, has_beta=True)


def model(data: Inputs) -> Step:
    """A GatedDeltaNet language model, with the library's proportions."""
    models = importlib.import_module("fla.models")
    _lift_fla_version_check()
    layers, width, words, batch, length = data.sizes(
        4, 512, 32000, 2, 2048, small=(1, 128, 256, 1, 128)
    )
    tokens = data.integers(0, words, batch, length, dtype=torch.int64)
    sizes = {"hidden_size": width, "num_heads": 3, "head_dim": width // 4, "vocab_size": words}
    network = models.GatedDeltaNetForCausalLM(
        models.GatedDeltaNetConfig(num_hidden_layers=layers, use_cache=False, **sizes)
    ).to(tokens.device, _HALF)
    parameters = dict(network.train().named_parameters())

    def step() -> Named:
        loss = network(input_ids=tokens, labels=tokens).loss
        gradients = torch.autograd.grad(loss, list(parameters.values()))
        # The layers' gradients go together, since some have only a number for each head.
        kinds: dict[str, list[Any]] = {}
        for name, gradient in zip(parameters, gradients, strict=True):
            kind = ".".join(part for part in name.split(".") if not part.isdigit())
            kinds.setdefault(kind, []).append(gradient)
        return {"loss": loss, **{f"d {kind}": torch.stack(each) for kind, each in kinds.items()}}

    return step


def mamba2(data: Inputs) -> Step:
    module = import_part("mamba_ssm.ops.triton.ssd_combined", skipping=("mamba_ssm",))
    batch, length, heads = data.sizes(2, 2048, 32, small=(1, 256, 2))
    width, state, chunk = 64, 128, 256

    def scan(x: Any, dt: Any, a: Any, b: Any, c: Any, d: Any, bias: Any) -> Any:
        return module.mamba_chunk_scan_combined(
            x, dt, a, b, c, chunk, D=d, dt_bias=bias, dt_softplus=True
        )

    x = data.normal(batch, length, heads, width, dtype=_HALF)
    b, c = (data.normal(batch, length, 1, state, dtype=_HALF) for _ in "bc")
    dt = data.normal(batch, length, heads, dtype=_HALF)
    a, d, bias = (data.uniform(heads, dtype=_FULL) for _ in "adb")
    return _both_passes(data, scan, x, x=x, dt=dt, A=-a.exp(), B=b, C=c, D=d, bias=bias - 4)


def _liger(name: str) -> Any:
    return import_part(f"liger_kernel.ops.{name}", skipping=("liger_kernel", "liger_kernel.ops"))


def liger_dyt(data: Inputs) -> Step:
    function = _liger("dyt").LigerDyTFunction.apply
    m, n = data.sizes(4096, 4096, small=(8, 4096))
    x, gamma, beta = (data.normal(*shape, dtype=_HALF) for shape in ((m, n), (n,), (n,)))
    alpha = data.zeros(1, dtype=_HALF) + 0.5
    return _both_passes(data, function, x, x=x, alpha=alpha, gamma=gamma, beta=beta)


def liger_mlp(data: Inputs) -> Step:
    function = _liger("mlp").LigerMLPFunction.apply
    length, width, hidden = data.sizes(2048, 2048, 5632, small=(128, 128, 256))
    x = data.normal(2, length, width, dtype=_HALF)
    gate, up = (data.normal(hidden, width, dtype=_HALF) / width**0.5 for _ in "gu")
    down = data.normal(width, hidden, dtype=_HALF) / hidden**0.5
    return _both_passes(data, function, x, x=x, gate=gate, up=up, down=down)


def flag_gems(data: Inputs) -> Step:
    """A norm, a frozen projection and attention scores, with FlagGems in the place of PyTorch's."""
    gems = importlib.import_module("flag_gems")
    replaced = ["addmm", "bmm", "mm", "layer_norm", "layer_norm_backward"]
    gems.only_enable(include=[*replaced, "softmax", "softmax_backward"])
    batch, length, width = data.sizes(4, 1024, 1024, small=(2, 128, 256))
    x, keys = (data.normal(batch, length, width, dtype=_HALF) for _ in "xk")
    scale, shift, bias = (data.normal(width, dtype=_HALF) for _ in "ssb")
    weight = data.normal(width, width, dtype=_HALF) / width**0.5

    def scores(x: Any, keys: Any, scale: Any, shift: Any) -> Any:
        # With more than two dimensions, FlagGems' backward norm goes out of bounds.
        rows = functional.layer_norm(x.flatten(0, 1), (width,), scale, shift)
        return torch.bmm(functional.linear(rows, weight, bias).view_as(x), keys.mT).softmax(-1)

    like = x.new_empty(batch, length, length)
    return _both_passes(data, scores, like, x=x, keys=keys / width, scale=scale, shift=shift)


@triton.jit(do_not_specialize=["m"])
def grouped_matmul(
    a: tl.tensor,
    b: tl.tensor,
    c: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
) -> None:
    """Programs go down the columns of bands that are 8 tiles high. BN divides n, and BK k."""
    in_band = 8 * tl.cdiv(n, BN)
    top, place = tl.program_id(0) // in_band * 8, tl.program_id(0) % in_band
    height = min(tl.cdiv(m, BM) - top, 8)
    rows = (top + place % height) * BM + tl.arange(0, BM)
    cols = place // height * BN + tl.arange(0, BN)
    left = a + (rows % m)[:, None] * k + tl.arange(0, BK)[None, :]
    right = b + tl.arange(0, BK)[:, None] * n + cols[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for _ in range(0, k, BK):
        total = tl.dot(tl.load(left), tl.load(right), total)
        left, right = left + BK, right + BK * n
    tl.store(c + rows[:, None] * n + cols[None, :], total.to(tl.float16), rows[:, None] < m)


def random_matmul(data: Inputs) -> Step:
    """96 configs from a space of 960, of which many spill, do not fit or compile slowly."""
    size, count, largest = data.sizes(4096, 96, 256, small=(64, 3, 32))
    tiles = [each for each in (16, 32, 64, 128, 256) if each <= largest]
    space = list(product(tiles, tiles[1:], tiles[1:], (2, 4, 8), (2, 3, 4, 5)))
    configs = [config("BM BN BK", row) for row in random.Random(0).sample(space, count)]
    kernel = triton.autotune(configs, ["m", "n", "k"])(grouped_matmul)
    a, b = data.normal(size, size), data.normal(size, size)

    def grid(meta: Named) -> tuple[int]:
        return (triton.cdiv(size, meta["BM"]) * (size // meta["BN"]),)

    def step() -> Named:
        c = torch.zeros_like(a)
        kernel[grid](a, b, c, size, size, size)
        return {"output": c}

    return step
