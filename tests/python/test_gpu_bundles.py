"""Bundles on a real GPU: the server example, the manual, and graphs."""

import ctypes
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

import manual
import tritune
from bundle_twins import scale
from simple_kernels import TILES, blocks, double_tiles, total

pytestmark = pytest.mark.gpu
ROOT = Path(__file__).parents[2]
SERVER = ROOT / "examples/server"
ANY_LOSS = 100  # or noise has the ranges halved, and the export takes several times as long


def ones(*shape):
    return torch.ones(shape, device="cuda")


def test_the_server_example_is_right_at_every_size(build_dir, tmp_path):
    def run(*command):
        return subprocess.check_output(command, cwd=tmp_path, timeout=300)

    run(sys.executable, SERVER / "export.py", ".")
    outputs = ["--name", "model", "--header", "model.h", "--source", "model.c"]
    run(build_dir / "tritune", "bundle", "embed", "matmul.bundle", "norm.bundle", *outputs)
    sources = [SERVER / "server.c", SERVER / "device_cuda.c", "model.c"]
    flags = ["-std=gnu11", "-O2", "-DWIDTH=2048", "-I.", f"-I{ROOT}/include", "-pthread"]
    libraries = [build_dir / "libtritune.so.0", f"-Wl,-rpath,{build_dir}", "-ldl", "-lm"]
    run("cc", *flags, *sources, *libraries, "-o", "server")
    assert run("./server").endswith(b"; 0 were wrong\n")


def test_the_manuals_examples_run(python):
    checks = {"Loading in Python": "assert torch.equal(y, 3 * x)"}
    output = python(f"import manual; manual.run('bundles.md', {checks!r})")
    assert all(f"ran {heading}\n" in output for heading in manual.sections("bundles.md"))


def test_a_heuristic_and_a_hooks_zeroing_hold_at_every_size(tmp_path):
    options = {"grid": blocks, "sizes": {"n": range(1, 1025)}, "loss": ANY_LOSS}
    configs = [triton.Config({"BLOCK": block}) for block in (64, 256)]
    even = triton.heuristics({"EVEN": lambda a: a["n"] % a["BLOCK"] == 0})(scale)
    scales = tritune.export_bundle(
        tmp_path / "scale",
        tritune.autotune(configs, ["n"])(even),
        lambda n: (torch.rand(n, device="cuda"), ones(n), 2.0, n),
        **options,
    )
    configs = [triton.Config(each.kwargs, pre_hook=lambda a: a["out"].zero_()) for each in configs]
    totals = tritune.export_bundle(
        tmp_path / "total",
        tritune.autotune(configs, ["n"])(total),
        lambda n: (ones(n), ones(1), n),
        **options,
    )
    x, out = ones(2048), ones(1)
    for n in range(1, 1025):
        y = torch.zeros_like(x)
        scales.launch("scale", x, y, 3.0, n)
        totals.launch("total", x, out, n)
        assert y[:n].eq(3).all() and not y[n:].any() and out.item() == n


def test_a_space_is_searched(tmp_path):
    space = tritune.ConfigSpace({"BLOCK": [64, 256, 1024]}, num_warps=[2, 4])
    bundle = tritune.export_bundle(
        tmp_path / "scale",
        tritune.autotune(space, ["n"], effort="quick")(scale),
        lambda n: (torch.rand(n, device="cuda"), ones(n), 2.0, n),
        grid=blocks,
        sizes={"n": range(1000, 3000)},
        loss=ANY_LOSS,
    )
    for n in (1000, 1024, 2049, 2999):
        bundle.launch("scale", ones(3000), y := torch.zeros(3000, device="cuda"), 3.0, n)
        assert y[:n].eq(3).all() and not y[n:].any()


def test_descriptors_take_their_shape_from_the_sizes(tmp_path):
    def tiles(n):
        tensors = torch.rand(n, 64, device="cuda"), ones(n, 64)
        return [TensorDescriptor.from_tensor(each, [1, 64]) for each in tensors]

    bundle = tritune.export_bundle(
        tmp_path / "tiles",
        tritune.autotune(TILES, [])(double_tiles),
        tiles,
        grid=lambda a: (triton.cdiv(a["n"], a["ROWS"]),),
        sizes={"n": range(1, 100)},
        loss=ANY_LOSS,
    )
    for n in range(1, 100):
        y = torch.zeros(128, 64, device="cuda")
        bundle.launch("double_tiles", ones(128, 64), y, n)
        assert y[:n].eq(2).all() and not y[n:].any()


@triton.jit
def copy_by_descriptors(x, y, n):
    source = tl.make_tensor_descriptor(x, [n, 64], [64, 1], [16, 64])
    target = tl.make_tensor_descriptor(y, [n, 64], [64, 1], [16, 64])
    target.store([tl.program_id(0) * 16, 0], source.load([tl.program_id(0) * 16, 0]))


def test_a_graph_with_a_workspace_can_be_cloned(tmp_path):
    if torch.cuda.get_device_capability() < (9, 0):
        pytest.skip("a descriptor takes scratch only from sm_90 on")
    bundle = tritune.export_bundle(
        tmp_path / "copy",
        copy_by_descriptors,
        lambda n: (torch.rand(n, 64, device="cuda"), ones(n, 64), n),
        grid=lambda a: (triton.cdiv(a["n"], 16),),
        sizes={"n": range(16, 65)},
        name="copy",
    )
    x, y, workspace = 2 * ones(64, 64), ones(64, 64), ones(bundle.workspace_bytes // 4)
    bundle.launch("copy", x, x.clone(), 64, workspace=workspace)
    graph = torch.cuda.CUDAGraph(keep_graph=True)
    with torch.cuda.graph(graph):
        bundle.launch("copy", x, y, 40, workspace=workspace)
    clone, recorded = ctypes.c_void_p(), ctypes.c_void_p(graph.raw_cuda_graph())
    assert ctypes.CDLL("libcuda.so.1").cuGraphClone(ctypes.byref(clone), recorded) == 0
    graph.replay()
    assert y[:40].eq(2).all() and y[40:].eq(1).all()
