"""tritune.jax.autotune, which tunes a whole function."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import triton
import triton.language as tl
from jax.experimental import pallas as pl

import tritune
import tritune.jax as tj
from lowered import SM90, verdicts, winner
from on_host import host_call
from tritune.jax import _autotune, _contest

X = np.arange(1, 13, dtype="float32")
WAIT = "for (volatile int i = 0; i < {};) i++; *y = *x"
KINDS = [{"kind": kind} for kind in ("slow", "wrong", "fast")]


def copy_after(steps, x):
    return tj.call(host_call("float *x, float *y", WAIT.format(steps)), x[:1], out_type=x[:1])


def shifted(x, by=1, *, kind):
    first = copy_after(300_000 if kind == "slow" else 0, x)
    return {"shifted": x + first + by + (kind == "wrong")}


@triton.jit
def parts_kernel(x, parts, SIZE: tl.constexpr):
    total = tl.load(x + tl.program_id(0) * SIZE)
    for i in tl.static_range(1, SIZE):
        total += tl.load(x + tl.program_id(0) * SIZE + i)
    tl.store(parts + tl.program_id(0), total)


def total(x, *, split, **target):
    """Each of `split` programs sums a part, which leaves out a tail unless it divides the size."""
    for count in (split, 1)[split == 1 :]:
        options = {"out_type": jax.ShapeDtypeStruct((count,), x.dtype), "grid": count, **target}
        x = tj.triton_call(x, kernel=parts_kernel, SIZE=x.size // count, **options)
    return x


SPLITS = [{"split": split} for split in (1, 5, 4)]


def test_configs_may_change_shapes_and_kernels_and_a_server_compiles_nothing(
    on_the_cpu, choices, compiles, monkeypatch
):
    def tuned():
        return jax.jit(tj.autotune(SPLITS)(functools.partial(total, **SM90)))

    tj.tune(tuned(), jax.ShapeDtypeStruct(X.shape, X.dtype))
    (choice,) = (each for each in choices() if each["choice"] == "tuned")
    assert verdicts(choice) == ["passed", "wrong result", "passed"]
    compiles.clear()
    jax.clear_caches()
    tj.configure(require_stored=True)
    monkeypatch.delattr(_contest, "_prepare")
    assert tuned()(X) == X.sum() and not compiles
    with pytest.raises(tritune.Error, match=r"no choice is stored .*float32\[6\]"):
        tuned()(X[:6])


def tunings(choices):
    return [each for each in choices() if each["name"] == "shifted"]


def test_the_fastest_right_config_wins_and_real_arrays_overrule_made_up_ones(choices, caplog):
    def run(transform, x=X):
        result = transform(tj.autotune(KINDS)(shifted))(x)
        np.testing.assert_array_equal(result["shifted"], x + x[0] + 1)
        return ["made_up_inputs" in each["evidence"] for each in tunings(choices)]

    assert run(jax.jit) == run(jax.jit) == run(lambda f: f, 0 * X) == [True]
    assert run(lambda f: f) == run(lambda f: f) == run(jax.jit) == [True, False]
    for choice in tunings(choices):
        assert winner(choice) == "kind=fast" and verdicts(choice)[1] == "wrong result"
    assert "kind=wrong" in caplog.text


def test_other_arguments_and_the_kernels_code_are_part_of_the_problem(choices, monkeypatch):
    tuned = tj.autotune(KINDS[1:])(shifted)
    for by in (1, 1, 2):
        tuned(X, by=by)
    monkeypatch.setitem(globals(), "WAIT", WAIT + " + 1")
    tj.autotune(KINDS[1:])(shifted)(X, by=2)
    assert [each["choice"] for each in tunings(choices)] == ["tuned"] * 3


def test_a_pallas_kernel_is_known_by_its_code_and_its_blocks():
    def identify(factor, shift):
        def kernel(x, out):
            out[...] = factor * x[...]

        block = pl.BlockSpec((4,), lambda i: ((i + shift) % 3,))
        call = tj.pallas_call(kernel, X, grid=3, in_specs=[block], out_specs=block, **SM90)
        return _autotune._identify(jax.make_jaxpr(call)(X).jaxpr)

    assert len({identify(*each) for each in [(2, 0), (2, 0), (3, 0), (2, 1)]}) == 3


def test_each_timed_program_runs_the_function_every_time():
    count = host_call("float *x, float *y", "static float runs; *y = ++runs")
    traced = jax.make_jaxpr(lambda x: tj.call(count, x, out_type=x))(X[:1])
    assert jax.jit(_contest._repeated(traced))(X[:1]) == [_contest._RUNS]


def test_it_works_inside_transformations_and_with_any_argument():
    @tj.autotune([{"form": "product"}, {"form": "power"}])
    def square(x, scale, key, label, *, form):
        squared = x * x if form == "product" else x**2
        return (scale * squared).astype(jnp.result_type(x, scale)), jax.random.split(key)

    @jax.jit
    def loss(x, scale=0.5):
        squared, _ = square(x.astype("float16"), scale, jax.random.key(0), "text")
        assert squared.dtype == "float16"
        return squared.sum().astype("float32")

    rows = X.reshape(4, 3)
    np.testing.assert_array_equal(jax.vmap(jax.grad(loss), (0, None))(rows, 0.5), rows)
    mesh = jax.sharding.Mesh(jax.devices("cpu"), "i")
    sharded = jax.shard_map(jax.grad(loss), mesh=mesh, in_specs=jax.P("i"), out_specs=jax.P("i"))
    np.testing.assert_array_equal(jax.jit(sharded)(X), X)


def test_a_config_that_fails_costs_only_itself(choices, caplog):
    @tj.autotune([{"kind": kind} for kind in ("raises", "no code", "right", "longer", "right too")])
    def shifted(x, *, kind):
        if kind == "raises":
            raise ValueError("no such kind")
        return jnp.tile(x, 1 + (kind == "longer")) + copy_after("?" if kind == "no code" else 0, x)

    np.testing.assert_array_equal(shifted(X), X + 1)
    assert verdicts(tunings(choices)[0]) == ["compile failed", "passed", "passed"]
    assert "no such kind" in caplog.text and "it returns float32[24]" in caplog.text


def test_settings_may_ask_for_the_first_config(choices):
    tj.configure(first_config=True)
    assert tj.autotune(KINDS[1:])(shifted)(X)["shifted"][0] == 4 and not tunings(choices)


def test_bad_use_is_named():
    with pytest.raises(TypeError, match="list of dicts"):
        tj.autotune(shifted)
    with pytest.raises(tritune.InvalidError, match="empty"):
        tj.autotune([])
    with pytest.raises(tritune.InvalidError, match="takes no Ref"):
        tj.autotune(KINDS)(shifted)(jax.new_ref(jnp.array(X)))
    with pytest.raises(tritune.Error, match="not its argument"):
        jax.jit(lambda y: tj.autotune(KINDS)(lambda x, kind: x + y)(y))(X)
    with pytest.raises(tritune.Error, match="none of the 2 candidates passed"):
        tj.autotune([{"steps": "?"}, {"steps": "??"}])(lambda x, steps: copy_after(steps, x))(X)


@pytest.mark.gpu
def test_the_blocks_of_jaxs_attention_on_a_gpu(choices):
    attention = pytest.importorskip(
        "jax.experimental.pallas.ops.gpu.attention", reason="this JAX has no such kernel"
    )

    @tj.autotune([{"block": block} for block in (32, 64, 128)])
    def attend(q, k, v, *, block):
        sizes = attention.BlockSizes(block_q=block, block_k=block)
        return attention.mha(q, k, v, None, sm_scale=0.125, block_sizes=sizes)

    q, k, v = jax.random.normal(jax.random.key(0), (3, 2, 512, 4, 64), "float16")
    expected = jax.nn.dot_product_attention(q, k, v)
    np.testing.assert_allclose(attend(q, k, v), expected, atol=1e-2)
    assert verdicts(choices()[-1]) == ["passed"] * 3


@pytest.mark.gpu
def test_on_a_gpu(choices):
    assert jax.jit(tj.autotune(SPLITS)(total))(X) == X.sum()
    (choice,) = (each for each in choices() if each["choice"] == "tuned")
    assert verdicts(choice) == ["passed", "wrong result", "passed"]
