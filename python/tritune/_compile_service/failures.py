"""Tells a job's own failure, which is final, from the machine's trouble, which is not."""

import errno
import os
import pickle
import re
import signal
import subprocess
from contextlib import suppress
from typing import NamedTuple

from .._library.errors import Error, Status

FAULTS = (signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGSEGV)
"""The signals that a program brings on itself. Any other, such as the out-of-memory killer's, says
nothing about the job."""

_SHELL_SIGNALS = range(129, 129 + 64)  # how a script reports its command's signal
_CROWDED_NUMBERS = (errno.EMFILE, errno.ENFILE, errno.EAGAIN, errno.ENOMEM)
# What Python, LLVM, the loader and ptxas say, where there is no error number.
_CROWDED_WORDS = re.compile(
    "can't start new thread|pthread_create failed|Resource temporarily unavailable"
    "|Too many open files"
)
_TROUBLE_WORDS = re.compile(
    "Memory allocation failure|Cannot allocate memory|LLVM ERROR: out of memory|std::bad_alloc"
    "|failed to map segment|No space left on device|Disk quota exceeded|Cannot find ptxas"
    "|fatal *: .*(could not be opened|Could not open|Failed to write)"
)


class Answer(NamedTuple):
    status: Status | None
    """None for success."""
    payload: bytes = b""
    """The result, or else the pickled exception if it has such a form."""
    message: str = ""
    crowded: bool = False
    """It lacked descriptors, processes or threads, which another job's end may free."""
    own: bytes = b""
    """What the job gave, if it came second to a claim. The rest is then the first job's answer."""
    seconds: float = 0
    """Of the processor, with those of the programs that the job ran."""


def _is_from_outside(exit_code: int) -> bool:
    number = exit_code - 128 if exit_code in _SHELL_SIGNALS else -exit_code
    return number > 0 and number not in FAULTS


def _failure(message: str, payload: bytes, is_trouble: bool, crowded: bool = False) -> Answer:
    crowded = crowded or bool(_CROWDED_WORDS.search(message))
    is_trouble = is_trouble or crowded or bool(_TROUBLE_WORDS.search(message))
    return Answer(Status.SYSTEM if is_trouble else Status.COMPILE_FAILED, payload, message, crowded)


def _pickled(error: BaseException | None) -> bytes:
    with suppress(Exception):
        if pickle.loads(dumped := pickle.dumps(error)):
            return dumped
    return b""


def of_exception(error: BaseException) -> Answer:
    if isinstance(error, Error):
        return Answer(error.status, _pickled(error.__cause__), str(error))
    chain = [error]
    while (cause := chain[-1].__cause__) and cause not in chain:
        chain.append(cause)
    root = chain[-1]
    message = f"{type(error).__name__}: {error}"
    if root is not error and str(root) not in message:
        message += f"\n{type(root).__name__}: {root}"
    # Triton raises its own error while it handles a tool's, and names no cause.
    tools = [e for e in (root, root.__context__) if isinstance(e, subprocess.CalledProcessError)]
    killed = any(_is_from_outside(each.returncode) for each in tools)
    crowded = isinstance(root, OSError) and root.errno in _CROWDED_NUMBERS
    is_trouble = killed or isinstance(root, OSError | MemoryError)
    return _failure(message, _pickled(error), is_trouble, crowded)


def of_exit(code: int | None, output: str) -> Answer:
    """For a child that died in a job. `code` is negative for a signal, None if it is unknown,
    and EX_OSERR where the child failed outside the job's own code."""
    if code is None:
        how = "ended without an answer"
    elif code >= 0:
        how = f"exited with {code}"
    else:
        names = {each.value: each.name for each in signal.Signals}
        how = f"was killed by {names.get(-code, f'signal {-code}')}"
    message = f"the compiler {how}\n{output}".strip()
    return _failure(message, b"", code in (None, os.EX_OSERR) or _is_from_outside(code or 0))
