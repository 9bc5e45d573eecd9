"""One workload under tritune.jax.triton_call or jax-triton's."""

import functools
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import triton

from .. import jax as tritune_jax
from .._library.report import parse_report
from .jax_peer import import_jax_triton
from .results import Data
from .tunings import ImagesOnly, load_workload, profile


class _Problem:
    def __init__(self, module: Any, name: str, quick: bool) -> None:
        self._module, self._workload = module, load_workload(name, quick)
        arrays = self._workload.make_inputs()
        self._check = self._workload.make_check(arrays)
        # XLA's own start belongs to no kernel's first call.
        negate = jax.jit(lambda *each: [-x for x in each])
        self._inputs = jax.block_until_ready(negate(*negate(*arrays)))
        self._parts: dict[str, float] = {}

    def make_function(self, metadata: str) -> Callable[..., Any]:
        workload = self._workload

        def function(*inputs: Any) -> Any:
            return self._module.triton_call(
                *inputs,
                kernel=triton.autotune(workload.configs, [])(workload.kernel),
                out_type=jax.ShapeDtypeStruct(workload.output, "float16"),
                grid=workload.grid,
                zeroed_outputs=(0,) if workload.zeroed else (),
                serialized_metadata=metadata.encode(),
                **workload.constants,
            )

        return function

    def compile(self, metadata: str = "") -> None:
        """The part of a first call that runs no kernel."""
        start = time.perf_counter()
        lowered = jax.jit(self.make_function(metadata)).lower(*self._inputs)
        middle = time.perf_counter()
        self._compiled = lowered.compile()
        self._parts = {"lowering": middle - start, "xla": time.perf_counter() - middle}

    def _run(self) -> float:
        start = time.perf_counter()
        output = self._compiled(*self._inputs).block_until_ready()
        seconds = time.perf_counter() - start
        self._check(output)
        return seconds

    def _run_first(self) -> Data:
        parts = self._parts | {"first run": self._run()}
        return {"seconds": sum(parts.values()), **parts}


class JaxTriton(_Problem):
    def __init__(self, name: str, quick: bool) -> None:
        super().__init__(import_jax_triton(), name, quick)
        self._tunings = 0

    def first_run(self) -> Data:
        return self._run_first()

    def tune_again(self) -> Data:
        """jaxlib tunes again for other metadata, and keeps its compiled code."""
        self._tunings += 1
        self.compile(str(self._tunings))
        result = self._run_first()
        return result | {"measure": result["first run"] - min(self._run() for _ in range(3))}


class Tritune(_Problem):
    def __init__(self, name: str, quick: bool) -> None:
        super().__init__(tritune_jax, name, quick)

    def first_call(self, stored: bool) -> Data:
        log = Path(os.environ["TRITUNE_LOG_FILE"])
        log.unlink(missing_ok=True)
        self.compile()
        result = self._run_first()
        (line,) = log.read_text().splitlines()
        own = profile(parse_report(line), "stored" if stored else "tuned", result["seconds"])
        # Triton's compiler runs in the lowering.
        own["compile"] += result["lowering"]
        own["rest"] -= result["lowering"]
        return result | own

    @functools.cached_property
    def _images(self) -> ImagesOnly:
        return ImagesOnly()

    def tune_again(self) -> Data:
        tritune_jax.configure(cache_dir=self._images.reset())
        jax.clear_caches()
        return self.first_call(stored=False)
