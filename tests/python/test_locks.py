"""A thread that is inside a tuning never waits for another kernel's lock."""

import threading
from contextlib import contextmanager

import numpy as np
import pytest
import torch

import host_kernels as host
import tritune
from simple_kernels import BLOCKS, add, blocks

N = 1000
ONES = torch.ones(N)


def launch(kernel):
    out = torch.zeros(N)
    kernel[blocks](ONES, ONES, out, N)
    return out


@contextmanager
def lock_held_by_another_thread():
    """Gives a kernel whose first launch, on another thread, has its lock and waits in pruning."""
    entered, done, gave_up = threading.Event(), threading.Event(), []

    def prune(configs, named, **_):
        if threading.current_thread() is thread:
            entered.set()
            gave_up.append(not done.wait(120))
        return configs

    kernel = tritune.autotune(BLOCKS, [], {"early_config_prune": prune}, first_config=True)(add)
    thread = threading.Thread(target=launch, args=(kernel,))
    thread.start()
    entered.wait()
    try:
        yield kernel
    finally:
        done.set()
        thread.join()
    assert gave_up == [False]


@pytest.mark.parametrize("place", ["reference", "pruning"])
def test_a_kernels_tuning_launches_a_kernel_that_another_thread_is_tuning(twins, place):
    def reference(x, y, out, n):
        out.copy_(launch(inner))

    def prune(configs, named, **_):
        launch(inner)
        return configs

    options = {
        "reference": {"reference": reference},
        "pruning": {"prune_configs_by": {"early_config_prune": prune}},
    }
    with lock_held_by_another_thread() as inner:
        assert (launch(tritune.autotune(BLOCKS, [], **options[place])(add)) == 2).all()
        assert inner.cache


def test_a_calls_reference_launches_a_kernel_that_another_thread_is_tuning(twins):
    def reference(stream, x, y):
        y[:] = launch(inner).numpy()

    x, y = np.ones((2, N), np.float32)
    with lock_held_by_another_thread() as inner:
        assert host.call(N, reference=reference).tune(x, y).winner
