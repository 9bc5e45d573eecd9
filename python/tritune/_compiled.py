"""What a launch returns: one compiled variant of a Triton kernel. Also the variants that have been
launched, which the process keeps."""

from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace

from . import _triton
from ._compile_service import CompileClient
from ._library.devices import Device
from ._library.errors import Error, Status
from ._library.kernel import File, Kernel
from ._library.settings import Settings, Value


class CompiledKernel:
    """What a launch returns. The attributes other than `kernel` are named as in Triton."""

    kernel: Kernel
    name: str
    metadata: SimpleNamespace
    asm: dict[str, str | bytes]
    n_regs: int
    n_spills: int

    def __init__(
        self, source: _triton.Source, binary: _triton.Binary, settings: dict[str, Value]
    ) -> None:
        self._source, self._settings = source, settings
        self.kernel, self._steps = _triton.lower(source, binary)
        self.name = self.kernel.name
        self.metadata = SimpleNamespace(**binary.metadata)
        self.asm = {**binary.texts, source.target.image_name: binary.image}
        self.n_regs = self.kernel.registers
        self.n_spills = self.kernel.spill_bytes // 4

    def export(self, file: File, *, dynamic: Sequence[str] = ()) -> None:
        """Writes a kernel file, which a C program launches without Python, Triton or ptxas.

        The code assumes what this launch's arguments had: addresses and integers divisible by 16,
        and integers equal to 1. It assumes nothing of the parameters named in `dynamic`, and
        on AMD nothing of any tensor's size.
        """
        source = self._source.generalize([dynamic] if isinstance(dynamic, str) else dynamic)
        same = source.code_key == self._source.code_key
        compiled = self if same else compile_one(source, self._settings)
        Path(file).write_bytes(compiled.kernel.to_bytes())

    def _bind(self, device: Device) -> object:
        """Fails as Triton does where the kernel is too large, since programs catch that."""
        needs = (
            (self.kernel.shared_bytes, device.max_shared_bytes, "shared memory"),
            (self.kernel.num_warps * device.warp_size, device.max_threads, "threads"),
        )
        for need, limit, name in needs:
            if need > limit:
                raise _triton.out_of_resources(need, limit, name)
        return self.kernel._bind(device, self._settings)

    def __repr__(self) -> str:
        return f"<compiled kernel {self.name}>"


def compile_one(source: _triton.Source, settings: dict[str, Value]) -> CompiledKernel:
    """Raises Triton's own exception where it refuses the source."""
    try:
        with CompileClient(Settings(settings)) as client:
            return CompiledKernel(source, client.binary(source), settings)
    except Error as error:
        original = error.__cause__
        if error.status != Status.COMPILE_FAILED or original is None:
            raise
        # The note has what pickling loses: the exception's causes, and the compiler's diagnostics.
        rest = str(error).partition(str(original)[-200:])[2].strip() if str(original) else ""
        if rest:
            original.add_note(rest)
    raise original


# A graph may hold a kernel that was launched, so none is ever unloaded.
_launched: dict[object, CompiledKernel] = {}


def _launch_key(source: _triton.Source) -> object:
    return source.code_key, tuple(source.slots)


def keep(compiled: CompiledKernel) -> CompiledKernel:
    return _launched.setdefault(_launch_key(compiled._source), compiled)


def launched(source: _triton.Source) -> CompiledKernel | None:
    return _launched.get(_launch_key(source))


def find_or_compile(source: _triton.Source, settings: dict[str, Value]) -> CompiledKernel:
    return launched(source) or keep(compile_one(source, settings))
