"""Whole JAX programs: a chain of tuned calls, a Pallas matmul, and calls that jaxlib gets wrong."""

import functools
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import triton
import triton.language as tl
from jax.experimental import pallas as pl

from .. import jax as tritune_jax
from . import pallas
from .jax_peer import import_jax_triton
from .results import Data, quartiles
from .workloads import WORKLOADS

_LENGTH, _SIZE = 100, 4096
_COMMAND_BUFFERS = {"on": "FUSION,CUSTOM_CALL", "off": ""}
# The configs' warps, the grid, and how many times `y += x` is to happen.
_EDGES = {
    "a Ref in second place": ((2, 4), 8, 1),
    "a zero grid": ((4,), 0, 0),
    "a config with 64 warps": ((64, 4), 8, 1),
}


@triton.jit
def increment(x: tl.tensor, out: tl.tensor, BLOCK: tl.constexpr) -> None:
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at) + 1)


@triton.jit
def accumulate(x: tl.tensor, y: tl.tensor) -> None:
    at = tl.program_id(0) * 512 + tl.arange(0, 512)
    tl.store(y + at, tl.load(x + at) + tl.load(y + at))


def chain(module: Any, x: Any) -> Any:
    configs = [triton.Config({"BLOCK": size}) for size in (256, 512)]
    call = functools.partial(
        module.triton_call,
        kernel=triton.autotune(configs, [])(increment),
        out_type=jax.ShapeDtypeStruct(x.shape, x.dtype),
        grid=lambda meta: (_SIZE // meta["BLOCK"],),
    )
    for _ in range(_LENGTH):
        x = call(x)
    return x


def time_by_turns(
    functions: dict[str, Callable[[], Any]], check: Callable[[Any], None], rounds: int, runs: int
) -> Data:
    """Microseconds for a run. XLA runs a function uncaptured, captures it, and then replays it."""
    for function in [*functions.values()] * 4:
        check(function())
    samples: dict[str, list[float]] = {name: [] for name in functions}
    for turn in range(rounds):
        for name, function in [*functions.items()][:: -1 if turn % 2 else 1]:
            start = time.perf_counter()
            for _ in range(runs):
                output = function()
            jax.block_until_ready(output)
            samples[name].append((time.perf_counter() - start) / runs * 1e6)
    for function in functions.values():
        check(function())
    return {name: quartiles(times) for name, times in samples.items()}


def _compile(function: Any, arrays: list[Any], **options: str) -> Callable[[], Any]:
    return functools.partial(jax.jit(function).lower(*arrays).compile(options), *arrays)


class Chain:
    def __init__(self) -> None:
        self._modules = {"tritune": tritune_jax, "jaxlib": import_jax_triton()}
        x = jnp.zeros(_SIZE)
        self._chains = {
            mode: {
                name: _compile(
                    functools.partial(chain, module), [x], xla_gpu_enable_command_buffer=commands
                )
                for name, module in self._modules.items()
            }
            for mode, commands in _COMMAND_BUFFERS.items()
        }

    def measure(self, mode: str, rounds: int) -> Data:
        def check(output: Any) -> None:
            np.testing.assert_array_equal(output, _LENGTH)

        return time_by_turns(self._chains[mode], check, rounds, 1)

    def edges(self, runtime: str) -> Data:
        """For each case, "right" or what happened."""
        module = self._modules["tritune" if runtime == "triton_call" else "jaxlib"]
        (tritune_jax.install if runtime == "install()" else tritune_jax.uninstall)()
        found = {}
        for name, (warps, grid, right) in _EDGES.items():
            configs = [triton.Config({}, num_warps=count) for count in warps]
            kernel, y = triton.autotune(configs, [])(accumulate), jax.new_ref(jnp.zeros(_SIZE))
            try:
                module.triton_call(jnp.ones(_SIZE), y, kernel=kernel, out_type=(), grid=grid)
                added = np.asarray(y[...])
                found[name] = "right" if (added == right).all() else f"adds {added.max():g} times"
            except Exception as error:
                found[name] = f"fails: {str(error)[:300]}"
        return found


class Pallas:
    def __init__(self, quick: bool) -> None:
        arrays = WORKLOADS["matmul"].make_inputs()
        self._check = WORKLOADS["matmul"].make_check(arrays)
        ours = functools.partial(pallas.matmul, tritune_jax.pallas_call)
        functions = {
            "JAX, default config": functools.partial(pallas.matmul, pl.pallas_call),
            "tritune, default config": ours,
            "tritune, tuned": functools.partial(
                ours, configs=pallas.CONFIGS[: 2 if quick else None]
            ),
        }
        inputs = jax.device_put(arrays)
        self._functions = {name: _compile(each, inputs) for name, each in functions.items()}

    def measure(self, rounds: int) -> Data:
        return time_by_turns(self._functions, self._check, rounds, 20)
