"""Spaces under tritune.autotune, in a batch and under the patch."""

import json

import pytest
import torch
import triton
import triton.language as tl

import tritune
from simple_kernels import blocks

N = 1000
ONES = torch.ones(N)


@triton.jit
def scale(x, out, n, BLOCK: tl.constexpr, WAIT: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, 2 * tl.load(x + at, at < n), at < n)


@pytest.fixture(autouse=True)
def body(twins, monkeypatch):
    """It is fastest with WAIT=0, and wrong if that comes with BLOCK=256."""
    import twins as twin_module  # importing it replaces PyTorch's CUDA functions

    wait = "if (!p->id[0]) for (volatile int w = 0; w < 200000 * WAIT;) w++;"
    result = f"{twin_module.EACH} out[i] = (BLOCK == 256 && !WAIT ? 3 : 2) * x[i];"
    monkeypatch.setitem(twin_module.BODIES, "scale", wait + result)


def space(**keywords):
    return tritune.ConfigSpace({"BLOCK": [64, 128, 256], "WAIT": [0, 1, 2]}, **keywords)


def launch(kernel, grid=blocks, n=N):
    out = torch.zeros(n)
    kernel[grid](torch.rand(n).fill_(1), out, n)
    assert (out == 2).all()
    return {outcome.description: outcome.verdict for outcome in kernel.report.outcomes}


def test_a_space_is_searched_checked_and_stored():
    def make():
        return tritune.autotune(space(conditions=[lambda c: c["BLOCK"] > 64]), ["n"])(scale)

    kernel = make()
    verdicts = launch(kernel)
    assert len(verdicts) == 6 and verdicts["BLOCK=256, WAIT=0"] == "wrong result"
    assert kernel.best_config.kwargs == {"BLOCK": 128, "WAIT": 0}
    assert min(kernel.configs_timings, key=kernel.configs_timings.get) is kernel.best_config
    assert len(json.loads(kernel.report.json)["search"]["trail"]) == 6
    launch(later := make())
    assert (later.report.choice, later.report.compiled) == ("stored", 0)
    assert later.best_config.kwargs == kernel.best_config.kwargs

    launch(loosened := tritune.autotune(space(conditions=[lambda c: c["BLOCK"] > 1]), ["n"])(scale))
    assert loosened.report.choice == "tuned"


def test_a_point_whose_grid_raises_or_that_is_pruned_costs_only_itself():
    def grid(meta):
        assert meta["BLOCK"] != 64, "not this one"
        return blocks(meta)

    def prune(configs, named, **_):
        return [config for config in configs if config.kwargs["WAIT"] * named["n"] < 2 * N]

    kernel = tritune.autotune(space(), ["n"], {"early_config_prune": prune})(scale)
    verdicts = launch(kernel, grid)
    assert len(verdicts) == 6 and verdicts["BLOCK=64, WAIT=1"] == "compile failed"
    assert "not this one" in str(kernel.report)


LIST = [triton.Config({"BLOCK": block, "WAIT": wait}) for block, wait in ((64, 0), (256, 1))]


def test_the_list_decides_what_is_right_around_it():
    kernel = tritune.autotune(tritune.ConfigSpace.around(LIST), [])(scale)
    verdicts = launch(kernel)
    assert sorted(verdicts.values()) == ["passed"] * 3 + ["wrong result"]
    assert kernel.best_config is LIST[0] and kernel.configs == LIST


def test_a_setting_searches_around_every_list_under_the_patch(stock):
    kernel = triton.autotune(LIST, [])(scale)
    tritune.patch_triton(search_around=True)
    assert len(launch(kernel)) == 4


def test_configs_that_a_program_assigns_take_the_place_of_the_space():
    kernel = tritune.autotune(space(), [])(scale)
    kernel.configs = LIST
    assert len(launch(kernel)) == 2


def test_a_batch_takes_a_kernel_with_a_space():
    kernel, batch = (
        tritune.autotune(tritune.ConfigSpace.around(LIST), ["n"])(scale),
        tritune.Batch(),
    )
    for n in (N, N // 2):
        batch.add(kernel, ONES[:n], torch.zeros(n), n, grid=blocks)
    assert [len(report.outcomes) for report in batch.tune()] == [4, 4]
    assert list(kernel.cache.values()) == [LIST[0]] * 2


def test_an_unknown_parameter_is_refused_at_decoration():
    with pytest.raises(tritune.InvalidError, match=r"'BLOK', which is no .* of scale; .* BLOCK"):
        tritune.autotune(tritune.ConfigSpace({"BLOK": [1, 2]}), [])(scale)
    tritune.autotune(tritune.ConfigSpace({"waves_per_eu": [1, 2]}), [])(scale)


def test_an_exhaustive_search_of_a_huge_space_is_refused():
    huge = tritune.ConfigSpace({"BLOCK": [64], "WAIT": range(4000)}, num_stages=range(1, 9))
    with pytest.raises(tritune.InvalidError, match=r"32000 points.*effort=full"):
        launch(tritune.autotune(huge, [], effort="exhaustive")(scale))
