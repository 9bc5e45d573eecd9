"""Runs the built programs, and makes the calls that the tests feed them."""

import contextlib
import functools
import json
import os
import pty
import subprocess
import zlib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TRITUNE_BUILD", ROOT / "build")).resolve()
PROGRAM = BUILD / "tritune"
CALLS = ROOT / "tests/data/calls"
HOSTILE = "a\x1b[31m\x07\r\x9b\u202e<script>alert(1)</script>\"'&é"


def execute(*command, status=0, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": 120} | options
    result = subprocess.run(command, **options)
    result.err = result.stderr.decode()
    assert result.returncode == status, result.err
    assert "Sanitizer" not in result.err and "runtime error" not in result.err, result.err
    return result


def tritune(*arguments, **options):
    return execute(PROGRAM, *arguments, **options)


def text(*arguments, **options):
    return tritune(*arguments, **options).stdout.decode()


def as_json(*arguments, **options):
    return json.loads(text(*arguments, "--json", **options), parse_constant=not_json)


def json_lines(*arguments, **options):
    return [json.loads(line) for line in text(*arguments, "--json", **options).splitlines()]


def not_json(word):
    raise AssertionError(f"{word} is not JSON")


def refusal(*arguments, status=1, **options):
    """The message of a command that must fail, print no report and leave no file."""
    before = set(Path().iterdir())
    result = tritune(*arguments, status=status, **options)
    assert not result.stdout
    assert set(Path().iterdir()) == before
    return result.err


def on_terminal(*arguments, status=0):
    """All that the command shows when its output is a terminal."""
    leader, follower = pty.openpty()
    process = subprocess.Popen([PROGRAM, *arguments], stdout=follower, stderr=follower)
    os.close(follower)
    shown = b""
    with contextlib.suppress(OSError):  # EIO, once the other end is closed
        while chunk := os.read(leader, 65536):
            shown += chunk
    os.close(leader)
    assert process.wait() == status, shown
    return shown.decode()


def verdicts(report):
    return {each["description"]: each["verdict"] for each in report["candidates"]}


def winner(report):
    return report["candidates"][report["winner"]]["description"]


@functools.cache
def devices():
    return as_json("devices")


def host_call(candidates, parameters="pointer,pointer", name="k", metadata="", kind="call"):
    """Writes NAME.call from {description: C source}; each candidate is a grid of one program."""
    words = [
        word for description, source in candidates.items() for word in (description, "1", source)
    ]
    path = Path(f"{name if name.isidentifier() else 'odd'}.{kind}")
    path.write_bytes(
        execute(BUILD / "cli-make-call", kind, name, metadata, parameters, *words).stdout
    )
    return path


def kernel(body):
    return f"void k(const tritune_program *p, float *x, float *y) {{ {body} }}"


def doubling(count="64", delay=0):
    return kernel(
        f"for (volatile int i = 0; i < {delay}; i++) {{}}"
        f"for (int i = 0; i < {count}; i++) y[i] = 2 * x[i];"
    )


GOOD = {"slow": doubling(delay=400_000), "fast": doubling()}
BAD = {
    "half": doubling("32"),
    "overrun": doubling("65"),
    "crash": kernel("*(volatile int *)8 = 1;"),
    "typo": kernel("nonsense"),
}
BUFFERS = ["--in", "f32:64", "--out", "f32:64"]


def varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def ptx(body="ret;", target=90):
    entry = f".visible .entry k(.param .u64 a) {{{body}}}"
    return f".version 8.0\n.target sm_{target}\n.address_size 64\n{entry}\n".encode()


def cubin_only(target):
    """A TritonKernel's fields for an image with no source."""
    Path("k.ptx").write_bytes(ptx(target=target))
    execute("ptxas", f"-arch=sm_{target}", "k.ptx", "-o", "k.cubin")
    return field(6, target) + field(11, field(1, Path("k.cubin").read_bytes()) + field(2, b"k"))


def cuda_launch(body="ret;", parameter=b"\n\0", code=None):
    """A TritonKernelCall with one parameter, by default an array. `code` replaces its PTX."""
    program = field(1, b"k") + field(2, 1) + (code or field(4, ptx(body)) + field(6, 90))
    return field(1, program) + field(2, 1) + field(3, 1) + field(4, 1) + field(5, parameter)


def cuda_call(extra=b"", **launch):
    return zlib.compress(field(1, cuda_launch(**launch)) + extra)
