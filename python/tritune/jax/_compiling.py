"""From a kernel's configs to the bytes of a call with images inside, in parallel and stored."""

import operator
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any, NamedTuple

from .. import _native, _triton
from .._call import Candidate, _native_config
from .._compiler import Compiler
from .._errors import Error, InvalidError, Status
from .._kernel import Kernel
from .._output import log, on_progress, progress
from .._settings import Settings
from ._primitive import Arch, first_device
from ._process import current_settings

_LASTING = (Status.COMPILE_FAILED, Status.DOES_NOT_FIT)
_REMEMBERED = 32
_VENDORS = {"cuda": ("NVIDIA", "90 for 9.0"), "rocm": ("AMD", "'gfx942'")}
# From here on Triton's PTX is for one architecture, so it adds nothing to the image.
_SPECIFIC_PTX = 90

_recent: dict[str, bytes] = {}


class Config(NamedTuple):
    description: str
    source: _triton.Source | _triton.Module
    grid: tuple[int, ...]
    values: Sequence[object]
    """What the arguments are made of, other than the source."""
    lower: Callable[[_triton.Binary], tuple[Kernel, Sequence[Any]]]
    """Makes the kernel and its arguments."""

    @property
    def identity(self) -> str:
        return _triton.digest(self.source.code_key, repr((self.grid, self.values)))


def find_target(arch: Arch, platform: str) -> _triton.Target:
    if arch is None:
        device = first_device(platform)
        if device is None:
            vendor, example = _VENDORS[platform]
            message = f"JAX has no {vendor} GPU here: give compute_capability, such as {example}"
            raise Error(message, Status.UNAVAILABLE)
        given: str = device.compute_capability
        arch = given if platform == "rocm" else int(given.replace(".", ""))
    return _triton.Target(arch)


def read_grid(grid: Any) -> tuple[int, ...]:
    """Three axes. Whether they are in range is found for each config by itself."""
    axes = tuple(grid) if isinstance(grid, Sequence) else (grid,)
    if len(axes) > 3:
        raise InvalidError(f"a grid has at most three axes, not {len(axes)}")
    try:
        return (*map(operator.index, axes), 1, 1, 1)[:3]
    except TypeError:
        raise TypeError(f"a grid is made of fixed integers, not {grid!r}") from None


def describe_config(values: dict[str, Any]) -> str:
    shown = {k: v for k, v in values.items() if (k, v) != ("num_ctas", 1)}
    return ", ".join(f"{name}={getattr(v, '__name__', v)}" for name, v in shown.items())


def _candidate(config: Config, compiler: Compiler, index: int, debug: bool) -> Candidate | Error:
    try:
        _native.read_grid(config.grid)
    except ValueError as error:
        return Error(str(error), Status.DOES_NOT_FIT)
    try:
        binary = compiler.binary(index)
        if debug:
            print("\n".join(binary.texts.values()))
        if config.source.target.capability >= _SPECIFIC_PTX:
            binary = binary._replace(texts={"ptx": ""})
        kernel, args = config.lower(binary)
    except Error as error:
        return error
    return Candidate(kernel, config.grid, args, config.description)


def _compile(
    name: str, configs: Sequence[Config], settings: Settings, debug: bool
) -> list[Candidate | Error]:
    threads = int(settings["compile_threads"]) or len(os.sched_getaffinity(0))
    sources = [config.source for config in configs]
    with Compiler(sources, settings) as compiler, ThreadPoolExecutor(threads) as pool, progress():
        try:
            # People list configs from small to large, and the large ones take longest.
            futures = [
                pool.submit(_candidate, config, compiler, index, debug)
                for index, config in reversed(list(enumerate(configs)))
            ]
            for done, _ in enumerate(as_completed(futures), 1):
                on_progress(name, "compiling", done, len(futures), 0, 1)
        except BaseException:
            pool.shutdown(wait=False, cancel_futures=True)
            compiler.interrupt()
            raise
    return [future.result() for future in reversed(futures)]


def skip_failures(name: str, failures: Sequence[tuple[str, Exception]], total: int) -> None:
    """Warns of each config that failed, or raises if all did."""
    if len(failures) < total:
        for description, error in failures:
            log.warning('%s: skipping "%s": %s', name, description, error)
        return
    first = failures[0][1]
    if total == 1:
        raise first
    reasons: dict[str, list[str]] = {}
    for description, error in failures:
        reasons.setdefault(str(error), []).append(f'"{description}"')
    lines = "".join(f"\n  {', '.join(which)}: {reason}" for reason, which in reasons.items())
    message = f"{name}: none of the {total} configs compiled:{lines}"
    raise Error(message, Status.NO_CANDIDATE) from first


def _build(
    name: str, metadata: bytes, configs: Sequence[Config], settings: Settings, debug: bool
) -> tuple[bytes, bool]:
    """The call, and whether building it again would give the same."""
    compiled = list(zip(configs, _compile(name, configs, settings, debug), strict=True))
    failures = [(c.description, each) for c, each in compiled if isinstance(each, Error)]
    skip_failures(name, failures, len(configs))
    call = _native.call_create(configs[0].source.target.driver, name, None, metadata)
    for tag, (config, each) in enumerate(compiled):
        if isinstance(each, Candidate):
            _native.call_add(call, (*_native_config(each)[:4], config.identity, tag))
    return _native.call_save(call, 0), all(error.status in _LASTING for _, error in failures)


def _stored(settings: Settings, key: str) -> bytes | None:
    try:
        return _native.store_get(settings.handle, key)
    except Error as error:
        if error.status != Status.NOT_FOUND:
            raise
    return None


def serialize(name: str, metadata: bytes, configs: Sequence[Config], debug: bool = False) -> bytes:
    """The whole call is stored besides its kernels, since compressing it again is most of what a
    warm start would cost. With `debug`, each stage of each kernel is printed."""
    settings = current_settings()
    parts = [part for config in configs for part in (config.description, config.identity)]
    key = f"jax-1:{_native.version}:{_triton.digest(name, metadata.hex(), *parts)}"
    anew = debug or _triton.must_compile()
    opaque = None if anew else _stored(settings, key) or _recent.get(key)
    if opaque is None:
        opaque, lasting = _build(name, metadata, configs, settings, debug)
        if not lasting:
            return opaque
        _native.store_put(settings.handle, key, opaque)
        # For a process whose store is off or read-only.
        if _stored(settings, key) is None:
            if len(_recent) >= _REMEMBERED:
                _recent.clear()
            _recent[key] = opaque
    return opaque
