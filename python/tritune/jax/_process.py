"""What holds for the whole process: settings, jax-triton's target, and the other processes."""

import importlib.util
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax

from .. import _native
from .._library.errors import Error, InvalidError, Status
from .._library.settings import Settings, Value
from . import _private
from ._pallas import plain
from ._primitive import TARGET

_values: dict[str, Value] = {}
_overrides: dict[str, Value] = {}
_replaced_target: str | None = None


def current_settings(**overrides: Value) -> Settings:
    return Settings({**_values, **overrides})


def handler_values() -> dict[str, Value]:
    """The settings of the calls in a program."""
    values = dict(_values)
    if _replaced_target and not (Settings(values)["ptxas"] or os.getenv("TRITON_PTXAS_PATH")):
        values["ptxas"] = _private.bundled_ptxas()
    return values


def _apply() -> None:
    values = handler_values() | _overrides
    given = Settings.shared_exchange or any(value is not None for value in values.values())
    _native.xla_configure(Settings(values).handle if given else None)


@contextmanager
def overriding(**overrides: Value) -> Iterator[None]:
    """For the calls in the programs that are compiled meanwhile, in place of any outer ones."""
    global _overrides
    outer, _overrides = _overrides, overrides
    try:
        _apply()
        yield
    finally:
        _overrides = outer
        _apply()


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
