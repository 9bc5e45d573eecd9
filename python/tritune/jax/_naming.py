"""The keywords `outputs` and `uncompared`, from names of parameters to numbers of XLA's buffers."""

from collections.abc import Iterable, Mapping, Sequence

from .._library.errors import InvalidError

Names = str | Sequence[str | int] | None
"""Parameters' names or buffers' numbers. In a string, commas separate them."""

Selections = dict[str, frozenset[int]]
"""The buffers that each keyword names."""


def _split(keyword: str, names: Names) -> list[str]:
    if isinstance(names, str):
        return [name.strip() for name in names.split(",") if name.strip()]
    if not isinstance(names, Sequence) or not all(type(name) in (str, int) for name in names):
        raise TypeError(f"{keyword} takes names of parameters or numbers of buffers, not {names!r}")
    return [str(name) for name in names]


def _find(keyword: str, name: str, kernel: str, buffers: Sequence[str]) -> list[int]:
    """A parameter that is a tuple or another tree stands for all of its arrays."""
    found = [
        number
        for number, own in enumerate(buffers)
        if name in (own, str(number)) or own.startswith((f"{name}[", f"{name}."))
    ]
    if not found:
        known = ", ".join(own or str(number) for number, own in enumerate(buffers))
        raise InvalidError(f"{keyword} names {name!r}, but the arrays of {kernel} are {known}")
    return found


def select(kernel: str, buffers: Sequence[str], **keywords: Names) -> Selections:
    """`buffers` has each buffer's name, which is empty if it has none."""
    selections = {}
    for keyword, given in keywords.items():
        names = [] if given is None else _split(keyword, given)
        numbers = [number for name in names for number in _find(keyword, name, kernel, buffers)]
        if numbers:
            selections[keyword] = frozenset(numbers)
    return selections


def attributes(
    selections: Mapping[str, frozenset[int]], operands: int, aliases: Iterable[tuple[int, int]]
) -> dict[str, str]:
    """An operand and the result that aliases it are one array, so either stands for both."""
    pairs = [{source, operands + result} for source, result in aliases]
    texts = {}
    for keyword, numbers in selections.items():
        whole = numbers.union(*(pair for pair in pairs if pair & numbers))
        texts[keyword] = ",".join(map(str, sorted(whole)))
    return texts
