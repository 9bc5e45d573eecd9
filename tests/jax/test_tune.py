"""tune on types alone, and the compiles of a whole module at once."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import host_kernels
import triton_cases as cases
import tritune
import tritune.jax as tj
from lowered import SM90, sites, verdicts
from on_host import host_call
from translated import scale
from tritune._compile_service import scheduler
from tritune.jax import _cut

X, TWO = np.arange(8, dtype="float32"), np.float32([2])


def type_of(array):
    return jax.ShapeDtypeStruct(array.shape, array.dtype)


def branches(taken, x, by, *, runs):
    def late(x):
        jax.debug.callback(lambda: runs.append(1))
        return jax.vmap(scale, (0, None))(x.reshape(2, 4), by).ravel()

    return jax.lax.cond(taken, late, lambda x: scale(x, by, reference=jnp.multiply), x)


def test_it_leaves_all_that_serving_needs_without_a_run(on_the_cpu, choices, compiles):
    runs = []
    function = jax.jit(functools.partial(branches, runs=runs))
    reports = tj.tune(function, True, type_of(X), by=TWO)
    assert [(r.choice, r.evidence["made_up_inputs"]) for r in reports] == [("tuned", True)] * 2
    assert len(compiles) == 4 and not runs
    jax.clear_caches()
    tj.configure(require_stored=True)
    for taken in (False, True):
        np.testing.assert_array_equal(function(taken, X, TWO), 2 * X)
    assert [(c["choice"], c["compiled"]) for c in choices()[2:]] == [("stored", 0)] * 2
    assert len(compiles) == 4 and runs


def test_real_data_overrules_it_and_then_stands(choices):
    """The first config is wrong only for an index that is not zero."""
    bodies = "*out = x[0]", "*out = x[*at]", "*out = at[0][x]"
    call = host_call("float *x, int *at, float *out", *bodies)
    take = functools.partial(tj.call, call, out_type=TWO)
    at = np.int32([3])
    tj.tune(take, type_of(X), type_of(at))
    assert take(X, at) == 3
    (again,) = tj.tune(take, type_of(X), type_of(at))
    made_up, real, _ = choices()
    assert verdicts(made_up) == ["passed"] * 3 and verdicts(real)[0] == "wrong result"
    assert again.outcomes[0].verdict == "wrong result" and "made_up_inputs" not in again.evidence


def test_every_kind_of_buffer_has_the_handlers_key(choices):
    shapes = {"bool": (3,), "int4": (2, 3), "uint16": (), "complex64": (2,), "bfloat16": (0, 2)}
    shapes |= {"float8_e4m3fn": (2,), "float8_e5m2fnuz": (2, 2), "float32": (1,), "int8": (2,)}
    arrays = [jnp.ones(shape, name) for name, shape in shapes.items()]
    declared = ", ".join(f"void *{name}_" for name in shapes) + ", float *out"
    call = host_call(declared, "*out = 1", "*out = 2 - 1")
    options = {"input_output_aliases": {7: 0}, "uncompared": "bool_"}
    function = functools.partial(tj.call, call, out_type=TWO, **options)
    tj.tune(function, *map(type_of, arrays))
    tj.configure(require_stored=True)
    assert function(*arrays) == 1 and choices()[0]["key"] == choices()[1]["key"]


def test_a_shard_is_what_is_tuned_and_failures_leave_the_other_reports():
    def function(x):
        bad = [host_kernels.candidate(4, body) for body in ("not C", "nor this")]
        failing = tj.call(tritune.Call("bad", bad), x, out_type=x)
        return failing + tj.call(host_kernels.call(4), x, out_type=x)

    mesh = jax.sharding.Mesh(jax.devices("cpu"), "i")
    sharded = jax.shard_map(function, mesh=mesh, in_specs=jax.P("i"), out_specs=jax.P("i"))
    with pytest.raises(tritune.Error, match="bad") as failure:
        tj.tune(sharded, type_of(X))
    (good,) = (each for each in failure.value.reports if each.winner)
    assert '"f32[4], f32[4]"' in good.json
    assert tj.tune(jnp.sin, type_of(X)) == []


def test_with_real_arrays_a_call_with_a_reference_is_tuned_too(on_the_cpu, choices):
    function = jax.jit(lambda x: scale(scale(x, TWO)[:4], TWO, reference=jnp.multiply))
    reports = tj.tune(function, X)
    assert [(r.choice, "reference=1" in r.json) for r in reports] == [
        ("tuned", True),
        ("tuned", False),
    ]
    assert [choice["choice"] for choice in choices()] == ["tuned"] * 2
    tj.configure(require_stored=True)
    np.testing.assert_array_equal(function(X), 4 * X[:4])


def test_all_kernels_are_compiling_when_the_first_is_done(monkeypatch, compiles):
    def copy(x, out):
        out[...] = x[...]

    def function(x):
        x = jax.jit(functools.partial(cases.add, tj, **SM90))(x, x)
        x = tj.pallas_call(copy, type_of(x), **SM90)(x)
        return jax.lax.cond(x[0] > 0, lambda: cases.add(tj, x, x, BLOCK=512, **SM90), lambda: x)

    jobs, count = [], _cut._Limit.count
    monkeypatch.setattr(
        _cut._Limit, "count", lambda *args: jobs.append(len(scheduler._state.jobs)) or count(*args)
    )
    assert len(sites(function, np.zeros(1024, "float32"))) == 3
    assert jobs == [3, 2, 1] and len(compiles) == 3 and not scheduler._state.jobs


@pytest.mark.gpu
@pytest.mark.parametrize("front_end", ["triton_call", "install"])
def test_on_a_gpu(front_end, request, choices):
    module = tj if front_end == "triton_call" else request.getfixturevalue("jax_triton")
    if front_end == "install":
        tj.install()
    case = cases.CASES["matmul_autotuned"]
    function, (a, b) = jax.jit(functools.partial(case.function, module)), case.arrays()
    (report,) = tj.tune(function, type_of(a), type_of(b))
    tj.configure(require_stored=True)
    np.testing.assert_allclose(function(a, b), case.expected(a, b), rtol=2e-2, atol=2e-2)
    assert (report.choice, choices()[-1]["choice"], choices()[-1]["compiled"]) == (
        "tuned",
        "stored",
        0,
    )
