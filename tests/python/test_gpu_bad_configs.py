"""Bad configs among good ones, as ordinary Triton kernels."""

import pytest
import torch
import triton
import triton.language as tl
from triton.language.extra.cuda import globaltimer

import tritune
from simple_kernels import BLOCKS, blocks, total

pytestmark = pytest.mark.gpu
N = 100_000


@triton.constexpr_function
def compiles(flaw):
    return __import__("os").abort() if flaw == "aborts the compiler" else True


@triton.jit
def spin(nanoseconds):
    end = globaltimer() + nanoseconds
    while globaltimer() < end:
        pass


@triton.jit
def double(x, y, n, BLOCK: tl.constexpr, FLAW: tl.constexpr):
    """A config without a flaw is made slow, so that a flawed one would win."""
    tl.static_assert(FLAW != "does not compile" and compiles(FLAW))
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    first = tl.program_id(0) == 0
    mask = at < n
    values = tl.load(x + at, mask) * 2
    if FLAW == "none":
        spin(20_000)
    if FLAW == "skips the last tile":
        mask &= tl.program_id(0) < tl.num_programs(0) - 1
    if FLAW == "first half":
        mask &= at < n // 2
    if FLAW == "second half":
        mask &= at >= n // 2
    if FLAW == "no mask":
        mask = at >= 0
    if FLAW == "index -1":
        tl.store(y - 1, 1.0, first)
    if FLAW == "writes its input":
        tl.store(x + at, 0.0, mask)
    if FLAW == "5% off":
        values *= 1.05
    if FLAW == "traps":
        tl.inline_asm_elementwise("trap; mov.b32 $0, 0;", "=r", [], tl.int32, False, 1)
    if FLAW == "unmapped":
        tl.store(y + (1 << 42), 1.0, first)
    if FLAW == "spins":  # noqa: SIM102
        if first:
            spin(tl.full((), 3, tl.int64) * 1_000_000_000)
    tl.store(y + at, values, mask)


def flawed(*flaws, **settings):
    configs = [triton.Config({"BLOCK": 1024, "FLAW": flaw}) for flaw in flaws]
    return tritune.autotune(configs, ["n"], **settings)(double)


def run_double(kernel, prefilled=False, scale=1.0, grid=blocks):
    """Checks the output, the input and the neighbours, and returns the verdicts."""
    x = (torch.rand(N, device="cuda") + 1) * scale
    original, arena = x.clone(), torch.full((N + 4096,), -7.0, device="cuda")
    y = arena[2048 : 2048 + N]
    if prefilled:
        y.copy_(2 * x)
    kernel[grid](x, y, N)
    assert torch.equal(y, 2 * original) and torch.equal(x, original)
    assert (arena[:2048] == -7).all() and (arena[2048 + N :] == -7).all()
    assert kernel.best_config.kwargs["FLAW"] == "none"
    return [outcome.verdict for outcome in kernel.report.outcomes]


@pytest.mark.parametrize("prefilled", [False, True])
@pytest.mark.parametrize("order", [1, -1])
def test_a_skipped_tile(order, prefilled):
    kernel = flawed(*["none", "skips the last tile"][::order])
    assert run_double(kernel, prefilled) == ["passed", "wrong result"][::order]


def test_two_halves_and_a_whole():
    verdicts = run_double(flawed("first half", "second half", "none"))
    assert verdicts == ["wrong result", "wrong result", "passed"]


def test_writes_out_of_bounds():
    kernel = flawed("no mask", "index -1", "none")
    assert run_double(kernel) == ["wrote out of bounds", "wrote out of bounds", "passed"]
    assert "y" in kernel.report.outcomes[0].message
    assert "FLAW=no mask" in kernel.report.outcomes[0].description


def test_a_write_to_an_input():
    assert run_double(flawed("writes its input", "none"))[0] != "passed"


def test_faults():
    verdicts = run_double(flawed("traps", "unmapped", "none"))
    assert verdicts == ["execution failed", "execution failed", "passed"]


def test_a_hang():
    assert run_double(flawed("spins", "none", candidate_timeout=1.5)) == ["timed out", "passed"]


def test_configs_that_cannot_be_built_or_launched():
    kernel = flawed("does not compile", "aborts the compiler", "none")
    kernel.configs += [
        triton.Config({"BLOCK": 4096, "FLAW": "none"}, num_warps=64),
        triton.Config({"BLOCK": 1024, "FLAW": "none"}, num_warps=3),
        triton.Config({"BLOCK": 512, "FLAW": "tall grid"}),
        triton.Config({"BLOCK": 512, "FLAW": "huge grid"}),
    ]
    grids = {"tall grid": (1, 70_000), "huge grid": (2**40,)}
    verdicts = run_double(kernel, grid=lambda meta: grids.get(meta["FLAW"], blocks(meta)))
    assert verdicts[:3] == ["compile failed", "compile failed", "passed"]
    assert verdicts[3].startswith(("does not fit", "compile failed"))
    assert verdicts[4] == "compile failed" and all("not fit" in each for each in verdicts[5:])
    assert "SIGABRT" in kernel.report.outcomes[1].message


def test_small_outputs_that_are_five_percent_off():
    kernel = flawed("5% off", "none")
    kernel.configs.append(triton.Config({"BLOCK": 512, "FLAW": "none"}))
    assert run_double(kernel, scale=1e-4) == ["wrong result", "passed", "passed"]


def test_a_reference_outvotes_a_wrong_majority():
    kernel = flawed("5% off", "none", reference=lambda x, y, n: torch.mul(x, 2, out=y))
    kernel.configs.append(triton.Config({"BLOCK": 512, "FLAW": "5% off"}))
    assert run_double(kernel) == ["wrong result", "passed", "wrong result"]


def test_when_all_are_bad_one_error_has_every_reason():
    kernel = flawed("no mask", "does not compile")
    x, y = torch.ones(N, device="cuda"), torch.zeros(N, device="cuda")
    with pytest.raises(tritune.Error, match=r"(?s)out of bounds.*compile failed") as caught:
        kernel[blocks](x, y, N)
    assert caught.value.report is kernel.report and not y.any()


@triton.jit
def increment(x, n, stride, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + at * stride, tl.load(x + at * stride, at < n) + 1, at < n)


def all_passed(kernel):
    return {outcome.verdict for outcome in kernel.report.outcomes} == {"passed"}


def test_updates_in_place_are_applied_once():
    x, summed = torch.zeros(2 * N, device="cuda"), torch.full((1,), 5.0, device="cuda")
    kernels = [tritune.autotune(BLOCKS, [])(each) for each in (increment, total)]
    kernels[0][blocks](x[1::2], N, 2)
    kernels[1][blocks](x, summed, 2 * N)
    assert (x[1::2] == 1).all() and not x[::2].any() and summed == N + 5
    assert all(map(all_passed, kernels))


def test_a_gigabyte_is_updated_under_a_small_memory_cap():
    x = torch.zeros(2**28, device="cuda")
    kernel = tritune.autotune(BLOCKS[1:], [], memory_cap="64M")(increment)
    kernel[blocks](x, x.numel(), 1)
    assert x.min() == x.max() == 1 and kernel.report.notes


def test_a_kernel_may_reach_beyond_its_view_within_the_storage(caplog):
    @tritune.autotune(BLOCKS, [])
    @triton.jit
    def around(middle, n, BLOCK: tl.constexpr):
        at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
        tl.store(middle + at - 64, 1.0, at < n)

    whole = torch.zeros(256, device="cuda")
    around[blocks](whole[64:128], 256)
    assert (whole == 1).all() and all_passed(around) and "whole storages" in caplog.text


@triton.jit
def gather(source, indexes, count, out, n, BLOCK: tl.constexpr):
    start, wanted = tl.program_id(0) * BLOCK, tl.load(count)
    if start >= wanted:
        return
    at = start + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(source + tl.load(indexes + at, at < wanted, other=0)), at < wanted)


def test_indexes_and_an_early_exit_are_not_rejected():
    source, indexes = torch.rand(N, device="cuda"), torch.randperm(N, device="cuda")
    count, out = torch.tensor([777], device="cuda"), torch.zeros(N, device="cuda")
    kernel = tritune.autotune(BLOCKS, [])(gather)
    kernel[blocks](source, indexes, count, out, N)
    assert torch.equal(out[:777], source[indexes[:777]]) and not out[777:].any()
    assert all_passed(kernel)


def test_overlapping_slices_of_one_allocation():
    @tritune.autotune(BLOCKS, [])
    @triton.jit
    def interleaved(a, b, c, n, BLOCK: tl.constexpr):
        at = 3 * (tl.program_id(0) * BLOCK + tl.arange(0, BLOCK))
        live = at < 3 * n
        tl.store(
            c + at, tl.load(a + at, live) + tl.load(b + at, live) + tl.load(c + at, live), live
        )

    whole = torch.rand(3 * N, device="cuda")
    expected = whole.clone()
    expected[2::3] = whole[0::3] + whole[1::3] + whole[2::3]
    interleaved[blocks](whole[:-2], whole[1:-1], whole[2:], N)
    assert torch.equal(whole, expected) and all_passed(interleaved)


@triton.jit
def split_k(a, b, c, K: tl.constexpr, BK: tl.constexpr, SPLIT: tl.constexpr):
    side, depth = tl.arange(0, 128), tl.program_id(0) * (K // SPLIT) + tl.arange(0, BK)
    product = tl.zeros((128, 128), tl.float32)
    for k in range(0, K // SPLIT, BK):
        left = tl.load(a + side[:, None] * K + (k + depth)[None, :])
        product = tl.dot(left, tl.load(b + (k + depth)[:, None] * 128 + side[None, :]), product)
    if SPLIT == 1:
        tl.store(c + side[:, None] * 128 + side[None, :], product)
    else:
        tl.atomic_add(c + side[:, None] * 128 + side[None, :], product)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_split_k_with_a_zeroing_hook_passes_and_too_much_shared_memory_does_not(dtype):
    configs = [
        triton.Config({"BK": 64, "SPLIT": 1}),
        triton.Config({"BK": 32, "SPLIT": 8}, pre_hook=lambda args: args["c"].zero_()),
        triton.Config({"BK": 256, "SPLIT": 1}, num_stages=4),
    ]
    kernel = tritune.autotune(configs, [])(split_k)
    a, b = (torch.randn(shape, dtype=dtype, device="cuda") for shape in ((128, 8192), (8192, 128)))
    c = torch.full((128, 128), 1000.0, device="cuda")
    kernel[lambda meta: (meta["SPLIT"],)](a, b, c, 8192)
    torch.testing.assert_close(c, (a.double() @ b.double()).float(), atol=0.05, rtol=1e-3)
    first, second, third = kernel.report.outcomes
    assert (first.verdict, second.verdict) == ("passed", "passed") and not kernel.report.notes
    assert "shared memory" in third.message
