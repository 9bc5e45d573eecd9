"""A subject: a kernel with its configs and arguments, whether it is ours or a library's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ... import autotune
from .case import Case, Inputs, Named, Plant
from .copies import Padded, snapshot


@dataclass(frozen=True)
class Subject:
    """A library's kernel, all of whose configs are taken as right."""

    kind: str
    function: Any
    configs: Sequence[Any]
    grid: Any
    arguments: Named
    options: Named
    """More keywords for `autotune`."""
    plants: Sequence[Plant] = field(default=(), kw_only=True)

    def copy_arguments(self) -> Named:
        return snapshot(self.arguments)

    def alone(self, config: Any) -> Any:
        """The kernel with one config, which is launched with no tuning and no check."""
        return autotune([config], [])(self.function)

    def is_right(self, config: Any) -> bool:
        return True


@dataclass(frozen=True)
class CheckedSubject(Subject):
    """One of our kernels, whose results PyTorch checks."""

    outputs: Sequence[str]
    check: Callable[[Named], bool]

    def copy_arguments(self) -> Named:
        return Padded(self.arguments).arguments

    def is_right(self, config: Any) -> bool:
        padded = Padded(self.arguments)
        self.alone(config)[self.grid](**padded.arguments)
        return padded.changed_only(self.outputs) and self.check(padded.arguments | config.kwargs)


def subject_of(case: Case, data: Inputs) -> CheckedSubject:
    setup = case.set_up(data)
    return CheckedSubject(
        kind=case.kind,
        function=case.function,
        configs=case.space.configs,
        grid=setup.grid,
        arguments=setup.arguments,
        options=setup.options,
        plants=case.plants,
        outputs=setup.outputs,
        check=setup.check,
    )
