"""The results: one JSON file, written again after each measurement."""

import ctypes
import json
import os
import platform
import re
import statistics
import sys
import threading
import time
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from .. import __version__, devices, settings

Data = dict[str, Any]

WORKLOADS = ("matmul", "decode", "rmsnorm", "attention", "splitk")
RUNTIMES = ("tritune", "triton", "tritune.jax", "jax-triton")
CONDITIONS = ("cold L2, idle", "warm L2, idle", "cold L2, busy", "warm L2, busy")
CHOICE_RUNS = 20


def find(data: Any, *path: str) -> Any:
    """None where that was not measured."""
    for key in path:
        data = (data or {}).get(key)
    return data


def quartiles(samples: list[float]) -> Data:
    return dict(zip(("q1", "median", "q3"), statistics.quantiles(samples), strict=True))


def describe_machine() -> Data:
    """Raises tritune.Error where there is no GPU."""
    device, driver = devices("cuda")[0], ctypes.c_int()
    ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(driver))
    versions = {
        "tritune": __version__,
        "Python": platform.python_version(),
        "CUDA driver": f"{driver.value // 1000}.{driver.value % 1000 // 10}",
    }
    for name in (
        "torch",
        "triton",
        "jaxlib",
        "jax-triton",
        "fla-core",
        "mamba-ssm",
        "liger-kernel",
        "flag-gems",
    ):
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "card": device.name,
        "processor": model[1] if model else platform.machine(),
        "cores": len(os.sched_getaffinity(0)),
        "versions": versions,
        "settings": {
            name: each.value
            for name, each in settings().items()
            if os.getenv(f"TRITUNE_{name.upper()}") and name != "cache_dir"
        },
        "date": time.strftime("%Y-%m-%d"),
    }


class Results:
    def __init__(self, path: Path, **header: object) -> None:
        self.data: Data = {"format": 1, **header, "errors": []}
        self._path, self._lock, self._start = path, threading.Lock(), time.monotonic()
        self._save()

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._start

    def say(self, text: str) -> None:
        sys.stderr.write(f"{self.elapsed:6.1f} s  {text}\n")

    def put(self, path: tuple[str, ...], value: object) -> None:
        with self._lock:
            place = self.data
            for key in path[:-1]:
                place = place.setdefault(key, {})
            place[path[-1]] = value
            self._save()

    def fail(self, path: tuple[str, ...], trace: str) -> None:
        self.say(f"FAILED {', '.join(path)}\n{trace}")
        with self._lock:
            self.data["errors"].append({"where": ", ".join(path), "traceback": trace})
            self._save()

    def _save(self) -> None:
        self.data["seconds"] = round(self.elapsed, 1)
        draft = self._path.with_suffix(".draft")
        draft.write_text(json.dumps(self.data) + "\n")
        draft.replace(self._path)
