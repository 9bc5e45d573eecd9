"""The launch path in C, with twins on the host driver."""

import gc
import random
import struct
import sys
import weakref

import pytest
import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

import tritune
from simple_kernels import BLOCKS, add, blocks
from sources import X
from test_specialize import DESCRIPTORS, Pair, any_arguments, every_parameter
from tritune import _triton

SHIFT = tl.constexpr(1)


class Subclass(torch.Tensor):
    pass


def record(a, b=7, C: tl.constexpr = 2):
    tl.static_assert(C != 13, "unlucky")
    tl.static_assert(SHIFT > 0)


def bits(value, kind):
    if kind in ("f16", "f32"):
        return int.from_bytes(struct.pack({"f16": "<e", "f32": "<f"}[kind], value), "little")
    number = value.data_ptr() if hasattr(value, "data_ptr") else int(value or 0)
    return number % 2 ** (32 if kind == "i32" else 64)


def check_random_launches(twins, monkeypatch, arch):
    metadata = dict.fromkeys(["shared", "global_scratch_size", "global_scratch_align"], 0)
    metadata |= dict.fromkeys(["launch_cooperative_grid", "launch_pdl"], False)
    binary = _triton.Binary(b"", {**metadata, "name": "", "num_warps": 1, "num_ctas": 1}, {}, [])
    binary.texts["ptx"] = ""
    monkeypatch.setattr("tritune._compile_service.CompileClient.binary", lambda *_: binary)
    loose = {"do_not_specialize": ["loose"], "do_not_specialize_on_alignment": ["unaligned"]}
    kernel, rng = tritune.jit(every_parameter.fn, **loose), random.Random(7)
    start = [16, 16, 16, X, 16, 0.5, True, X, 1]
    for _ in range(600):
        # Launches that differ in one argument are the likeliest to be mistaken for each other.
        args, place = list(start), rng.randrange(len(start))
        args[place] = any_arguments(rng)[place]
        compiled = kernel[(1,)](*args)
        bound = _triton.specialize(_triton.Code(kernel), _triton.Target(arch), args, {})
        assert compiled._source.code_key == bound.source.code_key, args
        assert twins.arguments == [
            bits(fixed if leaf < 0 else bound.leaves[leaf], kind)
            for kind, leaf, fixed in compiled._steps
        ], args


def test_random_launches_run_the_variant_for_their_specialization(twins, monkeypatch):
    check_random_launches(twins, monkeypatch, 80)


def test_arguments_bind_by_position_keyword_and_default(twins):
    kernel = tritune.jit(record)
    kernel[(2, 3, 4)](X, 5)
    assert (twins.grid, twins.arguments) == ((2, 3, 4), [X.data_ptr(), 5])
    kernel[[2]](b=Pair(-3, (None, 1, 2**40)), a=True)
    assert (twins.grid, twins.arguments) == ((2, 1, 1), [1, 2**32 - 3, 2**40])
    seen = []
    kernel.run(X[1:], grid=lambda meta: seen.append(meta) or (meta["C"], 5), warmup=False, C=6)
    assert (twins.grid, twins.arguments) == ((6, 5, 1), [X.data_ptr() + 4, 7])
    assert list(seen[0]) == ["a", "b", "C"] and seen[0]["b"] == 7


def test_a_descriptors_shape_is_read_at_each_launch_and_its_block_compiles_anew(twins):
    kernel = tritune.jit(record)
    first = kernel[(1,)](DESCRIPTORS[0])
    assert kernel[(1,)](TensorDescriptor.from_tensor(X.view(2, 32), [1, 16])) is first
    assert twins.arguments[:6] == [X.data_ptr(), 2, 32, 32, 1, 0]
    assert twins.arguments[-5:] == [2, 32, 32, 1, 7]
    assert kernel[(1,)](DESCRIPTORS[1]) is not first
    kernel[(1,)](TensorDescriptor.from_tensor(X.view(2, 32), [1, 16], padding="nan"))
    assert twins.arguments[5] == 1


def test_equal_values_of_two_types_compile_apart_inside_a_constexpr(twins):
    kernel, values = tritune.jit(record), [tl.constexpr(value) for value in (1, 1.0, True)]
    for name in ("b", "C"):
        first, again = ([kernel[(1,)](X, **{name: value}) for value in values] for _ in range(2))
        assert first == again and len(set(map(id, first))) == 3


def test_options_and_rebound_globals_compile_anew(twins, monkeypatch):
    kernel = tritune.jit(record)
    first = kernel[(1,)](X)
    assert kernel[(1,)](X, num_warps=2).metadata.num_warps == 2
    assert kernel[(1,)](X, num_warps=8, extern_libs={}).metadata.num_warps == 8
    assert kernel[(1,)](X) is first and ".entry record" in first.asm["ptx"]
    monkeypatch.setitem(globals(), "SHIFT", tl.constexpr(2))
    assert kernel[(1,)](X) is not first


@pytest.mark.parametrize(
    ("args", "kwargs", "kind", "cause"),
    [
        ((X, 1, 2, 3), {}, TypeError, "takes 3 positional arguments but got 4"),
        ((X,), {"a": X}, TypeError, "multiple values for argument 'a'"),
        ((), {}, TypeError, "missing.*'a'"),
        ((X, 2**64), {}, OverflowError, "64 bits"),
        ((X,), {"C": [1]}, TypeError, "'C'.*unhashable"),
        ((X, (2,) * 2000), {}, ValueError, "more than 1024 values"),
        ((X,), {"D": 1}, KeyError, "no parameter or option 'D'"),
        ((X,), {"C": 13}, triton.CompilationError, "unlucky"),
        ((X,), {"num_warps": 64}, triton.OutOfResources, "threads"),
        ((torch.zeros(1, device="meta"),), {}, ValueError, "'a' is a meta tensor"),
    ],
)
def test_bad_launches_name_the_cause(twins, args, kwargs, kind, cause):
    with pytest.raises(kind, match=cause):
        tritune.jit(record)[(1,)](*args, **kwargs)


def test_every_dtype_and_kind_of_tensor_gets_its_own_variant_and_address(twins):
    kernel, memory, variants = tritune.jit(record), torch.zeros(64), {}
    names = "uint8 int8 bool float8_e5m2 int16 half bfloat16 int32 float int64 double"
    for name in 2 * names.split():
        view = memory[8:].view(getattr(torch, name))
        for tensor in (view, torch.nn.Parameter(view, False), view.as_subclass(Subclass)):
            variant = kernel[(1,)](tensor)
            assert variants.setdefault(name, variant) is variant
            assert twins.arguments[0] == memory.data_ptr() + 32
    assert len(set(map(id, variants.values()))) == len(variants)


def test_a_cpu_tensor_is_refused_cold_and_warm(twins):
    from twins import OnCpu

    kernel = tritune.autotune(BLOCKS, [])(add)
    for _ in ("cold", "warm"):
        with pytest.raises(ValueError, match="'y' is a cpu tensor"):
            kernel[blocks](X, X.as_subclass(OnCpu), X.clone(), 64)
        kernel[blocks](X, X, X.clone(), 64)


def test_a_warm_launch_runs_no_python_and_keeps_no_reference(twins):
    kernel, out, grid, calls = tritune.autotune(BLOCKS, ["n"])(add), X.clone(), (1,), []
    kernel[grid](X, X, out, 64)
    watched = (out, grid, X.dtype, kernel, kernel.best_config, kernel[grid](X, X, out=out, n=64))
    counts = list(map(sys.getrefcount, watched))
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_name))
    for _ in range(100):
        kernel[grid](X, X, out=out, n=64)
    sys.setprofile(None)
    assert set(calls) == {"<lambda>"} and len(calls) == 200  # the twins' device and stream
    assert list(map(sys.getrefcount, watched)) == counts


def test_a_tuning_releases_its_tensors_at_once(twins):
    kernel, out = tritune.autotune(BLOCKS, [], reference=lambda *_: None)(add), X.clone()
    held = weakref.ref(out)
    gc.disable()
    try:
        kernel[blocks](X, X, out, 64)
        del out
        assert held() is None
    finally:
        gc.enable()


def test_a_jit_function_can_be_called_from_a_kernel_and_has_its_run_hooks(twins):
    inner, calls = tritune.jit(record), []

    @tritune.jit(do_not_specialize=["n"])
    def outer(n):
        inner(n)

    outer.add_pre_run_hook(lambda *args, **kwargs: calls.append(args))
    assert outer[(1,)](1) is outer[(1,)](16)
    assert calls == [(1,), (16,)] and twins.arguments == [16]


def test_an_export_keeps_or_drops_the_specialization(twins, tmp_path):
    compiled = tritune.jit(record)[(1,)](X, 1)
    compiled.export(tmp_path / "as it is")
    compiled.export(tmp_path / "general", dynamic=["b"])
    kept, general = (tritune.Kernel.load(tmp_path / name) for name in ("as it is", "general"))
    assert [(p.name, p.divisibility) for p in kept.params] == [("a", 16)]
    assert kept.metadata == '{"constants": {"b": 1, "C": 2}}'
    general.launch((1,), X, 33)
    assert twins.arguments == [X.data_ptr(), 33]
    with pytest.raises(ValueError, match="'C' is no run-time parameter"):
        compiled.export(tmp_path / "bad", dynamic=["C"])
