"""`outputs` and `uncompared`."""

import jax
import numpy as np
import pytest
import triton
import triton.language as tl

import tritune
import tritune.jax as tj
from lowered import SM90, site
from on_host import host_call

pytestmark = pytest.mark.filterwarnings("ignore:.*is deprecated:DeprecationWarning")
X = np.ones(16, "float32")


@triton.jit
def spread(first, pair, n, last):
    at = tl.arange(0, 16)
    tl.store(first + at, tl.load(pair[0] + at) + n)
    tl.store(last + at, tl.load(pair[1] + at))


def with_triton(**options):
    def run(x):
        return tj.triton_call(
            pair=(x, x + 1), n=3, kernel=spread, out_type=(x, x), grid=1, **SM90, **options
        )

    return run


def split(x, extra, total, *rest):
    total[...] = x[...] + extra["bias"][...]
    rest[0][...] = x[...]


def with_pallas(kernel=split, **options):
    return lambda x: tj.pallas_call(kernel, (x, x), **SM90, **options)(x, {"bias": x + 1})


def test_triton_call_numbers_the_buffers_as_xla_has_them():
    assert site(with_triton(), X).attributes == {}
    found = site(with_triton(outputs="last, first", uncompared=["pair"]), X)
    assert found.aliases == {0: 1}
    assert found.attributes == {"outputs": b"0,3,4", "uncompared": b"1,2"}


@pytest.mark.parametrize("batched", [False, True])
def test_pallas_call_knows_the_refs_by_the_kernels_names(batched):
    run = with_pallas(outputs=["total"], uncompared="rest", input_output_aliases={0: 1})
    found = site(jax.vmap(run), np.stack([X, X])) if batched else site(run, X)
    assert found.attributes == {"outputs": b"2", "uncompared": b"0,3"}
    names = [param.name for param in found.call.candidates[0].kernel.params]
    assert names == ["x", "extra['bias']", "total", "rest[0]"]


def test_renamed_refs_get_their_new_names_from_a_store_that_has_the_code():
    def renamed(y, more, out, other):
        split(y, more, out, other)

    assert site(with_pallas(name="same"), X).attributes == {}
    kernel = site(with_pallas(renamed, name="same"), X).call.candidates[0].kernel
    assert [param.name for param in kernel.params] == ["y", "more['bias']", "out", "other"]


@pytest.mark.parametrize("make", [with_triton, with_pallas])
def test_a_wrong_name_is_refused_when_tracing(make):
    with pytest.raises(
        tritune.InvalidError, match=r"outputs names 'n', but the arrays of sp\w+ are"
    ):
        jax.eval_shape(make(outputs=["n"]), X)
    with pytest.raises(tritune.InvalidError, match="uncompared names '4'"):
        jax.eval_shape(make(uncompared=[4]), X)
    with pytest.raises(TypeError, match="outputs takes names"):
        jax.eval_shape(make(outputs=[X]), X)


def test_a_kernels_own_parameter_keeps_its_keyword():
    @triton.jit
    def kernel(reference, outputs, out, uncompared: tl.constexpr):
        tl.store(out, tl.load(reference) + uncompared)

    def run(x):
        keywords = {"reference": x, "outputs": None, "uncompared": 2}
        return tj.triton_call(kernel=kernel, out_type=x, grid=1, **SM90, **keywords)

    found = site(run, X)
    assert (found.attributes, len(found.operands)) == ({}, 1)


def test_sites_of_an_exported_program_that_differ_in_them_are_tuned_apart(choices):
    bodies = [f"*out = *x; *work = {value}" for value in ("1", "1.0", "2")]
    call = host_call("const float *x, float *out, float *work", *bodies)
    x = X[:1]

    def run(x):
        options = [{}, {"outputs": "out"}, {"uncompared": ["work"]}, {"outputs": [1]}]
        for each in options:
            x = tj.call(call, x, out_type=(x, x), **each)[0]
        return x

    checks = [jax.export.DisabledSafetyCheck.custom_call(tj.TARGET)]
    exported = jax.export.export(jax.jit(run), platforms=["cpu"], disabled_checks=checks)(x)
    np.testing.assert_array_equal(exported.call(x), x)
    assert [choice["choice"] for choice in choices()] == ["tuned"] * 3
    third = [choice["candidates"][2]["verdict"] for choice in choices()]
    assert third == ["wrong result", "passed", "passed"]
