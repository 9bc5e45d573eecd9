#!/usr/bin/env python3
"""Fails on a cycle between the C files of src/, or on a use of a later folder by an earlier one.

    scripts/check_layers.py BUILD_DIR [SOURCE_DIR]

One file uses another when its object needs a symbol that the other's object defines. Includes do
not show that, since one header may declare the functions of many files. The objects are those in
BUILD_DIR/compile_commands.json, so any that a deleted source left behind are not read.
"""

import argparse
import json
import shlex
import subprocess
import sys
from collections import deque
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

# The folders of src/. Each may use only itself and those before it.
ORDER = (
    "base",
    "call",
    "driver",
    "store",
    "compile",
    "launch",
    "bundle",
    "problem",
    "worker",
    "trial",
    "evaluate",
    "history",
    "search",
    "tuning",
    "background",
    "backends/cublaslt",
    "api",
    "xla",
)

# For each file, the files that it uses and the symbols that it takes from each. Paths are relative
# to the source folder.
Uses = dict[Path, dict[Path, list[str]]]


def built_objects(build: Path, source: Path) -> dict[Path, Path]:
    """The object of each existing file under `source` that has been compiled."""
    objects = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = entry.get("arguments") or shlex.split(entry["command"])
        file = Path(entry["directory"], entry["file"]).resolve()
        output = Path(entry["directory"], words[words.index("-o") + 1])
        if file.is_relative_to(source) and file.exists() and output.exists():
            objects[file.relative_to(source)] = output
    return objects


def symbols(path: Path) -> tuple[list[str], list[str]]:
    """The global symbols that an object defines, and those that it needs."""
    command = ["nm", "--portability", "--extern-only", str(path)]
    listing = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    defined: list[str] = []
    needed: list[str] = []
    for line in listing.splitlines():
        name, kind = line.split()[:2]
        (needed if kind in "Uvw" else defined).append(name)
    return defined, needed


def find_uses(objects: dict[Path, Path]) -> Uses:
    tables = {file: symbols(objects[file]) for file in sorted(objects)}
    owners = {name: file for file, (defined, _) in tables.items() for name in defined}
    uses: Uses = {file: {} for file in tables}
    for file, (_, needed) in tables.items():
        for name in needed:
            if name in owners:
                uses[file].setdefault(owners[name], []).append(name)
    return uses


def describe(uses: Uses, user: Path, used: Path) -> str:
    return f"{user} uses {used}: {', '.join(uses[user][used])}"


def unlisted_folders(source: Path) -> Iterator[str]:
    folders = {file.parent.relative_to(source).as_posix() for file in source.rglob("*.[ch]")}
    for folder in sorted(folders.difference(ORDER)):
        yield f"unlisted folder: {folder} is not in ORDER in {Path(__file__).name}"


def unbuilt_files(source: Path, objects: dict[Path, Path]) -> Iterator[str]:
    files = {file.relative_to(source) for file in source.rglob("*.c")}
    for file in sorted(files.difference(objects)):
        yield f"not built: {file} has no object"


def upward_uses(uses: Uses) -> Iterator[str]:
    rank = {Path(folder): index for index, folder in enumerate(ORDER)}
    for user in uses:
        for used in uses[user]:
            listed = user.parent in rank and used.parent in rank
            if listed and rank[used.parent] > rank[user.parent]:
                yield f"upward use: {describe(uses, user, used)}"


def shortest_cycle(uses: Uses, start: Path) -> list[Path]:
    """The files on a shortest path from `start` to itself, with both ends; empty if none."""
    paths = deque([[start]])
    seen = {start}
    while paths:
        path = paths.popleft()
        for used in uses[path[-1]]:
            if used == start:
                return [*path, start]
            if used not in seen:
                seen.add(used)
                paths.append([*path, used])
    return []


def cycles(uses: Uses) -> Iterator[str]:
    """The shortest cycle through each file, each said once."""
    said = set()
    for file in uses:
        cycle = shortest_cycle(uses, file)
        if cycle and frozenset(cycle) not in said:
            said.add(frozenset(cycle))
            steps = (describe(uses, user, used) for user, used in pairwise(cycle))
            yield "\n  ".join(["cycle:", *steps])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("build", type=Path)
    parser.add_argument("source", type=Path, nargs="?", default=Path(__file__).parent / "../src")
    arguments = parser.parse_args()
    source = arguments.source.resolve()
    try:
        objects = built_objects(arguments.build, source)
    except FileNotFoundError as error:
        parser.error(f"{error.filename} is missing: build first")
    if not objects:
        parser.error(f"{arguments.build} holds no object of a file in {source}")
    uses = find_uses(objects)
    faults = [
        *unlisted_folders(source),
        *unbuilt_files(source, objects),
        *upward_uses(uses),
        *cycles(uses),
    ]
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
