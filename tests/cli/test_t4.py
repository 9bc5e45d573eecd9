"""`tritune report --t4`, held to the format's schema."""

import json
from pathlib import Path

import pytest

from .support import BAD, BUFFERS, GOOD, HOSTILE, ROOT, as_json, host_call, refusal, text, tritune
from .test_report import line
from .test_searches import search_of


def exported(*arguments, log=""):
    jsonschema = pytest.importorskip("jsonschema", reason="jsonschema is not installed")
    document = json.loads(text("report", *arguments, "--t4", "-", input=log.encode()))
    jsonschema.validate(
        document, json.loads((ROOT / "tests/data/t4/results-schema.json").read_text())
    )
    return document


def column(document, name):
    return [result[name] for result in document["results"]]


def test_a_list_from_the_store():
    call = host_call({"N=64, fast=True": GOOD["fast"], "N=32": BAD["half"], "s": GOOD["slow"]})
    report = as_json("tune", call, *BUFFERS)
    document = exported()
    configs = [{"N": 64, "fast": True}, {"N": 32}, {"config": "s"}]
    assert column(document, "configuration") == configs
    assert column(document, "invalidity") == ["correct", "correctness", "correct"]
    assert column(document, "correctness") == [1, 0, 1]
    fast, wrong, _ = (each[0] for each in column(document, "measurements"))
    milliseconds = pytest.approx(report["candidates"][0]["time_us"] / 1e3)
    assert fast == {"name": "time", "value": milliseconds, "unit": "ms"}
    assert wrong["value"] == "wrong result" and document["metadata"]["kernel_name"] == "k"


def test_a_search_gives_its_whole_trail():
    search = search_of(((p, 1500) for p in range(10)), "AB", ["16", "0.5", "", "fp16"])
    for verdict, step in enumerate(search["trail"]):
        step[1] = verdict
    document = exported("-", log=line(search=search))
    kinds = "correct compile compile compile runtime timeout correctness correctness timeout"
    assert column(document, "invalidity") == kinds.split()
    configs = column(document, "configuration")
    assert configs[1:4] == [{"A": 16, "B": 0.5}, {"A": 16}, {"A": 16, "B": "fp16"}]
    assert configs[-1] == {"B": 0.5}
    times = {"compilation_time": 500, "compilation": 500, "runtimes": [1.5]}
    assert column(document, "times")[:2] == [times, times | {"runtimes": []}]


def test_descriptions_become_parameters():
    cases = {
        "BM: 64, num_warps: 4, maxnreg: None": {"BM": 64, "num_warps": 4, "maxnreg": "None"},
        "BM=4 BN=8 (bug: stops early)": {"BM": 4, "BN": "8 (bug: stops early)"},
        "shape=(1, 2), eps=1e-05, a=-3, b=": {"shape": "(1, 2)", "eps": 1e-5, "a": -3, "b": ""},
        "a=inf, b=1e999, c=007, d=0x10": {"a": "inf", "b": "1e999", "c": "007", "d": "0x10"},
        f"a={10**30}": {"a": str(10**30)},
        "a=1, a=2": {"config": "a=1, a=2"},
        HOSTILE: {"config": HOSTILE},
    }
    candidates = [{"description": each, "verdict": "passed", "time_us": 1} for each in cases]
    candidates.append({"description": "a=0", "verdict": "not reached"})
    document = exported("-", log=line(candidates=candidates))
    assert column(document, "configuration") == list(cases.values())


def test_one_of_several_problems_must_be_chosen():
    log = line(problem="abc1") + line(times=(3, 4, 5), problem="abd2")
    message = refusal("report", "-", "--t4", "t4.json", "-o", "page.html", input=log.encode())
    assert "there are 2" in message and "abc1  matmul" in message and "abd2  matmul" in message
    assert len(exported("-", "--id", "abd", log=log)["results"]) == 3
    assert "'x'" in refusal("report", "-", "--t4", "t4.json", "--id", "x", input=log.encode())
    tritune("report", "-", "--t4", "t4.json", "-o", "page.html", "--id", "abc", input=log.encode())
    assert "1 problem," in Path("page.html").read_text() and Path("t4.json").exists()


def test_a_choice_that_measured_nothing_is_refused():
    log = line(candidates=[{"verdict": "not reached"}], choice="default").encode()
    assert "timed or rejected" in refusal("report", "-", "--t4", "t4.json", input=log)
