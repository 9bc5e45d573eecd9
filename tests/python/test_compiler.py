"""Triton's compiler in child processes, for sm_90 with no GPU."""

import os
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from pathlib import Path

import numpy as np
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
from tritune._compile_service.children import Template
from tritune._compile_service.scheduler import end_idle_children
from tritune._library.settings import Settings

LOCK = threading.Lock()
FILLING = tl.constexpr(4.0)


@triton.constexpr_function
def misbehave(how):
    if how == "abort":
        __import__("os").abort()
    if how == "hang":
        __import__("time").sleep(60)
    if how == "lock":
        __import__(__name__).LOCK.acquire()
    return 1


@triton.jit
def unreliable(x, HOW: tl.constexpr):
    tl.static_assert(HOW != "raise", "asked to fail")
    tl.static_print("compiling", HOW)
    tl.store(x, misbehave(HOW))


@triton.jit
def halve(value):
    return value / 2


@triton.jit
def fill(x, KIND: tl.constexpr, F: tl.constexpr):
    tl.store(x, (tl.load(x) + F(FILLING)).to(KIND))


@triton.jit
def product(a, out, n):
    at = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)
    total = tl.zeros((32, 32), tl.float32)
    for i in range(n):
        total += tl.dot(tl.load(a + i * 1024 + at), tl.load(a + i * 2048 + at))
    tl.store(out + at, total)


@triton.jit
def asks_for_target(x):
    tl.store(x, 1090 if tl.target_info.cuda_capability_geq(9, 0) else 1080)


def children(parent=None):
    """By their parent's id, since a thread's own list moves to another thread as it exits."""
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(FileNotFoundError, ProcessLookupError):
            name, _, rest = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")
            if int(rest.split()[1]) == int(parent or os.getpid()) and b"worker" not in name:
                found.append(pid)
    return found


def compilers():
    return [each for template in children() for each in children(template)]


def remaining_children():
    """Those that run a job, once the ones that were killed have had time to go."""
    for _ in range(2000):
        end_idle_children()
        if not children():
            break
        time.sleep(0.01)
    return children()


@pytest.fixture
def forks(monkeypatch):
    """Grows by one whenever this process forks for the service."""
    assert not remaining_children()
    made, make = [], Template.__init__
    monkeypatch.setattr(Template, "__init__", lambda *args: made.append(make(*args)))
    return made


@pytest.fixture
def ptxas_runs(tmp_path, monkeypatch):
    """Counts the assemblies for sm_80."""
    ptxas, runs = tmp_path / "ptxas", tmp_path / "runs"
    count = f'[ "$1" = --version ] || echo >> {runs}'
    ptxas.write_text(f'#!/bin/sh\n{count}\nexec {triton.knobs.nvidia.ptxas.path} "$@"\n')
    ptxas.chmod(0o755)
    runs.touch()
    monkeypatch.setenv("TRITON_PTXAS_PATH", str(ptxas))
    return lambda: len(runs.read_text())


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


def test_the_number_of_warps_may_be_numpys_integer():
    source = source_of(add, X, X, X, 4, 256, num_warps=np.int64(2))
    assert compiled(source).metadata["num_warps"] == 2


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


@triton.jit
def times_fp4(a, b, a_scales, b_scales, out):
    rows, groups = tl.arange(0, 128)[:, None], tl.arange(0, 8)[None, :]
    left, right = tl.load(a_scales + rows * 8 + groups), tl.load(b_scales + rows * 8 + groups)
    product = tl.dot_scaled(a.load([0, 0]), left, "e4m3", b.load([0, 0]).T, right, "e2m1")
    tl.store(out + rows * 128 + tl.arange(0, 128)[None, :], product)


def test_a_descriptor_that_the_compiler_pads_for_fp4_is_lowered():
    a, b = torch.zeros(128, 256).to(torch.float8_e4m3fn), torch.zeros(128, 128, dtype=torch.uint8)
    tiles = [TensorDescriptor.from_tensor(each, list(each.shape)) for each in (a, b)]
    source = source_of(times_fp4, *tiles, b, b, X, arch=100)
    layout = _triton.lower(source, compiled(source))[0].params[5].layout
    assert (layout.element, layout.swizzle, layout.block) == (14, 3, (128, 128))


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
    assert not remaining_children()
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
def test_a_child_that_inherits_a_held_lock_is_replaced(forks, monkeypatch):
    make = Template.__init__

    def fork_while_another_thread_holds_it(*args):
        with LOCK if not forks else nullcontext():
            make(*args)

    monkeypatch.setattr(Template, "__init__", fork_while_another_thread_holds_it)
    assert compiled(source_of(unreliable, X, "lock"), compile_timeout="30s").image[:4] == b"\x7fELF"
    assert len(forks) == 2 and not remaining_children()


def test_one_fork_serves_kernel_after_kernel(forks):
    tiles = TensorDescriptor.from_tensor(torch.zeros(64, 64), [8, 64])
    compiled(source_of(add, X, X, X, 5, 64))
    compiled(source_of(double_tiles, tiles, tiles, 8, arch=80))
    binary = compiled(source_of(fill, X, tl.float16, halve))
    assert "f16" in binary.texts["ttir"] and len(forks) == 1 and len(compilers()) == 1


def test_what_the_last_fork_cannot_know_gets_a_new_one(forks, monkeypatch):
    def text(kernel=fill):
        return compiled(source_of(kernel, X, tl.float32, halve)).texts["ttir"]

    @triton.jit
    def local(x, KIND: tl.constexpr, F: tl.constexpr):
        tl.store(x, 7.0)

    assert "2.000000e+00" in text()
    monkeypatch.setitem(globals(), "FILLING", tl.constexpr(6.0))
    assert "3.000000e+00" in text() and len(forks) == 2
    assert "7.000000e+00" in text(local) and len(forks) == 3
    monkeypatch.setenv("TRITON_ALWAYS_COMPILE", "1")
    assert "3.000000e+00" in text() and len(forks) == 4


@pytest.mark.parametrize("threads", [1, 3])
def test_equal_code_is_assembled_once(ptxas_runs, threads):
    options = [{"num_stages": 1}, {"num_stages": 4}, {"HOW": "other"}]
    options += [{"enable_fp_fusion": False}, {"num_warps": 2}]
    sources = [source_of(unreliable, X, arch=80, **{"HOW": "fine", **each}) for each in options]
    with CompileClient(Settings({"compile_threads": threads}), sources) as client:
        binaries = [binary for _, binary, _ in sorted(client.binaries(sources))]
    assert ptxas_runs() == 3 and binaries[0].image == binaries[1].image == binaries[2].image
    assert [compiled(each) for each in sources] == binaries and ptxas_runs() == 3
    assert [compiled(each, cache=False) for each in sources[:2]] == binaries[:2]


@pytest.mark.parametrize("arch", [80, 90, "gfx942"])
def test_shared_memory_is_known_to_the_byte_before_llvm_runs(arch, ptxas_runs, forks, tmp_path):
    def within(limit, folder):
        target = _triton.Target(arch, limit)
        source = _triton.specialize(_triton.Code(product), target, (X.half(), X, 512), {}).source
        return compiled(source, cache_dir=tmp_path / folder)

    with pytest.raises(_triton.ResourceError) as raised:
        within(100, "a")
    error = raised.value
    assert (error.status, error.limit, error.name) == (Status.DOES_NOT_FIT, 100, "shared memory")
    assert isinstance(error.__cause__, triton.OutOfResources) and not ptxas_runs()
    assert not remaining_children()
    with pytest.raises(_triton.ResourceError, match=f"needs {error.required} bytes"):
        within(error.required - 1, "a")
    assert len(forks) == 1  # the store had the need
    assert within(error.required, "a").metadata["shared"] == error.required


def test_a_module_compiles_to_the_same_bytes_each_time():
    ttir = compiled(source_of(add, X, X, X, 5, 64)).texts["ttir"]
    text = re.sub(r"^#loc.*\n| loc\((#loc\d*|\S+\(#loc\d*\))\)", "", ttir, flags=re.MULTILINE)
    module = _triton.Module(text, _triton.Target(80), {})
    assert compiled(module).image == compiled(module, cache=False).image


def test_two_clients_that_ask_at_once_compile_once_and_both_stores_get_the_code(tmp_path, capsys):
    source, stores = source_of(unreliable, X, "fine"), [tmp_path / "a", tmp_path / "b"]
    with (
        CompileClient(Settings({"cache_dir": stores[0]})) as first,
        CompileClient(Settings({"cache_dir": stores[1]})) as second,
    ):
        ticket = first._find_or_start(source)
        assert second.binary(source) == first._collect(source, ticket)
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
