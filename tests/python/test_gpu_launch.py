"""Arguments, streams and graphs, beside Triton."""

import collections
import ctypes
import json
import os
import subprocess
import threading

import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

import tritune
from simple_kernels import BLOCKS, TILES, add, blocks, double_tiles, total

pytestmark = pytest.mark.gpu
Pair = collections.namedtuple("Pair", "tensor number")


def vectors(n=5000):
    return torch.rand(n, device="cuda"), torch.rand(n, device="cuda"), torch.zeros(n, device="cuda")


def both(function, **options):
    return tritune.jit(function, **options), triton.jit(function, **options)


def put(out, value, scale=2, SHIFT: tl.constexpr = 0):
    if value is not None:
        tl.store(out + SHIFT, value)
        tl.store(out + 2, scale)


def test_scalars_defaults_and_keywords():
    kernels = both(put)
    cases = [(v, torch.int64) for v in (0, 1, -1, 17, 2**31, -(2**31) - 1, 2**63 + 1, True, None)]
    for value, dtype in [*cases, (0.1, torch.float64), (False, torch.int64)]:
        for more in ({}, {"SHIFT": 1, "scale": 3.0}) if value in (17, 0.1) else ({},):
            outs = [torch.full((3,), 9, dtype=dtype, device="cuda") for _ in kernels]
            for kernel, out in zip(kernels, outs, strict=True):
                kernel[(1,)](value=value, out=out, **more)
            assert torch.equal(*outs), (value, more)
            assert (outs[0][2] == 9) == (value is None)


def test_annotated_scalars_tuples_and_functions():
    @tritune.jit
    def negate(value):
        return -value

    def mixed(out, pair, nest, h: tl.float16, b: tl.bfloat16, d: tl.float64, u: tl.uint8, F):
        tl.store(out, tl.load(pair.tensor) + pair.number + nest[0][1] + tl.load(nest[1]))
        tl.store(out + 1, h)
        tl.store(out + 2, b)
        tl.store(out + 3, F(d))
        tl.store(out + 4, u)

    x, outs = torch.tensor([3.0, 4.0], device="cuda"), torch.zeros(2, 6, device="cuda").double()
    for kernel, out in zip(both(mixed), outs, strict=True):
        kernel[(1,)](out, Pair(x, 1), ((None, 20), x[1:]), 0.1, 0.3, 0.7, 200, negate)
    assert torch.equal(*outs) and outs[0, 0] == 28 and outs[0, 3] == -0.7


def test_a_variant_runs_only_on_the_arguments_that_it_was_compiled_for():
    kernel, (x, y, _) = tritune.autotune(BLOCKS, [])(add), vectors()
    variants = set()
    for start, n in ((0, 4096), (1, 4096), (0, 4093), (0, 1), (4, 2048), (0, 0)):
        out = torch.zeros_like(x)
        variants.add(kernel[blocks](x[start:], y[start:], out[start:], n))
        assert torch.equal(out[start : start + n], (x + y)[start : start + n])
        assert not out[start + n :].any()
    assert len(variants) == 4 and len(kernel.cache) == 1


def test_tensors_must_be_within_the_gpus_reach():
    kernel, (x, y, out) = tritune.autotune(BLOCKS, [])(add), vectors()
    kernel[blocks](x, y, out, 16)
    with pytest.raises(ValueError, match="'y' is a cpu tensor"):
        kernel[blocks](x, y.cpu(), out, 16)
    pinned = y.cpu().pin_memory()
    kernel[blocks](torch.nn.Parameter(x), pinned, out, 5000)
    assert torch.equal(out, x + y)


def test_empty_tensors_tune_and_launch():
    empty = torch.empty(0, device="cuda")
    kernel = tritune.autotune(BLOCKS, ["n"])(add)
    kernel[blocks](empty, empty, empty, 0)
    assert kernel.best_config in BLOCKS


def test_descriptors_clusters_and_register_limits():
    x = torch.rand(256, 64, device="cuda").bfloat16()
    kernel, y = tritune.autotune(TILES, [])(double_tiles), torch.zeros_like(x)
    for rows in (128, 256):
        source, target = (TensorDescriptor.from_tensor(t[:rows], [1, 64]) for t in (x, y))
        kernel[lambda meta, rows=rows: (rows // meta["ROWS"],)](source, target)
        assert torch.equal(y[:rows], 2 * x[:rows]) and not y[rows:].any()
    assert not kernel.report.notes
    x, y, out = vectors()
    clustered = tritune.autotune([triton.Config({"BLOCK": 4096}, num_ctas=2, maxnreg=32)], [])(add)
    compiled = clustered[blocks](x, y, out, 5000)
    assert torch.equal(out, x + y) and compiled.metadata.num_ctas == 2 and compiled.n_regs <= 32


def test_launches_follow_the_current_stream_and_are_captured():
    kernel, (x, y, out) = tritune.autotune(BLOCKS, ["n"])(add), vectors()
    kernel[blocks](x, y, out, 5000)
    from_store, cold = (tritune.autotune(BLOCKS, ["n"])(add) for _ in range(2))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        kernel[blocks](x, y, out, 5000)
        with pytest.raises(tritune.Error, match="captur"):
            cold[blocks](x, y, out, 4000)
        from_store[blocks](out, y, out, 5000)
    x.fill_(3)
    out.zero_()
    graph.replay()
    assert torch.equal(out, x + y + y)


def test_threads_without_a_context_share_one_tuning():
    kernel, (x, y, _) = tritune.autotune(BLOCKS, [])(add), vectors()
    outs = [torch.zeros_like(x) for _ in range(4)]
    threads = [threading.Thread(target=kernel[blocks], args=(x, y, out, 5000)) for out in outs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert all(torch.equal(out, x + y) for out in outs) and kernel.report.choice == "tuned"


def test_reset_to_zero_clears_before_the_first_launch_only():
    x = torch.ones(5000, device="cuda")
    for _ in ("cold", "stored"):
        kernel = tritune.autotune(BLOCKS, [], reset_to_zero=["out"], restore_value=["x"])(total)
        out = torch.full((1,), 9.0, device="cuda")
        kernel[blocks](x, out, 5000)
        assert out == 5000
        kernel[blocks](x, out, 5000)
        assert out == 10000


def test_hooks_run_around_each_trial():
    events = []

    def before(args, reset_only=False):
        events.append("reset" if reset_only else "before")
        args["out"].fill_(1)

    def after(args, exception):
        events.append(exception or "after")

    kernel = tritune.autotune(BLOCKS, [], pre_hook=before, post_hook=after)(total)
    out = torch.full((1,), 9.0, device="cuda")
    kernel[blocks](torch.ones(5000, device="cuda"), out, 5000)
    assert out == 5001 and len(events) > 6
    assert events == ["before", "after"] * (len(events) // 2) + ["reset"]


def test_a_configs_hook_that_computes_runs_before_each_launch():
    configs = [triton.Config(c.kwargs, pre_hook=lambda args: args["out"].fill_(2)) for c in BLOCKS]
    kernel, out = tritune.autotune(configs, [])(total), torch.zeros(1, device="cuda")
    for _ in range(2):
        kernel[blocks](torch.ones(5000, device="cuda"), out, 5000)
        assert out == 5002
    assert {outcome.verdict for outcome in kernel.report.outcomes} == {"passed"}


def test_an_exported_kernel_runs_from_c_bit_equal_to_triton(build_dir, tmp_path):
    kernel = tritune.autotune(BLOCKS, [])(add)
    kernel[blocks](*vectors(), 4096).export(tmp_path / "add.kernel", dynamic=["n"])
    x, y, expected = vectors(100_003)
    add[blocks](x, y, expected, 100_003, **kernel.best_config.all_kwargs())
    for name, tensor in (("x", x), ("y", y)):
        tensor.cpu().numpy().tofile(tmp_path / name)
    command = [build_dir / "launch_exported", "add.kernel", str(kernel.best_config.kwargs["BLOCK"])]
    nothing = os.environ | {"PATH": "", "TRITUNE_CACHE": "0", "TRITUNE_PTXAS": "/no/ptxas"}
    subprocess.run([*command, "x", "y", "out"], cwd=tmp_path, env=nothing, check=True)
    assert (tmp_path / "out").read_bytes() == expected.cpu().numpy().tobytes()


def test_a_capture_tuned_by_the_command_serves_the_program(python, tmp_path):
    captured = tritune.autotune(BLOCKS, ["n"], capture=tmp_path / "in", default_config=True)(add)
    captured[blocks](*vectors(), 5000)
    python("from tritune.__main__ import main; main()", "tune", tmp_path / "in")
    kernel = tritune.autotune(BLOCKS, ["n"], require_stored=True)(add)
    kernel[blocks](*vectors(), 5000)
    assert kernel.report.choice == "stored"


def test_a_call_from_jaxlib_runs_on_tensors(request):
    calls = request.path.parent.parent / "data" / "calls"
    a, b, expected = (
        torch.from_numpy(np.load(calls / f"matmul_autotuned.{part}.npy")).cuda()
        for part in ("in0", "in1", "out")
    )
    out = torch.empty_like(expected)
    tritune.Call.load(calls / "matmul_autotuned.call").launch(a, b, out)
    torch.testing.assert_close(out, expected, atol=2e-2, rtol=2e-2)


def test_a_reference_reads_its_copy_of_a_pinned_tensor():
    x, y, out = torch.rand(4096).pin_memory(), *torch.rand(2, 4096, device="cuda")

    def reference(x, y, out, n):
        out.copy_((x * 1).cuda() + y)

    kernel = tritune.autotune(BLOCKS[:2], [], reference=reference)(add)
    kernel[blocks](x, y, out, 4096)
    assert torch.equal(out, x.cuda() + y)
    assert [outcome.verdict for outcome in kernel.report.outcomes] == ["passed"] * 2


@triton.jit
def by_table(x, out, starts, BLOCK: tl.constexpr):
    at = tl.load(starts + tl.program_id(0)) + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at) * 2)


def test_each_config_runs_on_the_table_that_the_grid_function_fills_for_it():
    x, out = torch.rand(2, 8192, device="cuda")
    starts = torch.zeros(64, dtype=torch.int32, device="cuda")

    def plan(meta):
        count = 8192 // meta["BLOCK"]
        torch.arange(0, 8192, meta["BLOCK"], out=starts[:count])
        return (count,)

    kernel = tritune.autotune(BLOCKS, [])(by_table)
    kernel[plan](x, out, starts)
    assert torch.equal(out, x * 2)
    assert [outcome.verdict for outcome in kernel.report.outcomes] == ["passed"] * 3


def test_a_subclass_is_reached_and_a_launch_hook_and_a_relaunch_work():
    class Subclass(triton.runtime.Autotuner):
        def run(self, *args, **kwargs):
            return super().run(*args, **kwargs)

    kernel, seen = Subclass(add, add.arg_names, BLOCKS[:2], ["n"], None, None), []
    x, out = torch.rand(2, 4096, device="cuda")

    def hook(facts):
        seen.append(facts.get())

    tritune.patch_triton()
    triton.knobs.runtime.launch_enter_hook.add(hook)
    try:
        compiled = kernel[blocks](x, x, out, 4096)
    finally:
        triton.knobs.runtime.launch_enter_hook.remove(hook)
        tritune.unpatch_triton()
    assert kernel.report.choice == "tuned" and torch.equal(out, x * 2)
    assert [(each["name"], each["function"]) for each in seen] == [("add", compiled.function)]
    block = kernel.best_config.kwargs["BLOCK"]
    compiled[(4096 // block, 1, 1)](x, x, out.zero_(), 4096, block)
    assert torch.equal(out, x * 2)


def test_a_tensor_on_another_gpu_is_refused_unless_it_can_be_reached():
    if torch.cuda.device_count() < 2:
        pytest.skip("it needs two GPUs")
    x, out = torch.ones(128, device="cuda:1"), torch.zeros(128, device="cuda:0")

    def outcome(kernel):
        try:
            kernel[(1,)](x, x, out.zero_(), 128, 128)
        except ValueError:
            return None
        return out.sum().item()

    assert outcome(tritune.jit(add.fn)) == outcome(add)


def test_a_graph_with_scratch_can_be_cloned_and_outlives_its_original():
    @tritune.jit
    def copy_tile(x, out):
        source = tl.make_tensor_descriptor(x, [64, 64], [64, 1], [64, 64])
        tl.make_tensor_descriptor(out, [64, 64], [64, 1], [64, 64]).store(
            [0, 0], source.load([0, 0])
        )

    cuda, (x, out) = ctypes.CDLL("libcuda.so.1"), torch.rand(2, 64, 64, device="cuda")
    copy_tile[(1,)](x, out)
    graph = torch.cuda.CUDAGraph(keep_graph=True)
    with torch.cuda.graph(graph):
        for _ in range(3):
            copy_tile[(1,)](x, out)
    raw, clone, instance = map(ctypes.c_void_p, (graph.raw_cuda_graph(), None, None))
    nodes = ctypes.c_size_t()
    assert cuda.cuGraphGetNodes(raw, None, ctypes.byref(nodes)) == 0 and nodes.value == 3
    assert cuda.cuGraphClone(ctypes.byref(clone), raw) == 0
    del graph
    assert cuda.cuGraphInstantiateWithFlags(ctypes.byref(instance), clone, ctypes.c_uint64()) == 0
    x.normal_()
    assert cuda.cuGraphLaunch(instance, None) == 0
    assert torch.equal(x, out)
    assert cuda.cuGraphExecDestroy(instance) == cuda.cuGraphDestroy(clone) == 0


def test_proton_names_each_real_launch_by_its_metadata(python):
    script = """
        import json, torch, triton, tritune, triton.profiler as proton
        from simple_kernels import BLOCKS, add, blocks

        describe = lambda grid, _, args: {"name": f"add {args['n']}", "bytes": 12 * args["n"]}
        kernel = tritune.autotune(BLOCKS, [])(triton.jit(add.fn, launch_metadata=describe))
        x, y, out = torch.rand(3, 4096, device="cuda")
        try:
            proton.start("profile", hook="triton")
        except RuntimeError as error:
            raise SystemExit(print(json.dumps({"refused": str(error)})))
        for _ in range(3):
            kernel[blocks](x, y, out, 4096)
        proton.finalize()
        nodes = json.load(open("profile.hatchet"))[0]["children"]
        print(json.dumps({node["frame"]["name"]: node["metrics"] for node in nodes}))
    """
    found = json.loads(python(script))
    if "refused" in found:
        pytest.skip(f"Proton cannot profile here: {found['refused']}")
    assert (found["add 4096"]["count"], found["add 4096"]["bytes"]) == (3, 3 * 12 * 4096)
