"""--matmul, on the stand-ins for libcuda and cuBLASLt. No kernel runs there, so each is wrong."""

import numpy as np
import pytest

from .support import BUILD, CALLS, as_json, refusal, text, tritune

CALL = CALLS / "matmul_autotuned.call"
BUFFERS = ["--in", "a.npy", "--in", "b.npy", "--out", "f16:8x4", "--save", "c.npy"]
A, B = np.random.default_rng(0).integers(-3, 4, (2, 8, 16)).astype("f2")


@pytest.fixture(autouse=True)
def standins(sandbox, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(BUILD / "standin"))
    monkeypatch.setenv("TRITUNE_ISOLATE", "0")
    monkeypatch.setenv("TRITUNE_PTXAS", "none")
    np.save("a.npy", A)
    np.save("b.npy", B[:4])


def test_the_library_wins_is_stored_and_is_written_as_a_call():
    tuned = as_json("tune", CALL, *BUFFERS, "--matmul", "2=0@1.T", "-o", "best.call")
    assert tuned["candidates"][tuned["winner"]]["backend"] == "cuBLASLt"
    assert "no config agrees with backend cuBLASLt" in tuned["notes"][0]
    np.testing.assert_array_equal(np.load("c.npy"), A @ B[:4].T)
    stored = as_json("run", CALL, *BUFFERS, "--matmul", "2 = 0 @ 1.T", "--require-stored")
    assert (stored["choice"], stored["winner"]) == ("stored", tuned["winner"])

    assert "matmul       2 = 0 @ 1.T, algorithm 1." in text("inspect", "best.call")
    assert as_json("inspect", "best.call")["candidates"] == []
    assert "has no candidates" in refusal("inspect", "best.call", "--source", "best.ptx")
    np.save("a.npy", -A)
    assert as_json("run", "best.call", *BUFFERS)["choice"] == "only"
    np.testing.assert_array_equal(np.load("c.npy"), -A @ B[:4].T)


def test_a_missing_library_costs_a_warning(monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{BUILD}/standin/no-cublas:{BUILD}/standin")
    result = tritune("tune", CALL, *BUFFERS, "--matmul", "2 = 0 @ 1.T")
    assert "tuning without backend cuBLASLt" in result.err and b"passed" in result.stdout


def test_a_wrong_formula_is_refused():
    assert "cannot be read" in refusal("tune", CALL, *BUFFERS, "--matmul", "c = a b", status=2)
    message = refusal("tune", CALL, *BUFFERS, "--matmul", "2 = 0 @ 1")
    assert "not the product of a 8x16 and a 4x16 one" in message


def test_a_result_that_the_call_clears_is_not_added_to():
    call = [CALLS / "zeroed_histogram.call", "--in", "a.npy", "--inout", "f16:8x8:zeros"]
    message = refusal("tune", *call, "--matmul", "1 += 0 @ 0.T", status=2)
    assert "adds to buffer 1, which config 0 clears" in message
