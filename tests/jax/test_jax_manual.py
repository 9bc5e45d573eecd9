"""The examples of docs/jax.md, and the API that it describes."""

import socket
from pathlib import Path

import pytest

import manual
import public_api

# With no arguments, jax.distributed.initialize needs a cluster's launcher.
START = """
import jax, manual
jax.config.update("jax_cpu_collectives_implementation", None)
jax.distributed.initialize(ADDRESS, 1, 0, coordinator_bind_address=ADDRESS,
                           cluster_detection_method="deactivate")
changes = [("jax.distributed.initialize()", "")]
"""
ADDED = "assert (add(x, y) == x + y).all()"


@pytest.fixture
def run(python):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"

    def run(checks, setup=""):
        script = f"{START}{setup}\nmanual.run('jax.md', {checks!r}, changes, {bool(setup)})"
        output = python(script.replace("ADDRESS", repr(address)))
        return [line[4:] for line in output.splitlines() if line.startswith("ran ")]

    return run


@pytest.mark.gpu
def test_every_example_runs(run):
    checks = {
        "triton_call": ADDED,
        "Tuning ahead": "assert [report.choice for report in reports] == ['stored']",
        "A whole function": ADDED.replace("add(", "add_in_parts("),
        "Several processes": f"{ADDED} and len(reports) == 1 and reports[0].winner",
        "Ahead of time": "assert (jax.export.deserialize(data).call(x, y) == x + y).all()",
    }
    assert run(checks) == list(manual.sections("jax.md"))


def test_the_examples_compile_for_a_gpu_that_is_not_here(run):
    setup = """
import types, tritune.jax._serialize as serialize
serialize.first_device = lambda _: types.SimpleNamespace(compute_capability="9.0")
changes += [("print(add(x, y))", ""), ("tune(add, x, y)", "tune(np.add, x, y)")]
changes += [("tune(add, t", "tune(jax.numpy.add, t"), ("add(*pair)", "jax.numpy.add(*pair)")]
"""
    configs = "import lowered; assert len(lowered.site(add, x, y).call.candidates) == "
    checks = {
        "triton_call": f"{configs}3",
        "Tuning ahead": "assert reports == []",
        "A whole function": ADDED.replace("add(", "add_in_parts("),
        "Several processes": "assert reports == []",
        "Ahead of time": "assert tritune.jax.TARGET in jax.export.deserialize(data).mlir_module()",
    }
    assert run(checks, setup) == list(checks)


def test_the_public_names_and_signatures_are_the_recorded_ones():
    recorded = Path(__file__).with_name("api.txt").read_text().splitlines()
    assert public_api.listing("tritune.jax", "tritune.gpu_triton") == recorded
