"""How pallas_call fits into JAX, with the lowering that is the default for this JAX."""

import dataclasses
import functools
import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import hijax
from jax.experimental import pallas as pl
from jax.sharding import AbstractDevice, AbstractMesh, use_abstract_mesh

import manual
import public_api
import tritune
import tritune.jax as tj
from lowered import SM90, site, sites
from tritune.jax import pallas as plt

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
X = np.ones(128, "float32")
HAS_BACKEND = jax.__version_info__ < (0, 12)


def twice(x, out):
    out[...] = 2 * x[...]


def abstract_gpu(kind):
    return use_abstract_mesh(
        AbstractMesh((), (), abstract_device=AbstractDevice(kind, None, "gpu"))
    )


def test_an_abstract_device_is_the_target():
    with abstract_gpu("NVIDIA A100-SXM4-80GB"):
        assert plt.is_gpu_device() and plt.get_gpu_info().gpu_version is plt.GpuVersion.A100
        assert site(tj.pallas_call(twice, X), X).call.candidates[0].kernel.image_arch == "sm_80"
    with abstract_gpu("gfx942"):
        assert plt.get_gpu_info().arch_name == "gfx942"
    with abstract_gpu("NVIDIA Z1"), pytest.raises(tritune.InvalidError, match="NVIDIA Z1"):
        site(tj.pallas_call(twice, X), X)
    assert all(plt.get_gpu_info_from_version(each).compute_capability for each in plt.GpuVersion)


def test_install_takes_plain_calls_and_uninstall_gives_them_back():
    def is_taken(**options):
        with abstract_gpu("NVIDIA H100"):
            return bool(sites(pl.pallas_call(twice, X, **options), X))

    tj.install(pallas=True)
    assert is_taken() and not is_taken(interpret=True)
    tj.uninstall()
    if jax.__version_info__ >= (0, 11):  # an earlier one needs a GPU to lower for it
        assert is_taken(compiler_params=plt.CompilerParams()) != HAS_BACKEND


def test_configs_that_fail_in_tracing_or_have_unused_keys_are_reported(caplog):
    def kernel(x, out, *, group):
        out[...] = x[...].reshape(-1, group).sum(1).sum(keepdims=True)

    def trace(*configs):
        call = tj.pallas_call(kernel, X[:1], configs=configs, grid=lambda c: c.get("programs", 1))
        return str(jax.make_jaxpr(call)(X))

    assert "with 1 configs" in trace({"group": 256}, {"group": 32, "programs": 1, "num_wraps": 8})
    skipped, unused = caplog.messages
    assert re.match('kernel: skipping "group=256.*reshape', skipped)
    assert unused == "kernel: nothing uses the configs' 'num_wraps'"
    with pytest.raises(tritune.Error, match=r"(?s)none of the 2.*group=3.*group=5"):
        trace({"group": 3}, {"group": 5})


def test_the_numerics_are_those_of_jaxs_backend_unless_a_config_says_otherwise():
    def kernel(x, out):
        out[...] = jnp.ceil(x[...] * x[...] + x[...])

    configs = [{}, {"enable_fp_fusion": True, "enable_reflect_ftz": True}]
    found = site(tj.pallas_call(kernel, X, configs=configs, compute_capability=80), X)
    exact, fast = (each.kernel.source for each in found.call.candidates)
    assert "fma." not in exact and ".ftz" not in exact and "fma." in fast and ".ftz" in fast


def test_jvp_derives_every_config_and_keeps_what_is_uncompared():
    def kernel(scale, x, out, spare, *, factor):
        out[...] = spare[...] = factor * scale[...] * x[...] ** 2

    configs = [{"factor": 1}, {"factor": 2}]
    call = tj.pallas_call(kernel, (X, X), configs=configs, uncompared="spare", **SM90)
    found = site(lambda x: jax.jvp(functools.partial(call, X), (x,), (x,)), X)
    names = ["scale", "x", *["scale.tangent"] * HAS_BACKEND, "x.tangent", "out", "spare"]
    names += ["out.tangent", "spare.tangent"]
    assert [[p.name for p in c.kernel.params] for c in found.call.candidates] == [names] * 2
    assert found.attributes == {"uncompared": b"5,7" if HAS_BACKEND else b"4,6"}


def test_vmap_maps_over_the_shards_of_a_batch():
    space = tritune.ConfigSpace({"num_warps": [2]})
    with jax.set_mesh(jax.make_mesh((2,), ("data",), devices=jax.devices("cpu"))):
        batch = jax.device_put(np.ones((6, 128), "float32"), jax.P("data"))
        found = site(jax.vmap(tj.pallas_call(twice, X, configs=space, **SM90)), batch)
    assert found.operands == ["tensor<3x128xf32>"] and found.call.candidates[0].grid == (3, 1, 1)


@dataclasses.dataclass(frozen=True)
class Boxed:
    data: jax.Array


@dataclasses.dataclass(frozen=True)
class BoxedType(hijax.HiType):
    shape: tuple
    dtype = np.dtype("float32")

    def update(self, shape=None, **_):
        return BoxedType(shape or self.shape)

    def lo_ty(self):
        return [hijax.ShapedArray(self.shape, self.dtype)]

    def lower_val(self, value):
        return [value.data]

    def raise_val(self, data):
        return Boxed(data)

    def lower_block_spec(self, spec):
        return [spec]


def test_an_operand_may_be_made_of_arrays():
    def copy(x, out):
        out[...] = x[...]

    hijax.register_hitype(Boxed, lambda value: BoxedType(value.data.shape))
    found = site(tj.pallas_call(copy, BoxedType(X.shape), **SM90), Boxed(jnp.array(X)))
    params = found.call.candidates[0].kernel.params
    assert [(p.name, p.access) for p in params] == [("x[0]", "read"), ("out[0]", "write")]


@pytest.mark.skipif(HAS_BACKEND, reason="jnp.frexp is a high primitive from JAX 0.12 on")
def test_a_high_primitive_in_the_kernel_leaves_the_reference():
    def kernel(x, out):
        out[...] = jnp.frexp(x[...])[0]

    call = tj.pallas_call(kernel, X, reference=lambda x: np.frexp(x)[0], **SM90)
    assert "reference" in site(call, X).attributes


def test_equal_layers_share_a_tracing_and_unequal_ones_do_not():
    def kernels(shifts):
        def model(x):
            for shift in shifts:
                spec = pl.BlockSpec((64,), lambda i: ((i + shift[0]) % 2,))  # noqa: B023
                x = tj.pallas_call(twice, x, grid=2, in_specs=[spec], out_specs=spec)(x)
            return x

        def find(jaxpr):
            for each in jaxpr.eqns:
                yield from find(each.params["jaxpr"]) if "jaxpr" in each.params else [each]

        return len({each.params["variants"] for each in find(jax.make_jaxpr(model)(X))})

    assert kernels([[0]] * 4) == 1
    assert kernels([[0], [1], [0], [1]]) == 2
    assert kernels([memoryview(b"\0")] * 3) == 3  # a value that could change unseen


def test_two_machines_make_the_same_program(tmp_path):
    def program(machine):
        tj.configure(cache_dir=tmp_path / machine)
        scope = {}
        exec(compile("def kernel(x, out): out[0] = x[...].max()", machine, "exec"), scope)
        call = tj.pallas_call(scope["kernel"], X, compute_capability=80)
        return call.trace(X).lower(lowering_platforms=("cuda",)).as_text()

    assert program("one") == program("another")


@pytest.mark.parametrize("runs", [False, pytest.param(True, marks=pytest.mark.gpu)])
def test_the_manuals_example(runs):
    (code,) = manual.sections("pallas.md").values()
    scope = {}
    exec(code.replace("print(add(x, y))", ""), scope)
    add, x, y = (scope[name] for name in ("add", "x", "y"))
    if runs:
        assert (add(x, y) == x + y).all()
    else:
        with abstract_gpu("NVIDIA H100"):
            assert len(site(add, x, y).call.candidates) == 4


def test_the_module_has_what_jaxs_had():
    listed = [line.removeprefix("tritune.jax.pallas.") for line in public_api.listing(plt.__name__)]
    recorded = Path(__file__).with_name("pallas_api.txt").read_text().splitlines()
    assert listed == recorded


@pytest.mark.gpu
def test_denormals_are_kept_and_products_are_rounded():
    def kernel(x, out):
        out[0], out[1], out[2] = jax.lax.rsqrt(x[0]), jnp.ceil(x[0]), x[1] * x[2] - x[3]

    x = np.float32([1e-40, 1.1, 1.3, np.float32(1.1) * np.float32(1.3)])
    np.testing.assert_allclose(tj.pallas_call(kernel, x[:3])(x), [1e20, 1, 0], rtol=1e-4)
