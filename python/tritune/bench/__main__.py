"""Measures tritune beside triton.autotune, jax-triton on jaxlib and the bare driver, in one run.

It needs an NVIDIA GPU that nothing else uses, PyTorch, Triton, JAX, flax and jax-triton 0.4.
`evidence` needs no JAX, but fla-core, mamba-ssm and liger-kernel, and `libraries` also needs
flash-linear-attention and flag-gems. `serving` needs fla-core and flash-linear-attention. It exits
with 1 if a measurement failed; a missed target is no failure.

`python -m tritune.bench replay` scores the search on recorded spaces, with no GPU; see its --help.
"""

import argparse
import json
import math
import signal
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from .. import Error
from .chart import draw
from .libraries import runs
from .libraries.merging import merged_runs
from .options import Options
from .replay import command as replay
from .results import WORKLOADS, Data, Results, describe_machine
from .sections import SECTIONS, Benchmark
from .tables import markdown, summary


def _seconds(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) <= 1e6:  # poll() takes milliseconds, in 31 bits
            return float(text)
    raise argparse.ArgumentTypeError(f"{text} is not a positive number of seconds, up to 1e6")


def _runs(text: str) -> str:
    try:
        runs.matching(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return text


def _epilog() -> str:
    lists = {"sections": SECTIONS, "contenders in libraries": runs.CONTENDERS}
    blocks = [
        "\n".join([f"{title}:", *(f"  {name:15}{text}" for name, text in entries.items())])
        for title, entries in lists.items()
    ]
    return "\n\n".join([*blocks, "\n  ".join(["workloads in libraries:", *runs.WORKLOADS])])


def _make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m tritune.bench",
        description=__doc__,
        epilog=_epilog(),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("sections", nargs="*", metavar="SECTION", help="by default all")
    add(
        "--output",
        type=Path,
        default=Path("bench.json"),
        metavar="FILE",
        help="the JSON; the chart goes beside it (bench.json)",
    )
    add("--workload", action="append", choices=WORKLOADS, help="only this one; may be repeated")
    add(
        "--kernel",
        action="append",
        default=[],
        metavar="PATTERN",
        help="in evidence and search, only the kernels that match this pattern; may be repeated",
    )
    add(
        "--run",
        action="append",
        default=[],
        type=_runs,
        metavar="WORKLOADS[:CONTENDERS]",
        help="in libraries, only these runs, such as 'gla,liger*:tritune,stock'; may be repeated",
    )
    add(
        "--overlap",
        action="store_true",
        help="in libraries, let Triton's runs share the machine, with one core each",
    )
    add(
        "--merge",
        action="append",
        default=[],
        type=Path,
        metavar="FILE",
        help="take the runs of libraries that are missing from these results; may be repeated",
    )
    add(
        "--no-peers",
        action="store_true",
        help="leave out the peers' slow first calls, and exhaustive searches",
    )
    add("--quick", action="store_true", help="a trial of everything, whose figures mean nothing")
    add(
        "--time-limit",
        type=_seconds,
        default=math.inf,
        metavar="SECONDS",
        help="stop by then, giving up runs of the choice first",
    )
    add(
        "--step-limit",
        type=_seconds,
        default=Options.child_seconds,
        metavar="SECONDS",
        help="end a process whose step takes longer (%(default)s)",
    )
    add(
        "--show",
        type=Path,
        metavar="FILE",
        help="measure nothing: print these results as Markdown, and draw their chart again",
    )
    return parser


def _show(path: Path, merged: list[Path]) -> None:
    content = path.read_bytes()
    try:
        data = json.loads(content)
        if merged:
            data["libraries"] = merged_runs(data, merged)
            data["sections"].append("libraries")
        tables, picture = markdown(data), draw(data)
    except (Error, OSError):
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        sys.exit(f"tritune.bench: {path} holds no results of this benchmark ({cause})")
    path.with_suffix(".svg").write_text(picture)
    print(tables)


def _measure(options: Options, output: Path, merged: list[Path]) -> Data:
    machine = describe_machine()
    asked = {name: getattr(options, name) for name in ("sections", "workloads", "quick")}
    if merged:  # the output may be one of the files
        asked["libraries"] = merged_runs({"machine": machine, **asked}, merged)
    results = Results(output, machine=machine, **asked)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="tritune-bench-", ignore_cleanup_errors=True) as place:
        try:
            Benchmark(options, results, Path(place)).run()
        except KeyboardInterrupt:
            results.fail(("the benchmark",), "it was interrupted")
    return results.data


def main() -> None:
    if sys.argv[1:2] == ["replay"]:
        return replay.main(sys.argv[2:])
    parser = _make_parser()
    given = parser.parse_intermixed_args()
    if unknown := [name for name in given.sections if name not in SECTIONS]:
        if "replay" in unknown:
            parser.error("replay runs alone, and comes before its flags")
        parser.error(f"there is no section {unknown[0]!r}; choose from {', '.join(SECTIONS)}")
    if given.output.suffix != ".json":
        parser.error(f"--output names a .json file, not {given.output}")
    if given.output.is_dir() or not given.output.parent.is_dir():
        parser.error(f"--output names a file in a folder that exists, not {given.output}")
    options = Options(
        given.sections or list(SECTIONS),
        [name for name in WORKLOADS if name in (given.workload or WORKLOADS)],
        peers=not given.no_peers,
        quick=given.quick,
        child_seconds=given.step_limit,
        seconds=given.time_limit,
        kernels=given.kernel,
        runs=given.run,
        overlap=given.overlap,
    )
    chart = given.output.with_suffix(".svg")
    try:
        if given.show:
            return _show(given.show, given.merge)
        data = _measure(options, given.output, given.merge)
        chart.write_text(draw(data))
    except (Error, OSError) as error:
        sys.exit(f"tritune.bench: {error}")
    print(f"{summary(data)}\n\nWrote {given.output} and {chart}.")
    sys.exit(bool(data["errors"]))


if __name__ == "__main__":
    main()
