"""Tunes two matmuls with cuBLASLt as a rival, and times each winner again beside torch.matmul and
every Triton config, with PyTorch's events and an emptied L2. Needs a GPU."""

import argparse
import functools
import json
import os
import random
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import triton

import tritune
from tritune.bench.workloads import WORKLOADS, Workload

Contenders = dict[str, Callable[[], object]]
TARGET = 1.02
HEAT_ROUNDS, FINAL_ROUNDS = 15, 300
HOLD_CYCLES = 400_000  # for each contender: longer than the host takes to queue it


def measure(contenders: Contenders, rounds: int) -> dict[str, float]:
    """Median microseconds. A round is queued while the GPU is held, so no host time counts."""
    l2 = torch.cuda.get_device_properties().L2_cache_size
    flush = torch.empty(2 * l2, dtype=torch.uint8, device="cuda")
    event = functools.partial(torch.cuda.Event, enable_timing=True)
    events, released = {name: (event(), event()) for name in contenders}, event()
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    order, shuffler, hold = list(contenders), random.Random(0), HOLD_CYCLES * len(contenders)
    while len(samples[order[0]]) < rounds:
        shuffler.shuffle(order)
        torch.cuda._sleep(hold)
        released.record()
        for name in order:
            flush.zero_()
            events[name][0].record()
            contenders[name]()
            events[name][1].record()
        late = released.query()
        torch.cuda.synchronize()
        if late and hold > 1000 * HOLD_CYCLES:
            raise RuntimeError("a launch waits for the GPU, so it cannot be timed this way")
        if late:
            hold += hold // 4
            continue
        for name, (start, end) in events.items():
            samples[name].append(1000 * start.elapsed_time(end))
    return {name: statistics.median(each) for name, each in samples.items()}


def host_microseconds(launch: Callable[[], object]) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(100):
        launch()
    return (time.perf_counter() - start) / 100 * 1e6


def compare(workload: Workload) -> dict[str, Any]:
    inputs = workload.make_inputs()
    check = workload.make_check(inputs)
    a, b = (torch.from_numpy(each).cuda() for each in inputs)
    c = a.new_zeros(workload.output)

    def launcher(kernel: Any) -> Callable[[], object]:
        return functools.partial(kernel[workload.grid], a, b, c, **workload.constants)

    tuned = tritune.autotune(workload.configs, [], matmul="c = a @ b")(workload.kernel)
    launcher(tuned)()
    report = tuned.report
    print(report)
    if all(outcome.backend != "cuBLASLt" for outcome in report.outcomes):
        raise RuntimeError(f"cuBLASLt did not take part: {report.notes}")

    configs = {
        outcome.description: launcher(tritune.autotune([config], [])(workload.kernel))
        for config, outcome in zip(workload.configs, report.outcomes, strict=False)
        if outcome.verdict == "passed"
    }
    for launch in configs.values():
        launch()
    heats = measure(configs, HEAT_ROUNDS)
    best = min(heats, key=heats.__getitem__)
    finalists = {
        "winner": launcher(tuned),
        "torch.matmul": functools.partial(torch.matmul, a, b, out=c),
        "best Triton": configs[best],
    }
    for launch in finalists.values():
        c.zero_()
        launch()
        check(c.cpu())
    times = measure(finalists, FINAL_ROUNDS)
    host = {name: host_microseconds(launch) for name, launch in finalists.items()}
    ratio = times["winner"] / min(times["torch.matmul"], times["best Triton"])
    print(f"\nmeasured again  {'GPU us':>8}  {'host us':>8}")
    for name, what in zip(finalists, (report.winner.description, "", best), strict=True):
        print(f"{name:14}  {times[name]:8.2f}  {host[name]:8.1f}  {what}")
    print(f"winner over the better rival: {ratio:.3f} (target: at most {TARGET})\n", flush=True)
    return {
        "winner": report.winner.description,
        "best_triton": best,
        "gpu_us": times,
        "host_us": host,
        "ratio": ratio,
        "meets_target": ratio <= TARGET,
        "triton_us": heats,
        "report": json.loads(report.json),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, help="where to write the results")
    arguments = parser.parse_args()
    results: dict[str, Any] = {
        "device": torch.cuda.get_device_name(),
        "torch": torch.__version__,
        "triton": triton.__version__,
    }
    with tempfile.TemporaryDirectory() as store:
        os.environ["TRITUNE_CACHE_DIR"] = store
        for name in ("matmul", "decode"):
            print(f"== {name}")
            results[name] = compare(WORKLOADS[name])
            if arguments.json:
                arguments.json.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
