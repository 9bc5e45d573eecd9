"""What holds for the whole process: settings, jax-triton's target, and the other processes."""

import importlib.util
import math
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax

from .. import _native
from .._batch import Batch
from .._library.errors import Error, InvalidError, Status
from .._library.report import Report
from .._library.settings import Settings, Value
from . import _private
from ._pallas import plain
from ._primitive import TARGET

_values: dict[str, Value] = {}
_replaced_target: str | None = None


def current_settings(**overrides: Value) -> Settings:
    return Settings({**_values, **overrides})


def _apply(**overrides: Value) -> None:
    values = {**_values, **overrides}
    if _replaced_target and not (Settings(values)["ptxas"] or os.getenv("TRITON_PTXAS_PATH")):
        values["ptxas"] = _private.bundled_ptxas()
    given = Settings.shared_exchange or any(value is not None for value in values.values())
    _native.xla_configure(Settings(values).handle if given else None)


def configure(**settings: Value) -> None:
    """Replaces the settings for the functions that JAX compiles from now on."""
    global _values
    Settings(settings)
    _values = settings
    _apply()


def _jax_triton() -> Any:
    try:
        library = importlib.import_module("jax_triton").triton_lib
    except ModuleNotFoundError as error:
        if error.name != "jax_triton":
            raise
        library = None
    if not hasattr(library, "CUSTOM_CALL_TARGET_NAME"):
        message = "install() needs jax-triton 0.4; tritune.jax.triton_call does without it"
        raise Error(message, Status.UNAVAILABLE)
    return library


def _retarget(target: str, replaced: str | None) -> None:
    global _replaced_target
    _jax_triton().CUSTOM_CALL_TARGET_NAME, _replaced_target = target, replaced
    _apply()
    jax.clear_caches()


def install(*, pallas: bool = False) -> None:
    """Sends jax-triton's calls to tritune. With `pallas` it also sends those of JAX's pallas_call,
    and jax-triton need not be installed. Jitted functions compile again at their next use."""
    if pallas:
        plain.send_all(True)
    if not _replaced_target and (not pallas or importlib.util.find_spec("jax_triton")):
        _private.bundled_ptxas()  # fails on too old a JAX before anything is changed
        _retarget(TARGET, _jax_triton().CUSTOM_CALL_TARGET_NAME)


def uninstall() -> None:
    """Gives the calls that `install` took back to JAX."""
    plain.send_all(False)
    if _replaced_target:
        _retarget(_replaced_target, None)


class _Exchange:
    """Holds no client, which jax.distributed.shutdown must be able to destroy."""

    rank = ranks = 0

    def _ask(self, method: str, expected: str, *args: object) -> Any:
        """None where the service answers with the expected code."""
        client = _private.distributed_state()[0]
        if client is None:
            raise Error("jax.distributed has been shut down", Status.SYSTEM)
        try:
            return getattr(client, method)(*args)
        except RuntimeError as error:
            if not str(error).startswith(expected):
                raise Error(f"JAX's key-value service failed: {error}", Status.SYSTEM) from error
        return None

    def put(self, key: str, value: str) -> None:
        self._ask("key_value_set", "ALREADY_EXISTS", key, value)

    def get(self, key: str, seconds: float) -> bytes:
        value: bytes | None = self._ask("key_value_try_get_bytes", "NOT_FOUND", key)
        if value is None and seconds > 0:
            wait = math.ceil(seconds * 1000)
            value = self._ask("blocking_key_value_get_bytes", "DEADLINE_EXCEEDED", key, wait)
        if value is None:
            raise Error(f"no process has published {key}", Status.NOT_FOUND)
        return value


# Executables keep its address for as long as they live.
_exchange = _Exchange()


def connect() -> None:
    """From now on this process agrees on winners with the others of jax.distributed, and shares
    batches with them."""
    client, rank, ranks = _private.distributed_state()
    if client is None:
        raise InvalidError("connect() comes after jax.distributed.initialize()")
    _exchange.rank, _exchange.ranks = rank, ranks
    Settings.shared_exchange = _exchange
    _apply()


def disconnect() -> None:
    """Functions that are compiled later are tuned by this process alone."""
    Settings.shared_exchange = None
    _apply()


def tune(function: Callable[..., object], /, *args: Any, **kwargs: Any) -> list[Report]:
    """Tunes every kernel that `function(*args, **kwargs)` launches as one batch, which connected
    processes divide. Returns a report for each distinct problem.

    To learn the kernels' real inputs it runs the function once, with the first config of each that
    fits, unchecked. No other thread may compile meanwhile. It clears JAX's caches.
    """
    if current_settings()["cache"] == "0" and not Settings.shared_exchange:
        raise InvalidError("with the cache setting off, tune() has nowhere to keep its results")
    with tempfile.TemporaryDirectory(prefix="tritune-") as directory:
        _apply(capture=directory, first_config=True, require_stored=False)
        try:
            jax.clear_caches()
            jax.block_until_ready(function(*args, **kwargs))
            jax.effects_barrier()
        finally:
            _apply()
            jax.clear_caches()
        if not any(Path(directory).iterdir()):
            return []
        device = jax.local_devices()[0]
        batch = Batch(**_values)
        batch.add_captures(directory, 0 if device.platform == "cpu" else device.local_hardware_id)
        return batch.tune()
