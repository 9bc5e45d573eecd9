"""The handler inside real JAX, running host kernels on the CPU platform."""

import gc
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import PartitionSpec

import host_kernels
import tritune
import tritune.jax as tj
from host_kernels import CRASHES, RIGHT, SLOW, WRONG, candidate
from lowered import verdicts, winner
from on_host import host_call

N = 1000
X = np.arange(N, dtype="float32")


def doubler(*bodies, n=N, **options):
    call = tritune.Call("scale", [candidate(n, body, 64, body) for body in bodies or (SLOW, RIGHT)])
    return lambda x: tj.call(call, x, out_type=x, **options)


def test_a_jitted_call_is_tuned_once_with_xlas_shapes(choices):
    double = jax.jit(doubler())
    for shift in range(3):
        np.testing.assert_array_equal(double(X + shift), 2 * (X + shift))
    (choice,) = choices()
    assert (choice["choice"], winner(choice)) == ("tuned", RIGHT)
    assert choice["key"]["arguments"] == "f32[1000], f32[1000]"


def test_eager_calls_and_several_sites_share_one_tuning(choices):
    double = doubler()
    with jax.disable_jit():
        np.testing.assert_array_equal(double(double(X)), 4 * X)
    np.testing.assert_array_equal(jax.jit(lambda x: double(double(x) + 1))(X), 4 * X + 2)
    assert [choice["choice"] for choice in choices()] == ["tuned"]


def test_scan_and_a_branch_that_is_first_taken_late():
    double = doubler()

    def step(x, taken):
        return jax.lax.cond(taken, double, lambda x: x + 1, x), None

    run = jax.jit(lambda x, taken: jax.lax.scan(step, x, taken)[0])
    np.testing.assert_array_equal(run(X, np.zeros(3, bool)), X + 3)
    np.testing.assert_array_equal(run(X, np.array([0, 1, 1], bool)), 4 * (X + 1))


def test_shard_map_knows_that_the_result_varies(choices):
    double, spec = doubler(), PartitionSpec("i")
    mesh = jax.sharding.Mesh(jax.devices("cpu"), "i")

    def body(x):
        assert jax.typeof(double(x)).manual_axis_type.varying == {"i"}
        return jax.lax.psum(double(x), "i")

    total = jax.jit(jax.shard_map(body, mesh=mesh, in_specs=spec, out_specs=PartitionSpec()))
    np.testing.assert_array_equal(total(np.concatenate([X, X + 1])), 4 * X + 2)
    assert [choice["choice"] for choice in choices()] == ["tuned"]


@pytest.mark.parametrize("has_side_effect", [False, True])
def test_a_derivative_comes_from_custom_vjp(has_side_effect):
    double = doubler(has_side_effect=has_side_effect)
    with pytest.raises(NotImplementedError, match="custom_vjp"):
        jax.grad(lambda x: double(x).sum())(X)
    function = jax.custom_vjp(double)
    function.defvjp(lambda x: (double(x), None), lambda _, gradient: (double(gradient),))
    gradient = jax.jit(jax.grad(lambda x: (function(x) * X).sum()))(X)
    np.testing.assert_array_equal(gradient, 2 * X)


def test_vmap_launches_for_each_member():
    x = np.arange(2 * N * 3, dtype="float32").reshape(2, N, 3)
    double = jax.vmap(jax.vmap(doubler(), 1, 1))
    np.testing.assert_array_equal(double(x), 2 * x)


def test_a_second_operand_in_place_is_updated_once():
    bodies = [body.replace("y[i] =", "y[i] +=") for body in (SLOW, RIGHT)]
    call = tritune.Call("accumulate", [candidate(N, body) for body in bodies])
    run = jax.jit(lambda x, y: tj.call(call, x, y, out_type=y, input_output_aliases={1: 0}))
    y = jnp.ones(N)
    for _ in range(3):
        np.testing.assert_array_equal(run(X, y), 2 * X + 1)


def test_a_result_with_its_own_parameter_may_alias_an_operand(choices):
    double = jax.jit(doubler(input_output_aliases={0: 0}), donate_argnums=0)
    np.testing.assert_array_equal(double(double(jnp.array(X))), 4 * X)
    assert verdicts(choices()[0]) == ["passed", "passed"]


@pytest.mark.parametrize(
    "function",
    [
        "test_handler.doubler()",
        pytest.param("lambda x: test_on_gpu.tuned_add(x, x)", marks=pytest.mark.gpu),
    ],
    ids=["cpu", "gpu"],
)
def test_an_executable_from_jaxs_compilation_cache_runs(python, choices, function):
    script = f"""
        import jax, numpy, test_handler, test_on_gpu
        jax.config.update("jax_compilation_cache_dir", "executables")
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        jax.config.update("jax_raise_persistent_cache_errors", True)
        jax.monitoring.register_event_listener(lambda event, **_: print(event))
        assert (numpy.asarray(jax.jit({function})(test_handler.X)) == 2 * test_handler.X).all()
    """
    assert ["cache_hits" in python(script) for _ in range(2)] == [False, True]
    assert [choice["choice"] for choice in choices()] == ["tuned", "stored"]


def test_bad_configs_are_rejected_and_the_input_is_kept(choices):
    clobbers, overruns = RIGHT + "; ((float *)x)[i] = -1", RIGHT + "; y[n] = 1"
    x = jnp.array(X)
    result = jax.jit(doubler(WRONG, clobbers, CRASHES, overruns, SLOW, RIGHT))(x)
    np.testing.assert_array_equal(result, 2 * X)
    np.testing.assert_array_equal(x, X)
    found = verdicts(choices()[0])
    assert found[0] == "wrong result" and found[1] != "passed"
    assert found[2:] == ["execution failed", "wrote out of bounds", "passed", "passed"]


def test_configs_may_all_leave_part_of_a_result_unwritten(choices):
    bodies = [f"if (i < 500) {{ {body}; }}" for body in (SLOW, RIGHT)]
    np.testing.assert_array_equal(jax.jit(doubler(*bodies))(X)[:500], 2 * X[:500])
    assert verdicts(choices()[0]) == ["passed", "passed"]


def test_a_zero_grid_succeeds():
    assert jax.jit(doubler(n=0))(X[:0]).shape == (0,)


def test_errors_are_jax_exceptions_with_our_message():
    with pytest.raises(jax.errors.JaxRuntimeError, match="none of the 2 candidates passed"):
        jax.jit(doubler(CRASHES, "not C"))(X).block_until_ready()
    with pytest.raises(jax.errors.JaxRuntimeError, match="buffers"):
        tj.call(host_kernels.call(N), out_type=X).block_until_ready()
    damaged = jax.jit(lambda x: jax.ffi.ffi_call(tj.TARGET, X)(x, opaque=b"damaged", other=1))
    with pytest.raises(jax.errors.JaxRuntimeError, match="call"):
        damaged.lower(X).compile()(X).block_until_ready()
    np.testing.assert_array_equal(doubler()(X), 2 * X)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"input_output_aliases": {1: 0}}, "there are 1 inputs, 1 outputs"),
        ({"input_output_aliases": {0: 0}, "out_type": X[:5]}, r"the output is float32\[5\]"),
        ({"out_type": (3, 4)}, "no shape and dtype"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        tj.call(host_kernels.call(N), X, **{"out_type": X, **options})


def test_a_side_effect_keeps_an_unused_call(choices):
    def run(**options):
        inner = jax.jit(doubler(**options))
        jax.jit(lambda x: (inner(x), x + 1)[1])(X).block_until_ready()
        return len(choices())

    assert (run(), run(has_side_effect=True)) == (0, 1)


def test_settings_apply_to_what_is_compiled_later(choices):
    tj.configure(require_stored=True)
    with pytest.raises(jax.errors.JaxRuntimeError, match="require_stored"):
        jax.jit(doubler())(X).block_until_ready()
    with pytest.raises(tritune.InvalidError, match="no_such"):
        tj.configure(no_such=1)
    tj.configure(default_config=True)
    jax.jit(doubler())(X).block_until_ready()
    assert (choices()[-1]["choice"], winner(choices()[-1])) == ("default", SLOW)


def test_the_state_is_freed_with_the_executable(choices):
    def modules():
        lines = Path("/proc/self/maps").read_text().splitlines()
        return {line.split()[4] for line in lines if "r-xp" in line and "(deleted)" in line}

    before = modules()
    double = jax.jit(doubler())
    double(X).block_until_ready()
    loaded = modules() - before
    assert loaded
    del double
    jax.clear_caches()
    gc.collect()
    assert not loaded & modules()
    jax.jit(doubler())(X).block_until_ready()
    assert [choice["choice"] for choice in choices()] == ["tuned", "stored"]


def test_an_exported_function_needs_no_compiler_and_no_triton(python, tmp_path):
    call, effect = host_kernels.call(N).compile(), {"has_side_effect": True}
    checks = [jax.export.DisabledSafetyCheck.custom_call(tj.TARGET)]
    function = jax.jit(lambda x: tj.call(call, x, out_type=x, **effect) + 1)
    exported = jax.export.export(function, platforms=["cpu"], disabled_checks=checks)(X)
    (tmp_path / "exported").write_bytes(exported.serialize())
    script = """
        import sys
        sys.modules["triton"] = None
        import jax, pathlib, tritune.jax
        function = jax.export.deserialize(bytearray(pathlib.Path("exported").read_bytes()))
        print(function.call(jax.numpy.arange(1000.0))[-1])
    """
    assert python(script, env={"TRITUNE_CC": "absent", "TRITUNE_CACHE": "0"}) == "1999.0\n"


def test_tune_fills_the_store_for_a_function(choices):
    small, large = doubler(n=500), doubler()
    function = jax.jit(lambda x: (small(x[:500]), large(large(x))))
    reports = tj.tune(function, X)
    assert [(r.choice, r.winner.description) for r in reports] == [("tuned", RIGHT)] * 2
    np.testing.assert_array_equal(function(X)[1], 4 * X)
    assert [(c["choice"], winner(c)) for c in choices()[-2:]] == [("stored", RIGHT)] * 2
    assert tj.tune(jnp.sin, X) == []


def test_kernels_that_share_a_name_and_shapes_both_stay_stored(choices):
    for _ in range(2):
        for sign in "+-":
            jax.jit(doubler(*(b.replace("= x", f"= {sign}x") for b in (SLOW, RIGHT))))(X)[0].item()
            jax.clear_caches()
            gc.collect()
    assert [choice["choice"] for choice in choices()] == ["tuned", "tuned", "stored", "stored"]


def test_one_call_is_a_problem_for_each_layout_of_its_arrays(choices):
    call = host_kernels.call(N)

    def run(x, **options):
        return jax.jit(lambda x: tj.call(call, x, out_type=X, **options))(x).block_until_ready()

    @jax.jit
    def both(x):
        return tj.call(call, x[:N], out_type=X), tj.call(call, x, out_type=X)

    jax.block_until_ready(both(np.tile(X, 2)))
    run(X, input_output_aliases={0: 0})
    tj.configure(require_stored=True)
    run(np.tile(X, 2))
    assert sorted((each["choice"], each["key"]["arguments"]) for each in choices()) == [
        ("stored", "f32[2000], f32[1000]"),
        ("tuned", "f32[1000], f32[1000]"),
        ("tuned", "f32[1000], f32[1000] at buffer 0+0"),
        ("tuned", "f32[2000], f32[1000]"),
    ]


def test_a_result_for_separate_inputs_answers_where_one_array_is_both(choices):
    call = host_call("float *x, float *y, float *out", "*out = *x + *y", "*out = *y + *x")
    x, y = jnp.ones(1), jnp.zeros(1)
    assert tj.call(call, x, y, out_type=x) == 1
    tj.configure(require_stored=True)
    assert jax.jit(lambda x: tj.call(call, x, x, out_type=x))(x) == 2
    assert choices()[-1]["key"]["arguments"] == "f32[1], f32[1] at buffer 0+0, f32[1]"
