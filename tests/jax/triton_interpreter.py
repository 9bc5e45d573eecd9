"""Once this is imported, `pl.pallas_call` without `interpret=True` runs on the CPU: tritune lowers
the kernel, and Triton's interpreter runs what it wrote.

That interpreter has no libdevice and no arithmetic on bfloat16 or float8, so NumPy supplies those.
An access outside the arrays raises an error.
"""

import contextlib
import functools
import importlib.util
import math
import tempfile
import types
from pathlib import Path
from unittest import mock

import jax
import ml_dtypes
import numpy as np
import triton
import triton.language as tl
from jax.interpreters import mlir
from triton.runtime import interpreter

from tritune.jax import _pallas_lowering
from tritune.jax._pallas import private

BUILDER = interpreter.interpreter_builder
NARROW = {
    "bf16": ml_dtypes.bfloat16,
    "fp8e4nv": ml_dtypes.float8_e4m3fn,
    "fp8e5": ml_dtypes.float8_e5m2,
    "fp8e4b8": ml_dtypes.float8_e4m3fnuz,
    "fp8e5b16": ml_dtypes.float8_e5m2fnuz,
}


FUNCTIONS = {
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "nearbyint": np.rint,
    "round": lambda x: np.copysign(np.floor(np.abs(x.astype("float64")) + 0.5), x),
    **{name: np.vectorize(getattr(math, name)) for name in ("erf", "erfc", "lgamma")},
    "fast_tanhf": np.tanh,
}


class Libdevice:
    def __getattr__(self, name):
        function = FUNCTIONS.get(name) or getattr(np, name)

        def apply(*operands):
            dtype = operands[0].dtype
            assert dtype in (tl.float32, tl.float64), f"libdevice.{name} of {dtype}"
            data = function(*(each.handle.data for each in operands)).astype(numpy_type(dtype))
            is_block = any(each.type.is_block() for each in operands)
            kind = tl.block_type(dtype, list(data.shape)) if is_block else dtype
            return tl.tensor(interpreter.TensorHandle(data, dtype), kind)

        return apply


def numpy_type(kind, original=interpreter._get_np_dtype):
    narrow = NARROW.get(getattr(kind.scalar, "name", ""))
    return np.dtype(narrow) if narrow else original(kind)


def convert(value, kind, *_):
    return interpreter.TensorHandle(value.data.astype(numpy_type(kind)), kind.scalar)


def dot(a, b, total, *_):
    wide = "int64" if total.dtype.is_int() else "float64"
    product = a.data.astype(wide) @ b.data.astype(wide) + total.data
    return interpreter.TensorHandle(product.astype(total.data.dtype), total.dtype)


def shift_right(x, amount):
    """The interpreter's own changes the type of its operands' data."""
    return interpreter.TensorHandle(x.data >> amount.data, x.dtype)


def within(buffers, original, mask_at):
    spans = [(each.ctypes.data, each.ctypes.data + each.nbytes) for each in buffers]

    def access(*arguments):
        pointers = next(each for each in arguments if isinstance(each, interpreter.TensorHandle))
        used = pointers.data[np.broadcast_to(arguments[mask_at].data, pointers.data.shape)]
        inside = not used.size or any(low <= used.min() <= used.max() < end for low, end in spans)
        assert inside, "the kernel reaches outside its arrays"
        return original(*arguments)

    return access


@contextlib.contextmanager
def interpreting(buffers):
    replacements = {
        "cast_impl": convert,
        "create_fp_to_fp": convert,
        "create_dot": dot,
        "create_ashr": shift_right,
        "create_maxnumf": lambda x, y: BUILDER.binary_op(x, y, np.fmax),
        "create_minnumf": lambda x, y: BUILDER.binary_op(x, y, np.fmin),
        "create_masked_load": within(buffers, BUILDER.create_masked_load, 1),
        "create_masked_store": within(buffers, BUILDER.create_masked_store, 2),
        "create_atomic_rmw": within(buffers, BUILDER.create_atomic_rmw, 3),
        "options": interpreter.InterpreterOptions(sanitize_overflow=False),
    }
    with contextlib.ExitStack() as stack:
        for each in (
            mock.patch.multiple(BUILDER, **replacements),
            mock.patch.object(interpreter, "_get_np_dtype", numpy_type),
            mock.patch.object(triton.JITFunction, "__call__", lambda f, *a, **k: f.fn(*a, **k)),
            np.errstate(all="ignore"),
        ):
            stack.enter_context(each)
        scope = interpreter._patch_lang(types.SimpleNamespace(__globals__={0: tl, 1: tl.core}))
        stack.callback(scope.restore)
        scope.set_attr(tl.tensor, "__index__", lambda self: int(self.handle.data.item()))
        yield


def load_kernel(text):
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "generated.py")
        path.write_text(text)
        spec = importlib.util.spec_from_file_location("generated", path)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    module.libdevice = Libdevice()
    return module.kernel.fn


def as_on_the_gpu(array):
    """A copy, in which elements of fewer than 8 bits are packed."""
    bits = jax.dtypes.itemsize_bits(array.dtype)
    if bits >= 8:
        return np.array(array, order="C")
    every = np.unpackbits(np.array(array).reshape(-1, 1).view("uint8"), 1, bits, "little")
    return np.packbits(every, bitorder="little")


def run(lowered, outputs, aliases, *arrays):
    buffers = [as_on_the_gpu(np.asarray(array)) for array in arrays]
    sources = {result: source for source, result in aliases}
    for number, kind in enumerate(outputs):
        unwritten = np.full(math.prod(kind.shape) * kind.dtype.itemsize, 1, "uint8")
        own = unwritten.view(kind.dtype).reshape(kind.shape)
        buffers.append(buffers[sources[number]] if number in sources else own)
    pointers = []
    for buffer, name in zip(buffers, lowered.signature.values(), strict=True):
        kind = tl.str_to_ty(name, None)
        address = np.array([buffer.ctypes.data], "uint64")
        pointers.append(tl.tensor(interpreter.TensorHandle(address, kind), kind))
    kernel, grid = load_kernel(lowered.text), (*lowered.grid, 1, 1)[:3]
    with interpreting(buffers):
        BUILDER.set_grid_dim(*grid)
        for position in np.ndindex(*grid):
            BUILDER.set_grid_idx(*position)
            kernel(*pointers)
    return buffers[len(arrays) :]


ARCH = 90
"""The GPU that kernels are lowered for."""


def _lower(context, *operands, **params):
    if params["interpret"]:
        return private.jaxs_lowering_rule()(context, *operands, **params)
    private.refuse_unsupported(params)
    outputs = [jax.ShapeDtypeStruct(each.shape, each.dtype) for each in context.avals_out]
    lowered = _pallas_lowering.lower(params, ARCH)
    function = functools.partial(run, lowered, outputs, params["input_output_aliases"])
    callback = functools.partial(jax.pure_callback, function, outputs)
    return mlir.lower_fun(callback, multiple_results=True)(context, *operands)


mlir.register_lowering(private.pallas_primitive(), _lower, platform="cpu")
