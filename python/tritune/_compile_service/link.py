"""Messages between two processes."""

import fcntl
import os
import pickle
import select
import socket
import struct
import weakref
from contextlib import suppress
from typing import Any

_LENGTH = struct.Struct("Q")


class Link:
    """One end. Once the other is gone, sending and receiving raise EOFError."""

    def __init__(self, descriptor: int) -> None:
        self._socket = socket.socket(fileno=descriptor)
        self._socket.settimeout(None)

    def fileno(self) -> int:
        return self._socket.fileno()

    def send(self, message: object, attached: "Link | None" = None) -> None:
        body = pickle.dumps(message)
        data = _LENGTH.pack(len(body)) + body
        try:
            if attached:
                rights = socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", attached.fileno())
                data = data[self._socket.sendmsg([data], [rights], socket.MSG_NOSIGNAL) :]
            if data:
                self._socket.sendall(data, socket.MSG_NOSIGNAL)
        except ConnectionError:
            raise EOFError from None

    def has_message(self, seconds: float) -> bool:
        waiter = select.poll()
        waiter.register(self._socket, select.POLLIN)
        return bool(waiter.poll(seconds * 1000))

    def _read(self, size: int, descriptors: list[int]) -> bytes:
        data = b""
        while len(data) < size:
            try:
                more, attached, _, _ = socket.recv_fds(self._socket, size - len(data), 1)
            except ConnectionError:
                raise EOFError from None
            if not more:
                raise EOFError
            data += more
            descriptors += attached
        return data

    def receive(self, descriptors: list[int] | None = None) -> Any:
        """An attached link's descriptor is added to the list."""
        descriptors = [] if descriptors is None else descriptors
        (size,) = _LENGTH.unpack(self._read(_LENGTH.size, descriptors))
        return pickle.loads(self._read(size, descriptors))

    def hang_up(self) -> None:
        """Wakes both ends. Unlike `close`, it is safe while another thread uses this one."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._socket.close()


_own: weakref.WeakSet[Link] = weakref.WeakSet()


def _close_own() -> None:
    """A fork of the program that held these open would hide the program's end."""
    for link in list(_own):
        link.close()


os.register_at_fork(after_in_child=_close_own)


def make_links() -> tuple[Link, Link]:
    """This process's end, and the other's. Neither takes the place of a closed standard stream."""
    first, second = socket.socketpair()
    with first, second:
        ours = Link(fcntl.fcntl(first, fcntl.F_DUPFD_CLOEXEC, 3))
        try:
            first.close()
            theirs = Link(fcntl.fcntl(second, fcntl.F_DUPFD_CLOEXEC, 3))
        except OSError:
            ours.close()
            raise
    _own.add(ours)
    return ours, theirs
