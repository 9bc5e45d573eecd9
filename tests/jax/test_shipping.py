"""Programs and stores that are made on one machine and used on another."""

import importlib.util
import subprocess
import sys

import jax
import numpy as np
import pytest

import tritune.jax as tj
from lowered import SM90, site
from translated import scale
from tritune.jax import _cut, _process

X, TWO = np.arange(8, dtype="float32"), np.float32([2])
KERNEL = """
import triton, triton.language as tl

@triton.jit
def total(x, out):
    tl.store(out, tl.sum(tl.load(x + tl.arange(0, 8))))
"""


def total_from(directory, **target):
    """Another machine has its files at other paths, and another store. Code that is already in a
    store may come from a version of the file with other line numbers."""
    directory.mkdir()
    (path := directory / "kernels.py").write_text("\n" * len(directory.name) + KERNEL)
    spec = importlib.util.spec_from_file_location("kernels", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    tj.configure(cache_dir=directory / "store")
    return lambda x: tj.triton_call(x, kernel=module.total, out_type=TWO, grid=1, **target)


@pytest.mark.parametrize(("arch", "platform"), [(80, "cuda"), (90, "cuda"), ("gfx942", "rocm")])
def test_two_machines_lower_the_same_bytes(arch, platform, tmp_path, compiles):
    def program(name):
        function = jax.jit(total_from(tmp_path / name, compute_capability=arch))
        return function.trace(X).lower(lowering_platforms=(platform,)).as_text()

    assert program("one") == program("another") and len(compiles) == 2


def test_source_lines_are_kept_for_a_profiler_on_request(tmp_path, monkeypatch):
    def has_lines():
        jax.clear_caches()
        return b"kernels.py" in site(function, X).call.candidates[0].kernel.image

    function = total_from(tmp_path / "one", **SM90)
    assert not has_lines()
    monkeypatch.setenv("TRITON_DISABLE_LINE_INFO", "0")
    assert has_lines()


def test_nothing_is_cut_where_jax_has_a_compilation_cache(tmp_path):
    assert _cut.is_on(_process.current_settings())
    jax.config.update("jax_compilation_cache_dir", str(tmp_path))
    try:
        assert not _cut.is_on(_process.current_settings())
    finally:
        jax.config.update("jax_compilation_cache_dir", None)


@pytest.mark.parametrize("is_warm", [False, True])
def test_a_store_from_captures_serves_with_no_compile(is_warm, on_the_cpu, tmp_path, compiles):
    def serve(**settings):
        jax.clear_caches()
        tj.configure(**settings)
        np.testing.assert_array_equal(scale(X, TWO), 2 * X)

    captures, shipped = tmp_path / "captures", tmp_path / "shipped"
    if is_warm:
        serve()
    serve(capture=captures, first_config=True)
    command = [sys.executable, "-m", "tritune", "tune", captures, "--cache-dir", shipped]
    subprocess.run(command, check=True, capture_output=True)
    before = sorted(shipped.rglob("*"))
    serve(cache_dir=shipped, require_stored=True)
    assert len(compiles) == 2 and sorted(shipped.rglob("*")) == before
