"""The cut of hopeless compiles, through the decorators."""

import pytest
import torch
import triton
import triton.language as tl

import tritune

HUGE = 512
BUSY = """
import os, time
while time.process_time() < float(os.getenv("LABOUR_SECONDS", 60)):
    pass
"""


@triton.constexpr_function
def labour(block):
    """The work is another program's, as that of ptxas is."""
    import subprocess  # Triton refuses a global that it does not know
    import sys

    if block == HUGE:
        subprocess.run([sys.executable, "-c", BUSY], check=True)
    return block


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, labour(BLOCK))
    tl.store(out + at, tl.load(x + at, at < n) + tl.load(y + at, at < n), at < n)


def tune(n=1024, **settings):
    configs = [triton.Config({"BLOCK": block}) for block in (64, 128, HUGE)]
    kernel = tritune.autotune(configs, ["n"], compile_threads=3, **settings)(add)
    x, out = torch.rand(n), torch.zeros(n)
    kernel[lambda meta: (triton.cdiv(n, meta["BLOCK"]),)](x, x, out, n)
    assert torch.equal(out, 2 * x)
    return kernel.report


def test_a_compile_that_would_not_end_is_cut_once_for_all_keys(twins):
    report = tune()
    assert [outcome.verdict for outcome in report.outcomes] == ["passed", "passed", "compile cut"]
    assert "effort=exhaustive" in report.outcomes[2].message
    assert tune().choice == "stored"
    other = tune(n=2048)
    assert (other.choice, other.compiled) == ("tuned", 0)
    assert other.outcomes[2].verdict == "compile cut"


def test_exhaustive_effort_waits_for_what_was_cut(twins, monkeypatch):
    assert tune().outcomes[2].verdict == "compile cut"
    monkeypatch.setenv("LABOUR_SECONDS", "0")
    report = tune(effort="exhaustive")
    assert {outcome.verdict for outcome in report.outcomes} == {"passed"}
    assert report.compiled


def test_an_unknown_effort_is_refused():
    with pytest.raises(tritune.Error, match="full or exhaustive"):
        tritune.autotune([], [], effort="most")(add)
