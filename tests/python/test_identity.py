"""What makes stored code miss, and what does not."""

import importlib.util
import itertools
import sys

import pytest

from simple_kernels import add
from sources import X, source_of

LIBRARY = """
import triton, triton.language as tl
OFFSET = tl.constexpr(11)
UNUSED = tl.constexpr(12)

@triton.jit
def far(v):
    return v * 13
"""
PROGRAM = """
import triton, triton.language as tl, library
SCALE = tl.constexpr(21)
STEP = tl.constexpr(22)
DTYPE = tl.float16
TABLE = {"a": 23}
x = 24  # has the name of a parameter

@triton.constexpr_function
def looked_up(name):
    return TABLE[name] + 25

@triton.jit
def inner(v, step: tl.constexpr = STEP):
    return v + step + 26

@triton.jit
def outer(v):
    return inner(v) * SCALE

@triton.jit
def passed(v):
    return v - 27

def make(captured):
    @triton.jit
    def kernel(x, F: tl.constexpr):
        v = outer(library.far(F(tl.load(x)))) + library.OFFSET + looked_up("a") + captured + 28
        tl.store(x, v.to(DTYPE))
    return kernel

kernel = make(tl.constexpr(29))
"""


@pytest.fixture
def identity(tmp_path, monkeypatch):
    numbers = itertools.count()

    def load(name, text):
        path = tmp_path / f"{name}{next(numbers)}.py"
        path.write_text(text)
        spec = importlib.util.spec_from_file_location(name, path)
        monkeypatch.setitem(sys.modules, name, importlib.util.module_from_spec(spec))
        spec.loader.exec_module(sys.modules[name])
        return sys.modules[name]

    def after(old="", new=""):
        assert old in LIBRARY + PROGRAM
        load("library", LIBRARY.replace(old, new, 1))
        program = load("program", PROGRAM.replace(old, new, 1))
        return source_of(program.kernel, X, program.passed).identity

    return after


@pytest.mark.parametrize("old", ["11", "13", "21", "22", "23", "25", "26", "27", "28", "29", "16"])
def test_a_change_to_anything_that_the_kernel_uses_misses(identity, old):
    assert identity(old, "32") != identity()


@pytest.mark.parametrize(("old", "new"), [("12", "32"), ("24", "32"), ("\n", "\n\n# moved\n")])
def test_other_changes_do_not(identity, old, new):
    assert identity(old, new) == identity()


def test_constexprs_options_dtypes_targets_and_knobs_miss(monkeypatch):
    def identity(x=X, BLOCK=8, **more):
        return source_of(add, x, X, X, 4, BLOCK, **more).identity

    changes = [{}, {"BLOCK": 16}, {"BLOCK": 8.0}, {"num_warps": 8}, {"maxnreg": 64}]
    changes += [{"x": X.half()}, {"x": None}, {"arch": 80}, {"debug": True}]
    found = [identity(**change) for change in changes]
    monkeypatch.setenv("TRITON_F32_DEFAULT", "ieee")
    assert len({*found, identity()}) == len(changes) + 1


def test_an_identity_is_the_same_in_another_process(python):
    script = """
        import triton.language as tl
        from sources import X, source_of
        from simple_kernels import add, total
        print(source_of(add, X, X, X, 4, (total, tl.float16, frozenset("abc"))).code_key)
    """
    assert python(script, env={"PYTHONHASHSEED": "1"}) == python(
        script, env={"PYTHONHASHSEED": "2"}
    )
