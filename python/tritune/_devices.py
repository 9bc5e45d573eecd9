"""The devices that the library can use."""

from functools import cache
from typing import NamedTuple

from . import _native


class Device(NamedTuple):
    driver: str
    ordinal: int
    name: str
    arch: str
    memory_bytes: int
    l2_bytes: int
    cores: int
    warp_size: int
    max_threads: int
    max_shared_bytes: int
    stream: int
    """A stream of the device's primary context, which lasts as long as the process."""


@cache
def open_device(driver: str, ordinal: int) -> Device:
    return Device(*_native.device_open(driver, ordinal))


def devices(driver: str = "cuda") -> list[Device]:
    """Opens every device of "cuda" or "host". Raises Error, with the reason, if there is none."""
    return [open_device(driver, ordinal) for ordinal in range(_native.device_count(driver))]
