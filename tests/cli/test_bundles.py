"""The bundle commands, and the server example with its host bundle."""

import re
import shutil
import zlib
from pathlib import Path

import pytest

from .support import (
    BUILD,
    CALLS,
    HOSTILE,
    ROOT,
    as_json,
    execute,
    field,
    refusal,
    text,
    tritune,
)

POINTER, I32 = 16, 6
SCALARS = {
    1: ("bool", "true", 1),
    2: ("int8_t", "-8", -8),
    3: ("uint8_t", "200", 200),
    4: ("int16_t", "-1600", -1600),
    5: ("uint16_t", "60000", 60000),
    6: ("int32_t", "-5", -5),
    7: ("uint32_t", "4000000000u", 4000000000),
    8: ("int64_t", "-(1ll << 40)", -(2**40)),
    9: ("uint64_t", "1ull << 50", 2**50),
    10: ("uint16_t", "0x3c00", 0x3C00),
    11: ("uint16_t", "0x3f80", 0x3F80),
    12: ("float", "0.5f", 0.5),
    13: ("double", "-2.25", -2.25),
}


def texts(fields):
    return b"".join(field(number, value.encode()) for number, value in fields.items())


def bundle(path, name="k", params=(("n", I32, 0),), guards="", source="", description=""):
    """A host kernel of one row, written without the library. A parameter is a name, a type and an
    element type."""
    image = texts({1: "k", 4: source or "void k() {}", 100: "host"}) + field(2, 1)
    image += b"".join(field(101, field(1, kind)) for _, kind, _ in params)
    kernel = texts({1: name})
    for each, kind, element in params:
        kernel += field(2, texts({1: each}) + field(2, kind) + field(3, element))
    args = ", ".join(each for each, _, _ in params)
    kernel += field(3, texts({2: guards, 3: "1", 4: args, 7: description}))
    message = field(3, field(1, 1) + field(2, image) + field(3, kernel))
    Path(path).write_bytes(b"\x89TRITUNE\1\0\0\0" + zlib.compress(message))
    return path


def rows(path):
    kernels = as_json("bundle", "inspect", path)["kernels"]
    return [(each["name"], row["guards"], row["image"]) for each in kernels for row in each["rows"]]


def test_inspect_shows_the_rows_and_keeps_text_harmless():
    params = [("x", POINTER, 11), ("n", I32, 0)]
    path = bundle("one", params=params, guards="1 <= n <= 9", description=HOSTILE)
    shown = text("bundle", "inspect", path)
    assert "k(bf16 *x, i32 n)" in shown and "guards   1 <= n <= 9" in shown
    assert "\\x1b[31m" in shown and "\x1b" not in shown
    (kernel,) = as_json("bundle", "inspect", path)["kernels"]
    assert kernel["parameters"][0] == {"name": "x", "type": "pointer", "element": "bf16"}
    assert kernel["rows"][0]["description"] == HOSTILE


def test_merge_keeps_the_order_of_rows_and_each_image_once():
    small, large = bundle("small", guards="n < 9"), bundle("large", guards="n < 99")
    other = bundle("other", name="a", source="void k() { ; }")
    tritune("bundle", "merge", small, other, large, small, "-o", "all")
    assert rows("all") == [("a", "", 0), ("k", "n < 9", 1), ("k", "n < 99", 1)]
    before = as_json("bundle", "inspect", "all")
    tritune("bundle", "merge", "all", large, "-o", "all")
    assert as_json("bundle", "inspect", "all") == before


def test_what_cannot_be_merged_is_refused_and_leaves_no_file():
    first, wide = bundle("first"), bundle("wide", params=[("n", 8, 0)])
    again = bundle("again", source="void k() { ; }")
    for second, cause in [
        (wide, "wide: a row of k: its parameter 0 differs from n"),
        (again, "again: a row of k: an earlier row for the same device has the same guards"),
        (CALLS / "add.call", "it is not a bundle"),
        ("missing", "missing"),
    ]:
        assert cause in refusal("bundle", "merge", first, second, "-o", "out")
    assert "needs -o FILE" in refusal("bundle", "merge", first, status=2)
    assert "it holds a bundle, not a call" in refusal("inspect", first)


def test_embed_takes_only_identifiers():
    outputs = ["--header", "m.h", "--source", "m.c"]
    good, bad = bundle("good"), bundle("bad", name='k(){}/*"')
    assert "C identifier" in refusal("bundle", "embed", bad, "--name", "m", *outputs)
    assert "C identifier" in refusal("bundle", "embed", good, "--name", "m;", *outputs, status=2)
    assert "needs --name" in refusal("bundle", "embed", good, *outputs, status=2)


@pytest.mark.usefixtures("compile_once")
@pytest.mark.parametrize("compiler", [["cc", "-std=c11"], ["c++", "-std=c++17", "-xc++"]])
def test_embedded_functions_pass_every_type_whatever_the_names(compiler):
    if not shutil.which(compiler[0]):
        pytest.skip(f"there is no {compiler[0]}")
    names = ["new", "class", "int", "error", "stream", "bundle", "args", "NULL", "I", "min"]
    names += ["workspace", "zeroed", "embedded"]
    params = [(name, kind, 0) for name, kind in zip(names, SCALARS, strict=True)]
    declared = "".join(f", {SCALARS[kind][0]} a{kind}" for kind in SCALARS)
    body = "".join(f"*out++ = a{kind};" for kind in SCALARS)
    source = f"void k(const tritune_program *p, double *out{declared}) {{ {body} }}"
    files = bundle("a", "open", [("out", POINTER, 13), *params], source=source)
    files = files, bundle("b", "nothing", [])
    tritune("bundle", "embed", *files, "--name", "m", "--header", "m.h", "--source", "m.c")
    values = ", ".join(literal for _, literal, _ in SCALARS.values())
    Path("main.c").write_text(f"""
        #include <stdio.h>
        #include "m.h"
        int main(void) {{
          static tritune_error error;
          tritune_bundle *bundle = NULL;
          double out[{len(SCALARS)}];
          if (m_open(NULL, &bundle, &error) || m_launch_nothing(bundle, NULL, NULL, &error) ||
              m_launch_open(bundle, NULL, NULL, out, {values}, &error))
            return fputs(error.message, stderr), 1;
          for (int i = 0; i < {len(SCALARS)}; i++) printf("%.17g ", out[i]);
          tritune_bundle_free(bundle);
          return 0;
        }}
    """)
    sanitizers = re.search("TRITUNE_SANITIZE:STRING=(.+)", (BUILD / "CMakeCache.txt").read_text())
    flags = [f"-fsanitize={sanitizers[1]}"] if sanitizers else []
    flags += ["-Wall", "-Wextra", "-Wconversion", "-Wcast-qual", "-pedantic", "-Werror"]
    flags += [f"-I{ROOT}/include", f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-ltritune"]
    execute(*compiler, "main.c", "m.c", *flags, "-o", "main")
    printed = execute("./main").stdout.split()
    assert list(map(float, printed)) == [value for _, _, value in SCALARS.values()]


def test_the_server_example_serves_every_size_in_under_ten_lines_of_tritune():
    said = execute(BUILD / "server").stdout.decode()
    assert said == "served 1024 batches of 1 to 512 rows on 4 threads; 0 were wrong\n"
    lines = (ROOT / "examples/server/server.c").read_text().splitlines()
    assert sum(bool(re.search(r"tritune|\bmodel\b|\berror\b", line)) for line in lines) < 10
