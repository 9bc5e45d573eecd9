"""Rules for what only a kernel has: its place in the grid, hints, barriers, assembly, printing."""

from dataclasses import replace
from typing import Any

from .values import RefusalError, Value, call, type_name, widen
from .writer import Writer, rule


@rule("program_id")
def _program_id(writer: Writer, equation: Any) -> Value:
    return writer.program_ids[int(equation.params["axis"])]


@rule("axis_index")
def _axis_index(writer: Writer, equation: Any) -> Value:
    if (name := equation.params["axis_name"]) not in writer.named_ids:
        raise RefusalError(f"the grid has no axis named {name!r}")
    return writer.named_ids[name]


@rule("multiple_of", "max_contiguous")
def _hint(_: Writer, equation: Any, x: Value) -> Value:
    name, values = equation.primitive.name, tuple(map(int, equation.params["values"]))
    if len(values) != max(len(x.shape), 1):
        raise RefusalError(f"it takes a number for each axis of {x.shape}, not {values}")
    if x.known is not None:
        return x
    multiple = values[0] if name == "multiple_of" and not x.shape else x.multiple
    return replace(x, text=f"tl.{name}({x}, {list(values)})", multiple=multiple)


@rule("debug_barrier_p")
def _barrier(writer: Writer, _: Any) -> list[Value]:
    writer.write("tl.debug_barrier()")
    return []


@rule("elementwise_inline_asm_p")
def _assembly(writer: Writer, equation: Any, *operands: Value) -> list[Value]:
    asm, constraints, pack = (equation.params[name] for name in ("asm", "constraints", "pack"))
    if asm.startswith("tanh.approx.") and isinstance(writer.arch, str):
        # This is approx_tanh, which is traced as NVIDIA's instruction.
        x = widen(operands[0])
        return [call("libdevice.fast_tanhf" if x.dtype.itemsize == 4 else "libdevice.tanh", x)]
    if asm.startswith("tanh.approx.f64"):
        raise RefusalError("NVIDIA has no approximate tanh for float64")
    shape = operands[0].shape if operands else ()
    results = [Value(writer.new_name(), each.aval.dtype, shape) for each in equation.outvars]
    types = "".join(f"{type_name(each.dtype)}, " for each in results)
    arguments = f"{asm!r}, {constraints!r}, [{', '.join(map(str, operands))}], ({types})"
    names = "".join(f"{each}, " for each in results)
    writer.write(
        f"{names} = tl.inline_asm_elementwise({arguments}, is_pure=True, pack={int(pack)})"
    )
    return results


@rule("debug_print")
def _print(writer: Writer, equation: Any, *operands: Value) -> list[Value]:
    params = equation.params
    if params["has_placeholders"] or params["static_args"]:
        raise RefusalError("it prints a fixed text and then arrays, so it has no placeholders")
    if params["ordered"]:
        raise RefusalError("the programs of a grid print in no order")
    # Triton takes printable ASCII, and makes it part of printf's format.
    text = "".join(c if " " <= c <= "~" or c in "\t\n" else ascii(c)[1:-1] for c in params["fmt"])
    arguments = [repr(text.replace("%", "%%")), *(str(widen(each)) for each in operands)]
    writer.write(f"tl.device_print({', '.join(arguments)})")
    return []
