"""matmul=, on the stand-ins for libcuda and cuBLASLt. No kernel runs there, so each is wrong."""

import numpy as np
import pytest

import host_kernels
import tritune
from matmul_kernels import TILES, product
from test_standin import recorded  # noqa: F401

PRELUDE = """
    from matmul_kernels import TILES, multiply, product

    def operands(m, n, k):
        a, b, c = (zeros(r * s, torch.float16).view(r, s) for r, s in ((m, k), (n, k), (m, n)))
        return a.random_(-2, 3), b.random_(-2, 3).T, c

    def is_right(kernel, a, b, c):
        return torch.equal(multiply(kernel, a, b, c).float(), a.float() @ b.float())

    def tuned(configs=TILES[:2], **settings):
        return tritune.autotune(configs, [], matmul="c = a @ b", **settings)(product)
"""


@pytest.fixture
def run(request):
    record = request.getfixturevalue("recorded")
    return lambda body: record(PRELUDE + body, first="    import standin_cublas")


def test_the_library_wins_for_every_shape_of_its_key_and_in_a_new_process(run):
    body = """
    kernel = tuned(TILES[:1])
    for device, shape in ((0, (16, 8, 40)), (0, (3, 5, 7)), (1, (16, 8, 40))):
        right = is_right(kernel, *operands(*shape))
        outcomes = [[each.backend, each.verdict] for each in kernel.report.outcomes]
        note(right=right, choice=kernel.report.choice, outcomes=outcomes)
    device, (a, b, c) = 0, operands(8, 8, 16)
    try:
        multiply(kernel, a[:, ::2], b[::2], c)
    except tritune.Error as error:
        note(error=str(error), config=kernel.best_config.kwargs)
    """
    for (*launches, refused), choice in ((run(body), "tuned"), (run(body), "stored")):
        assert [(each["right"], each["choice"]) for each in launches] == [(True, choice)] * 3
        assert launches[0]["outcomes"] == [
            ["triton", "wrong result"],
            *[["cuBLASLt", "passed"]] * 2,
        ]
        assert "neither dense rows nor dense columns" in refused["error"] and not refused["config"]


def test_a_config_runs_where_the_library_cannot_or_must_not(run):
    body = """
    configs = [triton.Config({"TILE": 16}, num_warps=n) for n in (8, 2)]
    kernel, (a, b, c) = tuned(configs, check=False), operands(8, 8, 16)
    note(right=is_right(kernel, a, b, c), warps=kernel.best_config.num_warps)
    multiply(tritune.autotune(configs[:1], [])(product), a, b, c)
    note(right=is_right(kernel, a, b, c))
    multiply(kernel, a[:, ::2], b[::2], c)
    note()
    kernel = tuned(configs, check=False, reference_only=True)
    multiply(kernel, a, b, c)
    note(is_own=kernel.best_config is configs[1])
    """
    won, again, strided, bystander = run(body)
    assert (won["right"], won["warps"]) == (True, 2)
    assert (again["right"], again["threads"], strided["threads"]) == (True, 256, 64)
    assert bystander["is_own"]


def test_a_batch_and_a_capture_keep_the_matmul(run):
    body = """
    a, b, c = operands(16, 8, 40)
    multiply(tuned(capture="captures", first_config=True), a, b, c)
    batch = tritune.Batch()
    batch.add_captures("captures")
    note(winner=batch.tune()[0].winner.backend)
    kernel = tuned(require_stored=True)
    batch.add(kernel, a, b, 16, 8, 40, *a.stride(), *b.stride(), c, BUG=False, grid=(1, 1))
    batch.tune()
    note(untouched=not c.any(), right=is_right(kernel, a, b, c))
    """
    captured, batched = run(body)
    assert captured["winner"] == "cuBLASLt" and batched["untouched"] and batched["right"]


def test_a_descriptor_gives_its_own_shape(run):
    body = """
    from triton.tools.tensor_descriptor import TensorDescriptor
    import triton.language as tl

    @tritune.autotune([triton.Config({})], [], matmul="c += a @ a.T")
    @triton.jit
    def gram(a, c):
        tl.store(c, tl.sum(a.load([0, 0])))

    a, _, c = operands(8, 8, 16)
    gram[(1,)](TensorDescriptor(a, [8, 8], [16, 1], [8, 8]), c.fill_(1))
    note(right=torch.equal(c.float(), 1 + a[:, :8].float() @ a[:, :8].float().T))
    """
    assert run(body)[0]["right"]


def test_a_result_that_a_config_clears_is_not_added_to(run):
    body = """
    configs = [triton.Config({"TILE": 16}, pre_hook=lambda named: named["c"].zero_())]
    a, b, c = operands(8, 8, 16)
    for formula in ("c = a @ b", "c += a @ b"):
        kernel = tritune.autotune(configs, [], matmul=formula)(product)
        try:
            note(outcome=[is_right(kernel, a, b, c) for _ in range(2)])
        except tritune.InvalidError as error:
            note(outcome=str(error))
    """
    assigned, added = (each["outcome"] for each in run(body))
    assert assigned == [True, True]
    assert "a config's pre_hook clears 'c'" in added


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("c = a * b", "is not like 'c = a @ b'"),
        ("c = a @ b, fast", "is not like 'c = a @ b'"),
        ("a = a @ b", "a result that is no factor"),
        ("out = a @ b.T", "names 'out', which is none of a, b, m"),
    ],
)
def test_a_bad_formula_is_refused_by_the_decorator(formula, message):
    with pytest.raises(tritune.InvalidError, match=message):
        tritune.autotune(TILES, [], matmul=formula)(product)


def test_a_call_keeps_its_formula_and_warns_where_the_library_cannot_run():
    candidates = [host_kernels.candidate(64, host_kernels.RIGHT, block) for block in (16, 32)]
    call = tritune.Call.load(tritune.Call("scale", candidates, matmul="1=0@0").to_bytes())
    assert call.matmul == "1 = 0 @ 0"
    report = call.tune(*np.ones((2, 8, 8), "f"))
    assert report.winner and "does not run on the host driver" in report.notes[0]
