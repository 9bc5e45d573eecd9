"""The PyTorch front end: what `kernel[grid](...)` does beyond the extension's warm launch.

`launcher` answers the extension when it meets a new config or specialization, `grids` translates
grid functions for it, `first_launch` describes a new key as a request for a tuning, and `matmul`
launches a library that has won. PyTorch is imported at the first launch, not by decorating.
"""

from .. import _triton
from .._library.devices import Device, open_device


def current_device() -> Device:
    from .. import _torch

    return open_device(_torch.driver, _torch.current_device())


def target_of(device: Device) -> _triton.Target:
    arch = device.arch
    name = int(arch.removeprefix("sm_")) if arch.startswith("sm_") else arch
    return _triton.Target(name, device.max_shared_bytes)
