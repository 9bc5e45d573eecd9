"""The package's exceptions."""

from enum import IntEnum

from .report import Report


class Status(IntEnum):
    """The cause of an Error: the C library's tritune_status."""

    INVALID = 1
    NO_MEMORY = 2
    SYSTEM = 3
    UNAVAILABLE = 4
    NOT_FOUND = 5
    COMPILE_FAILED = 6
    DOES_NOT_FIT = 7
    TIMED_OUT = 8
    DRIVER = 9
    CONTEXT_LOST = 10
    NO_CANDIDATE = 11
    CHECK_FAILED = 12
    NOT_TUNED = 13
    CANCELLED = 14


class Error(RuntimeError):
    """A failure in tritune. One that ends a tuning has the verdicts so far in `report`. One from a
    batch has each problem's report in `reports`."""

    report: Report | None = None

    def __init__(self, message: str, status: Status = Status.INVALID) -> None:
        super().__init__(message)
        self.status = status
        self.reports: list[Report] = []


class InvalidError(Error, ValueError):
    """A bad argument, setting or file."""


class UnsupportedError(Error):
    """A kernel needs what only Triton's own launcher does."""

    def __init__(self, message: str) -> None:
        super().__init__(message, Status.UNAVAILABLE)


def make_error(status: int, message: str) -> Error:
    return (InvalidError if status == Status.INVALID else Error)(message, Status(status))
