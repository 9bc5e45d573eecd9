"""Triton's compiler in child processes, for sm_90 with no GPU."""

import os
import signal
import threading
import time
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
from tritune import Status, _triton
from tritune._children import Pool
from tritune._compiler import Compiler
from tritune._settings import Settings


@triton.constexpr_function
def misbehave(how):
    if how == "abort":
        __import__("os").abort()
    if how == "hang":
        __import__("time").sleep(60)
    return 1


@triton.jit
def moody(x, HOW: tl.constexpr):
    tl.static_assert(HOW != "raise", "no such mood")
    tl.static_print("compiling", HOW)
    tl.store(x, misbehave(HOW))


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
    moods = ["raise", "abort", "hang", "fine"]
    sources = [source_of(moody, X, mood) for mood in moods]

    def outcome(index):
        try:
            return compiler.binary(index).image[:4]
        except tritune.Error as error:
            return error

    with Compiler(sources, Settings({"compile_timeout": "5s"})) as compiler:
        with ThreadPoolExecutor(2) as threads:
            raised, aborted, hung, fine = threads.map(outcome, range(4))
        assert children()
    assert not children()
    assert raised.status == Status.COMPILE_FAILED and "no such mood" in str(raised)
    assert isinstance(raised.__cause__, triton.compiler.errors.CompileTimeAssertionFailure)
    assert aborted.status == Status.COMPILE_FAILED and "SIGABRT" in str(aborted)
    assert hung.status == Status.TIMED_OUT and "compile_timeout" in str(hung)
    assert fine == b"\x7fELF"
    assert capsys.readouterr().out == "compiling fine\n"


def test_jobs_run_at_once_and_share_no_descriptor_with_the_parent(tmp_path):
    def meet(mine, other):
        (tmp_path / mine).touch()
        while not (tmp_path / other).exists():
            time.sleep(0.01)
        return " ".join(sorted(os.listdir("/proc/self/fd"))).encode()

    pool = Pool([lambda: meet("a", "b"), lambda: meet("b", "a")], 20, lambda: None)
    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(pool.run, (0, 1))) == [b"0 1 2 3 4"] * 2
    pool.close()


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
    with ThreadPoolExecutor(1) as other, Compiler(sources, settings) as compiler:
        assert compiler.binary(0).image[:4] == b"\x7fELF"
    assert len(forks) == 2 and not children()


@needs_wchan
def test_a_jobs_own_wait_ends_by_itself_or_at_the_time_limit():
    def wait(seconds):
        threading.Event().wait(seconds)
        return b"done"

    patient, strict = Pool([lambda: wait(1.5)], 0, int), Pool([lambda: wait(60)], 2, int)
    assert patient.run(0) == b"done"
    patient.close()
    with pytest.raises(tritune.Error) as caught:
        strict.run(0)
    assert caught.value.status == Status.TIMED_OUT and not children()


def test_an_interrupt_ends_the_jobs_under_way():
    pool = Pool([lambda: time.sleep(60)], 30, lambda: None)
    threading.Timer(0.3, pool.interrupt).start()
    with pytest.raises(tritune.Error) as caught:
        pool.run(0)
    assert caught.value.status == Status.CANCELLED and not children()


def test_a_child_and_its_own_children_die_with_the_parent(python, tmp_path):
    os.mkfifo(tmp_path / "held")
    script = """
        import subprocess
        from tritune._children import Pool
        Pool([lambda: subprocess.run(["sleep", "300"], stdout=open("held", "w"))], 0, int).run(0)
    """
    parent = python.start(script, env={"TMPDIR": str(tmp_path)})
    with open(tmp_path / "held") as held:
        parent.send_signal(signal.SIGKILL)
        assert held.read() == ""  # the end comes once no process has the pipe open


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
