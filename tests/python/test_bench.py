"""The benchmark's orchestration, arithmetic and output. No test here times anything."""

import copy
import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tritune.bench import results
from tritune.bench.children import Child, Failure
from tritune.bench.judging import excess
from tritune.bench.libraries.scores import scores
from tritune.bench.sections import SECTIONS
from tritune.bench.serving.scores import serving_targets
from tritune.bench.tables import markdown
from tritune.bench.targets import targets

HERE = Path(__file__).parent
TWINS = r"""
#include <string.h>
#include "standin/standin.h"
#define ARG(type, i) (*(type **)launch->params[i])
static void run(const standin_launch *launch) {
  if (!strcmp(launch->function.name, "count"))
    for (int i = 0; i < 1024; i++) ARG(int, 2)[i] += ARG(int, 0)[i] + ARG(int, 1)[i];
  int programs = launch->grid[0], length = programs == 32 ? 4096 : (programs % 5 ? 1 : 10) << 18;
  if (!strcmp(launch->function.name, "add"))
    for (int i = 0; i < length; i++) ARG(float, 2)[i] = ARG(float, 0)[i] + ARG(float, 1)[i];
}
void install(standin_state *state) { state->on_launch = WORKS ? run : NULL; }
"""
# Only the children that use PyTorch take the stand-in for a GPU, and the others fail.
SITE = """
import sys
kind = sys.orig_argv[3] if sys.orig_argv[2:3] == ["tritune.bench.children"] else None
if kind and kind.startswith("jax"):
    sys.modules["jax"] = None
elif kind:
    import standin_gpu
if kind and kind.startswith("searching"):  # the stand-in computes no product
    from tritune.bench.searching.child import Searcher
    Searcher._check = lambda _: None
"""


def command(*args, **options):
    line = [sys.executable, "-m", "tritune.bench", *map(str, args)]
    return subprocess.run(line, text=True, capture_output=True, **options)


@pytest.fixture
def bench(tmp_path, build_dir, monkeypatch):
    """Runs the benchmark on the stand-in, and returns the process and its results."""
    (tmp_path / "sitecustomize.py").write_text(SITE)
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{HERE}", prepend=":")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(build_dir / "standin"))
    monkeypatch.setenv("STANDIN_TWINS", str(tmp_path / "effects.so"))

    def prepare(works=True):
        flags = [f"-I{HERE.parents[1] / folder}" for folder in ("include", "src", "tests")]
        flags += [f"-DWORKS={works:d}", "-o", tmp_path / "effects.so"]
        cc = ["cc", "-O2", "-shared", "-fPIC", "-xc", "-", *flags]
        subprocess.run(cc, input=TWINS, text=True, check=True)

    def run(*args, works=True):
        prepare(works)
        process = command(*args, "--quick", "--workload", "rmsnorm", cwd=tmp_path)
        assert (tmp_path / "bench.json").exists(), process.stderr
        return process, json.loads((tmp_path / "bench.json").read_text())

    run.prepare = prepare
    return run


def test_a_quick_run_measures_all_that_it_can_and_records_the_rest(bench, tmp_path):
    process, data = bench(
        *(
            name
            for name in SECTIONS
            if name not in ("evidence", "libraries", "search", "serving", "compile")
        )
    )
    failed = {error["where"].removesuffix(", setting up") for error in data["errors"]}
    assert all("jax" in where for where in failed), process.stderr
    assert len(failed) == 9 and process.returncode == 1
    assert all("ModuleNotFoundError" in error["traceback"] for error in data["errors"])
    for target in targets(data):
        needs_jax = target.section == "jax" or "jax-triton" in target.what
        assert (target.verdict == "not measured") == needs_jax, target
        assert target.what in process.stdout
    assert data["machine"]["card"] == "Stand-in GPU"
    choice = data["choice"]["rmsnorm"]
    assert len(choice["configs"]) == len(choice["long"]["warm"]["halves"]) == 2
    # The stand-in's launch takes 2 us, and 1 for each warp.
    assert choice["runs"]["cold L2, busy"][0]["time_us"] == pytest.approx([3, 4], rel=0.01)
    assert "in process" in process.stdout, "the stand-in has no worker, which is to be said"

    chart = (tmp_path / "bench.svg").read_text()
    assert "cuLaunchKernel" in ElementTree.fromstring(chart).itertext()
    (tmp_path / "bench.svg").unlink()
    assert command("--show", tmp_path / "bench.json").stdout == markdown(data) + "\n"
    assert (tmp_path / "bench.svg").read_text() == chart


def test_a_wrong_result_gives_no_figure(bench, monkeypatch):
    monkeypatch.setenv("STANDIN_CHECKS_WORKLOADS", "1")
    process, data = bench("choice", "c-launch", "python-launch", works=False)
    assert {error["where"]: "AssertionError" in error["traceback"] for error in data["errors"]} == {
        "cold, tritune, rmsnorm": True,
        "c-launch, 1 thread": True,
        "c-launch, 8 threads": True,
        "python-launch": True,
    }
    assert {target.verdict for target in targets(data)} == {"not measured"}
    assert process.returncode == 1


def test_searches_are_judged_against_an_exhaustive_tuning(bench):
    process, data = bench("search")
    assert process.returncode == 0, process.stderr
    decode = data["search"]["decode"]
    assert len(decode["runs"]["0"]["trail"]) == 2 and decode["runs"]["0"]["choice"] == "tuned"
    assert decode["judged"]["configs"] == decode["exhaustive"]["fastest"]
    assert decode["judged"]["configs"][0] == decode["exhaustive"]["pick"]
    assert len(decode["judged"]["configs"]) == 2
    assert [each["0"]["choice"] for each in decode["later"].values()] == ["stored"] * 2
    assert "1 of 1" in process.stdout


def test_a_server_is_measured_and_its_wrong_results_count(bench, python):
    source = """
        import json, standin_gpu
        from tritune.bench.serving.child import Server

        server = Server("background", small=True)
        found = {"background": server.serve(), "throughput": server.work_while_tuning()}
        found["picks"] = server.time_picks([[pick, 0] for pick in server.picks()])
        print(json.dumps(found))
    """
    bench.prepare()
    data = {"serving": json.loads(python(source))}
    found = {target.what.removeprefix("Serving: "): target for target in serving_targets(data)}
    assert found["wrong results"].figure == 8  # the stand-in computes no product
    unmeasured = [what for what, target in found.items() if target.figure is None]
    assert len(found) == 8 and [what[:5] for what in unmeasured] == ["model"] * 2


def test_libraries_are_run_in_parts_and_merged(bench, tmp_path):
    process, data = bench("libraries", "--run", "random*:single")
    assert "it needs the picks of random_matmul:tritune" in process.stderr and process.returncode
    _, first = bench("libraries", "--run", "random*:tritune")
    process, data = bench("libraries", "--run", "random*:s*,uncut", "--merge", "bench.json")
    assert not process.returncode, process.stderr
    runs = data["libraries"]["random_matmul"]
    assert runs["tritune"] == first["libraries"]["random_matmul"]["tritune"]
    assert all(list(run["tunings"]) == ["grouped_matmul 1"] for run in runs.values())
    score = scores(data)["random_matmul"]
    assert (score.missed, score.false_alarms, score.distance[0]) == (0, [], 0) and score.picks_us
    (tmp_path / "first.json").write_text(json.dumps(first))
    shown = command("--show", "first.json", "--merge", "bench.json", cwd=tmp_path)
    assert shown.stdout == markdown(first | {"libraries": data["libraries"]}) + "\n"


def test_the_time_limit_ends_the_run(bench):
    process, data = bench("c-launch", "--time-limit", 0.001)
    assert "time limit" in data["errors"][0]["traceback"] and "not measured" in process.stdout


def test_a_child_that_raises_goes_on_and_one_that_hangs_shows_where(tmp_path, monkeypatch):
    alias = "import sys, threading; sys.modules['tritune.bench.threading'] = threading"
    (tmp_path / "sitecustomize.py").write_text(alias)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    child = Child("threading.Event", tmp_path / "log", {})
    child.ask("__init__", 60)
    with pytest.raises(Failure, match=r"(?s)Traceback.*TypeError"):
        child.ask("wait", 60, timeout="soon")
    assert child.ask("is_set", 60) is False
    with pytest.raises(Failure, match=r"(?s)wait ran for over"):
        child.ask("wait", 1)
    assert child.closed and "in wait" in (tmp_path / "log").read_text()

    (tmp_path / "sitecustomize.py").write_text("import os; os.write(2, b'last words'); os._exit(3)")
    with pytest.raises(Failure, match=r"last words\sthe process ended with 3"):
        Child("threading.Event", tmp_path / "log", {}).ask("__init__", 60)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["colds"], "there is no section 'colds'"),
        (["--time-limit", "0"], "not a positive number"),
        (["--time-limit", "soon"], "not a positive number"),
        (["--step-limit", "inf"], "up to 1e6"),
        (["--output", "bench.svg"], "names a .json file"),
        (["--output", "absent/bench.json"], "a folder that exists"),
        (["--run", "gla,mamba"], "there is no workload 'mamba'"),
        (["--run", "gla:triton"], "there is no contender 'triton'"),
        (["--show", "."], "Is a directory"),
        (["--show", "absent.json"], "absent.json"),
        (["--show", __file__], "holds no results"),
        ([], "there is no CUDA device"),
    ],
)
def test_bad_input_is_named(args, message, tmp_path, build_dir, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(build_dir / "standin"))
    monkeypatch.setenv("STANDIN_DEVICES", "0")
    process = command(*args, cwd=tmp_path)
    assert process.returncode and message in process.stderr and "Traceback" not in process.stderr


def test_a_pick_is_good_within_2_percent_or_a_tenth_of_a_microsecond():
    assert [excess([100, 102, 102.1, None], pick)[1] for pick in range(3)] == [True, True, False]
    assert [excess([2.09, 2, 2.11], pick)[1] for pick in range(3)] == [True, True, False]


def test_targets_are_met_or_missed_by_their_figures():
    def runs(good, count=20):
        return [{"pick": int(i >= good)} for i in range(count)]

    def seconds(*values):
        return {name: {"seconds": v} for name, v in zip(results.WORKLOADS, values, strict=False)}

    picks = dict(zip(results.CONDITIONS, (runs(19), runs(18), runs(19, 19)), strict=False))
    times = {"time_us": [10, 11]}
    choice = {"long": {"cold": times, "warm": times}, "runs": picks}
    data = {
        "sections": ["cold", "choice"],
        "workloads": list(results.WORKLOADS),
        "cold": {
            "tritune": seconds(1, 1, 1, 2, 2),
            "triton": seconds(4, 4, 4, 4, 5),
            "tritune.jax": seconds(1, 1, 1, 1, 1),
            "jax-triton": seconds(5, 5, 5, 5),
        },
        "choice": {name: copy.deepcopy(choice) for name in results.WORKLOADS},
    }
    data["choice"]["matmul"]["runs"]["warm L2, idle"] = runs(20)
    assert [(target.figure, target.verdict) for target in targets(data)] == [
        (3, "missed"),
        (4, "met"),
        (None, "not measured"),
        (5, "met"),
        (19, "met"),
        (18, "missed"),
        (19, "too few runs"),
        (None, "not measured"),
    ]


def test_the_workloads_kernels_pass_their_checks_and_a_skipped_tile_does_not(python):
    script = """
        import pytest, torch
        from tritune.bench import results, workloads as w

        assert tuple(w.WORKLOADS) == results.WORKLOADS
        configs = {name: each.configs for name, each in w.WORKLOADS.items()}
        for workload in (
            w.matmul_workload(16, 64, 256, configs["decode"][::12]),
            w.rms_norm_workload(8, 64, configs["rmsnorm"][::10]),
            w.attention_workload(2, 256, 64, configs["attention"][::2]),
            w.split_k_workload(128, 128, 1024, configs["splitk"]),
        ):
            inputs = workload.make_inputs()
            check = workload.make_check(inputs)
            for config in workload.configs:
                output = torch.zeros(workload.output, dtype=torch.float16)
                tensors = [*map(torch.from_numpy, inputs), output]
                workload.kernel[workload.grid](*tensors, **workload.constants, **config.kwargs)
                check(output.numpy())
            output[..., -4:, -16:] = 0
            with pytest.raises(AssertionError):
                check(output.numpy())
    """
    python(script, env={"TRITON_INTERPRET": "1"})
