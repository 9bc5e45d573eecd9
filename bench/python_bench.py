"""Measures tritune.autotune beside triton.autotune in one run, and prints JSON. Needs a GPU.

cold    the first call with empty caches, each workload in a new process
store   the first call in a new process, with the caches that `cold` filled
launch  the host's time for a warm launch
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

WORKLOADS = ("matmul", "decode", "rmsnorm")
SECTIONS = ("cold", "store", "launch")
MACHINE = """
import json, os, torch, triton
print(json.dumps({"device": torch.cuda.get_device_name(), "cores": len(os.sched_getaffinity(0)),
                  "torch": torch.__version__, "triton": triton.__version__}))
"""


def run(caches: Path, *args: str) -> Any:
    places = {
        "TRITON_CACHE_DIR": str(caches / "triton"),
        "TRITUNE_CACHE_DIR": str(caches / "store"),
    }
    output = subprocess.check_output(
        [sys.executable, *args], env=os.environ | places, cwd=Path(__file__).parent
    )
    print(output.decode(), end="", file=sys.stderr, flush=True)
    return json.loads(output)


def first_calls(caches: Path, tuners: list[str], repeats: int) -> dict[str, Any]:
    """Each workload's median process, and their sum."""
    section: dict[str, Any] = {tuner: {} for tuner in tuners}
    for name in WORKLOADS:
        for tuner in tuners:
            place = caches / f"{tuner}-{name}"
            results = [run(place, "python_first_call.py", tuner, name) for _ in range(repeats)]
            section[tuner][name] = sorted(results, key=lambda r: r["seconds"])[repeats // 2]
    for results in section.values():
        results["sum"] = sum(result["seconds"] for result in results.values())
    if "triton" in tuners:
        section["speedup"] = section["triton"]["sum"] / section["tritune"]["sum"]
    return section


def launches(caches: Path) -> dict[str, Any]:
    times = run(caches, "python_launch.py")
    theirs, ours = (times[f"{each}.autotune, grid function"] for each in ("triton", "tritune"))
    overhead = times["tritune.autotune, tuple grid"] - times["cuLaunchKernel"]
    return {"microseconds": times, "speedup": theirs / ours, "over_bare_us": overhead}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=SECTIONS)
    parser.add_argument("--no-peer", action="store_true", help="skip Triton's slow first calls")
    parser.add_argument("--repeats", type=int, default=3, help="processes per workload in `store`")
    options = parser.parse_args()
    if options.repeats < 1:
        parser.error("--repeats is at least 1")
    tuners = ["tritune"] if options.no_peer else ["tritune", "triton"]
    with tempfile.TemporaryDirectory() as directory:
        caches = Path(directory)
        results = {"machine": run(caches, "-c", MACHINE)}
        if {"cold", "store"} & set(options.sections):
            results["cold"] = first_calls(caches, tuners, 1)
        if "store" in options.sections:
            results["store"] = first_calls(caches, tuners, options.repeats)
        if "launch" in options.sections:
            results["launch"] = launches(caches)
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
