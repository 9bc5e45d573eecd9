"""What release 0.1.0 stored still answers for the kernels that get other code now."""

from pathlib import Path

import jax
import numpy as np
import pytest
import triton

import first_release
import tritune
import tritune.jax as tj
from first_release import CASES
from lowered import winner

CALLS = Path(__file__).parents[1] / "data" / "releases" / "jax-0.1.0"
pytestmark = pytest.mark.skipif(
    (jax.__version__, triton.__version__) != ("0.11.2", "3.6.0"),
    reason="other versions of JAX and Triton give a kernel other names in any release",
)


@pytest.fixture(autouse=True)
def with_host_kernels(monkeypatch):
    first_release.install(monkeypatch.setattr)


def store_as_that_release(name):
    function, *args = CASES[name]
    call = tritune.Call.load((CALLS / f"{name}.call").read_bytes())
    tj.call(call, *args, out_type=jax.eval_shape(function, *args)).block_until_ready()


def run(function, *args, **settings):
    tj.configure(**settings)
    jax.clear_caches()
    return np.asarray(jax.jit(function)(*args))


@pytest.mark.parametrize("name", CASES)
def test_its_result_serves_until_the_new_code_is_tuned(name, choices):
    store_as_that_release(name)
    for settings in ({"require_stored": True}, {"first_config": True}, {}, {}):
        assert run(*CASES[name], **settings)[0] == 7
    formerly, *served, tuned, stored = choices()
    assert [(each["choice"], winner(each)) for each in served] == [("stored", winner(formerly))] * 2
    assert (tuned["choice"], stored["choice"]) == ("tuned", "stored")


def test_a_members_result_serves_a_batch_of_that_shape_only(choices):
    store_as_that_release("integers")
    function, x, by = CASES["integers"]
    mapped = jax.vmap(function, (0, None))
    run(mapped, np.stack([x, x]), by, require_stored=True)
    formerly, served = choices()
    assert served["key"]["arguments"].startswith("f32[2,8]") and winner(served) == winner(formerly)
    with pytest.raises(jax.errors.JaxRuntimeError, match="no result is stored"):
        run(mapped, np.stack([x, x])[:, :-1].repeat(2, 1), by, require_stored=True)


def test_tune_reports_its_result_where_tuning_is_not_allowed():
    store_as_that_release("integers")
    function, *args = CASES["integers"]
    for settings, choice in (({"require_stored": True}, "stored"), ({}, "tuned")):
        tj.configure(**settings)
        assert [report.choice for report in tj.tune(function, *args)] == [choice]


def test_its_result_does_not_serve_another_list_of_configs(monkeypatch):
    store_as_that_release("integers")
    monkeypatch.setattr(first_release.integers.configs[0], "num_stages", 2)
    with pytest.raises(jax.errors.JaxRuntimeError, match="no result is stored"):
        run(*CASES["integers"], require_stored=True)
