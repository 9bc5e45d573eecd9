"""The pure parts of the export: expressions, sizes, the selection and the rows."""

import functools
import itertools
import math
import random

import pytest

import tritune
from tritune._bundle import rows, selection
from tritune._bundle.expressions import Operation, Trace, combine, evaluate, text
from tritune._bundle.selection import Option
from tritune._bundle.sizes import Sizes

compiled = functools.cache(lambda source: compile(source, "a row", "eval"))


def run(source, point):
    """A row's grammar is a part of Python's."""
    return eval(compiled(source), {"cdiv": lambda a, b: -(-a // b)}, dict(point))


def points(sizes):
    return [
        dict(zip(sizes.axes, at, strict=True)) for at in itertools.product(*sizes.axes.values())
    ]


def random_source(rng, depth):
    if not depth:
        return rng.choice(["m", "n", str(rng.randint(-9, 64))])
    a, b, c = random_source(rng, depth - 1), random_source(rng, depth - 1), rng.choice([1, 3, 16])
    forms = [f"{a} + {b}", f"{a} - {b}", f"{a} * {b}", f"-{a}", f"({a} + {c} - 1) // {c}"]
    forms += [f"{a} % {c}", f"{a} // m", f"{a} >> 2", f"{a} << 1", f"{a} & {c}", f"{a} | {b}"]
    forms += [f"min({a}, {b})", f"{a} if {b} > n else {c}", f"{a} or {c}", f"{a}.bit_length()"]
    return f"({rng.choice(forms).replace(a + '.', f'({a}).')})"


def test_a_traced_result_holds_wherever_its_conditions_do():
    rng, sizes = random.Random(1), Sizes({"m": range(1, 9), "n": range(5, 60, 9)})
    general = 0
    for _ in range(150):
        source, trace = random_source(rng, 3), Trace(rng.choice(points(sizes)))
        result = trace.express(run(source, {name: trace.integer(name) for name in "mn"}))
        mask = sizes.where_all(trace.conditions.items())
        assert mask & sizes.mask_at(trace.point)
        general += mask.bit_count() > 1
        for point in points(sizes):
            if mask & sizes.mask_at(point):
                assert run(source, point) == evaluate(result, point) == run(text(result), point)
    assert general > 100


def test_masks_and_boxes_agree_with_their_points():
    rng, sizes = random.Random(2), Sizes({"a": range(1, 8), "b": [9, 4, 5], "c": range(3, 30, 5)})
    for _ in range(100):
        chosen = rng.sample(points(sizes), rng.randint(1, 4))
        mask = sum(map(sizes.mask_at, chosen))
        ends = {name: sorted(point[name] for point in chosen) for name in sizes.axes}
        inside = [p for p in points(sizes) if all(e[0] <= p[n] <= e[-1] for n, e in ends.items())]
        assert sizes.mask_of(sizes.box_around(mask)) == sum(map(sizes.mask_at, inside))
        assert sizes.greatest(combine("*", "a", "c"), mask) == max(p["a"] * p["c"] for p in chosen)
    assert sum(map(sizes.mask_of, sizes.octaves())) == sizes.everywhere
    cuts = [box[0][-1] + 3 for box in Sizes({"n": range(3, 21)}).octaves()]
    assert cuts == [4, 8, 16, 20]


def test_a_fit_finds_sums_of_products():
    sizes = Sizes({"m": range(16, 200, 16), "n": [3, 7, 8], "k": [5]})
    for source in ("m", "4096", "m * n * 2 + n - 7", "m // 16", "(n + 1) * k"):
        fitted = text(sizes.fit(lambda point, source=source: run(source, point)))
        assert all(run(fitted, point) == run(source, point) for point in points(sizes))


@pytest.mark.parametrize(
    "given, message",
    [
        ({}, "1 to 4 sizes"),
        ({"n": range(0)}, "at least one value"),
        ({"n": range(9)}, "all from 1"),
        ({"n": range(1, 2**40)}, "the limit is 4194304"),
    ],
)
def test_bad_sizes_are_refused(given, message):
    with pytest.raises(tritune.InvalidError, match=message):
        Sizes(given)


def test_no_smaller_set_meets_every_need():
    rng = random.Random(3)
    for _ in range(100):
        needs = [frozenset(rng.sample(range(9), rng.randint(1, 4))) for _ in range(12)]
        kept = selection.fewest(needs)
        assert all(need & kept for need in needs)
        smaller = map(set, itertools.combinations(range(9), len(kept) - 1))
        assert not any(all(need & each for need in needs) for each in smaller)


def multiple(name, of):
    return Operation("==", Operation("%", name, of), 0)


def plan(sizes, options, conditions, time, loss=0.02):
    """The rows, and for each point that was tuned, the options that passed."""
    passed = {}

    def measure(point, indices):
        assert all(options[i].valid & sizes.mask_at(point) for i in indices)
        times = {i: time(i, **point) for i in indices}
        passed[tuple(point.values())] = [i for i in times if times[i]]
        return {i: each for i, each in times.items() if each}

    cells = selection.select(sizes, options, conditions, measure, loss)
    return rows.join(sizes, options, dict.fromkeys(conditions, "a heuristic"), cells), passed


def row_at(regions, point):
    return next((row for row in regions if all(run(guard, point) for guard in row.guards)), None)


@pytest.mark.parametrize("seed", range(6))
def test_every_point_has_a_valid_row_that_passed_at_both_ends(seed):
    rng = random.Random(seed)
    others = [[1], [3, 8], range(2, 12, 3)]
    sizes = Sizes({"m": range(rng.randint(1, 9), 90, rng.choice([1, 1, 4])), "n": others[seed % 3]})
    conditions = [multiple("m", 8), multiple("m", 3), Operation("<", combine("*", "m", "n"), 50)]
    options = [Option(0, sizes.everywhere)]
    for image in range(1, 7):
        answers = [(each, rng.random() < 0.5) for each in rng.sample(conditions, rng.randint(0, 2))]
        options.append(Option(image // 2, sizes.where_all(answers)))

    def time(option, m, n):
        fails = option and rng.random() < 0.1
        return 0 if fails else 2 + math.sin(option + m / 30) + rng.random() / 20

    regions, passed = plan(sizes, options, conditions, time)
    served = {}
    for point in points(sizes):
        row = row_at(regions, point)
        assert options[row.option].valid & sizes.mask_at(point)
        served.setdefault(id(row), (row, []))[1].append(tuple(point.values()))
    assert len(served) == len(regions)
    for row, own in served.values():
        assert row.option in passed[own[0]] and row.option in passed[own[-1]]
    for m, n in itertools.product(range(95), range(13)):
        is_wanted = m in sizes.axes["m"] and n in sizes.axes["n"]
        assert bool(row_at(regions, {"m": m, "n": n})) == is_wanted


def test_the_loss_decides_how_many_images_are_kept():
    sizes = Sizes({"m": range(1, 513)})
    options = [Option(image, sizes.everywhere) for image in range(3)]

    def time(option, m):
        return [100 + m, 420, 1.015 * min(100 + m, 420)][option]

    def guards(loss):
        return [(row.option, *row.guards) for row in plan(sizes, options, [], time, loss)[0]]

    assert guards(0.02) == [(2, "1 <= m <= 512")]
    assert guards(0.01) == [(0, "1 <= m <= 320"), (1, "321 <= m <= 512")]


def test_code_for_multiples_comes_first_and_the_rest_needs_no_guard_against_them():
    sizes = Sizes({"m": range(1, 513)})
    conditions = [Operation("==", "m", 1), multiple("m", 16)]
    options = [Option("any", sizes.everywhere), Option("even", sizes.where(conditions[1]))]
    regions, _ = plan(sizes, options, conditions, lambda option, m: 2 - option)
    assert [row.guards for row in regions] == [["16 <= m <= 512", "m % 16 == 0"], ["1 <= m <= 511"]]


def test_tiles_with_waves_stay_near_the_best_at_every_size():
    sizes, tiles = (
        Sizes({"m": range(1, 513)}),
        [(16, 64), (32, 64), (64, 64), (64, 128), (128, 128)],
    )

    def time(option, m):
        height, width = tiles[option]
        waves = math.ceil(math.ceil(m / height) * 4096 / width / 132)
        return 3 + waves * (height + width) / 16

    options = [Option(image, sizes.everywhere) for image in range(len(tiles))]
    regions, passed = plan(sizes, options, [], time)
    ratios = [
        time(row_at(regions, at).option, **at) / min(time(i, **at) for i in range(len(tiles)))
        for at in points(sizes)
    ]
    assert sum(ratios) / 512 < 1.01 and len(passed) < 60


def test_what_cannot_be_served_is_refused():
    sizes = Sizes({"m": range(1, 65)})
    odd_bits = Operation("==", Operation("&", "m", 5), 0)
    halves = [Option(0, sizes.where(odd_bits)), Option(1, sizes.where_all([(odd_bits, False)]))]
    with pytest.raises(tritune.Error, match=r"a heuristic cannot be exported: .* single bits"):
        plan(sizes, halves, [odd_bits], lambda option, m: 1)
    with pytest.raises(tritune.Error, match="no config is left for m=1"):
        plan(sizes, halves[:1], [odd_bits], lambda option, m: 1)
    with pytest.raises(tritune.Error, match="no config passes all the way from m=61 to m=64"):
        plan(sizes, [Option(0, sizes.everywhere)], [], lambda option, m: m < 64)
