"""What makes stored code miss, and what does not."""

import ast
import base64
import hashlib
import importlib.util
import itertools
import os
import sys

import pytest
import torch
import triton

import release_sources
import tritune
from simple_kernels import add
from sources import X, source_of
from tritune import _triton
from tritune._triton import installation
from tritune._triton.identity import outline
from tritune._triton.names import names_in

LIBRARY = """
import triton, triton.language as tl
OFFSET = tl.constexpr(11)
UNUSED = tl.constexpr(12)

@triton.jit
def far(v):
    return v * 13
"""
PROGRAM = """
import collections, dataclasses, enum, typing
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

class Base:
    @triton.jit
    def inherited(v):
        return v + 41

class Op(Base):
    _hidden = 42
    SHAPE = (43, 1)
    UNREAD = (44, 1)

    class Nested:
        VALUE = 45

    @staticmethod
    @triton.jit
    def apply(v):
        return Op.inherited(v) + Op._hidden + Op.SHAPE[0] + Op.Nested.VALUE + 46

def make(captured):
    @triton.jit
    def kernel(x, F: tl.constexpr):
        v = outer(library.far(F(tl.load(x)))) + library.OFFSET + looked_up("a") + captured + 28
        tl.store(x, Op.apply(v).to(DTYPE))
    return kernel

kernel = make(tl.constexpr(29))
"""


@pytest.fixture
def program(tmp_path, monkeypatch):
    numbers = itertools.count()

    def load(name, text):
        path = tmp_path / f"{name}{next(numbers)}.py"
        path.write_text(text)
        spec = importlib.util.spec_from_file_location(name, path)
        monkeypatch.setitem(sys.modules, name, importlib.util.module_from_spec(spec))
        spec.loader.exec_module(sys.modules[name])
        return sys.modules[name]

    def after(old="", new="", more="", name="program"):
        assert old in LIBRARY + PROGRAM + more
        load("library", LIBRARY.replace(old, new, 1))
        return load(name, (PROGRAM + more).replace(old, new, 1))

    return after


@pytest.fixture
def identity(program):
    def after(*args, **kwargs):
        loaded = program(*args, **kwargs)
        return source_of(loaded.kernel, X, loaded.passed).identity

    return after


@pytest.mark.parametrize("old", [11, 13, 21, 22, 23, 25, 26, 27, 28, 29, 16, 41, 42, 43, 45, 46])
def test_a_change_to_anything_that_the_kernel_uses_misses(identity, old):
    assert identity(str(old), "32") != identity()


@pytest.mark.parametrize(
    ("old", "new"), [("12", "32"), ("24", "32"), ("44", "32"), ("\n", "\n\n# moved\n")]
)
def test_other_changes_do_not(identity, old, new):
    assert identity(old, new) == identity()


METHOD = "\n    def get(self):\n        return 51\n"
TUPLE = "class A(typing.NamedTuple):\n    a: int\n    b: int"
DATA = "@dataclasses.dataclass(frozen=True)\nclass A:\n    a: int\n    b: int = 2"
SLOTS = DATA.replace("frozen", "slots")
ENUM = "class A(enum.Enum):\n    a = 1"
PLAIN = "class A:\n    BLOCK = 8\n    def __init__(self):\n        self.a = 52"
TAGS = "class A:\n    class Tag: ...\nclass B:\n    class Tag: ...\n"


def using(expression, definitions, passed):
    """The rest of a program, whose kernel stores an expression of its argument F."""
    kernel = f"@triton.jit\ndef kernel(x, F: tl.constexpr):\n    tl.store(x, {expression})\n"
    return f"{definitions}\npassed = {passed}\n{kernel}"


@pytest.mark.parametrize(
    ("more", "old"),
    [
        (using("F.UNREAD[0]", "", "Op"), "44"),
        (using("getattr(F, 'UNREAD')[0]", "", "Op"), "44"),
        (using("F.UNREAD[0]", "class A(Op): ...", "A"), "44"),
        (using("F.UNUSED", "", "library"), "12"),
        (using("F.get(0)", f"class A:{METHOD}", "A"), "51"),
        (using("F()", f"class A:\n    @classmethod{METHOD}", "A.get"), "51"),
        (using("F.get()", TUPLE + METHOD, "A(1, 2)"), "51"),
        (using("F.get()", ENUM + METHOD, "A.a"), "51"),
        (using("F.get()", SLOTS + METHOD, "A(1)"), "51"),
        (using("F.a", SLOTS.replace("= 2", "= dataclasses.field(repr=False)"), "A(1, 51)"), "51"),
        (using("F[0]", DATA + METHOD.replace("get(self", "__getitem__(self, i"), "A(1)"), "51"),
        (using("F.b", f"{ENUM}\n    def __init__(self, _):\n        self.b = 51", "A.a"), "51"),
        (using("F().a", PLAIN, "A"), "52"),
        (using("type(F)().a", PLAIN, "A()").replace("= A()", "= A(); passed.a = 0"), "52"),
        (using("A(1).b", f"{TUPLE} = 51", "0"), "51"),
        (using("A(1, 2).a", "A = collections.namedtuple('A', 'b32 a b51')", "0"), "b32 a"),
        (using("isinstance(F, tuple)", "", "collections.namedtuple('A51', 'a')(1)"), "51"),
        (using("x.to(F)", f"class A(tl.core.base_type):{METHOD}", "A"), "51"),
        (using("F(Op)", "@triton.jit\ndef read(op):\n    return op.UNREAD[0]", "read"), "44"),
    ],
)
def test_a_change_to_a_member_that_the_code_can_reach_misses(identity, more, old):
    new = "a b32" if old == "b32 a" else "32"
    assert identity(more=more) == identity(more=more) != identity(old, new, more)


@pytest.mark.parametrize(
    "more",
    [
        using("F.a + x.type.element_ty.primitive_bitwidth", TUPLE + METHOD, "A(1, 2)"),
        using("F.a", "A = collections.namedtuple('A', 'a')", "A(1)"),
        using("A(F, 2).b", TUPLE, "1"),
        using("A(F.a, 2).b", TUPLE, "A(1, 2)"),
        using("F.a + F.b", DATA + METHOD, "A(1)"),
        using("F.a + F.b", SLOTS + METHOD, "A(1)"),
        using("F.a", f"{DATA}\n    def __post_init__(self): ...", "A(1)"),
        using("ONE.a", f"{DATA}\nONE = tl.constexpr(A(1))", "0"),
        using("A(1).b", DATA, "0"),
        using("F == A.a", ENUM + METHOD, "A.a"),
        using("F.a", PLAIN + METHOD, "A()"),
        using("F.BLOCK", f"class A:\n    BLOCK = 8\n    _lock = object(){METHOD}", "A"),
        using(
            "pi()", "import torch\n@triton.constexpr_function\ndef pi(): getattr(torch, 'pi')", 0
        ),
    ],
)
def test_classes_that_only_hold_data_add_nothing_to_the_first_releases_names(program, more):
    loaded = program(more=more)
    code = _triton.Code(loaded.kernel)
    assert code.digest == _triton.digest(outline(loaded.kernel))
    assert code.describe(loaded.passed) == outline(loaded.passed)


@pytest.mark.parametrize("expression", ["F == A.Tag", "F.__qualname__ == 'A.Tag'"])
def test_empty_classes_of_one_name_differ_by_their_place(identity, expression):
    more = using(expression, TAGS, "A.Tag")
    found = identity(more=more), identity("d = A.", "d = B.", more), identity(more=more, name="b")
    assert len(set(found)) == 3


def test_a_function_may_count_its_calls():
    calls = 0

    @triton.constexpr_function
    def counted():
        nonlocal calls
        calls += 1

    assert _triton.describe(counted) == outline(counted)


def test_a_frameworks_class_counts_by_its_name_alone():
    @triton.jit
    def annotated(x: torch.Tensor):
        pass

    assert _triton.describe(annotated) == outline(annotated)


def test_a_class_is_not_taken_for_a_method():
    assert _triton.describe((staticmethod, classmethod)).count("builtins.") == 2


def test_ordinary_kernels_have_the_names_that_the_first_release_gave_them(monkeypatch):
    assert release_sources.names() == [
        "5df8ead1fcdc c6104d52b6c9",
        "2c1b8e477758 9febd7585060",
        "323f287c262c ce439473b7a6",
        "67ba7407cee2 dd9afb1fe551",
        "d25930893498 b335fdb37d35",
    ]
    if triton.__version__ == "3.6.0":
        monkeypatch.setattr(os.path, "getsize", lambda _: 0)  # each Python has its own wheel
        digests = [_triton.Target(arch).digest for arch in (90, "gfx942")]
        assert digests == ["0cd5fe46b9c5aabadd52790ad8aa5df6", "7368ce813b67518375457f090bcd7e0e"]


@pytest.mark.parametrize("name", ["language/standard.py", "backends/nvidia/bin/ptxas"])
def test_a_file_that_is_not_the_wheels_misses(name, tmp_path, monkeypatch):
    def digest():
        installation.changed_files.cache_clear()
        try:
            return _triton.Target(90).digest
        finally:
            installation.changed_files.cache_clear()

    def write(text):
        file.write_text(text)
        os.utime(file, (record.stat().st_mtime + 1,) * 2)

    untouched = digest()
    file, record = tmp_path / "triton" / name, tmp_path / "pytorch_triton-3.dist-info" / "RECORD"
    for path in (file, record):
        path.parent.mkdir(parents=True)
    checksum = base64.urlsafe_b64encode(hashlib.sha256(b"first").digest()).decode().rstrip("=")
    record.write_text(f"triton/{name},sha256={checksum},5\n")
    monkeypatch.setattr(installation, "_ROOT", tmp_path / "triton")
    write("first")
    assert digest() == untouched
    write("other" if name.endswith(".py") else "another")
    assert digest() != untouched


@pytest.mark.skipif(triton.__version__.startswith("3.6."), reason="its hooks have no key")
def test_another_key_from_the_stages_hook_misses(monkeypatch):
    def hook(*_):
        return os.environ["HOOK_KEY"], ""

    monkeypatch.setattr(triton.knobs.runtime, "add_stages_inspection_hook", hook)
    found = set()
    for key in ("a", "b", "a"):
        monkeypatch.setenv("HOOK_KEY", key)
        found.add(_triton.Target(90).digest)
    assert len(found) == 2


AWKWARD = """
def kernel(x, n: tl.constexpr = lib.DEFAULT):
    '''It's lib.in_doc "quoted".'''
    a = 1.  # lib.in_comment's
    lib.after_number(f"{lib.in_field} lib.in_text", "lib.in_string # \\" lib.too", key=...)
    b = (lib  # a comment
         .split.further) + (SCALE).to(x) + call(x).of_result + x[0].of_item + 1.5e3
    c: only_here.kind = 2
    a += [each.member for each in lib.items]
"""


def test_names_are_those_of_the_syntax_tree():
    functions = [each for each in vars(triton.language).values() if hasattr(each, "src")]
    for source in [AWKWARD, *(each.src for each in functions)]:
        nodes, found = list(ast.walk(ast.parse(source))), names_in(source)
        read = [each for each in nodes if isinstance(getattr(each, "ctx", None), ast.Load)]
        paths = {tuple(ast.unparse(each).split(".")) for each in read}
        assert set(found.read) == {path for path in paths if all(map(str.isidentifier, path))}
        assert found.attributes == {each.attr for each in nodes if isinstance(each, ast.Attribute)}
        stored = [each for each in nodes if isinstance(each, ast.Name) and each not in read]
        parameters = {each.arg for each in nodes if isinstance(each, ast.arg)}
        assert found.bound == parameters | {each.id for each in stored}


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


def test_a_keys_text_has_only_the_outline_of_a_value(twins):
    @tritune.autotune([triton.Config({}, num_warps=n) for n in (2, 4)], ["pair"], isolate=False)
    @triton.jit
    def kernel(x, pair):
        pass

    kernel[(1,)](X, release_sources.Pair(1, 2))
    assert "pair=('first', 'count')(1, 2), x: " in kernel.report.json
