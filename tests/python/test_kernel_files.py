"""A kernel file holds no heuristics and no hooks, so its export must not lose them unnoticed."""

import pytest
import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

import tritune
from simple_kernels import TILES, double_tiles

X = torch.ones(256)


# The decorators of equal code count too, so each case has code of its own.
@triton.jit
def by_size(x, n, EVEN: tl.constexpr, BLOCK: tl.constexpr):
    pass


@tritune.jit
def by_shape(x, n, EVEN: tl.constexpr):
    pass


@tritune.jit
def by_type(x, n, BLOCK: tl.constexpr):
    pass


@triton.jit
def hooked(x, out, BLOCK: tl.constexpr):
    pass


def test_a_file_is_not_dynamic_in_what_a_heuristic_read(twins, tmp_path, caplog):
    inside = triton.heuristics({"EVEN": lambda a: a["n"] % a["BLOCK"] == 0})(by_size)
    inside = tritune.autotune([triton.Config({"BLOCK": 64})], ["n"])(inside)
    outside = triton.heuristics({"EVEN": lambda a: a["x"].numel() % 64 == 0})(by_shape)
    for kernel, name in ((inside, "n"), (outside, "x")):
        compiled, file = kernel[(1,)](X, 256), tmp_path / name
        with pytest.raises(ValueError, match=f"the heuristic EVEN depends on {name}, and"):
            compiled.export(file, dynamic=["n"])
        assert not file.exists()
        compiled.export(file)
        assert f"depends on {name}, and a kernel file does not check that" in caplog.text


def test_a_heuristic_of_types_and_a_hook_for_descriptors_are_no_obstacle(twins, tmp_path, caplog):
    kernel = triton.heuristics(
        {"BLOCK": lambda a: a["x"].dtype.is_floating_point * a["x"].element_size()}
    )(by_type)
    kernel[(1,)](X, 256).export(tmp_path / "file", dynamic=["n"])
    assert tritune.Kernel.load(tmp_path / "file").params[1].divisibility == 0
    tiles = [TensorDescriptor.from_tensor(torch.ones(8, 64), [1, 64]) for _ in range(2)]
    kernel = tritune.autotune(TILES[:1], [])(double_tiles)
    kernel[(1,)](*tiles).export(tmp_path / "tiles")
    assert '"ROWS": 8' in tritune.Kernel.load(tmp_path / "tiles").metadata
    assert not caplog.text


def test_a_file_does_not_drop_a_hooks_zeroing(twins, tmp_path):
    out = torch.ones(1)
    hooks = {"out": lambda a: a["out"].zero_(), "memory": lambda _: out.zero_(), "": None}
    for block, (named, hook) in enumerate(hooks.items()):
        kernel = tritune.autotune([triton.Config({"BLOCK": block}, pre_hook=hook)], [])(hooked)
        compiled = kernel[(1,)](X, out)
        out.fill_(1)
        if hook:
            with pytest.raises(ValueError, match=f"pre_hook works on {named},"):
                compiled.export(tmp_path / "file")
        else:
            compiled.export(tmp_path / "file")
        assert out.item() == 1
