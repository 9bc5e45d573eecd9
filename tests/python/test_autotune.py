"""What triton.autotune's arguments mean, with twins on the host driver."""

import contextlib
import inspect
import threading

import pytest
import torch
import triton

import tritune
from simple_kernels import BLOCKS, add, blocks, total
from sources import source_of
from tritune._compile_service import find_stored
from tritune._compile_service.children import Child
from tritune._library.settings import Settings

N = 3000
ONES = torch.ones(N)


def launch(kernel, n=N, **kwargs):
    out = torch.zeros(N)
    kernel[blocks](ONES, ONES, out, n, **kwargs)
    assert out.sum() == 2 * n
    return kernel


def blocks_tried(kernel):
    return [config.kwargs["BLOCK"] for config in kernel.configs_timings]


def test_it_takes_tritons_arguments_in_tritons_order():
    ours, theirs = (inspect.signature(each.autotune).parameters for each in (tritune, triton))
    defaults = [(name, param.default) for name, param in theirs.items()]
    assert [(name, param.default) for name, param in ours.items()][: len(theirs)] == defaults


def test_a_key_that_is_no_parameter_and_a_dict_for_a_config_are_named(caplog):
    with contextlib.suppress(ValueError):  # a later Triton refuses it
        tritune.autotune([triton.Config({"BLOCK": 64})], ["n", "N"])(add)
    assert "add: the key has 'N', which is no parameter" in caplog.text
    with pytest.raises(TypeError, match=r"give triton\.Config"):
        tritune.autotune([{"BLOCK": 64}], ["n"])(add)


def test_each_key_is_tuned_once_and_then_stored(twins, capsys, monkeypatch):
    ignored = {"warmup": 1, "rep": 1, "use_cuda_graph": True, "do_bench": 1, "cache_results": False}
    kernel = launch(tritune.autotune(BLOCKS, ["n"], **ignored)(add))
    first = kernel.report
    assert first.choice == "tuned" and kernel.best_config is BLOCKS[first.winner_index]
    assert first.outcomes[0].description == "BLOCK=128, num_warps=4, num_stages=3"
    assert kernel.cache == {(N, *["torch.float32"] * 3): kernel.best_config}
    assert launch(kernel).report is first
    assert launch(kernel, 100).report.choice == "tuned"
    kernel.cache.clear()
    monkeypatch.setenv("TRITON_PRINT_AUTOTUNING", "1")
    assert launch(kernel).report.choice == "stored"
    printed = capsys.readouterr().out
    assert f"with key as {next(iter(kernel.cache))}" in printed and str(kernel.report) in printed


def test_a_stored_winner_serves_other_sizes_and_alignments_under_its_key(twins):
    winner = launch(tritune.autotune(BLOCKS, [])(add), 2048).best_config
    for n in (1, 77):
        kernel = launch(tritune.autotune(BLOCKS, [], require_stored=True)(add), n)
        assert kernel.best_config is winner


def test_configs_can_be_replaced_and_one_config_is_not_tuned(twins):
    kernel = tritune.autotune(BLOCKS, ["n"])(add)
    kernel.configs = BLOCKS[1:2]
    assert launch(kernel).best_config is BLOCKS[1] and kernel.report is None
    assert launch(tritune.autotune([], [])(add), BLOCK=64).best_config.num_warps == 4


def test_a_reference_checks_even_a_single_config(twins):
    def right(x, y, out, n):
        torch.add(x, y, out=out)

    assert launch(tritune.autotune(BLOCKS[:1], [], reference=right)(add)).report.winner
    kernel = tritune.autotune(BLOCKS[:1], [], reference=lambda x, y, out, n: out.fill_(3))(add)
    with pytest.raises(tritune.Error, match="wrong result"):
        launch(kernel)
    assert kernel.report.winner is None and not kernel.cache


def test_pruning(twins):
    def early(configs, named, **kwargs):
        assert named["n"] == N and kwargs["grid"] is blocks
        return configs[1:]

    by = {"early_config_prune": early}
    assert blocks_tried(launch(tritune.autotune(BLOCKS, [], by)(add))) == [256, 1024]
    by = {"perf_model": lambda BLOCK, **_: abs(BLOCK - 300), "top_k": 2}
    assert blocks_tried(launch(tritune.autotune(BLOCKS, [], by)(add))) == [256, 128]


def test_heuristics_above_and_below(twins):
    warps = [triton.Config({}, num_warps=each) for each in (2, 8)]
    below = triton.heuristics({"BLOCK": lambda args: 32 * args["num_warps"]})
    kernel, out = tritune.autotune(warps, [])(below(add)), torch.zeros(N)
    compiled = kernel[blocks](ONES, ONES, out, N)
    assert f'"BLOCK": {32 * kernel.best_config.num_warps}' in compiled.kernel.metadata
    above = triton.heuristics({"BLOCK": lambda args: triton.next_power_of_2(args["n"])})
    kernel = launch(above(tritune.autotune(warps, ["BLOCK"])(add)))
    assert [key[0] for key in kernel.fn.cache] == [4096] and (out == 2).all()


def test_a_keyword_that_a_config_also_gives_is_refused_cold_and_warm(twins):
    kernel = tritune.autotune(BLOCKS, [])(add)
    for _ in ("cold", "warm"):
        with pytest.raises(ValueError, match="both the launch and the config give BLOCK"):
            launch(kernel, BLOCK=128)
        launch(kernel)


def test_bad_configs_cost_only_themselves(twins):
    configs = [triton.Config({"BLOCK": 100}), triton.Config({"BLOCK": 64}, num_warps=3), *BLOCKS]
    kernel, out = tritune.autotune(configs, [])(add), torch.zeros(N)
    kernel[lambda meta: (2**40,) if meta["BLOCK"] == 128 else blocks(meta)](ONES, ONES, out, N)
    messages = [outcome.message for outcome in kernel.report.outcomes]
    assert "power of 2" in messages[0] and "num_warps" in messages[1] and "a grid" in messages[2]
    assert messages[3:] == ["", ""] and (out == 2).all()
    assert kernel.configs_timings[configs[0]][0] == float("inf")


def test_an_update_is_applied_once_and_reset_to_zero_clears_first(twins):
    for options, expected in (({}, 9 + N), ({"reset_to_zero": ["out"], "restore_value": ["x"]}, N)):
        kernel = tritune.autotune(BLOCKS, [], **options)(total)
        out = torch.full((1,), 9.0)
        kernel[blocks](ONES, out, N)
        assert out == expected
        kernel[blocks](ONES, out, N)
        assert out == expected + N


def test_the_decorators_hooks_run_around_each_trial(twins):
    events = []

    def before(args, reset_only=False):
        events.append("reset" if reset_only else "before")
        assert args["BLOCK"] in (128, 256, 1024)
        args["out"].fill_(1)

    def after(args, exception):
        events.append(exception or "after")

    out = torch.full((1,), 9.0)
    tritune.autotune(BLOCKS, [], pre_hook=before, post_hook=after)(total)[blocks](ONES, out, N)
    assert out == N + 1 and len(events) > 6
    assert events == ["before", "after"] * (len(events) // 2) + ["reset"]


def test_an_exception_in_a_hook_is_raised_as_it_is(twins):
    kernel = tritune.autotune(BLOCKS, [], post_hook=lambda args, exception: 1 / 0)(total)
    out = torch.full((1,), 9.0)
    with pytest.raises(ZeroDivisionError):
        kernel[blocks](ONES, out, N)
    assert out == 9


@pytest.mark.parametrize(
    ("method", "args", "isolated"), [("zero_", (), True), ("fill_", (0,), False)]
)
def test_a_configs_hook_runs_in_process_only_if_it_must(twins, method, args, isolated):
    calls = []

    def hook(named):
        calls.append(named["out"].shape)
        getattr(named["out"], method)(*args)

    kernel = tritune.autotune([triton.Config(c.kwargs, pre_hook=hook) for c in BLOCKS], [])(total)
    out = torch.full((1,), 9.0)
    kernel[blocks](ONES, out, N)
    assert out == N and (len(calls) == len(BLOCKS) + 1) == isolated
    kernel[blocks](ONES, out, N)
    assert out == N


def test_a_kernel_that_reaches_beyond_its_view_is_tuned_with_the_storage(twins, caplog):
    for choice in ("tuned", "stored"):
        kernel, out = tritune.autotune(BLOCKS, [])(add), torch.zeros(N)
        kernel[blocks](ONES[:10], ONES[:10], out[:10], N)
        assert (out == 2).all() and kernel.report.choice == choice
    assert caplog.text.count("whole storages") == 1


def test_threads_share_one_tuning(twins, tmp_path):
    kernel = tritune.autotune(BLOCKS, [], cache=False, log_file=tmp_path / "log")(add)
    outs = torch.zeros(4, N + 8)
    threads = [threading.Thread(target=kernel[blocks], args=(ONES, ONES, out, N)) for out in outs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert outs.sum() == 8 * N and len((tmp_path / "log").read_text().splitlines()) == 1


def test_a_batch_fills_the_cache_and_launches_nothing(twins):
    kernel, batch, out = tritune.autotune(BLOCKS, ["n"])(add), tritune.Batch(), torch.zeros(N)
    for n in (100, 200, 200):
        batch.add(kernel, ONES, ONES, out, n=n, grid=blocks)
    assert [report.choice for report in batch.tune()] == ["tuned", "tuned"]
    last = kernel.report
    assert len(kernel.cache) == 2 and not out.any() and launch(kernel, 100).report is last
    with pytest.raises(TypeError, match="needs the keyword grid"):
        batch.add(kernel, ONES, ONES, out, 5)


@pytest.mark.parametrize("hooks", [{}, {"post_hook": lambda args, exception: None}])
def test_one_failure_in_a_batch_leaves_the_others_applied_and_reported(twins, hooks):
    good = tritune.autotune(BLOCKS, ["n"], **hooks)(add)
    twin = tritune.autotune(BLOCKS, ["n"], **hooks)(add)
    bad = tritune.autotune([triton.Config({"BLOCK": b}) for b in (100, 200)], ["n"])(add)
    batch = tritune.Batch()
    for kernel in (bad, good, twin):
        batch.add(kernel, ONES, ONES, torch.zeros(N), N, grid=blocks)
    with pytest.raises(tritune.Error, match="none of the 2") as caught:
        batch.tune()
    assert sorted(report.choice for report in caught.value.reports) == ["none", "tuned"]
    assert len(good.cache) == 1 and twin.cache == good.cache and not bad.cache


@pytest.mark.parametrize("pattern", ["[^t]*", "[!t]*", "[[:lower:]]dd"])
def test_a_batchs_filter_leaves_the_rest_untouched(twins, pattern):
    chosen = tritune.autotune(BLOCKS, [])(add)
    excluded = tritune.autotune(BLOCKS, [], reset_to_zero=["out"])(total)
    batch, out = tritune.Batch(), torch.ones(1)
    batch.add(chosen, ONES, ONES, torch.zeros(N), N, grid=blocks)
    batch.add(excluded, ONES, out, N, grid=blocks)
    assert [report.name for report in batch.tune(pattern)] == ["add"]
    assert chosen.cache and not excluded.cache and out == 1
    assert tritune.store.totals().records == 1


@pytest.mark.parametrize("settings", [{"cache": False}, {"cache_dir": "/dev/null/store"}])
def test_with_no_usable_store_a_new_key_runs_no_triton_compile(twins, monkeypatch, settings):
    asked, ask = [], Child.ask
    monkeypatch.setattr(Child, "ask", lambda *args: asked.append(1) or ask(*args))
    kernel = tritune.autotune(BLOCKS, ["n"], **settings)(add)
    first, second = (launch(kernel, n).report.compiled for n in (1024, 2048))
    assert len(asked) == len(BLOCKS) and second <= first - len(BLOCKS)  # the twins count too


def test_a_capture_carries_code_that_came_from_memory(twins, tmp_path):
    launch(tritune.autotune(BLOCKS, ["n"], cache=False)(add), 1024)
    captures = tmp_path / "captures"
    launch(tritune.autotune(BLOCKS, ["n"], cache=False, capture=captures)(add), 2048)
    batch = tritune.Batch()
    batch.add_captures(captures)
    batch.tune()
    keys = [source_of(add, ONES, ONES, ONES, 16, arch=80, **c.all_kwargs()) for c in BLOCKS]
    assert all(find_stored(Settings({}), f"triton-1:{each.code_key}") for each in keys)


@pytest.mark.filterwarnings("ignore:Dynamo does not know how to trace")
def test_under_torch_compile_a_kernel_with_hooks_runs_through_tritune(twins):
    configs = [triton.Config(config.kwargs, pre_hook=lambda args: None) for config in BLOCKS]
    kernel = tritune.autotune(configs, [])(add)

    @torch.compile(backend="eager")
    def function(x):
        out = torch.empty_like(x)
        kernel[(24,)](x * 2, x, out, N)
        return out + 1

    assert (function(ONES) == 4).all() and kernel.report.choice == "tuned"


def test_ctrl_c_stops_the_compilers(twins, python):
    script = """
        import os, signal, pytest, triton, tritune, twins
        from sources import X
        from test_compiler import remaining_children, unreliable

        twins.Twins(pytest.MonkeyPatch())
        configs = [triton.Config({"HOW": "hang"}, n) for n in (1, 2)]
        kernel = tritune.autotune(configs, [])(unreliable)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        os.register_at_fork(after_in_parent=lambda: signal.alarm(1))
        with pytest.raises(KeyboardInterrupt):
            kernel[(1,)](X)
        print(remaining_children(), tritune.store.totals().records)
    """
    assert python(script) == "[] 0\n"


def test_the_interpreter_gets_tritons_own_objects(python):
    script = """
        import torch, triton, tritune
        from simple_kernels import BLOCKS, add
        out = torch.zeros(4)
        tritune.autotune(BLOCKS[:1], [])(tritune.jit(add.fn))[(1,)](out + 1, out + 2, out, 4)
        tritune.patch_triton(jit=True)
        for autotune in (tritune.autotune, triton.autotune):
            kernel = autotune(BLOCKS, [], do_bench=lambda call, quantiles: [1.0] * 3)(add)
            kernel[(1,)](out, out, out, 4)
        print(out.tolist())
    """
    assert python(script, env={"TRITON_INTERPRET": "1"}) == "[12.0, 12.0, 12.0, 12.0]\n"
