import json
import os
import runpy
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
SHARED = [HERE.parent / "python"]
sys.path += map(str, SHARED)

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# Two CPU devices for shard_map, and a command buffer even for a function of one kernel.
os.environ["XLA_FLAGS"] = (
    "--xla_force_host_platform_device_count=2 --xla_gpu_graph_min_graph_size=1"
)

_fixtures = runpy.run_path(str(SHARED[0] / "conftest.py"))
python, store = _fixtures["python"], _fixtures["store"]


def pytest_runtest_setup(item):
    import jax

    if item.get_closest_marker("gpu") and jax.default_backend() != "gpu":
        pytest.skip("JAX finds no NVIDIA GPU")


@pytest.fixture(autouse=True)
def fresh(request, store, monkeypatch):
    """A test meets no compiled function and no settings. Unless marked, it runs on the CPU."""
    import jax

    import tritune.jax

    path = [HERE, *SHARED, *filter(None, [os.getenv("PYTHONPATH")])]
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, path)))
    platform = "cuda" if request.node.get_closest_marker("gpu") else "cpu"
    device = jax.devices(platform)[0]
    monkeypatch.setenv("JAX_PLATFORMS", platform)
    with jax.default_device(device):
        yield
    tritune.jax.uninstall()
    tritune.jax.configure()
    jax.clear_caches()


@pytest.fixture
def choices(store, tmp_path, monkeypatch):
    """Reads the lines of the log file."""
    path = tmp_path / "choices.jsonl"
    path.touch()
    monkeypatch.setenv("TRITUNE_LOG_FILE", str(path))
    return lambda: [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture
def jaxlib_triton():
    from jaxlib import gpu_triton

    if not hasattr(gpu_triton, "create_tma_descriptor_parameter"):
        pytest.skip("this needs the CUDA plugin of JAX 0.11")
    return gpu_triton


@pytest.fixture
def jax_triton(monkeypatch):
    """Without JAX's CUDA plugin it writes its calls with tritune.gpu_triton, as the plugin does."""
    from tritune import gpu_triton
    from tritune.bench.jax_peer import import_jax_triton

    try:
        module = import_jax_triton()
    except ModuleNotFoundError:
        pytest.skip("jax-triton 0.4, which needs JAX 0.11, is not installed")
    if not hasattr(module.triton_lib.triton_kernel_call_lib, "TritonKernel"):
        monkeypatch.setattr(module.triton_lib, "triton_kernel_call_lib", gpu_triton)
    return module


@pytest.fixture
def on_the_cpu(monkeypatch):
    """Lets triton_call run without a GPU; see translated.py."""
    import translated

    translated.install(monkeypatch.setattr)


@pytest.fixture
def compiles(monkeypatch):
    """Gains an item for each job that goes to Triton's compiler."""
    from tritune._compile_service.children import Child

    jobs, ask = [], Child.ask
    monkeypatch.setattr(Child, "ask", lambda *args: jobs.append(args[1]) or ask(*args))
    return jobs
