"""Each kind of kernel gives Triton's results: cold, warm and from the store."""

import pytest
import torch
import triton

import tritune
from real_kernels import PROGRAMS, layer_norm

pytestmark = pytest.mark.gpu

FROM_THE_STORE = """
    import os, sys, torch, tritune, real_kernels

    def tune(kernel, *args, **options):
        return tritune.autotune(*args, **options, require_stored=True)(kernel)

    forks = []
    os.register_at_fork(before=lambda: forks.append(1))
    torch.save(getattr(real_kernels, sys.argv[1])(tune)[0](), "results.pt")
    assert not forks and "triton.compiler.code_generator" not in sys.modules
"""


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.__name__)
def test_results_are_tritons(program, python):
    tuned = []

    def ours(kernel, *args, **options):
        tuned.append(tritune.autotune(*args, **options)(kernel))
        return tuned[-1]

    def theirs(kernel, configs, key, **options):
        return triton.autotune([next(winners)], key)(kernel)

    run, expected = program(ours)
    cold, warm = run(), run()
    for kernel in tuned:
        assert kernel.report.choice == "tuned"
        assert {outcome.verdict for outcome in kernel.report.outcomes} == {"passed"}, kernel.report
    torch.testing.assert_close(cold[: len(expected)], expected, atol=1e-2, rtol=1e-2)
    stored = python.start(FROM_THE_STORE, program.__name__)
    winners = (kernel.best_config for kernel in tuned)
    by_triton = program(theirs)[0]()
    python.finish(stored)
    # Only the sums behind layer_norm's atomics and locks depend on the order of the programs.
    exact = 2 if program is layer_norm else len(cold)
    for results in (cold, warm, torch.load(python.directory / "results.pt")):
        torch.testing.assert_close(results[:exact], by_triton[:exact], atol=0, rtol=0)
        torch.testing.assert_close(results, by_triton, atol=1e-4, rtol=1e-4)
