"""triton_call and install(), lowered for sm_90 with no GPU."""

import functools
import inspect
import json
import os
import re
import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

import triton_cases as cases
import tritune
import tritune.jax as tj
from lowered import SM90, site, sites
from tritune import _triton
from tritune._compile_service.children import Child
from tritune.jax import _arguments, _private, _serialize

pytestmark = pytest.mark.filterwarnings("ignore:.*is deprecated:DeprecationWarning")
X = np.zeros(1024, "float32")


def add(*args, kernel=cases.add_kernel, **options):
    options = {"out_type": X, "grid": cases.over(X), **SM90, **options}
    return site(lambda x: tj.triton_call(*(args or (x, 1024, x)), kernel=kernel, **options), X)


def instructions(ptx):
    """Without what points into the source."""
    code = ptx.partition("\t.file")[0]
    return [line for line in code.splitlines() if not re.match(r"\s*(\.loc|//|\$L__tmp|$)", line)]


def facts(found):
    launches = [
        (
            (k.name, k.num_warps, k.num_ctas, k.shared_bytes, k.scratch_bytes, grid, args),
            [(param.type, param.divisibility) for param in k.params],
            k.num_ctas > 1 or instructions(k.source),  # Triton's code for a cluster varies by run
        )
        for k, grid, args, _ in found.call.candidates
    ]
    return found._replace(target=None, call=(found.call.metadata, launches))


@pytest.mark.parametrize("name", cases.CASES)
def test_the_call_is_jax_tritons_down_to_the_ptx(name, jax_triton, monkeypatch):
    monkeypatch.setattr(_serialize, "_SPECIFIC_PTX", 1000)
    monkeypatch.setenv("TRITON_DISABLE_LINE_INFO", "0")
    case = cases.CASES[name]
    more = {**SM90, "cost_estimate": {"flops": 5}, "has_side_effect": name == "add"}
    ours, theirs = (
        site(functools.partial(case.function, module, **more), *case.arrays())
        for module in (tj, jax_triton)
    )
    assert facts(ours) == facts(theirs)


def test_the_signature_and_descriptors_are_jax_tritons(jax_triton):
    def defaults(function):
        return [
            (p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()
        ]

    added = ("matmul", "reference", "outputs", "uncompared")
    ours = [each for each in defaults(tj.triton_call) if each[0] not in added]
    assert ours == defaults(jax_triton.triton_call)
    assert defaults(tj.TensorDescriptor) == defaults(jax_triton.TensorDescriptor)
    x = np.zeros((64, 128), "float32")
    foreign = jax_triton.TensorDescriptor.from_array(x, (32, 32), padding="nan")
    (launch,) = add(foreign, kernel=cases.host_tma_kernel, out_type=x, grid=1).call.candidates
    assert launch.args[0][2:6] == (1, (64, 128), (128, 1), (32, 32))


def test_install_and_uninstall_reach_a_function_that_was_already_lowered(jax_triton):
    function = jax.jit(lambda x: cases.add(jax_triton, x, x, **SM90))
    before = site(function, X)
    tj.install()
    tj.install()
    installed = site(function, X)
    tj.uninstall()
    assert installed.target == tj.TARGET and installed.call.to_bytes() == before.call.to_bytes()
    assert site(function, X).target == before.target == "triton_kernel_call_ffi"


def test_nothing_else_needs_jax_triton(python):
    script = """
        import sys
        sys.modules["jax_triton"] = sys.modules["torch"] = None
        import numpy, tritune, tritune.jax as tj
        assert "triton" not in sys.modules
        import lowered, triton_cases
        x = numpy.ones(8, "float32")
        print(lowered.site(lambda x: triton_cases.add(tj, x, x, **lowered.SM90), x).call.name)
        try:
            tj.install()
        except tritune.Error as error:
            print(error)
    """
    assert python(script).startswith("add\ninstall() needs jax-triton")


@pytest.mark.parametrize("name", cases.CASES)
def test_every_kind_lowers_with_its_images_inside(name):
    case = cases.CASES[name]
    found = site(functools.partial(case.function, tj, **SM90), *case.arrays())
    assert found.target == tj.TARGET
    for kernel, *_ in found.call.candidates:
        assert kernel.image.startswith(b"\x7fELF") and kernel.compute_capability == 90


def test_gluon_and_tritune_jit_kernels_lower():
    @gluon.jit
    def copy(x, out):
        at = gl.arange(0, 1024, gl.BlockedLayout([1], [32], [4], [0]))
        gl.store(out + at, gl.load(x + at))

    assert add(X, kernel=copy, grid=1).call.candidates[0].args == (None, None)
    assert add(kernel=tritune.jit(cases.add_kernel.fn)).call.candidates[0].grid == (8, 1, 1)


def test_parameters_have_their_names_and_access():
    (launch,) = add().call.candidates
    assert [(param.name, param.access) for param in launch.kernel.params] == [
        ("x", "read"),
        ("n", "unknown"),
        ("y", "read"),
        ("out", "write"),
    ]
    assert ".target sm_80" in add(compute_capability=80).call.candidates[0].kernel.source


def test_buffers_are_put_in_the_parameters_order():
    x, y = np.zeros(128, "float32"), np.zeros(128, "int32")
    function = functools.partial(cases.shuffled, tj, **SM90)
    found, floats, ints = site(function, x, y), "tensor<128xf32>", "tensor<128xi32>"
    assert (found.operands, found.results) == ([floats, floats, ints], [floats, floats, ints])
    assert found.aliases == {0: 1, 2: 2}
    assert [each.dtype for each in jax.eval_shape(function, x, y)] == [y.dtype, x.dtype, x.dtype]


def test_a_ref_is_an_alias_even_where_it_comes_from_outside():
    def update(x, y):
        kernel = cases.accumulate_kernel
        tj.triton_call(x, y, False, kernel=kernel, out_type=(), grid=cases.over(x), **SM90)

    assert site(update, X, jax.new_ref(jnp.array(X))).aliases == {1: 0}


def test_transformations_lower():
    def function(x):
        return cases.add(tj, x, x, **SM90)

    mesh, spec = jax.sharding.Mesh(jax.devices("cpu"), "i"), jax.sharding.PartitionSpec("i")
    sharded = jax.shard_map(function, mesh=mesh, in_specs=spec, out_specs=spec)
    assert site(sharded, X).results == ["tensor<512xf32>"]
    assert site(lambda x: jax.lax.scan(lambda x, _: (function(x), ()), x, length=3), X)


def test_options_reach_the_compiler_and_the_launch(capsys):
    options = {"launch_pdl": True, "num_stages": 1, "waves_per_eu": 2}
    found = add(num_warps=2, backend_options=options, debug=True, cost_estimate={"flops": 7})
    kernel = found.call.candidates[0].kernel
    assert (kernel.num_warps, kernel.dependent) == (2, True)
    assert json.loads(found.attributes["cost_estimate_json"]) == {"flops": 7}
    assert re.search(r"(?s)tt\.func.*ttg\..*\.entry", capsys.readouterr().out)
    assert add(out_type=None, out_shape=X).results == ["tensor<1024xf32>"]


def test_configs_are_selected_and_pruned():
    def grids(prune=None, **meta):
        configs = [triton.Config({"BLOCK": size}) for size in (128, 256, 512)]
        kernel = tritune.autotune(configs, [], prune_configs_by=prune)(cases.add_kernel)
        return [each.grid[0] for each in add(kernel=kernel, **meta).call.candidates]

    assert grids() == [8, 4, 2]
    assert grids(BLOCK=256) == [4]
    assert grids({"early_config_prune": lambda configs, args: configs[args["x"].ndim :]}) == [4, 2]
    assert grids({"perf_model": lambda BLOCK, n, **_: n / BLOCK, "top_k": 1}) == [2]
    with pytest.raises(tritune.InvalidError, match="no config left"):
        grids(BLOCK=64)


def test_a_config_that_does_not_compile_costs_only_itself(caplog):
    found = add(kernel=cases.blocks(100, 128)(cases.add_kernel))
    assert [each.grid for each in found.call.candidates] == [(8, 1, 1)]
    assert re.search(r'(?s)skipping "BLOCK=100.*power of 2', caplog.text)
    with pytest.raises(tritune.Error, match=r"(?s)none of the 2 configs.*BLOCK=100.*BLOCK=200"):
        add(kernel=cases.blocks(100, 200)(cases.add_kernel))
    with pytest.raises(tritune.Error, match="power of 2"):
        add(BLOCK=100)


@pytest.mark.parametrize("cache", [True, False])
def test_only_new_code_is_compiled(compiles, cache):
    tj.configure(cache=cache)
    kernel = cases.blocks(128, 256)(cases.add_kernel)
    jax.eval_shape(lambda x: tj.triton_call(x, 5, x, kernel=kernel, out_type=x, grid=1), X)
    assert not compiles
    assert add(kernel=kernel).call.to_bytes() == add(kernel=kernel).call.to_bytes()
    assert len(compiles) == 2
    assert add(X, 992, X, kernel=kernel).call.candidates[0].args[1] == 992
    assert len(compiles) == 2


def test_a_hopeless_compile_is_cut_for_every_shape_unless_the_effort_is_exhaustive(
    monkeypatch, caplog, compiles
):
    def grids(n=1000):
        return [each.grid[0] for each in add(X, n, X, kernel=kernel).call.candidates]

    def compile_slowly(source, claim):
        while 512 in source.constants.values() and os.getenv("ENDLESS"):
            time.sleep(0.01)
        return compile_here(source, claim)

    compile_here = _triton.compile_here
    kernel = cases.blocks(128, 256, 512)(cases.add_kernel)
    monkeypatch.setattr(Child, "seconds", lambda _: 1000)
    monkeypatch.setattr(_triton, "compile_here", compile_slowly)
    monkeypatch.setenv("ENDLESS", "1")
    assert grids() == grids() == grids(999) == [8, 4]
    assert len(compiles) == 3
    assert re.search(r'skipping "BLOCK=512.*effort=exhaustive waits for it', caplog.text)
    monkeypatch.delenv("ENDLESS")
    tj.configure(effort="exhaustive")
    assert grids() == [8, 4, 2]
    tj.configure()
    assert grids() == grids(997) == [8, 4, 2]


def test_calls_that_differ_only_in_a_type_are_told_apart():
    @triton.jit
    def fill(value, out, SCALE: tl.constexpr):
        tl.store(out, value * SCALE)

    def function():
        options = {"kernel": fill, "out_type": X, "grid": 1, **SM90}
        return [tj.triton_call(v, SCALE=s, **options) for v, s in ((2, 3), (2.0, 3), (2, 3.0))]

    assert len({found.call.candidates[0].kernel.image for found in sites(function)}) == 3


@pytest.mark.parametrize(
    ("args", "options", "message"),
    [
        ((X, 4), {}, r"1 outputs .* 2 parameters without an argument: \['y', 'out'\]"),
        ((X, "four", X), {}, "argument 'n': a kernel cannot take a str"),
        ((X, 2**64, X), {}, "does not fit in 64 bits"),
        ((X.astype("complex64"), 4, X), {}, "no type for complex64"),
        ((), {"BLOK": 4, "grid": 1}, "no parameter 'BLOK'"),
        ((), {"BLOCK": jnp.int32(4), "grid": 1}, "cannot be a JAX array"),
        ((), {"grid": (1, 1, 1, 1)}, "at most three axes"),
        ((), {"grid": (1.5,)}, "fixed integers"),
        ((), {"grid": -1}, "grid"),
        ((), {"out_shape": X}, "either out_type or out_shape"),
        ((), {"zeroed_outputs": [1]}, "zeroed_outputs has 1"),
        ((), {"input_output_aliases": {1: 0}}, "that input is no array"),
        ((), {"num_warps": 2, "backend_options": {"num_warps": 2}}, "both .* num_warps"),
        ((), {"kernel": len}, "triton.jit function"),
        ((tj.TensorDescriptor(X, (64, 32), (32, 1), (8, 8)), 4, X), {}, "spans 2048 elements"),
    ],
)
def test_bad_arguments_are_named(args, options, message):
    with pytest.raises((TypeError, tritune.Error), match=message):
        add(*args, **options)


def test_scalars_keep_their_width_without_x64():
    values = (np.True_ & False, np.int8(-7), 2**31, -(2**40), 2**63, np.float32(0.5), 1e-300, 1)
    (launch,) = add(*values, kernel=cases.scalars_kernel, grid=1).call.candidates
    types = ["bool", "i32", "u32", "i64", "u64", "f32", "f64", "pointer"]
    assert [param.type for param in launch.kernel.params] == types
    assert launch.args == (*values[:-1], None)


@triton.jit(do_not_specialize=["any_value"], do_not_specialize_on_alignment=["any_alignment"])
def integers(plain, any_value, any_alignment, wide: tl.int64, pair, out):
    tl.store(out + plain + any_value + any_alignment + wide + pair[0] + pair[1], 0)


@pytest.mark.parametrize("n", [0, 1, 8, 48, -32, 2**40])
def test_integers_are_specialized_as_tritons_launcher_does(n):
    class Tensor:
        dtype, data_ptr = "float32", staticmethod(lambda: 0)

    values = (n, n, n, n, (n, 1))
    ours = _arguments.Arguments(
        integers, dict(zip(integers.arg_names, values, strict=False)), [X], {}
    )
    code, target = _triton.Code(integers), _triton.Target(90)
    theirs = _triton.specialize(code, target, (*values, Tensor()), {}).source
    assert (ours.signature.types, ours.signature.constants) == (theirs.signature, theirs.constants)
    assert [(s.name, s.type, s.aligned) for s in ours.signature.slots] == [
        (s.name, s.type, s.aligned) for s in theirs.slots
    ]


def test_sizes_that_are_multiples_of_16_give_wide_loads():
    def has_wide_loads(n):
        found = add(X, n, X, BLOCK=512, compute_capability=80)
        return "ld.global.v4" in found.call.candidates[0].kernel.source

    assert has_wide_loads(1008) and not has_wide_loads(1001)


def test_bad_refs_are_named():
    ref = jax.new_ref(jnp.array(X))
    with pytest.raises(tritune.InvalidError, match="same Ref twice"):
        add(ref, 4, ref)
    with pytest.raises(tritune.InvalidError, match="cannot be combined with Ref"):
        add(ref, 4, X, input_output_aliases={2: 0})
    with pytest.raises(NotImplementedError, match="whole Ref"):
        jax.jit(lambda ref: add(ref.at[:8], 4, X))(ref)


def test_a_missing_gpu_is_named():
    if jax.default_backend() == "gpu":
        pytest.skip("there is a GPU")
    with pytest.raises(tritune.Error, match="give compute_capability"):
        add(compute_capability=None)
    with pytest.raises(tritune.Error, match="runs on the cuda or rocm platform"):
        cases.add(tj, X, X)


def test_a_later_jax_gets_a_warning_and_an_earlier_one_a_refusal(monkeypatch, caplog):
    def lower_as(*version):
        _private._check_version.cache_clear()
        monkeypatch.setattr(jax, "__version_info__", version)
        return add(has_side_effect=True)

    assert lower_as(0, 12, 9).call.candidates and "will try JAX" not in caplog.text
    assert lower_as(0, 99, 0).call.candidates and caplog.text.count("will try JAX") == 1
    with pytest.raises(tritune.Error, match=r"needs JAX 0\.10 or later"):
        lower_as(0, 9, 2)
