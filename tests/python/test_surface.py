"""Our kernel objects, held to Triton's. A test that takes `autotune` runs on both."""

import collections
import copy
import functools
import gc
import inspect
import json
import pickle
import weakref

import pytest
import torch
import triton
import triton.language as tl
from triton.runtime import Autotuner

import tritune
from simple_kernels import BLOCKS, add, blocks

N = 3000
ONES = torch.ones(N)
# What Triton's CompiledKernel has with another type, and what its JITFunction gains by compiling.
OTHER_TYPES = {"kernel", "metadata", "run", "module"}
COMPILERS_OWN = {"ASTSource", "CompiledKernel", "compile"}


@pytest.fixture(params=[triton, tritune], ids=["triton", "tritune"])
def autotune(request, stock):
    return request.param.autotune


def fresh(function=add, **options):
    return triton.jit(function.fn, **options)


def launch(kernel, n=N, grid=blocks, **kwargs):
    return kernel[grid](ONES, ONES, torch.zeros(N), n, **kwargs)


def block_of(compiled):
    return compiled.src.constants[(4,)]


def public(value):
    return {name for name in dir(value) if not name.startswith("_")}


def test_our_objects_have_every_public_name_of_tritons(stock):
    tuners = [each.autotune(BLOCKS[:2], ["n"])(fresh()) for each in (tritune, triton)]
    functions = [each.jit(add.fn) for each in (tritune, triton)]
    handles = [launch(function, BLOCK=64) for function in functions]
    for tuner in tuners:
        launch(tuner)
    for ours, theirs in (tuners, functions, handles, [each.metadata for each in handles]):
        assert public(theirs) - public(ours) - COMPILERS_OWN - set(dir(tuple)) == set()
        for name in sorted(public(theirs) - COMPILERS_OWN - OTHER_TYPES - set(dir(tuple))):
            own, their = getattr(ours, name), getattr(theirs, name)
            if inspect.ismethod(their):
                assert list(inspect.signature(own).parameters) == list(
                    inspect.signature(their).parameters
                ), name
            elif not isinstance(their, tuple):  # JSON gives lists
                assert isinstance(own, type(their)), name
    ours, theirs = handles
    for name in ("name", "packed_metadata", "function", "n_max_threads"):
        assert getattr(ours, name) == getattr(theirs, name)
    assert (ours.src.signature, ours.src.constants) == (theirs.src.signature, theirs.src.constants)
    assert ours.metadata._fields == theirs.metadata._fields
    target = ours.metadata.target
    assert target == theirs.metadata.target == target == {**target} and target["arch"] == 80
    assert {theirs.metadata.target, target, copy.deepcopy(target)} == {target}
    assert json.loads(json.dumps(vars(ours.metadata)))["target"] == target
    assert isinstance(ours, type(theirs)) and ours.metadata._replace(shared=4).shared == 4
    assert list(tuners[0].cache) == list(tuners[1].cache)


def test_a_config_that_is_changed_after_its_launch(autotune):
    config = triton.Config({"BLOCK": 64})
    kernel, calls = autotune([config], [])(fresh()), []
    for _ in range(3):
        assert block_of(launch(kernel)) == 64
    config.kwargs["BLOCK"] = 32
    assert block_of(launch(kernel)) == 32
    config.kwargs, config.num_warps = {"BLOCK": 64}, 2
    assert (block_of(launch(kernel)), launch(kernel).metadata.num_warps) == (64, 2)
    config.pre_hook = lambda args: calls.append(config.kwargs.update(BLOCK=32))
    assert block_of(launch(kernel)) == 32 and len(calls) == 1


def test_a_pruner_that_edits_its_configs_gets_right_results(twins):
    def fit(configs, args, **_):
        for config in configs:
            config.kwargs["BLOCK"] = triton.next_power_of_2(args["n"]) // 4
        return configs

    configs = [triton.Config({"BLOCK": 0}, num_warps=n) for n in (1, 2)]
    kernel = tritune.autotune(configs, ["n"], {"early_config_prune": fit}, default_config=True)(add)
    for n in (256, 512, 2048):
        out = torch.zeros(N)
        kernel[(4,)](ONES, ONES, out, n)
        assert out.sum() == 2 * n


def test_a_config_made_for_each_launch_costs_no_memory_and_no_new_variant(twins, monkeypatch):
    kernel = tritune.autotune(BLOCKS[:1], [])(add)
    first = launch(kernel)
    monkeypatch.setattr("tritune._launching.launcher.find_or_compile", None)
    monkeypatch.setattr("tritune._launching.launcher._MOST_ENTRIES", 8)
    made = []
    for _ in range(40):
        kernel.configs = [triton.Config({"BLOCK": 128})]
        made.append(weakref.ref(kernel.configs[0]))
        assert launch(kernel) is first
    assert sum(ref() is not None for ref in made) <= 10


def test_a_source_that_is_replaced_is_compiled_anew(autotune):
    @triton.jit
    def value():
        return 111

    @autotune([triton.Config({})], [])
    @triton.jit
    def put(out, F: tl.constexpr):
        tl.store(out, F() + 1000)

    out = torch.zeros(1, dtype=torch.int32)
    assert "1111" in put[(1,)](out, value).asm["ttir"]
    value._unsafe_update_src(value.src.replace("111", "222"))
    assert "1222" in put[(1,)](out, value).asm["ttir"]
    put.fn._unsafe_update_src(put.fn.src.replace("1000", "2000"))
    put.fn.device_caches.clear()
    assert "2222" in put[(1,)](out, value).asm["ttir"]


def test_a_copy_has_configs_and_a_function_of_its_own(autotune):
    kernel = autotune(BLOCKS[:1], ["n"])(fresh())
    launch(kernel)
    other = copy.copy(kernel)
    other.configs, other.cache = BLOCKS[1:2], {}
    assert (block_of(launch(other)), block_of(launch(kernel))) == (256, 128)
    other.fn = triton.heuristics({"n": lambda args: 1})(other.fn)
    assert other[(1,)](ONES, ONES, torch.zeros(N)).src.constants[(3,)] == 1


def test_a_kernels_class_makes_another_from_tritons_arguments(autotune):
    kernel = autotune(BLOCKS[:1], ["n"])(fresh())
    other = type(kernel)(kernel.fn, kernel.arg_names, BLOCKS[1:2], kernel.keys, None, None)
    assert block_of(launch(other)) == 256


@pytest.mark.skipif(not triton.__version__.startswith("3.6."), reason="it needs a list")
def test_one_config_needs_no_key(autotune):
    assert block_of(launch(autotune(BLOCKS[:1], None)(fresh()))) == 128


def test_cache_may_be_any_mapping_and_keys_may_change(autotune):
    kernel = autotune(BLOCKS[:2], ["n"])(fresh())
    kernel.cache = collections.UserDict()
    launch(kernel, 1024), launch(kernel, 1024)
    kernel.keys = []
    launch(kernel, 2048), launch(kernel, 512)
    kernel.keys.append("n")
    launch(kernel, 256)
    assert [key[0] for key in kernel.cache] == [1024, "torch.float32", 256]


def test_a_change_to_the_cache_shows_after_many_equal_launches(autotune):
    kernel = autotune(BLOCKS[:2], ["n"])(fresh())
    keys = [(n, *["torch.float32"] * 3) for n in (512, 1024)]
    for first, second in (BLOCKS[:2], BLOCKS[1::-1]):
        kernel.cache.update(zip(keys, (second, first), strict=True))
        assert {block_of(launch(kernel, int("1024"))) for _ in range(9)} == {first.kwargs["BLOCK"]}
        kernel.cache[keys[1]] = second
        assert block_of(launch(kernel, 1024)) == second.kwargs["BLOCK"]
        kernel.cache.clear()
        kernel.cache.update(dict.fromkeys(reversed(keys), first))
        assert block_of(launch(kernel, 1024)) == first.kwargs["BLOCK"]


@pytest.mark.parametrize("place", ["object", "class", "function", "bench"])
def test_a_wrapper_sees_each_call(autotune, monkeypatch, place):
    kernel, calls = autotune(BLOCKS[:2], [])(fresh()), []
    holder = {"object": kernel, "function": kernel.fn}.get(place, Autotuner)
    name = "_bench" if place == "bench" else "run"
    inner = getattr(holder, name)

    @functools.wraps(inner)
    def wrapper(*args, **kwargs):
        calls.append((kwargs["grid"], kwargs["warmup"]))
        return inner(*args, **kwargs)

    monkeypatch.setattr(holder, name, wrapper)
    launch(kernel), launch(kernel)
    assert calls[-2:] == [(blocks, False)] * 2 and len(kernel.cache) == 1
    if autotune is tritune.autotune:
        assert kernel.report.choice == "tuned" and len(calls) == 2
        assert kernel.best_config is BLOCKS[kernel.report.winner_index]


@pytest.mark.parametrize("place", ["object", "class"])
def test_a_wrapper_that_the_function_gets_later_sees_the_next_launch(autotune, monkeypatch, place):
    kernel, calls = autotune(BLOCKS[:1], [])(fresh()), []
    launch(kernel)
    holder = kernel.fn if place == "object" else triton.JITFunction
    inner = holder.run
    with monkeypatch.context() as patch:
        patch.setattr(holder, "run", lambda *a, **k: calls.append(k["BLOCK"]) or inner(*a, **k))
        launch(kernel)
    launch(kernel)
    assert calls == [128]


def test_a_wrapper_that_launches_the_winner_itself_needs_no_compile_by_triton(stock, monkeypatch):
    inner = Autotuner.run

    def run(self, *args, **kwargs):
        if not self.cache:
            return inner(self, *args, **kwargs)
        return self.fn.run(*args, **kwargs, **self.best_config.all_kwargs())

    monkeypatch.setattr(Autotuner, "run", run)
    kernel = tritune.autotune(BLOCKS[:2], [], default_config=True)(fresh())
    assert launch(kernel) is launch(kernel) and not stock.launches


def first_only(self, *args, **kwargs):
    return self.fn.run(*args, **kwargs, **self.configs[1].all_kwargs())


@pytest.mark.parametrize(
    ("name", "method"), [("run", first_only), ("prune_configs", lambda self, _: self.configs[1:2])]
)
def test_a_switch_that_turns_tuning_off(autotune, monkeypatch, name, method):
    monkeypatch.setattr(Autotuner, name, method)
    kernel = autotune(BLOCKS, [])(fresh())
    assert block_of(launch(kernel)) == 256
    assert block_of(kernel.run(ONES, ONES, ONES.clone(), N, grid=blocks, warmup=False)) == 256


@pytest.mark.parametrize("assigned", [False, True])
def test_launch_hooks_get_the_launchs_metadata(autotune, monkeypatch, assigned):
    def describe(grid, metadata, args):
        return {"grid": grid, "warps": metadata.num_warps, "n": args["n"], "block": args["BLOCK"]}

    kernel, seen = autotune(BLOCKS[:1], [])(fresh(launch_metadata=describe)), []
    launch(kernel)
    hooks = {"launch_enter_hook": lambda m: seen.append(m.get()), "launch_exit_hook": seen.append}
    with pytest.MonkeyPatch.context() as patch:
        for name, hook in hooks.items():
            if assigned:
                patch.setitem(vars(triton.knobs.runtime), name, hook)
            else:
                getattr(triton.knobs.runtime, name).add(hook)
        launch(kernel)
    for name, hook in hooks.items():
        getattr(triton.knobs.runtime, name).remove(hook)
    launch(kernel)
    facts = {"name": "add", "function": 0xF00, "stream": 0}
    assert seen[0] == facts | {"grid": (24,), "warps": 4, "n": N, "block": 128}
    assert len(seen) == 2 and seen[1].get() == seen[0]


def test_an_instrumented_kernel_is_left_to_triton(stock, monkeypatch):
    monkeypatch.setitem(vars(triton.knobs.runtime), "launch_enter_hook", lambda _: None)
    monkeypatch.setattr("tritune._triton.instrumenting", lambda: True)
    kernel = tritune.autotune(BLOCKS[:2], [])(fresh())
    launch(kernel), launch(tritune.jit(add.fn), BLOCK=128)
    assert len(stock.launches) == 4 and "instruments" in tritune.summary()


def test_what_a_launch_returns_can_be_launched_again(stock):
    compiled, out = launch(tritune.autotune(BLOCKS[:1], [])(add)), torch.zeros(N)
    compiled[(2, 1, 1)](ONES, ONES, out, N, 128)
    assert out.sum() == 2 * 256
    handles = compiled.function, compiled.packed_metadata, None, None, None
    compiled.run(3, 1, 1, 0, *handles, ONES.data_ptr(), ONES, out, N, 128)
    assert out.sum() == 2 * 384
    with pytest.raises(TypeError, match="takes 5 arguments, not 4"):
        compiled[(1, 1, 1)](ONES, ONES, out, N)


@triton.jit
def narrow(x, WIDTH: tl.constexpr):
    tl.static_assert(WIDTH < 2, "too wide")


@pytest.mark.parametrize(
    ("width", "warps", "kind"),
    [(4, (1, 2), triton.CompilationError), (1, (64, 128), triton.OutOfResources)],
)
def test_tritons_exception_is_raised_where_no_config_passes(
    autotune, monkeypatch, width, warps, kind
):
    configs = [triton.Config({"WIDTH": width}, num_warps=n) for n in warps]

    def refuse(*_):
        raise tritune.Error("too many threads", tritune.Status.DOES_NOT_FIT)

    if width == 1:  # the host has no such limit
        monkeypatch.setattr("tritune._tuning.Tuning.compile", refuse)
    for _ in ("tuned", "stored"):
        with pytest.raises(kind) as caught:
            autotune(configs, [])(fresh(narrow))[(1,)](ONES)
        error = caught.value
        assert error.name == "threads" if width == 1 else "too wide" in error.error_message
        if autotune is tritune.autotune:
            again = pickle.loads(pickle.dumps(error))
            assert isinstance(again, tritune.Error) and isinstance(again, kind)
            assert "none of the 2" in str(again) and len(again.report.outcomes) == 2


def test_the_grid_function_need_not_suit_a_config_that_does_not_compile(autotune, monkeypatch):
    monkeypatch.setenv("TRITUNE_ISOLATE", "0")

    def grid(meta):
        return (4 // (2 - meta["WIDTH"]),)

    kernel = autotune([triton.Config({"WIDTH": width}) for width in (2, 1)], [])(fresh(narrow))
    kernel[grid](ONES)
    assert kernel.best_config.kwargs == {"WIDTH": 1}
    kernel.cache.clear()
    with pytest.raises(KeyError, match="HEIGHT"):
        kernel[lambda meta: (meta["HEIGHT"],)](ONES)


def test_a_warm_up_through_run_calls_hooks_and_passes_over_a_failed_assertion(autotune):
    seen = set()
    configs = [
        triton.Config({"WIDTH": width}, pre_hook=lambda args: seen.add(args["WIDTH"]))
        for width in (2, 1)
    ]
    kernel = autotune(configs, [])(fresh(narrow))
    compiled = triton.heuristics({})(kernel).warmup(torch.float32, grid=(1,))
    assert compiled.src.constants == {(1,): 1} and kernel.best_config is configs[1]
    assert seen == {1, 2}


@pytest.mark.parametrize("is_timed_by_program", [False, True])
def test_a_heuristic_rules_a_config_out_with_out_of_resources(autotune, is_timed_by_program):
    def registers(args):
        if args["BLOCK"] != BLOCKS[1].kwargs["BLOCK"]:
            raise triton.OutOfResources(2, 1, "tiles")
        return 128

    def make(configs):
        kernel = autotune(configs, [])(triton.heuristics({"maxnreg": registers})(fresh()))
        if is_timed_by_program:
            kernel._bench = lambda *args, **kwargs: type(kernel)._bench(kernel, *args, **kwargs)
        return kernel

    assert block_of(launch(make(BLOCKS))) == BLOCKS[1].kwargs["BLOCK"]
    with pytest.raises(triton.OutOfResources, match="tiles"):
        launch(make([BLOCKS[0], BLOCKS[2]]))


def test_a_config_that_pruning_leaves_alone_clears_what_tritons_does(stock):
    by, left = {"early_config_prune": lambda configs, *_, **__: configs[:1]}, []
    for each in (triton, tritune):
        out = torch.ones(N)
        each.autotune(BLOCKS, [], by, ["out"])(fresh())[(1,)](ONES, ONES, out, N)
        left.append(out[-1])
    assert left[0] == left[1]


def test_the_only_config_that_its_hook_lets_run_still_starts_from_zeros(autotune):
    def refuse(_):
        raise triton.OutOfResources(2, 1, "tiles")

    configs, out = [BLOCKS[0], triton.Config({"BLOCK": 64}, pre_hook=refuse)], torch.ones(N)
    autotune(configs, [], reset_to_zero=["out"])(fresh())[(1,)](ONES, ONES, out, N)
    assert out[-1] == 0


def test_too_much_tensor_memory_is_out_of_resources(twins, monkeypatch):
    monkeypatch.setattr("tritune._triton.compiler._TENSOR_MEMORY_COLUMNS", {80: -1})
    with pytest.raises(triton.OutOfResources) as caught:
        tritune.jit(narrow.fn)[(1,)](ONES, -77)
    assert caught.value.name == "tensor memory" and isinstance(caught.value, tritune.Error)


@triton.jit
def optional(out, sums, BLOCK: tl.constexpr):
    tl.store(out, BLOCK)


@pytest.mark.parametrize("hooks", [{}, {"post_hook": lambda *_, **__: None}])
def test_an_optional_tensor_may_be_none_and_a_small_top_k_keeps_one_config(twins, hooks):
    names = {"reset_to_zero": ["sums"], "restore_value": ["sums"]}
    kernel = tritune.autotune(BLOCKS[:2], [], **names, **hooks, isolate=False)(optional)
    kernel[(1,)](ONES.clone(), None)
    assert kernel.report.winner
    by = {"perf_model": lambda BLOCK, **_: -BLOCK, "top_k": 0.2}
    assert block_of(launch(tritune.autotune(BLOCKS, [], by)(add))) == 1024


def test_a_tensor_in_the_key_is_tuned_once_and_not_kept(twins):
    kernel, choices, held = tritune.autotune(BLOCKS, ["x"])(add), [], []
    for _ in range(3):
        x = torch.ones(N)
        kernel[blocks](x, ONES, torch.zeros(N), N)
        choices.append(kernel.report.choice), held.append(weakref.ref(x))
    del x
    gc.collect()
    assert choices == ["tuned", "stored", "stored"] and len(kernel.cache) == 1
    assert not any(ref() is not None for ref in held)


def test_hooks_that_are_assigned_later_run_unless_they_are_like_the_default(twins):
    calls = []

    def clear(args, reset_only=False):
        calls.append(args["out"].zero_().clone())

    def fill(args, reset_only=False):
        calls.append(args["out"].fill_(7))

    for hook, around_trials in ((clear, False), (fill, True)):
        kernel = tritune.autotune(BLOCKS, [], cache=False)(add)
        kernel.pre_hook = hook
        calls.clear(), launch(kernel)
        assert (len(calls) > len(BLOCKS)) == around_trials


def test_the_listener_hears_of_a_tuning(autotune, monkeypatch):
    if not hasattr(triton.knobs.autotuning, "listener"):
        pytest.skip("this Triton has no listener")
    heard, kernel = [], autotune(BLOCKS[:2], [])(fresh())
    monkeypatch.setattr(triton.knobs.autotuning, "listener", lambda **facts: heard.append(facts))
    launch(kernel), launch(kernel)
    (facts,) = heard
    assert (facts["fn"], facts["best_config"]) == (kernel.fn, kernel.cache[facts["key"]])
    assert not facts["cache_hit"] and facts["duration"] == kernel.bench_time
