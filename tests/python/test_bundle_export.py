"""export_bundle from PyTorch's tensors. See bundle_twins.py."""

import json
import subprocess

import pytest
import torch
import triton

import bundle_twins
import manual
import tritune
from bundle_twins import add_to_rows, first_block, mixed, scale
from simple_kernels import blocks, total

EVEN = triton.heuristics({"EVEN": lambda a: a["n"] % a["BLOCK"] == 0})


@pytest.fixture(scope="module")
def shared_store(tmp_path_factory):
    return tmp_path_factory.mktemp("store")


@pytest.fixture
def export(twins, monkeypatch, tmp_path, shared_store):
    bundle_twins.install(monkeypatch)
    monkeypatch.setenv("TRITUNE_CACHE_DIR", str(shared_store))

    def run(kernel, arguments, grid=blocks, sizes=None, **options):
        sizes = sizes or {"n": range(29, 37)}
        options |= {"grid": grid, "sizes": sizes, "l2": "warm", "effort": "quick"}
        return tritune.export_bundle(tmp_path / "k.bundle", kernel, arguments, **options)

    return run


@pytest.fixture
def rows(build_dir, tmp_path):
    def read():
        command = [build_dir / "tritune", "bundle", "inspect", "--json", tmp_path / "k.bundle"]
        return json.loads(subprocess.check_output(command))["kernels"][0]["rows"]

    return read


def tuned(function, *sizes, hook=None, **options):
    configs = [triton.Config({"BLOCK": size}, pre_hook=hook) for size in sizes]
    return tritune.autotune(configs, key=["n"], **options)(function)


def to_scale(n):
    return torch.rand(n), torch.zeros(n), 2.0, n


def check_scale(bundle, sizes):
    for n in sizes:
        x, y = torch.rand(n + 64), torch.zeros(n + 64)
        bundle.launch("scale", x, y, 3.0, n)
        assert torch.equal(y[:n], 3 * x[:n]) and not y[n:].any()


def test_a_heuristic_becomes_a_guard_and_every_size_is_right(export, rows, tmp_path, python):
    bundle = export(tuned(EVEN(scale), 8, 32), to_scale, sizes={"n": range(1, 41)})
    assert [(p.name, p.type, p.access) for p in bundle.kernels["scale"]] == [
        ("x", "pointer", "read"),
        ("y", "pointer", "write"),
        ("by", "f32", "unknown"),
        ("n", "i32", "unknown"),
    ]
    check_scale(bundle, range(1, 41))
    assert any("n % 8 == 0" in row["guards"] or "n % 8 != 0" in row["guards"] for row in rows())
    with pytest.raises(tritune.Error, match=r"the nearest needs .*, but n is 41"):
        bundle.launch("scale", *to_scale(41))
    with pytest.raises(ValueError, match="x is an array of f16, not of f32"):
        bundle.launch("scale", torch.zeros(8).half(), *to_scale(8)[1:])
    with pytest.raises(TypeError, match=r"takes 4 arguments \(x, y, by, n\), not 1"):
        bundle.launch("scale", 1)
    script = """
        import sys, numpy, tritune
        x, y = numpy.ones((2, 36), "f")
        tritune.Bundle.load("k.bundle").launch("scale", x, y, 5.0, 35)
        print(y.sum(), sorted({"triton", "torch"} & sys.modules.keys()))
    """
    assert python(script) == f"{5.0 * 35 + 1} []\n"


@pytest.mark.parametrize("how", ["hook", "keyword"])
def test_zeroing_is_kept(export, rows, how):
    kernel = tuned(total, 8, hook=(lambda a: a["out"].zero_()) if how == "hook" else None)
    bundle = export(
        kernel,
        lambda n: {"x": torch.ones(n), "out": torch.ones(n // n, 1 + n), "n": n},
        zeroed=["out"] * (how == "keyword"),
    )
    out = torch.ones(40)
    bundle.launch("total", torch.ones(30), out, 30)
    assert out.tolist() == [30] + [0] * 30 + [1] * 9
    assert "zeroed(out, (n + 1) * 4)" in rows()[0]["args"]


def test_a_config_serves_only_where_it_passed_at_both_ends(export, rows):
    def arguments(n):
        return torch.rand(n), torch.zeros(n), n

    kernel = tuned(first_block, 32, 64, reference=lambda x, y, n: y.copy_(x))
    bundle = export(kernel, arguments, grid=(1,), loss=100)
    assert {row["description"][:8] for row in rows()} == {"BLOCK=64"}
    x, y, n = arguments(36)
    bundle.launch("first_block", x, y, n)
    assert torch.equal(x, y)
    with pytest.raises(tritune.Error, match="wrote out of bounds") as caught:
        export(scale, lambda n: (*to_scale(n), 8, True))
    assert caught.value.__notes__ == ["at n=29"]


def test_pruning_and_a_power_of_two_become_ranges(export, rows):
    def arguments(n):
        return torch.rand(n), torch.zeros(n), n

    def prune(configs, named, **_):
        return [c for c in configs if c.kwargs["BLOCK"] == triton.next_power_of_2(named["n"])]

    whole = triton.heuristics({"BLOCK": lambda a: triton.next_power_of_2(a["x"].numel())})
    pruned = tuned(first_block, 32, 64, prune_configs_by={"early_config_prune": prune})
    for kernel in (whole(first_block), pruned):
        export(kernel, arguments, grid=1, loss=100)
        assert [row["guards"] for row in rows()] == ["29 <= n <= 32", "33 <= n <= 36"]


def test_a_space_is_searched_wherever_pruning_needs_another_config(export, rows):
    def prune(configs, named, **_):
        return [c for c in configs if c.kwargs["BLOCK"] == (8 if named["n"] < 31 else 16)]

    space = tritune.ConfigSpace({"BLOCK": [4, 8, 16]}, pre_hook=lambda a: a["out"].zero_())
    kernel = tritune.autotune(space, ["n"], {"early_config_prune": prune})(total)
    bundle = export(kernel, lambda n: (torch.ones(n), torch.ones(1), n), loss=100)
    assert {row["description"].split(",")[0] for row in rows()} == {"BLOCK=8", "BLOCK=16"}
    for n in range(29, 37):
        bundle.launch("total", torch.ones(n), out := torch.ones(1), n)
        assert out == n


def test_a_search_keeps_to_the_reference(export, rows):
    space = tritune.ConfigSpace({"BLOCK": [32, 64]})
    kernel = tritune.autotune(space, ["n"], reference=lambda x, y, n: y.copy_(x))(first_block)
    export(kernel, lambda n: (torch.rand(n), torch.zeros(n), n), grid=1, sizes={"n": [35]})
    assert [row["description"][:8] for row in rows()] == ["BLOCK=64"]


def test_a_function_sees_the_types_of_its_arguments(export):
    def is_even(a):
        assert isinstance(a["x"], torch.Tensor) and torch.is_tensor(a["y"])
        assert isinstance(a["by"], float) and not isinstance(a["by"], torch.Tensor)
        return a["x"] == None  # noqa: E711

    check_scale(export(heuristic(is_even), to_scale, sizes={"n": [29]}), [29])


def test_other_integers_are_fixed_unless_dynamic_and_a_size_need_be_no_parameter(export, rows):
    def arguments(count, WIDTH):
        return {"y": torch.ones(WIDTH, 2 * count), "stride": 2 * count, "seed": 1, "WIDTH": WIDTH}

    options = {"grid": lambda a: (a["count"],), "sizes": {"count": range(5, 8), "WIDTH": [2, 4]}}
    export(add_to_rows, arguments, **options)
    assert rows()[1]["guards"] == "5 <= count <= 7, WIDTH == 4, stride == count * 2, seed == 1"
    bundle = export(add_to_rows, arguments, dynamic="seed", name="rows", **options)
    assert [param.name for param in bundle.kernels["rows"]] == [
        "y",
        "stride",
        "seed",
        "count",
        "WIDTH",
    ]
    y = torch.zeros(4, 12)
    bundle.launch("rows", y, 12, 9, 6, 2)
    assert y[:2, :6].eq(9).all() and y.sum() == 9 * 12


def test_tuples_bools_none_and_wide_integers_reach_the_kernel(export, monkeypatch):
    body = "*a0 = flag ? a1 : 0; a0[1] = far >> 30;"
    monkeypatch.setitem(bundle_twins.BODIES, "mixed", body)

    def arguments(n):
        return (torch.zeros(2), n + 1), None, True, n << 30

    bundle = export(mixed, arguments, grid=1, sizes={"n": range(1, 4)})
    params = [f"{param.type} {param.name}" for param in bundle.kernels["mixed"]]
    assert params == ["pointer pair_0", "i32 pair_1", "bool flag", "i64 far", "i32 n"]
    for n in (1, 3):
        bundle.launch("mixed", out := torch.zeros(2), n + 1, True, n << 30, n)
        assert out.tolist() == [n + 1, n]
    with pytest.raises(tritune.Error, match=r"needs pair_1 == n \+ 1, but pair_1 is 9 and n is 2"):
        bundle.launch("mixed", out, 9, True, 2 << 30, 2)


def test_a_loss_that_no_config_meets_costs_a_warning(export, monkeypatch, caplog):
    def times(self, point, example, indices):
        return {index: 1.1 if bool(index) == (point["n"] == 65) else 1 for index in indices}

    monkeypatch.setattr("tritune._bundle.measuring.Timer.times", times)
    export(tuned(scale, 8, 32), to_scale, sizes={"n": range(65, 82)})
    assert "no config is within the loss from n=65 to n=66; the best loses 10.0%" in caplog.text


def test_the_manuals_examples_run_as_twins(export, tmp_path, monkeypatch):
    monkeypatch.setitem(
        bundle_twins.BODIES, "scale", f"{bundle_twins.EACH} if (i < n) y[i] = by * x[i];"
    )
    monkeypatch.chdir(tmp_path)
    changes = [('"cuda"', '"cpu"'), ("(64, 256)", "(64,)"), ("range(1, 513)", "range(290, 302)")]
    manual.run("bundles.md", {"Loading in Python": "assert torch.equal(y, 3 * x)"}, changes)


OTHER, LAST = torch.ones(4), {}


def remembering(n):
    LAST["n"] = n
    return to_scale(n)


class Pruning(triton.runtime.Autotuner):
    def prune_configs(self, kwargs):
        return self.configs


def heuristic(function):
    return tuned(triton.heuristics({"EVEN": function})(scale), 8)


@pytest.mark.parametrize(
    "message, changes",
    [
        ("heuristic EVEN .* reads 'by'", {"kernel": heuristic(lambda a: a["by"] == 1)}),
        ("heuristic EVEN .* uses x.sum", {"kernel": heuristic(lambda a: a["x"].sum() < 0)}),
        ("heuristic EVEN .* uses x.all", {"kernel": heuristic(lambda a: torch.all(a["x"]))}),
        ("heuristic EVEN .* contents of 'x'", {"kernel": heuristic(lambda a: a["x"] == 0)}),
        (
            "pre_hook of BLOCK=8.* uses y.fill_",
            {"kernel": tuned(scale, 8, hook=lambda a: a["y"].fill_(1))},
        ),
        (
            "pre_hook of BLOCK=8.* no argument",
            {"kernel": tuned(scale, 8, hook=lambda a: OTHER.zero_())},
        ),
        ("its own prune_configs", {"kernel": Pruning(scale, scale.arg_names, [], [], None, None)}),
        ("its autotuner's post_hook", {"kernel": tuned(scale, 8, post_hook=print)}),
        ("grid function .* use // or", {"grid": lambda a: (int(a["n"] / 8) + 1,)}),
        (
            "grid function .* more than 64",
            {"grid": lambda a: (int(a["n"]),), "sizes": {"n": range(1, 99)}},
        ),
        ("depends on more than", {"grid": lambda a: (LAST["n"],), "arguments": remembering}),
        (
            "'by' changes with the sizes",
            {"arguments": lambda n: (*to_scale(n)[:2], n % 2 or 0.5, n)},
        ),
        (
            "by is 841 at n=29, so it is no sum",
            {"arguments": lambda n: (*to_scale(n)[:2], n * n, n)},
        ),
        ("gives n another value", {"arguments": lambda n: to_scale(n + 1)}),
        (
            "not contiguous",
            {"arguments": lambda n: (torch.ones(2 * n)[::2], *to_scale(n)[1:]), "zeroed": "x"},
        ),
        ("'z' is no array", {"zeroed": "z"}),
        ("dynamic names 'n'", {"dynamic": "n"}),
        ("'a b' is not a C identifier", {"name": "a b"}),
        ("taken unchecked", {"first_config": True, "cache": False}),
    ],
)
def test_what_cannot_be_expressed_is_refused_by_name(export, tmp_path, message, changes):
    (tmp_path / "k.bundle").write_text("an older bundle")
    with pytest.raises(tritune.InvalidError, match=message):
        export(**{"kernel": tuned(scale, 8), "arguments": to_scale} | changes)
    assert [path.read_text() for path in tmp_path.glob("k.*")] == ["an older bundle"]


def test_real_code_with_descriptors_and_scratch_reaches_the_driver(python, build_dir, rows):
    script = """
        import numpy, triton, triton.language as tl, tritune
        from types import SimpleNamespace
        from simple_kernels import TILES, double_tiles
        from tritune._library import arrays

        arrays._PLACES["cuda"] = (1,)  # the stand-in's memory is the host's

        @triton.jit
        def copy(x, y, n):
            source = tl.make_tensor_descriptor(x, [n, 64], [64, 1], [16, 64])
            target = tl.make_tensor_descriptor(y, [n, 64], [64, 1], [16, 64])
            target.store([tl.program_id(0) * 16, 0], source.load([tl.program_id(0) * 16, 0]))

        def ones(n):
            return numpy.ones((n, 64), "f")

        def tiles(n):
            form = {"shape": [n, 64], "strides": [64, 1], "block_shape": [1, 64], "padding": "zero"}
            return [SimpleNamespace(base=ones(n), **form) for _ in range(2)]

        options = {"sizes": {"n": range(17, 32)}, "isolate": False, "check": False}
        bundle = tritune.export_bundle(
            "scratch.bundle", copy, lambda n: (ones(n), ones(n), n),
            grid=lambda a: (triton.cdiv(a["n"], 16),), **options)
        assert bundle.workspace_bytes == 2 * 256, bundle.workspace_bytes
        x = ones(20)
        try:
            bundle.launch("copy", x, x, 20, workspace=x[0])
        except tritune.Error as error:
            print(error)
        bundle = tritune.export_bundle(
            "k.bundle", triton.autotune(TILES[1:2], [])(double_tiles), tiles,
            grid=lambda a: (triton.cdiv(a["source"].shape[0], a["ROWS"]),), **options)
        bundle.launch("double_tiles", x, x, 20)
    """
    said = python(script, env={"LD_LIBRARY_PATH": str(build_dir / "standin")})
    assert "needs a workspace of 512 bytes, and is given 256" in said
    (row,) = rows()
    assert (row["guards"], row["grid"]) == ("17 <= n <= 31", "cdiv(n, 16)")
    assert row["args"].startswith("descriptor(source, n, 64, 64, 1), n, 64, 64, 1, descriptor(")
