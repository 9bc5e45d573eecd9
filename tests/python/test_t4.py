"""tritune.read_t4, on files that are held to the format's schema."""

import gzip
import json
import subprocess
import sys
from pathlib import Path

import pytest

import tritune

SCHEMA = Path(__file__).parents[1] / "data/t4/results-schema.json"


def entry(config, value=2.0, unit="", name="time", **changes):
    """As Kernel Tuner writes one."""
    return {
        "configuration": config,
        "times": {"compilation": 500, "runtimes": [7, 9]},
        "invalidity": "correct",
        "correctness": 1,
        "measurements": [{"name": name, "value": value, "unit": unit}],
        "objectives": [name],
    } | changes


@pytest.fixture
def read(tmp_path):
    jsonschema = pytest.importorskip("jsonschema", reason="jsonschema is not installed")
    validator = jsonschema.Draft202012Validator(json.loads(SCHEMA.read_text()))

    def read(entries, unit="miliseconds", pack=bytes):
        document = {"results": entries, "schema_version": "1.0.0", "metadata": {"timeunit": unit}}
        validator.validate(document)
        (tmp_path / "t4").write_bytes(pack(json.dumps(document).encode()))
        return tritune.read_t4(tmp_path / "t4")

    return read


def points(space):
    return sorted(iter(tritune.Search(space, effort="exhaustive").ask, None), key=repr)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_the_space_has_the_recorded_configs_and_no_others(read, pack):
    configs = [{"a": a, "b": b} for a in (64, 8, 16) for b in ("x", True, 1) if (a, b) != (8, "x")]
    outside = entry({"a": 8, "b": "x"}, "InvalidConfig", invalidity="constraints")
    space, results = read([*map(entry, configs), outside], pack=pack)
    assert repr(space.parameters) == "{'a': [8, 16, 64], 'b': ['x', True, 1]}"
    assert results == [(config, 2000, 0.5) for config in configs]
    assert repr(points(space)) == repr(sorted(configs, key=repr))
    search = tritune.Search(space)
    for result in results:
        search.tell(*result)
    assert search.ask() is None


RATE_AND_TIME = [{"name": "GFLOP/s", "value": 900}, {"name": "time", "value": 3}]
TIMES = [
    ({"value": "1.5"}, 1500),
    ({"value": [1, 2]}, 1500),
    ({"unit": "us"}, 2),
    ({"unit": "Seconds"}, 2e6),
    ({"name": "latency", "unit": "ns"}, 2e-3),
    ({"name": "GFLOP/s", "measurements": RATE_AND_TIME}, 3000),
    ({"measurements": []}, 8000),
    ({"value": "RuntimeFailedConfig"}, None),
    ({"value": "nan"}, None),
    ({"value": 1e20}, None),
    ({"value": []}, None),
    ({"invalidity": "timeout"}, None),
    ({"correctness": 0}, None),
]


def test_the_forms_that_a_time_takes(read):
    _, results = read([entry({"a": i}, **changes) for i, (changes, _) in enumerate(TIMES)])
    assert [time for _, time, _ in results] == [time for _, time in TIMES]
    _, results = read([entry({"a": 1}, times={"compilation_time": 3})], unit="seconds")
    assert results == [({"a": 1}, 2e6, 3)]


def test_repeats_lists_and_missing_parameters(read):
    repeats = [entry({"a": [1, 2]}, value) for value in ("failed", 3, 1, 2)]
    space, results = read([*repeats, entry({"a": [3], "b": 1})])
    assert results == [({"a": (1, 2)}, 1000, 0.5), ({"a": (3,), "b": 1}, 2000, 0.5)]
    assert points(space) == [config for config, _, _ in results]


def test_a_few_configs_of_a_very_large_space(read):
    configs = [dict.fromkeys("abcdefgh", i) for i in range(10)]
    search = tritune.Search(read(list(map(entry, configs)))[0])
    assert [search.ask() for _ in configs] == configs


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ([], "no results"),
        ([entry({"a": 1}, name="score")], "result 0: its objective is score"),
        ([entry({"a": 1}), entry({"a": 2}, unit="cycles")], "result 1: 'cycles' is no unit"),
        ([entry({})], "no configuration"),
        ([entry({"a": {"b": 1}})], "value of 'a'"),
        ([entry({"a b": 1})], "identifier"),
        ([entry({"a": 1}, invalidity="constraints")], "constraints"),
    ],
)
def test_what_cannot_be_a_space_with_times_is_refused(read, entries, cause):
    with pytest.raises(tritune.InvalidError, match=f"cannot read .*t4 as T4: .*{cause}"):
        read(entries)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not whole JSON"),
        (b"\xff\xff\xff", "not whole JSON"),
        (b"[" * 10**6, "not whole JSON"),
        (gzip.compress(b'{"results": []}')[:-9], "not whole JSON"),
        (b"[1]", "no results"),
        (b'{"cache": {"1": {}}}', "convert a cache"),
        (b'{"results": [null]}', "no configuration"),
        (b'{"results": [1], "schema_version": "2.0.0"}', "version"),
    ],
    ids=range(8),
)
def test_what_is_not_t4_is_refused(tmp_path, content, cause):
    (tmp_path / "bad").write_bytes(content)
    with pytest.raises(tritune.InvalidError, match=cause):
        tritune.read_t4(tmp_path / "bad")


def test_an_exported_search_loads(tmp_path):
    parameters = [{"name": "a", "values": ["8", "16"]}, {"name": "b", "values": ["False", "x"]}]
    search = {"parameters": parameters, "trail": [[0, 0, 12.5, 0.25, 1], [3, 9, 0, 2, 3]]}
    record = json.dumps({"format": 1, "candidates": [], "search": search})
    command = [sys.executable, "-m", "tritune", "report", "-", "--t4", tmp_path / "t4.json"]
    subprocess.run(command, input=record, text=True, check=True)
    _, results = tritune.read_t4(tmp_path / "t4.json")
    assert results == [({"a": 8, "b": False}, 12.5, 0.25), ({"a": 16, "b": "x"}, None, 2)]
