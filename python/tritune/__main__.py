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


def _describe_packages() -> None:
    """The part of `tritune doctor` that the C program cannot know. It imports none of them."""
    import importlib.metadata
    import platform

    found = {each.name.lower(): each.version for each in importlib.metadata.distributions()}
    packages = [f"{name} {found[name]}" for name in sorted(found) if _is_related(name)]
    print(f"python    {platform.python_version()}, at {sys.executable}")
    print(f"packages  {', '.join(packages) or 'no Triton, PyTorch or JAX'}", flush=True)


def _is_related(package: str) -> bool:
    return package in ("torch", "numpy") or package.startswith("jax") or "triton" in package


def main() -> None:
    # Python ignores these, and an ignored signal would stay ignored in the program.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    if sys.argv[1:2] in (["python"], ["python3"]) and sys.argv[2:3] not in (["--help"], ["-h"]):
        _run_python(sys.argv[2:])
    if sys.argv[1:2] == ["doctor"] and not {"--help", "-h"} & {*sys.argv}:
        _describe_packages()
    os.execv(_PACKAGE / "tritune", ["tritune", *sys.argv[1:]])


if __name__ == "__main__":
    main()
