"""Rules for calls, branches and loops.

A *carry* is a value that one iteration of a loop hands to the next. Triton pipelines the loads of
`for` loops only, so a loop with a carry that counts becomes one.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from jax.extend.core import Literal

from .._pallas import private
from .values import BOOL, INT32, RefusalError, Value, call, constant, is_signed, type_name, where
from .writer import Writer, rule


@rule("jit", "closed_call", "core_call", "eval_jaxpr", "remat2", "checkpoint")
@rule("custom_jvp_call", "custom_vjp_call")
def _call(writer: Writer, equation: Any, *operands: Any) -> list[Value]:
    traced = equation.params.get("call_jaxpr") or equation.params["jaxpr"]
    if private.is_users_function(traced):
        return writer.run(traced, operands)
    with writer.keeping_origin():
        return writer.run(traced, operands)


def _variable(writer: Writer, like: Any) -> Value:
    return Value(writer.new_name(), like.dtype, tuple(like.shape))


@rule("cond")
def _branch(writer: Writer, equation: Any, index: Value, *operands: Any) -> list[Value]:
    branches = equation.params["branches"]
    results = [_variable(writer, each.aval) for each in equation.outvars]
    for number, branch in enumerate(branches):
        test = f"{'elif' if number else 'if'} {index} == {number}"
        with writer.block("else" if 0 < number == len(branches) - 1 else test):
            writer.assign(results, writer.run(branch, operands))
    return results


def _start_carries(writer: Writer, starts: Sequence[Value]) -> list[Value]:
    """Triton finds a loop's carries by looking for variables whose value the body changes. If two
    start as one value, it would overlook that one gets the other's. So one starts as a copy."""
    carries, values, kinds = [_variable(writer, start) for start in starts], [], set()
    for start in starts:
        kind = start.dtype, start.shape
        may_be_shared = start.known is None and kind in kinds
        values.append(where(constant(True, BOOL), start, start) if may_be_shared else start)
        kinds |= {kind} if start.known is None else set()
    for carry, value in zip(carries, values, strict=True):
        writer.assign([carry], [value])
    return carries


def _is_counter(body: Any, consts: int, carry: int) -> bool:
    """Whether the body adds 1 to this carry."""
    jaxpr = private.open_jaxpr(body)[0]
    before, after = jaxpr.invars[consts + carry], jaxpr.outvars[carry]
    kind = before.aval
    if kind.shape or not is_signed(kind.dtype) or kind.dtype.itemsize < 4:
        return False
    return any(
        each.primitive.name == "add"
        and each.outvars[0] is after
        and each.invars[0] is before
        and isinstance(each.invars[1], Literal)
        and each.invars[1].val == 1
        for each in jaxpr.eqns
    )


def _for_loop(
    writer: Writer,
    body: Any,
    operands: Sequence[Any],
    counter: int | None,
    bounds: tuple[Value, Value],
    options: str = "",
) -> list[Value]:
    """The operands are the body's constants and then the carries. The loop's index takes the place
    of the carry numbered `counter`."""
    split = len(operands) - len(private.open_jaxpr(body)[0].outvars)
    consts, starts = operands[:split], operands[split:]
    kept = [number for number in range(len(starts)) if number != counter]
    carries, index = _start_carries(writer, [starts[n] for n in kept]), writer.new_name()
    low, high = (str(b if b.known is None or b.dtype != INT32 else b.known) for b in bounds)

    def with_counter(value: Value) -> list[Value]:
        return carries if counter is None else [*carries[:counter], value, *carries[counter:]]

    with writer.block(f"for {index} in tl.range({low}, {high}{options})"):
        # In Triton's interpreter the index is a Python integer.
        typed = Value(f"tl.cast({index}, {type_name(bounds[0].dtype)})", bounds[0].dtype)
        typed = typed if bounds[0].most is None else replace(typed, most=bounds[1].most)
        results = writer.run(body, [*consts, *with_counter(writer.let(typed))])
        writer.assign(carries, [results[number] for number in kept])
    return with_counter(call("tl.maximum", *bounds))


@rule("scan")
def _scan(writer: Writer, equation: Any, *operands: Any) -> list[Value]:
    body, length, unroll = (equation.params[name] for name in ("jaxpr", "length", "unroll"))
    jaxpr = private.open_jaxpr(body)[0]
    pairs = zip([*equation.invars, *equation.outvars], [*jaxpr.invars, *jaxpr.outvars], strict=True)
    if any(outer.aval.shape != inner.aval.shape for outer, inner in pairs):
        raise RefusalError("a scan may have only carries; index a Ref in its body")
    consts = len(operands) - len(equation.outvars)
    counter = next((n for n in range(len(equation.outvars)) if _is_counter(body, consts, n)), None)
    low = constant(0, INT32) if counter is None else operands[consts + counter]
    factor = length if unroll is True or unroll == 0 else int(unroll)
    options = f", loop_unroll_factor={factor}" if factor > 1 else ""
    return _for_loop(writer, body, operands, counter, (low, writer.let(low + length)), options)


def _find_count(params: Any, tested: Sequence[Any]) -> tuple[int, Value] | None:
    """The carry that a while loop counts with, and its fixed end, if that is all its test says.
    `tested` has the test's operands."""
    test, body = (private.open_jaxpr(params[name])[0] for name in ("cond_jaxpr", "body_jaxpr"))
    if [each.primitive.name for each in test.eqns] != ["lt"] or test.outvars != test.eqns[
        0
    ].outvars:
        return None
    count, end = test.eqns[0].invars
    carries, consts = test.invars[params["cond_nconsts"] :], params["body_nconsts"]
    if count not in carries or not _is_counter(body, consts, carries.index(count)):
        return None
    if isinstance(end, Literal):
        return carries.index(count), constant(end.val, end.aval.dtype)
    if end in carries and body.outvars[at := carries.index(end)] is not body.invars[consts + at]:
        return None
    return carries.index(count), tested[test.invars.index(end)]


@rule("while")
def _while(writer: Writer, equation: Any, *operands: Any) -> list[Value]:
    params = equation.params
    test, body = params["cond_jaxpr"], params["body_jaxpr"]
    test_consts, rest = operands[: params["cond_nconsts"]], operands[params["cond_nconsts"] :]
    consts, starts = rest[: params["body_nconsts"]], rest[params["body_nconsts"] :]
    if found := _find_count(params, [*test_consts, *starts]):
        counter, end = found
        return _for_loop(writer, body, rest, counter, (starts[counter], end))
    (first,) = writer.run(test, [*test_consts, *starts])
    if first.shape:
        raise RefusalError("a loop's condition is a scalar, so vmap cannot make it differ")
    # The condition is no result of the loop. Before Triton 3.9 the compiler takes each carry for
    # the result of the same number, so the condition comes last.
    *carries, goes_on = _start_carries(writer, [*starts, first])
    with writer.block(f"while {goes_on}"):
        writer.assign(carries, writer.run(body, [*consts, *carries]))
        writer.assign([goes_on], writer.run(test, [*test_consts, *carries]))
    return carries
