"""tritune.gpu_triton, beside jaxlib's own module, which needs no GPU to write a call."""

import random
import zlib
from pathlib import Path

import jax
import numpy as np
import pytest

import tritune
from host_kernels import call as host_call
from tritune import gpu_triton

CALLS = Path(__file__).parents[1] / "data/calls"
RANGES = {"i32": (-(2**31), 2**31), "u32": (0, 2**32), "i64": (-(2**63), 2**63), "u64": (0, 2**64)}


def random_call(module, seed):
    draw = random.Random(seed)

    def number(kind="u32"):
        low, high = RANGES[kind]
        return draw.choice([0, 1, 127, 128, low, high - 1, draw.randrange(low, high)])

    def text():
        return draw.choice(["", "k", "naïve ✓", "a\0b", "x" * 20000])

    def numbers(kind):
        return [number(kind) for _ in range(draw.randrange(4))]

    def parameter():
        kind = draw.choice(["array", "tma", "i1", "B", "fp32", "fp64", *RANGES])
        if kind == "array":
            return module.create_array_parameter(number("u64"), number("u64"))
        if kind == "tma":
            lists = numbers("u64"), numbers("u64"), numbers("u32")
            return module.create_tma_descriptor_parameter(number(), number(), *lists, number())
        floats = [0.0, -0.0, 0.1, 1e300, -1e-300, float("inf"), float("nan")]
        values = [number(kind)] if kind in RANGES else floats if "fp" in kind else [False, True]
        return module.create_scalar_parameter(draw.choice(values), kind)

    def launch():
        scratch = [draw.choice([None, number()]) for _ in range(2)]
        warps = number() % 2**27  # jaxlib keeps the number of threads, in 32 bits
        head = text(), warps, number(), number(), text(), text(), number() % 200
        kernel = module.TritonKernel(*head, *scratch)
        parameters = [parameter() for _ in range(draw.randrange(6))]
        return module.TritonKernelCall(kernel, number(), number(), number(), parameters)

    call = launch()
    if seed % 2:
        configs = [(launch(), text()) for _ in range(draw.randrange(1, 4))]
        aliases = [(number(), number(), number("u64")) for _ in range(draw.randrange(3))]
        call = module.TritonAutotunedKernelCall(text(), configs, aliases)
    return call.to_proto(text(), text().encode())


def test_the_bytes_are_jaxlibs(jaxlib_triton):
    for seed in range(500):
        assert random_call(gpu_triton, seed) == random_call(jaxlib_triton, seed), seed


def test_the_library_reads_what_is_written_and_writes_the_same():
    (original,) = tritune.Call.load(CALLS / "add.call").candidates
    kernel = gpu_triton.TritonKernel(original.kernel.name, 4, 1, 0, original.kernel.source, "", 90)
    array = gpu_triton.create_array_parameter(0, 16)
    parameters = [
        array if param.type == "pointer" else gpu_triton.create_scalar_parameter(-5, "i32")
        for param in original.kernel.params
    ]
    call = gpu_triton.TritonKernelCall(kernel, 8, 1, 0, parameters)
    tuned = gpu_triton.TritonAutotunedKernelCall("set", [(call, "a"), (call, "b")], [(1, 0, 64)])
    for proto in (call.to_proto("add", b"\0\xff"), tuned.to_proto("add", b"\0\xff")):
        loaded = tritune.Call.load(zlib.compress(proto))
        assert loaded.to_bytes("proto") == proto
        assert loaded.candidates[0].grid == (8, 1, 0) and -5 in loaded.candidates[0].args
        assert gpu_triton.get_serialized_metadata(zlib.compress(proto)) == b"\0\xff"


@pytest.mark.parametrize(
    ("value", "dtype"),
    [(1, "i1"), (True, "i32"), (1, "fp32"), (2**31, "i32"), (-1, "u64"), (1, "i8")],
)
def test_a_bad_scalar_is_named(value, dtype):
    with pytest.raises(tritune.InvalidError, match=f"{value}.*{dtype}"):
        gpu_triton.create_scalar_parameter(value, dtype)


def test_the_registrations_serve_under_another_name():
    (stages,) = gpu_triton.registrations().values()
    jax.ffi.register_ffi_target("another_name", stages)
    x = np.ones(100, "float32")
    assert (jax.ffi.ffi_call("another_name", x)(x, opaque=host_call(100).to_bytes()) == 2).all()


@pytest.mark.gpu
def test_the_device_is_described_as_by_jaxlib(jaxlib_triton):
    capability = jaxlib_triton.get_compute_capability(0)
    assert gpu_triton.get_compute_capability(0) == capability
    assert gpu_triton.get_arch_details(0) == f"sm_{capability}"
