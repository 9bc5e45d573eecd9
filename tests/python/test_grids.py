"""Grid functions give Python's own result or error, whether they are computed in C or called."""

import functools
import random
import sys
import types
import weakref

import numpy as np
import pytest
import torch
import triton
import triton.language as tl

import tritune
from simple_kernels import total
from sources import X

SIZE = 1000
EDGES = [0, -1, -7, 2**31, 2**32 - 1, 2**32, 2**62, 2**63 - 1, -(2**63), 2**63, 2**70]
ODD = [True, 2.0, None, np.int64(5)]


def record(x, n, m=6, BLOCK: tl.constexpr = 4):
    pass


@pytest.fixture
def launch(twins):
    """Launches twice, and gives the grid and how often the second launch ran the function."""
    kernel = tritune.jit(record, do_not_specialize=["n", "m"])

    def run(function, *args, **kwargs):
        codes = []
        kernel[function](X, *args, **kwargs)
        twins.record[1:4] = 0
        sys.setprofile(lambda frame, event, _: event == "call" and codes.append(frame.f_code))
        try:
            kernel[function](X, *args, **kwargs)
        finally:
            sys.setprofile(None)
        return twins.grid, codes.count(getattr(function, "__code__", None))

    return run


def test_arithmetic_is_computed_without_a_call(launch):
    rows, cdiv = 9, triton.cdiv

    def named(META):
        """A docstring changes nothing."""
        return min(5, cdiv(rows, META["BLOCK"]) * 2), max(rows % 4, 0), -(-META["m"] // 4)

    assert launch(lambda meta: (triton.cdiv(SIZE, meta["BLOCK"]),), 1) == ((250, 1, 1), 0)
    assert launch(lambda meta: (meta["n"] + 1, rows - meta["m"]), m=2, n=4) == ((5, 7, 1), 0)
    assert launch(lambda meta: (4, 2), 1) == ((4, 2, 1), 0)
    assert launch(named, 1) == ((5, 1, 2), 0)
    assert launch(named, 1, 9, BLOCK=16) == ((2, 1, 3), 0)


def test_a_tensors_sizes_are_read_without_a_call(launch):
    def grid(meta):
        return tensor.shape[0] + 1, tensor.size(-1), tensor.numel() + meta["x"].numel() // 64

    for dtype in (torch.float32, torch.bool, torch.complex64, torch.float4_e2m1fn_x2):
        whole = torch.empty(2, 3, 5, dtype=dtype)
        for view in (whole, whole.mT, whole[:0], whole[0, :1].expand(7, 5), whole[1, 1]):
            tensor = view
            assert launch(grid, 1) == (grid({"x": X}), 0)
    tensor = torch.nn.Parameter(torch.empty(4, 6))
    assert launch(grid, 1) == ((5, 6, 25), 0)
    tensor = torch.eye(3).to_sparse()
    assert launch(grid, 1) == ((4, 3, 10), 0)
    tensor = torch.tensor(1.0)
    assert launch(lambda meta: (tensor.numel(),), 1) == ((1, 1, 1), 0)
    tensor.numel = lambda: 3
    assert launch(lambda meta: (tensor.numel(),), 1) == ((3, 1, 1), 0)


def test_a_config_gives_its_values(twins):
    configs = [triton.Config({"BLOCK": 8, "m": 3})]
    tritune.autotune(configs, [])(triton.jit(record))[lambda a: (a["BLOCK"], a["m"])](X, 5)
    assert twins.grid == (8, 3, 1)


def test_whatever_is_rebound_is_read_anew(launch, monkeypatch):
    rows = 3

    def grid(meta):
        return triton.cdiv(SIZE, 100), min(rows, 5)

    assert launch(grid, 1) == ((10, 3, 1), 0)
    rows = 4
    monkeypatch.setitem(globals(), "SIZE", 101)
    assert launch(grid, 1) == ((2, 4, 1), 0)
    with monkeypatch.context() as patch:
        patch.setitem(globals(), "min", max)
        assert launch(grid, 1) == ((2, 5, 1), 0)
    monkeypatch.setattr(triton, "cdiv", lambda x, y: 7)
    assert launch(grid, 1) == ((7, 4, 1), 1)
    grid.__code__ = (lambda meta: (rows, rows)).__code__
    assert launch(grid, 1) == ((4, 4, 1), 0)


def test_what_was_replaced_before_the_first_launch_is_called(python):
    script = """
    import builtins, functools, pytest, triton
    triton.cdiv = functools.wraps(triton.cdiv.fn)(lambda x, y: 7)
    import tritune, twins
    from test_grids import X, record
    seen = twins.Twins(pytest.MonkeyPatch())
    builtins.min = lambda *args, real=min, **kwargs: 5 if args == (4, 2) else real(*args, **kwargs)
    for grid in (lambda meta: (triton.cdiv(meta["n"], 2),), lambda meta: (min(meta["n"], 2),)):
        tritune.jit(record)[grid](X, 4)
        print(seen.grid[0])
    """
    assert python(script).split() == ["7", "5"]


def test_any_other_function_is_called_once_a_launch(launch):
    calls, shape, lazy = [], types.SimpleNamespace(rows=3), types.ModuleType("lazy")
    lazy.__getattr__ = lambda name: 3
    array, odd = np.zeros(3), X.as_subclass(type("Odd", (torch.Tensor,), {"numel": lambda _: 3}))

    def counting(meta):
        calls.append(meta["n"])
        return (meta["n"],)

    def guarded(meta):
        try:
            return (meta["n"] // 0,)
        except ZeroDivisionError:
            return (3,)

    for function in (
        counting,
        guarded,
        lambda meta: (shape.rows,),
        lambda meta: (lazy.rows,),
        lambda meta: (array.shape[0],),
        lambda meta: (odd.numel(),),
        lambda meta: (len(array),),
        lambda meta: (triton.cdiv(y=2, x=meta["m"]),),
        lambda meta: (min(meta["m"], 9, meta["n"]),),
        lambda meta: (meta["n"] if meta["m"] else 1,),
        lambda meta: [meta["n"]],
        lambda meta, n=3: (n,),
        lambda *args: (args[0]["n"],),
        eval("lambda meta: (" + "+".join(70 * ["meta['n']"]) + "-207,)"),
    ):
        assert launch(function, 3) == ((3, 1, 1), 1)
    assert launch(functools.partial(counting), 2)[0] == (2, 1, 1)
    assert calls == [3, 3, 2, 2]


def test_a_function_may_move_a_tensor(twins):
    configs = [triton.Config({"BLOCK": block}) for block in (4, 8)]
    tuned = tritune.autotune(configs, [], isolate=False)(triton.jit(record))
    for kernel in (tritune.jit(record), tuned):
        variants = []
        for offset in (0, 1, 4):
            memory, work = torch.zeros(64), torch.zeros(1)

            def grid(meta, memory=memory, offset=offset):
                meta["x"].set_(memory[offset:])
                return (1,)

            variants.append(kernel[grid](work, 5))
            assert twins.arguments[0] == memory.data_ptr() + 4 * offset
        assert variants[0] is variants[2] is not variants[1]


def test_a_tuning_takes_the_tensors_as_the_function_leaves_them(twins):
    def grid(meta):
        meta["x"].set_(torch.ones(65)[1:])
        meta["out"].set_(torch.full((1,), 9.0))
        return (64 // meta["BLOCK"],)

    configs = [triton.Config({"BLOCK": b}, pre_hook=lambda a: a["out"].zero_()) for b in (4, 8, 16)]
    kernel = tritune.autotune(configs, [])(total)
    kernel[grid](torch.ones(64), torch.zeros(1), 64)
    assert [outcome.verdict for outcome in kernel.report.outcomes] == 3 * ["passed"]


def test_errors_come_from_the_function(launch):
    def unbound(meta):
        return (later,)

    for function, kind in (
        (unbound, NameError),
        (lambda meta: (meta["num_warps"],), KeyError),
        (lambda meta: (triton.cdiv(1, meta["n"] - 1),), ZeroDivisionError),
        (lambda meta: (triton.no_such_name,), AttributeError),
        (lambda meta: (SIZE(1, 2),), TypeError),
        (lambda meta: (SIZE.numel(),), AttributeError),
        (lambda meta: (X.shape[1],), IndexError),
        (lambda meta: (X.size(-2),), IndexError),
        (lambda meta: (X.size(True),), TypeError),
    ):
        with pytest.raises(kind) as caught:
            launch(function, 1)
        assert function.__name__ in [entry.name for entry in caught.traceback]
    later = 1
    with pytest.raises(TypeError, match="keyword-only"):
        launch(lambda meta, *, n: (meta["n"],), 1)
    with pytest.raises(ValueError, match="one to three integers"):
        launch(lambda meta: (SIZE, 1, 1, 1), 1)


def any_expression(rng, depth):
    if depth == 0 or rng.random() < 0.2:
        return rng.choice(["a", "b", "c", 'meta["n"]', 'meta["m"]', 'meta["BLOCK"]', "3", "300"])
    forms = ["({} + {})", "({} - {})", "({} * {})", "({} // {})", "({} % {})", "(-{})"]
    forms += ["triton.cdiv({}, {})", "min({}, {})", "max({}, {})"]
    return rng.choice(forms).format(any_expression(rng, depth - 1), any_expression(rng, depth - 1))


@pytest.mark.filterwarnings("ignore:.*encountered in:RuntimeWarning")
def test_random_functions_give_what_python_gives(launch):
    rng, computed, refused = random.Random(3), 0, 0
    for _ in range(3000):
        axes = [any_expression(rng, 3) for _ in range(rng.randint(1, 3))]
        # The remainder keeps the grid small, and shows most bits of a large value.
        text = "".join(f"{axis} % 11 + 1, " for axis in axes)
        pool = rng.choices([range(1, 200), EDGES, ODD], [12, 5, 1], k=3)
        a, b, c = map(rng.choice, pool)
        function = eval(f"lambda a, b: lambda meta: ({text})", {"triton": triton, "c": c})(a, b)
        n = rng.randrange(-50, 200)
        try:
            wanted = tuple(map(range, function({"n": n, "m": 6, "BLOCK": 4})))
        except (ArithmeticError, TypeError) as error:
            refused += 1
            with pytest.raises(type(error)):
                launch(function, n)
            continue
        grid, calls = launch(function, n)
        assert grid == (*map(len, wanted), 1, 1)[:3], (text, a, b, c, n)
        computed += not calls
    assert computed > 1000 and refused > 100


@pytest.mark.parametrize("size", [-1, 2**32, 2**64 + 1])
def test_an_axis_out_of_range_is_refused(launch, size):
    with pytest.raises(ValueError, match="one to three integers"):
        launch(lambda meta: (1, size), 1)


def test_neither_values_nor_unbounded_code_are_kept(twins):
    kernel, size = tritune.jit(record), 10**6
    function = eval("lambda size: lambda meta: (size % 7,)")(size)
    kernel[function](X, 1)
    watched = (function, function.__code__, function.__closure__, function.__globals__, size)
    counts = list(map(sys.getrefcount, watched))
    for _ in range(100):
        kernel[function](X, 1)
    assert list(map(sys.getrefcount, watched)) == counts
    code = weakref.ref(function.__code__)
    del function, watched
    for number in range(4100):
        kernel[eval(f"lambda meta: (meta['n'] + {number % 3},)")](X, 1)
        assert twins.grid == (1 + number % 3, 1, 1)
    assert code() is None
