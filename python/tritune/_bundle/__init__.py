"""Tunes a Triton kernel over ranges of sizes, and writes a bundle. It knows no framework.

| term | meaning |
| --- | --- |
| size | A named integer that the kernel is exported for a range of. |
| point | One value for each size. |
| mask | A set of points, as the bits of an integer. |
| condition | A comparison of sizes, on which some function of the kernel's has branched. |
| variant | One way to launch: code, a grid and arguments, with the mask of where that is valid. |
| cell | Neighbouring points on which all conditions agree. One variant serves them. |

`expressions`, `sizes`, `selection` and `rows` are pure, and import no Triton. `arguments` describes
the kernel's arguments by the sizes, `variants` runs the kernel's Python functions on those, and
`binding` makes a source of each run. `measuring` compiles and tunes, `searching` makes a list of a
config space, and `export` joins them all. `kernel_file` serves the export of a single kernel.
"""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from .._library.bundle import Bundle, save_rows
from .._library.kernel import File
from .._library.settings import Value


def export_bundle(
    file: File,
    kernel: Any,
    arguments: Callable[..., Mapping[str, Any] | Sequence[Any]],
    *,
    grid: Any,
    sizes: Mapping[str, Iterable[int]],
    name: str | None = None,
    loss: float = 0.02,
    dynamic: Sequence[str] = (),
    zeroed: Sequence[str] | Callable[[Mapping[str, Any]], Sequence[str]] = (),
    **settings: Value,
) -> Bundle:
    """Tunes a Triton kernel for every combination of `sizes`, and writes a bundle.

    `arguments(**sizes)` returns one launch's arguments, by name or in order, with arrays of any
    library. `grid` is a launch's grid; a function finds the sizes among the arguments. The bundle
    gets the fewest images that stay within `loss` of the fastest at each size that is tuned.

    Integers that are no sizes must have the same values at a launch as here, unless they are named
    in `dynamic`. The arrays named in `zeroed` are cleared before each launch. The other keywords
    are settings.
    """
    from .export import export_rows

    # Opening the file first finds a bad path before the work, and renaming it keeps an old bundle.
    draft = Path(f"{os.fspath(file)}.{os.getpid()}.tmp")
    os.stat(draft.parent)  # so that the error names a missing folder
    try:
        with draft.open("wb") as stream:
            rows = export_rows(
                kernel, arguments, grid, sizes, name, loss, dynamic, zeroed, settings
            )
            stream.write(data := save_rows(rows))
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
    return Bundle(data)
