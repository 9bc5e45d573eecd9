"""Daemon threads that tune while the interpreter ends."""

import pytest

START = """
    import atexit, threading, time
    threads = []
    atexit.register(lambda: [each.join() for each in threads])  # it runs after tritune's handlers

    import numpy as np, tritune
    from tritune._library import exiting

    source = "void f(const tritune_program *p, float *y) { *y = 1; }"
    params = [tritune.Param("pointer", "y", "write")]
    kernel = tritune.Kernel("f", params, driver="host", source=source)
    y = np.zeros(1, np.float32)

    def new_call():
        return tritune.Call("f", [tritune.Candidate(kernel, (1,), [None])], cache=False)

    def tune():
        print(new_call().tune(y).winner_index, flush=True)

    def launch():
        new_call().launch(y)
        print(int(y[0]) - 1, flush=True)

    def tune_batch():
        batch = tritune.Batch(cache=False)
        batch.add(new_call(), y)
        print(batch.tune()[0].winner_index, flush=True)
"""


@pytest.mark.parametrize("way", ["tune", "launch", "tune_batch"])
def test_a_thread_that_tunes_between_pytorchs_operators_does_not_abort_the_exit(python, way):
    program = f"""
    import sys, torch

    class SlowExit:  # it keeps the process until the operator has ended
        def __del__(self, sleep=time.sleep): sleep(1.5)

    def loop():
        while True:
            {way}()
            has_tuned.set()
            matrix @ matrix

    exiting._MOST_SECONDS = 60  # for a busy machine
    matrix, has_tuned, sys.slow_exit = torch.ones(2000, 2000), threading.Event(), SlowExit()
    threading.Thread(target=loop, daemon=True).start()
    has_tuned.wait()
    time.sleep(0.01)
    """
    assert set(python(START + program).split()) == {"0"}


def test_an_exit_handler_can_join_a_thread_that_tunes(python):
    program = """
    is_exiting = threading.Event()
    atexit.register(is_exiting.set)
    work = lambda: (tune(), is_exiting.wait(), time.sleep(0.2), tune())
    threads.append(threading.Thread(target=work, daemon=True))
    threads[0].start()
    """
    assert python(START + program) == "0\n0\n"


def test_threads_still_tune_after_the_exit_handlers_are_dropped(python):
    program = """
    atexit._clear()  # as multiprocessing does in a forked child
    thread = threading.Thread(target=tune, daemon=True)
    thread.start()
    thread.join(60)
    """
    assert python(START + program) == "0\n"
