"""What a launch returns: one compiled variant of a Triton kernel. Also the variants that have been
launched, which the process keeps."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from . import _native, _triton
from ._compile_service import CompileClient
from ._library.devices import Device, open_device
from ._library.errors import Error, Status
from ._library.kernel import File, Kernel
from ._library.settings import Settings, Value


@functools.cache
def _framework() -> Any:
    from . import _torch

    return _torch


class CompiledKernel(_triton.TritonsKernel):
    """What a launch returns. The attributes other than `kernel` are named as in Triton."""

    kernel: Kernel
    name: str
    metadata: SimpleNamespace
    asm: dict[str, str | bytes]
    n_regs: int
    n_spills: int
    hash: str
    metadata_group: dict[str, str]

    def __init__(
        self, source: _triton.Source, binary: _triton.Binary, settings: dict[str, Value]
    ) -> None:
        self._source, self._settings = source, settings
        self.kernel, self._steps = _triton.lower(source, binary)
        self.name = binary.metadata["name"]
        self.metadata = _triton.make_metadata(binary.metadata, source.target.triton)
        self.asm = _triton.AsmDict({**binary.texts, source.target.image_name: binary.image})
        self.hash = source.code_key
        self.metadata_group = {}  # Triton's files, of which there are none
        self._maps: dict[int, object] = {}
        self._handles: dict[int, tuple[int, ...]] = {}
        self.n_regs = self.kernel.registers
        self.n_spills = self.kernel.spill_bytes // 4

    def export(self, file: File, *, dynamic: Sequence[str] = ()) -> None:
        """Writes a kernel file, which a C program launches without Python, Triton or ptxas.

        The code assumes what this launch's arguments had: addresses and integers divisible by 16,
        and integers equal to 1. It assumes nothing of the parameters named in `dynamic`, and
        on AMD nothing of any tensor's size. It refuses a heuristic that depends on one of those
        parameters, and a config whose pre_hook works on a tensor.
        """
        from ._bundle.kernel_file import check_export  # it imports PyTorch

        dynamic = [dynamic] if isinstance(dynamic, str) else dynamic
        source = self._source.generalize(dynamic)
        check_export(self._source, dynamic)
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
                raise _triton.OutOfResources(need, limit, name)
        return self.kernel._bind(device, self._settings)

    def _map(self, device: Device) -> object:
        if device.index not in self._maps:
            self._maps[device.index] = _native.argument_map_create(self._bind(device), self._steps)
        return self._maps[device.index]

    # Triton's ways to launch the same code again. They take a value for every parameter.

    @functools.cached_property
    def src(self) -> Any:
        """Triton's `ASTSource` for this code."""
        return _triton.ast_source(self._source)

    @functools.cached_property
    def packed_metadata(self) -> Any:
        """The metadata in the form that Triton passes to `run`."""
        return _triton.pack_metadata(self.metadata)  # type: ignore[arg-type]

    def _init_handles(self) -> None:
        """The code is loaded already."""

    def _handle(self, which: int) -> int:
        """The library keeps its handles to itself, so these are of a copy that Triton loads."""
        device = _framework().current_device()
        if device not in self._handles:
            image, shared = self.asm[self._source.target.image_name], self.metadata.shared
            self._handles[device] = _triton.load_binary(self.name, image, shared, device)
        return self._handles[device][which]

    module = property(lambda self: self._handle(0))
    function = property(lambda self: self._handle(1))
    n_max_threads = property(lambda self: self._handle(2))

    def launch_metadata(self, grid: Sequence[int], stream: int, *args: Any) -> Any:
        """Describes a launch with these arguments, for Triton's launch hooks."""
        return self._describe_launch(self._source.code.function, grid, stream, args)

    def _describe_launch(
        self, function: Any, grid: Sequence[int], stream: int, args: Sequence[Any]
    ) -> Any:
        facts = _triton.LazyDict({"name": self.name, "function": None, "stream": stream})
        facts.add(lambda: {"function": self.function}, ())
        if function.launch_metadata:
            named = dict(zip(function.arg_names, args, strict=False))
            facts.add(function.launch_metadata, (grid, self.metadata, named))
        return facts

    @functools.cached_property
    def _parameters(self) -> tuple[tuple[str, ...], bytes]:
        function = self._source.code.function
        return tuple(function.arg_names), bytes(map(_triton.parameter_flags, function.params))

    def _launch(self, grid: Sequence[int], stream: int, args: tuple[Any, ...]) -> None:
        torch, (names, flags) = _framework(), self._parameters
        if len(args) != len(names):
            raise TypeError(f"{self.name} takes {len(names)} arguments, not {len(args)}")
        device = torch.current_device()
        found = self._maps.get(device) or self._map(open_device(torch.driver, device))
        _native.relaunch(found, names, flags, device, stream, grid, args)

    def run(
        self,
        x: int,
        y: int,
        z: int,
        stream: int,
        function: object,
        packed_metadata: object,
        launch_metadata: object,
        launch_enter_hook: Callable[[Any], object] | None,
        launch_exit_hook: Callable[[Any], object] | None,
        /,
        *args: Any,
    ) -> None:
        """Launches this code on a grid of `x`, `y` and `z`, with a value for every parameter."""
        if launch_enter_hook is not None:
            launch_enter_hook(launch_metadata)
        self._launch((x, y, z), stream, args)
        if launch_exit_hook is not None:
            launch_exit_hook(launch_metadata)

    def _launch_as(
        self, function: Any, grid: Sequence[int], *args: Any, stream: int | None = None
    ) -> None:
        """Equal code may come from several jit functions, each with its own launch_metadata."""
        if stream is None:
            stream = _framework().current_stream(_framework().current_device())
        if not _native.has_launch_hooks():
            self._launch(grid, stream, args)
            return
        facts = self._describe_launch(function, grid, stream, args)
        self.run(
            *_native.read_grid(grid), stream, None, None, facts, *_triton.launch_hooks(), *args
        )

    def __getitem__(self, grid: Sequence[int]) -> Callable[..., None]:
        return functools.partial(self._launch_as, self._source.code.function, grid)

    def __repr__(self) -> str:
        return f"<compiled kernel {self.name}>"


def compile_one(
    source: _triton.Source, settings: dict[str, Value], is_in_background: bool = False
) -> CompiledKernel:
    """Raises Triton's own exception where it refuses the source."""
    try:
        with CompileClient(Settings(settings), (), is_in_background) as client:
            return CompiledKernel(source, client.binary(source), settings)
    except Error as error:
        original = error.__cause__
        if error.status == Status.DOES_NOT_FIT and isinstance(original, _triton.TritonError):
            raise _triton.as_both(error, original) from None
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


def covering(source: _triton.Source) -> CompiledKernel | None:
    """Of the kept variants that can run in the source's place, the one that assumes most."""
    found = [each for each in list(_launched.values()) if each._source.covers(source)]
    return max(found, key=lambda each: len(each._source.assumptions), default=None)


def find_or_compile(
    source: _triton.Source, settings: dict[str, Value], is_in_background: bool = False
) -> CompiledKernel:
    return launched(source) or keep(compile_one(source, settings, is_in_background))
