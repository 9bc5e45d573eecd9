"""References, against which the right config wins though most are wrong."""

import functools
import gc

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import triton
import triton.language as tl
from jax.sharding import PartitionSpec

import tritune
import tritune.jax as tj
from lowered import SM90, verdicts
from on_host import host_call, substitute
from tritune.jax._trial import Trial

pytestmark = pytest.mark.filterwarnings("ignore:.*is deprecated:DeprecationWarning")
N = 64
X = np.arange(N, dtype="float32")
ONLY_THE_LAST = ["wrong result", "wrong result", "passed"]


def outvoted(declarations, statement, count=N, **options):
    """K is 2 in the right candidate."""
    loop = f"for (int i = 0; i < {count}; i++) {{ {statement}; }}"
    bodies = [loop.replace("K", factor) for factor in ("3", "(3)", "2")]
    return host_call(declarations, *bodies, **options)


def doubling(**options):
    return outvoted("const float *x, float *y", "y[i] = K * x[i]", **options)


@triton.jit
def scale(x, y, K: tl.constexpr):
    at = tl.arange(0, 64)
    tl.store(y + at, K * tl.load(x + at))


def with_triton(reference, *more, **options):
    options = {"kernel": scale, "K": 2, "grid": 1, **SM90, **options}
    return lambda x: tj.triton_call(x, *more, **{"out_type": x, **options}, reference=reference)


@pytest.fixture
def host_doubles(monkeypatch):
    substitute(monkeypatch, doubling())


def forget():
    jax.clear_caches()
    gc.collect()


@pytest.mark.parametrize("library", [jnp, np], ids=["jax", "numpy"])
def test_it_runs_only_while_tuning(library, host_doubles, choices):
    runs = []

    def reference(x):
        runs.append(x.shape)
        return library.multiply(x, 2)

    run = jax.jit(with_triton(reference))
    run.lower(X).compile()
    assert not runs
    np.testing.assert_array_equal(run(X), 2 * X)
    assert runs and verdicts(choices()[0]) == ONLY_THE_LAST
    runs.clear()
    np.testing.assert_array_equal(run(X + 1), 2 * X + 2)
    forget()
    np.testing.assert_array_equal(run(X), 2 * X)
    assert not runs and choices()[-1]["choice"] == "stored"


def test_its_code_joins_the_key(host_doubles, choices):
    def triple(x, by):
        return by * x

    np.testing.assert_array_equal(with_triton(jax.jit(lambda x: 2 * x))(X), 2 * X)
    np.testing.assert_array_equal(with_triton(jax.jit(lambda x: 3 * x))(X), 3 * X)
    np.testing.assert_array_equal(with_triton(functools.partial(triple, by=3))(X), 3 * X)
    assert [choice["choice"] for choice in choices()] == ["tuned"] * 3


def test_it_computes_while_jaxs_cpu_is_full_of_work_that_waits_for_it(host_doubles, choices):
    weights = 2 * jnp.eye(N)

    def reference(x):
        return (jnp.ones((512, 1)) * x @ weights)[0]

    double = with_triton(reference)
    run = jax.jit(lambda x, heavy: (double(x) / 2, heavy @ heavy))
    x, heavy = jnp.array(X), jnp.eye(128)
    for _ in range(80):
        x, heavy = run(x, heavy)
    np.testing.assert_array_equal(x, X)
    assert verdicts(choices()[0]) == ONLY_THE_LAST


@pytest.mark.parametrize("wrap", [jax.jit, lambda function: function], ids=["jit", "eager"])
def test_under_shard_map_and_vmap_it_sees_one_member(wrap, host_doubles, choices):
    def reference(x):
        assert x.shape == (N,)
        return x + jnp.ones(N) * x

    mesh, spec = jax.sharding.Mesh(jax.devices("cpu"), "i"), PartitionSpec("i")
    run = jax.shard_map(jax.vmap(with_triton(reference)), in_specs=spec, out_specs=spec)
    x = np.stack([X + shift for shift in range(4)])
    with jax.set_mesh(mesh):
        np.testing.assert_array_equal(wrap(run)(x), 2 * x)
    assert verdicts(choices()[0]) == ONLY_THE_LAST


@pytest.mark.parametrize("kind", ["alias", "ref"])
def test_an_array_that_is_updated(kind, monkeypatch, choices):
    substitute(monkeypatch, outvoted("const float *x, float *y", "y[i] += K * x[i]"))

    def reference(x, y):
        return y + 2 * x

    @jax.jit
    def run(x, y):
        if kind == "alias":
            return with_triton(reference, y, input_output_aliases={1: 0})(x)
        ref = jax.new_ref(y)
        with_triton(reference, ref, out_type=())(x)
        return ref[...]

    np.testing.assert_array_equal(run(X, X + 1), 3 * X + 1)
    assert verdicts(choices()[0]) == ONLY_THE_LAST


def test_a_zeroed_output_before_an_input_and_one_with_no_opinion(monkeypatch, choices):
    @triton.jit
    def kernel(y, x, work):
        pass

    call = outvoted("float *y, const float *x, float *work", "y[i] += K * x[i]; work[i] = 1")
    zeroing = [each._replace(args=[X.nbytes, None, None]) for each in call.candidates]
    substitute(monkeypatch, tritune.Call("run", zeroing))
    options = {"out_type": (X, X), "grid": 1, "zeroed_outputs": [0], **SM90}
    y, _ = tj.triton_call(x=X, kernel=kernel, reference=lambda x: (2 * x, None), **options)
    np.testing.assert_array_equal(y, 2 * X)
    assert verdicts(choices()[0]) == ONLY_THE_LAST


def add_twice(x, more, y):
    y[...] = 2 * x[...] + more["bias"][...]


@pytest.mark.parametrize("batch", [(), (1,), (3,), (2, 3)], ids=str)
def test_pallas_call_maps_it_over_a_batch(batch, monkeypatch, choices):
    statement, count = f"y[i] = K * x[i] + bias[i % {N}]", N * int(np.prod(batch))
    substitute(
        monkeypatch, outvoted("const float *x, const float *bias, float *y", statement, count)
    )

    def reference(x, more):
        assert x.shape == (N,)
        return 2 * x + more["bias"]

    run = tj.pallas_call(add_twice, X, reference=reference, **SM90)
    for _ in batch:
        run = jax.vmap(run, (-1, None), -1)
    x = np.arange(count, dtype="float32").reshape(N, *batch)
    np.testing.assert_array_equal(run(x, {"bias": X}).T, 2 * x.T + X)
    assert verdicts(choices()[0]) == ONLY_THE_LAST


def test_packed_and_wide_types_keep_their_values(monkeypatch, choices):
    def kernel(w, big, y, out):
        pass

    statement = "y[i] = w[i] >> 4 | w[i] << 4; out[i] = big[i] + K"
    declarations = "const uint8_t *w, const int64_t *big, uint8_t *y, int64_t *out"
    substitute(monkeypatch, outvoted(declarations, statement, N // 2))
    w, big = (np.arange(N) % 16 - 8).astype(jnp.int4), np.arange(N // 2) + 2**40
    swapped = w.reshape(-1, 2)[:, ::-1].reshape(-1)

    def reference(seen, big):
        assert (np.asarray(seen) == w).all()
        return swapped, big + 2

    with jax.enable_x64():
        y, out = tj.pallas_call(kernel, (w, big), reference=reference, **SM90)(w, big)
    assert (np.asarray(y) == swapped).all() and (np.asarray(out) == big + 2).all()
    assert verdicts(choices()[0]) == ONLY_THE_LAST


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        (lambda x: 1 / 0, "ZeroDivisionError"),
        (lambda x: None, "it returned no array"),
        (lambda x: (x, x), "it returned 2 outputs, but the call has 1"),
        (lambda x: x[1:], r"its output 0 has the shape \(63,\)"),
    ],
)
def test_its_failure_is_the_calls(reference, message, host_doubles):
    with pytest.raises(jax.errors.JaxRuntimeError, match=f"the reference failed: {message}"):
        with_triton(reference)(X).block_until_ready()


def test_a_calls_own_reference_writes_in_place(choices):
    call = doubling(reference=lambda stream, x, y: np.multiply(x, 2, out=y))
    np.testing.assert_array_equal(tj.call(call, X, out_type=X), 2 * X)
    assert verdicts(choices()[0]) == ONLY_THE_LAST


def test_gpu_memory_is_lent_through_dlpack(monkeypatch):
    monkeypatch.setattr(tritune._native, "xla_describe_device", lambda _: ("cuda", 1, 0))
    types = [jax.ShapeDtypeStruct((2, 3), kind) for kind in ("float32", jnp.bfloat16, jnp.int4)]
    lent = [Trial(None, [256] * 3, types).lend(number) for number in range(3)]
    assert {each.__dlpack_device__() for each in lent} == {(2, 1)}
    assert [tritune._native.dlpack_read(each.__dlpack__())[:3] for each in lent] == [
        (256, (2, 32, 1), [2, 3]),
        (256, (4, 16, 1), [2, 3]),
        (256, (1, 8, 1), [3]),
    ]


def test_an_exported_program_takes_the_stored_result_or_else_votes(python, tmp_path, host_doubles):
    checks = [jax.export.DisabledSafetyCheck.custom_call(tj.TARGET)]
    run = jax.jit(with_triton(lambda x: 2 * x))
    exported = jax.export.export(run, platforms=["cpu"], disabled_checks=checks)(X)
    np.testing.assert_array_equal(exported.call(X), 2 * X)
    (tmp_path / "exported").write_bytes(exported.serialize())
    script = """
        import jax, logging, numpy, pathlib, sys, tritune.jax
        logging.basicConfig(stream=sys.stdout)
        for cache in (True, False):
            tritune.jax.configure(cache=cache)
            jax.clear_caches()
            function = jax.export.deserialize(bytearray(pathlib.Path("exported").read_bytes()))
            for _ in range(2):
                print(function.call(numpy.ones(64, "float32"))[0])
    """
    lines = python(script).splitlines()
    assert lines[:2] + lines[-2:] == ["2.0", "2.0", "3.0", "3.0"]
    assert sum("has a reference that this process lacks" in line for line in lines) == 1


@pytest.mark.gpu
def test_on_a_gpu_with_triton_call(choices):
    configs = [triton.Config({"K": k}, num_warps=w) for k, w in ((3, 1), (3, 2), (2, 1))]
    kernel = triton.autotune(configs, key=[])(scale)
    weights = 2 * jnp.eye(N)
    options = {"kernel": kernel, "out_type": X, "grid": 1, "reference": lambda x: x @ weights}
    run = jax.jit(jax.vmap(lambda x: tj.triton_call(x + 1, **options)))
    for _ in range(3):
        np.testing.assert_array_equal(run(np.stack([X, X]))[1], 2 * X + 2)
    # XLA may first reach the loop's body under capture, which logs a look into the store.
    assert [verdicts(c) for c in choices() if "passed" in verdicts(c)] == [ONLY_THE_LAST]


@pytest.mark.gpu
def test_on_a_gpu_with_pallas_call_in_place(choices):
    def kernel(x, y, *, k):
        y[...] = k * x[...]

    double = tj.pallas_call(
        kernel,
        X,
        configs=[{"k": 3}, {"k": 3, "num_warps": 1}, {"k": 2}],
        input_output_aliases={0: 0},
        reference=lambda x: 2 * x,
    )
    mesh, spec = jax.sharding.Mesh(jax.devices()[:1], "i"), PartitionSpec("i")
    run = jax.shard_map(jax.vmap(double), mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False)
    x = np.stack([X, X + 1])
    np.testing.assert_array_equal(jax.jit(run)(x), 2 * x)
    assert verdicts(choices()[0]) == ONLY_THE_LAST
