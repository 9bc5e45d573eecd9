"""The devices that the library can use."""

from dataclasses import dataclass
from functools import cache

from .. import _native
from .errors import Error, Status


@dataclass(frozen=True)
class Device:
    """A device's model and limits, as `tritune.devices` returns them. `cores` counts a GPU's
    multiprocessors, and `arch` is a name such as "sm_90"."""

    driver: str
    index: int
    name: str
    arch: str
    features: str
    memory_bytes: int
    l2_bytes: int
    cores: int
    warp_size: int
    max_threads: int
    max_shared_bytes: int
    stream: int
    """A stream of the device's primary context, which lasts as long as the process."""


@cache
def open_device(driver: str, index: int) -> Device:
    return Device(*_native.device_open(driver, index))


@cache
def gpu_driver() -> str:
    """The first driver that has a GPU."""
    reasons = []
    for driver in ("cuda", "hip"):
        try:
            _native.device_count(driver)
        except Error as error:
            reasons.append(str(error))
        else:
            return driver
    raise Error(f"there is no GPU: {'; '.join(reasons)}", Status.UNAVAILABLE)


def devices(driver: str | None = None) -> list[Device]:
    """Opens every device of "cuda", "hip" or "host", or else of the first driver that has a GPU.
    With none, raises Error with the reason."""
    driver = driver or gpu_driver()
    return [open_device(driver, index) for index in range(_native.device_count(driver))]
