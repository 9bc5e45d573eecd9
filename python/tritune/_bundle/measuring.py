"""Compiles a kernel's variants, and has the library check and time them at one point."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from .. import _native, _triton
from .._compile_service import CompileClient
from .._library.arrays import is_torch
from .._library.call import Call, Candidate
from .._library.errors import Error, InvalidError, Status
from .._library.output import log
from .._library.settings import Settings, Value
from .arguments import Example, is_descriptor, map_members
from .expressions import InexpressibleError, Point, evaluate, text
from .selection import describe
from .variants import Decorated, Variant

_FINAL = (Status.COMPILE_FAILED, Status.DOES_NOT_FIT)


class Compiled:
    """A variant with its image."""

    def __init__(self, variant: Variant, binary: _triton.Binary) -> None:
        self.variant = variant
        # Without its PTX, a bundle can run only the code that was checked.
        self.kernel, steps = _triton.lower(variant.source, binary._replace(texts={"ptx": ""}))
        self._args = _triton.fill_steps(steps, variant.leaves, lambda name: name, lambda name: name)
        self._zeroed = dict(variant.zeroed)
        self.arrays = [
            (value if kind == "pointer" else value.base, param.access)
            for (kind, value), param in zip(self._args, self.kernel.params, strict=True)
            if kind in ("pointer", "descriptor")
        ]
        """The name of each array that it takes, and what its code does with it."""

    def args_text(self) -> str:
        """As a bundle's row has them."""

        def one(kind: str, value: Any) -> str:
            if kind == "descriptor":
                parts = map(text, (value.base, *value.shape, *value.strides))
                return f"descriptor({', '.join(parts)})"
            if kind == "pointer" and value in self._zeroed:
                return f"zeroed({value}, {text(self._zeroed[value])})"
            return text(value)

        return ", ".join(one(kind, value) for kind, value in self._args)

    def candidate(self, values: dict[str, Any]) -> Candidate:
        """The same launch for the tuner. `values` has the sizes and the scalar arguments."""

        def one(kind: str, value: Any) -> Any:
            if kind == "descriptor":
                shape, strides = ([evaluate(e, values) for e in part] for part in value[3:5])
                return value._replace(shape=shape, strides=strides, base=0)
            return evaluate(self._zeroed.get(value, 0) if kind == "pointer" else value, values)

        grid = [evaluate(axis, values) for axis in self.variant.grid]
        args = [one(kind, value) for kind, value in self._args]
        return Candidate(self.kernel, grid, args, self.variant.description)


def compile_all(name: str, variants: Sequence[Variant], settings: Settings) -> dict[int, Compiled]:
    """By their indices. One that does not compile or fit costs a warning, unless all fail."""
    compiled: dict[int, Compiled] = {}
    failures: dict[str, Error] = {}
    with CompileClient(settings, sources := [each.source for each in variants]) as client:
        for index, made, _ in client.binaries(sources):
            if isinstance(made, Error):
                if made.status not in _FINAL:
                    raise made
                failures.setdefault(variants[index].description, made)
            else:
                compiled[index] = Compiled(variants[index], made)
    if not compiled:
        raise next(iter(failures.values()))
    for description, failure in failures.items():
        log.warning('%s: skipping "%s": %s', name, description, failure)
    return dict(sorted(compiled.items()))


class Checks:
    """What the kernel asks of a tuning, for a call that takes the arrays with these names."""

    def __init__(self, kernel: Decorated, arrays: list[str], settings: dict[str, Value]) -> None:
        self._arrays = arrays
        self._reference = getattr(kernel.tuner, "reference", None)
        formula = getattr(kernel.tuner, "_formula", None)
        self.matmul: str | None = formula and formula.numbered(self._arrays)
        self.settings = dict(settings)
        if formula:  # a bundle cannot hold the library's algorithm
            self.settings["reference_only"] = True
        if self._reference:  # the store would not notice a change to it
            self.settings["cache"] = False
        if restored := getattr(kernel.tuner, "restore_value", None):
            given = filter(None, [Settings(settings)["overwritable"]])
            self.settings["overwritable"] = [*given, *restored]

    def reference_for(self, example: Example) -> Callable[..., None] | None:
        if not self._reference:
            return None
        if not all(map(is_torch, example.arrays)):
            raise InexpressibleError("its reference writes into its arrays, which needs PyTorch's")
        from .. import _torch

        def run(stream: int, *arrays: Any) -> None:
            copies = dict(zip(self._arrays, arrays, strict=True))

            def to_copy(value: Any, name: str) -> Any:
                if is_descriptor(value):
                    return _triton.descriptor_like(value, base=copies[name])
                return copies.get(name, value)

            named = {n: map_members(value, n, to_copy) for n, value in example.named.items()}
            assert self._reference
            with _torch.ordered_with(stream):
                if example.is_positional:
                    self._reference(*named.values())
                else:
                    self._reference(**named)

        return run


class Timer:
    """Puts the variants to the library's tuner."""

    def __init__(
        self,
        kernel: Decorated,
        compiled: Sequence[Compiled],
        settings: dict[str, Value],
    ) -> None:
        self._name: str = kernel.function.__name__
        self._compiled = compiled
        self._arrays = [name for name, _ in compiled[0].arrays]
        for each in compiled:
            if [name for name, _ in each.arrays] != self._arrays:
                raise InexpressibleError("its configs take different arrays")
        self._checks = Checks(kernel, self._arrays, settings)

    def times(self, point: Point, example: Example, indices: list[int]) -> dict[int, float]:
        """Of those variants that pass."""
        candidates: dict[int, Candidate] = {}
        for index in indices:
            candidate = self._compiled[index].candidate({**example.members, **point})
            with suppress(ValueError):  # a grid that is out of range costs only its variant
                _native.read_grid(candidate.grid)
                candidates[index] = candidate
        if not candidates:
            raise InvalidError(f"the grid is out of range at {describe(point)}")
        # The library neither checks nor times a lone candidate, so that is given twice.
        listed = list(candidates.values()) * (2 if len(candidates) == 1 else 1)
        call = Call(
            self._name,
            listed,
            reference=self._checks.reference_for(example),
            matmul=self._checks.matmul,
            **self._checks.settings,  # type: ignore[arg-type]
        )
        try:
            report = call.tune(*(example.members[name] for name in self._arrays))
        except Error as error:
            error.add_note(f"at {describe(point)}")
            raise
        if report.choice not in ("tuned", "stored", "shared"):
            raise InvalidError(
                f"the {report.choice} config was taken unchecked at {describe(point)}, and a "
                f"bundle holds only checked ones. {' '.join(report.notes)}".strip()
            )
        outcomes = zip(candidates, report.outcomes, strict=False)
        return {
            i: each.time_us for i, each in outcomes if each.verdict == "passed" and each.time_us
        }
