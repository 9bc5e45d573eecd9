"""Ranks in real processes, over loopback."""

import json

import pytest
import torch.distributed

import tritune

PRELUDE = """
    import json, os, sys, torch, torch.distributed as dist, tritune
    rank, ranks, port = map(int, sys.argv[1:])
    os.environ["TRITUNE_CACHE_DIR"] += f"-{rank}"
    store = dist.TCPStore("127.0.0.1", port, is_master=False)
"""
HOST_BATCH = """
    import numpy as np, host_kernels as host
    tritune.distributed.connect(store, rank, ranks)
    batch = tritune.Batch()
    for n in range(100, 106):
        equals = [host.candidate(n, block=block, description=str(block)) for block in (16, 32, 64)]
        batch.add(tritune.Call(f"n{n}", equals), np.ones(n, "f"), np.ones(n, "f"))
    print(json.dumps({r.name: (r.winner.description, r.choice) for r in batch.tune()}))
"""


@pytest.fixture
def run_ranks(python):
    server = torch.distributed.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)

    def run(body, ranks, present, **env):
        started = [python.start(PRELUDE + body, r, ranks, server.port, env=env) for r in present]
        return [json.loads(python.finish(process)) for process in started]

    return run


def check_shares(results, problems):
    winners = [{name: winner for name, (winner, _) in result.items()} for result in results]
    assert len(winners[0]) == problems and all(each == winners[0] for each in winners)
    return [sum(choice == "tuned" for _, choice in result.values()) for result in results]


def test_ranks_divide_a_batch_and_agree(run_ranks):
    assert check_shares(run_ranks(HOST_BATCH, 3, range(3)), 6) == [2, 2, 2]


def test_ranks_take_the_share_of_one_that_never_starts(run_ranks):
    shares = check_shares(run_ranks(HOST_BATCH, 3, (0, 2), TRITUNE_SHARD_DEADLINE="2"), 6)
    assert sum(shares) >= 6


def test_ranks_that_would_choose_differently_agree_through_the_default_group(run_ranks):
    body = """
    import numpy as np, host_kernels as host
    dist.init_process_group("gloo", store=store, rank=rank, world_size=ranks)
    tritune.distributed.connect()
    spin = "for (volatile int k = 0; k < 500 * (x[0] == %d); k++) {} " + host.RIGHT
    call = tritune.Call("split", [host.candidate(64, spin % r, description=str(r)) for r in (0, 1)])
    print(json.dumps(call.tune(np.full(64, rank, "f"), np.ones(64, "f")).winner.description))
    dist.barrier()
    dist.destroy_process_group()
    """
    first, second = run_ranks(body, 2, range(2), GLOO_SOCKET_IFNAME="lo")
    assert first == second


def test_connecting_needs_a_group_or_its_facts():
    with pytest.raises(ValueError, match="no default process group"):
        tritune.distributed.connect()
    with pytest.raises(ValueError, match="rank 2 is not among 2"):
        tritune.distributed.connect(torch.distributed.HashStore(), 2, 2)


@pytest.mark.gpu
def test_ranks_divide_triton_problems_and_then_launch_the_same_winners(run_ranks):
    body = """
    from simple_kernels import BLOCKS, add, blocks
    tritune.distributed.connect(store, rank, ranks)
    kernel, batch, result = tritune.autotune(BLOCKS, ["n"])(add), tritune.Batch(), {}
    x = torch.ones(4096, device="cuda")
    for n in (1024, 2048, 3072, 4096):
        batch.add(kernel, x, x, torch.empty_like(x), n, grid=blocks)
    choices = [report.choice for report in batch.tune()]
    assert len(kernel.cache) == 4
    for n, choice in zip((1024, 2048, 3072, 4096), choices):
        out = torch.zeros_like(x)
        kernel[blocks](x, x, out, n)
        assert out.sum() == 2 * n
        result[n] = str(kernel.best_config), choice
    print(json.dumps(result))
    """
    assert check_shares(run_ranks(body, 2, range(2)), 4) == [2, 2]
