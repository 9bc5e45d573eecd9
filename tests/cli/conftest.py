import os
import shutil

import pytest


@pytest.fixture(scope="session")
def shared_store(tmp_path_factory):
    return tmp_path_factory.mktemp("store")


@pytest.fixture(autouse=True)
def sandbox(tmp_path, monkeypatch):
    """Each test works in an empty folder, with a store of its own and no settings of the user's."""
    for name in list(os.environ):
        if name.startswith("TRITUNE_") or name == "NO_COLOR":
            monkeypatch.delenv(name)
    monkeypatch.setenv("TRITUNE_CACHE_DIR", str(tmp_path / "store"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    monkeypatch.setenv("TERM", "xterm")
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")


@pytest.fixture
def compile_once(sandbox, shared_store, monkeypatch):
    """For tests of single candidates, which leave images in the store but no verdicts."""
    monkeypatch.setenv("TRITUNE_CACHE_DIR", str(shared_store))


@pytest.fixture
def ptxas():
    if not shutil.which("ptxas"):
        pytest.skip("ptxas is not on the PATH")
