"""Gives Triton's own kernel objects a launcher, which stands beside the object."""

from collections.abc import Callable
from typing import Any

from .. import _triton
from .._library.settings import Value
from .launcher import Launcher

ATTRIBUTE = "_tritune"


class Attachment:
    """What an object of Triton's holds of tritune. A copy of the object starts without it."""

    def __init__(
        self, owner: Any, make: Callable[[], Launcher | None], author: object = None
    ) -> None:
        self.owner, self.author, self._make = owner, author, make
        self._made: list[Launcher | None] = []
        vars(owner)[ATTRIBUTE] = self

    @property
    def launcher(self) -> Launcher | None:
        if not self._made:
            self._made.append(self._make())
        return self._made[0]

    def __reduce__(self) -> tuple[object, ...]:
        return type(None), ()


def attachment_of(owner: Any) -> Attachment | None:
    found: Attachment | None = owner.__dict__.get(ATTRIBUTE)
    return found if found and found.owner is owner else None


_era = object()
"""Takeovers count until this is replaced."""


def launch_of(function: Any) -> Callable[..., Any] | None:
    """The `run` of a jit function that has been taken over."""
    found = attachment_of(function)
    launcher = found.launcher if found and found.author is _era else None
    return launcher._run_own if launcher else None


def take_over(function: Any, settings: dict[str, Value]) -> None:
    """Makes a jit function's own `run` launch through tritune."""
    found = attachment_of(function)
    if isinstance(function, Launcher) or (found and found.author is _era):
        return

    def make() -> Launcher:
        launcher = Launcher()
        launcher._set_up(function, settings)
        return launcher

    Attachment(function, make, _era)
    _triton.redirects.function_run.add(launch_of)


def give_back() -> None:
    """Leaves every jit function to Triton again."""
    global _era
    _era = object()
    _triton.redirects.function_run.remove(launch_of)
