"""matmul=, with the cuBLASLt that PyTorch brings."""

import pytest
import torch
import triton

import tritune
from matmul_kernels import TILES, multiply, product

pytestmark = pytest.mark.gpu


def operands(m, n, k):
    """Small integers, so that every product is exact."""
    a, b = (torch.randint(-1, 2, shape, device="cuda").half() for shape in ((m, k), (k, n)))
    return a, b, torch.empty(m, n, device="cuda").half()


def is_product(c, a, b):
    return torch.equal(c.cpu().float(), a.cpu().float() @ b.cpu().float())


def verdicts(kernel, backend):
    return [each.verdict for each in kernel.report.outcomes if each.backend == backend]


def test_three_configs_that_share_a_bug_win_a_vote_and_lose_to_the_reference(caplog):
    a, b, c = operands(256, 256, 112)
    configs = [triton.Config({**each.kwargs, "BUG": True}) for each in TILES]
    configs.append(triton.Config({"TILE": 32, "BUG": False}))

    def run(**options):
        kernel = tritune.autotune(configs, [], **options)(product)
        kernel[lambda meta: (256 // meta["TILE"],) * 2](a, b, 256, 256, 112, 112, 1, 256, 1, c)
        print(kernel.report)
        return kernel

    assert verdicts(run(), "triton") == ["passed"] * 3 + ["wrong result"]
    assert not is_product(c, a, b)

    judged = run(matmul="c = a @ b", reference_only=True)
    assert verdicts(judged, "triton") == ["wrong result"] * 3 + ["passed"]
    assert set(verdicts(judged, "cuBLASLt")) == {"passed"}
    assert judged.best_config is configs[3] and is_product(c, a, b)

    del configs[3]
    c.zero_()
    alone = run(matmul="c = a @ b")
    assert verdicts(alone, "triton") == ["wrong result"] * 3
    assert is_product(c, a, b) and "no config agrees with backend cuBLASLt" in caplog.text


def test_the_library_wins_and_serves_its_key_the_store_and_a_graph():
    def tuned(**settings):
        return tritune.autotune(TILES[:1], [], matmul="c = a @ b", **settings)(product)

    kernel, (a, b, c) = tuned(), operands(16, 64, 16384)
    assert is_product(multiply(kernel, a, b, c), a, b)
    print(kernel.report)
    assert kernel.report.winner.backend == "cuBLASLt" and verdicts(kernel, "triton") == ["passed"]

    x, y, z = operands(33, 20, 101)
    others = [(x, y), (x[:, 1:], y[1:]), (x, y.T.contiguous().T), (x[:, ::2], y[::2])]
    for left, right in others:  # the last is beyond the library
        assert is_product(multiply(kernel, left, right, z.zero_()), left, right)

    stored, graph, d = tuned(require_stored=True), torch.cuda.CUDAGraph(), torch.zeros_like(c)
    with torch.cuda.graph(graph):
        multiply(kernel, a, b, c)
        multiply(stored, a, b, d)
    a.neg_()
    graph.replay()
    assert is_product(c, a, b) and is_product(d, a, b)
    assert stored.report.winner.description == kernel.report.winner.description
