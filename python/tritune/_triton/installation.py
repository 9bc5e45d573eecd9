"""How the installed Triton differs from the wheel that it came from.

A wheel is named by its version, so an untouched installation adds nothing to a key, and stores move
between machines. Only a file that was written after the wheel's list of files is read.
"""

import base64
import functools
import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

import triton

_ROOT = Path(triton.__file__).parent
_FOLDERS = ("compiler", "language", "experimental/gluon")
_BACKENDS = {"cuda": "backends/nvidia", "hip": "backends/amd"}
_SKIPPED = ("__pycache__", "include", "cupti")
_DECIDES_CODE = re.compile(r"ptxas.*|.*\.(py|bc)")
_LISTED = re.compile(r"^triton/([^,\n]+),sha256=([^,\n]+),(\d+)", re.MULTILINE)


def _read_record() -> tuple[dict[str, tuple[str, int]], float]:
    """Each file's hash and size in the wheel, and when it was installed."""

    def candidates() -> Iterator[Path]:
        yield _ROOT.with_name(f"triton-{triton.__version__}.dist-info") / "RECORD"
        yield from sorted(_ROOT.parent.glob("*triton*.dist-info/RECORD"))

    for path in filter(Path.exists, candidates()):
        listed = _LISTED.findall(path.read_text("utf-8"))
        if files := {name: (checksum, int(size)) for name, checksum, size in listed}:
            return files, path.stat().st_mtime
    return {}, 0


def _files(folder: str) -> Iterator[tuple[str, os.stat_result]]:
    try:
        entries = list(os.scandir(f"{_ROOT}/{folder}"))
    except FileNotFoundError:
        return
    for entry in entries:
        if entry.is_dir() and entry.name not in _SKIPPED:
            yield from _files(f"{folder}/{entry.name}")
        elif _DECIDES_CODE.fullmatch(entry.name) and entry.is_file():
            yield f"{folder}/{entry.name}", entry.stat()


def _checksum(name: str) -> str:
    hashed = hashlib.sha256((_ROOT / name).read_bytes()).digest()
    return base64.urlsafe_b64encode(hashed).decode().rstrip("=")


@functools.cache
def changed_files(driver: str) -> list[tuple[str, str | int]]:
    """The compiler's files that are not the wheel's, each with its hash or, for ptxas, its size."""
    listed, installed = _read_record()
    changed: list[tuple[str, str | int]] = []
    for folder in (*_FOLDERS, _BACKENDS[driver]):
        for name, found in _files(folder):
            checksum, size = listed.get(name, ("", -1))
            if not name.endswith((".py", ".bc")):
                if found.st_size != size:
                    changed.append((name, found.st_size))
            elif found.st_size != size or found.st_mtime > installed:
                own = _checksum(name)
                if own != checksum:
                    changed.append((name, own))
    return sorted(changed)
