"""triton_call and pallas_call, lowered for ROCm with no GPU. None of the code runs."""

import functools
from types import SimpleNamespace

import jax
import numpy as np
import pytest
import triton

import lowered
import pallas_cases
import triton_cases
import tritune
import tritune.jax as tj
from tritune.bench import pallas as jax_pallas

pytestmark = pytest.mark.filterwarnings("ignore:.*is deprecated:DeprecationWarning")
GFX942 = {"compute_capability": "gfx942"}
X, SQUARE = np.zeros(1024, "float32"), np.zeros((256, 256), "float16")
OPTIONS = [{}, {"waves_per_eu": 3}, {"matrix_instr_nonkdim": 16}, {"kpack": 2}]


def site(function, *args, **keywords):
    return lowered.site(functools.partial(function, **keywords), *args, platform="rocm")


def images(found):
    return [candidate.kernel.image for candidate in found.call.candidates]


def facts(found):
    launches = [
        (k.name, k.num_warps, k.shared_bytes, grid, args, [p.type for p in k.params])
        for k, grid, args, _ in found.call.candidates
    ]
    return found._replace(target=None, call=(found.call.driver, launches))


@pytest.mark.parametrize(
    "name", ["add", "scalars", "zeroed_histogram", "device_tma", "trees_and_heuristics"]
)
def test_the_call_is_jax_tritons_down_to_the_hsaco(name, jax_triton, monkeypatch):
    if not triton.__version__.startswith("3.6."):
        pytest.skip("jax-triton 0.4.1 cannot compile for AMD with the newest Triton")
    monkeypatch.setenv("TRITON_DISABLE_LINE_INFO", "1")
    library = jax_triton.triton_lib.triton_kernel_call_lib
    monkeypatch.setattr(library, "get_arch_details", lambda _: "gfx942:sramecc+:xnack-")
    case = triton_cases.CASES[name]
    ours, theirs = (
        site(functools.partial(case.function, module), *case.arrays(), **GFX942)
        for module in (tj, jax_triton)
    )
    assert facts(ours) == facts(theirs) and ours.call.driver == "hip"
    assert images(ours) == images(theirs)


def test_amds_options_come_from_a_config_or_from_backend_options():
    blocks = {"BM": 64, "BN": 64, "BK": 32}
    tuned = triton.autotune([triton.Config(blocks | each) for each in OPTIONS], [])
    matmul = functools.partial(triton_cases.run_matmul, tj, **GFX942)
    found = images(site(matmul, SQUARE, SQUARE, kernel=tuned(triton_cases.matmul)))
    assert len(set(found)) == 4
    assert images(site(matmul, SQUARE, SQUARE, backend_options=OPTIONS[1], **blocks)) == found[1:2]


@pytest.mark.parametrize("name", ["add_in_place", "softmax", "attention"])
def test_pallas_kernels_compile(name):
    function, shapes, dtype = pallas_cases.CASES[name]
    arrays = [np.zeros(shape, dtype) for shape in shapes]
    found = site(functools.partial(function, tj.pallas_call), *arrays, **GFX942)
    (launch,) = found.call.candidates
    accesses = ["read"] * len(found.operands) + ["write"] * len(found.results)
    assert [p.access for p in launch.kernel.params] == accesses
    assert launch.kernel.image_arch == "gfx942"


def test_a_pallas_config_takes_amds_options_and_nvidia_ignores_them():
    configs = [jax_pallas.CONFIGS[0] | {"num_stages": 2} | each for each in OPTIONS]
    matmul = functools.partial(pallas_cases.matmul, tj.pallas_call, configs=configs)
    assert len(set(images(site(matmul, SQUARE, SQUARE, **GFX942)))) == 4
    nvidia = lowered.site(functools.partial(matmul, **lowered.SM90), SQUARE, SQUARE)
    assert len({candidate.kernel.registers for candidate in nvidia.call.candidates}) == 1


def test_pallas_does_not_hold_amd_to_nvidias_rule_for_fp8():
    def narrow(x, out):
        out[...] = x[...].astype(out.dtype)

    out = jax.ShapeDtypeStruct(X.shape, jax.numpy.float8_e4m3fn)
    assert site(tj.pallas_call(narrow, out, **GFX942), X).call.driver == "hip"


def test_the_target_is_jaxs_device_and_pallas_has_one_stage_there(monkeypatch):
    local_devices, device = jax.local_devices, SimpleNamespace(compute_capability="gfx1100")
    monkeypatch.setattr(
        jax,
        "local_devices",
        lambda backend: [device] if backend == "rocm" else local_devices(backend=backend),
    )
    plain = site(functools.partial(triton_cases.add, tj), X, X)
    pallas = site(functools.partial(pallas_cases.add, tj.pallas_call), X, X)
    assert {each.call.candidates[0].kernel.image_arch for each in (plain, pallas)} == {"gfx1100"}
    assert pallas.call.candidates[0].description == "num_warps=4, num_stages=1"
    assert site(lambda x: tj.call(pallas.call, x, x, out_type=x), X).call.driver == "hip"


@pytest.mark.parametrize(
    ("arch", "cause"),
    [
        (None, "no AMD GPU here: give compute_capability, such as 'gfx942'"),
        (90, "runs on the cuda platform, and is lowered for rocm"),
        ("mi300", "like 90 or 'gfx942', not 'mi300'"),
    ],
)
def test_a_wrong_target_is_named(arch, cause):
    if arch is None and jax.default_backend() == "gpu":
        pytest.skip("there is a GPU")
    for add in (
        functools.partial(triton_cases.add, tj),
        functools.partial(pallas_cases.add, tj.pallas_call),
    ):
        with pytest.raises(tritune.Error, match=cause):
            site(add, X, X, compute_capability=arch)
