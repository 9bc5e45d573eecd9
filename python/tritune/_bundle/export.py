"""From a kernel and its sizes to the rows of a bundle."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from .. import _triton
from .._launching import target_of
from .._library.arrays import Arrays
from .._library.bundle import BundleParam, Row
from .._library.devices import Device, gpu_driver
from .._library.errors import Error, InvalidError
from .._library.output import log
from .._library.settings import Settings, Value
from .arguments import Arguments
from .binding import member_name
from .expressions import Point, product_of, text
from .measuring import Compiled, Timer, compile_all
from .rows import join
from .searching import search
from .selection import Option, describe, select
from .sizes import Sizes
from .variants import Decorated, Finder


def _parameters(arguments: Arguments, sizes: Sizes, source: _triton.Source) -> list[BundleParam]:
    """The run-time arguments in the kernel's order, and then the other sizes."""
    members, params = arguments.example.members, {}
    for slot in sorted(source.slots + source.ones, key=lambda slot: slot.place):
        name = member_name(slot)
        if name in members and (slot.rank or slot.type.startswith("*")):
            params[name] = BundleParam(name, "pointer", _triton.element_type(members[name].dtype))
        elif name in members:
            params[name] = BundleParam(name, _triton.TYPES[slot.type])
    for name, values in sizes.axes.items():
        params.setdefault(name, BundleParam(name, "i32" if values[-1] < 2**31 else "i64"))
    return list(params.values())


def _with_access(params: Sequence[BundleParam], compiled: Compiled) -> list[BundleParam]:
    accesses = dict(compiled.arrays) | {name: "read_write" for name, _ in compiled.variant.zeroed}
    return [param._replace(access=accesses.get(param.name, "unknown")) for param in params]


def _image(compiled: Compiled) -> object:
    kernel = compiled.kernel
    return kernel.image, kernel.source, kernel.params, kernel.num_warps, kernel.shared_bytes


def _rows(
    name: str,
    kernel: Decorated,
    arguments: Arguments,
    sizes: Sizes,
    finder: Finder,
    device: Device,
    loss: float,
    settings: dict[str, Value],
) -> list[Row]:
    if not finder.variants:
        raise InvalidError("early_config_prune leaves no config")
    params = _parameters(arguments, sizes, finder.variants[0].source)
    for param in params:
        _check_name(param.name)
    fixed = arguments.example.numbers.keys() - arguments.dynamic - sizes.axes.keys()
    guards = [
        f"{p.name} == {text(arguments.expression(p.name))}" for p in params if p.name in fixed
    ]
    by_index = compile_all(name, finder.variants, Settings(settings))
    compiled = list(by_index.values())
    options = [Option(_image(each), finder.masks[index]) for index, each in by_index.items()]
    timer = Timer(kernel, compiled, settings)

    def measure(point: Point, indices: list[int]) -> dict[int, float]:
        example = arguments.at(point)
        finder.confirm(point)
        return timer.times(point, example, indices)

    cells = select(sizes, options, finder.conditions, measure, loss)
    if (worst := max(cells, key=lambda cell: cell.loss)).loss > loss:
        ends = describe(sizes.first(worst.mask)), describe(sizes.last(worst.mask))
        message = "%s: no config is within the loss from %s to %s; the best loses %.1f%%"
        log.warning(message, name, *ends, 100 * worst.loss)
    rows = []
    for region in join(sizes, options, finder.conditions, cells):
        chosen = compiled[region.option]
        programs = product_of(chosen.variant.grid)
        row = Row(
            name=name,
            params=_with_access(params, chosen),
            guards=", ".join(region.guards + guards),
            grid=", ".join(map(text, chosen.variant.grid)),
            kernel=chosen.kernel,
            args=chosen.args_text(),
            max_programs=chosen.kernel.scratch_bytes and sizes.greatest(programs, region.mask),
            device=device.name,
            description=chosen.variant.description,
        )
        rows.append(row)
    return rows


def _check_name(name: str) -> None:
    if not (name.isascii() and name.isidentifier()):
        raise InvalidError(f"{name!r} is not a C identifier")


def export_rows(
    given_kernel: Any,
    make_arguments: Callable[..., Mapping[str, Any] | Sequence[Any]],
    grid: Any,
    given_sizes: Mapping[str, Iterable[int]],
    name: str | None,
    loss: float,
    dynamic: Sequence[str],
    zeroed: Sequence[str] | Callable[[Mapping[str, Any]], Sequence[str]],
    settings: dict[str, Value],
) -> list[Row]:
    """The arguments are those of `export_bundle`."""
    if not loss >= 0:
        raise InvalidError(f"loss is a share such as 0.02, not {loss!r}")
    Settings(settings)  # a bad one is reported before the work
    dynamic = [dynamic] if isinstance(dynamic, str) else dynamic
    zeroed = [zeroed] if isinstance(zeroed, str) else zeroed
    kernel, sizes, driver = Decorated(given_kernel), Sizes(given_sizes), gpu_driver()
    name = kernel.function.__name__ if name is None else name
    _check_name(name)
    settings = getattr(kernel.tuner, "_settings", {}) | settings
    try:
        arguments = Arguments(kernel.function, make_arguments, sizes, dynamic, driver)
        device = Arrays(driver, arguments.example.arrays, None).device
        finder = Finder(kernel, arguments, sizes, target_of(device), grid, zeroed)
        if kernel.space:
            finder.find(search(kernel, arguments, sizes, finder, driver, settings))
        else:
            finder.find(kernel.tuner.configs if kernel.tuner else [None])
        return _rows(name, kernel, arguments, sizes, finder, device, loss, settings)
    except Error as error:
        error.args = (f"cannot export {name}: {error}",)
        raise
