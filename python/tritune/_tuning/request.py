"""What a front end asks of a tuning, and what it gets back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from .. import _triton
from .._compiled import CompiledKernel
from .._library.arrays import Buffer
from .._library.devices import Device
from .._library.report import Report
from .._library.settings import Value
from .._library.space import ConfigSpace, Point


class Config(NamedTuple):
    """One candidate, bound to the launch's arguments."""

    description: str
    identity: str
    """Stands for it in the store."""
    source: _triton.Source
    leaves: Sequence[Any]
    """The run-time values, as the source's slots number them."""
    grid: tuple[int, ...]
    zeroed: dict[int, int]
    """The bytes to clear before each trial, by address."""


@dataclass(frozen=True, kw_only=True)
class Request:
    """The first config is the default. A stream or an address is an integer."""

    name: str
    key: str
    """Stands for the arguments in the store."""
    configs: Sequence[Config]
    space: ConfigSpace | None = None
    """If there is one, it is searched, and `configs` holds only what has been bound so far."""
    bind_point: Callable[[Point], tuple[int, Config]] | None = None
    """Gives a point's config and its index, which is the next one unless it was bound before."""
    device: Device
    stream: int
    settings: dict[str, Value]
    buffers: list[Buffer]
    """The memory of each pointer and descriptor, in the kernel's order."""
    storages: list[Buffer]
    """The whole allocations behind those buffers that are views."""
    address_of: Callable[[Any], int]
    """Where a leaf that is a pointer or a descriptor's base points now."""
    prepare: Callable[[], None]
    """Runs before the library reads the buffers, and not at all if a batch's filter excludes it."""
    make_room: Callable[[], None]
    """Runs once, on any thread, if there will be trials."""
    matmul: str | None
    """A formula over the buffers' numbers."""
    reference: Callable[[int, list[int]], None] | None
    """Takes a stream and the addresses of the buffers' copies, and writes the right answer."""
    run_trial: Callable[[int, int, Callable[[], None]], None] | None
    """Takes a config's index, a stream and a function that launches, which it calls between its
    hooks. With it, the trials run in this process and in place."""
    is_in_background: bool = False
    stand_in: Callable[[_triton.Source], _triton.Source] | None = None
    """With it, an interim config will do. It gives the code to check in a config's place."""


class Result(NamedTuple):
    report: Report
    indices: list[int | None]
    """For each of the report's outcomes, its config's index. A library's algorithm has none."""
    compiled: CompiledKernel | None
    """The winner, unless that is a library's."""
    call: object
    """The library's call, which may be used until the tuning is closed."""
    seconds: float
