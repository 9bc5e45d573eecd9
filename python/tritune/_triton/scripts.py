"""Kernels whose Python source tritune has written itself."""

import os
import re
import runpy
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from triton._C.libtriton import ir
from triton.compiler import ASTSource, make_backend

from .identity import digest
from .specialize import Module

_FILE = "tritune_generated.py"
_LOCATION = re.compile(rf'loc\("[^"]*/{_FILE}":(\d+):\d+')


def _quoted(file: str) -> str:
    """As a string of Triton's IR has it, with a backslash and two hex digits for an odd byte."""
    return re.sub(rb"[^\w./<> -]", lambda odd: b"\\%02X" % ord(odd[0]), os.fsencode(file)).decode()


@dataclass(frozen=True)
class Script(Module):
    """Its text is a Python module that defines the function `kernel`. That takes only pointers,
    each of which is a multiple of 16."""

    signature: dict[str, str]
    origins: Sequence[tuple[str, int]]
    """For each line, the user's file and line that it was written for."""

    @cached_property
    def code_key(self) -> str:
        """Like any other kernel, one that only moves to another line or file keeps its key."""
        firsts = dict(reversed(self.origins))
        lines = [number - firsts[file] for file, number in self.origins]
        return digest(super().code_key, repr((self.signature, lines)))

    def listing(self) -> str:
        """The text, with each statement's origin in a comment."""
        pairs = zip(self.text.splitlines(), self.origins, strict=True)
        return "".join(
            f"{line}  # {_quoted(os.path.basename(file))}:{number}\n"
            if line[:1] == " "
            else f"{line}\n"
            for line, (file, number) in pairs
        )

    def to_ir(self, directory: Path) -> str:
        """Triton's IR, in which the locations are the origins."""
        path = directory / _FILE
        path.write_text(self.listing(), "utf-8")
        function = runpy.run_path(str(path), run_name=path.stem)["kernel"]
        aligned = {(number,): [["tt.divisibility", 16]] for number in range(len(self.signature))}
        backend, context = make_backend(self.target.triton), ir.context()
        options = backend.parse_options(dict(self.options))
        ir.load_dialects(context)
        backend.load_dialects(context)
        module = ASTSource(function, self.signature, {}, aligned).make_ir(
            self.target.triton,
            options,
            backend.get_codegen_implementation(options),
            backend.get_module_map(),
            context,
        )

        def relocate(match: re.Match[str]) -> str:
            file, number = self.origins[int(match[1]) - 1]
            return f'loc("{_quoted(file)}":{number}:0'

        return _LOCATION.sub(relocate, str(module))
