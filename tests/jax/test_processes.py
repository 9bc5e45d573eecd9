"""Real processes, which share JAX's key-value service over loopback and no store."""

import json
import socket

import pytest

import tritune
import tritune.jax as tj

START = """
import json, os, sys, jax, numpy, tritune, tritune.jax as tj
from host_kernels import RIGHT, SLOW, candidate
rank, ranks, port = map(int, sys.argv[1:])
jax.config.update("jax_cpu_collectives_implementation", None)  # only loopback is used
address = f"127.0.0.1:{port}"
jax.distributed.initialize(address, ranks, rank, coordinator_bind_address=address,
                           cluster_detection_method="deactivate")
tj.connect()
tj.configure(cache_dir=f"store{rank}", log_file=f"log{rank}", shard_deadline=DEADLINE)

def double(x):
    # Each process by itself would find its own config the fastest.
    slow = 'extern char *getenv(const char *); static int own = -1; '
    slow += 'if (own < 0) own = *getenv("RANK") - 48; if (own == %d) { %s; } else { %s; }'
    configs = [candidate(x.size, slow % (i, RIGHT, SLOW), 64, str(i)) for i in range(ranks)]
    return tj.call(tritune.Call(f"scale{x.size}", configs), x, out_type=x)

def program(x):
    return [double(x[:n]) for n in SIZES]

x = numpy.ones(2000, "float32")
"""
RUN = """
assert all((y == 2).all() for y in jax.jit(program)(x))
"""


@pytest.fixture
def launch(python, tmp_path):
    def run(body, ranks, sizes, deadline=120):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        script = START.replace("SIZES", str(sizes)).replace("DEADLINE", str(deadline)) + body
        processes = [
            python.start(script, rank, ranks, port, env={"RANK": str(rank)})
            for rank in range(ranks)
        ]
        for process in processes:
            python.finish(process)
        logs = [(tmp_path / f"log{rank}").read_text().splitlines() for rank in range(ranks)]
        return [[json.loads(line) for line in log] for log in logs]

    return run


def winners(log):
    return {choice["name"]: choice["winner"] for choice in log}


def tuned(log):
    return {choice["name"] for choice in log if choice["choice"] == "tuned"}


def test_processes_agree_where_they_would_differ(launch):
    first, second = launch(RUN, 2, [1000, 2000])
    assert winners(first) == winners(second) and len(winners(first)) == 2
    assert sorted(choice["choice"] for choice in first + second) == ["shared"] * 2 + ["tuned"] * 2


def test_disconnected_processes_choose_for_themselves(launch):
    first, second = launch("tj.disconnect()" + RUN, 2, [2000])
    assert (winners(first), winners(second)) == ({"scale2000": 0}, {"scale2000": 1})


def test_processes_divide_a_batch(launch):
    logs = launch("tj.tune(jax.jit(program), x)" + RUN, 3, list(range(1000, 1600, 100)))
    assert [len(tuned(log)) for log in logs] == [2, 2, 2]
    assert len(set.union(*map(tuned, logs))) == 6
    assert winners(logs[0]) == winners(logs[1]) == winners(logs[2])


def test_a_process_that_misses_the_deadline_loses_its_share_and_still_agrees(launch):
    body = """
import time
if rank == 0:
    jax.devices()
    tj.tune(jax.jit(program), x)
    open("finished", "w").close()
jax.devices()
while not os.path.exists("finished"):
    time.sleep(0.05)
"""
    first, second = launch(body + RUN, 2, [1000, 2000], deadline=0.5)
    assert (len(tuned(first)), len(tuned(second))) == (2, 0)
    assert winners(first) == winners(second) == {"scale1000": 0, "scale2000": 0}


def test_connect_names_what_comes_first():
    with pytest.raises(tritune.InvalidError, match=r"after jax\.distributed\.initialize"):
        tj.connect()
