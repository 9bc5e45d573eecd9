"""The benchmark's `evidence` section: its kernels, its harness and its arithmetic."""

import json
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import pytest

from tritune.bench.evidence.scores import evidence_targets
from tritune.bench.evidence.tables import evidence_remarks, evidence_tables

HERE = Path(__file__).parent
# Triton 3.6's interpreter cannot loop to a run-time bound under NumPy 2.4, and loses the carry when
# it rounds up to fp8.
INTERPRETER = """
        import torch, triton.language as tl
        from triton.runtime import interpreter

        patch, convert = interpreter._patch_lang_tensor, interpreter._convert_float

        def patch_with_index(tensor, scope):
            patch(tensor, scope)
            scope.set_attr(tensor, "__index__", lambda self: self.handle.data.item())

        def convert_with_carry(values, source, target, rounding):
            if target != tl.float8e4nv:
                return convert(values, source, target, rounding)
            return torch.tensor(values).to(torch.float8_e4m3fn).view(torch.uint8).numpy()

        interpreter._patch_lang_tensor = patch_with_index
        interpreter._convert_float = convert_with_carry
"""
CACHE_WRITE = r"""
#include <string.h>
#include "standin/standin.h"
#define ARG(type, i) (*(type **)launch->params[i])
static void run(const standin_launch *launch) {
  if (strcmp(launch->function.name, "cache_write_kernel")) return;
  for (unsigned i = 0; i < launch->grid[0]; i++)
    memcpy(ARG(char, 2) + ARG(int64_t, 1)[i] * 2048, ARG(char, 0) + i * 2048, 2048);
}
void install(standin_state *state) { state->on_launch = run; }
"""
# No other kernel has an effect on the stand-in, so the check is told which configs are right. The
# library has a subclass of Autotuner, more configs than are taken, and a view.
SITE = """
import sys
if sys.orig_argv[2:3] == ["tritune.bench.children"]:
    import standin_gpu, torch, triton
    from tritune.bench.evidence import kernels, libraries, recording, subjects

    vars(torch.cuda).update(_sleep=lambda cycles: None, empty_cache=lambda: None)
    subjects.CheckedSubject.is_right = lambda _, config: config.kwargs.get("BUG") is None
    kernels.paged.CACHE_WRITE.configs[2:] = kernels.common.TILES.configs[2:] = []

    class Subclass(triton.runtime.Autotuner):
        def run(self, *args, **kwargs):
            return super().run(*args, **kwargs)

    def library(data):
        function = kernels.reductions.block_squares_kernel
        configs = [triton.Config({"BLOCK": 64}, num_warps=warps) for warps in (4, 2, 1)]
        tuner = Subclass(function, function.arg_names, configs, ["n"], ["partial"], None)
        tuner[(1,)](data.normal(128)[64:], data.zeros(1), n=64)
        assert tuner.best_config is configs[0]

    def broken(data):
        raise RuntimeError("this library is broken")

    recording.MOST_CONFIGS = 2
    libraries.CALLS.update(broken=broken, library=library)
"""


def test_the_kernels_pass_their_checks_and_their_planted_bugs_do_not(
    python: Callable[..., str],
) -> None:
    script = """
        from tritune.bench.evidence import bugs
        from tritune.bench.evidence.case import Inputs
        from tritune.bench.evidence.kernels import CASES
        from tritune.bench.evidence.subjects import subject_of

        for name, case in CASES.items():
            subject = subject_of(case, Inputs("cpu", small=True))
            configs, spare = case.space
            assert subject.is_right(configs[2]), name
            tiles = [{config.kwargs[key] for config in configs} for key in spare.kwargs]
            assert not any(map(set.__contains__, tiles, spare.kwargs.values())), name
            for bug, tile, config in case.plants:
                # The interpreter runs one program after another, which hides a race between them.
                if bug != bugs.RACE and (tile == "shared" or bug == bugs.ASSUMPTION):
                    assert not subject.is_right(config), (name, bug)
        planted = {plant.bug for case in CASES.values() for plant in case.plants}
        assert planted == {*bugs.KINDS, bugs.ASSUMPTION}
        assert len(CASES) >= 30 and len({case.kind for case in CASES.values()}) >= 10
    """
    python(INTERPRETER + script, env={"TRITON_INTERPRET": "1"})


def test_a_run_measures_all_that_it_can_and_records_the_rest(
    tmp_path: Path, build_dir: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    (tmp_path / "sitecustomize.py").write_text(SITE)
    flags = [f"-I{HERE.parents[1] / folder}" for folder in ("include", "src", "tests")]
    cc = ["cc", "-shared", "-fPIC", "-xc", "-", *flags, "-o", tmp_path / "effects.so"]
    subprocess.run(cc, input=CACHE_WRITE, text=True, check=True)
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{HERE}", prepend=":")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(build_dir / "standin"))
    monkeypatch.setenv("STANDIN_TWINS", str(tmp_path / "effects.so"))
    patterns = ["broken", "library", "transp*", "big_cache", "absent"]
    command = [sys.executable, "-m", "tritune.bench", "evidence", "--quick"]
    command += [f"--kernel={pattern}" for pattern in patterns]
    process = subprocess.run(command, cwd=tmp_path, text=True, capture_output=True)
    data = json.loads((tmp_path / "bench.json").read_text())

    broken, absent = (error["traceback"] for error in data["errors"])
    assert "this library is broken" in broken and "no kernel matches 'absent'" in absent
    assert process.returncode == 1
    kernels = data["evidence"]["kernels"]
    assert list(kernels) == ["library/block_squares_kernel", "transpose"]
    library = kernels["library/block_squares_kernel"]
    tuning = library["tunings"]["zeros"]
    first, last = tuning["configs"]
    assert "num_warps=4" in first and "num_warps=1" in last
    assert tuning["pick"] == 1, "the stand-in's launch takes 1 us for each warp"
    assert library["right"] == [0, 1] and all(library["timing"]["survey_us"])
    own, shared = data["evidence"]["plants"]["transpose"].values()
    for plant in (own, shared):
        assert "BUG=stray write" in plant["tunings"]["random"]["configs"][plant["position"]]
    verdicts = {target.what: (target.figure, target.verdict) for target in evidence_targets(data)}
    assert verdicts["Planted bugs rejected, on zeros"] == (0, "too few runs")
    assert all(what in process.stdout for what in verdicts)
    assert data["evidence"]["big cache"]["2 GiB free"]["cache bytes"] == 1 << 20


def tunings(random: str, zeros: str, pick: int | None) -> dict:
    """Each letter is one config's verdict."""
    names = {"p": "passed", "w": "wrong result", "o": "wrote out of bounds"}
    names |= {"e": "execution failed", "f": "does not fit the device"}
    return {
        inputs: {
            "configs": [f"config {i}" for i in range(len(letters))],
            "verdicts": [names[letter] for letter in letters],
            "messages": ["a reason"] * len(letters),
            "pick": pick,
        }
        for inputs, letters in (("random", random), ("zeros", zeros))
    }


@pytest.fixture
def results() -> dict:
    def kernel(found: dict, right: list[int], times: list, not_right: tuple = ()) -> dict:
        checked = {"right": right, "not right": not_right}
        return {"kind": "scan", **checked, "tunings": found, "timing": {"time_us": times}}

    def plant(bug: str, position: int, found: dict) -> dict:
        place = {"bug": bug, "tile": "own", "position": position}
        return {**place, "wrong": bool(found), "tunings": found}

    kernels = {
        "close": kernel(tunings("ppfw", "pefw", 1), [0, 1], [100, 101.9, None, None], (3,)),
        "slow": kernel(tunings("wp", "pp", 1), [0, 1], [100, 102.1]),
        "none": kernel(tunings("ww", "pp", None), [0, 1], [100, 100]),
    }
    plants = [
        plant("race", 0, tunings("wpp", "ppo", 0)),
        plant("race", 1, {}),
        plant("stray write", 2, tunings("ppo", "ppe", 0)),
        plant("broken assumption", 1, tunings("pwp", "ppp", 0)),
    ]
    cache = {"seconds": 0.5, "device bytes": 3 << 29}
    cache |= dict.fromkeys(("cache bytes", "free bytes", "host bytes"), 0)
    found = {"kernels": kernels, "plants": {"slow": dict(enumerate(plants))}}
    return {"errors": [], "evidence": found | {"big cache": {"much free": cache}, "finished": True}}


def test_both_kinds_of_error_are_counted(results: dict) -> None:
    assert [(target.figure, target.verdict) for target in evidence_targets(results)] == [
        (3, "missed"),  # kernels
        (1, "missed"),  # kinds
        (3, "missed"),  # false alarms on random inputs,
        (1, "missed"),  # on zeros,
        (1, "missed"),  # and beside a bug
        (2, "missed"),  # picks
        (100, "met"),
        (50, "missed"),
        (1, "missed"),  # causal attention
        (0.5, "met"),
        (1.5, "missed"),
        (None, "not measured"),
        (None, "not measured"),
    ]


def test_each_miss_and_all_that_is_left_out_is_named(results: dict) -> None:
    kernels, bugs, escapes, _ = evidence_tables(results)
    assert [row[-1] for row in kernels[1:]] == ["+1.9%", "+2.1%", "no right pick"]
    assert bugs[1:3] == [
        ["stray write", "1 of 1", "", "1 of 1", ""],
        ["race", "1 of 1", "", "0 of 1", ""],
    ]
    assert escapes[1:] == [
        ["broken assumption", "slow", "", "own"],
        ["race", "slow", "", "own (won)"],
    ]
    assert list(evidence_remarks(results))[:4] == [
        "Left out: close, config 2: does not fit the device",
        "Left out: close, config 3: it fails PyTorch's check",
        "Left out: slow, race, own tile: its result is right",
        "False alarm: close, on zeros, config 1: execution failed: a reason",
    ]
