"""Replays tritune's search on recorded spaces, beside random search and, where they are installed,
Kernel Tuner and Optuna. It needs no GPU. A score is the pick's time over the best time, as a
geometric mean over spaces and seeds. A missed target is no failure."""

import argparse
import json
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from ... import Error
from ..results import Data
from .recordings import TRITON, Padded, Recording, read_folder
from .scores import SEEDS, SUITES, score_suite
from .strategies import PACKAGES, can_replay, is_installed
from .tables import markdown


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text} is not a positive whole number")
    return int(text)


def _parse(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m tritune.bench replay", description=__doc__)
    add = parser.add_argument
    add("--spaces", type=Path, metavar="DIR", help="further spaces, as T4 or CSV, gzipped or not")
    add("--suite", action="append", choices=SUITES, help="only these spaces; may be repeated")
    add(
        "--strategy",
        action="append",
        choices=PACKAGES,
        metavar="NAME",
        help=f"only this one of {', '.join(PACKAGES)}; may be repeated",
    )
    add("--seeds", type=_count, default=SEEDS, metavar="N", help="runs on each space (%(default)s)")
    add("--peer-seeds", type=_count, metavar="N", help="another number for Kernel Tuner and Optuna")
    add("--output", type=Path, metavar="FILE", help="also write JSON, with each space's figures")
    given = parser.parse_args(arguments)
    if "further" in (given.suite or ()) and not given.spaces:
        parser.error("the suite further needs --spaces")
    for name in given.strategy or ():
        if not is_installed(name):
            parser.error(f"{name} needs the package {PACKAGES[name]}, which is not installed")
    if given.output and (given.output.is_dir() or not given.output.parent.is_dir()):
        parser.error(f"--output names a file in a folder that exists, not {given.output}")
    return given


def _read_suites(wanted: Sequence[str], further: Path | None) -> dict[str, Sequence[Recording]]:
    triton = read_folder(TRITON) if {"triton", "million"} & set(wanted) else []
    suites: dict[str, Sequence[Recording]] = {
        "triton": triton,
        "further": read_folder(further) if further and "further" in wanted else [],
        "million": list(map(Padded, triton)),
    }
    return {name: recordings for name, recordings in suites.items() if name in wanted}


def _measure(given: argparse.Namespace, strategies: Sequence[str], data: Data) -> None:
    for suite, recordings in _read_suites(given.suite or list(SUITES), given.spaces).items():
        for name in strategies if recordings else ():
            if not all(can_replay(name, recording) for recording in recordings):
                print(f"{suite}, {name}: left out, since it lists a space whole", file=sys.stderr)
                continue
            seeds = given.peer_seeds if ":" in name and given.peer_seeds else given.seeds
            start = time.process_time()
            data.setdefault(suite, {})[name] = score_suite(name, recordings, seeds)
            print(f"{suite}, {name}: {time.process_time() - start:.1f} s", file=sys.stderr)
            if given.output:
                given.output.write_text(json.dumps(data) + "\n")


def main(arguments: Sequence[str]) -> None:
    given = _parse(arguments)
    wanted = list(dict.fromkeys(given.strategy or PACKAGES))
    for package in dict.fromkeys(PACKAGES[name] for name in wanted if not is_installed(name)):
        print(f"{package} is not installed, so it is left out", file=sys.stderr)
    data: Data = {"format": 1}
    try:
        _measure(given, list(filter(is_installed, wanted)), data)
    except (Error, OSError) as error:
        sys.exit(f"tritune.bench: {error}")
    except KeyboardInterrupt:
        print(markdown(data))
        sys.exit(130)
    print(markdown(data))
