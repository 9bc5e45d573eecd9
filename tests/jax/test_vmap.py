"""triton_call under vmap. Kernels on scalars run on the CPU, from the IR that Triton compiled."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

import translated
import triton_cases as cases
import tritune
import tritune.jax as tj
from lowered import SM90, site, verdicts
from translated import scale


def numbers(*shape):
    return np.random.default_rng(0).integers(1, 100, shape).astype("float32")


def launched_types(choices):
    return [choice["key"]["arguments"] for choice in choices()]


@pytest.mark.parametrize(
    ("size", "axes", "types"),
    [
        (8, (0, None), "f32[3,8], f32[1], f32[3,8]"),
        (8, (None, 1), "f32[8], f32[3,4], f32[3,8]"),
        (6, (1, 0), "f32[3,8], f32[3,4], f32[3,8]"),
    ],
)
def test_members_are_one_launch_and_start_at_aligned_addresses(
    size, axes, types, on_the_cpu, choices
):
    x, by = (
        numbers(n) if axis is None else np.moveaxis(numbers(3, n), 0, axis)
        for n, axis in zip((size, 1), axes, strict=True)
    )
    np.testing.assert_array_equal(jax.vmap(scale, axes)(x, by), jax.vmap(jnp.multiply, axes)(x, by))
    assert launched_types(choices) == [types] and verdicts(choices()[0]) == ["passed"] * 2


def test_nested_maps_copy_no_shared_operand_and_a_reference_sees_members(on_the_cpu, choices):
    def nested(function):
        return jax.vmap(jax.vmap(jax.vmap(function, (0, None)), (None, 0)), (0, 0))

    x, by = numbers(2, 5, 4), numbers(2, 3, 1)
    checked = functools.partial(scale, reference=lambda x, by: x.reshape(4) * by.reshape(1))
    np.testing.assert_array_equal(nested(checked)(x, by), nested(jnp.multiply)(x, by))
    assert launched_types(choices)[0].startswith("f32[2,5,4], f32[2,3,4], f32[2,3,5,4]; reference")
    assert verdicts(choices()[0]) == ["passed"] * 2
    with pytest.raises(jax.errors.JaxRuntimeError, match="none of the 2 candidates passed"):
        nested(functools.partial(scale, reference=jnp.add))(x, by).block_until_ready()


@triton.jit
def place():
    at = tl.program_id(2) * tl.num_programs(1) + tl.program_id(1)
    return at * tl.num_programs(0) + tl.program_id(0)


@triton.jit
def places_kernel(pair, out):
    sizes = tl.num_programs(0) + 10 * tl.num_programs(1) + 100 * tl.num_programs(2)
    tl.store(out + place(), tl.load(pair[1] + place()) * pair[0] + sizes)


@pytest.mark.parametrize(
    ("grid", "members", "whole"),
    [
        ((2, 3, 2), 5, (2, 3, 10)),
        ((2, 2, 1), 70000, (2, 2, 1)),
        ((4, 1, 1), 70000, (280000, 1, 1)),
    ],
)
def test_each_member_sees_its_own_grid(grid, members, whole, on_the_cpu):
    @jax.vmap
    def function(x):
        return tj.triton_call((3.0, x), kernel=places_kernel, out_type=x, grid=grid, **SM90)

    x = numbers(members, np.prod(grid))
    assert site(function, x).call.candidates[0].grid == whole
    np.testing.assert_array_equal(function(x), 3 * x + np.dot(grid, (1, 10, 100)))


@triton.jit
def sum_kernel(total, x):
    tl.atomic_add(total, tl.load(x + tl.program_id(0)))


def test_zeroed_aliased_and_ref_outputs(on_the_cpu):
    call = functools.partial(tj.triton_call, kernel=sum_kernel, grid=4, **SM90)
    x, start = numbers(3, 4), np.float32([7])

    def with_ref(start, x):
        call(total := jax.new_ref(start), x, out_type=())
        return total[...]

    def aliased(x, **more):
        return call(start, x, out_type=start, input_output_aliases={0: 0}, **more)

    for function, first in [
        (lambda x: call(x=x, out_type=start, zeroed_outputs=[0]), 0),
        (functools.partial(aliased, zeroed_outputs=[0]), 0),
        (aliased, 7),
        (lambda x: with_ref(x[:1], x) - x[:1], 0),
    ]:
        assert site(jax.vmap(function), x).call.candidates[0].grid == (4, 1, 3)
        np.testing.assert_array_equal(jax.vmap(function)(x), first + x.sum(1, keepdims=True))


@pytest.mark.parametrize("spec", [jax.P("data"), jax.P(None, "data")], ids=["members", "within"])
def test_an_explicitly_sharded_batch(spec, on_the_cpu, choices):
    x, by = numbers(6, 4), numbers(1)
    with jax.set_mesh(jax.make_mesh((2,), ("data",), devices=jax.devices("cpu"))):
        result = jax.jit(jax.vmap(scale, (0, None)))(jax.device_put(x, spec), by)
    np.testing.assert_array_equal(result, x * by)
    own = 3 if spec[0] else 6
    assert launched_types(choices) == [f"f32[{own},4], f32[1], f32[{own},4]"]


def test_inside_shard_map(on_the_cpu):
    mesh, x = jax.sharding.Mesh(jax.devices("cpu"), "i"), numbers(6, 2)
    function = jax.vmap(lambda x: scale(x, x[:1]))
    sharded = jax.shard_map(function, mesh=mesh, in_specs=jax.P("i"), out_specs=jax.P("i"))
    np.testing.assert_array_equal(jax.jit(sharded)(x), x * x[:, :1])


@pytest.mark.parametrize("members", [0, 1])
def test_a_batch_may_be_tiny(members, on_the_cpu):
    x = numbers(members, 4)
    np.testing.assert_array_equal(jax.vmap(scale, (0, None))(x, np.float32([2])), 2 * x)


def batched(name, **more):
    """The case for three members, of which only the first operand differs."""
    case = cases.CASES[name]
    rest = case.arrays()[1:]
    firsts = np.stack([case.arrays(seed)[0] for seed in range(3)])
    function = jax.vmap(lambda first: case.function(tj, first, *rest, **more))
    return function, firsts, np.stack([case.expected(each, *rest) for each in firsts])


TOGETHER = ["add", "zeroed_histogram", "matmul_cluster", "device_tma", "trees_and_heuristics"]


@pytest.mark.parametrize("name", TOGETHER)
def test_every_kind_compiles_for_one_launch(name):
    function, firsts, _ = batched(name, **SM90)
    assert {each.grid[2] for each in site(function, firsts).call.candidates} == {3}


@pytest.mark.gpu
@pytest.mark.parametrize("name", [*TOGETHER, "matmul_autotuned", "in_place_first", "host_tma"])
def test_every_kind_runs_on_a_gpu(name):
    function, firsts, expected = batched(name)
    tolerance = cases.CASES[name].tolerance
    np.testing.assert_allclose(function(firsts), expected, rtol=tolerance, atol=tolerance)


def test_the_batch_keeps_wide_loads_and_compiles_for_amd_gluon_and_a_space():
    @gluon.jit
    def copy(x, out):
        at = gl.arange(0, 1024, gl.BlockedLayout([4], [32], [4], [0]))
        gl.store(out + at, gl.load(x + at))

    def first(function, **more):
        candidate = site(jax.vmap(function), numbers(3, 1024), **more).call.candidates[0]
        assert candidate.grid[2] == 3
        return candidate.kernel

    add = first(lambda x: cases.add(tj, x, x, BLOCK=512, compute_capability=80))
    assert "ld.global.v4" in add.source and "%ctaid.z" in add.source
    first(lambda x: cases.add(tj, x, x, compute_capability="gfx942"), platform="rocm")
    first(lambda x: tj.triton_call(x, kernel=copy, out_type=x, grid=1, **SM90))
    searched = tritune.autotune(tritune.ConfigSpace({"BLOCK": [1, 2]}), [])(translated.scale_kernel)
    first(lambda x: scale(x, x, kernel=searched, compute_capability=80))


def test_a_matmul_stays_one_for_the_library():
    kernel = functools.partial(
        cases.run_matmul, tj, BM=32, BN=32, BK=32, matmul="c = a @ b", **SM90
    )
    a = np.zeros((3, 256, 256), "float16")
    found = site(jax.vmap(kernel, (0, None)), a, a[0])
    assert found.attributes["matmul"] == b"2 = 0 @ 1" and found.results == ["tensor<3x256x256xf16>"]
    crossed = jax.vmap(jax.vmap(kernel, (0, None)), (None, 0))
    assert site(crossed, a, a).results == ["tensor<256x256xf16>"]


@triton.jit
def unusual(x, shared, out, KIND: tl.constexpr):
    value = tl.load(x)
    if KIND == "writes what is shared":
        tl.store(shared, value)
    if KIND == "reads the hardware's number":
        value += tl.inline_asm_elementwise("mov.u32 $0, %ctaid.z;", "=r", [], tl.int32, True, 1)
    if KIND == "makes a pointer":
        tl.store(value.to(tl.int64).to(out.dtype), value)
    if KIND == "waits":
        while tl.atomic_add(out, 0.0) < 1:
            pass
    tl.store(out, value)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("", {}),
        ("writes what is shared", {}),
        ("reads the hardware's number", {}),
        ("makes a pointer", {}),
        ("waits", {}),
        ("", {"has_side_effect": True}),
        ("", {"backend_options": {"launch_cooperative_grid": True}}),
    ],
)
def test_some_kernels_get_a_launch_for_each_member(kind, options, compiles):
    def launched():
        options_ = {"kernel": unusual, "out_type": x[0], "grid": 1, "KIND": kind, **SM90, **options}
        return site(jax.vmap(lambda own: tj.triton_call(own, x[0], **options_)), x).results

    x = numbers(3, 4)
    assert launched() == ["tensor<4xf32>" if kind or options else "tensor<3x4xf32>"]
    compiles.clear()
    jax.clear_caches()
    assert launched() and not compiles


def test_a_descriptor_from_the_host_must_be_the_same_for_all_members():
    @triton.jit
    def kernel(source, x, out):
        tl.store(out, tl.sum(source.load([0, 0])) + tl.load(x))

    def function(table, x):
        source = tj.TensorDescriptor.from_array(table, (8, 8))
        return tj.triton_call(source, x, kernel=kernel, out_type=x, grid=1, **SM90)

    tables, x = numbers(3, 8, 8), numbers(3, 4)
    assert site(jax.vmap(function, (None, 0)), tables[0], x).results == ["tensor<3x4xf32>"]
    assert site(jax.vmap(function), tables, x).results == ["tensor<4xf32>"]
