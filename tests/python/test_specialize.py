"""Our specialization against Triton's own."""

import collections
import random

import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import make_backend
from triton.runtime.jit import create_function_from_signature
from triton.tools.tensor_descriptor import TensorDescriptor

from simple_kernels import add
from sources import X, source_of
from tritune._triton.compiler import _triton_source


class Ranged:
    dtype, data_ptr = X.dtype, X.data_ptr

    def __init__(self, size):
        self.ptr_range = lambda: size


Pair = collections.namedtuple("Pair", "left right")
INTEGERS = [0, 1, -1, 2, 16, -16, 17, 2**31 - 1, 2**31, -(2**31), -(2**31) - 1, 2**32 + 1]
INTEGERS += [2**63 - 1, -(2**63), 2**63, 2**63 + 1, 2**64 - 1]
DTYPES = [torch.float16, torch.bfloat16, torch.int64, torch.uint8, torch.bool, torch.float8_e4m3fn]
TENSORS = [torch.zeros(64, dtype=dtype)[start:] for dtype in DTYPES for start in (0, 1, 16)]
TENSORS += [torch.nn.Parameter(X), triton.reinterpret(X, tl.int32)]
# On either side of AMD's limit for 32-bit offsets. Their pages are never touched.
TENSORS += [torch.empty(size, dtype=torch.uint8)[:64] for size in (2**31 - 1, 2**31)]
TENSORS += [Ranged(2**31 - 1), Ranged(2**31)]
DESCRIPTORS = [TensorDescriptor.from_tensor(X.view(4, 16), [rows, 16]) for rows in (1, 2)]
LEAVES = [
    *INTEGERS,
    *TENSORS,
    *DESCRIPTORS,
    True,
    False,
    None,
    1.0,
    np.float64(16),
    tl.constexpr(3),
]


@triton.jit(do_not_specialize=["loose"], do_not_specialize_on_alignment=["unaligned"])
def every_parameter(
    plain,
    loose,
    unaligned,
    const: tl.const,
    wide: tl.int64,
    real: tl.float16,
    flag: tl.int1,
    pointer: tl.pointer_type(tl.float32),
    FIXED: tl.constexpr,
    default=16,
):
    pass


def any_value(rng, depth=0):
    if depth < 2 and rng.random() < 0.2:
        pair = any_value(rng, depth + 1), any_value(rng, depth + 1)
        return rng.choice([pair, Pair(*pair), pair[:1], ()])
    return rng.choice([*LEAVES, add])


def any_arguments(rng):
    return [
        *(any_value(rng) for _ in range(4)),
        rng.choice(INTEGERS[:-3]),
        rng.choice([1, 16, 0.5]),
        rng.choice([True, False, 1, 0]),
        rng.choice([X, X[1:], None, 4096]),
        rng.choice([1, 1.0, True, "relu", tl.float16, add, (1, 2), None]),
    ]


def by_triton(kernel, args, target):
    backend = make_backend(target)
    binder = create_function_from_signature(kernel.signature, kernel.params, backend)
    _, signature, constants, attributes = kernel._pack_args(backend, {}, *binder(*args))
    return signature, constants, {k: v for k, v in attributes.items() if v and k not in constants}


@pytest.mark.parametrize(
    ("target", "buffer_ops"),
    [(GPUTarget("cuda", 90, 32), 1), *((GPUTarget("hip", "gfx942", 64), on) for on in (1, 0))],
)
def test_random_arguments_specialize_as_under_triton(target, buffer_ops, monkeypatch):
    monkeypatch.setenv("AMDGCN_USE_BUFFER_OPS", str(buffer_ops))
    rng = random.Random(5)
    for _ in range(500):
        args = any_arguments(rng)
        source = source_of(every_parameter, *args, arch=target.arch)
        signature, constants, attributes = by_triton(every_parameter, args, target)
        assert repr(source.signature) == repr(signature)
        assert repr(source.constants) == repr(constants)
        assert _triton_source(source, None).attrs == attributes


@pytest.mark.parametrize(
    ("args", "kwargs", "kind", "cause"),
    [
        ((X, X, X, 2**64, 8), {}, OverflowError, "'n'.*64 bits"),
        ((X, X, [1], 4, 8), {}, TypeError, "'out'.*list"),
        ((X, (X, "a"), X, 4, 8), {}, TypeError, r"'y\[1\]'.*str"),
        ((X.to(torch.complex64), X, X, 4, 8), {}, TypeError, "'x'.*complex64"),
        ((X, X, X), {}, TypeError, "add: missing.*'n'"),
        ((X, X, X, 4, 8), {"num_wraps": 2}, KeyError, "num_wraps"),
    ],
)
def test_bad_arguments_are_named(args, kwargs, kind, cause):
    with pytest.raises(kind, match=cause):
        source_of(add, *args, **kwargs)


def test_a_config_keeps_its_identity_but_not_its_code_across_specializations():
    sources = [source_of(add, x, X, X, n, 8) for x, n in ((X, 16), (X, 1), (X, 3), (X[1:], 16))]
    assert len({source.identity for source in sources}) == 1
    assert len({source.code_key for source in sources}) == 4
    assert {source.generalize(["n", "x"]).code_key for source in sources} == {
        source_of(add, X[1:], X, X, 3, 8).code_key
    }
