"""From a kernel's configs to the bytes of a call with images inside, in parallel and stored."""

import operator
import os
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any, NamedTuple

from .. import _native, _triton
from .._library.call import Candidate, _native_config
from .._library.errors import Error, InvalidError, Status
from .._library.kernel import Kernel
from .._library.output import log, on_progress, progress
from .._library.settings import Settings
from . import _cut, _entries
from ._primitive import Arch, first_device
from ._process import current_settings
from ._vmap import OneByOne

_FINAL = (Status.COMPILE_FAILED, Status.DOES_NOT_FIT)
_ONE_BY_ONE = b"one by one"
"""Stored in the place of a call for a batch whose code does not allow it."""
_VENDORS = {"cuda": ("NVIDIA", "90 for 9.0"), "rocm": ("AMD", "'gfx942'")}
# From here on Triton's PTX is for one architecture, so it adds nothing to the image.
_SPECIFIC_PTX = 90


class Config(NamedTuple):
    description: str
    source: _triton.Source | _triton.Module
    grid: tuple[int, ...]
    values: Sequence[object]
    """What the arguments are made of, other than the source."""
    lower: Callable[[_triton.Binary], tuple[Kernel, Sequence[Any]]]
    """Makes the kernel and its arguments."""
    names: Sequence[str] = ()
    """The parameters', where the source lacks them. They are no part of the identity."""
    key: str | None = None
    """That of its call, if the call shares its tuning with those of other sizes."""
    keyed_identity: str | None = None
    """It is the same for all of those sizes."""

    @property
    def exact_identity(self) -> str:
        return _triton.digest(self.source.code_key, repr((self.grid, self.values)))

    @property
    def identity(self) -> str:
        return self.keyed_identity or self.exact_identity


def find_target(arch: Arch, platform: str) -> _triton.Target:
    if arch is None:
        device = first_device(platform)
        if device is None:
            vendor, example = _VENDORS[platform]
            message = f"JAX has no {vendor} GPU here: give compute_capability, such as {example}"
            raise Error(message, Status.UNAVAILABLE)
        given: str = device.compute_capability
        arch = given if platform == "rocm" else int(given.replace(".", ""))
    return _triton.Target(arch, has_lines=os.getenv("TRITON_DISABLE_LINE_INFO") == "0")


def read_grid(grid: Any) -> tuple[int, ...]:
    """Three axes. Whether they are in range is found for each config by itself."""
    axes = tuple(grid) if isinstance(grid, Sequence) else (grid,)
    if len(axes) > 3:
        raise InvalidError(f"a grid has at most three axes, not {len(axes)}")
    try:
        return (*map(operator.index, axes), 1, 1, 1)[:3]
    except TypeError:
        raise TypeError(f"a grid is made of fixed integers, not {grid!r}") from None


def _candidate(config: Config, binary: _triton.Binary, debug: bool) -> Candidate | Error:
    if debug:
        print("\n".join(binary.texts.values()))
    if config.source.target.capability >= _SPECIFIC_PTX:
        binary = binary._replace(texts=binary.texts | {"ptx": ""})
    try:
        kernel, args = config.lower(binary)
    except Error as error:
        return error
    return Candidate(kernel, config.grid, args, config.description)


def _compile(
    name: str, configs: Sequence[Config], settings: Settings, debug: bool
) -> list[Candidate | Error]:
    results: dict[int, Candidate | Error] = {}
    for index, config in enumerate(configs):
        try:
            _native.read_grid(config.grid)
        except ValueError as error:
            results[index] = Error(str(error), Status.DOES_NOT_FIT)
    wanted = [index for index in range(len(configs)) if index not in results]
    sources = [configs[index].source for index in wanted]
    with closing(_cut.binaries(sources, settings)) as binaries, progress():
        for at, made in binaries:
            index = wanted[at]
            results[index] = (
                made if isinstance(made, Error) else _candidate(configs[index], made, debug)
            )
            on_progress(name, "compiling", len(results), len(configs), 0, 1)
    return [results[index] for index in range(len(configs))]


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
) -> tuple[bytes, list[Error]]:
    """The call, and why it lacks any config."""
    compiled = list(zip(configs, _compile(name, configs, settings, debug), strict=True))
    failures = [(c.description, each) for c, each in compiled if isinstance(each, Error)]
    skip_failures(name, failures, len(configs))
    made = {tag: each for tag, (_, each) in enumerate(compiled) if isinstance(each, Candidate)}
    call = _native.call_create(made[min(made)].kernel.driver, name, configs[0].key, metadata)
    for tag, each in made.items():
        _native.call_add(call, (*_native_config(each)[:4], configs[tag].identity, tag))
    return _native.call_save(call, 0), [error for _, error in failures]


def _key(name: str, metadata: bytes, configs: Sequence[Config]) -> str:
    parts = [part for c in configs for part in (c.description, c.exact_identity, *c.names)]
    if configs[0].key:
        parts += [configs[0].key, *(config.identity for config in configs)]
    lines = str(configs[0].source.target.has_lines)
    return f"jax-2:{_native.version}:{_triton.digest(name, metadata.hex(), lines, *parts)}"


def serialize(name: str, metadata: bytes, configs: Sequence[Config], debug: bool = False) -> bytes:
    """The whole call is stored besides its kernels, since compressing it again is most of what a
    warm start would cost. With `debug`, each stage of each kernel is printed."""
    settings, key = current_settings(), _key(name, metadata, configs)
    takes_cut = _cut.is_on(settings) or settings["require_stored"] == "1"
    for each in () if debug else [key, f"{key}:cut"][: 1 + takes_cut]:
        if (opaque := _entries.find(settings, each)) == _ONE_BY_ONE:
            raise OneByOne
        if opaque:
            return opaque
    try:
        opaque, errors = _build(name, metadata, configs, settings, debug)
    except OneByOne:
        _entries.keep(settings, key, _ONE_BY_ONE)
        raise
    own = [error for error in errors if not isinstance(error, _cut.CutError)]
    if all(error.status in _FINAL for error in own):
        _entries.keep(settings, f"{key}:cut" if len(own) < len(errors) else key, opaque)
    return opaque
