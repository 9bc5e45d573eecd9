"""Times a jitted chain of 100 tuned calls, in microseconds for the whole chain. Prints JSON."""

import json
import statistics
import time

import jax
import triton
import triton.language as tl

import tritune.jax
from jax_peer import import_jax_triton

LENGTH = 100
COMMAND_BUFFERS = {"on": {}, "off": {"xla_gpu_enable_command_buffer": ""}}


@triton.autotune([triton.Config({"BLOCK": size}) for size in (256, 512)], [])
@triton.jit
def increment(x, out, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at) + 1)


def compile_chain(module, x, options):
    def grid(meta):
        return (x.size // meta["BLOCK"],)

    def chain(x):
        for _ in range(LENGTH):
            x = module.triton_call(x, kernel=increment, out_type=x, grid=grid)
        return x

    return jax.jit(chain).lower(x).compile(options)


def main() -> None:
    x = jax.numpy.zeros(4096)
    modules = {"tritune": tritune.jax, "jaxlib": import_jax_triton()}
    results = {}
    for mode, options in COMMAND_BUFFERS.items():
        chains = {name: compile_chain(module, x, options) for name, module in modules.items()}
        for chain in [*chains.values()] * 4:
            assert (chain(x) == LENGTH).all()
        times = {name: [] for name in chains}
        for _ in range(300):
            for name, chain in chains.items():
                start = time.perf_counter()
                chain(x).block_until_ready()
                times[name].append((time.perf_counter() - start) * 1e6)
        results[f"command buffers {mode}"] = {
            name: dict(zip(("q1", "median", "q3"), statistics.quantiles(each), strict=True))
            for name, each in times.items()
        }
    print(json.dumps(results))


if __name__ == "__main__":
    main()
