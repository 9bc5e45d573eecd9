"""A launch that is bound in the background, to tensors in the library's snapshot."""

import dataclasses
import time
from typing import Any

from .._library.errors import Error, Status
from .._tuning import Request
from .first_launch import FirstLaunch, _BoundConfig


class LaterLaunch(FirstLaunch):
    def _bind(self, config: Any, grid: Any) -> _BoundConfig:
        time.sleep(0)  # a launching thread that waits for the GIL gets it
        return super()._bind(config, grid)

    def request_on(self, stream: int, addresses: list[int]) -> Request:
        """The launching thread has done the reset, and PyTorch's memory is the program's."""
        request = self.request()
        if self.is_hooked:
            raise Error("its hooks have to run around each trial", Status.UNAVAILABLE)
        pairs = zip(request.buffers, addresses, strict=False)
        if len(request.buffers) != len(addresses) or any(
            buffer.address != address and 0 not in (buffer.shape or ()) for buffer, address in pairs
        ):
            raise Error("a hook or a heuristic gives it other tensors", Status.UNAVAILABLE)
        return dataclasses.replace(
            request,
            stream=stream,
            prepare=lambda: None,
            make_room=lambda: None,
            is_in_background=True,
        )
