import functools
import os
import re
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

HERE = Path(__file__).parent
# A background job ignores Ctrl-C, and its children would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@functools.cache
def has_gpu():
    import torch

    return torch.cuda.is_available()


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_gpu():
        pytest.skip("PyTorch finds no NVIDIA GPU")


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    """Each test has an empty store, and none of the user's settings."""
    for name in [name for name in os.environ if re.match("TRITUNE_(?!BUILD$)", name)]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("TRITUNE_CACHE_DIR", str(tmp_path / "store"))
    return tmp_path / "store"


@pytest.fixture(autouse=True, scope="session")
def triton_cache(tmp_path_factory):
    os.environ["TRITON_CACHE_DIR"] = str(tmp_path_factory.mktemp("triton"))


@pytest.fixture
def build_dir():
    """Where the C build put its programs and the stand-in libcuda."""
    path = os.environ.get("TRITUNE_BUILD")
    if not path:
        pytest.skip("TRITUNE_BUILD does not name the C build's folder")
    return Path(path).resolve()


@pytest.fixture
def twins(monkeypatch):
    """Lets the decorators run without a GPU; see twins.py."""
    if has_gpu():
        pytest.skip("it replaces PyTorch's CUDA functions for good, and the GPU tests need them")
    from twins import Twins

    return Twins(monkeypatch)


@pytest.fixture
def stock(twins, monkeypatch):
    """Lets Triton's own objects compile and tune too, and undoes any patch; see twins.py."""
    import tritune
    from twins import StockDriver

    yield StockDriver(monkeypatch)
    tritune.unpatch_triton()


class Python:
    """Runs scripts in new interpreters, which can import the modules beside this file."""

    def __init__(self, directory):
        self.directory = directory
        self.started = []

    def start(self, source, *args, env=(), **options):
        script = self.directory / f"script{len(self.started)}.py"
        script.write_text(textwrap.dedent(source))
        path = os.pathsep.join(filter(None, [str(HERE), os.environ.get("PYTHONPATH")]))
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        process = subprocess.Popen(
            [sys.executable, script, *map(str, args)],
            env={**os.environ, "PYTHONPATH": path, **dict(env)},
            cwd=self.directory,
            text=True,
            **options,
        )
        self.started.append(process)
        return process

    def finish(self, process):
        output, errors = process.communicate(timeout=240)
        assert process.returncode == 0, f"{output}\n{errors}"
        return output

    def __call__(self, source, *args, **options):
        return self.finish(self.start(source, *args, **options))


@pytest.fixture
def python(tmp_path):
    runner = Python(tmp_path)
    yield runner
    for process in runner.started:
        process.kill()
        process.communicate()
