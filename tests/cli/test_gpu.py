"""jaxlib's own calls and the demo, through the command line on a real GPU."""

from pathlib import Path

import numpy as np
import pytest

from .support import CALLS, as_json, cubin_only, cuda_call, devices, refusal, verdicts
from .test_examples import run_demo

pytestmark = pytest.mark.gpu

IN_PLACE = {"in_place_first": 0, "in_place_second": 1}
NAMES = sorted(path.stem for path in CALLS.glob("*.call"))


@pytest.fixture(autouse=True)
def arch(sandbox):
    for device in devices()["devices"]:
        if device["driver"] == "cuda":
            return int(device["arch"].removeprefix("sm_").rstrip("af"))
    reasons = [each["reason"] for each in devices()["unavailable"] if each["driver"] == "cuda"]
    pytest.skip(f"there is no CUDA device: {reasons[0]}")


@pytest.fixture
def hopper(arch):
    if arch != 90:
        pytest.skip(f"the sample calls are for sm_90, and this GPU is sm_{arch}")


def buffers(name, *result_flags):
    """The flags for a sample call's buffers, with `result_flags` after the one that it writes."""
    words = []
    for index, path in enumerate(sorted(CALLS.glob(f"{name}.in*.npy"))):
        words += ["--inout", path, *result_flags] if IN_PLACE.get(name) == index else ["--in", path]
    if name not in IN_PLACE:
        out = np.load(CALLS / f"{name}.out.npy")
        shape = "x".join(map(str, out.shape))
        words += ["--out", f"{out.dtype.kind}{8 * out.itemsize}:{shape}", *result_flags]
    return words


def assert_runs_like_jaxlib(call, name, *flags):
    report = as_json("run", call, *buffers(name, "--save", "out.npy"), *flags)
    found, wanted = np.load("out.npy"), np.load(CALLS / f"{name}.out.npy")
    tolerance = 2e-2 if name == "matmul_autotuned" else 0
    assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)
    np.testing.assert_allclose(found, wanted, rtol=tolerance, atol=tolerance)
    return report


@pytest.mark.usefixtures("hopper")
@pytest.mark.parametrize("name", NAMES)
def test_run_matches_jaxlib(name):
    assert_runs_like_jaxlib(CALLS / f"{name}.call", name)


@pytest.mark.usefixtures("hopper")
@pytest.mark.parametrize("name", ["zeroed_histogram", "in_place_second", "matmul_autotuned"])
def test_the_winner_passes_against_jaxlibs_result_and_runs_alone(name):
    words = buffers(name, "--expect", CALLS / f"{name}.out.npy")
    report = as_json("tune", CALLS / f"{name}.call", *words, "-o", "best.call")
    found = [each["verdict"] for each in report["candidates"]]
    if name == "matmul_autotuned":
        assert found.pop() == "does not fit the device"
    assert set(found) == {"passed"}
    (best,) = as_json("inspect", "best.call")["candidates"]
    assert best["image_bytes"] > 0
    assert assert_runs_like_jaxlib("best.call", name, "--no-cache")["compiled"] == 0


@pytest.mark.usefixtures("hopper")
def test_a_wrong_expectation_is_a_failure():
    words = buffers("add", "--expect", CALLS / "add.in0.npy")
    report = as_json("run", CALLS / "add.call", *words, status=1)
    assert list(verdicts(report).values()) == ["wrong result"]


@pytest.mark.usefixtures("hopper")
def test_captures_are_tuned_and_then_found_in_the_store():
    call = CALLS / "matmul_autotuned.call"
    assert_runs_like_jaxlib(call, call.stem, "--first-config", "--no-cache", "--capture", "seen")
    assert as_json("tune", "seen")["choice"] == "tuned"
    report = assert_runs_like_jaxlib(call, call.stem, "--require-stored")
    assert report["compiled"] == report["timed_launches"] == 0


@pytest.mark.usefixtures("hopper", "ptxas")
def test_a_cubin_for_another_gpu_names_both():
    Path("a.call").write_bytes(cuda_call(code=cubin_only(80)))
    message = refusal("run", "a.call", "--out", "f32:1", "--save", "out.npy")
    assert "sm_80" in message and "sm_90" in message


def test_the_demo_catches_both_bugs(arch):
    if arch < 80:
        pytest.skip(f"the demo's PTX needs sm_80, and this GPU is sm_{arch}")
    assert "real Triton kernels" in run_demo()
