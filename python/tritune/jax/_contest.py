"""Has the library check and time the configs of a whole function.

XLA runs them on its own streams, so to the library they are callbacks of the host driver: it times
them by the clock, and compares host copies of their results.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import jax
import numpy
from jax.extend.core import jaxpr_as_fun

from .. import _native
from .._library.call import tune_call
from .._library.errors import Error, Status
from .._library.output import current_phase
from .._library.report import Report
from . import _made_up, _process
from ._trial import Trial, byte_count

_RUNS = 8
"""In one program, so that the time to start it and to wait for it counts for little."""


class Entrant(NamedTuple):
    config: Mapping[str, Any]
    description: str
    identity: str
    traced: Any
    returned: Any
    """The types of its results, as a tree of texts."""


def _plain(array: Any) -> Any:
    is_key = jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key)
    return jax.random.key_data(array) if is_key else array


def _repeated(traced: Any) -> Callable[..., list[Any]]:
    """The barrier keeps XLA from seeing that each run is like the last."""

    def step(carried: Any, _: None) -> Any:
        inputs, _ = jax.lax.optimization_barrier(carried)
        return (inputs, jaxpr_as_fun(traced)(*inputs)), None

    def run(*inputs: Any) -> list[Any]:
        results = [jax.numpy.zeros(kind.shape, kind.dtype) for kind in traced.out_avals]
        (_, results), _ = jax.lax.scan(step, (inputs, results), length=_RUNS)
        return list(map(_plain, results))

    return run


def _prepare(entrants: Sequence[Entrant], inputs: Sequence[Any]) -> list[Any]:
    """Each config's executable, or its exception. The first run tunes the kernels within."""
    with suppress(Exception):  # as one module, all their kernels compile at once
        jax.jit(lambda *xs: [jaxpr_as_fun(each.traced)(*xs) for each in entrants]).lower(*inputs)
    prepared = []
    for entrant in entrants:
        try:
            executable = jax.jit(_repeated(entrant.traced)).lower(*inputs).compile()
            jax.block_until_ready(executable(*inputs))
        except Exception as error:
            executable = error.with_traceback(None)
        prepared.append(executable)
    return prepared


class _Backend:
    """What the library calls."""

    space = None

    def __init__(self, entrants: Sequence[Entrant], inputs: Sequence[Any]) -> None:
        self._entrants, self._inputs = entrants, inputs
        self._prepared = _prepare(entrants, inputs)
        self._device = _native.xla_open_device("host", 0)
        self.types = jax.eval_shape(_repeated(entrants[0].traced), *inputs)

    def list_configs(self) -> list[tuple[object, ...]]:
        pairs = enumerate(self._entrants)
        return [(each.description, None, (1,), [], each.identity, tag) for tag, each in pairs]

    def compile(self, tag: int) -> list[tuple[object, ...]]:
        """Only Triton's refusals are lasting verdicts, since XLA may have lacked memory."""
        if isinstance(error := self._prepared[tag], Exception):
            raise Error(str(error), error.status if isinstance(error, Error) else Status.SYSTEM)
        return []

    def interrupt(self) -> None:
        """Nothing is compiled while the library waits."""

    def _run(self, tag: int, addresses: list[int] | None) -> None:
        results = jax.block_until_ready(self._prepared[tag](*self._inputs))
        if addresses:
            trial = Trial(self._device, addresses, self.types)
            for number, result in enumerate(jax.device_get(results)):
                trial.write(number, result)

    def launch(self, tag: int, _: int, addresses: list[int]) -> None:
        try:
            self._run(tag, None if current_phase() == "timing" else addresses)
        except jax.errors.JaxRuntimeError as error:
            raise Error(str(error), Status.SYSTEM) from error

    def run_reference(self, _: int, addresses: list[int]) -> None:
        ran = (tag for tag, each in enumerate(self._prepared) if not isinstance(each, Exception))
        self._run(next(ran), addresses)


def find_winner(
    name: str, key: str, entrants: Sequence[Entrant], inputs: Sequence[Any], made_up: bool
) -> Report:
    """`key` stands for the inputs, the device and the first config in the store."""
    flag = {"made_up_inputs": True} if made_up else {}
    with _process.overriding(**flag):
        backend = _Backend(entrants, inputs)
    unused = {"outputs": "", "uncompared": "", "capture": ""}
    settings = _process.current_settings(l2="warm", **unused, **flag)
    call = _native.call_create("host", name, key, b"")
    _native.call_configure(call, settings.handle)
    _native.call_add_backend(call, "jax", backend, True)
    reference = backend.run_reference
    _native.call_set_reference(call, reference)
    memory: list[Any] = [numpy.zeros(byte_count(kind), "uint8") for kind in backend.types]
    buffers = [
        _made_up.describe(kind, data.ctypes.data, is_result=True)
        for kind, data in zip(backend.types, memory, strict=True)
    ]
    try:
        return tune_call(call, 0, buffers)
    finally:
        del call
