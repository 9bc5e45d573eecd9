"""Functions whose kernels get other code than in release 0.1.0. This file also runs on that
release, where it writes the calls that they are lowered to into the folder that it is given.

On the CPU, each kernel stands for C that writes 7 to the first element of `out`.
"""

import sys
from pathlib import Path

import numpy as np
import triton
import triton.language as tl

import tritune
import tritune.jax as tj
from lowered import SM90, site
from tritune import _native, _triton
from tritune._triton import lowering

X = np.arange(32, dtype="float32")
C_TYPES = {
    "pointer": "float *",
    "i32": "int32_t",
    "i64": "int64_t",
    "f32": "float",
    "bool": "_Bool",
}
WARPS = (1, 2)


def tuned(kernel):
    return triton.autotune([triton.Config({}, num_warps=each) for each in WARPS], [])(kernel)


@tuned
@triton.jit(do_not_specialize=["one"])
def integers(x, by, n, strides, wide: tl.int64, one, scale, out):
    tl.store(out + n * strides[0] * strides[1], tl.load(x + wide + one) * tl.load(by) * scale)


@tuned
@triton.jit
def described(x, pair, out):
    tl.store(out + tl.arange(0, 32) * pair[0], x.load([0]))


def copy(x, out):
    out[...] = x[...]


def with_integers(x, by):
    return tj.triton_call(
        x, by, 16, (-32, 1), 5, 1, 0.5, kernel=integers, out_type=X[:3], grid=1, **SM90
    )


def with_descriptor(x):
    whole = tj.TensorDescriptor(x, [32], [1], [32])
    return tj.triton_call(
        whole, (1, 3), kernel=described, out_type=X, grid=1, compute_capability=80
    )


def with_pallas(x):
    return tj.pallas_call(copy, X, configs=[{"num_warps": each} for each in WARPS], **SM90)(x)


CASES = {
    "integers": (with_integers, X[:5], np.asarray(2, "float32")),
    "descriptor": (with_descriptor, X),
    "pallas": (with_pallas, X),
}


def make_kernel(binary, params, *_):
    """The first config is by far the slower."""
    declared = "".join(f", {C_TYPES[each.type]} a{at}" for at, each in enumerate(params))
    warps = binary.metadata["num_warps"]
    delay = f"for (volatile int i = 0; i < {300000 * (warps == 1)}; i++) continue;"
    source = f"void run(const tritune_program *p{declared}) {{ {delay} *a{len(params) - 1} = 7; }}"
    return tritune.Kernel("run", params, driver="host", source=source)


def install(assign=setattr):
    """Also keeps Triton's installation out of the identities."""
    make_target, make_call = _triton.Target.__init__, _native.call_create

    def any_target(self, *args, **kwargs):
        make_target(self, *args, **kwargs)
        self.digest = "any"

    assign(_triton.Target, "__init__", any_target)
    assign(_native, "call_create", lambda _, *rest: make_call("host", *rest))
    for module in (_triton, lowering):
        assign(module, "make_kernel", make_kernel)
    for name, module in list(sys.modules.items()):
        if name.startswith("tritune.jax") and hasattr(module, "require_platform"):
            assign(module, "require_platform", lambda *_: "cuda")


if __name__ == "__main__":
    install()
    for name, (function, *args) in CASES.items():
        Path(sys.argv[1], f"{name}.call").write_bytes(site(function, *args).call.to_bytes())
