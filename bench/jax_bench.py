"""Measures tritune.jax beside jax-triton on jaxlib in one run, and prints JSON. Needs a GPU.

cold    the first call with an empty store, each workload in a new process
store   the first call in a new process, with the store that `cold` filled
chain   a jitted chain of 100 tuned calls, with XLA's command buffers on and off
edges   what becomes of an update of a Ref, a zero grid, and a config with 64 warps
pallas  a Pallas matmul: JAX's own, and tritune's with the default config and tuned
"""

import argparse
import json
import os
import tempfile
from pathlib import Path
from typing import Any

from python_bench import WORKLOADS, run

SECTIONS = ("cold", "store", "chain", "edges", "pallas")
MACHINE = """
import json, os, jax, triton
print(json.dumps({"device": jax.devices()[0].device_kind, "cores": len(os.sched_getaffinity(0)),
                  "jax": jax.__version__, "triton": triton.__version__}))
"""


def first_calls(caches: Path, runtime: str) -> dict[str, Any]:
    results = {name: run(caches / name, "jax_first_call.py", runtime, name) for name in WORKLOADS}
    return results | {"sum": sum(result["seconds"] for result in results.values())}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--sections", nargs="+", choices=SECTIONS, default=SECTIONS)
    parser.add_argument("--no-peer", action="store_true", help="skip jax-triton's slow first calls")
    options = parser.parse_args()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    with tempfile.TemporaryDirectory() as directory:
        caches = Path(directory)
        results = {"machine": run(caches, "-c", MACHINE)}
        if {"cold", "store"} & set(options.sections):
            ours = {"cold": first_calls(caches, "tritune")}
            if "store" in options.sections:
                ours["store"] = first_calls(caches, "tritune")
            results |= ours
            if not options.no_peer:  # which keeps nothing, so every process starts cold
                results["jax-triton"] = peer = first_calls(caches, "jax-triton")
                results["speedup"] = {
                    name: peer["sum"] / each["sum"] for name, each in ours.items()
                }
        for section in SECTIONS[2:]:
            if section in options.sections:
                results[section] = run(caches, f"jax_{section}.py")
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
