"""Puts the host driver behind export_bundle, for arrays of any library.

Triton really compiles each variant, for sm_80, and the library really tunes and launches. What runs
is a C twin with the same parameters and constants. Like Triton's code, a twin does not check what
it was compiled to assume.
"""

import json

import triton
import triton.language as tl

import tritune
from tritune import _triton

C_TYPES = {"pointer": "float *", "bool": "bool", "f32": "float", "i32": "int32_t", "i64": "int64_t"}
EACH = "for (int i = p->id[0] * BLOCK; i < (p->id[0] + 1) * BLOCK; i++)"
BODIES = {
    "scale": f"{EACH} if (EVEN || i < n) y[i] = by * x[i];",
    "total": f"{EACH} if (i < n) *out += x[i];",
    "first_block": "for (int i = 0; i < BLOCK && i < n; i++) y[i] = x[i];",
    "add_to_rows": "for (int i = 0; i < WIDTH; i++) y[p->id[0] + i * stride] += seed;",
}


@triton.jit
def scale(x, y, by, n, BLOCK: tl.constexpr, EVEN: tl.constexpr = False):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    if EVEN:
        tl.store(y + at, by * tl.load(x + at))
    else:
        tl.store(y + at, by * tl.load(x + at, at < n), at < n)


@triton.jit
def first_block(x, y, n, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(y + at, tl.load(x + at, at < n), at < n)


@triton.jit
def add_to_rows(y, stride, seed, WIDTH: tl.constexpr):
    at = y + tl.program_id(0) + tl.arange(0, WIDTH) * stride
    tl.store(at, tl.load(at) + seed)


@triton.jit
def mixed(pair, nothing, flag, far):
    tl.store(pair[0], tl.where(flag, pair[1], 0))
    tl.store(pair[0] + 1, far >> 30)


def _twin(name, params, *, metadata, **_):
    constants = json.loads(metadata)["constants"]
    body = (
        "".join(f"int {key} = {int(value or 0)}; " for key, value in constants.items())
        + BODIES[name]
    )
    names = [param.name for param in params]  # members and descriptors' parts are numbered
    names = [n if n.isidentifier() and n not in names[:i] else f"a{i}" for i, n in enumerate(names)]
    declared = "".join(f", {C_TYPES[p.type]} {n}" for p, n in zip(params, names, strict=True))
    source = f"void twin(const tritune_program *p{declared}) {{ {body} }}"
    return tritune.Kernel("twin", params, driver="host", source=source, metadata=metadata)


def install(monkeypatch):
    monkeypatch.setattr("tritune._bundle.export.gpu_driver", lambda: "host")
    monkeypatch.setattr("tritune._bundle.export.target_of", lambda _: _triton.Target(80))
    monkeypatch.setattr("tritune._triton.lowering.Kernel", _twin)
