"""ConfigSpace and Search by themselves, which need neither a GPU nor Triton."""

import math
import threading

import numpy as np
import pytest

import tritune
from tritune import ConfigSpace, InvalidError, Search

SIDES = [16, 32, 64, 128, 256]


def tiles(**keywords):
    return ConfigSpace(
        {"M": SIDES, "N": SIDES}, num_warps=[2, 4, 8], num_stages=range(2, 6), **keywords
    )


def time_of(config):
    if config["M"] * config["N"] * config["num_stages"] > 100_000:
        return None
    tile = abs(math.log2(config["M"] / 64)) + abs(math.log2(config["N"] / 128))
    return 10 + tile + abs(config["num_warps"] - 4) / 2 + abs(config["num_stages"] - 3)


def play(search):
    asked = []
    while (config := search.ask()) is not None:
        asked.append(config)
        search.tell(config, time_of(config), compile_seconds=0.5)
    return asked


def test_a_search_finds_the_best_and_ends_by_itself():
    asked = play(Search(tiles(), seed=0))
    assert {"M": 64, "N": 128, "num_warps": 4, "num_stages": 3} in asked
    assert 64 <= len(asked) == len({tuple(config.values()) for config in asked}) < 150
    assert play(Search(tiles(), seed=0)) == asked != play(Search(tiles(), seed=1))


def test_the_effort_is_a_keyword_or_the_setting(monkeypatch):
    space = tiles(conditions=[lambda c: c["M"] <= c["N"]])
    assert len(play(Search(space, effort="exhaustive"))) == 15 * 12
    monkeypatch.setenv("TRITUNE_EFFORT", "quick")
    asked = play(Search(space))
    assert len(asked) == 64 and all(config["M"] <= config["N"] for config in asked)


def test_a_billion_points_are_never_listed():
    calls = []
    space = ConfigSpace(
        {f"P{i}": range(10) for i in range(9)}, conditions=lambda c: not calls.append(1)
    )
    assert len(Search(space).ask()) == 9 and len(calls) < 2000
    assert "1,000,000,000" in repr(space)


def test_values_may_be_of_any_type_and_come_back_as_they_were():
    values = [True, 1, 1.0, "1", None, (1, 2), "", print, lambda: 0, lambda: 1, object(), "a, b=c"]
    search = Search(ConfigSpace({"X": [*values, 1], "Y": "alone", "Z": np.array([7])}))
    asked = list(iter(search.ask, None))
    assert sorted(id(config["X"]) for config in asked) == sorted(map(id, values))
    assert {(config["Y"], type(config["Z"])) for config in asked} == {("alone", int)}
    for config in asked:
        search.tell(config, 1.0)


def test_a_space_around_a_list_starts_from_it():
    listed = [{"M": 16, "N": 32}, {"M": 64, "N": 16, "SPLIT": 2}]
    space = ConfigSpace.around(listed, conditions=[lambda c: c["M"] != 16])
    assert space.parameters == {"M": [16, 64], "N": [32, 16], "SPLIT": [2]}
    asked = list(iter(Search(space).ask, None))
    assert asked[:2] == listed and len(asked) == 5 and {"M": 64, "N": 32} in asked


def test_a_compile_limit_follows_the_leaders():
    search = Search(tiles())
    assert search.compile_limit == math.inf
    for _ in range(8):
        search.tell(search.ask(), 5.0, compile_seconds=4)
    assert search.compile_limit == 12


def test_threads_may_share_a_search():
    search, asked = Search(tiles(conditions=[lambda c: True]), effort="exhaustive"), []
    threads = [threading.Thread(target=lambda: asked.extend(play(search))) for _ in range(4)]
    for action in (threading.Thread.start, threading.Thread.join):
        list(map(action, threads))
    assert len(asked) == len({tuple(config.values()) for config in asked}) == 300


HUGE = {f"P{i}": range(10) for i in range(9)}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ConfigSpace({}), "empty, since it has no parameters"),
        (lambda: ConfigSpace.around([]), "empty"),
        (lambda: ConfigSpace({"M": []}), "empty, since M has no values"),
        (lambda: ConfigSpace({"M": [1]}, num_warps=[]), "num_warps has no values"),
        (lambda: ConfigSpace({"M N": [1]}), "identifier"),
        (lambda: ConfigSpace({"M": range(10**12)}), "limit of 4096"),
        (lambda: ConfigSpace({f"P{i}": [1] for i in range(33)}), "limit of 32"),
        (lambda: Search(ConfigSpace({f"P{i}": range(10) for i in range(17)})), "limit of 2"),
        (lambda: ConfigSpace({"M": [1]}, num_wraps=[4]), "num_wraps .* no option"),
        (lambda: tiles(conditions=[lambda c: c["K"] > 1]), "'K', which is no parameter .* M, N"),
        (lambda: tiles(conditions=[lambda c: 1 / 0]), "ZeroDivisionError"),
        (lambda: Search(tiles(conditions=[lambda c: 1 / (c["M"] - 256)])), "'M': 256"),
        (lambda: tiles(conditions=[lambda c: False]), "none of its 300 points"),
        (lambda: ConfigSpace(HUGE, conditions=[lambda c: sum(c.values()) == 1]), "loosen"),
        (lambda: Search(tiles(), effort="some"), "quick, full or exhaustive"),
        (lambda: Search(tiles()).tell({"M": 16}, 1), "gives N no value"),
        (lambda: Search(ConfigSpace({"M": [1]})).tell({"M": 2}, 1), "2, which the space lacks"),
        (lambda: Search(ConfigSpace({"M": [1]})).tell({"M": 1, "K": 1}, 1), "'K' is no parameter"),
        (lambda: Search(ConfigSpace({"M": [1]})).tell({"M": 1}, math.nan), "must be above 0"),
    ],
)
def test_a_mistake_gets_an_error_that_names_it(make, message):
    with pytest.raises(InvalidError, match=message):
        make()


def test_neither_imports_triton(python):
    script = """
        import sys, tritune
        tritune.Search(tritune.ConfigSpace({"M": [1, 2]}, conditions=[bool])).ask()
        print("triton" in sys.modules)
    """
    assert python(script) == "False\n"
    assert {"ConfigSpace", "Search"} <= set(tritune.__all__)
