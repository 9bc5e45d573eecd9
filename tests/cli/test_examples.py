import json
from pathlib import Path

import numpy as np

from .support import BUILD, ROOT, execute, host_call


def run_demo():
    """Runs the demo on links to the build, so that its files land here, and checks its verdicts."""
    Path("my build").mkdir(exist_ok=True)
    for name in "tritune", "demo-host-call", "demo-search":
        Path("my build", name).unlink(missing_ok=True)
        Path("my build", name).symlink_to(BUILD / name)
    shown = execute(ROOT / "examples/demo/run", "my build").stdout.decode()
    report, searched = map(json.loads, Path("my build/demo.jsonl").read_text().splitlines())
    assert report["choice"] == "tuned" and report["compiled"] == len(report["candidates"])
    rejected = {
        each["description"].partition("(bug: ")[2]: each["verdict"]
        for each in report["candidates"]
        if each["verdict"] != "passed"
    }
    assert rejected == {"stops early)": "wrong result", "wild stride)": "execution failed"}
    assert "winner" in shown and "wild stride" in Path("my build/demo.html").read_text()
    assert searched["choice"] == "tuned" and "Its product is right." in shown
    assert {each["verdict"] for each in searched["candidates"]} <= {"passed", "spills"}
    assert len(searched["search"]["trail"]) == 64
    assert "A search tried 64 of" in Path("my build/demo.html").read_text()
    return shown


def test_the_demo_falls_to_the_host_says_why_and_tunes_afresh(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    Path("my build").mkdir()
    Path("my build/demo.jsonl").write_text("an earlier run's log\n")
    shown = run_demo()
    assert "host driver" in shown and "unavailable" in shown
    assert not Path("../store").exists()


def test_tune_in_c():
    lines = execute(BUILD / "tune_in_c").stdout.decode().splitlines()
    assert sorted(each.split()[-1] for each in lines[:-1]) == ["passed"] * 3 + ["winner"]
    assert lines[-1] == "y[100] = 300"


def test_launch_exported():
    source = """void k(const tritune_program *p, float *x, float *y, float *out, int32_t n) {
        for (int i = p->id[0] * 32; i < n && i < (p->id[0] + 1) * 32; i++)
            out[i] = x[i] + y[i];
    }"""
    path = host_call({"": source}, "pointer,pointer,pointer,i32", kind="kernel")
    x, y = np.random.default_rng(0).random((2, 1000), np.float32)
    x.tofile("x")
    y.tofile("y")
    execute(BUILD / "launch_exported", path, "32", "x", "y", "out")
    np.testing.assert_array_equal(np.fromfile("out", np.float32), x + y)
    y[1:].tofile("y")
    assert "size" in execute(BUILD / "launch_exported", path, "32", "x", "y", "z", status=1).err
