"""Triton's AMD back end, with no GPU. The code objects are real, and none of them runs."""

import pytest
import torch
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.tools.tensor_descriptor import TensorDescriptor

import tritune
from simple_kernels import add, double_tiles
from sources import X, compiled, source_of
from tritune import _triton

LARGE = torch.empty(2**29)[:64]


@triton.jit
def square(x, out):
    at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    tl.store(out + at, tl.dot(tl.load(x + at), tl.load(x + at)))


def kernel_of(source):
    return _triton.lower(source, compiled(source))[0]


@pytest.mark.parametrize(("arch", "warp_size"), [("gfx90a", 64), ("gfx942", 64), ("gfx1100", 32)])
def test_the_hsaco_is_tritons_own(arch, warp_size):
    signature = {"x": "*fp32", "y": "*fp32", "out": "*fp32", "n": "i32", "BLOCK": "constexpr"}
    aligned, small = ["tt.divisibility", 16], ["tt.pointer_range", 32]
    attributes = {(0,): [aligned, small], (1,): [small], (2,): [aligned]}
    theirs = triton.compile(
        ASTSource(add, signature, {"BLOCK": 256}, attributes),
        target=GPUTarget("hip", arch, warp_size),
        options={"num_warps": 2},
    )
    source = source_of(add, X, X[1:], LARGE, 5, BLOCK=256, num_warps=2, arch=f"{arch}:xnack-")
    kernel = kernel_of(source)
    assert kernel.image == theirs.asm["hsaco"]
    assert source.target.triton.warp_size == theirs.metadata.warp_size
    assert (kernel.driver, kernel.compute_capability) == ("hip", 0) and not kernel.source
    assert [p.access for p in kernel.params] == ["read", "read", "write", "unknown"]
    assert (kernel.image_arch, kernel.num_warps) == (arch, 2) and kernel.registers > 0


def test_each_of_amds_options_reaches_the_compiler():
    options = [{}, {"waves_per_eu": 3}, {"matrix_instr_nonkdim": 16}, {"kpack": 2}]
    sources = [source_of(square, X.half(), X, arch="gfx942", **each) for each in options]
    assert len({source.identity for source in sources}) == 4
    assert len({compiled(source).image for source in sources}) == 4


def test_one_vendors_option_is_refused_for_the_other():
    with pytest.raises(KeyError, match="waves_per_eu"):
        source_of(square, X, X, waves_per_eu=2)
    with pytest.raises(KeyError, match="maxnreg"):
        source_of(square, X, X, maxnreg=64, arch="gfx942")


def test_a_tensors_size_changes_the_code_but_not_the_config_or_an_export():
    small, large = (source_of(add, x, x, x, 16, 64, arch="gfx942") for x in (X, LARGE))
    assert small.identity == large.identity
    assert small.generalize([]).code_key == large.code_key != small.code_key
    assert "buffer_load" in compiled(small).texts["amdgcn"]
    assert "buffer_load" not in compiled(large).texts["amdgcn"]


def test_the_architecture_and_amds_knobs_are_part_of_a_target(monkeypatch):
    digests = [_triton.Target(arch).digest for arch in (90, "gfx942", "gfx950")]
    monkeypatch.setenv("AMDGCN_USE_BUFFER_ATOMICS", "0")
    assert len({*digests, _triton.Target("gfx942").digest}) == 4
    with pytest.raises(tritune.InvalidError, match="'gfx942' for AMD, not 'mi300'"):
        _triton.Target("mi300")


def test_a_descriptor_goes_in_pieces():
    tiles = TensorDescriptor.from_tensor(torch.zeros(64, 64), [8, 64])
    amd, ampere = (
        kernel_of(source_of(double_tiles, tiles, tiles, 8, arch=arch)) for arch in ("gfx942", 80)
    )
    assert amd.params == ampere.params


def test_a_cluster_is_refused():
    with pytest.raises(tritune.Error, match="num_ctas"):
        compiled(source_of(square, X, X, num_ctas=2, arch="gfx942"))


@pytest.mark.skipif(triton.__version__.startswith("3.6."), reason="it has no such descriptors")
def test_a_hardware_descriptor_is_refused():
    tiles = TensorDescriptor.from_tensor(torch.zeros(64, 64), [8, 64])
    with pytest.raises(tritune.Error, match="'source': AMD's hardware descriptors"):
        kernel_of(source_of(double_tiles, tiles, tiles, 8, arch="gfx1250"))


def test_random_launches_run_the_variant_for_their_specialization(python):
    script = """
        import pytest, torch, twins, test_dispatch
        torch.version.hip = "6.4"
        patch = pytest.MonkeyPatch()
        test_dispatch.check_random_launches(twins.Twins(patch, "gfx942"), patch, "gfx942")
    """
    python(script, env={"CUDA_VISIBLE_DEVICES": ""})
