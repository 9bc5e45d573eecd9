"""From a running program's captures to a tuned deployment, and the cache commands."""

import os
import shutil
import time
from pathlib import Path

import pytest

from .support import (
    BAD,
    BUFFERS,
    GOOD,
    HOSTILE,
    as_json,
    host_call,
    json_lines,
    on_terminal,
    refusal,
    text,
    tritune,
    winner,
)

PROBLEMS = [("norm", 64), ("norm", 128), ("gemm_a", 64), ("gemm_b", 64)]


def program(*flags):
    """Stands for any program that uses the library, and returns its reports."""
    return [
        as_json("run", host_call(GOOD, name=name), "--in", f"f32:{size}", "--out", "f32:64", *flags)
        for name, size in PROBLEMS
    ]


@pytest.fixture
def captures(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TRITUNE_CAPTURE", "captures")
        program("--first-config", "--cache-dir", "../scratch")
    return "captures"


def assert_starts_warm(store):
    for report in program("--cache-dir", store, "--require-stored"):
        assert (report["choice"], winner(report)) == ("stored", "fast")
        assert report["compiled"] == report["timed_launches"] == 0


def stored(store):
    listed = as_json("cache", "list", "--cache-dir", store)["problems"]
    return {record["id"]: record["candidates"] for record in listed}


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_a_read_only_copy_of_tuned_captures_starts_warm(captures):
    missed = refusal("run", "norm.call", *BUFFERS, "--require-stored")
    assert "stored" in missed
    shown = text("tune", captures, "--cache-dir", "tuned")
    assert "[4/4]" in shown and "4 problems: 4 tuned, 0 already stored, 0 failed" in shown
    assert "0 tuned, 4 already stored" in text("tune", captures, "--cache-dir", "tuned")

    shutil.copytree("tuned", "image/store")
    shutil.rmtree("tuned")
    paths = [Path("image/store"), *Path("image/store").rglob("*")]
    for path in paths:
        path.chmod(0o555 if path.is_dir() else 0o444)
    before = contents("image")
    assert_starts_warm("image/store")
    assert contents("image") == before


def test_a_shard_with_no_work_leaves_a_store_that_merges(captures):
    assert not json_lines("tune", captures, "--shard", "9/10", "--cache-dir", "empty")
    assert as_json("cache", "merge", "empty", "--cache-dir", "all")["records"] == 0


def test_shards_cover_every_problem_once_and_merge_in_any_order(captures):
    shards = [
        json_lines("tune", captures, "--shard", f"{i}/3", "--cache-dir", f"s{i}") for i in range(3)
    ]
    problems = [report["problem"] for shard in shards for report in shard]
    assert len(problems) == len(set(problems)) == 4 and all(shards)
    tritune(
        "tune", captures, "--filter", "norm", "--cache-dir", "s3"
    )  # in conflict with the others

    assert as_json("cache", "merge", "s0", "s1", "s2", "--cache-dir", "one")["records"] == 4
    tritune("cache", "merge", "s3", "--cache-dir", "one")
    tritune("cache", "merge", "s3", "s2", "s1", "s0", "--cache-dir", "two")
    assert stored("one") == stored("two")
    assert_starts_warm("one")
    assert "0 problems" in text("tune", captures, "--shard", "8/9")


def test_a_filter_and_overall_progress(captures):
    shown = on_terminal("tune", captures, "--filter", "gemm*")
    assert "of 2 problems done" in shown and "2 problems: 2 tuned" in shown
    assert [each["name"] for each in as_json("cache", "list")["problems"]] == ["gemm_a", "gemm_b"]
    assert "conv*" in refusal("tune", captures, "--filter", "conv*")


def test_one_failing_problem_does_not_stop_the_rest(captures):
    call = host_call({"a": BAD["typo"], "b": BAD["typo"] + " "}, name="broken")
    tritune("run", call, *BUFFERS, "--capture", captures, "--no-cache", status=1)
    result = tritune("tune", captures, status=1)
    assert b"4 tuned, 0 already stored, 1 failed" in result.stdout and "nonsense" in result.err


def test_a_directory_with_no_captures():
    Path("empty").mkdir()
    assert "empty" in refusal("tune", "empty")


def test_list_and_show():
    assert as_json("cache", "list") == {"records": 0, "images": 0, "bytes": 0, "problems": []}
    for name in "add", HOSTILE:
        tritune("run", host_call(GOOD | {"half": BAD["half"]}, name=name), *BUFFERS)
    listed = as_json("cache", "list")
    assert (listed["records"], listed["images"]) == (2, 3)
    (record,) = as_json("cache", "list", "--filter", "ad?")["problems"]
    table = text("cache", "list")
    assert record["id"][:12] in table and "f32[64]" in table and "\x1b" not in table
    assert as_json("cache", "show", record["id"][:12]) == as_json("cache", "show", "add") == record
    shown = text("cache", "show", "add")
    assert "wrong result" in shown and record["key"]["compiler"] in shown
    assert "'nothing'" in refusal("cache", "show", "nothing")


@pytest.mark.parametrize(
    "words", [["clear"], ["prune", "--cache-limit", "1"], ["prune", "--older-than", "1.5d"]]
)
def test_only_the_stores_own_files_are_removed(words):
    store = Path(os.environ["TRITUNE_CACHE_DIR"])
    tritune("run", host_call(GOOD), *BUFFERS)
    mine = {folder / "notes.txt" for folder in [store, *store.rglob("*")] if folder.is_dir()}
    for path in mine:
        path.write_text("mine")
    for path in contents(store):
        os.utime(path, (time.time() - 2 * 86400,) * 2)
    assert "Removed 0 records and 0 images" in text("cache", "prune", "--older-than", "3d")
    removed = as_json("cache", *words)
    assert (removed["records"], removed["images"]) == (1, 2) and removed["bytes"] > 0
    assert as_json("cache", "list")["records"] == 0 and mine <= contents(store).keys()


def test_merge_goes_on_after_a_missing_store():
    tritune("run", host_call(GOOD), *BUFFERS, "--cache-dir", "other")
    result = tritune("cache", "merge", "missing", "other", status=1)
    assert "missing" in result.err and b"Added 1 record and 2 images" in result.stdout
