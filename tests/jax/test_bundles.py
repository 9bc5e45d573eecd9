"""export_bundle from JAX's arrays, with no PyTorch."""

import ctypes
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import triton

import bundle_twins
import tritune
import tritune.jax
from simple_kernels import double_tiles, total


def blocks(meta):
    return triton.cdiv(meta["x"].size, meta["BLOCK"])


def export_total(folder, sizes):
    def prune(configs, named):
        assert isinstance(named["x"], jax.Array)
        return [config for config in configs if config.kwargs["BLOCK"] <= named["n"]]

    configs = [triton.Config({"BLOCK": block}) for block in (16, 1024)]
    kernel = triton.autotune(configs, ["n"], {"early_config_prune": prune})(total)
    return tritune.export_bundle(
        folder / "total.bundle",
        kernel,
        lambda n: (jnp.ones(n), jnp.ones(1), n),
        grid=blocks,
        sizes={"n": sizes},
        zeroed=["out"],
        loss=1,  # or noise has the ranges halved
    )


def test_a_bundle_is_tuned_on_twins_and_serves_every_size(monkeypatch, tmp_path):
    bundle_twins.install(monkeypatch)
    bundle, out = export_total(tmp_path, range(17, 32)), np.ones(1, "f")
    for n in range(17, 32):
        bundle.launch("total", jnp.ones(32), out, n)
        assert out == n
    assert "torch" not in sys.modules


def test_a_descriptor_is_specialized_as_tritons(monkeypatch, tmp_path):
    bundle_twins.install(monkeypatch)
    monkeypatch.setitem(bundle_twins.BODIES, "double_tiles", "")

    def tiles(n):
        arrays = jnp.ones((n, 64)), jnp.ones((n, 64))
        return *(tritune.jax.TensorDescriptor.from_array(each, [8, 64]) for each in arrays), 8

    bundle = tritune.export_bundle(
        tmp_path / "tiles.bundle", double_tiles, tiles, grid=1, sizes={"n": [8]}
    )
    params = [(param.name, param.type) for param in bundle.kernels["double_tiles"]]
    assert params == [("source", "pointer"), ("target", "pointer"), ("n", "i32")]


@pytest.mark.gpu
def test_a_bundle_is_tuned_on_the_gpu(tmp_path):
    bundle, out = export_total(tmp_path, range(16, 3000)), jnp.ones(1)
    x = jnp.ones(3000)
    for n in (16, 17, 1023, 1024, 2999):
        bundle.launch("total", x, out, n)
        wait_for_the_null_stream()
        assert (out + 0).item() == n


def wait_for_the_null_stream():
    """JAX does not know of the launch, so it would not wait for it."""
    assert ctypes.CDLL("libcuda.so.1").cuStreamSynchronize(None) == 0
