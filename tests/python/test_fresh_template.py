"""A large program compiles in the children of a new interpreter, and is seldom forked."""

import enum
import os
import sys

import pytest
import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

import simple_kernels
import tritune
from simple_kernels import add, double_tiles
from sources import X, compiled, source_of
from tritune._compile_service import fresh
from tritune._compile_service.scheduler import end_idle_children

OFFSET = tl.constexpr(3.0)
x = X  # a global with the name of a parameter


class Kind(enum.Enum):
    ONE = 1


@triton.constexpr_function
def doubled(value):
    return 2 * value


@triton.constexpr_function
def asks_the_program(value):
    import simple_kernels

    return value + len(simple_kernels.__name__)


@triton.jit
def count_down(value, LEFT: tl.constexpr):
    if LEFT:
        return count_down(value + OFFSET, LEFT - 1)
    else:
        return tl.sigmoid(value)


@tritune.jit
def apply(x, KIND: tl.constexpr, F: tl.constexpr, BY: tl.constexpr):
    tl.static_assert(BY != 0, "asked to fail")
    tl.store(x, (count_down(tl.load(x), 2) + F(7)).to(KIND))


@triton.jit
def through_module(x):
    simple_kernels.add(x, x, x, 5, 64)


def closure(amount):
    amount = tl.constexpr(amount)

    @triton.jit(repr=lambda _: "renamed")
    def local(x):
        tl.store(x, amount)

    return local


@pytest.fixture
def forks(monkeypatch):
    """Makes this process count as large, and grows by one whenever it forks."""
    end_idle_children()
    made, fork = [], os.fork
    monkeypatch.setattr(fresh, "LARGE_BYTES", 0)
    monkeypatch.setattr(os, "fork", lambda: made.append(1) or fork())
    monkeypatch.setenv("TRITON_ALWAYS_COMPILE", "1")
    yield made
    end_idle_children()


def test_the_code_is_a_forks_to_the_byte_and_nothing_is_forked(forks, monkeypatch):
    tiles = TensorDescriptor.from_tensor(torch.zeros(64, 64), [8, 64])
    sources = [
        source_of(add, X, X, X, 5, 64),
        source_of(double_tiles, tiles, tiles, 8),
        source_of(apply, X, tl.float16, doubled, 1),
        source_of(through_module, X),
        source_of(closure(6.0), X),
    ]
    images = [compiled(source).image for source in sources]
    assert not forks
    end_idle_children()
    monkeypatch.setattr(fresh, "LARGE_BYTES", 1 << 60)
    assert images == [compiled(source).image for source in sources] and forks


@pytest.mark.parametrize(("function", "by"), [(asks_the_program, 1), (doubled, Kind.ONE)])
def test_what_cannot_be_copied_gets_a_fork(forks, function, by):
    assert compiled(source_of(apply, X, tl.float32, function, by)).image and len(forks) == 1


def test_a_change_to_the_autotuner_needs_no_fork(forks, monkeypatch):
    monkeypatch.setattr(triton.runtime.Autotuner, "prune_configs", lambda *_: [])
    assert compiled(source_of(add, X, X, X, 5, 64)).image and not forks


def test_a_failure_is_the_forks(forks):
    with pytest.raises(tritune.Error, match="asked to fail"):
        compiled(source_of(apply, X, tl.float32, doubled, 0))
    assert len(forks) == 1


def test_a_function_that_the_program_put_into_triton_is_used(forks, monkeypatch):
    monkeypatch.setattr(tl, "sigmoid", triton.jit(_eleven))
    assert "1.100000e+01" in compiled(source_of(apply, X, tl.float32, doubled, 1)).texts["ttir"]


def _eleven(value):
    return value + 11.0


def test_an_interpreter_that_does_not_start_costs_only_a_fork(forks, monkeypatch, tmp_path):
    (broken := tmp_path / "python").write_text("#!/bin/sh\nexit 1\n")
    broken.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(broken))
    assert compiled(source_of(add, X, X, X, 5, 64)).image and len(forks) == 1


def test_size_counts_the_programs_own_memory(monkeypatch):
    monkeypatch.setattr(fresh, "LARGE_BYTES", 1 << 25)
    assert fresh.is_better_than_fork()
    monkeypatch.setattr(fresh, "LARGE_BYTES", 1 << 40)
    assert not fresh.is_better_than_fork()
