"""Which GPU a kernel is traced for. The `AbstractDevice` of JAX's mesh may name an absent one."""

import enum
import re
from dataclasses import dataclass
from typing import Any

import jax

from ..._library.errors import InvalidError
from .._primitive import Arch, first_device


class GpuVersion(enum.Enum):
    """NVIDIA's GPUs that are known by name. A value is the start of JAX's `device_kind`."""

    T4 = "Tesla T4"
    A30 = "NVIDIA A30"
    A100 = "NVIDIA A100"
    A10 = "NVIDIA A10"
    L4 = "NVIDIA L4"
    L40 = "NVIDIA L40"
    RTX_4090 = "NVIDIA GeForce RTX 4090"
    H100 = "NVIDIA H100"
    H200 = "NVIDIA H200"
    GH200 = "NVIDIA GH200"
    B200 = "NVIDIA B200"
    GB200 = "NVIDIA GB200"
    B300 = "NVIDIA B300"
    GB300 = "NVIDIA GB300"
    THOR = "NVIDIA Thor"
    RTX_PRO_4500 = "NVIDIA RTX PRO 4500"
    RTX_PRO_5000 = "NVIDIA RTX PRO 5000"
    RTX_PRO_6000 = "NVIDIA RTX PRO 6000"
    GB10 = "NVIDIA GB10"

    def __str__(self) -> str:
        return self.value


_CAPABILITIES = {
    75: "T4",
    80: "A30 A100",
    86: "A10",
    89: "L4 L40 RTX_4090",
    90: "H100 H200 GH200",
    100: "B200 GB200",
    103: "B300 GB300",
    110: "THOR",
    120: "RTX_PRO_4500 RTX_PRO_5000 RTX_PRO_6000",
    121: "GB10",
}


@dataclass(frozen=True, kw_only=True)
class GpuInfo:
    """A GPU's model, if it is known by name, and its architecture."""

    gpu_version: GpuVersion | None
    arch_name: str
    """Such as "9.0" or "gfx942"."""
    compute_capability: int
    """Such as 90. It is 0 for AMD."""


def get_gpu_info_from_version(gpu_version: GpuVersion) -> GpuInfo:
    """Describes a model of GPU, which need not be present."""
    (number,) = (n for n, names in _CAPABILITIES.items() if gpu_version.name in names.split())
    name = f"{number // 10}.{number % 10}"
    return GpuInfo(gpu_version=gpu_version, arch_name=name, compute_capability=number)


def _local_gpu() -> Any:
    return first_device("cuda") or first_device("rocm")


def _abstract_gpu() -> str | None:
    """The kind of the mesh's GPU, unless that is the one here."""
    device = jax.sharding.get_abstract_mesh().abstract_device
    if device is None or device.platform not in ("gpu", "cuda", "rocm"):
        return None
    local = _local_gpu()
    return None if local and local.device_kind == device.device_kind else str(device.device_kind)


def is_gpu_device() -> bool:
    """Whether kernels are being traced for a GPU."""
    return bool(_abstract_gpu() or _local_gpu())


def get_gpu_info() -> GpuInfo:
    """Describes the GPU that kernels are being traced for."""
    abstract = _abstract_gpu()
    if not abstract and not _local_gpu():
        raise InvalidError("JAX has no GPU here, and its mesh has no AbstractDevice that is one")
    kind = abstract or _local_gpu().device_kind
    version = next((each for each in GpuVersion if re.search(rf"\b{each}\b", kind)), None)
    if version:
        return get_gpu_info_from_version(version)
    name: str = abstract or _local_gpu().compute_capability
    if abstract and not name.startswith("gfx"):
        raise InvalidError(f"the compute capability of the AbstractDevice {kind!r} is not known")
    number = 0 if name.startswith("gfx") else int(name.replace(".", ""))
    return GpuInfo(gpu_version=None, arch_name=name, compute_capability=number)


def abstract_arch() -> Arch:
    if not _abstract_gpu():
        return None
    info = get_gpu_info()
    return info.compute_capability or info.arch_name
