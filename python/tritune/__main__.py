"""The `tritune` command, which is a C program inside the package, and `tritune python`."""

import os
import signal
import site
import sys
from pathlib import Path

from ._library.errors import InvalidError
from ._startup import VARIABLE, read_options

_PACKAGE = Path(__file__).resolve().parent


def _run_python(arguments: list[str]) -> None:
    """The environment carries the patch to this interpreter and to all that it starts."""
    environment = {**os.environ, VARIABLE: os.environ.get(VARIABLE) or "summary"}
    try:
        read_options(environment[VARIABLE])
    except InvalidError as error:
        print(f"tritune: {error}", file=sys.stderr)
        sys.exit(2)
    folders = [*site.getsitepackages(), *[site.getusersitepackages()] * bool(site.ENABLE_USER_SITE)]
    if not any(Path(folder, "tritune.pth").exists() for folder in folders):
        paths = [str(_PACKAGE / "_startup" / "path"), environment.get("PYTHONPATH")]
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    os.execve(sys.executable, [sys.executable, *arguments], environment)


def main() -> None:
    # Python ignores these, and an ignored signal would stay ignored in the program.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    if sys.argv[1:2] == ["python"] and sys.argv[2:3] not in (["--help"], ["-h"]):
        _run_python(sys.argv[2:])
    os.execv(_PACKAGE / "tritune", ["tritune", *sys.argv[1:]])


if __name__ == "__main__":
    main()
