"""The C and shell examples of the README and the manual."""

import os
import re
import shlex
from pathlib import Path

import pytest

from .support import BUILD, CALLS, GOOD, ROOT, devices, execute, host_call

BUNDLE = BUILD / "examples/server/host.bundle"


def blocks(language):
    """Each example in that language, with its page and heading."""
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        heading = ""
        pattern = r"^#+ ([^\n]*)|^```(\w+)\n(.*?)^```"
        for title, kind, code in re.findall(pattern, page.read_text(), re.M | re.S):
            heading = title or heading
            if kind == language:
                yield f"{page.name}: {heading}", code


def test_the_c_examples():
    # The tutorial's program needs a bundle from Python, so tests/python runs it.
    examples = {place: code for place, code in blocks("c") if not place.startswith("tutorial.md")}
    names = {place: re.sub(r"\W+", "_", place.replace(".md", "")) for place in examples}
    program = Path(__file__).with_name("manual.c.in")
    assert set(names.values()) == set(re.findall(r'#include "(\w+)\.inc"', program.read_text()))
    for place, code in examples.items():
        Path(f"{names[place]}.inc").write_text(code)
    sanitizers = re.search("TRITUNE_SANITIZE:STRING=(.+)", (BUILD / "CMakeCache.txt").read_text())
    flags = [f"-fsanitize={sanitizers[1]}"] if sanitizers else []
    flags += ["-Wall", "-Werror", "-I.", f"-I{ROOT}/include", f"-L{BUILD}", f"-Wl,-rpath,{BUILD}"]
    execute("cc", "-x", "c", program, *flags, "-ltritune", "-o", "manual")
    Path("captures").mkdir()
    source = "void k(const tritune_program *p, short *a, short *b, short *c) { *c = *a * *b; }"
    call = host_call({"one": source, "two": f"{source}\n"}, "pointer,pointer,pointer", "matmul")
    result = execute("./manual", call, CALLS.parent / "hsaco/add_gfx942.hsaco", BUNDLE)
    assert (result.stdout, result.err) == (b"all ran\n", "")


def shell_examples():
    for place, code in blocks("sh"):
        if re.search(r"^(build/)?tritune (?!python )", code, re.M):  # tests/python has the rest
            marks = [pytest.mark.gpu] if "tests/data/calls" in code else []
            yield pytest.param(code, id=place, marks=marks)


@pytest.mark.parametrize("code", list(shell_examples()))
def test_the_shell_examples(code, request):
    if "tests/data/calls" in code:
        if not any(device["arch"] == "sm_90" for device in devices()["devices"]):
            pytest.skip("the sample calls need an sm_90 GPU")
    elif "tritune compile" in code:
        request.getfixturevalue("ptxas")
    Path("build").symlink_to(BUILD)
    Path("tests").symlink_to(ROOT / "tests")
    host_call(GOOD, name="matmul").rename("served.call")
    Path("matmul.call").symlink_to(CALLS / "matmul_autotuned.call")
    for name in ("matmul", "norm"):
        Path(f"{name}.bundle").symlink_to(BUNDLE)
    Path("serve").write_text("#!/bin/sh\nexec tritune run served.call --in f32:64 --out f32:64\n")
    Path("serve").chmod(0o755)
    environment = os.environ | {"PATH": f"{BUILD}:{os.environ['PATH']}"}

    def run(script, **more):
        script = script.replace("/tmp/", f"{shlex.quote(str(Path.cwd()))}/")
        execute("sh", "-ec", script, env=environment | more)

    if "TRITUNE_CAPTURE" not in code:  # what an earlier example would have left
        run("./serve", TRITUNE_CAPTURE="captures", TRITUNE_LOG_FILE="tuning.jsonl")
    for task in "123" if "SLURM" in code else "":
        run(code.splitlines()[0], SLURM_ARRAY_TASK_ID=task)
    run(code, SLURM_ARRAY_TASK_ID="0")
    for written in re.findall(r"(?:-o|--source|--save|--cache-dir) (?:/tmp/)?([\w.]+)\s", code):
        assert Path(written).exists()
