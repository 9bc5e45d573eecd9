"""Three calls that jaxlib gets wrong, under each runtime. Prints JSON: for each, how many times
`y += x` was applied, or the error."""

import json

import jax
import jax.numpy as jnp
import triton
import triton.language as tl

import tritune.jax
from jax_peer import import_jax_triton

CASES = {
    "a Ref in second place": ((2, 4), 8),
    "a zero grid": ((4,), 0),
    "a config with 64 warps": ((64, 4), 8),
}


@triton.jit
def accumulate(x, y):
    at = tl.program_id(0) * 512 + tl.arange(0, 512)
    tl.store(y + at, tl.load(x + at) + tl.load(y + at))


def attempt(module, warps, grid):
    kernel = triton.autotune([triton.Config({}, num_warps=n) for n in warps], [])(accumulate)
    y = jax.new_ref(jnp.zeros(4096))
    try:
        module.triton_call(jnp.ones(4096), y, kernel=kernel, out_type=(), grid=grid)
        return int(y[0])
    except Exception as error:
        return str(error)[:200]


def attempt_all(module):
    return {name: attempt(module, *case) for name, case in CASES.items()}


def main() -> None:
    jax_triton = import_jax_triton()
    results = {"triton_call": attempt_all(tritune.jax)}
    tritune.jax.install()
    results["install()"] = attempt_all(jax_triton)
    tritune.jax.uninstall()
    results["jaxlib"] = attempt_all(jax_triton)
    print(json.dumps(results))


if __name__ == "__main__":
    main()
