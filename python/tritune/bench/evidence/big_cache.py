"""What it costs to tune a kernel that writes a few rows of a very large cache."""

from collections.abc import Callable
from pathlib import Path

import torch
import triton

from ..memory import watch_memory
from ..results import Data
from .case import Inputs
from .kernels.paged import CACHE_WRITE, cache_write_kernel
from .subjects import Subject
from .tuning import tune

_ROWS, _WIDTH, _ROW_BYTES = 8, 1024, 2048
_FREE_BYTES = 2 << 30


def _subject(data: Inputs, length: int) -> Subject:
    slots = data.permutation(length)[:_ROWS].clone()
    rows, cache = data.normal(_ROWS, _WIDTH), data.normal(length, _WIDTH)
    return Subject(
        "paged cache",
        cache_write_kernel,
        CACHE_WRITE.configs,
        lambda meta: (_ROWS, triton.cdiv(_WIDTH, meta["BLOCK"])),
        {"rows": rows, "slots": slots, "cache": cache, "N": _WIDTH},
        {},
    )


def measure(data: Inputs, empty_store: Callable[[], Path], little_free: bool) -> Data:
    """A tuning on a small cache comes first, which compiles and starts the worker."""
    small = _subject(data, 64)
    tune(small, small.configs, small.arguments, empty_store())
    (cache_bytes,) = data.sizes(4 << 30, small=(1 << 20,))
    subject = _subject(data, cache_bytes // _ROW_BYTES)
    arguments, store = subject.arguments, empty_store()
    right = arguments["cache"].index_copy(0, arguments["slots"], arguments["rows"])
    torch.cuda.synchronize()
    torch.cuda.empty_cache()
    excess = max(torch.cuda.mem_get_info()[0] - _FREE_BYTES, 0) if little_free else 0
    ballast = torch.empty(excess, dtype=torch.uint8, device="cuda")
    free = torch.cuda.mem_get_info()[0]
    try:
        with watch_memory() as growth:
            tuning = tune(subject, subject.configs, arguments, store)
    finally:
        del ballast
        torch.cuda.empty_cache()
    if tuning["pick"] is None or not torch.equal(arguments["cache"], right):
        raise AssertionError(f"the cache is wrong after this tuning: {tuning}")
    return tuning | growth | {"cache bytes": cache_bytes, "free bytes": free}
