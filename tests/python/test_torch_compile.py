"""Kernels in torch.compile's graphs, as twins on the CPU. test_gpu_compile.py has the rest."""

import functools
import importlib
import sys
import weakref
from types import SimpleNamespace

import pytest
import torch
import triton
import triton.language as tl
from torch._dynamo.testing import CompileCounterWithBackend
from torch._inductor.utils import run_and_get_code
from torch._subclasses import FakeTensorMode
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from triton.tools.tensor_descriptor import TensorDescriptor

import tritune
from simple_kernels import BLOCKS, TILES, add, blocks, double_tiles, total

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.script_method:DeprecationWarning")
TWO = BLOCKS[:2]
X = torch.arange(3000.0)


@pytest.fixture(autouse=True)
def tracer(stock, monkeypatch, tmp_path):
    """Dynamo knows a Triton kernel only where there is a GPU.
    The tests share one store, to compile less."""
    monkeypatch.setattr("torch.utils._triton.has_triton", lambda **_: True)
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "inductor"))
    monkeypatch.setenv("TRITUNE_CACHE_DIR", str(tmp_path.parent / "compile-store"))
    monkeypatch.setenv("TRITUNE_ISOLATE", "0")
    # Inductor would build a test program for each vector instruction set.
    monkeypatch.setattr("torch._inductor.cpu_vec_isa.valid_vec_isa_list", list)
    torch._dynamo.reset()
    with torch._inductor.config.patch(
        compile_threads=1, pattern_matcher=False, use_joint_graph_passes=False
    ):
        yield


def adder(kernel):
    def function(x, y):
        out, n = torch.empty_like(x), x.numel()
        kernel[lambda meta: (triton.cdiv(n, meta["BLOCK"]),)](x, y, out, n=n)
        return out

    return function


def compiled(function, backend="aot_eager", **options):
    return torch.compile(function, backend=backend, fullgraph=True, **options)


def traced(function, *args):
    """Dynamo's graph, which is not run."""
    graphs = []
    compiled(function, lambda graph, _: graphs.append(graph) or (lambda *_: [X]))(*args)
    return graphs[0]


def operators(graph):
    return [n.target for n in graph.graph.nodes if getattr(n.target, "namespace", "") == "tritune"]


def writes(graph):
    """For each tensor of the graph's one operator, whether it is declared as written."""
    (operator,) = operators(graph)
    return [each.is_write for each in operator._schema.arguments if str(each.type) == "Tensor"]


def inductors_configs(graph):
    from torch._higher_order_ops.triton_kernel_wrap import kernel_side_table

    (index,) = (n.kwargs["kernel_idx"] for n in graph.graph.nodes if "kernel_idx" in n.kwargs)
    return [config.kwargs for config in kernel_side_table.get_kernel(index).configs]


def test_a_wrong_config_is_rejected_inside_the_graph():
    kernel = tritune.autotune(BLOCKS, ["n"], reference=lambda x, y, out, n: out.copy_(x + y))(add)

    def function(x):
        out = torch.zeros_like(x)
        kernel[(3,)](x * 2, x, out, 3000)  # only the largest block covers it
        return out + 1

    assert torch.equal(compiled(function)(X), 3 * X + 1)
    assert [each.verdict == "passed" for each in kernel.report.outcomes] == [False, False, True]


def is_dispatched(operator, *args, **kwargs):
    """False if the generated function `site` is called from Python, and not from C."""
    events = []
    sys.setprofile(lambda frame, event, _: events.append((event, frame.f_code.co_name)))
    try:
        operator(*args, **kwargs)
    finally:
        sys.setprofile(None)
    site = ("call", "site")
    return site not in events or events[events.index(site) - 1][0] == "c_call"


def test_only_a_plain_launch_skips_the_dispatcher():
    (operator,) = operators(traced(adder(tritune.autotune(TWO, ["n"])(add)), X, X + 1))
    out, seen = torch.zeros_like(X), []
    assert not is_dispatched(operator, X, torch.nn.Parameter(X), out) and torch.equal(out, 2 * X)
    assert is_dispatched(operator, X, X + 1, a2=out) and torch.equal(out, 2 * X + 1)
    assert is_dispatched(operator, *map(FakeTensorMode().from_tensor, (X, X, out)))
    with torch.profiler.profile(acc_events=True) as profile:
        assert is_dispatched(operator, X, X, out) and torch.equal(out, 2 * X)
    assert operator.name() in [event.name for event in profile.events()]
    for mode, method in ((TorchDispatchMode, "dispatch"), (TorchFunctionMode, "function")):
        answer = {f"__torch_{method}__": lambda _, function, *rest: seen.append(function)}
        with type("Watcher", (mode,), answer)():
            operator(X, X, out)
    assert seen == [operator, operator]
    with pytest.raises(RuntimeError, match="missing value for argument 'a2'"):
        operator(X, X)


@pytest.mark.parametrize("background", [False, True])
def test_one_graph_serves_every_size_and_each_bucket_is_tuned(background):
    kernel = tritune.autotune(TWO, ["n"], buckets={"n": "pow2"}, background=background)(add)
    counter = CompileCounterWithBackend("aot_eager")
    function = compiled(adder(kernel), counter, dynamic=True)
    for n in (112, 128, 2000):
        assert torch.equal(function(X[:n].clone(), torch.ones(n)), X[:n] + 1)
    assert tritune.wait(60) and counter.frame_count == 1
    assert sorted(key[0] for key in kernel.cache) == [128, 2048]


def test_a_space_is_searched_with_a_grid_that_reads_an_object():
    kernel = tritune.autotune(tritune.ConfigSpace({"BLOCK": [128, 256]}), ["n"])(add)

    def function(x, shape):
        out = torch.empty_like(x)
        kernel[lambda meta, less=1: ((shape.n - less) // meta["BLOCK"] + 1,)](x, x, out, shape.n)
        return out

    function = compiled(function, "eager")
    for n in (1600, 2400):
        assert torch.equal(function(X[:n], SimpleNamespace(n=n)), 2 * X[:n])
    assert len(kernel.report.outcomes) == len(kernel.cache) == 2


def test_a_grid_function_from_outside_keeps_its_own_closure():
    kernel = tritune.autotune(TWO[:1], [])(add)
    function = compiled(lambda x, out, grid: kernel[grid](x, x, out, 3000), "eager")

    def grid_of(count):
        return lambda meta: (count,)

    for count in (1, 2, 3):
        out = torch.zeros(3000)
        function(X + 1, out, grid_of(count))
        assert out.count_nonzero() == 128 * count


def test_autograd_runs_the_kernel_in_both_directions():
    kernel = tritune.autotune(TWO, ["n"])(add)
    plus = adder(kernel)

    class Twice(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return plus(x, x)

        @staticmethod
        def backward(ctx, gradient):
            return plus(gradient, gradient)

    x = X.clone().requires_grad_()
    compiled(lambda x: (Twice.apply(x) * X).sum())(x).backward()
    assert torch.equal(x.grad, 2 * X) and kernel.report


def test_inductor_updates_arguments_with_no_copy():
    kernel = tritune.autotune(TWO, ["n"])(add)

    def function(state, step):
        kernel[blocks](state, step, state, state.numel())
        return adder(kernel)(state, step)

    state = X.clone()
    function = compiled(function, "inductor", dynamic=True)
    out, (code,) = run_and_get_code(function, state, torch.ones(3000))
    assert torch.equal(state, X + 1) and torch.equal(out, X + 2)
    body = code.partition("def call(")[2].partition("return")[0]
    assert body.count("torch.ops.tritune.") == 2 and body.count("empty_strided_cpu(") == 1
    assert "cpp_fused" not in code and "copy_" not in body


def test_a_parameter_is_updated_unseen_by_autograd():
    kernel, weight = tritune.autotune(TWO, ["n"])(add), torch.nn.Parameter(X.clone())
    compiled(lambda weight, step: kernel[blocks](weight, step, weight, 3000))(weight, X)
    assert torch.equal(weight, 2 * X) and weight.is_leaf


@triton.jit
def switched(x, first, second, scale, TYPE: tl.constexpr, SPLIT: tl.constexpr, EVEN: tl.constexpr):
    if SPLIT > 1:
        tl.store(first, tl.load(x).to(TYPE) * scale)
    if not EVEN:
        tl.store(second, 0)


def test_what_any_config_or_heuristic_writes_is_declared(twins):
    configs = [triton.Config({"SPLIT": split}) for split in (1, 2)]
    even = triton.heuristics({"EVEN": lambda args: args["x"].numel() % 2 == 0})
    kernel = tritune.autotune(configs, [], first_config=True)(even(switched))
    kernel = triton.heuristics({"scale": lambda args: 1 / args["x"].numel()})(kernel)
    counter = CompileCounterWithBackend("aot_eager")

    def function(x, first, second):
        kernel[(x.numel(),)](x, first, second, TYPE=tl.float16)

    compiled(function, counter, dynamic=True)(*(torch.ones(4) for _ in range(3)))
    assert writes(counter.graphs[0]) == [False, True, True]
    assert twins.grid == (4, 1, 1) and twins.arguments[3] == 0x3E800000  # 0.25


@triton.jit
def optional(x, absent, out, first, second, parts, SPLIT: tl.constexpr, HAS: tl.constexpr):
    tl.store(out, 0)
    if HAS:
        tl.store(absent, 0)
    if SPLIT > 1:
        tl.store(first, tl.load(x))
    if parts > 1:
        tl.store(second, 0)


@pytest.mark.parametrize("hidden_by", ["pruning", "failures"])
def test_what_only_other_sizes_or_late_configs_write_is_declared(hidden_by):
    def prune(configs, named, **_):
        return configs[-1:] if named["x"].numel() > 64 else configs[:1]

    configs = [triton.Config({"SPLIT": 1}, num_stages=i) for i in range(9)]
    configs.append(triton.Config({"SPLIT": 2}))
    pruning = {"early_config_prune": prune} if hidden_by == "pruning" else None
    has = triton.heuristics({"HAS": lambda args: args["absent"] is not None})  # True cannot compile
    kernel = tritune.autotune(configs, [], pruning)(has(optional))

    def function(x, *outputs):
        kernel[(1,)](x, None, *outputs, triton.cdiv(x.numel(), 64))  # it is 1 in the trace
        return x

    tensors = [torch.ones(4) for _ in range(4)]
    torch._dynamo.mark_dynamic(tensors[0], 0)
    assert writes(traced(function, *tensors)) == [False, True, True, True]


def test_inductor_passes_flags_floats_and_repeated_sizes(twins):
    @triton.jit
    def scalars(out, flag, scale, sizes):
        tl.store(out, tl.where(flag, scale, sizes[0]))

    kernel = tritune.autotune([triton.Config({})], [])(scalars)

    def function(out):
        kernel[(1,)](out, len(out) > 5, 1 / len(out), tuple(len(out) + 1 for _ in range(70)))

    function = compiled(function, "inductor", dynamic=True)
    for n, bits in ((4, 0x3E800000), (8, 0x3E000000)):
        function(torch.ones(n))
        assert twins.arguments[1:] == [n > 5, bits, *[n + 1] * 70]


def test_a_grid_may_be_a_partial_function_that_holds_a_dict(twins):
    kernel, divide = tritune.autotune(TWO[:1], [])(add), triton.cdiv

    def function(x):
        def grid(sizes, meta, by):
            return (by(sizes["n"], meta["BLOCK"]),)

        out, sizes = torch.empty_like(x), {"n": x.numel()}
        kernel[functools.partial(grid, sizes, by=divide)](x, x, out, **sizes)
        return out

    function = compiled(function, "eager", dynamic=True)
    assert all(torch.equal(function(X[:n]), 2 * X[:n]) for n in (160, 2400)) and kernel.best_config


def test_sites_that_differ_only_in_their_keywords_launch_differently(twins):
    @triton.jit
    def named(out, k1, k0, BLOCK: tl.constexpr):
        tl.store(out, k1 - k0)

    kernel = tritune.autotune(TWO, [])(named)

    def function(out):
        kernel[(1,)](out, k1=5, k0=7)
        kernel[(1,)](out, k0=5, k1=7)

    assert len(set(operators(traced(function, X)))) == 2
    compiled(function)(X.clone())
    assert twins.arguments[1:] == [7, 5]


def test_a_tensor_that_cannot_be_had_twice_is_traced(monkeypatch):
    make = torch.empty_strided

    def full(*args, device=None, **kwargs):
        if sys._getframe(1).f_code.co_name == "example_of" and device != "meta":
            raise torch.OutOfMemoryError
        return make(*args, device=device, **kwargs)

    monkeypatch.setattr(torch, "empty_strided", full)
    assert writes(traced(adder(tritune.autotune(TWO, [])(add)), X, X + 1)) == [False, False, True]


@pytest.mark.parametrize("background", [False, True])
def test_a_first_run_keeps_no_tensor_alive(background):
    """The warm-up for a CUDA graph fails if it leaves more than its outputs."""
    kernel = tritune.autotune(TWO, ["n"], background=background, cache=False)(add)

    def function(x):
        out = torch.empty_like(x)
        kernel[lambda meta: (triton.cdiv(out.numel(), meta["BLOCK"]),)](x, x, out, 3000)
        return out

    storage = weakref.ref(compiled(function, "eager")(X).untyped_storage())
    assert storage() is None and tritune.wait(60)


def with_hook(hook, function=total, **options):
    configs = [triton.Config(each.kwargs, pre_hook=hook) for each in TWO]
    return tritune.autotune(configs, [], **options)(function)


def test_a_hook_that_clears_an_argument_runs_in_the_graph():
    kernel, out = with_hook(lambda args: args["out"].zero_()), torch.ones(1)
    function = compiled(lambda x, out: kernel[blocks](x, out, 3000) or out * 2)
    assert [function(torch.ones(3000), out).item() for _ in range(2)] == [6000, 6000]
    kernel = with_hook(lambda args: args["y"].zero_(), add)
    assert writes(traced(adder(kernel), X, X + 1)) == [False, True, True]


def test_a_hook_sets_the_blocks_of_descriptors_in_the_graph(twins, monkeypatch):
    monkeypatch.setattr("torch.utils._triton.has_triton_tensor_descriptor_host_tma", lambda: True)
    kernel, counter = (
        tritune.autotune(TILES[:1], [])(double_tiles),
        CompileCounterWithBackend("eager"),
    )

    def function(x, y):
        source = TensorDescriptor.from_tensor(x, [1, 64], padding="nan")
        target = TensorDescriptor.from_tensor(y, block_shape=[1, 64])
        kernel[lambda meta: (len(x) // meta["source"].block_shape[0],)](source, target)

    tensors = torch.ones(32, 64), torch.ones(32, 64)
    compiled(function, counter)(*tensors)
    launch = twins.grid, twins.arguments
    function(*tensors)
    assert launch == (twins.grid, twins.arguments) and twins.grid == (4, 1, 1)
    assert writes(counter.graphs[0]) == [False, True]


@pytest.mark.parametrize("case", ["fills", "no argument", "autotuner", "setting", "unpatched"])
def test_any_other_hook_breaks_the_graph_and_still_runs(case):
    out, other = torch.ones(1), torch.ones(1)
    hooks = {"fills": lambda a: a["out"].fill_(0), "no argument": lambda a: other.zero_()}
    kernel = with_hook(
        hooks.get(case, lambda a: a["out"].zero_()), leave_to_inductor=case == "setting"
    )
    if case == "autotuner":
        kernel = tritune.autotune(TWO, [], pre_hook=lambda a, **_: a["out"].zero_())(total)
    elif case == "unpatched":
        kernel = triton.autotune(kernel.configs, [])(total)

    def function(x):
        kernel[blocks](x + 1, out, 3000)

    with pytest.raises(torch._dynamo.exc.Unsupported, match="pre_hook and post_hook"):
        traced(function, X)
    if case != "unpatched":
        torch.compile(function, backend="eager")(torch.zeros(3000))
        assert (out - (1 - other) == 3000) and "Inductor" not in tritune.summary()


def test_the_patch_reaches_tritons_own_autotuner_until_it_is_undone():
    kernel = triton.autotune(TWO, ["n"])(add)
    tritune.patch_triton()
    assert torch.equal(compiled(adder(kernel))(X, X), 2 * X) and kernel.report.winner
    tritune.unpatch_triton()
    torch._dynamo.reset()
    assert len(inductors_configs(traced(adder(kernel), X, X))) == 2


def test_a_cached_graph_launches_the_kernel_of_the_process_that_loads_it():
    from torch._dynamo.utils import counters

    from tritune._graphs import operators as defined

    for hits, config in enumerate(TWO):
        torch._dynamo.reset()  # these lines leave PyTorch and tritune as in a new process
        defined._library._destroy()
        defined._library = torch.library.Library("tritune", "FRAGMENT")
        defined._operators.clear()
        defined._uses.clear()
        counters.clear()
        kernel = tritune.autotune([config], [])(add)
        assert torch.equal(compiled(adder(kernel), "inductor")(X, X + 1), 2 * X + 1)
        assert kernel.best_config is config
        assert counters["aot_autograd"]["autograd_cache_hit"] == hits


def test_inductor_gets_a_kernel_by_the_setting_or_with_the_reason():
    graph = traced(adder(tritune.autotune(TWO, ["n"], leave_to_inductor=True)(add)), X, X)
    assert len(inductors_configs(graph)) == 2 and not operators(graph)
    kernel = tritune.autotune(TWO, [], cache=False)(add)

    def function(x):
        out, count = torch.empty_like(x), x.numel
        kernel[lambda meta: (count() // meta["BLOCK"],)](x, x, out, 3000)
        return out

    assert len(inductors_configs(traced(function, X))) == 2

    def clearing(x, counts):
        kernel[lambda meta: (counts.zero_().numel(),)](x, x, x, 3000)
        return x + 1

    assert not operators(traced(clearing, X.clone(), torch.ones(24)))
    assert "left to Inductor: the grid function does more than read" in tritune.summary()
    assert "left to Inductor: leave_to_inductor is set" in tritune.summary()
    assert "left to Inductor: the grid holds a" in tritune.summary()


@pytest.mark.parametrize("strict", [False, True], ids=["wrap_triton", "strict"])
def test_an_export_gets_the_stored_winner_or_else_all_configs(strict):
    def export(x):
        kernel = tritune.autotune(TWO, ["n"])(add)

        class Model(torch.nn.Module):
            def forward(self, x):
                return adder(kernel if strict else torch.library.wrap_triton(kernel))(x, x)

        return torch.export.export(Model(), (x,), strict=strict)

    tuned = tritune.autotune(TWO, ["n"])(add)
    adder(tuned)(X, X)
    assert inductors_configs(export(X)) == [tuned.best_config.kwargs]
    assert "it gets the stored winner" in tritune.summary()
    assert len(inductors_configs(export(torch.ones(48)))) == 2


def test_a_compiled_triton_op_gets_the_stored_winner(stock):
    kernel = tritune.autotune(TWO, ["n"])(add)

    @torch.library.triton_op("tritune_tests::twin", mutates_args=())
    def plus(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return adder(torch.library.wrap_triton(kernel))(x, y)

    assert torch.equal(plus(X, X), 2 * X)
    compiled(lambda x: plus(x, x), dynamic=True)(X)
    assert len(stock.launches) == 1  # Triton has timed nothing
    assert "wrap_triton; it gets the stored winner" in tritune.summary()


def test_a_tracer_that_is_imported_later_is_intercepted(monkeypatch, tmp_path):
    (tmp_path / "later.py").write_text("class Tracer:\n  def call(_): pass")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("sys.meta_path", list(sys.meta_path))
    monkeypatch.setattr("tritune._graphs._METHODS", {"later": [("Tracer", "call", "trace")]})
    monkeypatch.setattr("tritune._graphs.tracing.trace", lambda *_: "seen")
    tritune._graphs.watch.__wrapped__()
    assert "later" not in sys.modules
    assert importlib.import_module("later").Tracer().call() == "seen"


def test_the_benchmark_times_each_case_and_counts_wrong_results(monkeypatch):
    from tritune.bench.compiling.child import Step
    from tritune.bench.compiling.scores import compile_table, compile_targets

    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)
    monkeypatch.setattr(torch, "empty_like", torch.zeros_like)  # freed memory may hold the answer
    compile_with = functools.partial(torch.compile, backend="eager")
    monkeypatch.setattr(torch, "compile", lambda step, mode, **more: compile_with(step, **more))
    step = Step("tritune", small=True, device="cpu")
    rights = step.prepare("dynamic").items()
    ours = {size: {"us": step.burst(size), "is right": is_right} for size, is_right in rights}
    theirs = {size: {"us": 2 * row["us"], "is right": True} for size, row in ours.items()}
    data = {"compile": {"tritune": {"dynamic": ours}, "triton": {"dynamic": theirs}}}
    figures = [target.figure for target in compile_targets(data)]
    assert figures == [None, None, pytest.approx(0.5), 2]  # the twin computes no product
    assert [row[1] for row in compile_table(data)[1:]] == list(ours)
