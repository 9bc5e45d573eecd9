"""Kernels under torch.compile, torch.export and AOTInductor, on a GPU."""

import pytest
import torch
import triton
from triton.tools.tensor_descriptor import TensorDescriptor

import tritune
from simple_kernels import BLOCKS, TILES, add, blocks, double_tiles, total

pytestmark = pytest.mark.gpu


@pytest.fixture(autouse=True)
def empty_caches(monkeypatch, tmp_path):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path / "inductor"))
    torch.compiler.reset()
    with torch._inductor.config.patch(compile_threads=1):
        yield


def vector(n=5000):
    return torch.rand(n, device="cuda")


def adder(kernel):
    def function(x, y):
        out, n = torch.empty_like(x), x.numel()
        kernel[lambda meta: (triton.cdiv(n, meta["BLOCK"]),)](x * 2, y, out, n)
        return out

    return function


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
@pytest.mark.parametrize("background", [False, True])
def test_each_bucket_of_a_dynamic_graph_is_tuned(mode, background):
    kernel = tritune.autotune(BLOCKS, ["n"], buckets={"n": "pow2"}, background=background)(add)
    function = torch.compile(adder(kernel), mode=mode, fullgraph=True, dynamic=True)
    torch._dynamo.utils.counters.clear()
    for n in (5000, 6000, 100_000) * 3:
        x, y = vector(n), vector(n)
        assert torch.equal(function(x, y), x * 2 + y)
    assert tritune.wait(120) and sorted(key[0] for key in kernel.cache) == [8192, 131072]
    assert not torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]


def test_a_wrong_config_does_not_win():
    kernel = tritune.autotune(BLOCKS, [], reference=lambda x, y, out, n: out.copy_(x + y))(add)

    @torch.compile(fullgraph=True)
    def function(x):
        out = torch.zeros_like(x)
        kernel[(5,)](x, x, out, 5000)  # only the largest block covers it
        return out

    x = vector()
    assert torch.equal(function(x), 2 * x) and kernel.best_config is BLOCKS[-1]


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_a_training_step_has_the_right_gradient(mode):
    """The second kernel is tuned on autograd's thread."""
    kernels = [tritune.autotune(BLOCKS, ["n"], cache=False)(add) for _ in range(2)]
    plus, plus_backward = map(adder, kernels)

    class Thrice(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return plus(x, x)

        @staticmethod
        def backward(ctx, gradient):
            return plus_backward(gradient, gradient)

    loss = torch.compile(lambda x, y: (Thrice.apply(x) * y).sum(), mode=mode, fullgraph=True)
    for _ in range(4):
        x, y = vector().requires_grad_(), vector()
        loss(x, y).backward()
        assert torch.allclose(x.grad, 3 * y)
    assert [kernel.report.choice for kernel in kernels] == ["tuned", "tuned"]


def test_an_argument_is_updated_once_and_with_no_copy():
    kernel, n = tritune.autotune(BLOCKS, ["n"])(add), 1 << 22
    state, step = torch.zeros(n, device="cuda"), torch.ones(n, device="cuda")
    update = torch.compile(lambda x, y: kernel[blocks](x, y, x, n), fullgraph=True)
    update(state, step)
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    update(state, step)
    assert torch.cuda.max_memory_allocated() <= before  # the collector may free others' tensors
    assert (state == 2).all()


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_hooks_clear_an_argument_and_set_descriptors_in_the_graph(mode):
    configs = [triton.Config(c.kwargs, pre_hook=lambda args: args["out"].zero_()) for c in BLOCKS]
    add_up, double = tritune.autotune(configs, [])(total), tritune.autotune(TILES, [])(double_tiles)
    has_descriptors = torch.cuda.get_device_capability() >= (9, 0)  # or Dynamo does not know them

    @torch.compile(mode=mode, fullgraph=True)
    def function(x):
        y, out = 2 * x, x.new_ones(1)
        if has_descriptors:
            y = torch.empty_like(x)
            tiles = [TensorDescriptor.from_tensor(each, [1, 64]) for each in (x, y)]
            double[lambda meta: (len(x) // meta["ROWS"],)](*tiles)
        add_up[blocks](y, out, y.numel())
        return out

    for value in (1.0, 2.0, 3.0, 4.0):
        assert function(torch.full((128, 64), value, device="cuda")).item() == value * 2 * 128 * 64
    assert add_up.report.choice == "tuned"


def test_a_kernel_with_another_hook_runs_through_tritune_outside_the_graph():
    configs = [triton.Config(c.kwargs, pre_hook=lambda args: args["out"].fill_(0)) for c in BLOCKS]
    kernel, out = tritune.autotune(configs, [])(total), vector(1)
    torch.compile(lambda x: kernel[blocks](x + 1, out, 5000))(torch.zeros(5000, device="cuda"))
    assert out == 5000 and kernel.report.choice == "tuned"


def test_the_setting_gives_the_kernel_to_inductor():
    kernel, x = tritune.autotune(BLOCKS, ["n"], leave_to_inductor=True)(add), vector()
    assert torch.equal(torch.compile(adder(kernel), fullgraph=True)(x, x), x * 2 + x)
    assert kernel.report is None


def test_a_triton_op_is_compiled_and_packaged_with_the_stored_winner(monkeypatch, tmp_path):
    monkeypatch.setattr("tritune._summary._kernels", {})
    kernel = tritune.autotune(BLOCKS, ["n"])(add)

    @torch.library.triton_op("tritune_tests::plus", mutates_args=())
    def plus(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return adder(torch.library.wrap_triton(kernel))(x, y)

    class Model(torch.nn.Module):
        def forward(self, x):
            return plus(x, x)

    x = vector()
    expected = Model()(x)
    assert torch.equal(torch.compile(Model(), fullgraph=True)(x), expected)
    assert "it gets the stored winner" in tritune.summary()
    program, path = torch.export.export(Model(), (x,)), str(tmp_path / "model.pt2")
    torch._inductor.aoti_compile_and_package(program, package_path=path)
    assert torch.equal(torch._inductor.aoti_load_package(path)(x), expected)
