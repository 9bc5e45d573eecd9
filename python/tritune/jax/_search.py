"""Searches a space while JAX lowers a function, so that the program holds only a short list.

The real arrays do not exist yet, so the search runs on made-up ones. When the program first runs,
the list is checked and timed on the real arrays, as any list is.
"""

import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .. import _native, _triton
from .._compile_service import CompileClient, find_stored
from .._library.call import Candidate, _native_config, tune_call
from .._library.errors import Error, Status
from .._library.output import log
from .._library.report import Report
from .._library.search import Search
from .._library.settings import Settings
from .._library.space import ConfigSpace, Point
from . import _buckets, _made_up, _process, _reference, _serialize
from ._primitive import Site
from ._vmap import OneByOne

_BEST, _WITNESSES, _UNSEARCHED = 4, 3, 32
_EFFORTS = ("quick", "full", "exhaustive")


class Problem(NamedTuple):
    name: str
    space: ConfigSpace
    make: Callable[[Point], _serialize.Config]
    key: str
    """Stands for whatever `make` depends on that the default config does not show."""


class _Backend:
    """What the library calls."""

    def __init__(self, problem: Problem, client: CompileClient) -> None:
        self.space, self._problem, self._client = problem.space, problem, client
        self._configs: list[_serialize.Config] = []

    def list_configs(self) -> list[tuple[object, ...]]:
        return []

    def list_point(self, point: Point) -> list[tuple[object, ...]]:
        try:
            config = self._problem.make(point)
            _native.read_grid(config.grid)
        except Exception as error:
            raise Error(repr(error), Status.COMPILE_FAILED) from error
        self._configs.append(config)
        return [("", None, (1,), [], config.identity, len(self._configs) - 1)]

    def compile(self, tag: int) -> list[tuple[object, ...]]:
        config = self._configs[tag]
        binary = self._client.binary(config.source, _native.compile_continues)
        try:
            kernel, args = config.lower(binary)  # with its PTX, from which the checks read accesses
        except OneByOne:
            raise Error("one launch of it cannot run a batch", Status.COMPILE_FAILED) from None
        candidate = Candidate(kernel, config.grid, args, config.description)
        return [(*_native_config(candidate)[:4], config.identity, tag)]

    def interrupt(self) -> None:
        self._client.cancel()


def _find_device(platform: str, target: _triton.Target) -> tuple[Any, str] | None:
    """JAX's device and our driver for it, if the program is lowered for a GPU that is here."""
    device = _made_up.tuning_device(platform)
    if device is None or _serialize.find_target(None, platform).triton != target.triton:
        return None
    return device, target.driver


def _run(problem: Problem, site: Site, device: Any, driver: str, key: str) -> Report:
    own = {k: v for k, v in site.attributes.items() if k in ("outputs", "uncompared", "buckets")}
    # The library's algorithms compete when the program runs.
    settings = _process.current_settings(
        **own, reference_only=True, capture="", made_up_inputs=True
    )
    layout = _made_up.Layout(site.operands, site.results, site.aliases)
    memory = _made_up.Memory([layout], device, driver)
    with CompileClient(settings) as client:
        backend = _Backend(problem, client)
        call = _native.call_create(driver, problem.name, key, b"")
        _native.call_configure(call, settings.handle)
        _native.call_add_backend(call, "triton", backend, False)
        if "matmul" in site.attributes:
            _native.call_add_matmul(call, site.attributes["matmul"])
        if site.reference:
            runner = _reference.Runner(site.reference, [*site.operands, *site.results])

            def run_reference(stream: int, addresses: list[int]) -> None:
                runner(memory.device, addresses)

            _native.call_set_reference(call, run_reference)
        try:
            return tune_call(call, memory.stream, memory.buffers(layout))
        finally:
            del call


def _shortlist(space: ConfigSpace, report: Report) -> list[Point]:
    """The best few, and witnesses against them: the user's list, or the first that passed."""
    steps = json.loads(report.json).get("search", {}).get("trail", [])
    passed = [space._point_numbered(number) for number, verdict, *_ in steps if verdict == 0]
    by_description = {space._describe(point): point for point in [*passed, *space._starts]}
    ranked = sorted(report.outcomes, key=lambda o: (o is not report.winner, o.time_us))
    best = [
        by_description[outcome.description]
        for outcome in ranked
        if outcome.verdict == "passed" and outcome.description in by_description
    ]
    witnesses = [point for point in space._starts if point in passed] or passed[:_WITNESSES]
    return list(dict.fromkeys([*best[:_BEST], *witnesses]))


def _unsearched(space: ConfigSpace) -> list[Point]:
    """The user's list, and points that are unlike each other."""
    search = Search(space, effort="full")
    asked = (search.ask() for _ in range(max(_UNSEARCHED, len(space._starts))))
    return [space._point_of(values) for values in asked if values is not None]


def _describe_site(site: Site, key: str | None) -> str:
    kinds = [f"{kind.dtype.name}{list(kind.shape)}" for kind in [*site.operands, *site.results]]
    others = {k: v for k, v in site.attributes.items() if k not in _buckets.OWN_SETTINGS}
    return ", ".join([*([key] if key else kinds), *(f"{k} {v}" for k, v in sorted(others.items()))])


def _stored_keys(key: str, name: str, settings: Settings) -> Sequence[str]:
    """The shortlist's own key, and then those of greater efforts, which also answer."""
    names = ("time_budget", "check", "compare", "tolerance", "allow_spills", "l2")
    rest = _triton.digest(key, name, *(settings[name] for name in names))
    efforts = _EFFORTS[_EFFORTS.index(settings["effort"]) :]
    return [f"jax-search-1:{effort}:{rest}" for effort in efforts]


def choose(problem: Problem, site: Site) -> list[Point]:
    """The points that the program is to hold. An exception for the default config is raised."""
    space, settings = problem.space, _process.current_settings()
    default = problem.make(space._default)
    if "1" in (settings["default_config"], settings["first_config"]):
        return [space._default] if settings["default_config"] == "1" else _unsearched(space)
    found = _find_device(site.platform, default.source.target)
    if not found:
        log.warning(
            "%s: its space cannot be searched without its GPU, so the program holds only %d "
            "configs; lower it where that GPU is",
            problem.name,
            len(points := _unsearched(space)),
        )
        return points
    device, driver = found
    code = [default.identity, problem.key, repr(site.aliases), space._describe_conditions()]
    if site.reference:
        code.append(_reference.identify(site.reference.function))
    key = f"{_describe_site(site, default.key)}, code {_triton.digest(*code)[:16]}"
    whole = repr((problem.name, device.device_kind, space._parameters, space._starts))
    keys = _stored_keys(key, whole, settings)
    for each in keys:
        if stored := find_stored(settings, each):
            return list(map(tuple, json.loads(stored)))
    report = _run(problem, site, device, driver, key)
    points = _shortlist(space, report)
    if points and report.choice != "default":
        _native.store_put(settings.handle, keys[0], json.dumps(points).encode())
    return points or _unsearched(space)
