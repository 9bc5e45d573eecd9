"""The installed package."""

import importlib.metadata
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

import tritune

PACKAGE = Path(tritune.__file__).parent


def test_it_is_an_abi3_wheel_with_the_library_the_worker_the_command_and_types():
    names = {path.name for path in PACKAGE.iterdir()}
    wanted = {"_native.abi3.so", "libtritune.so.0", "tritune-worker", "tritune", "py.typed"}
    assert wanted | {"_native.pyi"} <= names
    assert "Tag: cp311-abi3-" in importlib.metadata.distribution("tritune").read_text("WHEEL")
    assert importlib.metadata.version("tritune") == tritune.__version__


def test_importing_it_imports_no_framework(python):
    loaded = python("import sys, tritune; print(*sys.modules)").split()
    assert "tritune" in loaded
    assert not {"torch", "jax", "triton", "numpy"} & set(loaded)


def test_decorating_imports_no_framework_but_triton(python):
    script = """
        import sys, triton, tritune

        @tritune.autotune([triton.Config({})], key=[])
        @tritune.jit
        def kernel(x):
            pass

        print("torch" in sys.modules, "jax" in sys.modules)
    """
    assert python(script) == "False False\n"


def test_the_command_runs():
    (entry,) = importlib.metadata.entry_points(group="console_scripts", name="tritune")
    assert entry.module == "tritune.__main__"
    done = subprocess.run([sys.executable, "-m", "tritune", "--version"], capture_output=True)
    assert (done.returncode, tritune.__version__.encode() in done.stdout) == (0, True)


def test_settings_come_from_the_librarys_table_and_the_environment(monkeypatch):
    monkeypatch.setenv("TRITUNE_L2", "warm")
    l2 = tritune.settings()["l2"]
    assert (l2.kind, l2.default, l2.value) == ("cold|warm", "cold", "warm")


@pytest.mark.parametrize(
    ("setting", "cause"), [({"time_buget": 1}, "time_buget"), ({"l2": "tepid"}, "tepid")]
)
def test_a_bad_setting_is_refused_where_it_is_written(setting, cause):
    with pytest.raises(ValueError, match=cause):
        tritune.autotune([], key=[], **setting)


def test_errors_survive_pickling():
    error = pickle.loads(pickle.dumps(tritune.Error("lost", tritune.Status.DRIVER)))
    assert (str(error), error.status) == ("lost", tritune.Status.DRIVER)


def test_the_host_is_a_device():
    (host,) = tritune.devices("host")
    assert host.driver == "host" and host.cores >= 1
    with pytest.raises(tritune.Error, match="abacus"):
        tritune.devices("abacus")
