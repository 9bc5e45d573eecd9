"""Real kernels, beside jax-triton on jaxlib and JAX's own Pallas."""

import functools
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import triton
import triton.language as tl
from jax.experimental import pallas as pl

import pallas_cases
import triton_cases as cases
import tritune
import tritune.jax as tj
from lowered import verdicts
from tritune.bench import pallas as jax_pallas

pytestmark = [pytest.mark.gpu, pytest.mark.filterwarnings("ignore::DeprecationWarning")]
CALLS = Path(__file__).parents[1] / "data/calls"
X = np.arange(4096, dtype="float32")
# XLA runs a function uncaptured, then captures it, then replays the graph.
RUNS = range(4)


@pytest.fixture(params=["triton_call", "install"])
def jt(request):
    if request.param == "triton_call":
        return tj
    module = request.getfixturevalue("jax_triton")
    tj.install()
    return module


def results(module, case):
    function = jax.jit(functools.partial(case.function, module))
    return [np.asarray(function(*case.arrays(seed))) for seed in RUNS]


def first_runs(module, case):
    """jaxlib allocates global scratch on the stream, which fails once XLA captures the call."""
    found = []
    for seed in RUNS:
        jax.clear_caches()
        function = jax.jit(functools.partial(case.function, module))
        found.append(np.asarray(function(*case.arrays(seed))))
    return found


@pytest.mark.parametrize("name", cases.CASES)
def test_every_kind_gives_jaxlibs_results_in_every_run(name, jax_triton, choices):
    case = cases.CASES[name]
    theirs = (first_runs if name == "device_tma" else results)(jax_triton, case)
    assert not choices()
    direct = results(tj, case)
    tj.install()
    installed = results(jax_triton, case)
    assert len(choices()) == 2
    close = {"rtol": case.tolerance, "atol": case.tolerance}
    for seed in RUNS:
        for ours in (direct[seed], installed[seed]):
            np.testing.assert_allclose(ours, case.expected(*case.arrays(seed)), **close)
            # While it tunes, jaxlib repeats an update of a second operand.
            if name != "in_place_second":
                np.testing.assert_allclose(
                    ours, theirs[seed], **close if "tuned" in name else {"rtol": 0}
                )


@pytest.mark.parametrize("path", sorted(CALLS.glob("*.call")), ids=lambda path: path.stem)
def test_jaxlibs_own_bytes_give_its_recorded_results(path):
    inputs = [jnp.array(np.load(each)) for each in sorted(CALLS.glob(f"{path.stem}.in*.npy"))]
    expected = np.load(path.with_suffix(".out.npy"))
    aliases = {"in_place_first": {0: 0}, "in_place_second": {1: 0}}.get(path.stem)
    options = {"out_type": expected, "input_output_aliases": aliases}
    function = jax.jit(functools.partial(tj.call, tritune.Call.load(path), **options))
    tolerance = 2e-2 if path.stem == "matmul_autotuned" else 0
    for _ in RUNS:
        np.testing.assert_allclose(function(*inputs), expected, rtol=tolerance, atol=tolerance)


def test_the_legacy_entry_point():
    jax.ffi.register_ffi_target("legacy", tritune.gpu_triton.get_custom_call(), "CUDA", 0)
    opaque = (CALLS / "add.call").read_bytes()
    x = jnp.arange(1000.0)
    add = jax.ffi.ffi_call("legacy", x, custom_call_api_version=2, legacy_backend_config=opaque)
    np.testing.assert_array_equal(add(x, x), 2 * x)


def test_an_autotuned_update_of_a_ref_adds_once(jt, choices):
    x, y = jnp.array(X), jax.new_ref(jnp.ones(4096))

    def update(x, y):
        jt.triton_call(x, y, False, kernel=cases.accumulate_kernel, out_type=(), grid=cases.over(x))

    jitted = jax.jit(update)
    for count, function in enumerate([jitted, jitted, jitted, update], 1):
        function(x, y)
        np.testing.assert_array_equal(y[...], 1 + count * X)
    assert verdicts(choices()[0]) == ["passed", "passed"]


def test_a_zero_grid_succeeds(jt):
    options = {"kernel": cases.add_kernel, "out_type": (), "grid": (4, 0)}

    @jax.jit
    def function(x):
        out = jax.new_ref(x)
        jt.triton_call(x, x.size, x, out, **options)
        return out[...]

    for _ in RUNS:
        np.testing.assert_array_equal(function(X), X)


def test_a_config_with_64_warps_is_skipped(jt, choices, caplog):
    configs = [triton.Config({}, num_warps=warps) for warps in (64, 4, 2)]
    options = {"kernel": triton.autotune(configs, [])(cases.add_kernel), "grid": cases.over(X)}
    np.testing.assert_array_equal(jt.triton_call(X, X.size, X, out_type=X, **options), 2 * X)
    assert verdicts(choices()[0]) == ["does not fit the device", "passed", "passed"]


@triton.jit
def faulty(x, out, FAULT: tl.constexpr, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + at)
    tl.store(out + at, values * (3 if FAULT == "wrong" else 2))
    if FAULT == "clobbers":
        tl.store(x + at, values + 1)
    if FAULT == "traps":
        tl.inline_asm_elementwise("trap; mov.b32 $0, 0;", "=r", [], tl.int32, False, 1)


def test_wrong_clobbering_and_trapping_configs_are_rejected(jt, choices):
    faults = [("wrong", 512), ("clobbers", 512), ("traps", 512), ("none", 128), ("none", 256)]
    configs = [triton.Config({"FAULT": fault, "BLOCK": block}) for fault, block in faults]
    x, kernel = jnp.array(X), triton.autotune(configs, [])(faulty)
    out = jt.triton_call(x, kernel=kernel, out_type=x, grid=cases.over(x))
    np.testing.assert_array_equal(out, 2 * X)
    np.testing.assert_array_equal(x + 0, X)
    wrong, clobbers, traps, *good = verdicts(choices()[0])
    assert (wrong, traps, good) == ("wrong result", "execution failed", ["passed", "passed"])
    assert clobbers in ("wrong result", "wrote out of bounds")


def test_an_error_is_a_jax_exception_with_our_message():
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"add_kernel.*2048"):
        cases.add(tj, X, X, num_warps=64).block_until_ready()


def test_outputs_in_any_place():
    x, y = X[:128], np.arange(128, dtype="int32")
    for found, expected in zip(cases.shuffled(tj, x, y), (y + 1, 2 * x, 4 * x), strict=True):
        np.testing.assert_array_equal(found, expected)


def tuned_add(x, y):
    kernel = cases.blocks(128, 256)(cases.add_kernel)
    return tj.triton_call(x, x.size, y, kernel=kernel, out_type=x, grid=cases.over(x))


def test_scan_shard_map_vmap_and_custom_vjp():
    scan = jax.jit(lambda x: jax.lax.scan(lambda y, _: (tuned_add(x, y), ()), x, length=5)[0])
    for _ in RUNS:
        np.testing.assert_array_equal(scan(X), 6 * X)
    mesh, spec = jax.sharding.Mesh(jax.devices()[:1], "i"), jax.sharding.PartitionSpec("i")
    sharded = jax.jit(jax.shard_map(tuned_add, mesh=mesh, in_specs=spec, out_specs=spec))
    np.testing.assert_array_equal(sharded(X, X), 2 * X)
    rows = X[:3003].reshape(3, 1001)  # which start at unaligned addresses
    np.testing.assert_array_equal(jax.vmap(tuned_add, (0, None))(rows, rows[0]), rows + rows[0])
    double = jax.custom_vjp(lambda x: tuned_add(x, x))
    double.defvjp(lambda x: (double(x), None), lambda _, g: (tuned_add(g, g),))
    np.testing.assert_array_equal(jax.jit(jax.grad(lambda x: (double(x) * X).sum()))(X), 2 * X)


@pytest.mark.parametrize("commands", ["default", "FUSION,CUSTOM_CALL,CONDITIONAL,WHILE"])
def test_a_branch_that_is_first_taken_late(python, commands):
    script = """
        import jax, numpy, test_on_gpu as t
        double = lambda x: t.tuned_add(x, x)
        function = jax.jit(lambda taken, x: jax.lax.cond(taken, double, lambda x: x + 1, x) * 3)
        for taken in (False, False, False, True, True, True, False):
            assert (function(taken, t.X) == 3 * (2 * t.X if taken else t.X + 1)).all()
    """
    flags = "" if commands == "default" else f" --xla_gpu_enable_command_buffer={commands}"
    python(script, env={"XLA_FLAGS": "--xla_gpu_graph_min_graph_size=1" + flags})


def test_tune_fills_the_store(choices):
    (report,) = tj.tune(tuned_add, X, X)
    np.testing.assert_array_equal(tuned_add(X, X), 2 * X)
    assert (report.choice, choices()[-1]["choice"]) == ("tuned", "stored")


def test_an_exported_function_needs_no_triton_and_no_ptxas(python, tmp_path, choices):
    checks = [jax.export.DisabledSafetyCheck.custom_call(tj.TARGET)]
    function = jax.jit(lambda x: pallas_cases.add(tj.pallas_call, tuned_add(x, x), x))
    exported = jax.export.export(function, disabled_checks=checks)(X)
    (tmp_path / "exported").write_bytes(exported.serialize())
    script = """
        import sys
        sys.modules["triton"] = None
        import jax, numpy, pathlib, tritune.jax
        function = jax.export.deserialize(bytearray(pathlib.Path("exported").read_bytes()))
        print(numpy.asarray(function.call(numpy.arange(4096, dtype="float32")))[-1])
    """
    assert python(script, env={"TRITUNE_PTXAS": "absent", "TRITUNE_CACHE": "0"}) == "12285.0\n"
    assert [choice["choice"] for choice in choices()] == ["tuned", "only"]


@pytest.mark.parametrize("name", [*pallas_cases.CASES, "matmul, tuned"])
def test_pallas_gives_jaxs_own_results(name, choices):
    function, shapes, dtype = pallas_cases.CASES[name.removesuffix(", tuned")]
    more = {"configs": jax_pallas.CONFIGS[:3]} if "tuned" in name else {}
    theirs = jax.jit(functools.partial(function, pl.pallas_call))
    ours = jax.jit(functools.partial(function, tj.pallas_call, **more))
    random = np.random.default_rng(0)
    inputs = [[random.normal(size=shape).astype(dtype) for shape in shapes] for _ in RUNS]
    expected = [np.asarray(theirs(*arrays)) for arrays in inputs]
    tolerance = 2e-3 if dtype == "float16" else 1e-6
    for arrays, answer in zip(inputs, expected, strict=True):
        np.testing.assert_allclose(ours(*arrays), answer, rtol=tolerance, atol=tolerance)
    assert set(verdicts(choices()[0])) <= {"passed", "not reached"}
