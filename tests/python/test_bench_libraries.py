"""The arithmetic and the scheduling of the benchmark's section on libraries."""

import json
import math
import threading

import pytest
import torch

import tritune
from tritune.bench.children import Failure, together
from tritune.bench.libraries import runs, section
from tritune.bench.libraries.merging import merged_runs
from tritune.bench.libraries.scores import library_targets, scores
from tritune.bench.libraries.sketches import farthest, sketch
from tritune.bench.libraries.slots import run_in_slots
from tritune.bench.libraries.tables import library_remarks, library_tables
from tritune.bench.options import Options
from tritune.bench.results import Results

MACHINE = {"card": "GPU", "cores": 16, "processor": "CPU"}


def ours(seconds=10, pick="a", **rejected):
    tuning = {"configs": 3, "pick": pick, "rejected": rejected}
    facts = {"seconds": seconds, "results": {"output": [3, 4]}, "timed by Triton": 0}
    return facts | {"tunings": {"kernel 1": tuning}}


def test_patterns_select_runs_once_and_in_order():
    chosen = runs.select(["liger*:stock", "mamba2,liger_dyt:s*"])
    assert [":".join(run) for run in chosen] == [
        "mamba2:stock",
        "mamba2:single",
        "liger_dyt:stock",
        "liger_dyt:single",
        "liger_mlp:stock",
    ]


def test_a_sketch_shows_a_small_error_everywhere_and_a_large_one_anywhere():
    torch.manual_seed(0)
    right = torch.rand(1000, 333) + 1
    tile, spoiled = right.clone(), right.clone()
    tile[-16:, -16:], spoiled[5, 5] = 0, math.nan
    for other in (right * 1.01, right + torch.randn_like(right) / 50, tile, right.flip(0)):
        found, _ = farthest({"x": sketch(other)}, {"x": sketch(right)})
        assert found == pytest.approx(float((other - right).norm() / right.norm()), rel=0.35)
    assert farthest({"x": sketch(spoiled)}, {"x": sketch(right)}) == (math.inf, "x")
    assert farthest({"x": [0]}, {"x": [0], "y": [1]}) == (math.inf, "y")


def test_each_miss_is_counted_and_named():
    theirs = {"seconds": 5, "results": {"output": [3, 5]}, "tunings": {"kernel 1": 0, "other 1": 0}}
    model = ours(b="wrong result: x", c="wrong result: y") | {"wrong": {"kernel 1": ["c"]}}
    uncut = {"tunings": {"kernel 1": {"tritune_us": 103, "uncut_us": 100}}}
    data = {
        "libraries": {
            "gated_delta_rule": {"tritune": ours(), "stock": {"seconds": 70}},
            "mamba2": {"tritune": ours(), "stock": {"seconds": 50}},
            "model": {"tritune": model, "single": theirs, "uncut": uncut},
        }
    }
    assert scores(data)["model"].false_alarms == [("kernel 1", "b", "wrong result: x")]
    figures = [(t.figure and round(t.figure, 1), t.verdict) for t in library_targets(data)]
    assert figures[:4] == [(7, "met"), (5, "too few runs"), (2, "met"), (None, "not measured")]
    assert [figure for figure, _ in figures[4:]] == [1, 1, 17.1, 3]
    assert library_tables(data)[0][1] == ["gated_delta_rule", "over 70.0", "10.0", ""]
    fallback = "Compared with Triton on tritune's picks, for lack of a stock run"
    kinds = [remark.partition(":")[0] for remark in library_remarks(data)]
    assert kinds == ["False alarm", "Rightly rejected", fallback, "Results differ"]


def test_a_merge_drops_the_comparison_of_other_picks_and_names_another_machine(tmp_path):
    def saved(name, quick=False, cores=16, **found):
        content = {"machine": MACHINE | {"cores": cores}, "quick": quick}
        (tmp_path / name).write_text(json.dumps(content | {"libraries": {"gla": found}}))
        return tmp_path / name

    data = {"machine": MACHINE, "quick": False}
    old, new = (
        saved("old", tritune=ours(), uncut={"tunings": 1}),
        saved("new", tritune=ours(pick="b")),
    )
    assert list(merged_runs(data, [old, old])["gla"]) == ["tritune", "uncut"]
    found = merged_runs(data, [old, saved("far", cores=2, stock={"seconds": 1}), new])["gla"]
    far = {"seconds": 1, "machine": "GPU, 2 cores of CPU"}
    assert found == {"tritune": ours(pick="b"), "stock": far}
    with pytest.raises(tritune.InvalidError, match="only one of the two runs is quick"):
        merged_runs(data, [saved("quick", quick=True)])
    with pytest.raises(tritune.InvalidError, match="holds no results of the section"):
        merged_runs(data, [type(tmp_path)(__file__)])


def test_callers_share_the_slots(tmp_path):
    running, most, pair = set(), [], threading.Barrier(2, timeout=60)

    def job():
        running.add(threading.get_ident())
        pair.wait()
        most.append(len(running))
        pair.wait()
        running.remove(threading.get_ident())

    together([lambda: run_in_slots([job] * 6, tmp_path, 2)])
    assert most == [2] * 6
    inside, done = threading.Event(), []

    def hold():
        inside.set()
        pair.wait()

    def use_the_other():
        inside.wait()
        run_in_slots([lambda: done.append(threading.get_ident())] * 9, tmp_path, 2)
        pair.wait()

    together([lambda: run_in_slots([hold], tmp_path, 1), use_the_other])
    assert len(done) == 9 and len(set(done)) == 1
    release = threading.Event()
    run_in_slots([release.wait, lambda: done.append(0)], tmp_path, 1, seconds=0.01)
    release.set()
    with pytest.raises(ZeroDivisionError):
        run_in_slots([lambda: 1 / 0], tmp_path, 1)
    assert len(done) == 9


def test_a_stock_run_that_the_time_limit_ends_gives_a_least_time(tmp_path, monkeypatch):
    now = [0.0]

    class Endless:
        closed = False

        def __init__(self, *_):
            pass

        def ask(self, method, seconds, **_):
            now[0] += seconds if method == "first_step" else 20
            if method == "first_step":
                raise Failure("first_step ran for too long")

        def close(self):
            self.closed = True

    monkeypatch.setattr(section, "Child", Endless)
    monkeypatch.setattr("time.monotonic", lambda: now[0])
    results = Results(tmp_path / "bench.json")
    options = Options(["libraries"], [], seconds=100, runs=["gla:stock"])
    section.Libraries(options, results, tmp_path).run()
    assert results.data["libraries"]["gla"]["stock"]["seconds"] == 80
    assert not results.data["errors"]
