"""Decides who gets a launch that PyTorch traces: an operator of tritune's, or Inductor."""

import copy
import threading
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch
from torch._dynamo.exc import RestartAnalysis, Unsupported
from torch._dynamo.variables import ConstantVariable
from torch._dynamo.variables.functions import TritonKernelVariable
from torch.utils._python_dispatch import _disable_current_modes

from .. import _patch, _summary, _triton
from .._launching.first_launch import map_arguments
from .._launching.launcher import Args, Kwargs
from .._library.errors import UnsupportedError
from .._library.output import log
from .._library.settings import Settings
from .._tuner import Tuner
from .examples import SYMBOLIC, example_of, is_dynamic, stored_winner, written_inputs
from .operators import operator_for
from .sites import Site, note_descriptor

_OLDEST = (2, 11)


class _Thread(threading.local):
    is_tracing = False
    """PyTorch traces a launch by making other autotuners of the kernel, which stay its own."""


_thread = _Thread()


class _Launch(NamedTuple):
    """The arguments of PyTorch's method."""

    tracer: Any
    variable: Any
    """It has the kernel and the grid."""
    args: Args
    kwargs: Kwargs
    tx: Any
    """Dynamo's state. Under `wrap_triton` there is none, and the arguments are no variables."""


def _tuner_of(kernel: Any) -> Tuner | None:
    if isinstance(kernel, Tuner):
        return None if kernel._is_left_to_triton else kernel
    return _patch.tuner_of(kernel) if isinstance(kernel, _triton.Autotuner) else None


def _refuse_other_processes(tx: Any) -> None:
    """An operator exists only in the process that has traced it. A graph that comes from
    `wrap_triton` may be exported, or be cached under a key that does not name the operator."""
    if tx is None:
        raise UnsupportedError("it is launched through wrap_triton")
    if tx.export or torch.compiler.is_exporting():
        raise UnsupportedError("the graph is exported")
    if tx.output.package is not None:
        raise UnsupportedError("the compiled function is saved for another process")


def _add_operator(tuner: Tuner, launch: _Launch) -> Any:
    _refuse_other_processes(launch.tx)
    site = Site(launch.tx, tuner._function, launch.args, launch.kwargs)
    site.add_grid(launch.variable.grid)
    values = site.traced_values
    for value in values:
        if not isinstance(value, (torch._subclasses.FakeTensor, *SYMBOLIC)):
            raise UnsupportedError(f"it takes a {type(value).__name__}")
    written = written_inputs(tuner, site)
    if not written:
        raise UnsupportedError("it writes none of its tensors")
    operator = operator_for(
        tuner._function, *site.launcher(launch.variable.kernel), values, written
    )
    launch.tx.output.create_proxy("call_function", operator, tuple(site.inputs), {})
    return ConstantVariable.create(None)


def _with_stored_winner(tuner: Tuner, launch: _Launch) -> _Launch | None:
    """The launch with that config alone."""
    args, kwargs, kernel = launch.args, launch.kwargs, launch.variable.kernel
    if launch.tx:
        site = Site(launch.tx, tuner._function, args, kwargs)
        args, kwargs = site.arguments(site.traced_values)
    if kernel.early_config_prune and is_dynamic([*args, *kwargs.values()]):
        return None  # the winner may be ruled out at other sizes
    with _disable_current_modes(), torch._C.DisableTorchFunction():  # these would trace
        winner = stored_winner(tuner, *map_arguments(tuple(args), kwargs, example_of))
    if not winner:
        return None
    lists = kernel.reset_to_zero, kernel.restore_value
    alone = _triton.Autotuner(kernel.fn, kernel.arg_names, [copy.copy(winner)], [], *lists)
    return launch._replace(variable=type(launch.variable)(alone, None, launch.variable.grid))


def _attempt(step: Callable[[Tuner, _Launch], Any], tuner: Tuner, launch: _Launch) -> Any:
    """Gives the step's result, or its failure as text. PyTorch's internals may have changed, and
    the program may be one that only Inductor can run, so no failure is final."""
    try:
        return step(tuner, launch)
    except RestartAnalysis:
        raise
    except Exception as error:
        return str(error) if isinstance(error, UnsupportedError) else repr(error)


def _refuse_hooks(values: Iterable[Any]) -> None:
    """Has PyTorch look at a kernel that `admit` has let pass. It breaks the graph for one that
    Inductor cannot take."""
    for value in values:
        if type(value) is TritonKernelVariable:
            TritonKernelVariable(value.kernel, None, value.grid)


def _route(original: Callable[..., Any], tuner: Tuner, launch: _Launch) -> Any:
    is_left = Settings(tuner._settings)["leave_to_inductor"] == "1"
    is_ours = not is_left and torch.__version__ >= _OLDEST
    if not is_ours:
        too_old = "PyTorch is older than {}.{}".format(*_OLDEST)
        reason = "leave_to_inductor is set" if is_left else too_old
    elif not isinstance(reason := _attempt(_add_operator, tuner, launch), str):
        return reason
    try:
        _refuse_hooks([launch.variable])
        narrowed = is_ours and _attempt(_with_stored_winner, tuner, launch)
        if isinstance(narrowed, _Launch):
            launch, reason = narrowed, f"{reason}; it gets the stored winner"
        result = original(*launch)
    except Unsupported:
        log.info("%s breaks the graph: %s", tuner._function.__name__, reason)
        raise
    _summary.note_left_to_inductor(tuner._function, reason)
    return result


# Each of these stands in for a method of PyTorch's, which is `original`.


def trace(original: Callable[..., Any], args: Args, kwargs: Kwargs) -> Any:
    """For a launch."""
    was_tracing, _thread.is_tracing = _thread.is_tracing, True
    try:
        is_known = not (was_tracing or kwargs) and len(args) == len(_Launch._fields)
        if is_known and (tuner := _tuner_of((launch := _Launch(*args)).variable.kernel)):
            return _route(original, tuner, launch)
        _refuse_hooks([*args, *kwargs.values()])
        return original(*args, **kwargs)
    finally:
        _thread.is_tracing = was_tracing


def admit(original: Callable[..., Any], args: Args, kwargs: Kwargs) -> Any:
    """For a kernel that the tracer meets. PyTorch would refuse its hooks, but an operator can run
    some, so that waits until `trace` has seen the launch."""
    is_dynamos = any(type(each) is TritonKernelVariable for each in args)
    if _thread.is_tracing or not is_dynamos or not any(map(_tuner_of, args)):
        return original(*args, **kwargs)
    with torch._inductor.config.patch(unsafe_ignore_unsupported_triton_autotune_args=True):
        return original(*args, **kwargs)


def make_descriptor(original: Callable[..., Any], args: Args, kwargs: Kwargs) -> Any:
    """For a call of `TensorDescriptor.from_tensor`, whose own arguments are the last two."""
    variable = original(*args, **kwargs)
    if not kwargs:
        note_descriptor(variable, *args[-2:])
    return variable
