"""Triton's compiler in child processes, for sm_90 with no GPU."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
import torch
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.tools.tensor_descriptor import TensorDescriptor

import tritune
from simple_kernels import add, double_tiles
from sources import X, compiled, source_of
from tritune import Status, _native, _triton
from tritune._compile_service import CompileClient, find_stored
from tritune._library.settings import Settings


@triton.constexpr_function
def misbehave(how):
    if how == "abort":
        __import__("os").abort()
    if how == "hang":
        __import__("time").sleep(60)
    return 1


@triton.jit
def unreliable(x, HOW: tl.constexpr):
    tl.static_assert(HOW != "raise", "asked to fail")
    tl.static_print("compiling", HOW)
    tl.store(x, misbehave(HOW))


@triton.jit
def asks_for_target(x):
    tl.store(x, 1090 if tl.target_info.cuda_capability_geq(9, 0) else 1080)


def children():
    """By their parent's id, since a thread's own list moves to another thread as it exits."""
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(FileNotFoundError, ProcessLookupError):
            name, _, rest = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")
            if int(rest.split()[1]) == os.getpid() and b"worker" not in name:
                found.append(pid)
    return found


def test_the_cubin_is_tritons_own():
    signature = {"x": "*fp32", "y": "*fp32", "out": "*fp32", "n": "i32", "BLOCK": "constexpr"}
    aligned = {(i,): [["tt.divisibility", 16]] for i in (0, 2)}
    theirs = triton.compile(
        ASTSource(add, signature, {"BLOCK": 256}, aligned),
        target=GPUTarget("cuda", 90, 32),
        options={"num_warps": 2, "maxnreg": 40},
    )
    source = source_of(add, X, X[1:], X, 5, BLOCK=256, num_warps=2, maxnreg=40)
    binary = compiled(source)
    assert binary.image == theirs.asm["cubin"]
    kernel, _ = _triton.lower(source, binary)
    assert [(p.name, p.type, p.access, p.divisibility) for p in kernel.params] == [
        ("x", "pointer", "read", 16),
        ("y", "pointer", "read", 0),
        ("out", "pointer", "write", 16),
        ("n", "i32", "unknown", 0),
    ]
    assert (kernel.num_warps, kernel.metadata) == (2, '{"constants": {"BLOCK": 256}}')
    assert 0 < kernel.registers <= 40


@pytest.mark.parametrize("arch", [80, 90])
def test_a_kernel_sees_the_target_that_it_is_compiled_for(arch):
    assert f"10{arch}" in compiled(source_of(asks_for_target, X.int(), arch=arch)).texts["ttir"]
    assert "asks for its target" in _triton.describe(asks_for_target)


def test_the_debug_knob_reaches_a_kernel_that_has_been_launched(twins, monkeypatch):
    kernel = tritune.jit(add.fn)
    assert not kernel[(1,)](X, X, X, 5, 64).metadata.debug
    monkeypatch.setattr(triton.knobs.runtime, "debug", True)
    assert kernel[(1,)](X, X, X, 5, 64).metadata.debug


@pytest.mark.parametrize(("dtype", "element"), [(torch.float16, 6), (torch.bfloat16, 9)])
def test_descriptors_are_lowered_with_and_without_tma(dtype, element):
    tiles = TensorDescriptor.from_tensor(torch.zeros(64, 64, dtype=dtype), [8, 64], padding="nan")
    new, old = (source_of(double_tiles, tiles, tiles, 8, arch=each) for each in (90, 80))
    params = _triton.lower(new, compiled(new))[0].params
    assert [p.type for p in params] == ["descriptor", "i32", "i32", "i64", "i64"] * 2
    assert (params[0].access, params[5].access) == ("read", "write")
    layout = params[0].layout
    assert (layout.element, layout.swizzle, layout.block) == (element, 3, (8, 64))
    kernel, _ = _triton.lower(old, compiled(old))
    assert [p.access for p in kernel.params if p.type == "pointer"] == ["read", "write"]
    assert kernel.source.count(".param .") == len(kernel.params) + 2


def test_a_source_that_raises_aborts_or_hangs_costs_only_itself(capsys):
    ways = ["raise", "abort", "hang", "fine"]
    sources = [source_of(unreliable, X, way) for way in ways]

    def outcome(index):
        try:
            return client.binary(sources[index]).image[:4]
        except tritune.Error as error:
            return error

    with CompileClient(Settings({"compile_timeout": "5s"}), sources) as client:
        with ThreadPoolExecutor(2) as threads:
            raised, aborted, hung, fine = threads.map(outcome, range(4))
        assert children()
    assert not children()
    assert raised.status == Status.COMPILE_FAILED and "asked to fail" in str(raised)
    assert isinstance(raised.__cause__, triton.compiler.errors.CompileTimeAssertionFailure)
    assert aborted.status == Status.COMPILE_FAILED and "SIGABRT" in str(aborted)
    assert hung.status == Status.TIMED_OUT and "compile_timeout" in str(hung)
    assert fine == b"\x7fELF"
    assert capsys.readouterr().out == "compiling fine\n"


@pytest.mark.parametrize(
    ("mishap", "status"),
    [
        ("kill -9 $$", Status.SYSTEM),
        ("exit 137", Status.SYSTEM),
        ("echo 'ptxas fatal   : Memory allocation failure' >&2; exit 255", Status.SYSTEM),
        (
            "echo \"ptxas fatal   : Output file 'x' could not be opened\" >&2; exit 255",
            Status.SYSTEM,
        ),
        ('$real "$@"; for out; do :; done; truncate -s -8 "$out"', Status.SYSTEM),
        ("kill -SEGV $$", Status.COMPILE_FAILED),
        ("echo 'ptxas fatal   : Insufficient registers' >&2; exit 255", Status.COMPILE_FAILED),
    ],
)
def test_only_a_failure_of_ptxas_itself_is_final(mishap, status, tmp_path, monkeypatch):
    ptxas = tmp_path / "ptxas"
    version = '[ "$1" = --version ] && exec $real "$@"'
    ptxas.write_text(f"#!/bin/sh\nreal={triton.knobs.nvidia.ptxas.path}\n{version}\n{mishap}\n")
    ptxas.chmod(0o755)
    monkeypatch.setenv("TRITON_PTXAS_PATH", str(ptxas))
    with pytest.raises(tritune.Error) as raised:
        compiled(source_of(add, X, X, X, 5, 64, arch=80))
    assert raised.value.status == status


needs_wchan = pytest.mark.skipif(
    not Path("/proc/self/wchan").exists(), reason="this kernel does not tell why a thread waits"
)


@needs_wchan
def test_a_child_that_inherits_a_held_lock_is_replaced(monkeypatch):
    forks, fork = [], os.fork

    def fork_while_another_thread_hashes():
        if not forks:
            other.submit(add._hash_lock.acquire).result()
        forks.append(fork())
        if forks[-1] and len(forks) == 1:
            other.submit(add._hash_lock.release).result()
        return forks[-1]

    sources, settings = [source_of(add, X, X, X, 100, 128)], Settings({"compile_timeout": "30s"})
    monkeypatch.setattr(os, "fork", fork_while_another_thread_hashes)
    with ThreadPoolExecutor(1) as other, CompileClient(settings) as client:
        assert client.binary(sources[0]).image[:4] == b"\x7fELF"
    assert len(forks) == 2 and not children()


def test_two_clients_that_ask_at_once_compile_once_and_both_stores_get_the_code(tmp_path, capsys):
    source, stores = source_of(unreliable, X, "fine"), [tmp_path / "a", tmp_path / "b"]
    with (
        CompileClient(Settings({"cache_dir": stores[0]})) as first,
        CompileClient(Settings({"cache_dir": stores[1]})) as second,
    ):
        ticket = first._find_or_start(source)
        assert second.binary(source) == first._collect(ticket)
    assert capsys.readouterr().out == "compiling fine\n"
    assert [tritune.store.totals(cache_dir=each).images for each in stores] == [1, 1]


def test_code_that_a_store_refused_comes_from_memory_and_reaches_it_later(store, capsys):
    source = source_of(unreliable, X, "fine")
    store.write_text("a file in the store's place")
    assert compiled(source) == compiled(source)
    store.unlink()
    assert compiled(source).image and tritune.store.totals().images == 1
    assert capsys.readouterr().out == "compiling fine\n"


@pytest.mark.parametrize(("count", "size"), [(4, 16 << 20), (4096, 1)])
def test_memory_has_limits_and_drops_the_least_recently_used(count, size):
    settings = Settings({"cache": False})
    for index in range(count):
        _native.store_put(settings.handle, str(index), bytes(size))
    assert find_stored(settings, "0") == bytes(size)
    _native.store_put(settings.handle, "one more", bytes(size))
    assert [key for key in ("0", "1", "2", "one more") if not find_stored(settings, key)] == ["1"]
    assert find_stored(Settings({}), "0") is None  # another store has its own


def test_a_warm_store_needs_neither_the_compiler_nor_the_hash_of_the_installation(python):
    script = """
        import os, sys, triton
        from simple_kernels import add
        from sources import X, compiled, source_of
        forks = []
        os.register_at_fork(before=lambda: forks.append(1))
        assert compiled(source_of(add, X, X, X, 5, 64)).image
        hashed = triton.runtime.cache.triton_key.cache_info().misses
        print(len(forks), hashed, "triton.compiler.code_generator" in sys.modules)
    """
    assert python(script) == "1 0 True\n"
    assert python(script) == "0 0 False\n"


def test_a_kernel_from_a_notebook_cell_compiles(python):
    script = '''
        from IPython.core.interactiveshell import InteractiveShell
        shell = InteractiveShell.instance()
        shell.run_cell("""
        import triton, triton.language as tl
        from sources import X, compiled, source_of
        @triton.jit
        def cell(x):
            tl.store(x, 1)
        """).raise_error()
        shell.run_cell("print(compiled(source_of(cell, X)).metadata['name'])").raise_error()
    '''
    assert python(script, env={"IPYTHONDIR": "ipython"}) == "cell\n"
