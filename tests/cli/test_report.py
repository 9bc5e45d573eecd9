import json
import re
from html.parser import HTMLParser
from pathlib import Path

import pytest

from .support import BAD, BUFFERS, GOOD, HOSTILE, host_call, refusal, text, tritune


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)
        self.bars = [
            float(re.search(r"width:([\d.]+)%", attributes["style"])[1])
            for _, attributes in self.tags
            if "bar" in attributes.get("class", "").split()
        ]

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def line(name="matmul", times=(20, 10), **changes):
    candidates = [
        {
            "description": f"c{time}",
            "verdict": "passed",
            "time_us": time,
            "spread_us": 1,
            "rank": sorted(times).index(time),
        }
        for time in times
    ]
    record = {"format": 1, "name": name, "problem": name, "choice": "tuned", "timed_launches": 9}
    record |= {"winner": times.index(min(times)), "candidates": candidates}
    return json.dumps(record | changes) + "\n"


def page(log, *flags):
    return Page(text("report", "-", "-o", "-", *flags, input=log.encode()))


def test_the_log_and_the_store_give_the_same_chart():
    call = host_call(GOOD | {"half": BAD["half"]})
    for _ in range(2):
        tritune("run", call, *BUFFERS, "--log-file", "log")
    tritune("report", "log", "-o", "log.html")
    logged, stored = Page(Path("log.html").read_text()), Page(text("report", "-o", "-"))
    assert len(logged.bars) == 2 and logged.bars == stored.bars
    half = json.loads(Path("log").read_text().splitlines()[0])["candidates"][2]
    for each in logged, stored:
        assert "1 problem, 3 candidates, 1 rejected" in each.text
        assert half["verdict"] in each.text and half["message"] in each.text


def test_bars_are_ranked_and_to_scale():
    shown = page(line(times=(40, 10, 20, 5000)))
    assert shown.bars == [12.5, 25, 50, 100]
    assert re.search("c10.*1.00\xd7.*c20.*c40.*c5000.*5.00 ms.*500.00\xd7", shown.text, re.S)
    assert sum(attributes.get("class") == "won" for _, attributes in shown.tags) == 1


def test_names_stay_text_and_the_page_needs_nothing():
    bad = {"description": HOSTILE, "verdict": HOSTILE, "message": HOSTILE}
    everywhere = dict.fromkeys(["device", "choice", "id"], HOSTILE)
    everywhere |= {"key": {HOSTILE: HOSTILE, "arguments": HOSTILE}, "notes": [HOSTILE]}
    log = line(HOSTILE, candidates=[bad, bad | {"verdict": "passed", "time_us": 1}], **everywhere)
    shown = page(log + line())
    assert shown.text.count("<script>alert(1)</script>\"'&é") == 16
    assert not set(shown.text) & set("\x1b\x07\x9b\u202e") and "url(" not in shown.text
    for tag, attributes in shown.tags:
        assert tag not in ("script", "link", "img") and "src" not in attributes
        assert attributes.get("href", "#").startswith("#")
    assert "prefers-color-scheme: dark" in shown.text


def test_the_last_measurement_of_each_problem_is_kept():
    lookup = line(times=(7,), choice="stored", timed_launches=0)
    shown = page(line(times=(5,)) + line("norm") + line(times=(6,)) + lookup)
    assert "2 problems" in shown.text and re.findall(r"c[567]\b", shown.text)[0] == "c6"
    assert "1 problem," in page(line() + line("norm"), "--filter", "n*").text


def test_a_log_as_editors_and_killed_writers_leave_it():
    log = "\ufeff" + (line() + "\n" + line("new", format=2) + line("norm")).replace("\n", "\r\n")
    result = tritune("report", "-", "-o", "-", input=(log + line("cut")[:50]).encode())
    assert result.stdout.decode() == text(
        "report", "-", "-o", "-", input=(line() + line("norm")).encode()
    )
    assert "skipped 2 lines" in result.err and "line 3, it has a newer format" in result.err


@pytest.mark.parametrize("value", [None, -1, 1e308, float("nan"), 1e-300, "x", [None], {"a": None}])
def test_a_field_of_any_value_is_survived(value):
    record = json.loads(line())
    odd = dict.fromkeys([*record["candidates"][0], "message", "samples", "spill_bytes"], value)
    changes = dict.fromkeys(["winner", "key", "notes", "created", "device", "compiled"], value)
    candidates = [
        value,
        odd,
        odd | {"verdict": "passed"},
        record["candidates"][0] | {"spread_us": value},
    ]
    assert page(line(candidates=candidates, **changes)).bars == [100]


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        (b"", "is empty"),
        (b"x\n" * 10**6, "not a tritune log"),
        (b'{"a": 1}', "not a tuning result"),
        (b'{"a":' * 10**5, "JSON"),
    ],
    ids=["empty", "text", "other", "deep"],
)
def test_what_is_no_log_is_refused(log, cause):
    assert cause in refusal("report", "-", "-o", "page.html", input=log)


def test_nothing_to_report():
    assert "no results" in refusal("report", "-o", "page.html")
    assert "'x*'" in refusal("report", "-", "-o", "p", "--filter", "x*", input=line().encode())


def test_buckets_are_drawn_as_time_against_size_with_their_configs():
    def bucket(sizes, time, rest="N=7", **changes):
        key = {"arguments": f"K=3, <M>={sizes}, {rest}"}
        return line(times=(time, 900), key=key, problem=sizes + rest, **changes)

    log = bucket("129..256", 40) + bucket("1..1", 10) + bucket("65..128", 20)
    log += bucket("3..4", 11, choice="interim") + bucket("5..8", 12, "N=8") + bucket("9..0", 13)
    shown = page(log)
    assert shown.text.count("Time against <M>") == 1
    assert re.search(r"1\.\.1c10.*\n65\.\.128c20.*\n129\.\.256c40", shown.text)
    lines = [each["d"] for _, each in shown.tags if each.get("class") == "best"]
    ends = [list(map(float, re.findall(r"[\d.]+", each))) for each in lines]
    assert len(ends) == 3 and ends[0][0] < ends[0][2] < ends[1][0] < ends[1][2] == ends[2][0]
    assert ends[0][1] - ends[1][1] == pytest.approx(ends[1][1] - ends[2][1], abs=0.2)


def test_the_ranges_of_a_kernel_are_drawn_in_the_order_of_their_sizes():
    ranges = [("M=65..128, N=8", 30), ("M=1..16, N=8", 5), ("M=1..16, N=9", 7)]
    log = "".join(
        line(times=(99, time), problem=text, key={"arguments": text}) for text, time in ranges
    )
    shown = page(log)
    assert shown.text.count("Time against M") == 1 and "M=, N=8" in shown.text
    assert re.search(r"1\.\.16\s*c5.*65\.\.128\s*c30", shown.text, re.DOTALL)
    lines = [each["d"] for _, each in shown.tags if each.get("class") == "best"]
    small, large = ([*map(float, re.findall(r"[\d.]+", path))] for path in lines)
    assert small[0] < small[2] < large[0] < large[2] and small[1] > large[1]
