"""Bad input files, and output files that are whole or absent."""

import io
import os
import resource
import stat
import subprocess
import zlib
from pathlib import Path

import numpy as np
import pytest

from .support import (
    BAD,
    BUFFERS,
    CALLS,
    GOOD,
    HOSTILE,
    PROGRAM,
    cuda_call,
    field,
    host_call,
    on_terminal,
    refusal,
    tritune,
)

pytestmark = pytest.mark.usefixtures("compile_once")

READERS = [
    ["inspect"],
    ["compile", "-o", "out"],
    ["run", *BUFFERS, "--save", "out"],
    ["tune", *BUFFERS, "-o", "out"],
]
BAD_CALLS = {
    "empty": b"",
    "truncated": (CALLS / "add.call").read_bytes()[:1000],
    "not a Triton call": (CALLS / "add.in0.npy").read_bytes(),
    "unknown parameter type": cuda_call(parameter=field(99, 1)),
}


@pytest.fixture
def double():
    return host_call({"": GOOD["fast"]})


@pytest.mark.parametrize("command", READERS, ids=lambda words: words[0])
@pytest.mark.parametrize("cause", BAD_CALLS)
def test_a_bad_call_is_refused_by_cause(command, cause):
    Path("bad.call").write_bytes(BAD_CALLS[cause])
    message = refusal(*command, "bad.call")
    assert "bad.call" in message and cause in message


def bomb():
    """2 GiB of zeros: one block that refers only to zeros, repeated."""
    packer, mebibyte = zlib.compressobj(), bytes(1 << 20)
    first, rest = (packer.compress(mebibyte) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    return first + rest * 2047


@pytest.mark.parametrize("path", ["bomb", "sparse", "/dev/zero"])
def test_huge_input_is_refused_within_a_gibibyte(path):
    Path("bomb").write_bytes(bomb())
    with open("sparse", "wb") as sparse:
        sparse.truncate(1 << 36)
    with subprocess.Popen([PROGRAM, "inspect", path], stderr=subprocess.PIPE) as process:
        message = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) == 1 and b"limit" in message
    assert usage.ru_maxrss < 1 << 20


def test_unreadable_input():
    assert "No such file" in refusal("inspect", "missing.call")
    assert "No such file" in refusal("tune", "missing", "--filter", "*")
    assert "Is a directory" in refusal("inspect", ".")
    assert r"a\x1b[31m\x07\x0d\xc2\x9b" in refusal("inspect", HOSTILE)


def test_the_wrong_number_of_buffers(double):
    assert "takes 2 buffers" in refusal("run", double, "--in", "f32:64", status=2)
    assert "--inout" in refusal("run", double, *BUFFERS, "--out", "f32:1", "--save", "y", status=2)


def test_a_misaligned_pointer():
    call = host_call({"": GOOD["fast"]}, f"pointer,pointer={2**50}")
    assert f"not aligned to {2**50}" in refusal("run", call, *BUFFERS, "--save", "y.npy")


@pytest.mark.usefixtures("ptxas")
def test_ptx_that_does_not_assemble():
    Path("a.call").write_bytes(cuda_call(body="frobnicate;"))
    assert "frobnicate" in refusal("compile", "a.call", "-o", "out.call")
    assert "sm_1" in refusal("compile", CALLS / "add.call", "-o", "out.call", "--arch", "sm_1")


def test_no_driver_or_no_such_device(double, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "cuda" in refusal("run", CALLS / "scalars.call", "--out", "f32:7", "--save", "y").lower()
    assert "7" in refusal("run", double, *BUFFERS, "--device", "7")


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("missing/y", "No such file"),
        ("missing/", "No such file"),
        (".", "Is a directory"),
        ("/dev/null/y", "Not a directory"),
    ],
)
def test_an_unwritable_output_is_found_before_the_work(path, cause):
    for words in (
        ["compile", "-o"],
        ["tune", "-o"],
        ["report", "-o"],
        ["inspect", "--source"],
        ["run", *BUFFERS, "--save"],
    ):
        assert f"cannot write {path}: {cause}" in refusal(*words, path, "never-read")


def test_a_failure_leaves_the_old_output():
    Path("y.npy").write_text("old")
    assert "nonsense" in refusal("run", host_call({"": BAD["typo"]}), *BUFFERS, "--save", "y.npy")
    assert Path("y.npy").read_text() == "old"


def test_outputs_appear_together_or_not_at_all(double):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    Path("y.npy").write_text("old")
    words = ["--in", "f32:64", "--save", "x.npy", "--out", "f32:1000000", "--save", "y.npy"]
    assert "cannot write y.npy: File too large" in refusal("run", double, *words, preexec_fn=limit)
    assert Path("y.npy").read_text() == "old"
    assert "No space left" in refusal("run", double, *words[:-1], "/dev/full")


def test_links_and_modes_survive(double):
    Path("folder").mkdir()
    Path("link").symlink_to("folder/y.npy")
    tritune("run", double, *BUFFERS, "--save", "link", umask=0o027)
    assert stat.S_IMODE(os.stat("folder/y.npy").st_mode) == 0o640
    os.chmod("folder/y.npy", 0o604)
    tritune("run", double, *BUFFERS, "--save", "link")
    assert Path("link").is_symlink() and stat.S_IMODE(os.stat("link").st_mode) == 0o604
    assert os.listdir("folder") == ["y.npy"] and np.load("link").shape == (64,)


@pytest.mark.parametrize("path", ["-", "/dev/stdout"])
def test_output_to_stdout_moves_the_report_to_stderr(double, path):
    result = tritune("tune", double, *BUFFERS, "--save", path)
    assert len(result.stdout) == 128 + 256 and np.load(io.BytesIO(result.stdout)).any()
    assert "winner" in result.err
    Path("log").write_bytes(b"before")
    with open("log", "ab") as log:
        tritune("run", double, *BUFFERS, "--save", path, stdout=log)
    assert Path("log").read_bytes() == b"before" + result.stdout


def test_output_to_a_named_pipe(double):
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    tritune("run", double, *BUFFERS, "--save", "pipe")
    assert np.load(io.BytesIO(os.read(reader, 4096))).any() and Path("pipe").is_fifo()
    os.close(reader)


def test_binary_output_stays_off_terminals(double):
    assert "is a terminal" in on_terminal("compile", double, "-o", "-", status=1)
