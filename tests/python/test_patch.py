"""patch_triton, the ways to start it with no edit, and the summary."""

import copy
import functools
import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import triton
import triton.language as tl
from triton.runtime import Autotuner, JITFunction

import tritune
from simple_kernels import BLOCKS, add, blocks, double_tiles, total
from tritune._library.errors import UnsupportedError

N = 3000
ONES = torch.ones(N)


def fresh(function=add):
    return triton.jit(function.fn)


def make(kind=Autotuner, function=None, configs=BLOCKS):
    function = function or fresh()
    return kind(function, function.arg_names, configs, ["n"], None, None)


def is_ours(kernel, n=N, **kwargs):
    """Whether tritune launches it: Triton's stand-in driver runs nothing."""
    out = torch.zeros(N)
    kernel[blocks](ONES, ONES, out, n, **kwargs)
    return bool(out.sum() == 2 * n)


class Counting(Autotuner):
    launches = 0

    def run(self, *args, **kwargs):
        self.launches += 1
        return super().run(*args, **kwargs)

    def prune_configs(self, kwargs):
        self.pruned_for = self.nargs["n"]
        return self.configs[1:]


class OwnLoop(Autotuner):
    """Calls neither Triton's `run` nor, once it remembers a config, its `_bench`."""

    def run(self, *args, **kwargs):
        self.nargs = dict(zip(self.arg_names, args, strict=False))
        if not self.cache:
            configs = self.prune_configs(kwargs)
            self.times = {each: self._bench(*args, config=each, **kwargs) for each in configs}
            self.cache[()] = min(self.times, key=self.times.get)
        self.best_config = self.cache[()]
        return self.fn.run(*args, **kwargs, **self.best_config.all_kwargs())


def test_it_reaches_kernels_from_before_and_after_and_can_be_undone(stock):
    def surface():
        methods = (Autotuner.__init__, triton.autotune)
        return [(each, each.__code__) for each in methods]

    tritune.unpatch_triton()
    decorator, signature = triton.autotune, inspect.signature(Autotuner.__init__)
    before, init = decorator(BLOCKS[:2], ["n"])(fresh()), surface()
    tritune.patch_triton(default_config=True)
    patched = triton.autotune
    kernels = [before, *(each(BLOCKS[:2], ["n"])(fresh()) for each in (decorator, patched))]
    assert all(is_ours(kernel) and kernel.report.choice == "default" for kernel in kernels)
    assert not stock.launches and inspect.signature(Autotuner.__init__) == signature
    tritune.unpatch_triton()
    assert surface() == init and type(patched(BLOCKS, [])(add)) is Autotuner
    assert not any(map(is_ours, kernels)) and len(stock.launches) == 3  # each with its winner
    assert not is_ours(kernels[2], 1024) and len(stock.launches) == 6
    assert is_ours(tritune.autotune(BLOCKS[:1], [])(add))
    tritune.patch_triton()
    assert all(map(is_ours, kernels))


@pytest.mark.parametrize("first", ["patch", "wrapper"])
def test_a_subclass_keeps_its_overrides_and_tritons_class_its_wrapper(stock, monkeypatch, first):
    calls = []

    def wrap():
        run = Autotuner.run
        monkeypatch.setattr(Autotuner, "run", lambda *a, **k: calls.append(1) or run(*a, **k))

    for step in (tritune.patch_triton, wrap)[:: 1 if first == "patch" else -1]:
        step()
    kernel = make(Counting)
    assert is_ours(kernel) and is_ours(kernel) and not stock.launches
    assert (kernel.launches, len(calls), kernel.pruned_for) == (2, 2, N)
    assert len(kernel.report.outcomes) == 2 and kernel.best_config in BLOCKS[1:]
    other = copy.copy(kernel)
    other.configs = BLOCKS[:1]
    assert is_ours(other) and other.best_config is BLOCKS[0] is not kernel.best_config


def test_tritons_method_is_found_behind_a_wrapper(monkeypatch):
    from tritune._triton.redirects import Redirect

    original = Autotuner.prune_configs
    monkeypatch.setattr(Autotuner, "prune_configs", lambda *args: original(*args))
    assert Redirect(Autotuner, "prune_configs").function is original


@pytest.mark.parametrize("settings", [{}, {"default_config": True}])
def test_a_subclass_with_its_own_loop_gets_one_tuning_and_its_winner(stock, settings):
    remembering = make(OwnLoop)
    remembering.cache[()] = BLOCKS[1]
    tritune.patch_triton(**settings)
    configs = [*BLOCKS, triton.Config({"BLOCK": 100})]
    kernel = make(OwnLoop, configs=configs)
    assert is_ours(kernel) and kernel.best_config is configs[kernel.report.winner_index]
    assert kernel.times[configs[-1]][0] == float("inf")
    assert is_ours(remembering) and not stock.launches
    assert re.search(r"simple_kernels.add +tritune +1 (tuned|default) ", tritune.summary())


def test_settings_and_exclusion_by_name(stock):
    early = make()
    tritune.patch_triton(default_config=True)
    decorated = triton.autotune(BLOCKS, ["n"])(fresh())
    tritune.patch_triton(kernels={"a*": {"uncompared": ["ws"]}, "add": {"require_stored": True}})
    for kernel in (early, triton.autotune(BLOCKS, ["n"])(fresh())):
        with pytest.raises(tritune.Error) as caught:
            is_ours(kernel)
        assert caught.value.status == tritune.Status.NOT_TUNED
    assert decorated._settings.keys() == {"default_config", "uncompared", "require_stored"}
    tritune.patch_triton(exclude=["simple_*.add"])
    assert not any(map(is_ours, (early, decorated, make(OwnLoop, configs=BLOCKS[:2]))))
    out = torch.zeros(1)
    triton.autotune(BLOCKS[:1], [])(fresh(total))[blocks](ONES, out, N)
    assert out == N and "left to Triton: patch_triton() excludes it" in tritune.summary()


def test_bad_settings_by_name_are_refused(stock):
    with pytest.raises(tritune.InvalidError, match="no_such"):
        tritune.patch_triton(kernels={"add": {"no_such": 1}})
    tritune.patch_triton(kernels={"double_tiles": {"uncompared": ["ws"]}})
    with pytest.raises(tritune.InvalidError, match="'ws', which is no parameter of double_tiles"):
        triton.autotune(BLOCKS, [])(double_tiles)


def test_plain_kernels_are_included_on_request(stock):
    plain = fresh()
    for options, expected in (
        ({}, False),
        ({"jit": True}, True),
        ({"jit": 1, "exclude": "add"}, False),
    ):
        tritune.patch_triton(**options)
        assert is_ours(plain, BLOCK=128) == expected
    tritune.patch_triton(jit=True)
    assert type(plain) is JITFunction and is_ours(triton.heuristics({"BLOCK": lambda _: 64})(plain))
    tritune.unpatch_triton()
    assert not is_ours(plain, BLOCK=128)


def test_a_plain_kernel_launches_the_code_that_it_was_warmed_up_with(stock, caplog):
    tritune.patch_triton(jit=True)
    plain = fresh()
    warm = plain.warmup(*[torch.float32] * 3, N, BLOCK=128, grid=(1,))
    assert plain[blocks](ONES, ONES, torch.zeros(N), N, BLOCK=128) is warm
    assert "left to Triton: it was warmed up" in tritune.summary() and not caplog.text


def test_an_excluded_kernel_keeps_its_way_of_timing(stock):
    tritune.patch_triton(exclude="add")
    times = iter([[2.0], [1.0]])
    kernel = triton.autotune(BLOCKS[:2], [], do_bench=lambda *_, **__: next(times))(fresh())
    assert not is_ours(kernel) and kernel.best_config is BLOCKS[1]
    assert triton.autotune(BLOCKS, [], cache_results=True)(add).cache_results


@pytest.mark.parametrize("count", [0, 1, 2])
def test_a_function_that_compiles_in_its_own_way_is_left_to_triton(stock, count):
    class Capped(JITFunction):
        def _pack_args(self, backend, kwargs, *rest):
            return super()._pack_args(backend, {**kwargs, "maxnreg": 64}, *rest)

    tritune.patch_triton(jit=True)
    above = (
        triton.autotune(BLOCKS[:count], [])
        if count
        else triton.heuristics({"BLOCK": lambda _: 128})
    )
    assert not is_ours(above(Capped(add.fn))) and stock.launches[-1].maxnreg == 64


@pytest.mark.parametrize("when", ["tuning", "launch", "observed launch"])
def test_a_grid_function_that_replaces_an_argument_is_left_to_triton(stock, monkeypatch, when):
    def giving(name, value):
        return lambda meta: meta.update({name: value}) or (1,)

    tritune.patch_triton(default_config=True)
    kernel, out = triton.autotune(BLOCKS[:2], [])(fresh()), torch.zeros(N)
    if when == "observed launch":
        monkeypatch.setitem(vars(triton.knobs.runtime), "launch_enter_hook", lambda _: None)
    if when != "tuning":
        for harmless in (giving("out", out), giving("BLOCK", 1)):
            kernel[harmless](ONES, ONES, out, N)
        assert out.sum() == 2 * 128 and not stock.launches
    kernel[giving("out", torch.zeros(N))](ONES, ONES, out.zero_(), N)
    assert stock.launches and not out.any()
    assert "replaces the argument 'out'" in tritune.summary()


def test_a_tensor_may_stand_for_a_declared_number(stock, twins):
    from twins import OnCpu

    @triton.jit
    def declared(count: int, scale: float, BLOCK: tl.constexpr):
        pass

    tritune.patch_triton(default_config=True)
    kernel = triton.autotune(BLOCKS[:2], [])(declared)
    kernel[(1,)](3, torch.tensor(2.0).as_subclass(OnCpu))
    assert twins.arguments == [3, 0x40000000] and not stock.launches
    kernel[(1,)](torch.tensor(3), 2.0)
    assert stock.launches


def test_a_search_goes_on_where_the_pruner_refuses_a_config_that_is_not_listed(stock):
    configs = [triton.Config({"BLOCK": 128 * n}, num_warps=n) for n in (1, 2)]

    def prune(given, *_, **__):
        assert len(given) == 2
        return given

    tritune.patch_triton(search_around=True)
    kernel = triton.autotune(configs, [], {"early_config_prune": prune})(add)
    assert is_ours(kernel) and len(kernel.report.outcomes) == 2


def test_a_programs_own_decorator_and_wrappers_stay(stock, monkeypatch):
    class Wrapper(triton.KernelInterface):
        def __init__(self, fn):
            self.fn, self.arg_names, self.run = fn, fn.arg_names, fn.run

    own = functools.partial(triton.autotune, key=["n"])
    monkeypatch.setattr(triton, "autotune", own)
    tritune.patch_triton()
    assert triton.autotune is own and is_ours(own(BLOCKS[:1])(fresh()))
    assert not is_ours(triton.runtime.autotune(BLOCKS[:2], [])(Wrapper(fresh())))
    assert re.search(r"add +Triton .*\n  left to Triton: it wraps a Wrapper", tritune.summary())


def test_the_decorator_makes_the_class_that_a_program_has_put_in_tritons_place(stock, monkeypatch):
    tritune.patch_triton(default_config=True)
    monkeypatch.setattr(triton.runtime.autotuner, "Autotuner", Counting)
    kernel = triton.autotune(BLOCKS, [])(fresh())
    assert is_ours(kernel) and kernel.launches == 1


def test_wrappers_around_the_constructor_and_the_subscript_are_called(stock, monkeypatch):
    init, subscript, grids = Autotuner.__init__, Autotuner.__getitem__, []

    def keep_last(self, *args, **kwargs):
        init(self, *args[:2], args[2][-1:], *args[3:], **kwargs)

    tritune.patch_triton()
    monkeypatch.setattr(Autotuner, "__init__", keep_last)
    assert triton.autotune(BLOCKS, [])(add).configs == BLOCKS[-1:]
    note = lambda self, grid: grids.append(grid) or subscript(self, grid)  # noqa: E731
    monkeypatch.setattr(triton.KernelInterface, "__getitem__", note)
    assert is_ours(triton.autotune(BLOCKS, [])(add)) and grids == [blocks]


def test_the_summary_has_each_kernels_tuner_choices_and_rejections(stock):
    missed = make(function=fresh(total), configs=BLOCKS[:1])
    missed[blocks](ONES, torch.zeros(1), N)
    for _ in ("tuned", "stored"):
        is_ours(tritune.autotune([*BLOCKS[:2], triton.Config({"BLOCK": 100})], [])(add))
    text = tritune.summary()
    assert re.search(r"simple_kernels.add +tritune +1 tuned, 1 stored +\d+\.\d\d\n", text)
    assert re.search(r"  compile failed: .*power of 2\n    BLOCK=100, num_warps=4", text)
    assert re.search(r"simple_kernels.total +Triton .*\n  not reached: it ran without", text)


def test_the_summary_leaves_out_the_configs_that_an_interim_choice_has_put_off(stock):
    configs = [triton.Config({"BLOCK": 2**n}) for n in range(7, 11)]
    assert is_ours(tritune.autotune(configs, [], background=True, isolate=False)(add))
    tritune.wait()
    assert "1 interim" in (text := tritune.summary()) and "not reached: it was not" not in text


@pytest.mark.parametrize("kind", [Counting, OwnLoop])
def test_torch_compile_traces_nothing_of_a_tuning_after_a_graph_break(stock, monkeypatch, kind):
    from torch._dynamo.symbolic_convert import InstructionTranslatorBase

    traced, step = set(), InstructionTranslatorBase.step
    note = lambda self: traced.add(self.f_code) or step(self)  # noqa: E731
    monkeypatch.setattr(InstructionTranslatorBase, "step", note)
    torch._dynamo.reset()
    tritune.patch_triton()
    function = fresh()
    kernel = kind(function, function.arg_names, BLOCKS, ["n"], None, None, lambda *_, **__: None)

    @torch.compile(backend="eager")
    def program(x):
        out = torch.zeros(N)
        kernel[blocks](2 * x, x, out, N)
        return out + 1

    assert program(ONES).sum() == program(ONES).sum() == 4 * N
    package = str(Path(tritune.__file__).parent)
    assert {code.co_name for code in traced if code.co_filename.startswith(package)} == {"_forward"}


@pytest.mark.parametrize("cause", ["code", "sanitizer"])
@pytest.mark.parametrize("kind", ["decorator", "subclass", "own loop", "plain"])
def test_what_needs_tritons_launcher_is_left_to_it(stock, monkeypatch, caplog, kind, cause):
    def refuse(*_):
        raise UnsupportedError("padded fp4 is not supported")

    if cause == "code":
        monkeypatch.setattr("tritune._triton.lower", refuse)
    else:
        monkeypatch.setattr("tritune._triton.instrumenting", lambda: True)
    tritune.patch_triton(jit=kind == "plain")
    kernel = {
        "decorator": lambda: triton.autotune(BLOCKS[:2], [])(fresh()),
        "subclass": lambda: make(Counting),
        "own loop": lambda: make(OwnLoop, configs=BLOCKS[:2]),
        "plain": lambda: triton.heuristics({"BLOCK": lambda _: 128})(fresh()),
    }[kind]()
    assert not is_ours(kernel)
    launches, warnings = len(stock.launches), caplog.text.count("add is left to Triton")
    assert not is_ours(kernel) and len(stock.launches) == launches + 1
    assert caplog.text.count("add is left to Triton") == warnings > 0
    assert re.search("left to Triton: (padded fp4|a tool instruments)", tritune.summary())
    with pytest.raises(tritune.Error, match=r"padded fp4|instruments"):
        is_ours(tritune.autotune(BLOCKS[:1], [], reference=lambda *_: None)(fresh()))


def test_an_im2col_descriptor_goes_to_triton(stock, monkeypatch):
    given, descriptor = [], type("TensorDescriptorIm2Col", (), {"__hash__": None})()
    run = lambda _, grid, warmup, args, kwargs: given.append(args[0])  # noqa: E731
    monkeypatch.setattr("tritune._launching.launcher.Launcher._run_in_triton", run)
    tritune.jit(add.fn)[(1,)](descriptor, ONES, ONES, N, 128)
    assert given == [descriptor]


RANK = """
    import pytest, torch, triton, twins
    from simple_kernels import BLOCKS, add, blocks

    twins.Twins(pytest.MonkeyPatch())
    kernel, x = triton.autotune(BLOCKS[:2], [])(add), torch.ones(64)
    kernel[blocks](x, x, x.clone(), 64)
    print(kernel.report.choice)
"""
LAUNCHER = """
    import subprocess, sys
    assert not {"torch", "triton"} & set(sys.modules)
    subprocess.run([sys.executable, "rank.py"], check=True)
    sys.exit(int(sys.argv[1]))
"""


def command(folder, *arguments, **variables):
    path = os.pathsep.join(filter(None, [str(Path(__file__).parent), os.getenv("PYTHONPATH")]))
    return subprocess.run(
        [sys.executable, "-m", "tritune", "python", *arguments],
        env={**os.environ, "PYTHONPATH": f"{path}{os.pathsep}{folder}", **variables},
        cwd=folder,
        capture_output=True,
        text=True,
    )


def test_tritune_python_reaches_the_processes_that_a_program_starts(twins, tmp_path):
    for name, source in (("rank.py", RANK), ("launcher.py", LAUNCHER)):
        (tmp_path / name).write_text(inspect.cleandoc(source))
    (tmp_path / "sitecustomize.py").write_text("print('customized')")
    done = command(tmp_path, "launcher.py", "3")
    assert done.returncode == 3, done.stderr
    assert done.stdout.split()[-3:].count("customized") == 2 and "tuned" in done.stdout
    assert len(re.findall(r"simple_kernels.add +tritune +1 tuned", done.stderr)) == 1
    refused = command(tmp_path, "launcher.py", "0", TRITUNE_PATCH="jti")
    assert refused.returncode == 2 and "TRITUNE_PATCH has 'jti'" in refused.stderr


def test_each_rank_of_torchrun_is_patched_and_prints_its_summary(twins, tmp_path):
    (tmp_path / "rank.py").write_text(inspect.cleandoc(RANK))
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    done = command(tmp_path, *torchrun, "--nproc-per-node", "2", "rank.py")
    assert done.returncode == 0, done.stderr
    assert sorted(re.findall(r"\[rank (\d)\] tritune: 1 kernel,", done.stderr)) == ["0", "1"]


@pytest.mark.parametrize(
    ("value", "first", "expected"),
    [
        ("jit,-a*", "triton", "(True, ('a*',))"),
        ("1", "tritune._autotuner", "(False, ())"),
        ("0", "triton", "None"),
    ],
)
def test_the_variable_alone_patches_triton_when_it_is_imported(python, value, first, expected):
    script = f"""
        import pathlib, site, sys, importlib.util
        site.addsitedir(str(pathlib.Path(importlib.util.find_spec("tritune").origin).parents[1]))
        assert not {{"torch", "triton"}} & set(sys.modules)
        import {first}
        patch = getattr(sys.modules.get("tritune._patch"), "_patch", None)
        print(patch and (patch.jit, patch.exclude), "torch" in sys.modules)
    """
    assert python(script, env={"TRITUNE_PATCH": value}) == f"{expected} False\n"
