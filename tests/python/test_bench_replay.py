"""The replay benchmark: its simulation, its spaces and its command."""

import json
import math
import re

import pytest

from tritune.bench.replay import command, strategies
from tritune.bench.replay.recordings import TRITON, Padded, Recording, read_recording
from tritune.bench.replay.scores import targets
from tritune.bench.replay.simulation import Run


def recording(rows):
    """Of one parameter, from times and compile times."""
    return Recording("test", [({"a": i}, *row) for i, row in enumerate(rows)])


class InOrder:
    def __init__(self, count, limit=math.inf):
        self.points, self.told = iter((i,) for i in range(count)), {}
        self.ask, self.compile_limit = lambda: next(self.points, None), lambda: limit

    def tell(self, point, *result):
        self.told[point[0]] = result


def test_a_free_slot_is_refilled_at_once_and_a_batch_waits():
    space = recording([(30, 1), *[(None, 9)] * 15, (20, 1), (10, 1)])
    refilled, batched = Run(space), Run(space)
    refilled.refill(InOrder(18))
    assert [refilled.score(seconds=s) for s in (1, 1.005, 2.01, 3.01)] == [10, 3, 2, 1]
    assert [refilled.score(count) for count in (16, 17, 18)] == [3, 2, 1]
    batched.batch((i,) for i in range(16))
    batched.batch([(0,), (16,), (16,), (17,)])
    assert len(batched.evaluations) == 18 and batched.seconds == pytest.approx(10.01)
    assert batched.score(seconds=10) == 3


def test_a_compile_past_the_limit_fails_and_counts():
    run, asker = Run(recording([(10, 5), (40, 2), (None, 1)])), InOrder(3, limit=2)
    run.refill(asker)
    assert asker.told == {0: (None, 2), 1: (40, 2), 2: (None, 1)}
    assert (run.score(1), run.score()) == (10, 4)


def test_a_budget_ends_a_run():
    run = Run(recording([(100 - i, 1) for i in range(50)]), budget=20)
    run.refill(InOrder(50))
    assert len(run.evaluations) == 20 and run.score() == 81 / 51


def test_padding_keeps_the_best_time_for_one_point_in_1024():
    base = read_recording(TRITON / "matmul-16x4096x4096.csv.gz")
    best = min(range(960), key=lambda i: base.find(base.point_numbered(i)).time_us or math.inf)
    padded = Padded(base)
    points = {padded.point_numbered(1024 * best + i) for i in range(1024)}
    ratios = sorted(padded.find(point).time_us / padded.best_us for point in points)
    assert (base.size, padded.size, len(points)) == (960, 983_040, 1024)
    assert [*ratios[:2], ratios[-1]] == pytest.approx([1, 1.01, 1.03**5])


@pytest.mark.parametrize("name", strategies.PACKAGES)
def test_a_strategy_stays_in_a_space_with_holes_and_repeats_itself(name):
    pytest.importorskip(package := strategies.PACKAGES[name], reason=f"{package} is not installed")
    results = [
        ({"a": a, "b": b}, None if a == 1 else 1 + abs(a - 7) + abs(b - 3), 0.5)
        for a in range(12)
        for b in range(8)
        if (a + b) % 3
    ]
    first, second = (strategies.replay(name, Recording("t", results), 1)[0] for _ in range(2))
    assert first.score() <= 2
    if name not in ("kernel_tuner:bayes_opt", "kernel_tuner:diff_evo"):  # their start has no seed
        assert list(first.evaluations) == list(second.evaluations)


def test_verdicts():
    scores = {"64 evaluations": 1.02, "128 evaluations": 1.006, "256 evaluations": 1, "5 s": 1}
    data = {"triton": {"tritune": {"seeds": 20, "scores": scores}}}
    data["million"] = {"tritune": {"seeds": 19, "scores": scores}}
    verdicts = ["met", "missed", "met", "not measured", "too few runs"]
    assert [target.verdict for target in targets(data)] == verdicts


def test_the_command_needs_no_other_package_and_tritune_beats_random(python, tmp_path):
    (further := tmp_path / "further").mkdir()
    (further / "one.csv").write_text("a,time_ms,compile_ms\n1,2,100\n2,,100\n4,1,100\n")
    results = [{"configuration": {"a": a}, "times": {"runtimes": [a]}} for a in (1, 2)]
    (further / "two.json").write_text(json.dumps({"results": results}))
    output = python(f"""
        import runpy, sys
        absent = ("torch", "triton", "jax", "numpy", "optuna", "kernel_tuner")
        sys.modules.update(dict.fromkeys(absent))
        sys.argv[1:] = "replay --seeds 1 --suite triton --suite further --output out.json".split()
        sys.argv += ["--spaces", {str(further)!r}]
        runpy.run_module("tritune.bench", run_name="__main__")
    """)
    data = json.loads((python.directory / "out.json").read_text())
    ours, random = (data["triton"][name]["scores"] for name in ("tritune", "random"))
    assert ours["5 s"] < 1.05 < random["5 s"] and list(data["triton"]) == ["tritune", "random"]
    spaces = data["further"]["tritune"]["spaces"]
    assert [(each["name"], each["evaluations"]) for each in spaces] == [("one", 3), ("two", 2)]
    assert re.search(rf"after 5 s +\| {ours['5 s']:.4g} +\| at most 1.02 +\| too few runs", output)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("notes.txt", "", "has no file"),
        ("a.csv", "a,b\n1,2\n", "a.csv is no table"),
        ("a.csv.gz", "a", "a.csv.gz is no table"),
        ("a.csv", "a,time_ms,compile_ms\n1,0,1\n2,1,1\n", "not a positive number"),
        ("a.csv", "a,time_ms,compile_ms\n1,,1\n2,,1\n", "a.csv: a replay needs"),
        ("a.csv", "a,time_ms,compile_ms\n1,1,1\n2,1,1\n1,2,1\n", "recorded twice"),
        ("a.json", "{}", "as T4: it has no results"),
    ],
)
def test_a_bad_space_is_refused(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(SystemExit, match=cause):
        command.main(["--spaces", str(tmp_path), "--suite", "further"])
