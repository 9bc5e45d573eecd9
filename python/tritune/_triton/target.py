"""What a kernel is compiled for."""

import os
import re

import triton
from triton._C import libtriton
from triton.backends.compiler import GPUTarget
from triton.compiler import make_backend

from .._library.errors import InvalidError
from .identity import describe, digest
from .installation import changed_files

_AMD_KNOBS_OF_NO_EFFECT = ("dump_amdgcn", "dump_mir", "libhip_path")
_NVIDIA_TOOLS = ("TRITON_PTXAS_PATH", "TRITON_PTXAS_BLACKWELL_PATH", "TRITON_LIBDEVICE_PATH")


def _file_stamp(path: str | None) -> object:
    return path and (path, os.path.exists(path) and os.path.getsize(path))


def _read_arch(arch: int | str) -> GPUTarget:
    if not isinstance(arch, str):
        return GPUTarget("cuda", arch, 32)
    # Features may follow, as in gfx942:sramecc+:xnack-. Triton's code runs with any of them.
    if match := re.fullmatch(r"(gfx([0-9]+)[0-9a-f]{2})(:.*)?", arch):
        # The warp size is the device's own, which Triton's compiler also takes from the name.
        return GPUTarget("hip", match[1], 32 if int(match[2]) >= 10 else 64)
    raise InvalidError(f"a target is like 90 for NVIDIA or 'gfx942' for AMD, not {arch!r}")


def _vendor_knobs(driver: str) -> tuple[object, ...]:
    knobs = triton.knobs
    if driver == "cuda":
        stamps = [_file_stamp(os.environ.get(tool)) for tool in _NVIDIA_TOOLS]
        return knobs.nvidia.disable_ptxas_opt, stamps
    own = {k: v for k, v in knobs.amd.knobs.items() if k not in _AMD_KNOBS_OF_NO_EFFECT}
    return own, knobs.compilation.enable_asan, _file_stamp(own.get("codegen_path"))


def _hook_key() -> object:
    """From Triton 3.7 on, a stages hook says what it does when it is called with nothing."""
    hook = triton.knobs.runtime.add_stages_inspection_hook
    return hook() if hook and not triton.__version__.startswith("3.6.") else None


class Target:
    """The compiler and its knobs as they are now, for one architecture: NVIDIA's compute capability
    (90 for 9.0) or AMD's name ("gfx942"). Code that needs more shared memory than `shared_limit`,
    if that is given, is refused before it is finished; the limit changes no code and no key.

    Without `has_lines`, code does not say where its source is, so it is the same on every machine.
    It is stored apart, but runs alike and so has the same digest."""

    def __init__(self, arch: int | str, shared_limit: int = 0, has_lines: bool = True) -> None:
        knobs = triton.knobs
        self.shared_limit, self.has_lines = shared_limit, has_lines
        self.triton = _read_arch(arch)
        self.driver: str = self.triton.backend
        self.capability: int = self.triton.arch if self.driver == "cuda" else 0
        self.image_name = "cubin" if self.driver == "cuda" else "hsaco"
        self.uses_ranges = self.driver == "hip" and bool(knobs.amd.use_buffer_ops)
        """Whether code is specialized for pointers into less than 2 GiB."""
        defaults = dict(vars(make_backend(self.triton).parse_options({})))
        self.option_names = frozenset(defaults)
        self.options = {
            name: getattr(knobs.compilation, name)
            for name in ("instrumentation_mode", "fpsan_homomorphic_casts")
            if name in defaults
        }
        del defaults["extern_libs"]  # a path inside the installation
        facts = (
            triton.__version__,
            os.path.getsize(libtriton.__file__),  # tells development builds apart
            defaults,
            sorted(libtriton.get_cache_invalidating_env_vars().items()),
            knobs.language.knobs,
            knobs.compilation.disable_line_info,
            knobs.compilation.override,
            knobs.runtime.add_stages_inspection_hook,
            _vendor_knobs(self.driver),
        )
        # Stored results are found by the digest, so these join it only where there are any.
        unusual = [describe(each) for each in (changed_files(self.driver), _hook_key()) if each]
        self.digest = digest(describe(facts), *unusual)
