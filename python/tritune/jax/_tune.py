"""tune: all the kernels of a function as one batch."""

import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax

from .. import _native
from .._batch import Batch
from .._library.call import Call
from .._library.errors import InvalidError
from .._library.report import Report, parse_report
from .._library.settings import Settings, settings
from . import _made_up, _process, _reference, _sites
from ._leaves import Leaves
from ._primitive import PLATFORMS


def _load(lowered: _sites.LoweredCall) -> Call:
    """As the XLA handler does."""
    attributes, names = dict(lowered.attributes), settings()
    own = {name: value for name, value in attributes.items() if name in names}
    values = _process.handler_values() | own | {"made_up_inputs": True}
    call = Call.load(lowered.opaque, reference=None, matmul=attributes.get("matmul"), **values)
    _reference.attach(call._handle, attributes)
    return call


def _tune_without_running(function: Callable[..., object], leaves: Leaves) -> list[Report]:
    module = jax.jit(leaves.on_arrays(function)).lower(*leaves.arrays).compiler_ir()
    if not (found := _sites.find_calls(module)):
        return []
    calls, batch = list(map(_load, found)), Batch(**_process.handler_values())
    driver = calls[0].driver
    device = _made_up.tuning_device(PLATFORMS[driver])
    memory = _made_up.Memory([each.layout for each in found], device, driver)
    for call, lowered in zip(calls, found, strict=True):
        _native.batch_add(
            batch._handle, call._handle, memory.stream, memory.buffers(lowered.layout)
        )
    return batch.tune()


def _run_and_capture(run: Callable[[], object], directory: Path) -> tuple[list[Report], bool]:
    """Returns the reports that the run gives, and whether those are all.

    A reference cannot go into a capture, so its call is tuned when the run comes to it. Nor can a
    call's former names, so a run that finds all that require_stored asks for is enough."""
    own, log = _process.current_settings(), directory / "log"
    log.touch()
    _reference.call_settings = {"first_config": own["first_config"], "capture": ""}
    try:
        with _process.overriding(
            capture=directory, first_config=True, require_stored=False, log_file=log
        ):
            jax.clear_caches()
            jax.block_until_ready(run())
            jax.effects_barrier()
    finally:
        _reference.call_settings = {}
        jax.clear_caches()
    records = [(json.loads(line), line.decode()) for line in log.read_bytes().splitlines()]
    are_stored = all(record["choice"] in ("stored", "only") for record, _ in records)
    are_all = are_stored and own["require_stored"] == "1" and not Settings.shared_exchange
    distinct = {
        (record["problem"], *(each["identity"] for each in record["candidates"])): line
        for record, line in records
        if are_all or "; reference " in record["key"]["arguments"]
    }
    reports = list(map(parse_report, distinct.values()))
    if own["log_file"]:
        with open(own["log_file"], "a", encoding="utf-8") as file:
            file.writelines(f"{report.json}\n" for report in reports)
    return reports, are_all


def _tune_by_running(run: Callable[[], object]) -> list[Report]:
    with tempfile.TemporaryDirectory(prefix="tritune-") as directory:
        reports, are_all = _run_and_capture(run, Path(directory))
        if are_all or not any(Path(directory).glob("*.capture")):
            return reports
        device = jax.local_devices()[0]
        batch = Batch(**_process.handler_values())
        batch.add_captures(directory, 0 if device.platform == "cpu" else device.local_hardware_id)
        return reports + batch.tune()


def tune(function: Callable[..., object], /, *args: Any, **kwargs: Any) -> list[Report]:
    """Tunes every kernel that `function(*args, **kwargs)` launches as one batch, which connected
    processes divide. Returns a report for each distinct problem.

    If any argument holds a jax.ShapeDtypeStruct, the function is only lowered. The kernels in it,
    also those of branches that a run would not take, are tuned on made-up data.

    Otherwise it runs the function once to learn the kernels' real inputs, with the first config of
    each that fits, unchecked. No other thread may compile meanwhile. It clears JAX's caches.
    """
    if _process.current_settings()["cache"] == "0" and not Settings.shared_exchange:
        raise InvalidError("with the cache setting off, tune() has nowhere to keep its results")
    if any(isinstance(leaf, jax.ShapeDtypeStruct) for leaf in jax.tree.leaves((args, kwargs))):
        return _tune_without_running(function, Leaves(args, kwargs))
    return _tune_by_running(lambda: function(*args, **kwargs))
