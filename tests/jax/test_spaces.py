"""Spaces in triton_call and pallas_call. Without a GPU, the search runs twins in C on the CPU."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import triton
import triton.language as tl
from jax.experimental import pallas as pl

import tritune
import tritune.jax as tj
from lowered import SM90, site

N = 1024
X = np.arange(N, dtype="float32")
TWIN = """
void twin(const tritune_program *p, const float *x, float *y) {
  if (!p->id[0]) for (volatile int w = 0; w < 200000 * %d;) w++;
  for (int i = 0; i < 1024; i++) y[i] = %d * x[i];
}"""


@triton.jit
def double(x, y, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, 2 * tl.load(x + at))


def pallas_double(x, y):
    y[...] = 2 * x[...]


def space(**keywords):
    return tritune.ConfigSpace({"BLOCK": [64, 128, 256, 512]}, num_warps=[1, 2, 4], **keywords)


def by_triton(configs, **keywords):
    kernel = tritune.autotune(configs, [])(double)
    options = {"kernel": kernel, "out_type": X, "grid": lambda meta: N // meta["BLOCK"]}
    return lambda x: tj.triton_call(x, **options, **keywords)


def by_pallas(configs, **keywords):
    def spec(config):
        return pl.BlockSpec((config["BLOCK"],), lambda i: (i,))

    return tj.pallas_call(
        pallas_double,
        jax.ShapeDtypeStruct(X.shape, X.dtype),
        configs=configs,
        grid=lambda config: (N // config["BLOCK"],),
        in_specs=lambda config: [spec(config)],
        out_specs=spec,
        **keywords,
    )


both = pytest.mark.parametrize("front_end", [by_triton, by_pallas])


@pytest.fixture
def on_the_host(monkeypatch):
    """Two warps are the fastest with BLOCK=256, and everything with four warps is wrong."""

    def compile_twin(backend, tag):
        config = backend._configs[tag]
        wait = 0 if config.description.startswith("BLOCK=256, num_warps=2") else 1
        source = TWIN % (wait, 3 if "num_warps=4" in config.description else 2)
        params = [("pointer", "x"), ("pointer", "y")]
        kernel = tritune.Kernel(
            "twin", [tritune.Param(*p) for p in params], driver="host", source=source
        )
        return [("", kernel._handle, (1,), [("pointer", 0)] * 2, config.identity, tag)]

    monkeypatch.setattr("tritune.jax._search._Backend.compile", compile_twin)
    monkeypatch.setattr(
        "tritune.jax._search._find_device", lambda *_: (jax.devices("cpu")[0], "host")
    )


def descriptions(function, x=X):
    return [candidate.description for candidate in site(function, x).call.candidates]


@both
def test_the_program_holds_the_best_few_and_a_later_lowering_does_not_search(
    front_end, on_the_host, choices
):
    def make():
        return front_end(space(conditions=[lambda c: c["num_warps"] < 4]), **SM90)

    held = descriptions(make())
    assert held[0].startswith("BLOCK=256, num_warps=2") and 4 <= len(held) <= 7
    jax.clear_caches()
    assert descriptions(make()) == held
    (choice,) = choices()
    assert len(choice["search"]["trail"]) == 8


def test_a_space_is_searched_once_for_a_range_of_sizes(on_the_host, choices):
    @tritune.autotune(space(), ["n"], buckets={"n": "pow2"})
    @triton.jit
    def first(x, y, n, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(y + at, 2 * tl.load(x + at, at < n), at < n)

    def held(n):
        options = {"kernel": first, "out_type": X, "grid": lambda meta: N // meta["BLOCK"], **SM90}
        return descriptions(lambda x: tj.triton_call(x, n=n, **options))

    assert held(1000) == held(1024)
    assert [choice["key"]["arguments"].split(",")[0] for choice in choices()] == ["n=513..1024"]


@both
def test_a_reference_fixes_the_answer_of_the_search(front_end, on_the_host):
    held = descriptions(front_end(space(), reference=lambda x: 3 * x, **SM90))
    assert len(held) == 4 and all("num_warps=4" in each for each in held)


@both
def test_without_the_gpu_the_program_holds_unlike_configs(front_end, caplog):
    small = tritune.ConfigSpace({"BLOCK": [64, 512]})
    assert sorted(each[:8] for each in descriptions(front_end(small, compute_capability=80))) == [
        "BLOCK=51",
        "BLOCK=64",
    ]
    assert "cannot be searched without its GPU" in caplog.text


def test_each_config_of_a_space_is_batched_under_vmap():
    batched = jax.vmap(by_pallas(tritune.ConfigSpace({"BLOCK": [64, 512]}), compute_capability=80))
    candidates = site(batched, np.stack([X] * 3)).call.candidates
    assert sorted(int(np.prod(candidate.grid)) for candidate in candidates) == [3 * 2, 3 * 16]


def test_a_keyword_selects_within_a_space_and_a_setting_spans_a_list():
    listed = [triton.Config({"BLOCK": 64}, num_warps=1), triton.Config({"BLOCK": 128}, num_warps=2)]
    assert len(descriptions(by_triton(space(), BLOCK=64, compute_capability=80))) == 3
    tj.configure(search_around=True)
    assert len(descriptions(by_triton(listed, compute_capability=80))) == 4


@pytest.mark.gpu
@both
def test_on_a_gpu(front_end, choices):
    function = jax.jit(front_end(space(), reference=lambda x: 2 * x))
    np.testing.assert_array_equal(function(jnp.asarray(X)), 2 * X)
    search, race = choices()
    assert len(search["search"]["trail"]) == 12 and json.dumps(race).count('"passed"') >= 4
