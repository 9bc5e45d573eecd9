"""Inputs and outputs, as read from the Triton IR."""

import pytest
import triton
import triton.language as tl

from sources import X, compiled, source_of


@triton.jit
def swapped_in_a_loop(a, b, c, n):
    for _ in range(n):
        tl.store(a, tl.load(c))
        a, b = b + 1, a
        c += 1


@triton.jit
def chosen_by_a_branch(a, b, c, n):
    if n > 4:
        tl.debug_barrier()
        target = a
    else:
        target = b
    while tl.load(c) > 0:
        c += 1
        target += 1
    tl.store(target, 1)


@triton.jit
def atomic_and_early_exit(a, b, c, n):
    if tl.load(b) > n:
        return
    tl.atomic_add(a + tl.arange(0, 4), 1)


@triton.jit(noinline=True)
def hidden(p):
    tl.store(p, 1)


@triton.jit
def escapes(a, b, c, n):
    tl.store((a.to(tl.int64) ^ n).to(tl.pointer_type(tl.float32)), tl.load(c))
    hidden(b)


@triton.jit
def device_descriptors(a, b, c, n):
    source = tl.make_tensor_descriptor(a, [n, 16], [16, 1], [8, 16])
    target = tl.make_tensor_descriptor(b, [n, 16], [16, 1], [8, 16])
    target.store([0, 0], source.load([0, 0]))
    tl.store(c, tl.load(c) + 1)


@pytest.mark.parametrize(
    ("kernel", "expected"),
    [
        (swapped_in_a_loop, "write write read"),
        (chosen_by_a_branch, "write write read"),
        (atomic_and_early_exit, "read_write read read"),
        (escapes, "unknown unknown read"),
        (device_descriptors, "read write read_write"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_accesses(kernel, expected):
    assert compiled(source_of(kernel, X, X, X, 5)).accesses[:3] == expected.split()
