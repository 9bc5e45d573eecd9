"""Runs triton_call on the CPU: the Triton IR that the compiler made becomes a host kernel in C.

It knows straight code on scalars, such as that of the kernels at the end of this file.
"""

import re

import jax
import triton
import triton.language as tl

import tritune
import tritune.jax as tj
from lowered import SM90
from tritune._triton import lowering
from tritune.jax import _primitive

TYPES = {"i1": "_Bool", "i32": "int32_t", "i64": "int64_t", "f32": "float"}
OPERATORS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "rem": "%"}
VALUE = r"%[\w.$-]+"


def c_type(text):
    pointer = re.fullmatch(r"!tt\.ptr<(\w+)>", text)
    return f"{TYPES[pointer[1]]} *" if pointer else TYPES[text]


def c_name(value):
    return "v" + value.encode().hex()


def expression(operation, rest):
    text, _, types = rest.partition(" : ")
    values, word = [c_name(each) for each in re.findall(VALUE, text)], text.split(",")[0]
    match operation.split("."):
        case "tt", "get_program_id" | "get_num_programs" as what:
            return f"(int32_t)p->{'id' if 'id' in what else 'count'}[{'xyz'.index(word)}]"
        case "tt", "addptr":
            return " + ".join(values)
        case "tt", "load":
            return f"*{values[0]}"
        case "tt", "store":
            return f"*{values[0]} = {values[1]}"
        case "tt", "atomic_rmw" if word == "fadd":
            return f"(*{values[0]} += {values[1]}) - {values[1]}"
        case "arith", "constant":
            return f"({c_type(types or 'i1')}){word.replace('true', '1')}"
        case "arith", "extsi" | "sitofp":
            return f"({c_type(types.split()[-1])}){values[0]}"
        case "arith", name:
            return f" {OPERATORS[name[:3]]} ".join(values)
    raise NotImplementedError(f"{operation} {rest}")


def to_c(ir):
    header, body = re.search(r"(?s)tt\.func public([^\n]*)\n(.*?)tt\.return", ir).groups()
    params = re.findall(rf"({VALUE}): ([\w!.<>]+)", header)
    lines = []
    for line in body.strip().splitlines():
        pattern = rf"\s*(?:({VALUE}) = )?([\w.]+) (.*?)( loc\(.*)?"
        result, operation, rest, _ = re.fullmatch(pattern, line).groups()
        start = f"__auto_type {c_name(result)} = " if result else ""
        lines.append(f"{start}{expression(operation, rest)};")
    declared = "".join(f", {c_type(kind)} {c_name(name)}" for name, kind in params)
    return f"void run(const tritune_program *p{declared}) {{ {' '.join(lines)} }}"


def install(assign=setattr):
    def make_kernel(binary, params, *_):
        return tritune.Kernel("run", params, driver="host", source=to_c(binary.texts["ttir"]))

    assign(lowering, "make_kernel", make_kernel)
    assign(_primitive, "require_platform", lambda *_: "cuda")


@triton.jit
def scale_kernel(x, by, out, BLOCK: tl.constexpr):
    for i in tl.static_range(BLOCK):
        at = tl.program_id(0) * BLOCK + i
        tl.store(out + at, tl.load(x + at) * tl.load(by))


def scale(x, by, blocks=(1, 2), **more):
    """x * by, where `by` has one element."""
    kernel = triton.autotune([triton.Config({"BLOCK": each}) for each in blocks], [])(scale_kernel)
    options = {"kernel": kernel, "out_type": jax.typeof(x), **SM90, **more}
    return tj.triton_call(x, by, grid=lambda meta: x.size // meta["BLOCK"], **options)
