"""How the command shows a search's record."""

import json
import math
import random
import re
from pathlib import Path

import pytest

from .support import BUILD, HOSTILE, execute, text
from .test_report import Page, line, page

VALUES = [str(i) for i in range(4)]


def search_of(steps, names="ABC", values=VALUES):
    """Each step is a point and its time, or None if it did not compile."""
    trail = [
        [point, 0 if time else 1, time or 0, 0.5, (i + 1) / 10]
        for i, (point, time) in enumerate(steps)
    ]
    parameters = [{"name": name, "values": values} for name in names]
    return {"effort": "full", "finished": True, "parameters": parameters, "trail": trail}


def digits(point):
    return point // 16, point // 4 % 4, point % 4


def shares(search):
    rows = re.findall(r"^(?:.*Share)?\s*([A-Z])(\d+)%$", page(line(search=search)).text, re.M)
    return {name: int(share) for name, share in rows}


def attribute(shown, kind, name):
    return [found[name] for _, found in shown.tags if found.get("class") == kind]


def test_the_line_falls_where_the_best_time_does():
    times = [None, 400, 800, 200, None, 9000, 101, 100]
    shown = page(line(search=search_of(enumerate(times))))
    assert "tried 8 of the 64 combinations of its parameters, and 6 passed" in shown.text
    assert "within 2% of its last value after 7 configs and 0.7 s" in shown.text
    assert "8 candidates, 2 rejected" in shown.text
    assert [len(attribute(shown, k, "cx")) for k in ("timed", "beyond", "failed")] == [5, 1, 2]
    *corners, _ = map(float, re.findall(r"[\d.]+", attribute(shown, "best", "d")[0]))
    dots = list(zip(*(map(float, attribute(shown, "timed", c)) for c in ("cx", "cy")), strict=True))
    assert list(zip(corners[::2], corners[1::2], strict=True)) == [dots[0], *dots[2:]]
    at_400, at_800, at_200, _, at_100 = (y for _, y in dots)
    assert at_100 - at_200 == at_200 - at_400 == at_400 - at_800 > 0


def test_shares_are_those_of_the_variance_and_come_in_order():
    steps = [(p, math.exp(digits(p)[0] + 3 * digits(p)[2])) for p in range(64)]
    assert list(shares(search_of(steps)).items()) == [("C", 90), ("A", 10), ("B", 0)]


def test_a_parameter_gets_no_credit_for_one_that_it_was_tried_with():
    points = [p for p in range(64) if digits(p)[0] == digits(p)[1] or p % 7 == 0]
    found = shares(search_of((p, 2 ** digits(p)[0]) for p in points))
    assert found["A"] > 20 and found["B"] == found["C"] == 0


def test_noise_is_not_credited_to_a_parameter_with_many_values():
    draw = random.Random(0)
    steps = [(p, draw.uniform(1, 2)) for p in draw.sample(range(1000**2), 60)]
    found = shares(search_of(steps, "AB", [str(i) for i in range(1000)]))
    assert len(found) == 2 and max(found.values()) < 5  # each would have a quarter by chance


@pytest.mark.parametrize("times", [[3, 2, 1], [5] * 64], ids=["few", "alike"])
def test_times_that_tell_nothing_give_no_shares(times):
    assert "too few, or too alike" in page(line(search=search_of(enumerate(times)))).text


def test_a_parameter_that_passed_with_one_value_is_not_called_unimportant():
    shown = page(line(search=search_of((p, 1 + p if p < 16 else None) for p in range(64))))
    assert "Aone value" in shown.text


def test_a_search_in_which_nothing_passed():
    shown = page(line(search=search_of([(0, None)]), winner=None, candidates=[]))
    assert "and 0 passed" in shown.text and "svg" not in dict(shown.tags)


def test_only_a_few_candidates_are_shown_and_wrong_ones_are_among_them():
    candidates = json.loads(line(times=range(1, 31)))["candidates"]
    candidates += [{"description": "big", "verdict": "compile failed"}] * 30
    candidates += [{"description": "hasty", "verdict": "wrong result"}]
    shown = page(line(times=(1,), candidates=candidates, search=search_of([(0, 1)])))
    assert len(shown.bars) == 8 and shown.text.count("big") == 7 and "hasty" in shown.text


def test_names_stay_text():
    search = search_of(((p, 1 + p) for p in range(16)), [HOSTILE, "B"], [HOSTILE] * 4)
    shown = page(line(search=search | {"effort": HOSTILE}))
    assert shown.text.count("<script>alert(1)</script>\"'&é") == 2
    assert "script" not in dict(shown.tags) and not set(shown.text) & set("\x1b\x9b\u202e")


@pytest.mark.parametrize("value", [None, -1, 1e308, math.nan, 1e-300, 2**63, "x", [None], {"a": 1}])
def test_a_member_of_any_value_is_survived(value):
    good = search_of((p, 1 + p) for p in range(20))
    step = good["trail"][0]
    damaged = [value, step[:3], *([*step[:i], value, *step[i + 1 :]] for i in range(5))]
    searches = [value, good | {"trail": good["trail"] + damaged}]
    searches += [good | {key: value} for key in good]
    searches += [
        good | {"parameters": [*good["parameters"], parameter]}
        for parameter in (value, {"name": value, "values": VALUES}, {"name": "D", "values": value})
    ]
    searches += [search_of([(0, 1)], "A" * 33, ["1"]), search_of([(0, 1)], "A" * 32)]
    log = "".join(line(f"p{i}", search=search) for i, search in enumerate(searches))
    shown = page(log)
    assert f"{len(searches)} problems" in shown.text and "A search tried 2" in shown.text
    assert not re.search(r"nan|inf", str([found for _, found in shown.tags]))
    exported = text("report", "-", "--t4", "-", "--id", "p1", "--filter", "p1", input=log.encode())
    assert 20 <= len(json.loads(exported)["results"]) <= 22


def test_the_store_says_what_a_search_tried(monkeypatch):
    monkeypatch.setenv("TRITUNE_LOG_FILE", "log")
    monkeypatch.setenv("TRITUNE_TIME_BUDGET", "1s")
    execute(BUILD / "demo-search", "host", "0")
    tried = len(json.loads(Path("log").read_text())["search"]["trail"])
    assert f"(a search of {tried} config" in text("cache", "list")
    assert f"A search tried {tried} config" in text("cache", "show", "matmul_space")
    assert f"A search tried {tried} of the 1260" in Page(text("report", "-o", "-")).text
    assert len(json.loads(text("report", "--t4", "-"))["results"]) == tried
