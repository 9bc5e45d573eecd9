"""Agreement between ranks, through a torch.distributed store."""

import time
from typing import Any

from ._library.errors import Error, InvalidError, Status
from ._library.settings import Settings

__all__ = ["connect", "disconnect"]

_PREFIX = "tritune/"


class _TorchExchange:
    def __init__(self, store: Any, rank: int, ranks: int) -> None:
        self.store, self.rank, self.ranks = store, rank, ranks

    def _ask(self, method: str, *args: object) -> Any:
        try:
            return getattr(self.store, method)(*args)
        except RuntimeError as error:
            raise Error(f"the distributed store failed: {error}", Status.SYSTEM) from error

    def put(self, key: str, value: str) -> None:
        self._ask("compare_set", _PREFIX + key, "", value)

    def get(self, key: str, seconds: float) -> bytes:
        # The store's own wait would hold its client from the program's other threads, log every
        # timeout and ignore Ctrl-C.
        deadline = time.monotonic() + seconds
        while not self._ask("check", [_PREFIX + key]):
            left = deadline - time.monotonic()
            if left <= 0:
                raise Error(f"no rank has published {key}", Status.NOT_FOUND)
            time.sleep(min(left, 0.02))
        return bytes(self._ask("get", _PREFIX + key))


def connect(store: Any = None, rank: int | None = None, world_size: int | None = None) -> None:
    """From now on this process agrees on winners with the other ranks, and shares batches.

    What is left out comes from torch.distributed's default process group.
    """
    if store is None or rank is None or world_size is None:
        import torch.distributed as group

        if not group.is_initialized():
            raise InvalidError("there is no default process group: give store, rank and world_size")
        store = group.distributed_c10d._get_default_store() if store is None else store
        rank = group.get_rank() if rank is None else rank
        world_size = group.get_world_size() if world_size is None else world_size
    if not 0 <= rank < world_size:
        raise InvalidError(f"rank {rank} is not among {world_size} ranks, which count from 0")
    Settings.shared_exchange = _TorchExchange(store, rank, world_size)


def disconnect() -> None:
    """Later tunings are this process's own."""
    Settings.shared_exchange = None
