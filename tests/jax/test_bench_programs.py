"""The benchmark's JAX programs: lowered for a GPU, and run on the CPU with host kernels."""

import functools
from types import SimpleNamespace

import jax
import numpy as np
import pytest

import tritune
import tritune.jax as tj
from lowered import SM90, sites
from tritune.bench import jax_calls, jax_layers, jax_programs, jax_speed
from tritune.bench.workloads import WORKLOADS

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
RMS_NORM = """
void norm(const tritune_program *p, const _Float16 *x, const _Float16 *weight, _Float16 *y) {
  float sum = 0, root = 1;
  x += p->id[0] * 2048, y += p->id[0] * 2048;
  for (int i = 0; i < 2048; i++) sum += (float)x[i] * (float)x[i];
  for (int i = 0; i < %d; i++) root = (root + sum / 2048 / root) / 2;
  for (int i = 0; i < 2048; i++) y[i] = (float)x[i] * (float)weight[i] / root;
}"""


@pytest.fixture(params=["tritune", "jax-triton"])
def for_h100(request):
    module = tj if request.param == "tritune" else request.getfixturevalue("jax_triton")
    return SimpleNamespace(triton_call=functools.partial(module.triton_call, **SM90))


@pytest.mark.parametrize("name", ["attention", "splitk"])
def test_a_workload_lowers_to_one_call_with_its_configs(for_h100, name):
    problem = jax_calls._Problem(for_h100, name, quick=True)
    (site,) = sites(problem.make_function("again"), *problem._inputs)
    workload = WORKLOADS[name]
    assert site.call.metadata == b"again" and len(site.call.candidates) == 2
    for candidate, config in zip(site.call.candidates, workload.configs, strict=False):
        assert tuple(candidate.grid) == (*workload.grid(config.kwargs), 1)[:3]
        assert candidate.args[-1] == (2 * np.prod(workload.output) if workload.zeroed else None)


def test_the_chain_lowers(for_h100):
    found = sites(functools.partial(jax_programs.chain, for_h100), np.zeros(4096, "f"))
    assert {len(site.call.candidates) for site in found} == {2}


def test_the_training_step_has_ten_kernels():
    calls = []

    def count(*arrays, kernel, out_type, grid, **constants):
        calls.append((kernel.fn.__name__, *constants.values()))
        return tj.triton_call(*arrays, kernel=kernel, out_type=out_type, grid=grid, **constants)

    def gradient_of(block):
        return jax.eval_shape(jax.grad(lambda *xs: block(*xs).sum(), (0, 1, 2)), *arrays)

    arrays = [jax.ShapeDtypeStruct(s, "bfloat16") for s in [(256, 128), (128, 512), (512, 128)]]
    assert gradient_of(jax_layers.make_block(count, 1)) == gradient_of(jax_layers.plain_block)
    assert len(set(calls)) == 10


def test_the_kernels_for_speed_lower_as_they_are_to_be_measured():
    a = jax.ShapeDtypeStruct((4096, 4096), "float16")
    (product,) = sites(functools.partial(jax_speed.multiply, **SM90), a, a)
    assert {param.divisibility for param in product.call.candidates[0].kernel.params} == {16}
    normalize = jax.vmap(functools.partial(jax_speed.normalize, **SM90), (0, None))
    (norm,) = sites(normalize, np.zeros((16, 8, 128), "float16"), np.zeros(128, "float16"))
    assert norm.call.candidates[0].grid == (8, 1, 16)


def test_first_calls_are_tuned_again_and_then_stored(choices, monkeypatch):
    kernels = [
        tritune.Kernel("norm", ["pointer"] * 3, driver="host", source=RMS_NORM % steps)
        for steps in (4, 5)
    ]
    call = tritune.Call("norm", [tritune.Candidate(each, (512,), [None] * 3) for each in kernels])
    monkeypatch.setattr(
        tj, "triton_call", lambda *a, out_type, **_: tj.call(call, *a, out_type=out_type)
    )
    problem = jax_calls.Tritune("rmsnorm", quick=True)
    for result in (problem.first_call(stored=False), problem.tune_again(), problem.tune_again()):
        assert 0 < result["measure"] < result["first run"] and not result["notes"]
        assert result["compile"] + result["measure"] + result["rest"] == pytest.approx(
            result["seconds"]
        )
    tj.configure()
    jax.clear_caches()
    assert problem.first_call(stored=True)["timed launches"] == 0
